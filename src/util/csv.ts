// Reads a table as a portal exports it or a spreadsheet saves it: with any delimiter, with titles above its header, and
// perhaps joined to others that each bring their own header.
import { pipeline } from "node:stream/promises";
import { CsvError, parse } from "csv-parse";

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_LINES_BEFORE_HEADER = 50;
/** Delimiters past this many stay in the last cell, so that millions of empty cells cannot exhaust memory. */
const MAX_COLUMNS = 1000;
const MAX_ROW_CHARS = 64 * 1024 * 1024;

/** Where a record ends. A cell may hold line breaks, so a spreadsheet's rows are not an editor's lines. */
export interface CsvPlace {
  line: number;
  row: number;
}

export interface CsvReader {
  isHeader(cells: string[]): boolean;
  onHeader(names: string[], place: CsvPlace): void;
  onRow(cells: [name: string, value: string | undefined][], place: CsvPlace, delimiter: string): void;
  /** Nothing after the fault is read. */
  onFault(fault: "cut_short" | "too_long" | "invalid", place: CsvPlace): void;
}

/** `head` is the start of `text`. Returns false, and leaves `text` unread, if none of its first lines is a header. */
export async function readCsv(
  head: string,
  text: AsyncIterable<string> | string[],
  reader: CsvReader,
): Promise<boolean> {
  const lines = head.split(/(?<=\n|\r(?!\n))/, MAX_LINES_BEFORE_HEADER);
  const findDelimiter = (line: string) => DELIMITERS.find((one) => reader.isHeader(line.split(one, MAX_COLUMNS)));
  const linesAbove = lines.findIndex(findDelimiter);
  if (linesAbove < 0) return false;
  const delimiter = findDelimiter(lines[linesAbove]!)!;

  async function* skipTitles(): AsyncGenerator<string> {
    let toSkip = lines.slice(0, linesAbove).join("").length;
    for await (const chunk of text) {
      if (chunk.length > toSkip) yield chunk.slice(toSkip);
      toSkip = Math.max(0, toSkip - chunk.length);
    }
  }

  let header: string[] | undefined;
  let row = linesAbove;
  const parser = parse({
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    ignore_last_delimiters: MAX_COLUMNS,
    max_record_size: MAX_ROW_CHARS,
    on_record(cells: string[], context) {
      const place = { line: linesAbove + context.lines, row: ++row };
      if (!header || reader.isHeader(cells)) reader.onHeader((header = cells.map(unquote)), place);
      else if (cells.some((cell) => cell.trim()))
        reader.onRow(
          header.map((name, i) => [name, cells[i]?.trim()]),
          place,
          delimiter,
        );
      return null;
    },
  });
  await pipeline(skipTitles(), parser.resume()).catch((error: unknown) => {
    if (!(error instanceof CsvError)) throw error;
    const fault =
      error.code === "CSV_QUOTE_NOT_CLOSED"
        ? "cut_short"
        : error.code === "CSV_MAX_RECORD_SIZE"
          ? "too_long"
          : "invalid";
    reader.onFault(fault, { line: linesAbove + Number(error.lines), row: row + 1 });
  });
  return true;
}

/** The header of a file that was joined on keeps its quotes, if a byte order mark stands before them. */
export const unquote = (cell: string): string => cell.replaceAll('"', "");
