// The library on stores in memory, with the real chat judge and a model that fails whatever says BAD.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createSpotcheck } from "../../src/index.ts";
import { chatJudge } from "../../src/judges/chat/chat-judge.ts";
import { spreadVerdict, TAKES_GROUPS, verdictText } from "../stand-ins/chat.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { scratchFolder } from "../support/scratch.ts";

/** A dataset's rows. `fields` may be a function of the row's number. */
export const rows = (count, fields = {}, first = 1) =>
  Array.from({ length: count }, (_, i) => ({
    id: `row-${first + i}`,
    agent: "support",
    query: `Question ${first + i}?`,
    response: "Fine.",
    ...(typeof fields === "function" ? fields(first + i) : fields),
  }));

export function rig(defaults = {}) {
  const [folder, stores] = [scratchFolder(), memoryStores()];
  const clock = { at: Date.parse("2026-12-02T12:00:00Z") };
  const [calls, notes] = [[], []];
  const env = {
    SPOTCHECK_AGENTS: "support",
    SPOTCHECK_JUDGE_URL: "http://127.0.0.1:9/v1",
    SPOTCHECK_JUDGE_MODEL: "judge",
  };
  const model = {
    /** May give the answer's text in place of the usual verdict, or throw. */
    intercept: (_call) => undefined,
    async complete({ system, user }, url) {
      const call = { system, user, url };
      calls.push(call);
      const content =
        (await Promise.resolve(model.intercept(call))) ?? verdictText(user.includes("BAD") ? "fail" : "pass");
      return { content: spreadVerdict(user, content), cutOff: false, tokens: 10 };
    },
  };
  const judges = { chat: chatJudge((url) => ({ ...TAKES_GROUPS, complete: (prompt) => model.complete(prompt, url) })) };
  function configure(keys) {
    env.SPOTCHECK_DEFAULTS = JSON.stringify({ evaluators: ["relevance"], ...defaults, ...keys });
  }
  configure({});
  let files = 0;
  return {
    stores,
    clock,
    env,
    calls,
    notes,
    model,
    configure,
    spotcheck: (options = {}) =>
      createSpotcheck({ env, stores, judges, now: () => clock.at++, onNote: (note) => notes.push(note), ...options }),
    file: (lines) => {
      const path = join(folder, `${++files}.jsonl`);
      writeFileSync(path, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
      return path;
    },
    /** Every stored byte. */
    stored: () => JSON.stringify([...stores.results.documents, ...stores.state.documents]),
  };
}
