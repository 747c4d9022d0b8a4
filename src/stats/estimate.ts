import type { Estimates, Item, Outcome, Rate } from "../model/results.ts";
import { sumBy } from "../util/collections.ts";
import { type Bounds, intervalBounds, isScored, rateWithInterval, sizeOfWidth, wilsonBounds, Z } from "./rate.ts";

/** Traffic whose outcome was observed in one way. */
export interface Stratum {
  traffic: number;
  passedTraffic: number;
  /** Worth this many independent observations. */
  size: number;
}

export interface Evidence {
  /** Traffic that counts for itself. */
  counted: Stratum;
  /** Traffic that random picks stand for. */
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

const rateIn = (stratum: Stratum): number => stratum.passedTraffic / stratum.traffic;

/** Each source of doubt has its own reach downwards and upwards; independent ones add in squares (MOVER). */
function combinedBounds(evidence: Evidence, estimate: number, boundsFor: typeof intervalBounds): Bounds {
  const { counted, drawn, shareVariance, unseen } = evidence;
  const traffic = counted.traffic + drawn.traffic;
  const strata = [counted, drawn].filter((stratum) => stratum.traffic > 0);
  const reaches = strata.map((stratum) => {
    const { low, high } = boundsFor(rateIn(stratum), stratum.size);
    const share = stratum.traffic / traffic;
    return { down: share * (rateIn(stratum) - low), up: share * (high - rateIn(stratum)) };
  });
  if (strata.length === 2) {
    const reach = Z * Math.abs(rateIn(counted) - rateIn(drawn)) * Math.sqrt(shareVariance);
    reaches.push({ down: reach, up: reach });
  }
  const unseenTraffic = sumBy(unseen, (block) => block);
  const likely = Z * Math.sqrt(estimate * (1 - estimate) * sumBy(unseen, (block) => block ** 2));
  reaches.push({
    down: Math.min(likely, unseenTraffic * estimate) / (traffic + unseenTraffic),
    up: Math.min(likely, unseenTraffic * (1 - estimate)) / (traffic + unseenTraffic),
  });
  return {
    low: Math.max(0, estimate - Math.hypot(...reaches.map((reach) => reach.down))),
    high: Math.min(1, estimate + Math.hypot(...reaches.map((reach) => reach.up))),
  };
}

/** The weighted ratio of passed to observed traffic, as a rate that speaks for `traffic`. */
export function stratifiedRate(evidence: Evidence, traffic: number): Rate {
  const estimate = rateIn(mergeStrata([evidence.counted, evidence.drawn]));
  // Sized by the plain interval, so that the boundary's correction is not paid again for every window of a pool.
  const plain = combinedBounds(evidence, estimate, wilsonBounds);
  return {
    estimate,
    ...combinedBounds(evidence, estimate, intervalBounds),
    effectiveSize: sizeOfWidth(estimate, plain.high - plain.low),
    traffic,
  };
}

export interface JudgedPick extends Pick<Item, "pickedAs" | "weight" | "certain" | "duplicates"> {
  outcome: Outcome;
}

export interface Traffic {
  traffic: number;
  brokenTraffic: number;
  faultTraffic: number;
  /** How many interactions were read to learn the above. Without it, each unit of traffic is taken to be one. */
  interactions?: number;
}

interface Weighted {
  weight: number;
  /** How often this outcome was seen: a pick that counts for its duplicates is that many observations. */
  copies: number;
  outcome: Outcome;
}

/** Below this share of the traffic, a remainder is rounding. */
const ROUNDING = 1e-6;

const hasScore = ({ outcome }: Weighted) => isScored(outcome);
const isSkipped = ({ outcome }: Weighted) => outcome === "skipped";
const weightOf = (picks: Weighted[]) => sumBy(picks, (pick) => pick.weight);

/** Splits the picks into those that count for themselves and the random ones, which share the rest of the traffic. */
function split(picks: JudgedPick[], judgeable: number): { counted: Weighted[]; drawn: Weighted[]; rest: number } {
  const counted: Weighted[] = [];
  const drawn: Weighted[] = [];
  for (const { pickedAs, certain, weight, duplicates = 0, outcome } of picks) {
    if (!weight) continue;
    if (pickedAs === "random" && !certain) drawn.push({ weight, outcome, copies: 1 });
    else counted.push({ weight, outcome, copies: duplicates + 1 });
  }
  const remainder = judgeable - weightOf(counted);
  const rest = remainder > judgeable * ROUNDING ? remainder : weightOf(drawn);
  // A whole window's weights add up already. One version's do only on average, though its traffic is known.
  const scale = rest / weightOf(drawn);
  return { counted, drawn: drawn.map((pick) => ({ ...pick, weight: pick.weight * scale })), rest };
}

const stratumOf = (picks: Weighted[]): Stratum =>
  mergeStrata(
    picks.filter(hasScore).map(({ weight, copies, outcome }) => ({
      traffic: weight,
      passedTraffic: outcome === "passed" ? weight : 0,
      size: copies,
    })),
  );

const scaled = (stratum: Stratum, factor: number): Stratum => ({
  traffic: stratum.traffic * factor,
  passedTraffic: stratum.passedTraffic * factor,
  size: stratum.size,
});

/** The traffic of which no verdict says anything, beyond what the smaller number of verdicts already shows. */
function unseenBlocks(counted: Weighted[], drawn: Weighted[], rest: number): number[] {
  const lost = counted.filter((pick) => !hasScore(pick) && !isSkipped(pick));
  const blocks = lost.map((pick) => pick.weight * (1 - 1 / pick.copies));
  if (drawn.some(hasScore)) return blocks;
  return [...blocks, rest / (1 + drawn.filter(isSkipped).length)];
}

/** The rates of one evaluator over a window's traffic, or over one version's part of it. */
export function estimate(picks: JudgedPick[], window: Traffic): Estimates {
  const { traffic, brokenTraffic, faultTraffic, interactions = traffic } = window;
  if (traffic <= 0) return { coverage: null, passRate: null, successRate: null };
  const judgeable = traffic - brokenTraffic > traffic * ROUNDING ? traffic - brokenTraffic : 0;
  const faults: Stratum = { traffic: faultTraffic, passedTraffic: 0, size: (faultTraffic * interactions) / traffic };
  const { counted, drawn, rest } = split(picks, judgeable);
  if (judgeable > 0 && counted.length + drawn.length === 0)
    return { coverage: null, passRate: null, successRate: null };

  const all = [...counted, ...drawn];
  const scored = all.filter(hasScore);
  const scoredTraffic = weightOf(scored);
  const unseen = unseenBlocks(counted, drawn, rest);
  const coverage = Math.min(1, scoredTraffic / traffic);
  if (scored.length === 0) {
    const onlyFaults = faultTraffic > 0 && rest === 0 && all.every(isSkipped);
    return {
      coverage,
      passRate: null,
      successRate: onlyFaults ? rateWithInterval(0, faults.size, faultTraffic) : null,
    };
  }
  // Diverse picks cannot speak for more traffic than their own.
  if (!drawn.some(hasScore) && unseen.at(-1)! > scoredTraffic) return { coverage, passRate: null, successRate: null };

  const evidenceOf = (countedStratum: Stratum, drawnStratum: Stratum): Evidence => {
    const total = countedStratum.traffic + drawnStratum.traffic;
    const share = drawnStratum.traffic / total;
    const hits = drawn.filter(hasScore).length;
    // The shares vary with the traffic that happened to come, and with how many random picks happened to be scored.
    const byTraffic = (share * (1 - share) * traffic) / (total * interactions);
    const byScoring = hits && (share * (1 - share)) ** 2 * (1 / hits - 1 / drawn.length);
    return { counted: countedStratum, drawn: drawnStratum, shareVariance: byTraffic + byScoring, unseen };
  };
  const own = stratumOf(counted);
  // Duplicates share one verdict, and a judge can err: three verdicts are never worth more than three.
  own.size = Math.min(own.size, scored.length);
  const others = stratumOf(drawn);
  // Beside faults, which are all known, scored traffic must also stand for the traffic whose verdict was lost.
  const forLost = (weightOf(counted) + rest) / (scoredTraffic + weightOf(all.filter(isSkipped)));
  const applicable = scoredTraffic * forLost;
  const withFaults = evidenceOf(mergeStrata([scaled(own, forLost), faults]), scaled(others, forLost));
  return {
    coverage,
    passRate: stratifiedRate(evidenceOf(own, others), applicable),
    successRate: stratifiedRate(withFaults, applicable + faultTraffic),
  };
}
