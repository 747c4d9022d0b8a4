// Reads rows of Application Insights tables, from the Logs API or from an export, into trace records.
import { EVALUATION_EVENT } from "../../model/evaluation-event.ts";
import { isRecord } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { memoize } from "../../util/memoize.ts";
import { isValidTime, parseTime } from "../../util/time.ts";
import { UNNAMED_MESSAGE } from "../formats/message-events.ts";
import { type Attributes, getText, isTooDeep, parseJson, type Span, toText } from "../span.ts";
import {
  applyContent,
  countUnreadable,
  isMessageEvent,
  joinRecords,
  readEvaluation,
  type ReadResult,
  TOO_DEEP,
  type TraceRecord,
  unreadable,
  type UnreadableCounts,
} from "./records.ts";

/** The columns that we read, each with its name in a resource query and its names in a workspace. */
const COLUMN_NAMES = {
  time: ["timestamp", "TimeGenerated"],
  traceId: ["operation_Id", "TraceId"],
  id: ["id"],
  spanId: ["SpanId"],
  parentId: ["operation_ParentId", "ParentId", "ParentSpanId"],
  name: ["name"],
  duration: ["duration", "DurationMs"],
  success: ["success"],
  attributes: ["customDimensions", "Properties", "Attributes"],
  itemCount: ["itemCount"],
  table: ["itemType", "Type", "$table"],
  message: ["message"],
  eventTime: ["eventTime"],
  exceptionType: ["ExceptionType"],
  ingestedAt: ["spanIngestedAt"],
  explanation: ["EvaluationExplanation"],
  "service.name": ["cloud_RoleName", "AppRoleName"],
  "service.version": ["application_Version", "AppVersion"],
  "service.instance.id": ["cloud_RoleInstance", "AppRoleInstance"],
  "session.id": ["session_Id"],
  "enduser.id": ["user_AuthenticatedId"],
  "enduser.pseudo.id": ["user_Id"],
  "gen_ai.input.messages": ["InputMessages"],
  "gen_ai.output.messages": ["OutputMessages"],
  "gen_ai.system_instructions": ["SystemInstructions"],
  "gen_ai.tool.definitions": ["ToolDefinitions"],
  "gen_ai.tool.call.arguments": ["ToolCallArguments"],
  "gen_ai.tool.call.result": ["ToolCallResult"],
};

export type Column = keyof typeof COLUMN_NAMES;
export type Cells = Partial<Record<Column, unknown>>;

const COLUMNS = Object.keys(COLUMN_NAMES) as Column[];

/** The columns of the GenAI content table, named after the attribute that each holds. */
export const CONTENT_COLUMNS = COLUMNS.filter((column) => column.startsWith("gen_ai."));

/** The only resource attributes that the span tables hold, each with its column in a resource query. */
export const RESOURCE_COLUMNS = new Map(
  COLUMNS.filter((column) => column.startsWith("service.")).map((column) => [column, COLUMN_NAMES[column][0]!]),
);

/** The attributes that Azure's exporters take out of `customDimensions`, and put in columns of their own. */
const MOVED_ATTRIBUTES = ["session.id", "enduser.id", "enduser.pseudo.id"] as const;
export const MOVED_COLUMN_LIST = MOVED_ATTRIBUTES.map((key) => COLUMN_NAMES[key][0]).join(", ");

// The portal adds " [UTC]", and the two schemas differ in case and underscores.
export const normalizeHeader = memoize((header) => header.replace(/\[.*|[\s_-]/gs, "").toLowerCase());

const BY_NAME = new Map(
  COLUMNS.flatMap((column) => COLUMN_NAMES[column].map((name) => [normalizeHeader(name), column] as const)),
);

// Lower-case `type` is an exception's type or a dependency's kind, not the workspace's name for the table.
export const findColumn = memoize((header): Column | undefined =>
  header === "type" ? "exceptionType" : BY_NAME.get(normalizeHeader(header)),
);

/** Keeps a row's known cells that have a value. `az monitor log-analytics query` writes null as "None". */
export function toCells(row: Record<string, unknown>): Cells {
  const cells: Cells = {};
  for (const [header, value] of Object.entries(row)) {
    if (value === null || value === undefined || value === "" || value === "None") continue;
    const column = findColumn(header);
    if (column) cells[column] ??= value;
  }
  return cells;
}

/** Refuses a table of telemetry whose query left out a column that every row needs. */
export function checkHeader(header: string[]): void {
  const columns = header.map((name) => findColumn(name));
  if (!columns.includes("traceId")) throw new UsageError("it has no operation_Id or OperationId column");
  if ([...CONTENT_COLUMNS, "explanation" as const].some((column) => columns.includes(column))) return;
  if (!columns.includes("time")) throw new UsageError("it has no timestamp or TimeGenerated column");
  if (!columns.includes("attributes")) throw new UsageError("it has no customDimensions or Properties column");
  const zone = /\[(?!UTC\]).*/i.exec(header[columns.indexOf("time")] ?? "")?.[0];
  if (zone) throw new UsageError(`its times are in ${zone}. Set the portal's time zone to UTC and export it again`);
}

const CONTENT_TABLE_NAME = /^(app)?genaicontent$/i;
const EVENT_TABLE = /^(app)?traces?$/i;
export const CUSTOM_EVENT_TABLE = /^(app|custom)events?$/i;
const EXCEPTION_TABLE = /^(app)?exceptions?$/i;
const OTHER_TABLE = /^(app|custom)?(event|exception|metric|pageview|availabilityresult|performancecounter)s?$/i;
/** Spreadsheets translate booleans. */
const FALSE = /^(false|0|no|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis|yanliş|ложь)$/i;
/** A row does not say that the SDK dropped attributes, so a span that is at its default limit is taken to have. */
const SDK_ATTRIBUTE_LIMIT = 128;
const SPREADSHEET_NUMBER = /^\d([.,]\d+)?E\+\d+$/;

/** Recovers the complete attributes of a truncated JSON object, by parsing up to its last top-level comma. */
function parseTruncatedJson(text: string): unknown {
  let [depth, lastComma, inString] = [0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === "\\") at++;
    else if (char === '"') inString = !inString;
    else if (inString) continue;
    else if (char === "{" || char === "[") depth++;
    else if (char === "}" || char === "]") depth--;
    else if (char === "," && depth === 1) lastComma = at;
  }
  return parseJson(`${text.slice(0, lastComma)}}`);
}

function readAttributes(cell: unknown): { attributes: Map<string, unknown>; truncated: boolean } {
  let value = cell;
  // A query that projects tostring(customDimensions) into a dynamic column encodes it twice.
  for (let round = 0; round < 2 && typeof value === "string"; round++) value = parseJson(value) ?? value;
  const whole = typeof value === "string" ? parseTruncatedJson(value) : value;
  return { attributes: new Map(isRecord(whole) ? Object.entries(whole) : []), truncated: typeof value === "string" };
}

function readContentCells(cells: Cells): Attributes {
  return new Map(CONTENT_COLUMNS.filter((key) => key in cells).map((key) => [key, cells[key]]));
}

const readId = (cell: unknown): string => toText(cell).trim();

function readEvent(cells: Cells, traceId: string): ReadResult | undefined {
  const attributes = new Map(readAttributes(cells.attributes).attributes);
  const message = toText(cells.message);
  const isUnnamed = message.startsWith("{") && attributes.has("gen_ai.system");
  const name = getText(attributes, "event.name") ?? (isUnnamed ? UNNAMED_MESSAGE : message);
  if (name === EVALUATION_EVENT) return readEvaluation(attributes, traceId, parseTime(cells.time));
  if (!traceId || !isMessageEvent(name)) return undefined;
  const at = parseTime(cells.eventTime) ?? parseTime(cells.time);
  if (at === undefined) return unreadable("no readable time");
  // A log record's body lands in `message`, where a span event has its name.
  if (message !== name && !attributes.has("gen_ai.event.content")) attributes.set("gen_ai.event.content", message);
  return { kind: "event", traceId, spanId: readId(cells.parentId), event: { name, at, attributes } };
}

function readResource(cells: Cells): Attributes | undefined {
  let resource: Map<string, unknown> | undefined;
  for (const key of RESOURCE_COLUMNS.keys()) if (key in cells) (resource ??= new Map()).set(key, cells[key]);
  return resource;
}

function readSpan(cells: Cells, traceId: string, content: Attributes): ReadResult {
  const spanId = readId(cells.spanId ?? cells.id);
  const start = parseTime(cells.time);
  if (!spanId) return unreadable("no span id");
  if (start === undefined) return unreadable("no readable time");
  const end = start + Math.max(0, Number(toText(cells.duration)) || 0);
  const parentId = readId(cells.parentId);
  const itemCount = Number(toText(cells.itemCount));
  const { attributes, truncated } = readAttributes(cells.attributes);
  for (const key of MOVED_ATTRIBUTES) if (key in cells && !attributes.has(key)) attributes.set(key, cells[key]);
  const span: Span = {
    traceId,
    spanId,
    // A root's parent column may hold the trace id.
    ...(parentId && parentId !== traceId && { parentId }),
    name: toText(cells.name).trim(),
    startedAt: Math.floor(start),
    endedAt: Math.floor(isValidTime(end) ? end : start),
    failed: FALSE.test(toText(cells.success).trim()),
    itemCount: itemCount >= 1 && itemCount < 2 ** 31 ? itemCount : 1,
    attributes: content.size > 0 ? applyContent(attributes, content) : attributes,
    ...(truncated && { attributesTruncated: true }),
    ...(attributes.size === SDK_ATTRIBUTE_LIMIT && { attributesDropped: true }),
    events: [],
    resource: readResource(cells),
    ingestedAt: parseTime(cells.ingestedAt),
  };
  return { kind: "span", traceId, span };
}

/**
 * Reads a row of a span, `traces`, `customEvents` or GenAI content table. Returns undefined for other telemetry, such as a log line.
 */
export function readCells(cells: Cells): ReadResult | undefined {
  const table = toText(cells.table);
  if (cells.exceptionType && (table ? EXCEPTION_TABLE.test(table) : (cells.id ?? cells.spanId) === undefined)) {
    const [traceId, spanId] = [readId(cells.traceId), readId(cells.parentId)];
    return traceId ? { kind: "exception", traceId, spanId, type: toText(cells.exceptionType) } : undefined;
  }
  // An export may lack the table's name. A span of that name has an id, and an event has none.
  if (
    cells.name === EVALUATION_EVENT &&
    (table ? CUSTOM_EVENT_TABLE.test(table) : (cells.id ?? cells.spanId) === undefined)
  )
    return readEvaluation(readAttributes(cells.attributes).attributes, readId(cells.traceId), parseTime(cells.time));
  if (OTHER_TABLE.test(table)) return undefined;
  if (isTooDeep(cells)) return unreadable(TOO_DEEP);
  const traceId = readId(cells.traceId);
  const content = readContentCells(cells);
  if (cells.explanation !== undefined && content.size === 0) {
    const explanation = { traceId, at: parseTime(cells.time) ?? 0, text: toText(cells.explanation) };
    return { kind: "explanation", explanation };
  }
  const isEvent = EVENT_TABLE.test(table) || (cells.message !== undefined && (cells.id ?? cells.spanId) === undefined);
  if (isEvent) return readEvent(cells, traceId);
  if (!traceId) return unreadable("no trace id");
  if (SPREADSHEET_NUMBER.test(traceId)) return unreadable("a spreadsheet turned the trace id into a number");

  if (CONTENT_TABLE_NAME.test(table) || (content.size > 0 && cells.name === undefined)) {
    // `Id` is the content's own id in a workspace, but the span's in a resource query.
    return { kind: "content", traceId, spanId: readId(cells.spanId ?? cells.id), contentId: readId(cells.id), content };
  }
  return readSpan(cells, traceId, content);
}

/**
 * Builds spans from rows of any tables and traces, under resource or workspace column names. A row's table is taken
 * from `itemType` or `Type` if it has one, and is otherwise inferred from which cells it fills.
 */
export function spansFromRows(rows: Record<string, unknown>[]): { spans: Span[]; unreadable: UnreadableCounts } {
  const records: TraceRecord[] = [];
  const counts: UnreadableCounts = new Map();
  for (const row of rows) {
    const result = readCells(toCells(row));
    if (result?.kind === "unreadable") countUnreadable(counts, result.reason);
    else if (result && "traceId" in result) records.push(result);
  }
  return { spans: joinRecords(records), unreadable: counts };
}
