// Corrects a judge's pass rate with people's labels, by prediction-powered inference with a tuned weight for the judge
// (PPI++; Angelopoulos, Duchi and Zrnic). The labelled picks are a weighted sample of the judged ones.
import type { Rate } from "../model/results.ts";
import { sumBy } from "../util/collections.ts";
import { allowForUnjudged, rateWithInterval } from "./rate.ts";

export interface LabelledPick {
  /** The traffic that the pick stands for. */
  weight: number;
  /** Its chance of being drawn for review and labelled. */
  chance: number;
  judgePassed: boolean;
  personPassed: boolean;
}

/** The traffic that the labelled picks were drawn from. */
export interface Reviewed {
  /** The judge's pass rate over it. */
  rate: number;
  /** How much of the traffic to be corrected lies in it, from 0 to 1. */
  share: number;
}

export interface Correction {
  rate: Rate;
  /** PPI++'s λ, from 0 (the labels alone) to 1 (the judge's rate plus its mean error). */
  judgeWeight: number;
  /** About how many more labels would halve the interval. */
  labelsToHalve: number;
  /** The judged picks are too few for that, so halving it also takes four times as many of them. */
  needsMorePicks: boolean;
}

/** Disagreements that are added to those seen, so that a few labels which all agree do not look certain. */
const PRIOR_DISAGREEMENTS = 1.5;

const clamp = (share: number): number => Math.min(1, Math.max(0, share));

/** `labelled` must not be empty. The interval is for the agent's underlying rate, as that of `judged` is. */
export function correctRate(
  judged: Rate,
  labelled: LabelledPick[],
  reviewed: Reviewed = { rate: judged.estimate, share: 1 },
): Correction {
  const total = sumBy(labelled, ({ weight, chance }) => weight / chance);
  const rows = labelled.map(({ weight, chance, judgePassed, personPassed }) => ({
    share: weight / chance / total,
    // A pick that was sure to be labelled adds no sampling error (the finite population correction).
    leverage: (weight / chance / total) ** 2 * Math.max(0, 1 - chance * reviewed.share),
    judge: Number(judgePassed),
    person: Number(personPassed),
  }));
  const mean = (value: (row: (typeof rows)[number]) => number): number => sumBy(rows, (row) => row.share * value(row));
  const [judge, person] = [mean((row) => row.judge), mean((row) => row.person)];
  const covariance = mean((row) => (row.judge - judge) * (row.person - person));
  const judgeVaries = rows.some((row) => row.judge !== rows[0]!.judge);
  const judgeWeight = judgeVaries ? clamp(covariance / (judge * (1 - judge))) : 1;
  // Outside the reviewed traffic the judge gets its full weight, or old labels would hide a change in the agent.
  const estimate = clamp(person + judgeWeight * (reviewed.rate - judge) + (judged.estimate - reviewed.rate));

  const size = 1 / mean((row) => row.share);
  const leverage = sumBy(rows, (row) => row.leverage);
  const residual = sumBy(rows, (row) => row.leverage * (row.person - person - judgeWeight * (row.judge - judge)) ** 2);
  const residualVariance = (leverage && residual / leverage) + PRIOR_DISAGREEMENTS / size;
  // This is the share of people's variance that the judge does not explain. At 1, the labels stand alone.
  const unexplained = Math.min(1, residualVariance / (estimate * (1 - estimate)));
  const effectiveSize = 1 / (1 / judged.effectiveSize + unexplained * leverage);

  // Halving takes four times the size, and more labels shrink only the second of the two terms above.
  const leverageToHalve = (1 / (4 * effectiveSize) - 1 / judged.effectiveSize) / unexplained;
  const growth = leverageToHalve > 0 ? 1 / (1 + size * (leverageToHalve - leverage)) : 4;
  return {
    rate: allowForUnjudged(rateWithInterval(estimate, effectiveSize, judged.traffic), judged.unjudged),
    judgeWeight,
    labelsToHalve: Math.ceil((growth - 1) * labelled.length),
    needsMorePicks: leverageToHalve <= 0,
  };
}
