import { pipeline } from "node:stream/promises";
import { CsvError, parse } from "csv-parse";
import { UsageError } from "../../../util/errors.ts";
import { cellsOf, columnOf } from "../../columns.ts";
import { MAX_RECORD_CHARS } from "../../limits.ts";
import { unreadable } from "../../pieces.ts";
import { checkHeader } from "./header.ts";
import type { Sink } from "./sink.ts";

const DELIMITERS = [",", ";", "\t", "|"];
/** Titles and notes may stand above the header. */
const MOST_LINES_BEFORE_HEADER = 50;
/** Further delimiters stay in the last cell, so that a row of millions of empty cells takes no more room than its text. */
const MOST_COLUMNS = 1000;
const LONGEST_NAME = 100;

export interface CsvLayout {
  delimiter: string;
  /** Where the header starts. */
  offset: number;
  linesBefore: number;
}

const unquoted = (cell: string): string => cell.replaceAll('"', "");

function isHeader(cells: string[]): boolean {
  const columns = cells.filter(({ length }) => length <= LONGEST_NAME).map((cell) => columnOf(unquoted(cell)));
  return columns.includes("traceId") && new Set(columns.filter(Boolean)).size > 1;
}

/** Finds the header: the first line that has a column of trace ids. */
export function csvLayoutOf(head: string): CsvLayout | undefined {
  let offset = 0;
  for (const [linesBefore, line] of head.split(/(?<=\n|\r(?!\n))/, MOST_LINES_BEFORE_HEADER).entries()) {
    const delimiter = DELIMITERS.find((candidate) => isHeader(line.split(candidate, MOST_COLUMNS)));
    if (delimiter) return { delimiter, offset, linesBefore };
    offset += line.length;
  }
  return undefined;
}

/** A spreadsheet groups digits, and where it separates cells by semicolons it writes a decimal comma. */
function plainNumber(text: string, delimiter: string): string {
  const digits = text.replace(/[\s'’]/g, "");
  const commaGroups = /^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(digits) && (delimiter !== ";" || /,.*[,.]/.test(digits));
  if (commaGroups) return digits.replaceAll(",", "");
  return /,|\..*\./.test(digits) ? digits.replaceAll(".", "").replace(",", ".") : digits;
}

/** A count is whole, so a point or a comma before three digits can only group them. */
const plainCount = (text: string, delimiter: string): string =>
  /^[1-9]\d{0,2}([.,]\d{3})+$/.test(text) ? text.replace(/[.,]/g, "") : plainNumber(text, delimiter);

async function* from(offset: number, text: AsyncIterable<string>): AsyncGenerator<string> {
  let toSkip = offset;
  for await (const chunk of text) {
    if (chunk.length > toSkip) yield chunk.slice(toSkip);
    toSkip = Math.max(0, toSkip - chunk.length);
  }
}

/** The portal's export, as it was downloaded or as a spreadsheet saved it again. */
export async function readCsv(text: AsyncIterable<string>, layout: CsvLayout, sink: Sink): Promise<void> {
  const { delimiter, offset, linesBefore } = layout;
  let header: string[] | undefined;

  function readRecord(record: string[]): void {
    // Files that were joined have a header each.
    if (!header || isHeader(record)) return checkHeader((header = record.map(unquoted)));
    const cells = cellsOf(Object.fromEntries(header.map((name, i) => [name, record[i]?.trim()])));
    if (typeof cells.duration === "string") cells.duration = plainNumber(cells.duration, delimiter);
    if (typeof cells.itemCount === "string") cells.itemCount = plainCount(cells.itemCount, delimiter);
    sink.takeRow(cells);
  }

  const parser = parse({
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    ignore_last_delimiters: MOST_COLUMNS,
    skip_records_with_empty_values: true,
    max_record_size: MAX_RECORD_CHARS,
    on_record(record: string[], { lines }) {
      sink.reach("line", linesBefore + lines);
      readRecord(record);
      return null;
    },
  });
  try {
    await pipeline(from(offset, text), parser.resume());
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    sink.reach("line", linesBefore + Number(error.lines));
    if (error.code === "CSV_QUOTE_NOT_CLOSED") return sink.take(unreadable("a last row that is cut short"));
    const fault =
      error.code === "CSV_MAX_RECORD_SIZE" ? "a row is longer than 64 Mi characters" : "it is not valid CSV";
    throw new UsageError(`${fault} at line ${linesBefore + Number(error.lines)}`);
  }
}
