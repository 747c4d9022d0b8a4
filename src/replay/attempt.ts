// Plays cases against a target, and answers its tool calls from the recording. Nothing is run for real.
import pLimit from "p-limit";
import { groupBy, isRecord } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import type { Progress } from "../util/log.ts";
import { asText } from "../util/text.ts";
import { type Case, type CaseMessage, listToolResults, pairResults, parseArguments } from "./case.ts";

/** What a target said, or why it said nothing. The reason is stored, so it holds no users' text. */
export type Reply = { messages: CaseMessage[] } | { failure: string; isRefusal?: boolean };

export interface Attempt {
  /** The target's messages and the tools' results. Empty if the target failed. */
  messages: CaseMessage[];
  /** The tool whose call the recording could not answer. The messages end with that call. */
  diverged?: string;
  failure?: string;
  /** The endpoint refused the request, which may be the fault of the command and not of the target. */
  isRefusal?: boolean;
}

/** A target loops if this many of its replies in a row ask again for results that it has had. */
const LOOP_REPLIES = 3;

/** Order and spacing do not count, nor does the null that strict schemas send for an argument that is left out. */
function identifyCall({ name, arguments: given }: { name: string; arguments?: unknown }): string {
  const parsed = parseArguments(given);
  return digest([
    name,
    isRecord(parsed) ? Object.fromEntries(Object.entries(parsed).filter(([, value]) => value !== null)) : parsed,
  ]);
}

async function playCase(one: Case, ask: (messages: CaseMessage[]) => Promise<Reply>): Promise<Attempt> {
  // A call of an earlier turn gets the result that the target has seen already, unless the recording has a newer one.
  const earlier = new Map(listToolResults(one.messages).map((call) => [identifyCall(call), [call]]));
  const recording = new Map([...earlier, ...groupBy(one.tool_results, identifyCall)]);
  const used = new Map<string, number>();
  const messages: CaseMessage[] = [];
  let diverged: Attempt | undefined;
  for (let repeats = 0; repeats < LOOP_REPLIES;) {
    const reply = await ask([...one.messages, ...messages]);
    if ("failure" in reply) return diverged ?? { messages: [], ...reply };
    messages.push(...reply.messages);
    const open = pairResults(messages).filter(({ answer }) => !answer);
    if (open.length === 0) return diverged ?? { messages };
    let [isRepeat, isEnded] = [false, false];
    for (const { call } of open) {
      const key = identifyCall(call.function);
      const [results = [], count] = [recording.get(key), used.get(key) ?? 0];
      if (count >= results.length) diverged ??= { messages: [...messages], diverged: call.function.name };
      if (results.length === 0) return diverged!;
      // A repeat past the recording ends the case here too. It gets its last result again only to show up a loop.
      const { result } = results[count] ?? results.at(-1)!;
      used.set(key, count + 1);
      isRepeat ||= count >= results.length;
      if (result === undefined) isEnded = true;
      else messages.push({ role: "tool", tool_call_id: call.id, content: asText(result) });
    }
    if (isEnded || (diverged && !isRepeat)) return diverged ?? { messages };
    if (isRepeat) repeats++;
  }
  return { messages: [], failure: "it repeated a tool call in a loop" };
}

export interface Trial {
  case: Case;
  traceId: string;
}
export type Played = Trial & Attempt;

/** After a fault that is not the target's own, it starts no more attempts, and lets those in flight be saved. */
export async function playAll(
  trials: Trial[],
  ask: (trial: Trial, messages: CaseMessage[]) => Promise<Reply>,
  concurrency: number,
  progress: Progress,
): Promise<Played[]> {
  const errors: unknown[] = [];
  let done = 0;
  progress("Replaying", done, trials.length);
  const played = await pLimit(concurrency).map(trials, async (trial) => {
    if (errors.length > 0) return [];
    const attempt = await playCase(trial.case, (messages) => ask(trial, messages)).catch((error: unknown) => {
      errors.push(error);
    });
    progress("Replaying", ++done, trials.length);
    return attempt ? [{ ...trial, ...attempt }] : [];
  });
  if (errors.length > 0) throw errors[0];
  return played.flat();
}
