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
function indexFields(value: unknown): (...names: string[]) => unknown {
  const fields = new Map(Object.entries(isRecord(value) ? value : {}).map(([key, one]) => [normalizeHeader(key), one]));
  return (...names) => names.map((name) => fields.get(name)).find((one) => one !== undefined && one !== null);
}

/** From 1974 on, the size of a time shows whether it counts seconds, milliseconds, microseconds or nanoseconds. */
const findUnit = (time: number): number => (time > 1e17 ? 1 : time > 1e14 ? 1e3 : time > 1e11 ? 1e6 : 1e9);

/** JavaScript's SDK writes a time as [seconds, nanoseconds]. */
function toNanoseconds(time: unknown): number {
  if (Array.isArray(time)) return Number(toText(time[0])) * 1e9 + Number(toText(time[1]));
  const number = Number(toText(time));
  return number ? number * findUnit(number) : (parseTime(time) ?? NaN) * 1e6;
}

/** A database writes attributes as JSON text, and Go as a list of `{Key, Value: {Type, Value}}`. */
function readAttributes(value: unknown): unknown {
  if (typeof value === "string") return parseJson(value);
  const pairs = toArray(value).filter((pair) => isRecord(pair) && "Key" in pair) as Raw[];
  if (pairs.length === 0) return value;
  return Object.fromEntries(pairs.map(({ Key, Value }) => [toText(Key), isRecord(Value) ? Value.Value : Value]));
}

function toOtlpEvent(event: unknown): Raw {
  const get = indexFields(event);
  const timeUnixNano = toNanoseconds(get("timeunixnano", "timestamp", "time"));
  return { name: get("name"), timeUnixNano, attributes: readAttributes(get("attributes")) };
}

export function readListedSpan(value: Raw, sink: RecordSink): boolean {
  // Rows of Application Insights have some of the same fields.
  if ("customDimensions" in value || "Properties" in value || "TimeGenerated" in value) return false;
  const get = indexFields(value);
  const getId = indexFields(get("context", "spancontext"));
  const traceId = getId("traceid") ?? get("traceid", "context.traceid");
  const spanId = getId("spanid") ?? get("spanid", "context.spanid", "id");
  const attributes = readAttributes(get("attributes", "spanattributes", "tags"));
  const isStamped = Number(toText(get("timestamp"))) > 0 || get("spanattributes", "tags") !== undefined;
  const start = get("starttimeunixnano", "starttime", "starttimestamp") ?? (isStamped ? get("timestamp") : undefined);
  if (getId("traceid") === undefined && !("startTimeUnixNano" in value) && !(traceId && start)) return false;

  const parent = get("parentspanid", "parentid", "parent", "parentspancontext");
  const end = get("endtimeunixnano", "endtime", "endtimestamp");
  // A duration has the unit of the start, and beside a date in text it is ClickHouse's, in nanoseconds.
  const duration = Number(toText(get("duration"))) * (Number(toText(start)) ? findUnit(Number(toText(start))) : 1);
  const status = get("status", "statuscode");
  const getStatus = indexFields(status);
  const kind = get("spankind");
  const service = get("servicename") ?? indexFields(get("localendpoint"))("servicename");
  const resource = readAttributes(get("resource", "resourceattributes"));
  const span = {
    traceId,
    spanId,
    parentSpanId: isRecord(parent) ? indexFields(parent)("spanid") : parent,
    name: get("name", "spanname"),
    startTimeUnixNano: toNanoseconds(start),
    endTimeUnixNano: toNanoseconds(end) || toNanoseconds(start) + (duration || 0),
    status: {
      // Zipkin marks a failure with a tag.
      code: indexFields(get("tags"))("error") === undefined ? (getStatus("code", "statuscode") ?? status) : "ERROR",
      message: getStatus("message", "description") ?? get("statusmessage"),
    },
    // Phoenix moves OpenInference's kind out of the attributes.
    attributes:
      isRecord(attributes) && /^(AGENT|CHAIN|LLM|TOOL|RETRIEVER)$/.test(toText(kind))
        ? { "openinference.span.kind": kind, ...attributes }
        : attributes,
    droppedAttributesCount: get("droppedattributescount", "droppedattributes"),
    droppedEventsCount: get("droppedeventscount", "droppedevents"),
    events: toArray(get("events")).map(toOtlpEvent),
  };
  const listed = (isRecord(resource) && resource.attributes) || resource;
  const named = service ? { "service.name": service, ...(isRecord(listed) && listed) } : listed;
  sink.take(readSpanObject(span, named ? { attributes: named } : undefined));
  return true;
}
