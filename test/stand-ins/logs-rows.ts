// What the Azure Monitor exporter and the ingestion pipeline make of an OTLP span.
import { DAY } from "../../src/util/time.ts";
import { INGESTED_AT } from "./kusto/run-kusto.ts";

/** The content table's columns, by the attribute that each copies. */
export const CONTENT_COLUMNS = {
  "gen_ai.input.messages": "inputMessages",
  "gen_ai.output.messages": "outputMessages",
  "gen_ai.system_instructions": "systemInstructions",
  "gen_ai.tool.definitions": "toolDefinitions",
  "gen_ai.tool.call.arguments": "toolCallArguments",
  "gen_ai.tool.call.result": "toolCallResult",
  "gen_ai.evaluation.explanation": "evaluationExplanation",
};

const MOVED_COLUMNS = {
  "session.id": "session_Id",
  "enduser.id": "user_AuthenticatedId",
  "enduser.pseudo.id": "user_Id",
};
const SERVER_KINDS = new Set([2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER"]);
const ERROR_CODES = new Set([2, "STATUS_CODE_ERROR"]);
const MAX_BAG_LENGTH = 65_532;

function plainValue(value = {}) {
  if (value.arrayValue) return (value.arrayValue.values ?? []).map(plainValue);
  if (value.kvlistValue) {
    return Object.fromEntries((value.kvlistValue.values ?? []).map((one) => [one.key, plainValue(one.value)]));
  }
  return value.stringValue ?? value.boolValue ?? value.doubleValue ?? (value.intValue && Number(value.intValue)) ?? "";
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const toBag = (attributes = []) =>
  Object.fromEntries(attributes.map((one) => [one.key, asText(plainValue(one.value))]));
const toMilliseconds = (nanoseconds) => Number(BigInt(nanoseconds) / 1000n) / 1000;

/** An event time more than two days old or one day ahead on arrival is replaced. */
export function ingested(row, at) {
  const believable = row.timestamp >= at - 2 * DAY && row.timestamp <= at + DAY;
  return { ...row, timestamp: believable ? row.timestamp : at, [INGESTED_AT]: at };
}

function eventRow(span, event) {
  const row = {
    timestamp: toMilliseconds(event.timeUnixNano ?? span.startTimeUnixNano),
    operation_Id: span.traceId,
    operation_ParentId: span.spanId,
    customDimensions: toBag(event.attributes),
    itemCount: 1,
  };
  return event.name === "exception"
    ? [
        "exceptions",
        { ...row, itemType: "exception", type: row.customDimensions["exception.type"], customDimensions: undefined },
      ]
    : ["traces", { ...row, itemType: "trace", message: event.name }];
}

/** Copies the span's content to a row of the content table, and leaves a pointer in the bag if asked to. */
function contentRows(row, content) {
  const bag = row.customDimensions;
  const keys = Object.keys(CONTENT_COLUMNS).filter((key) => key in bag);
  if (content === "span" || keys.length === 0) return [];
  const copied = Object.fromEntries(keys.map((key) => [CONTENT_COLUMNS[key], bag[key]]));
  bag["_MS.GenAIContentId"] = `${row.operation_Id}-${row.id}`;
  if (content === "pointer") for (const key of keys) bag[key] = `See AppGenAIContent ${bag["_MS.GenAIContentId"]}`;
  const { timestamp, operation_Id, operation_ParentId, id } = row;
  return [["genAIContent", { timestamp, operation_Id, operation_ParentId, id, ...copied }]];
}

/** The `[table, row]` pairs of one span. */
export function rowsOfSpan(span, { ingestedAt, itemCount = 1, content = "span", cut = false, service }) {
  const [start, end] = [span.startTimeUnixNano, span.endTimeUnixNano].map(toMilliseconds);
  const isRequest = SERVER_KINDS.has(span.kind);
  const row = {
    timestamp: start,
    itemType: isRequest ? "request" : "dependency",
    operation_Id: span.traceId,
    operation_ParentId: span.parentSpanId || span.traceId,
    id: span.spanId,
    name: span.name,
    duration: end - start,
    success: ERROR_CODES.has(span.status?.code) ? "False" : "True",
    customDimensions: toBag(span.attributes),
    itemCount,
    cloud_RoleName: service,
  };
  for (const [key, column] of Object.entries(MOVED_COLUMNS)) {
    row[column] = row.customDimensions[key];
    delete row.customDimensions[key];
  }
  const others = [...contentRows(row, content), ...(span.events ?? []).map((event) => eventRow(span, event))];
  const whole = cut ? JSON.stringify(row.customDimensions) : "";
  if (whole.length > MAX_BAG_LENGTH) row.customDimensions = whole.slice(0, MAX_BAG_LENGTH);
  return [[isRequest ? "requests" : "dependencies", row], ...others].map(([table, one]) => [
    table,
    ingested(one, ingestedAt ?? end),
  ]);
}
