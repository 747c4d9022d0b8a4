import { pipeline } from "node:stream/promises";
import { CsvError, parse } from "csv-parse";
import { UsageError } from "../../../util/errors.ts";
import { MAX_RECORD_CHARS } from "../../span.ts";
import { unreadable } from "../records.ts";
import { checkHeader, findColumn, toCells } from "../rows.ts";
import type { RecordSink } from "./trace-index.ts";

const DELIMITERS = [",", ";", "\t", "|"];
/** Titles and notes may stand above the header. */
const MAX_LINES_BEFORE_HEADER = 50;
/** Delimiters past this many stay in the last cell, so that millions of empty cells cannot exhaust memory. */
const MAX_COLUMNS = 1000;
const MAX_NAME_CHARS = 100;

export interface CsvLayout {
  delimiter: string;
  /** The character offset of the header. */
  offset: number;
  linesBefore: number;
}

const unquote = (cell: string): string => cell.replaceAll('"', "");

function isHeader(cells: string[]): boolean {
  const columns = cells.filter(({ length }) => length <= MAX_NAME_CHARS).map((cell) => findColumn(unquote(cell)));
  return columns.includes("traceId") && new Set(columns.filter(Boolean)).size > 1;
}

/** Finds the header: the first line that has a column of trace ids. */
export function findCsvLayout(head: string): CsvLayout | undefined {
  let offset = 0;
  for (const [linesBefore, line] of head.split(/(?<=\n|\r(?!\n))/, MAX_LINES_BEFORE_HEADER).entries()) {
    const delimiter = DELIMITERS.find((candidate) => isHeader(line.split(candidate, MAX_COLUMNS)));
    if (delimiter) return { delimiter, offset, linesBefore };
    offset += line.length;
  }
  return undefined;
}

const POINT_GROUPS = /^[1-9]\d{0,2}(\.\d{3})+$/;

/**
 * A spreadsheet groups digits. Where it separates cells by semicolons it writes a decimal comma and groups with points,
 * unless the file has shown a decimal point.
 */
function normalizeNumber(text: string, delimiter: string, hasDecimalPoint = false): string {
  if (delimiter === ";" && !hasDecimalPoint && POINT_GROUPS.test(text)) return text.replaceAll(".", "");
  const digits = text.replace(/[\s'’]/g, "");
  const commaGroups = /^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(digits) && (delimiter !== ";" || /,.*[,.]/.test(digits));
  if (commaGroups) return digits.replaceAll(",", "");
  return /,|\..*\./.test(digits) ? digits.replaceAll(".", "").replace(",", ".") : digits;
}

/** A count is an integer, so a point or a comma before three digits must be a thousands separator. */
const normalizeCount = (text: string, delimiter: string): string =>
  /^[1-9]\d{0,2}([.,]\d{3})+$/.test(text) ? text.replace(/[.,]/g, "") : normalizeNumber(text, delimiter);

async function* skipChars(offset: number, text: AsyncIterable<string>): AsyncGenerator<string> {
  let toSkip = offset;
  for await (const chunk of text) {
    if (chunk.length > toSkip) yield chunk.slice(toSkip);
    toSkip = Math.max(0, toSkip - chunk.length);
  }
}

/** Reads the portal's CSV export, either as downloaded or as saved again by a spreadsheet. */
export async function readCsv(text: AsyncIterable<string>, layout: CsvLayout, sink: RecordSink): Promise<void> {
  const { delimiter, offset, linesBefore } = layout;
  let header: string[] | undefined;
  let hasDecimalPoint = false;

  function readRecord(record: string[]): void {
    // Concatenated files each have their own header.
    if (!header || isHeader(record)) return checkHeader((header = record.map(unquote)));
    const cells = toCells(Object.fromEntries(header.map((name, i) => [name, record[i]?.trim()])));
    if (typeof cells.duration === "string") {
      hasDecimalPoint ||= /^\d+\.\d+$/.test(cells.duration) && !POINT_GROUPS.test(cells.duration);
      cells.duration = normalizeNumber(cells.duration, delimiter, hasDecimalPoint);
    }
    if (typeof cells.itemCount === "string") cells.itemCount = normalizeCount(cells.itemCount, delimiter);
    sink.takeRow(cells);
  }

  const parser = parse({
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    ignore_last_delimiters: MAX_COLUMNS,
    skip_records_with_empty_values: true,
    max_record_size: MAX_RECORD_CHARS,
    on_record(record: string[], { lines }) {
      sink.setPosition("line", linesBefore + lines);
      readRecord(record);
      return null;
    },
  });
  try {
    await pipeline(skipChars(offset, text), parser.resume());
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    sink.setPosition("line", linesBefore + Number(error.lines));
    if (error.code === "CSV_QUOTE_NOT_CLOSED") return sink.take(unreadable("a last row that is cut short"));
    const fault =
      error.code === "CSV_MAX_RECORD_SIZE" ? "a row is longer than 64 Mi characters" : "it is not valid CSV";
    throw new UsageError(`${fault} at line ${linesBefore + Number(error.lines)}`);
  }
}
