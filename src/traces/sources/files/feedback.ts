// Serves the feedback in trace files as Log Analytics would, treating an event's time as its ingestion time.
import { RESPONSE_ID } from "../../assemble.ts";
import {
  findEarliestStart,
  findRatedTrace,
  type FoundFeedback,
  isFromPerson,
  splitEvents,
} from "../../evaluation-events.ts";
import { identityMatches, matchesAgent } from "../../match.ts";
import { getText } from "../../span.ts";
import type { FeedbackRequest } from "../source.ts";
import type { TraceIndex } from "./trace-index.ts";

/** This reads every span again, so it is done once, and only if an event has a response id. */
function findTracesByResponse(index: TraceIndex, wanted: Set<string>): Map<string, string> {
  const found = new Map<string, string>();
  for (const trace of index.traces.values()) {
    for (const { attributes, traceId } of index.loadSpans(trace)) {
      for (const id of RESPONSE_ID.flatMap((key) => getText(attributes, key) ?? [])) {
        if (wanted.has(id) && traceId <= (found.get(id) ?? traceId)) found.set(id, traceId);
      }
    }
  }
  return found;
}

export function createFeedbackReader(index: TraceIndex): (request: FeedbackRequest) => Promise<FoundFeedback> {
  let byResponse: Map<string, string> | undefined;
  return async ({ match, window, horizonMs, names, findsUnsigned }) => {
    const given = index.evaluations.filter((event) => findsUnsigned || isFromPerson(event, names));
    if (given.length === 0) return { events: [], traceStarts: new Map(), traceByResponse: new Map() };
    // The files' last window ends with their last span, so what was said after that must count there.
    const events = given
      .map((event) => ({ ...event, ingestedAt: index.clampToWindow(event.ingestedAt) }))
      .filter(({ ingestedAt }) => ingestedAt >= window.from - horizonMs && ingestedAt < window.to + horizonMs);
    const since = findEarliestStart(events, { window, horizonMs });
    if (events.some(({ responseId }) => responseId))
      byResponse ??= findTracesByResponse(index, new Set(index.evaluations.map(({ responseId }) => responseId)));
    const traceByResponse = byResponse ?? new Map<string, string>();

    const traceStarts = new Map<string, number>();
    const tracesWithoutAgent = new Set<string>();
    for (const traceId of new Set(events.map((event) => findRatedTrace(event, traceByResponse)))) {
      const trace = index.traces.get(traceId);
      if (!trace?.agentSpans.some(({ ingestedAt }) => ingestedAt >= since)) tracesWithoutAgent.add(traceId);
      const own = trace?.agentSpans.filter((span) => span.ingestedAt >= since && identityMatches(span, match)) ?? [];
      if (!trace || own.length === 0) continue;
      if (match.attributes && !index.loadSpans(trace).some((span) => matchesAgent(span, match))) continue;
      traceStarts.set(
        trace.traceId,
        own.reduce((first, { ingestedAt }) => Math.min(first, ingestedAt), Infinity),
      );
    }
    return { ...splitEvents(events, index.explanations, names), traceStarts, traceByResponse, tracesWithoutAgent };
  };
}
