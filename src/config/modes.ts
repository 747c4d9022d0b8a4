import type { Mode } from "../model/results.ts";
import type { Agent } from "./agent.ts";

/** Foundry's limits. */
export const FOUNDRY_LIMITS = {
  rowsPerRun: 100_000,
  bytesPerRow: 2_000_000,
  /** Ours, as none is published. Every poll and every list of runs echoes a run's inline rows. */
  inlineBytesPerRun: 4_000_000,
  /** The default of `max_traces`, which may cut a list of ids too. */
  traceIdsPerRun: 1000,
  lookbackHours: 168,
  smartFilter: { minTraces: 15, maxTraces: 1000, minWindowHours: 0.25 },
} as const;

/** In these modes the judge reads and samples the window itself, so Spotcheck has no pool and no picks. */
export const judgeSamples = (mode: Mode): mode is "agent-filter" | "smart-filter" =>
  mode === "agent-filter" || mode === "smart-filter";

/** The smallest budget with which a run can start. */
export const minimumTraces = (mode: Mode): number =>
  mode === "smart-filter" ? FOUNDRY_LIMITS.smartFilter.minTraces : 1;

/** The settings that a mode in which the judge samples cannot honour. */
export function* samplingProblems({
  mode,
  match,
  maxTraces,
  maxTracesPerDay,
  lookbackHours,
  redact,
  feedbackShare,
}: Agent): Generator<string> {
  const refuse = (setting: string, value: unknown, allowed: string) =>
    `${setting} is ${JSON.stringify(value)}; in mode ${mode} it must be ${allowed}.`;

  if (match.service !== undefined) {
    yield refuse("match.service", match.service, "left out, as Foundry filters by agent alone");
  }
  if (redact) yield refuse("redact", true, "left out, as Foundry reads the traces itself");
  if (feedbackShare > 0) yield refuse("feedbackShare", feedbackShare, "0, as Foundry chooses the sample");
  if (Object.keys(match.attributes ?? {}).length > 0) {
    yield refuse("match.attributes", match.attributes, "left out, as Foundry filters by agent alone");
  }
  if (mode === "smart-filter") {
    const { minTraces, maxTraces: most, minWindowHours } = FOUNDRY_LIMITS.smartFilter;
    if (maxTraces < minTraces || maxTraces > most) yield refuse("maxTraces", maxTraces, `from ${minTraces} to ${most}`);
    if (maxTracesPerDay < minTraces) yield refuse("maxTracesPerDay", maxTracesPerDay, `at least ${minTraces}`);
    if (lookbackHours < minWindowHours) yield refuse("lookbackHours", lookbackHours, `at least ${minWindowHours}`);
    return;
  }
  if (maxTraces > FOUNDRY_LIMITS.rowsPerRun)
    yield refuse("maxTraces", maxTraces, `at most ${FOUNDRY_LIMITS.rowsPerRun}`);
  if (!Number.isInteger(lookbackHours) || lookbackHours > FOUNDRY_LIMITS.lookbackHours) {
    yield refuse("lookbackHours", lookbackHours, `a whole number from 1 to ${FOUNDRY_LIMITS.lookbackHours}`);
  }
}
