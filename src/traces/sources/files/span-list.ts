// Reads a span that stands alone, in a list or on a line. Foundry, the SDKs' console exporters, Zipkin, Phoenix and
// ClickHouse each name its fields in their own way.
import { isRecord } from "../../../util/collections.ts";
import { parseTime } from "../../../util/time.ts";
import { parseJson, toArray, toText } from "../../span.ts";
import { normalizeHeader } from "../rows.ts";
import { readSpanObject } from "./otlp.ts";
import type { RecordSink } from "./trace-index.ts";

type Raw = Record<string, unknown>;

/** Returns a function that gives the first of some fields that is set, whatever its case and underscores. */
export function indexFields(value: unknown): (...names: string[]) => unknown {
  const fields = new Map(Object.entries(isRecord(value) ? value : {}).map(([key, one]) => [normalizeHeader(key), one]));
  return (...names) => names.map((name) => fields.get(name)).find((one) => one !== undefined && one !== null);
}

/** From 1974 on, the size of a time shows whether it counts seconds, milliseconds, microseconds or nanoseconds. */
const findUnit = (time: number): number => (time > 1e17 ? 1 : time > 1e14 ? 1e3 : time > 1e11 ? 1e6 : 1e9);

/** JavaScript's SDK writes a time as [seconds, nanoseconds]. */
export function toNanoseconds(time: unknown): number {
  if (Array.isArray(time)) return Number(toText(time[0])) * 1e9 + Number(toText(time[1]));
  const number = Number(toText(time));
  return number ? number * findUnit(number) : (parseTime(time) ?? NaN) * 1e6;
}

const MAX_KEY_PARTS = 5;

/** An object may be a value or hold more keys, such as `gen_ai.tool.call.arguments`, so it is listed as both. */
function listDottedKeys(fields: Raw, prefix = "", parts = 1): [string, unknown][] {
  return Object.entries(fields).flatMap(([key, value]): [string, unknown][] => [
    [prefix + key, value],
    ...(isRecord(value) && parts < MAX_KEY_PARTS ? listDottedKeys(value, `${prefix}${key}.`, parts + 1) : []),
  ]);
}

/** A database writes attributes as JSON text or nests them at their dots, and Go lists `{Key, Value: {Type, Value}}`. */
function readAttributes(raw: unknown): unknown {
  const value = typeof raw === "string" ? parseJson(raw) : raw;
  if (isRecord(value) && isRecord(value.gen_ai)) return Object.fromEntries(listDottedKeys(value));
  const pairs = toArray(value).filter((pair) => isRecord(pair) && "Key" in pair) as Raw[];
  if (pairs.length === 0) return value;
  return Object.fromEntries(pairs.map(({ Key, Value }) => [toText(Key), isRecord(Value) ? Value.Value : Value]));
}

function toOtlpEvent(event: unknown): Raw {
  const get = indexFields(event);
  const timeUnixNano = toNanoseconds(get("timeunixnano", "timestamp", "time"));
  return { name: get("name"), timeUnixNano, attributes: readAttributes(get("attributes")) };
}

export type GetField = ReturnType<typeof indexFields>;

/** ClickHouse has a list for each field of the events. */
function listEvents(get: GetField): unknown[] {
  const [times, attributes] = [toArray(get("events.timestamp")), toArray(get("events.attributes"))];
  const zipped = toArray(get("events.name")).map((name, i) => ({ name, time: times[i], attributes: attributes[i] }));
  return zipped.length > 0 ? zipped : toArray(get("events", "otelevents"));
}

export function readListedSpan(value: Raw, sink: RecordSink): boolean {
  // Rows of Application Insights have some of the same fields.
  if ("customDimensions" in value || "Properties" in value || "TimeGenerated" in value) return false;
  const get = indexFields(value);
  const getId = indexFields(get("context", "spancontext"));
  const traceId = getId("traceid") ?? get("traceid", "context.traceid");
  const spanId = getId("spanid") ?? get("spanid", "context.spanid", "id");
  const attributes = readAttributes(get("attributes", "spanattributes", "tags"));
  if (get("attributes", "spanattributes") === undefined && ("messages" in value || "response" in value)) return false;
  const status = get("status", "statuscode", "status.code", "otelstatuscode");
  const isStamped =
    Number(toText(get("timestamp"))) > 0 || (get("spanattributes", "tags") ?? (attributes && status)) !== undefined;
  const start = get("starttimeunixnano", "starttime", "starttimestamp") ?? (isStamped ? get("timestamp") : undefined);
  if (getId("traceid") === undefined && !("startTimeUnixNano" in value) && !(traceId && start)) return false;

  const parent = get("parentspanid", "parentid", "parent", "parentspancontext");
  const end = get("endtimeunixnano", "endtime", "endtimestamp");
  // A duration has the unit of the start. Beside a date in text it is in nanoseconds, as in ClickHouse, unless the
  // columns are those of Application Insights.
  const unitBesideDate = get("timestamp") && get("attributes") ? 1e6 : 1;
  const unit = Number(toText(start)) ? findUnit(Number(toText(start))) : unitBesideDate;
  const duration = Number(toText(get("duration"))) * unit;
  const getStatus = indexFields(status);
  const code = getStatus("code", "statuscode") ?? status;
  // Zipkin marks a failure with a tag.
  const failed =
    indexFields(get("tags"))("error") !== undefined || value.error === true || /^failed$/i.test(toText(code));
  const kind = get("spankind");
  const service = get("servicename") ?? indexFields(get("localendpoint"))("servicename");
  const resource = readAttributes(get("resource", "resourceattributes"));
  const span = {
    traceId,
    spanId,
    parentSpanId: isRecord(parent) ? indexFields(parent)("spanid") : parent,
    name: get("name", "spanname"),
    startTimeUnixNano: toNanoseconds(start),
    endTimeUnixNano:
      toNanoseconds(end) || toNanoseconds(start) + (duration || Number(toText(get("durationms"))) * 1e6 || 0),
    status: {
      code: failed ? "ERROR" : code,
      message: getStatus("message", "description") ?? get("statusmessage", "status.message", "otelstatusmessage"),
    },
    // Phoenix moves OpenInference's kind out of the attributes.
    attributes:
      isRecord(attributes) && /^(AGENT|CHAIN|LLM|TOOL|RETRIEVER)$/.test(toText(kind))
        ? { "openinference.span.kind": kind, ...attributes }
        : attributes,
    droppedAttributesCount: get("droppedattributescount", "droppedattributes"),
    droppedEventsCount: get("droppedeventscount", "droppedevents"),
    events: listEvents(get).map(toOtlpEvent),
  };
  const listed = (isRecord(resource) && resource.attributes) || resource;
  const named = service ? { "service.name": service, ...(isRecord(listed) && listed) } : listed;
  sink.take(readSpanObject(span, named ? { attributes: named } : undefined));
  return true;
}
