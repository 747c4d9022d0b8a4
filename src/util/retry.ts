import { HOUR, SECOND } from "./time.ts";

/** A header may say anything. After an hour the service is asked again, and may then ask for another wait. */
const LONGEST_WAIT_MS = HOUR;

/** The wait that an HTTP answer asks for, from `retry-after-ms`, or from `Retry-After` in seconds or as a date. */
export function parseRetryAfter(headers: { get(name: string): string | null | undefined } | undefined) {
  const after = headers?.get("retry-after")?.trim() ?? "";
  const ms = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    /^[\d.]+$/.test(after) ? Number(after) * SECOND : Date.parse(after) - Date.now(),
  ].find((value) => !Number.isNaN(value));
  return ms === undefined ? undefined : Math.min(LONGEST_WAIT_MS, Math.max(0, Math.ceil(ms)));
}

/** The delay before poll number `polls`, counted from 0. */
export const backoffMs = (polls: number, firstMs: number, longestMs: number): number =>
  Math.min(longestMs, firstMs * 1.5 ** polls);
