import type { Part, ToolCall } from "../model/interaction.ts";
import { groupBy, isRecord } from "../util/collections.ts";
import type { ToolRun } from "./formats/tool-run.ts";
import { closingOf } from "./turn.ts";
import { parseJson } from "./values.ts";

type Call = Extract<Part, { type: "tool_call" }>;
type KeyOf<T> = (value: T) => string | undefined;

export interface ToolWork {
  /** The turn's steps, with the calls and results that only tool spans showed. */
  steps: Part[];
  calls: ToolCall[];
  /** Tool spans added something, and whether that was cut. */
  added: boolean;
  cut: boolean;
  malformed: boolean;
}

/** Pairs calls with partners in order, by each key in turn. Emitters drop, change and reuse ids. */
function pair<T>(calls: Call[], partners: T[], keys: KeyOf<T | Call>[]): Map<Call, T> {
  const pairs = new Map<Call, T>();
  for (const keyOf of keys) {
    if (pairs.size === calls.length || pairs.size === partners.length) break;
    const taken = new Set(pairs.values());
    const free = groupBy(partners.filter((partner) => !taken.has(partner)).reverse(), keyOf);
    for (const call of calls) {
      const key = pairs.has(call) ? undefined : keyOf(call);
      const partner = key === undefined ? undefined : free.get(key)?.pop();
      if (partner) pairs.set(call, partner);
    }
  }
  return pairs;
}

/** Most frameworks catch a tool's exception and hand the model its text. */
function reportsError(result: unknown): boolean {
  if (typeof result === "string" && /^\s*(error\s*:|an error occurred\b)/i.test(result)) return true;
  const value =
    typeof result === "string" && /^\s*\{/.test(result) && /error/i.test(result) ? parseJson(result) : result;
  return (
    isRecord(value) && (!!value.error || value.isError === true || value.is_error === true || value.status === "error")
  );
}

/** Text that is not JSON is in order only for a tool that takes free text, or that ran with it all the same. */
function isMalformed({ name, arguments: given }: Call, run: ToolRun | undefined, takesJson: Set<string>): boolean {
  if (!name) return true;
  if (typeof given !== "string" || (run && !run.error)) return false;
  return takesJson.has(name) || /^\s*[{[]/.test(given);
}

const callOf = ({ id, name, arguments: given }: ToolRun): Call => ({
  type: "tool_call",
  ...(id && { id }),
  name,
  arguments: given,
});

/** Joins the calls in a turn's messages with their results and their spans. */
export function toolWorkOf(steps: Part[], runs: ToolRun[], takesJson: Set<string>): ToolWork {
  const said = steps.filter((step) => step.type === "tool_call");
  if (said.length + runs.length === 0) return { steps, calls: [], added: false, cut: false, malformed: false };
  const results = steps.filter((step) => step.type === "tool_result");
  const resultOf = pair(said, results, [({ id }) => id, () => "in order"]);
  const runOf = pair(said, runs, [({ id }) => id, (it) => JSON.stringify([it.name, it.arguments]), ({ name }) => name]);
  const malformed = said.some((call) => isMalformed(call, runOf.get(call), takesJson));

  const paired = new Set(runOf.values());
  const unsaid = runs.filter((run) => !paired.has(run)).map((run) => [callOf(run), run] as const);
  for (const [call, run] of unsaid) runOf.set(call, run);
  const answerAt = steps.length - closingOf(steps).length;
  const all = [...steps.slice(0, answerAt), ...unsaid.map(([call]) => call), ...steps.slice(answerAt)];

  const work: ToolWork = { steps: [], calls: [], added: unsaid.length > 0, cut: false, malformed };
  for (const step of all) {
    work.steps.push(step);
    if (step.type !== "tool_call") continue;
    const [told, run] = [resultOf.get(step), runOf.get(step)];
    const result = told ? told.result : (run?.result ?? (run?.error && { error: run.error }));
    if (!told && run?.cut) work.cut = true;
    if (!told && result !== undefined) {
      work.steps.push({ type: "tool_result", ...(step.id && { id: step.id }), result });
      work.added = true;
    }
    const outcome = run?.error || reportsError(result) ? "failed" : told || run ? "succeeded" : "unknown";
    work.calls.push({ name: step.name, arguments: step.arguments, ...(result !== undefined && { result }), outcome });
  }
  return work;
}
