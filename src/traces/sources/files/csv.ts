// Reads the portal's CSV export, either as downloaded or as saved again by a spreadsheet, and other tools' tables.
import { type CsvReader, unquote } from "../../../util/csv.ts";
import { UsageError } from "../../../util/errors.ts";
import { unreadable } from "../records.ts";
import { checkHeader, findColumn, toCells } from "../rows.ts";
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

export function createRowReader(sink: RecordSink): CsvReader {
  let [hasDecimalPoint, hasRecords] = [false, false];
  return {
    isHeader,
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
      if (typeof cells.duration === "string") {
        hasDecimalPoint ||= /^\d+\.\d+$/.test(cells.duration) && !POINT_GROUPS.test(cells.duration);
        cells.duration = normalizeNumber(cells.duration, delimiter, hasDecimalPoint);
      }
      if (typeof cells.itemCount === "string") cells.itemCount = normalizeCount(cells.itemCount, delimiter);
      sink.takeRow(cells);
    },
    onFault(fault, { line }) {
      sink.setPosition("line", line);
      if (fault === "cut_short") return sink.take(unreadable("a last row that is cut short"));
      const cause = fault === "too_long" ? "a row is longer than 64 Mi characters" : "it is not valid CSV";
      throw new UsageError(`${cause} at line ${line}`);
    },
  };
}
