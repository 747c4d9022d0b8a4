export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** A half-open span of time, in Unix milliseconds. */
export interface Window {
  from: number;
  to: number;
}

export const isoTime = (ms: number): string => new Date(ms).toISOString();
export const utcDate = (ms: number): string => isoTime(ms).slice(0, 10);

/** The same time in order, with spans that touch or overlap joined. */
export function mergeRanges(ranges: Window[]): Window[] {
  const result: Window[] = [];
  for (const { from, to } of ranges.toSorted((a, b) => a.from - b.from)) {
    const last = result.at(-1);
    if (last && from <= last.to) last.to = Math.max(last.to, to);
    else result.push({ from, to });
  }
  return result;
}

const ISO = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:[.,](\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$/i;
const YEAR_10000 = Date.UTC(10_000, 0);

/** Whether a time can be stored and printed. */
export const isValidTime = (ms: number): boolean => ms > 0 && ms < YEAR_10000;

/** Unix milliseconds, with their fraction, of a Date or an ISO 8601 text, which is UTC unless it says otherwise. */
export function parseTime(value: unknown): number | undefined {
  const ms = value instanceof Date ? value.getTime() : typeof value === "string" ? parseIso(value.trim()) : NaN;
  return isValidTime(ms) ? ms : undefined;
}

function parseIso(text: string): number {
  const [, date, time, fraction = "0", zone = "Z"] = ISO.exec(text) ?? [];
  const offset = /^[+-]/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}` : "Z";
  const micros = Number(fraction.padEnd(6, "0").slice(0, 6));
  return date ? Date.parse(`${date}T${time}${offset}`) + micros / 1000 : NaN;
}

export const startOfDay = (at: number): number => Math.floor(at / DAY) * DAY;

export const overlaps = (a: Window, b: Window): boolean => a.from < b.to && b.from < a.to;

export const describeWindow = (window: Window): string =>
  `${isoTime(window.from)} to ${isoTime(window.to)}`.replaceAll(".000Z", "Z");
