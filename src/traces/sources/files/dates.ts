// Reads the local dates that the portal and spreadsheets write, and works out whether a file is day-first or
// month-first.
import { UsageError } from "../../../util/errors.ts";
import { DAY, parseTime } from "../../../util/time.ts";
import { isTooDeep } from "../../span.ts";
import type { Cells } from "../rows.ts";
import type { BufferRef, SpillBuffer } from "./spill-buffer.ts";
import { type FilePosition, formatPosition } from "./trace-index.ts";

export type DateOrder = "day-first" | "month-first";

/** The instant that a date means in each order, or undefined if it is not valid in that order. */
export type DateCandidates = Record<DateOrder, number | undefined>;

const CLOCK = /[,\sT]+(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?\s?m\.?)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$/i;
const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** Matches a spreadsheet's serial date, a count of days, for the years 1982 to 2173. */
const SERIAL = /^[3-9]\d{4}[.,]\d+$/;
const SERIAL_OF_1970 = 25_569;
const MAX_DATE_CHARS = 60;

const twoDigits = (value: number | string): string => String(value).padStart(2, "0");
const inBothOrders = (instant: number | undefined): DateCandidates => ({
  "day-first": instant,
  "month-first": instant,
});

function isoClock([, hours, minutes, seconds = "00", fraction = "", half, zone = ""]: RegExpExecArray): string {
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hours);
  return `${twoDigits(hour)}:${minutes}:${seconds}${fraction}${zone}`;
}

/** Reads a time as the portal or a spreadsheet writes it, such as "2/27/2026, 5:38:23.376 PM". */
export function parseLocalDate(text: string): DateCandidates {
  if (SERIAL.test(text)) return inBothOrders(Math.round((Number(text.replace(",", ".")) - SERIAL_OF_1970) * DAY));
  const clock = text.length <= MAX_DATE_CHARS && CLOCK.exec(text);
  if (!clock) return inBothOrders(undefined);
  const date = text.slice(0, clock.index).toLowerCase();
  const [first = "", second = "", third = ""] = date.match(/\d+/g) ?? [];

  const toInstant = (year: string, month: number | string, day: string): number | undefined => {
    const exists = Number(day) <= new Date(Date.UTC(Number(year), Number(month), 0)).getUTCDate();
    return exists
      ? parseTime(`${year.padStart(4, "20")}-${twoDigits(month)}-${twoDigits(day)}T${isoClock(clock)}`)
      : undefined;
  };
  const namedMonth = MONTHS.findIndex((name) => date.includes(name)) + 1;
  if (namedMonth)
    return inBothOrders(
      first.length === 4 ? toInstant(first, namedMonth, second) : toInstant(second, namedMonth, first),
    );
  if (first.length === 4) return inBothOrders(toInstant(first, second, third));
  if (!third) return inBothOrders(undefined);
  return { "day-first": toInstant(third, second, first), "month-first": toInstant(third, first, second) };
}

interface AmbiguousRow {
  cells: BufferRef<Cells>;
  candidates: DateCandidates;
  position: FilePosition;
}

/** Converts each row's time to one that `readCells` understands. A row with an ambiguous date waits for `finish`. */
export function createDateResolver(
  stated: DateOrder | undefined,
  buffer: SpillBuffer,
  take: (cells: Cells, position: FilePosition) => void,
) {
  const evidence = new Set<DateOrder>();
  const ambiguous: AmbiguousRow[] = [];
  let firstAmbiguous = "";
  const takeAt = (cells: Cells, position: FilePosition, ms: number | undefined): void =>
    take({ ...cells, time: ms === undefined ? undefined : new Date(Math.floor(ms)) }, position);

  return {
    add(cells: Cells, position: FilePosition): void {
      if (typeof cells.time !== "string" || parseTime(cells.time) !== undefined) return take(cells, position);
      // Such a row cannot be buffered, and it is unreadable whatever its date.
      if (isTooDeep(cells)) return take(cells, position);
      const candidates = parseLocalDate(cells.time.trim());
      const { "day-first": dayFirst, "month-first": monthFirst } = candidates;
      if (dayFirst === monthFirst) return takeAt(cells, position, dayFirst);
      if (dayFirst === undefined || monthFirst === undefined) {
        const order = dayFirst === undefined ? "month-first" : "day-first";
        if (stated && stated !== order)
          throw new UsageError(
            `"${cells.time}" at ${position.unit} ${position.number} cannot be ${stated}, as --date-order says`,
          );
        evidence.add(order);
        return takeAt(cells, position, candidates[order]);
      }
      if (stated) return takeAt(cells, position, candidates[stated]);
      firstAmbiguous ||= `${formatPosition(position)}: "${cells.time}"`;
      ambiguous.push({ cells: buffer.put(cells), candidates, position });
    },

    /** Resolves the ambiguous rows by the order that the others showed. Call it after the last row. */
    finish(): void {
      if (ambiguous.length === 0) return;
      const [order] = evidence;
      if (!order || evidence.size > 1) {
        throw new UsageError(
          `${firstAmbiguous} could be day-first or month-first, and the other dates ${order ? "disagree" : "do not say"}. ` +
            "Give --date-order day-first or --date-order month-first",
        );
      }
      for (const { cells, candidates, position } of ambiguous.splice(0))
        takeAt(buffer.get(cells), position, candidates[order]);
    },
  };
}
