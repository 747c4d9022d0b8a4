// Estimates a window's pass rate and success rate from its weighted picks. There are two strata: picks that represent
// only their own traffic ("counted"), and random picks that represent the rest ("drawn"). `estimate` is the entry
// point.
import type { Estimates, Item, Outcome, Rate } from "../model/results.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import {
  allowForUnjudged,
  type Bounds,
  intervalBounds,
  isScored,
  rateWithInterval,
  sizeOfWidth,
  wilsonBounds,
  Z,
} from "./rate.ts";

/** Traffic whose outcome was observed in one way. */
export interface Stratum {
  traffic: number;
  passedTraffic: number;
  /** The effective number of independent observations. */
  size: number;
}

export interface Evidence {
  /** The traffic of picks that represent only themselves and their duplicates. */
  counted: Stratum;
  /** The traffic that the random picks represent. */
  drawn: Stratum;
  /** The variance of the drawn stratum's share of the two. */
  shareVariance: number;
  /** Blocks of traffic with one unknown outcome each, which the estimate takes to be like the rest. */
  unseen: number[];
}

export function mergeStrata(strata: Stratum[]): Stratum {
  const parts = strata.filter((stratum) => stratum.traffic > 0);
  const traffic = sumBy(parts, (part) => part.traffic);
  return {
    traffic,
    passedTraffic: sumBy(parts, (part) => part.passedTraffic),
    size: traffic && traffic ** 2 / sumBy(parts, (part) => part.traffic ** 2 / part.size),
  };
}

const stratumRate = (stratum: Stratum): number => stratum.passedTraffic / stratum.traffic;

/** Each source of uncertainty has its own margins down and up. Independent margins add in squares (MOVER). */
function combineBounds(evidence: Evidence, estimate: number, boundsFor: typeof intervalBounds): Bounds {
  const { counted, drawn, shareVariance, unseen } = evidence;
  const traffic = counted.traffic + drawn.traffic;
  const strata = [counted, drawn].filter((stratum) => stratum.traffic > 0);
  const margins = strata.map((stratum) => {
    const { low, high } = boundsFor(stratumRate(stratum), stratum.size);
    const share = stratum.traffic / traffic;
    return { down: share * (stratumRate(stratum) - low), up: share * (high - stratumRate(stratum)) };
  });
  if (strata.length === 2) {
    const margin = Z * Math.abs(stratumRate(counted) - stratumRate(drawn)) * Math.sqrt(shareVariance);
    margins.push({ down: margin, up: margin });
  }
  const unseenTraffic = sumBy(unseen, (block) => block);
  const likely = Z * Math.sqrt(estimate * (1 - estimate) * sumBy(unseen, (block) => block ** 2));
  margins.push({
    down: Math.min(likely, unseenTraffic * estimate) / (traffic + unseenTraffic),
    up: Math.min(likely, unseenTraffic * (1 - estimate)) / (traffic + unseenTraffic),
  });
  return {
    low: Math.max(0, estimate - Math.hypot(...margins.map((margin) => margin.down))),
    high: Math.min(1, estimate + Math.hypot(...margins.map((margin) => margin.up))),
  };
}

/**
 * The size comes from Wilson's interval, so that pooling does not repeat the boundary correction for each window. It is
 * at least 1, since a weighted mean of verdicts cannot vary more than one verdict does.
 */
function measureEffectiveSize(evidence: Evidence, estimate: number): number {
  const { low, high } = combineBounds(evidence, estimate, wilsonBounds);
  return Math.max(1, sizeOfWidth(estimate, high - low));
}

/** The weighted ratio of passed to observed traffic, as a rate that represents `traffic`. */
export function stratifiedRate(evidence: Evidence, traffic: number): Rate {
  const estimate = stratumRate(mergeStrata([evidence.counted, evidence.drawn]));
  return {
    estimate,
    ...combineBounds(evidence, estimate, intervalBounds),
    effectiveSize: measureEffectiveSize(evidence, estimate),
    traffic,
  };
}

export interface JudgedPick extends Pick<Item, "pickedAs" | "weight" | "certain" | "stratum" | "conversationId"> {
  outcome: Outcome;
  serviceFault?: boolean;
}

export interface Traffic {
  traffic: number;
  brokenTraffic: number;
  faultTraffic: number;
  tooLongTraffic?: number;
  /** How many interactions were read to learn the above. Without it, each unit of traffic is taken to be one. */
  interactions?: number;
}

interface WeightedPick {
  weight: number;
  outcome: Outcome;
  /** Its own content may be why it has no verdict. */
  isUnjudged: boolean;
}

/** Below this share of the traffic, a remainder is rounding. */
const ROUNDING = 1e-6;

const hasScore = ({ outcome }: WeightedPick) => isScored(outcome);
const isSkipped = ({ outcome }: WeightedPick) => outcome === "skipped";
const sumWeights = (picks: WeightedPick[]) => sumBy(picks, (pick) => pick.weight);

/** Splits the picks into the two strata. The random picks share the traffic that the others do not represent. */
function splitPicks(
  picks: JudgedPick[],
  judgeable: number,
): { counted: WeightedPick[]; drawn: WeightedPick[]; rest: number } {
  const counted: WeightedPick[] = [];
  const drawn: WeightedPick[] = [];
  for (const { pickedAs, certain, weight, outcome, serviceFault } of picks) {
    const isUnjudged = outcome === "errored" && !serviceFault;
    if (weight) (pickedAs === "random" && !certain ? drawn : counted).push({ weight, outcome, isUnjudged });
  }
  const remainder = judgeable - sumWeights(counted);
  const rest = remainder > judgeable * ROUNDING ? remainder : sumWeights(drawn);
  // A whole window's weights add up to its traffic. One version's do so only on average, so they are rescaled.
  const scale = rest / sumWeights(drawn);
  return { counted, drawn: drawn.map((pick) => ({ ...pick, weight: pick.weight * scale })), rest };
}

/** A pick is one observation however many duplicates share its verdict, because the judge can be wrong about it. */
const toStratum = (picks: WeightedPick[]): Stratum =>
  mergeStrata(
    picks
      .filter(hasScore)
      .map(({ weight, outcome }) => ({ traffic: weight, passedTraffic: outcome === "passed" ? weight : 0, size: 1 })),
  );

const scaleStratum = (stratum: Stratum, factor: number): Stratum => ({
  traffic: stratum.traffic * factor,
  passedTraffic: stratum.passedTraffic * factor,
  size: stratum.size,
});

/** Lists the traffic that the service left without a verdict, where the smaller sample size does not reflect that. */
function listUnobservedTraffic(counted: WeightedPick[], drawn: WeightedPick[], rest: number): number[] {
  const scored = counted.filter(hasScore);
  const usual = sumWeights(scored) / Math.max(1, scored.length);
  const lost = counted.filter((pick) => !hasScore(pick) && !isSkipped(pick) && !pick.isUnjudged);
  const blocks = lost.map(({ weight }) => Math.max(0, weight - usual));
  if (drawn.some(hasScore)) return blocks;
  return [...blocks, rest / (1 + drawn.filter(isSkipped).length)];
}

/** Squared residuals that count as unexplained, about one failure's, so that one or two failures prove little. */
const PRIOR_SQUARES = 1;

/**
 * The variance of the balanced draw, as a share of what its weights alone would give (Kish). It is the successive
 * difference estimator, so it is lower where neighbours agree, and higher where the failures have large weights. A
 * neighbour that is unscored or outside the slice explains nothing, nor does a turn of a conversation picked twice.
 */
function measureDrawRatio(picks: JudgedPick[]): number | undefined {
  const scored = picks.filter(({ stratum, weight, outcome }) => stratum !== undefined && weight && isScored(outcome));
  if (scored.length === 0) return undefined;
  const rate =
    sumBy(scored, (pick) => pick.weight! * Number(pick.outcome === "passed")) / sumBy(scored, (pick) => pick.weight!);
  const unit = sumBy(scored, (pick) => pick.weight!) / scored.length;
  const residual = ({ weight, outcome }: JudgedPick) => (weight! / unit) * (Number(outcome === "passed") - rate);
  const alone = [...groupBy(scored, (pick) => pick.conversationId ?? pick).values()].filter((own) => own.length === 1);
  const residuals = new Map(alone.flat().map((pick) => [pick.stratum!, residual(pick)]));
  // The first pick has no neighbour before it, and so one difference fewer.
  const explained = sumBy(residuals, ([stratum, own]) => own * (residuals.get(stratum - 1) ?? (stratum ? 0 : own / 2)));
  const expected = rate * (1 - rate) * sumBy(scored, (pick) => (pick.weight! / unit) ** 2);
  return (sumBy(scored, (pick) => residual(pick) ** 2) - explained + PRIOR_SQUARES) / (expected + PRIOR_SQUARES);
}

/** The rates of one evaluator over a window's traffic, or over one version's or one slice's part of it. */
export function estimate(picks: JudgedPick[], window: Traffic): Estimates {
  const estimates = estimateJudged(picks, window);
  const { traffic, brokenTraffic, faultTraffic, tooLongTraffic = 0 } = window;
  const { counted, drawn } = splitPicks(picks, traffic - brokenTraffic);
  const all = [...counted, ...drawn];
  const unjudged = tooLongTraffic + sumWeights(all.filter((pick) => pick.isUnjudged));
  if (unjudged === 0) return estimates;
  const rest = sumWeights(all.filter((pick) => !pick.isUnjudged && !isSkipped(pick)));
  const widen = (rate: Rate | null, known: number) =>
    rate && allowForUnjudged(rate, { traffic: unjudged, share: unjudged / (unjudged + known) });
  return {
    ...estimates,
    passRate: widen(estimates.passRate, rest),
    successRate: widen(estimates.successRate, rest + faultTraffic),
    ...(!estimates.passRate && { unjudgedTraffic: unjudged }),
  };
}

/** Takes the traffic that has no verdict to be like the rest. */
function estimateJudged(picks: JudgedPick[], window: Traffic): Estimates {
  const { traffic, brokenTraffic, faultTraffic, interactions = traffic } = window;
  if (traffic <= 0) return { coverage: null, passRate: null, successRate: null };
  const judgeable = traffic - brokenTraffic > traffic * ROUNDING ? traffic - brokenTraffic : 0;
  const faults: Stratum = { traffic: faultTraffic, passedTraffic: 0, size: (faultTraffic * interactions) / traffic };
  const { counted, drawn, rest } = splitPicks(picks, judgeable);
  if (judgeable > 0 && counted.length + drawn.length === 0)
    return { coverage: null, passRate: null, successRate: null };

  const all = [...counted, ...drawn];
  const scored = all.filter(hasScore);
  const scoredTraffic = sumWeights(scored);
  const unseen = listUnobservedTraffic(counted, drawn, rest);
  const coverage = Math.min(1, scoredTraffic / traffic);
  if (scored.length === 0) {
    const onlyFaults = faultTraffic > 0 && rest === 0 && all.every(isSkipped);
    return {
      coverage,
      passRate: null,
      successRate: onlyFaults ? rateWithInterval(0, faults.size, faultTraffic) : null,
    };
  }
  // Diverse picks represent only their own traffic, which here is too little for an estimate.
  if (!drawn.some(hasScore) && unseen.at(-1)! > scoredTraffic) return { coverage, passRate: null, successRate: null };

  const buildEvidence = (countedStratum: Stratum, drawnStratum: Stratum): Evidence => {
    const total = countedStratum.traffic + drawnStratum.traffic;
    const share = drawnStratum.traffic / total;
    const hits = drawn.filter(hasScore).length;
    // The shares vary with the traffic that happened to come, and with how many random picks happened to be scored.
    const byTraffic = (share * (1 - share) * traffic) / (total * interactions);
    const byScoring = hits && (share * (1 - share)) ** 2 * (1 / hits - 1 / drawn.length);
    return { counted: countedStratum, drawn: drawnStratum, shareVariance: byTraffic + byScoring, unseen };
  };
  const own = toStratum(counted);
  const others = toStratum(drawn);
  const unordered = { ...others };
  const ratio = measureDrawRatio(picks);
  // Ordering removes error from the draw, but none from the pool, which is itself a sample of the agent's behaviour.
  const poolSize = Math.max(others.size, (others.traffic * interactions) / traffic);
  if (ratio !== undefined) others.size = 1 / (ratio / others.size + (1 - ratio) / poolSize);
  // Agent faults are counted in full, so the scored traffic is scaled up to cover picks whose verdict is missing.
  const missingVerdictScale = (sumWeights(counted) + rest) / (scoredTraffic + sumWeights(all.filter(isSkipped)));
  const applicable = scoredTraffic * missingVerdictScale;
  const addFaults = (drawnStratum: Stratum): Evidence =>
    buildEvidence(
      mergeStrata([scaleStratum(own, missingVerdictScale), faults]),
      scaleStratum(drawnStratum, missingVerdictScale),
    );
  const successRate = stratifiedRate(addFaults(others), applicable + faultTraffic);
  return {
    coverage,
    passRate: stratifiedRate(buildEvidence(own, others), applicable),
    successRate,
    ...(ratio !== undefined && {
      varianceRatio: measureEffectiveSize(addFaults(unordered), successRate.estimate) / successRate.effectiveSize,
    }),
  };
}
