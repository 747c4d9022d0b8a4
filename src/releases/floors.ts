// Holds rates to their floors. A sample fails only if chance cannot explain it. A whole suite is no sample.
import { findFloor } from "../alerts/figures.ts";
import type { Agent } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import { MODES, type Rate } from "../model/results.ts";
import type { Measure } from "../results/measure.ts";
import { measureTraffic, type Run } from "../results/run.ts";
import { ROUNDING } from "../stats/difference.ts";
import { highAtWorst, rateWithInterval } from "../stats/rate.ts";
import { sumBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import { NEGLIGIBLE_UNSCORED } from "./compare.ts";
import type { Failure } from "./gate-check.ts";

const isListed = ({ summary: { purpose, funnel, mode } }: Run): boolean =>
  purpose !== "monitoring" && !funnel && MODES.some((known) => known === mode && !judgeSamples(known));

/** Whether the run was of chosen traces, and picked all of them. */
export function isWhole(run: Run): boolean {
  const { purpose, funnel } = run.summary;
  if (!funnel) return isListed(run);
  return (
    purpose !== "monitoring" && funnel.thinned === 0 && sumBy(Object.values(funnel.picked), Number) === funnel.distinct
  );
}

/** A list of ids has no estimate of production's rate. For a gate, the share of its own verdicts is its rate. */
export function withListedRates(run: Run): Run {
  if (!isListed(run)) return run;
  const measures = run.measures.map((one) => {
    const scored = one.passed + one.failed;
    return { ...one, rate: one.rate ?? (scored > 0 ? rateWithInterval(one.passed / scored, scored, 0) : null) };
  });
  return { ...run, measures };
}

export const findFloorOf = (floor: Agent["floor"], measure: Measure, run: Run): number | undefined =>
  findFloor(floor, measure, run.measures);

/** The share of a run's traffic that a rate leaves out: the telemetry was broken, or else no score came. */
export function measureUnjudged(run: Run, unscoredShare: number): number {
  const unreadable = sumBy(run.parts, (part) => part.brokenTraffic - part.faultTraffic);
  const broken = unreadable && unreadable / measureTraffic(run);
  return broken + (1 - broken) * unscoredShare;
}

interface Held {
  run: Run;
  /** The measure in that run, which is the newest that has a rate for it. */
  measure: Measure;
  /** Its rate over all the runs that the gate looks at. */
  pooled: Rate;
  floor: number;
  exact: boolean;
}

/** What the alerts on floors miss: a rate that is held exactly, a sample too small to breach, and unjudged traffic. */
export function holdToFloor({ run, measure, pooled, floor, exact }: Held): Failure[] {
  const [{ name: evaluator }, newest] = [measure, measure.rate!];
  // The newest rate's whole interval is under the floor, which has raised an alert.
  if (newest.high < floor) return [];
  const under = (rate: Rate): Failure[] => [
    {
      kind: "floor",
      evaluator,
      floor,
      message: `${evaluator} is at ${percent(rate.estimate)}, under its floor of ${percent(floor)}.`,
    },
  ];
  const doubt = (share: number): Failure[] => [
    {
      kind: "missing",
      evaluator,
      message: `${evaluator} has no verdict on ${percent(share)} of the traces, so its floor may not hold.`,
    },
  ];
  const canBreach = ({ effectiveSize }: Rate): boolean => rateWithInterval(0, effectiveSize, 0).high < floor;
  const exactRate = exact || isWhole(run) ? newest : canBreach(pooled) ? undefined : pooled;
  if (exactRate) {
    if (exactRate.estimate < floor - ROUNDING) return under(exactRate);
    const unjudged = measure.source === "check" ? 0 : measureUnjudged(run, measure.unscoredShare);
    return exactRate.estimate * (1 - unjudged) < floor - ROUNDING ? doubt(unjudged) : [];
  }
  if (!canBreach(newest) && pooled.high < floor) return under(pooled);
  const doubted = [newest, pooled].find(
    (rate) => (rate.unjudged?.share ?? 0) > NEGLIGIBLE_UNSCORED && highAtWorst(rate) < floor,
  );
  return doubted ? doubt(doubted.unjudged!.share) : [];
}
