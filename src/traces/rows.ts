import { isRecord } from "../util/collections.ts";
import { isValidTime, parseTime } from "../util/time.ts";
import { type Cells, cellsOf, CONTENT_COLUMNS } from "./columns.ts";
import { joinPieces, withContent } from "./join.ts";
import {
  countUnreadable,
  isMessageEvent,
  type Piece,
  type Reading,
  TOO_DEEP,
  unreadable,
  type UnreadableCounts,
} from "./pieces.ts";
import type { Attributes, Span } from "./span.ts";
import { attributeText, isTooDeep, parseJson, textOf } from "./values.ts";

const CONTENT_TABLE = /^(app)?genaicontent$/i;
const EVENT_TABLE = /^(app)?traces?$/i;
const OTHER_TABLE = /^(app|custom)?(event|exception|metric|pageview|availabilityresult|performancecounter)s?$/i;
/** Spreadsheets translate booleans. */
const FALSE = /^(false|0|no|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis|yanliş|ложь)$/i;
const SPREADSHEET_NUMBER = /^\d([.,]\d+)?E\+\d+$/;

/** The attributes that lie before the cut: the text up to the last comma between two of them. */
function beforeTheCut(text: string): unknown {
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

function attributesOf(cell: unknown): { attributes: Attributes; cut: boolean } {
  let value = cell;
  // A query that projects tostring(customDimensions) into a dynamic column encodes it twice.
  for (let round = 0; round < 2 && typeof value === "string"; round++) value = parseJson(value) ?? value;
  const whole = typeof value === "string" ? beforeTheCut(value) : value;
  return { attributes: new Map(isRecord(whole) ? Object.entries(whole) : []), cut: typeof value === "string" };
}

function contentOf(cells: Cells): Attributes {
  return new Map(CONTENT_COLUMNS.filter((key) => key in cells).map((key) => [key, cells[key]]));
}

const idOf = (cell: unknown): string => textOf(cell).trim();

function readEvent(cells: Cells, traceId: string): Reading | undefined {
  const attributes = new Map(attributesOf(cells.attributes).attributes);
  const message = textOf(cells.message);
  const name = attributeText(attributes, "event.name") ?? message;
  if (!isMessageEvent(name)) return undefined;
  const at = parseTime(cells.time);
  if (at === undefined) return unreadable("no readable time");
  // A log record's body lands in `message`, where a span event has its name.
  if (message !== name && !attributes.has("gen_ai.event.content")) attributes.set("gen_ai.event.content", message);
  return { kind: "event", traceId, spanId: idOf(cells.parentId), event: { name, at, attributes } };
}

function readSpan(cells: Cells, traceId: string, content: Attributes): Reading {
  const spanId = idOf(cells.spanId ?? cells.id);
  const start = parseTime(cells.time);
  if (!spanId) return unreadable("no span id");
  if (start === undefined) return unreadable("no readable time");
  const end = start + Math.max(0, Number(textOf(cells.duration)) || 0);
  const parentId = idOf(cells.parentId);
  const itemCount = Number(textOf(cells.itemCount));
  const { attributes, cut } = attributesOf(cells.attributes);
  const span: Span = {
    traceId,
    spanId,
    // A root's parent column may hold the trace id.
    ...(parentId && parentId !== traceId && { parentId }),
    name: textOf(cells.name).trim(),
    startedAt: Math.floor(start),
    endedAt: Math.floor(isValidTime(end) ? end : start),
    failed: FALSE.test(textOf(cells.success).trim()),
    itemCount: itemCount >= 1 && itemCount < 2 ** 31 ? itemCount : 1,
    attributes: content.size > 0 ? withContent(attributes, content) : attributes,
    ...(cut && { attributesCut: true }),
    events: [],
  };
  return { kind: "span", traceId, span };
}

/** One row of a span, `traces` or GenAI content table. Undefined for other telemetry, such as a log line. */
export function readCells(cells: Cells): Reading | undefined {
  const table = textOf(cells.table);
  if (OTHER_TABLE.test(table)) return undefined;
  if (isTooDeep(cells)) return unreadable(TOO_DEEP);
  const traceId = idOf(cells.traceId);
  const isEvent = EVENT_TABLE.test(table) || (cells.message !== undefined && (cells.id ?? cells.spanId) === undefined);
  if (isEvent) return traceId ? readEvent(cells, traceId) : undefined;
  if (!traceId) return unreadable("no trace id");
  if (SPREADSHEET_NUMBER.test(traceId)) return unreadable("a spreadsheet turned the trace id into a number");

  const content = contentOf(cells);
  if (CONTENT_TABLE.test(table) || (content.size > 0 && cells.name === undefined)) {
    // `Id` is the content's own id in a workspace, but the span's in a resource query.
    return { kind: "content", traceId, spanId: idOf(cells.spanId ?? cells.id), contentId: idOf(cells.id), content };
  }
  return readSpan(cells, traceId, content);
}

/**
 * Rows of Application Insights, of any tables and traces, in resource or workspace column names.
 * A row's table is read from `itemType` or `Type` where it has one, and otherwise from the cells that it fills.
 */
export function spansFromRows(rows: Record<string, unknown>[]): { spans: Span[]; unreadable: UnreadableCounts } {
  const pieces: Piece[] = [];
  const counts: UnreadableCounts = new Map();
  for (const row of rows) {
    const reading = readCells(cellsOf(row));
    if (reading?.kind === "unreadable") countUnreadable(counts, reading.reason);
    else if (reading) pieces.push(reading);
  }
  return { spans: joinPieces(pieces), unreadable: counts };
}
