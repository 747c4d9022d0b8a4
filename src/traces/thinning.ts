import { createHash } from "node:crypto";
import { compareText } from "../util/collections.ts";

/** Keeps those whose trace ids have the smallest SHA-256, as `hash_sha256` does in the Logs query. */
export function thin<T extends { traceId: string }>(traces: T[], maxPool: number): T[] {
  if (traces.length <= maxPool) return traces;
  return traces
    .map((trace) => ({ trace, hash: createHash("sha256").update(trace.traceId).digest("hex") }))
    .sort((a, b) => compareText(a.hash, b.hash))
    .slice(0, maxPool)
    .map(({ trace }) => trace);
}
