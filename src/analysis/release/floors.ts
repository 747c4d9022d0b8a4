// Floors for fixed sets of cases, whose verdicts are the whole truth and not a sample of it.
import { judgeSamples } from "../../config/modes.ts";
import { MODES, type Summary } from "../../model/results.ts";
import { ROUNDING } from "../../stats/difference.ts";
import { rateWithInterval, unscoredShare } from "../../stats/rate.ts";
import { mapValues, sumBy } from "../../util/collections.ts";
import { percent } from "../../util/text.ts";
import type { Failure, GateCheck } from "../gate-check.ts";

const isListed = ({ kind, funnel, mode }: Summary): boolean =>
  kind === "adhoc" && !funnel && MODES.some((known) => known === mode && !judgeSamples(known));

/** A list of ids has no estimate of production's rate. For a gate, the share of its own verdicts is its rate. */
export function withListedRates(run: Summary): Summary {
  if (!isListed(run)) return run;
  const evaluators = mapValues(run.evaluators, (one) => ({
    ...one,
    successRate: one.successRate ?? (one.scored > 0 ? rateWithInterval(one.passed / one.scored, one.scored, 0) : null),
  }));
  return { ...run, evaluators };
}

/** The share of a run's traces that the evaluator's rate leaves out: the judge erred, or the telemetry was broken. */
export function measureUnjudged({ evaluators, versions }: Summary, evaluator: string): number {
  const { scored = 0, errored = 0, missing = 0 } = evaluators[evaluator] ?? {};
  const unreadable = sumBy(versions, (one) => one.brokenTraffic - one.faultTraffic);
  const broken = unreadable && unreadable / sumBy(versions, (one) => one.traffic);
  return broken + (1 - broken) * unscoredShare({ scored, unscored: errored + missing });
}

/**
 * With `exact`, and for a list of ids, which is no sample, a floor holds for the rate itself. It must then hold however
 * the unjudged traces would have been scored.
 */
export function* findFloorFailures(
  run: Summary,
  { scores, checkScores }: Pick<GateCheck, "scores" | "checkScores">,
  exact = false,
): Generator<Failure> {
  if (!exact && !isListed(run)) return;
  const rates = [
    ...scores.map(({ evaluator, successRate: rate, floor }) => ({ evaluator, rate, floor, isCheck: false })),
    ...checkScores.map(({ check: evaluator, passRate: rate, floor }) => ({ evaluator, rate, floor, isCheck: true })),
  ];
  for (const { evaluator, rate, floor, isCheck } of rates) {
    if (!rate || floor === null) continue;
    const isUnder = (share: number): boolean => share < floor - ROUNDING;
    const unjudged = isCheck ? 0 : measureUnjudged(run, evaluator);
    // A rate whose whole interval is under the floor has failed already.
    if (rate.high < floor) continue;
    if (isUnder(rate.estimate)) {
      const message = `${evaluator} is at ${percent(rate.estimate)}, under its floor of ${percent(floor)}.`;
      yield { kind: "floor", evaluator, floor, message };
    } else if (isUnder(rate.estimate * (1 - unjudged))) {
      const message = `${evaluator} has no verdict on ${percent(unjudged)} of the traces, so its floor may not hold.`;
      yield { kind: "missing", evaluator, message };
    }
  }
}
