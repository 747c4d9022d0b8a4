import { onTestFinished } from "vitest";
import { createJudges } from "../../../src/judges/judges.ts";
import { lazyCredential } from "../../../src/util/credential.ts";
import { startChat } from "../../stand-ins/chat.ts";
import { jobRig } from "../../support/job-rig.ts";

/** The timer and the queue with a chat judge, and `traces` distinct traces in the window that is due. */
export async function chatRig(traces, { agent = {}, chat: options = {}, fields = {}, key } = {}) {
  const chat = await startChat(options);
  onTestFinished(() => chat.close());
  const rig = await jobRig({ agent: { judge: "chat", judgeUrl: chat.url, chatModel: "judge", ...agent } });
  /** As after a restart of the app: nothing is remembered but what was stored. */
  const restart = (judgeKey) => {
    const credential = lazyCredential(process.env);
    rig.job.judges = createJudges({ credential, state: rig.job.state, judgeKey: { url: chat.url, key: judgeKey } });
  };
  restart(key);
  rig.addTraces(traces, fields);
  async function finish(time?) {
    await rig.tickAndDrain(time);
    const summary = (await rig.summaries()).at(-1);
    return { summary, scores: summary?.evaluators.intent_resolution, items: summary && (await rig.itemsOf(summary)) };
  }
  const stored = () => JSON.stringify([[...rig.job.state.documents], [...rig.job.results.documents], rig.logs]);
  return { ...rig, chat, restart, finish, stored };
}

export const failing = (status, error, headers?) => ({ status, body: { error }, headers });
