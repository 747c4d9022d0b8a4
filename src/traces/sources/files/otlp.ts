// Reads the spans and log records of OTLP JSON. The readers of other JSON forms turn their spans into OTLP's.
import { EVALUATION_EVENT } from "../../../model/evaluation-event.ts";
import { isRecord } from "../../../util/collections.ts";
import { memoize } from "../../../util/memoize.ts";
import { withoutUuidDashes } from "../../../util/text.ts";
import { isValidTime, parseTime } from "../../../util/time.ts";
import { type Attributes, getText, MAX_NESTING, type Span, type SpanEvent, toArray, toText } from "../../span.ts";
import { isMessageEvent, readEvaluation, type ReadResult, unreadable } from "../records.ts";
import type { RecordSink } from "./trace-index.ts";

type Raw = Record<string, unknown>;

export const TRACE_ID_DIGITS = 32;
const SPAN_ID_DIGITS = 16;
const NO_EVENTS: SpanEvent[] = [];

/** Ids should be hex. Real files also have base64, as protobuf writes bytes, UUIDs, decimal numbers and a `0x` prefix. */
export function readId(value: unknown, digits: number): string {
  if (value === undefined) return "";
  const text = withoutUuidDashes(toText(value).trim()).replace(/^0x/, "");
  if (text.length === digits) return /^0+$/.test(text) ? "" : text.toLowerCase();
  if (/^[\w+/]+=+$/.test(text)) return Buffer.from(text, "base64").toString("hex");
  if (/^\d{1,40}$/.test(text) && text.length > digits) return BigInt(text).toString(16).padStart(digits, "0");
  return /^0+$/.test(text) ? "" : text;
}

/** Reads nanoseconds since 1970, or ISO 8601, as milliseconds. A double is exact to within a microsecond. */
function readTime(value: unknown): number | undefined {
  const ms = typeof value === "string" || typeof value === "number" ? Math.round(Number(value) / 1000) / 1000 : NaN;
  return isValidTime(ms) ? ms : parseTime(value);
}

/** Past the nesting limit this returns the raw value, which the content readers then reject as too deep. */
function readAnyValue(value: unknown, levels: number): unknown {
  if (!isRecord(value) || levels === 0) return value;
  if (value.stringValue !== undefined) return value.stringValue;
  const list = value.arrayValue ?? value.array_value;
  const map = value.kvlistValue ?? value.kvlist_value;
  if (isRecord(list)) return toArray(list.values).map((inner) => readAnyValue(inner, levels - 1));
  if (isRecord(map)) return Object.fromEntries(readAttributes(map.values, levels - 1));
  const [scalar] = Object.values(value);
  const isInteger = "intValue" in value && Number.isSafeInteger(Number(toText(scalar)));
  return isInteger ? Number(scalar) : scalar;
}

/** Every span repeats the same few keys, so one shared copy of each saves memory. */
const internKey = memoize((key) => key);

function readAttributes(raw: unknown, levels = MAX_NESTING): Map<string, unknown> {
  if (isRecord(raw)) return new Map(Object.entries(raw));
  const attributes = new Map<string, unknown>();
  for (const pair of toArray(raw))
    if (isRecord(pair)) attributes.set(internKey(toText(pair.key)), readAnyValue(pair.value, levels));
  return attributes;
}

const readEventTime = (event: Raw) => readTime(event.timeUnixNano ?? event.time_unix_nano ?? event.timestamp);

function readEvents(raw: unknown, spanStart: number): SpanEvent[] {
  if (raw === undefined) return NO_EVENTS;
  return toArray(raw).flatMap((event) => {
    if (!isRecord(event) || !isMessageEvent(toText(event.name))) return [];
    const at = readEventTime(event) ?? spanStart;
    return { name: toText(event.name), at, attributes: readAttributes(event.attributes) };
  });
}

const isException = (event: unknown): boolean => isRecord(event) && event.name === "exception";

function readFailure({ status, events }: Raw, span: Span): void {
  const message = isRecord(status) && toText(status.message ?? status.description);
  const exceptions = listObjects(events).flatMap(
    ({ attributes }) => getText(readAttributes(attributes), "exception.type") ?? [],
  );
  if (message) span.statusMessage = message;
  if (exceptions.length > 0) span.exceptions = exceptions;
}

/** Reads a resource, whose attributes stand under `attributes` or, in some exports, directly in it. */
function readResource(raw: unknown): Attributes | undefined {
  if (!isRecord(raw)) return undefined;
  const known = readResources.get(raw) ?? readAttributes(raw.attributes ?? raw);
  readResources.set(raw, known);
  return known;
}

/** The spans of a resource share one copy of its attributes. */
const readResources = new WeakMap<Raw, Attributes>();

export function readSpanObject(raw: unknown, resource?: unknown): ReadResult {
  if (!isRecord(raw)) return unreadable("a span that is not an object");
  const traceId = readId(raw.traceId ?? raw.trace_id, TRACE_ID_DIGITS);
  const spanId = readId(raw.spanId ?? raw.span_id, SPAN_ID_DIGITS);
  const start = readTime(raw.startTimeUnixNano ?? raw.start_time_unix_nano ?? raw.start_time);
  const end = readTime(raw.endTimeUnixNano ?? raw.end_time_unix_nano ?? raw.end_time);
  if (!traceId) return unreadable("no trace id");
  if (!spanId) return unreadable("no span id");
  if (start === undefined) return unreadable("no readable time");
  const status = isRecord(raw.status) ? toText(raw.status.code ?? raw.status.status_code) : "";
  const span: Span = {
    traceId,
    spanId,
    parentId: readId(raw.parentSpanId ?? raw.parent_span_id ?? raw.parent_id, SPAN_ID_DIGITS) || undefined,
    name: toText(raw.name),
    startedAt: Math.floor(start),
    endedAt: Math.floor(Math.max(start, end ?? start)),
    failed: status === "2" || /error$/i.test(status),
    itemCount: 1,
    attributes: readAttributes(raw.attributes),
    events: readEvents(raw.events, start),
    resource: readResource(resource ?? raw.resource),
  };
  if (span.failed || toArray(raw.events).some(isException)) readFailure(raw, span);
  if (Number(raw.droppedAttributesCount ?? raw.dropped_attributes_count) > 0) span.attributesDropped = true;
  if (Number(raw.droppedEventsCount ?? raw.dropped_events_count) > 0) span.eventsDropped = true;
  const evaluations = listObjects(raw.events)
    .filter(({ name }) => name === EVALUATION_EVENT)
    .map((event) => readEvaluation(readAttributes(event.attributes), traceId, readEventTime(event) ?? start));
  return evaluations.length > 0 ? { kind: "span", traceId, span, evaluations } : { kind: "span", traceId, span };
}

/** Returns undefined for a log record that is neither a message of a conversation nor an evaluation. */
export function readLogRecord(raw: unknown): ReadResult | undefined {
  if (!isRecord(raw)) return undefined;
  const attributes = readAttributes(raw.attributes);
  const name = toText(raw.eventName) || (getText(attributes, "event.name") ?? "");
  const traceId = readId(raw.traceId, TRACE_ID_DIGITS);
  // Azure's exporters make a custom event of a record with this attribute.
  const isEvaluation = name === EVALUATION_EVENT || attributes.get("microsoft.custom_event.name") === EVALUATION_EVENT;
  if (!isEvaluation && (!traceId || !isMessageEvent(name))) return undefined;
  const at = readTime(raw.timeUnixNano) ?? readTime(raw.observedTimeUnixNano);
  if (isEvaluation) return readEvaluation(attributes, traceId, at);
  if (at === undefined) return unreadable("no readable time");
  const body = readAnyValue(raw.body, MAX_NESTING);
  if (body) attributes.set("gen_ai.event.content", body);
  return { kind: "event", traceId, spanId: readId(raw.spanId, SPAN_ID_DIGITS), event: { name, at, attributes } };
}

function listObjects(value: unknown): Record<string, unknown>[] {
  const list = toArray(value);
  return list.every(isRecord) ? list : list.filter(isRecord);
}

/** Reads an OTLP export of spans or logs, and returns whether the value is one. */
export function readOtlp(value: Record<string, unknown>, sink: RecordSink): boolean {
  const resources = value.resourceSpans ?? value.resource_spans ?? value.batches;
  for (const resource of listObjects(resources)) {
    for (const scope of listObjects(
      resource.scopeSpans ?? resource.scope_spans ?? resource.instrumentationLibrarySpans,
    )) {
      for (const span of toArray(scope.spans)) sink.take(readSpanObject(span, resource.resource));
    }
  }
  for (const resource of listObjects(value.resourceLogs)) {
    for (const scope of listObjects(resource.scopeLogs)) {
      for (const record of toArray(scope.logRecords)) sink.take(readLogRecord(record));
    }
  }
  // A collector can write every signal to one file.
  return Array.isArray(resources ?? value.resourceLogs ?? value.resourceMetrics);
}
