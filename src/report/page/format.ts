import { DAY, HOUR, MINUTE } from "../../util/time.ts";

const number = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en", options);
const whole = number({ maximumFractionDigits: 0 });
const short = number({ notation: "compact", maximumSignificantDigits: 3 });
const tenths = number({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const rough = number({ maximumSignificantDigits: 2 });

export const count = (value: number): string => whole.format(value);
export const compact = (value: number): string => (value < 10_000 ? count(value) : short.format(value));
/** For estimates of traffic, where more digits would claim a precision that a sample does not have. */
export const roughly = (value: number): string => rough.format(Math.round(value));
export const plural = (value: number, noun: string): string => `${compact(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Never rounds to 0 or 100 what is not: a single failure must not vanish. */
function percentage(share: number, decimals = 0): string {
  const value = 100 * share;
  if (value <= 0 || value >= 100) return value.toFixed(0);
  if (value < 0.05) return "<0.1";
  return value < 9.95 || value > 99 ? Math.min(value, 99.9).toFixed(1) : value.toFixed(decimals);
}

export const percent = (share: number): string => `${percentage(share)}%`;

/** Whole points would make a very narrow interval look several times as wide, and a small share look like none. */
const decimalsFor = (low: number, high: number): number => (high - low < 0.01 || high < 0.1 ? 1 : 0);

/** Rounded outwards, so that an interval never looks narrower than it is. */
export function range(low: number, high: number): string {
  const decimals = decimalsFor(low, high);
  const steps = 10 ** decimals;
  const end = (value: number): string => (value / steps).toFixed(value === 100 * steps ? 0 : decimals);
  return `${end(Math.floor(low * 100 * steps + 1e-6))}–${end(Math.ceil(high * 100 * steps - 1e-6))}%`;
}

/** An estimate, with as many decimals as its interval. */
export const percentWithin = (share: number, low: number, high: number): string =>
  `${percentage(share, decimalsFor(low, high))}%`;

const utc = (options: Intl.DateTimeFormatOptions) => new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
const clock = { hour: "2-digit", minute: "2-digit" } as const;
const dayOnly = utc({ day: "numeric", month: "short" });
const clockOnly = utc(clock);
const full = utc({ day: "numeric", month: "short", year: "numeric", ...clock });

export const moment = (at: number): string => `${full.format(at)} UTC`;
export const between = (from: number, to: number): string => `${full.formatRange(from, Math.max(from, to))} UTC`;
export const tick = (at: Date): string => (at.getTime() % DAY === 0 ? dayOnly : clockOnly).format(at);

export function duration(ms: number): string {
  if (ms < HOUR) return plural(Math.round(ms / MINUTE), "minute");
  return ms < 2 * DAY ? plural(Math.round(ms / HOUR), "hour") : plural(Math.round(ms / DAY), "day");
}

/** By the reader's clock, so that a page that is no longer refreshed shows its age. */
export const ago = (at: number): string => (Date.now() - at < MINUTE ? "just now" : `${duration(Date.now() - at)} ago`);

export const versionName = (version: string | null): string => version ?? "no version";

/** A difference of two shares, in percentage points. */
export const points = (share: number): string =>
  `${share < 0 ? "−" : "+"}${tenths.format(Number(Math.abs(100 * share).toPrecision(6)))}`;

export const seconds = (ms: number): string => (ms < 1000 ? `${count(ms)} ms` : `${short.format(ms / 1000)} s`);

/** Prices name no currency, so neither does this. */
export const money = (value: number): string => (value >= 100 ? count(value) : short.format(value));
