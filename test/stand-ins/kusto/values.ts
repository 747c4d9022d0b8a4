// Datetimes and timespans are milliseconds; a dynamic value is parsed JSON. A string is never null.
import { unknown } from "./syntax.ts";

/** The key under which a table's row holds the time that `ingestion_time()` gives. */
export const INGESTED_AT = Symbol("ingestion_time");

/** The key under which a sorted row holds those before and after it. */
export const NEIGHBOURS = Symbol("neighbours");

export const emptyValue = (type) => (type === "string" ? "" : null);

/** Formats a datetime as the service does: up to seven fractional digits, with no trailing zeros. */
export function datetimeText(ms) {
  const whole = Math.floor(ms);
  const ticks = String(Math.min(9999, Math.round((ms - whole) * 10_000))).padStart(4, "0");
  return `${new Date(whole).toISOString().slice(0, -1)}${ticks}`.replace(/\.?0*$/, "") + "Z";
}

export function toText(value, type) {
  if (value === null) return "";
  if (type === "timespan") throw unknown("a timespan as text");
  if (type === "datetime") return datetimeText(value);
  if (type === "bool") return value ? "True" : "False";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** Text that is not JSON is returned as it is. */
export function parseJson(value) {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value);
  } catch {
    return value === "" ? null : value;
  }
}

export function toNumber(value) {
  const number = value === null || value === "" || typeof value === "object" ? Number.NaN : Number(value);
  return Number.isNaN(number) ? null : number;
}

export function toDatetime(value) {
  if (typeof value !== "string") return value;
  const zoned = /^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(value) ? `${value.replace(" ", "T")}Z` : value;
  return /^\d{4}-/.test(value) ? toNumber(Date.parse(zoned)) : null;
}

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 };

export function toTimespan(text) {
  const [, amount, unit] = /^([\d.]+)([a-z]+)$/.exec(text) ?? [];
  if (!Object.hasOwn(UNIT_MS, unit)) throw unknown(`the timespan ${text}`);
  return Number(amount) * UNIT_MS[unit];
}

/** Nulls come first. */
export const compare = (a, b) => (a === b ? 0 : a === null ? -1 : b === null ? 1 : a < b ? -1 : 1);
