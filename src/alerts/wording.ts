import type { Alert } from "../model/results.ts";
import { percent } from "../util/text.ts";

export const floorAlert = (evaluator: string, rate: number, floor: number): Alert => ({
  kind: "floor",
  evaluator,
  floor,
  message: `The success rate of ${evaluator} is ${percent(rate)}, surely under its floor of ${percent(floor)}.`,
});

export const safetyAlert = (evaluator: string, count: number, traceIds: string[]): Alert => ({
  kind: "safety",
  evaluator,
  message: `${count} ${count === 1 ? "trace" : "traces"} failed the safety evaluator ${evaluator}.`,
  traceIds,
});

export interface Trouble {
  /** Absent where the run failed as a whole. */
  name?: string;
  cause?: string | undefined;
}

/** One alert for all evaluators, since they mostly share the cause. */
export function judgingAlert(kind: "judging_broken" | "poor_coverage", troubles: Trouble[]): Alert {
  const names = troubles.flatMap(({ name }) => name ?? []);
  const cause = troubles.find((trouble) => trouble.cause)?.cause ?? "none was given";
  const what =
    kind === "poor_coverage"
      ? `Many picks got no score from ${names.join(", ")}, so the rates may be too high.`
      : `Judging is broken: ${names.length > 0 ? `no scores from ${names.join(", ")}` : "the run failed"}.`;
  return { kind, ...(names.length === 1 && { evaluator: names[0] }), message: `${what} Cause: ${cause}` };
}
