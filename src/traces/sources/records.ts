// A span's data can arrive in several records: the span itself, its message events, and rows of the GenAI content
// table. Every source parses its input into these records, and `joinRecords` puts them together.
import { compareText, groupBy } from "../../util/collections.ts";
import { type EvaluationEvent, type Explanation, readEvaluationEvent } from "../evaluation-events.ts";
import {
  type Attributes,
  CONTENT_ID,
  mergeAttributes,
  serializeEvent,
  type Span,
  type SpanEvent,
  toText,
} from "../span.ts";

export type EventRecord = { kind: "event"; traceId: string; spanId: string; event: SpanEvent };
export type ContentRecord = {
  kind: "content";
  traceId: string;
  spanId: string;
  contentId: string;
  content: Attributes;
};

/** What one row or JSON object holds: a span, or something that belongs on a span. */
export type TraceRecord =
  | { kind: "span"; traceId: string; span: Span; evaluations?: (ReadResult | undefined)[] }
  | { kind: "exception"; traceId: string; spanId: string; type: string }
  | EventRecord
  | ContentRecord;

/** The `reason` is shown in the note "Left out 3 unreadable records: …", so it must never hold users' text. */
export type ReadResult =
  | TraceRecord
  | { kind: "evaluation"; event: EvaluationEvent }
  | { kind: "explanation"; explanation: Explanation }
  | { kind: "unreadable"; reason: string };

export type UnreadableCounts = Map<string, number>;

export const unreadable = (reason: string): ReadResult => ({ kind: "unreadable", reason });

/** Returns undefined for a machine's score. */
export function readEvaluation(
  attributes: Attributes,
  traceId: string,
  at: number | undefined,
): ReadResult | undefined {
  if (at === undefined) return unreadable("no readable time");
  const event = readEvaluationEvent(attributes, traceId, at);
  return event && { kind: "evaluation", event };
}

export const TOO_DEEP = "attributes nested too deeply";

export function countUnreadable(counts: UnreadableCounts, reason: string, count = 1): void {
  counts.set(reason, (counts.get(reason) ?? 0) + count);
}

/** Other events and log lines say nothing about the conversation. */
export const isMessageEvent = (name: string): boolean =>
  name.startsWith("gen_ai.") && !name.startsWith("gen_ai.evaluation");

const USUAL_ORDER = ["system.message", "user.message", "assistant.message", "tool.message", "choice"];

// Rows come in any order, and one call's events often share a timestamp. Semantic Kernel numbers them.
const rankEvent = ({ name, attributes }: SpanEvent): number =>
  Number(toText(attributes.get("CHAT_MESSAGE_INDEX"))) * USUAL_ORDER.length ||
  USUAL_ORDER.indexOf(name.slice("gen_ai.".length));

function sortEvents(records: EventRecord[]): SpanEvent[] {
  return [...new Map(records.map(({ event }) => [serializeEvent(event), event]))]
    .sort(([aText, a], [bText, b]) => a.at - b.at || rankEvent(a) - rankEvent(b) || compareText(aText, bText))
    .map(([, event]) => event);
}

/** The span may hold a pointer or a truncated copy, so the table's value wins, unless it is the shorter copy. */
export function applyContent(attributes: Attributes, content: Attributes): Attributes {
  const merged = new Map(attributes);
  for (const [key, value] of content) {
    // Plain text on a span may be a pointer, but in the table it is a message.
    if (key.endsWith(".messages") && !/^\s*["[{(]/.test(toText(value))) merged.set(key, [value]);
    else if (!toText(attributes.get(key)).startsWith(toText(value))) merged.set(key, value);
  }
  return merged;
}

function indexRecords<P extends TraceRecord, V>(records: P[], getId: (record: P) => string, merge: (group: P[]) => V) {
  const groups = groupBy(records.filter(getId), (record) => `${record.traceId} ${getId(record)}`);
  const merged = new Map([...groups].map(([key, group]) => [key, merge(group)]));
  return (traceId: string, id: string): V | undefined => merged.get(`${traceId} ${id}`);
}

/** Attaches events and content to their spans. Repeated spans are left for `dedupeSpans`. */
export function joinRecords(records: TraceRecord[]): Span[] {
  const spans: Span[] = [];
  for (const record of records) if (record.kind === "span") spans.push(record.span);
  if (spans.length === records.length) return spans;

  const events = records.filter((record) => record.kind === "event");
  const contents = records.filter((record) => record.kind === "content");
  const mergeContent = (group: ContentRecord[]): Attributes => mergeAttributes(group.map(({ content }) => content));
  const findEvents = indexRecords(events, ({ spanId }) => spanId, sortEvents);
  const findExceptions = indexRecords(
    records.filter((record) => record.kind === "exception"),
    ({ spanId }) => spanId,
    (group) => ({ exceptions: group.map(({ type }) => type).sort() }),
  );
  const findContentBySpan = indexRecords(contents, ({ spanId }) => spanId, mergeContent);
  const findContentById = indexRecords(contents, ({ contentId }) => contentId, mergeContent);

  return spans.map((span) => {
    const content =
      findContentBySpan(span.traceId, span.spanId) ??
      findContentById(span.traceId, toText(span.attributes.get(CONTENT_ID)));
    return {
      ...span,
      ...findExceptions(span.traceId, span.spanId),
      attributes: content ? applyContent(span.attributes, content) : span.attributes,
      events: span.events.length > 0 ? span.events : (findEvents(span.traceId, span.spanId) ?? []),
    };
  });
}
