import type { BatchRow, Judged, Verdict } from "../judges/judge.ts";
import type { PaidRun } from "./plan.ts";

/** What all of a plan's runs have said of one subject. */
export interface Standing {
  verdicts: Map<string, Verdict>;
  /** The last run that was asked about it, and how it was sent. */
  run: PaidRun;
  row?: BatchRow;
  seen?: Judged["seen"];
}

const isSettled = (verdict: Verdict): boolean => verdict.outcome !== "missing" && verdict.outcome !== "errored";

/** A later run fills only what was missing or errored, and its silence does not hide an earlier error. */
export function standingsOf(runs: PaidRun[]): Map<string, Standing> {
  const standings = new Map<string, Standing>();
  for (const run of runs) {
    const { end, batch } = run;
    if (!end) continue;
    const missing: Verdict = {
      outcome: "missing",
      score: null,
      cause: end.cause ?? "Foundry returned no result for it.",
      retry: end.retry,
    };
    const rows = new Map(batch.rows.map((row) => [row.key, row]));
    const judged = new Map(end.judged.map((one) => [one.key, one]));
    for (const key of rows.size > 0 ? rows.keys() : judged.keys()) {
      const earlier = standings.get(key);
      if (earlier && end.status === "capped") continue;
      const verdicts = earlier?.verdicts ?? new Map<string, Verdict>();
      const said = new Map(Object.entries(judged.get(key)?.verdicts ?? {}));
      for (const evaluator of batch.evaluators) {
        const before = verdicts.get(evaluator);
        if (before && isSettled(before)) continue;
        verdicts.set(evaluator, said.get(evaluator) ?? (before?.outcome === "errored" ? before : missing));
      }
      standings.set(key, { verdicts, run, row: rows.get(key), seen: earlier?.seen ?? judged.get(key)?.seen });
    }
  }
  return standings;
}

export const worthRetrying = ({ verdicts }: Standing): string[] =>
  [...verdicts].filter(([, verdict]) => !isSettled(verdict) && verdict.retry).map(([evaluator]) => evaluator);
