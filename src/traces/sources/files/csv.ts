// Reads the portal's CSV export, either as downloaded or as saved again by a spreadsheet, and other tools' tables.
import { type CsvReader, unquote } from "../../../util/csv.ts";
import { UsageError } from "../../../util/errors.ts";
import { unreadable } from "../records.ts";
import { type Cells, checkHeader, findColumn, toCells } from "../rows.ts";
import { readJsonValue } from "./json.ts";
import type { RecordSink } from "./trace-index.ts";

const MAX_NAME_CHARS = 100;

/** The columns of Langfuse's table, of MLflow's and of a dataset. Their rows are read as the same records in JSON are. */
const RECORD_COLUMNS = [
  ["id", "input", "output"],
  ["trace_id", "trace"],
  ["query", "response"],
];

const isRecordHeader = (cells: string[]): boolean =>
  RECORD_COLUMNS.some((names) =>
    names.every((name) => cells.some((cell) => cell.length <= MAX_NAME_CHARS && unquote(cell).trim() === name)),
  );

function isHeader(cells: string[]): boolean {
  if (isRecordHeader(cells)) return true;
  const columns = cells.filter(({ length }) => length <= MAX_NAME_CHARS).map((cell) => findColumn(unquote(cell)));
  return columns.includes("traceId") && new Set(columns.filter(Boolean)).size > 1;
}

type DecimalMark = "." | ",";

/** A spreadsheet groups digits, so such a number is read by the decimal mark that the file's other numbers show. */
const AMBIGUOUS = /^[1-9]\d{0,2}[.,]\d{3}$/;

/** Returns the mark that a number which is not ambiguous shows: its last one, unless that repeats and so makes groups. */
function findDecimalMark(digits: string): DecimalMark | undefined {
  const marks = digits.match(/[.,]/g) as DecimalMark[] | null;
  const last = marks?.pop();
  return last && marks!.includes(last) ? (last === "." ? "," : ".") : last;
}

const withoutSpaces = (text: string): string => text.replace(/[\s'’]/g, "");

const normalizeNumber = (digits: string, mark = findDecimalMark(digits)): string =>
  mark === "," ? digits.replaceAll(".", "").replace(",", ".") : digits.replaceAll(",", "");

/** A count is an integer, so a point or a comma before three digits must be a thousands separator. */
const normalizeCount = (digits: string): string =>
  AMBIGUOUS.test(digits) ? digits.replace(/[.,]/, "") : normalizeNumber(digits);

/** Normalises each row's duration. A row whose duration is ambiguous waits for `finish`, so that their order is of no account. */
function createDurationResolver(sink: RecordSink) {
  const shown = new Set<DecimalMark | undefined>();
  const waiting: { load: () => Cells; digits: string; line: number; delimiter: string }[] = [];
  let hasWholeNumber = false;
  return {
    add(cells: Cells, digits: string, line: number, delimiter: string): void {
      if (AMBIGUOUS.test(digits)) return void waiting.push({ load: sink.keep(cells), digits, line, delimiter });
      // A file that groups no digits in 1500 groups none in 1.500.
      if (/^\d{4,}$/.test(digits)) shown.add(undefined);
      else if (/^\d+$/.test(digits)) hasWholeNumber = true;
      else if (/^[\d.,]+$/.test(digits)) shown.add(findDecimalMark(digits));
      sink.takeRow({ ...cells, duration: normalizeNumber(digits) });
    },
    finish(): void {
      const isUngrouped = shown.delete(undefined);
      // A format that writes 900 without decimals writes no zero at the end of them either.
      const isGrouped = hasWholeNumber && waiting.some(({ digits }) => /\.\d\d0$/.test(digits));
      for (const { load, digits, line, delimiter } of waiting) {
        let [mark] = shown.size === 1 ? shown : isUngrouped ? [findDecimalMark(digits)] : [];
        if (!mark && delimiter === ";" && digits.includes(".") && (!isGrouped || shown.size > 0)) {
          throw new UsageError(
            `the point in the duration "${digits}" at line ${line} could mark decimals or thousands, and the other durations ` +
              `${shown.size > 0 ? "disagree" : "do not say"}. Save that column with one decimal and no thousands separator`,
          );
        }
        mark ??= delimiter === ";" ? "," : ".";
        sink.setPosition("line", line);
        sink.takeRow({ ...load(), duration: normalizeNumber(digits, mark) });
      }
    },
  };
}

/** Call `finish` after the last row. */
export function createRowReader(sink: RecordSink): CsvReader & { finish: () => void } {
  const durations = createDurationResolver(sink);
  let hasRecords = false;
  return {
    isHeader,
    finish: () => durations.finish(),
    onHeader(names) {
      hasRecords = isRecordHeader(names);
      if (!hasRecords) checkHeader(names);
    },
    onRow(named, { line }, delimiter) {
      sink.setPosition("line", line);
      if (hasRecords) {
        const record = Object.fromEntries(named.filter(([name, cell]) => cell || name === "response"));
        return readJsonValue(record, sink, 0) ? undefined : sink.take(unreadable("a row in no known form"));
      }
      const cells = toCells(Object.fromEntries(named));
      if (typeof cells.itemCount === "string") cells.itemCount = normalizeCount(withoutSpaces(cells.itemCount));
      if (typeof cells.duration === "string") durations.add(cells, withoutSpaces(cells.duration), line, delimiter);
      else sink.takeRow(cells);
    },
    onFault(fault, { line }) {
      sink.setPosition("line", line);
      if (fault === "cut_short") return sink.take(unreadable("a last row that is cut short"));
      const cause = fault === "too_long" ? "a row is longer than 64 Mi characters" : "it is not valid CSV";
      throw new UsageError(`${cause} at line ${line}`);
    },
  };
}
