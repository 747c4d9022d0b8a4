import { isRecord } from "../../../util/collections.ts";
import { memoize } from "../../../util/memoize.ts";
import { isValidTime, parseTime } from "../../../util/time.ts";
import { MAX_NESTING } from "../../limits.ts";
import { isMessageEvent, type Reading, unreadable } from "../../pieces.ts";
import type { Span, SpanEvent } from "../../span.ts";
import { attributeText, listOf, textOf } from "../../values.ts";

type Raw = Record<string, unknown>;

const TRACE_ID_DIGITS = 32;
const SPAN_ID_DIGITS = 16;
const NO_EVENTS: SpanEvent[] = [];

/** Ids should be hex. Real files also have base64, as protobuf writes bytes, decimal numbers and a `0x` prefix. */
function idOf(value: unknown, digits: number): string {
  if (value === undefined) return "";
  const text = textOf(value).replace(/^0x/, "");
  if (text.length === digits) return /^0+$/.test(text) ? "" : text.toLowerCase();
  if (/^[\w+/]+=+$/.test(text)) return Buffer.from(text, "base64").toString("hex");
  if (/^\d{1,40}$/.test(text) && text.length > digits) return BigInt(text).toString(16).padStart(digits, "0");
  return /^0+$/.test(text) ? "" : text;
}

/** Nanoseconds since 1970, or ISO 8601. A double holds them to within a microsecond. */
function timeOf(value: unknown): number | undefined {
  const ms = typeof value === "string" || typeof value === "number" ? Math.round(Number(value) / 1000) / 1000 : NaN;
  return isValidTime(ms) ? ms : parseTime(value);
}

/** Past the limit it keeps the raw value, which the readers of content then refuse as too deep. */
function anyValueOf(value: unknown, levels: number): unknown {
  if (!isRecord(value) || levels === 0) return value;
  if (value.stringValue !== undefined) return value.stringValue;
  const list = value.arrayValue ?? value.array_value;
  const map = value.kvlistValue ?? value.kvlist_value;
  if (isRecord(list)) return listOf(list.values).map((inner) => anyValueOf(inner, levels - 1));
  if (isRecord(map)) return Object.fromEntries(attributesOf(map.values, levels - 1));
  const [scalar] = Object.values(value);
  const isInteger = "intValue" in value && Number.isSafeInteger(Number(textOf(scalar)));
  return isInteger ? Number(scalar) : scalar;
}

/** Every span repeats the same few keys; one copy of each is enough to hold. */
const shared = memoize((key) => key);

function attributesOf(raw: unknown, levels = MAX_NESTING): Map<string, unknown> {
  if (isRecord(raw)) return new Map(Object.entries(raw));
  const attributes = new Map<string, unknown>();
  for (const pair of listOf(raw))
    if (isRecord(pair)) attributes.set(shared(textOf(pair.key)), anyValueOf(pair.value, levels));
  return attributes;
}

function eventsOf(raw: unknown, spanStart: number): SpanEvent[] {
  if (raw === undefined) return NO_EVENTS;
  return listOf(raw).flatMap((event) => {
    if (!isRecord(event) || !isMessageEvent(textOf(event.name))) return [];
    const at = timeOf(event.timeUnixNano ?? event.time_unix_nano ?? event.timestamp) ?? spanStart;
    return { name: textOf(event.name), at, attributes: attributesOf(event.attributes) };
  });
}

/** A span of OTLP JSON, or of the JSON that Foundry's portal and Python's console exporter write. */
export function readSpanObject(raw: unknown): Reading {
  if (!isRecord(raw)) return unreadable("a span that is not an object");
  const ids: Raw = isRecord(raw.context) ? raw.context : raw;
  const traceId = idOf(ids.traceId ?? ids.trace_id, TRACE_ID_DIGITS);
  const spanId = idOf(ids.spanId ?? ids.span_id, SPAN_ID_DIGITS);
  const start = timeOf(raw.startTimeUnixNano ?? raw.start_time_unix_nano ?? raw.start_time);
  const end = timeOf(raw.endTimeUnixNano ?? raw.end_time_unix_nano ?? raw.end_time);
  if (!traceId) return unreadable("no trace id");
  if (!spanId) return unreadable("no span id");
  if (start === undefined) return unreadable("no readable time");
  const status = isRecord(raw.status) ? textOf(raw.status.code ?? raw.status.status_code) : "";
  const span: Span = {
    traceId,
    spanId,
    parentId: idOf(raw.parentSpanId ?? raw.parent_span_id ?? raw.parent_id, SPAN_ID_DIGITS) || undefined,
    name: textOf(raw.name),
    startedAt: Math.floor(start),
    endedAt: Math.floor(Math.max(start, end ?? start)),
    failed: status === "2" || /error$/i.test(status),
    itemCount: 1,
    attributes: attributesOf(raw.attributes),
    events: eventsOf(raw.events, start),
  };
  return { kind: "span", traceId, span };
}

/** An OTLP log record, if it is a message of a conversation. */
export function readLogRecord(raw: unknown): Reading | undefined {
  if (!isRecord(raw)) return undefined;
  const attributes = attributesOf(raw.attributes);
  const name = textOf(raw.eventName) || (attributeText(attributes, "event.name") ?? "");
  const traceId = idOf(raw.traceId, TRACE_ID_DIGITS);
  if (!traceId || !isMessageEvent(name)) return undefined;
  const at = timeOf(raw.timeUnixNano) ?? timeOf(raw.observedTimeUnixNano);
  if (at === undefined) return unreadable("no readable time");
  const body = anyValueOf(raw.body, MAX_NESTING);
  if (body) attributes.set("gen_ai.event.content", body);
  return { kind: "event", traceId, spanId: idOf(raw.spanId, SPAN_ID_DIGITS), event: { name, at, attributes } };
}
