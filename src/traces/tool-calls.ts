// Pairs a turn's tool calls with their results and their `execute_tool` spans, and decides each call's outcome.
import type { Part, ToolCall, ToolDefinition } from "../model/interaction.ts";
import { groupBy, isRecord } from "../util/collections.ts";
import type { Conversation } from "./conversation.ts";
import { readToolSpan, type ToolExecution } from "./formats/index.ts";
import { parseJsonOrPython } from "./formats/python.ts";
import type { Span } from "./span.ts";
import { getClosingText } from "./threads.ts";

type Call = Extract<Part, { type: "tool_call" }>;
type GetKey<T> = (value: T) => string | undefined;

export interface ToolActivity {
  /** The turn's steps, with the calls and results that only tool spans showed. */
  steps: Part[];
  calls: ToolCall[];
  /** Tool spans showed a call or a result that the messages lack, or a result there is a placeholder. */
  addedFromSpans: boolean;
  /** A call whose result is not in the messages has a truncated span. */
  truncated: boolean;
  malformed: boolean;
  /** The harmless exception with which a call that has no result was put off. */
  stoppedBy?: string;
}

/** Pairs calls with partners in order, trying each key in turn, because emitters drop, change and reuse ids. */
function pairCalls<T>(calls: Call[], partners: T[], keys: GetKey<T | Call>[]): Map<Call, T> {
  const pairs = new Map<Call, T>();
  for (const getKey of keys) {
    if (pairs.size === calls.length || pairs.size === partners.length) break;
    const taken = new Set(pairs.values());
    const free = groupBy(partners.filter((partner) => !taken.has(partner)).reverse(), getKey);
    for (const call of calls) {
      const key = pairs.has(call) ? undefined : getKey(call);
      const partner = key === undefined ? undefined : free.get(key)?.pop();
      if (partner) pairs.set(call, partner);
    }
  }
  return pairs;
}

/** Most frameworks catch a tool's exception and hand the model its text. */
export function reportsError(result: unknown): boolean {
  if (typeof result === "string" && /^\s*(error\s*:|an error occurred\b)/i.test(result)) return true;
  const value =
    typeof result === "string" && /^\s*\{/.test(result) && /error/i.test(result) ? parseJsonOrPython(result) : result;
  return (
    isRecord(value) && (!!value.error || value.isError === true || value.is_error === true || value.status === "error")
  );
}

/** Arguments that are not JSON are acceptable only if the tool takes free text, or ran with them anyway. */
function isMalformed(
  { name, arguments: args }: Call,
  execution: ToolExecution | undefined,
  takesJson: Set<string>,
): boolean {
  if (!name) return true;
  if (typeof args !== "string" || (execution && !execution.error)) return false;
  return takesJson.has(name) || /^\s*[{[]/.test(args);
}

const isCall = (part: Part): part is Call => part.type === "tool_call";

const toCall = ({ id, name, arguments: args }: ToolExecution): Call => ({
  type: "tool_call",
  ...(id && { id }),
  name,
  arguments: args,
});

/** Joins the calls in a turn's messages with their results and their spans. */
export function joinToolCalls(
  { steps, since }: Conversation,
  toolSpans: Span[],
  definitions: ToolDefinition[],
  harmlessErrors?: string[],
): ToolActivity {
  if (toolSpans.length === 0 && !steps.some(isCall)) {
    return { steps, calls: [], addedFromSpans: false, truncated: false, malformed: false };
  }
  const executions = toolSpans
    .filter(({ startedAt }) => startedAt >= since)
    .sort((a, b) => a.startedAt - b.startedAt)
    .map((span) => readToolSpan(span, harmlessErrors));
  const takesJson = new Set(definitions.filter(({ parameters }) => parameters).map(({ name }) => name));
  const messageCalls = steps.filter(isCall);
  const results = steps.filter((step) => step.type === "tool_result");
  const resultByCall = pairCalls(messageCalls, results, [({ id }) => id, () => "in order"]);
  const executionByCall = pairCalls(messageCalls, executions, [
    ({ id }) => id,
    (it) => JSON.stringify([it.name, it.arguments]),
    ({ name }) => name,
  ]);
  const malformed = messageCalls.some((call) => isMalformed(call, executionByCall.get(call), takesJson));

  const executed = new Set(executionByCall.values());
  const spanOnlyCalls = executions
    .filter((execution) => !executed.has(execution))
    .map((execution) => [toCall(execution), execution] as const);
  for (const [call, execution] of spanOnlyCalls) executionByCall.set(call, execution);
  const answerAt = steps.length - getClosingText(steps).length;
  const all = [...steps.slice(0, answerAt), ...spanOnlyCalls.map(([call]) => call), ...steps.slice(answerAt)];

  const activity: ToolActivity = {
    steps: [],
    calls: [],
    addedFromSpans: spanOnlyCalls.length > 0,
    truncated: false,
    malformed,
  };
  for (const step of all) {
    // A result that is undefined stands for a placeholder.
    if (step.type === "tool_result" && step.result === undefined) activity.addedFromSpans = true;
    else activity.steps.push(step);
    if (step.type !== "tool_call") continue;
    const [paired, execution] = [resultByCall.get(step), executionByCall.get(step)];
    const messageResult = paired?.result === undefined ? undefined : paired;
    const result = messageResult
      ? messageResult.result
      : (execution?.result ?? (execution?.error && { error: execution.error }));
    if (!messageResult && execution?.truncated) activity.truncated = true;
    if (!messageResult && result !== undefined) {
      activity.steps.push({ type: "tool_result", ...(step.id && { id: step.id }), result });
      activity.addedFromSpans = true;
    }
    if (result === undefined) activity.stoppedBy ??= execution?.stoppedBy;
    const ran = result !== undefined || (execution && !execution.stoppedBy);
    const outcome = execution?.error || reportsError(result) ? "failed" : ran ? "succeeded" : "unknown";
    activity.calls.push({
      name: step.name,
      arguments: step.arguments,
      ...(result !== undefined && { result }),
      outcome,
    });
  }
  return activity;
}
