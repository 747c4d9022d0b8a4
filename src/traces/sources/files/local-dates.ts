import { DAY, parseTime } from "../../../util/time.ts";

export type DateOrder = "day-first" | "month-first";

/** The instant that a date means in each order; undefined where it cannot be read that way. */
export type DateReadings = Record<DateOrder, number | undefined>;

const CLOCK = /[,\sT]+(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?\s?m\.?)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$/i;
const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** A spreadsheet's count of days, from 1982 to 2173, and its value on 1 January 1970. */
const SERIAL = /^[3-9]\d{4}[.,]\d+$/;
const SERIAL_OF_1970 = 25_569;
const LONGEST_DATE = 60;

const two = (value: number | string): string => String(value).padStart(2, "0");
const either = (instant: number | undefined): DateReadings => ({ "day-first": instant, "month-first": instant });

function isoClock([, hours, minutes, seconds = "00", fraction = "", half, zone = ""]: RegExpExecArray): string {
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hours);
  return `${two(hour)}:${minutes}:${seconds}${fraction}${zone}`;
}

/** Reads a time as the portal or a spreadsheet writes it, such as "2/27/2026, 5:38:23.376 PM". */
export function dateReadingsOf(text: string): DateReadings {
  if (SERIAL.test(text)) return either(Math.round((Number(text.replace(",", ".")) - SERIAL_OF_1970) * DAY));
  const clock = text.length <= LONGEST_DATE && CLOCK.exec(text);
  if (!clock) return either(undefined);
  const date = text.slice(0, clock.index).toLowerCase();
  const [first = "", second = "", third = ""] = date.match(/\d+/g) ?? [];

  const on = (year: string, month: number | string, day: string): number | undefined => {
    const exists = Number(day) <= new Date(Date.UTC(Number(year), Number(month), 0)).getUTCDate();
    return exists ? parseTime(`${year.padStart(4, "20")}-${two(month)}-${two(day)}T${isoClock(clock)}`) : undefined;
  };
  const namedMonth = MONTHS.findIndex((name) => date.includes(name)) + 1;
  if (namedMonth) return either(first.length === 4 ? on(first, namedMonth, second) : on(second, namedMonth, first));
  if (first.length === 4) return either(on(first, second, third));
  if (!third) return either(undefined);
  return { "day-first": on(third, second, first), "month-first": on(third, first, second) };
}
