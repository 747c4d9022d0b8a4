import type { Rate } from "../model/results.ts";

const ALPHA = 0.05;
/** The standard deviation of the expected differences. It sets where the interval is tightest, not its coverage. */
const MIXTURE_SD = 0.2;

/** Means of equal outcomes may differ by rounding. */
export const ROUNDING = 1e-9;

export interface Difference {
  estimate: number;
  low: number;
  high: number;
}

type Measured = Pick<Rate, "estimate" | "effectiveSize">;

/** Adds two passes and two failures (Agresti-Coull), so that a small sample at 100% does not look certain. */
function estimateVariance({ estimate, effectiveSize }: Measured): number {
  const rate = (estimate * effectiveSize + 2) / (effectiveSize + 4);
  return (rate * (1 - rate)) / effectiveSize;
}

/**
 * `b` minus `a`, with a 95% confidence sequence (Robbins' normal mixture): the chance that the interval ever misses
 * the true difference is about 5% at most, however often it is computed as data grows.
 */
export function rateDifference(a: Measured, b: Measured): Difference {
  const estimate = b.estimate - a.estimate;
  const variance = estimateVariance(a) + estimateVariance(b);
  const prior = MIXTURE_SD ** 2;
  const radius = Math.sqrt(variance * (1 + variance / prior) * Math.log((1 + prior / variance) / ALPHA ** 2));
  return { estimate, low: Math.max(-1, estimate - radius), high: Math.min(1, estimate + radius) };
}

/**
 * `b` minus `a`, with a 95% interval for a single look, made from the rates' own intervals (Newcombe's method). Without
 * the continuity correction, equal rates near a half would get a verdict more than 5% of the time.
 */
export function singleLookDifference(a: Difference & Measured, b: Difference & Measured): Difference {
  const estimate = b.estimate - a.estimate;
  const continuity = (1 / a.effectiveSize + 1 / b.effectiveSize) / 2;
  return {
    estimate,
    low: Math.max(-1, estimate - Math.hypot(b.estimate - b.low, a.high - a.estimate) - continuity),
    high: Math.min(1, estimate + Math.hypot(b.high - b.estimate, a.estimate - a.low) + continuity),
  };
}
