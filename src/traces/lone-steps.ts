// In an app with no span around a request, each model call is a trace of its own, and the last stands for the request.
// The calls before it asked for tools, and are found again by the ids of those tool calls, so that their tokens count.
import type { Message } from "../model/interaction.ts";
import { groupBy } from "../util/collections.ts";
import { MINUTE } from "../util/time.ts";
import { translate } from "./agent-spans.ts";
import { readExchange } from "./formats/index.ts";
import { isLoneStep, isModelCall } from "./formats/model-calls.ts";
import { getService } from "./match.ts";
import type { Span } from "./span.ts";

/** Some servers number calls from 0 in every reply, so only the latest step within this time counts. */
export const MAX_STEP_AGE_MS = 10 * MINUTE;

const listIds = (messages: Message[]): string[] =>
  messages.flatMap(({ parts }) => parts.flatMap((part) => (part.type === "tool_call" && part.id) || []));

/** The ids of the request's earlier tool calls, if the trace is one model call that replays them. */
export function listReplayedCalls([span, ...others]: Span[]): string[] {
  if (!span || others.length > 0 || span.parentId || !isModelCall(span) || isLoneStep(span)) return [];
  const messages = readExchange(translate(span))?.input.messages ?? [];
  return listIds(messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1));
}

/** What is kept of each step until a request asks for it. */
interface Step {
  callId: string;
  startedAt: number;
  load: () => Span;
}

export const isStep = (span: Span): boolean => isLoneStep(span) && isModelCall(span);

/** Takes a way to load each step, and returns a function that adds to a trace the steps that led to it. */
export function createStepJoiner(loaders: (() => Span)[]): (spans: Span[]) => Span[] {
  const all = loaders.flatMap((load) => {
    const span = load();
    const output = readExchange(translate(span))?.output.messages ?? [];
    const { startedAt } = span;
    return listIds(output).map((id): Step => ({ callId: `${getService(span)} ${id}`, startedAt, load }));
  });
  const byCall = groupBy(
    all.sort((a, b) => a.startedAt - b.startedAt),
    ({ callId }) => callId,
  );
  return (spans) => {
    const call = spans[0]!;
    const steps = (all.length > 0 ? listReplayedCalls(spans) : []).flatMap((id) => {
      const step = byCall.get(`${getService(call)} ${id}`)?.findLast(({ startedAt }) => startedAt <= call.startedAt);
      return step && step.startedAt >= call.startedAt - MAX_STEP_AGE_MS
        ? { ...step.load(), traceId: call.traceId }
        : [];
    });
    return steps.length > 0 ? [call, ...steps] : spans;
  };
}
