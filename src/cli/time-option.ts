import { InvalidArgumentError } from "commander";
import * as z from "zod";
import { parseTime } from "../util/time.ts";

/** A date or an ISO 8601 time, which is UTC unless it has an offset. */
export function timeOption(text: string): number {
  const at = parseTime(text.length === 10 ? `${text}T00:00` : text);
  // Date.parse would roll 30 February over into March.
  if (at !== undefined && z.iso.date().safeParse(text.slice(0, 10)).success) return at;
  throw new InvalidArgumentError("Allowed: a date such as 2026-12-01, or a time such as 2026-12-01T08:00Z.");
}
