import type { Rate } from "../model/results.ts";

const ALPHA = 0.05;
/** The spread of the differences that one expects. It decides where the interval is tightest, not whether it holds. */
const MIXTURE_SD = 0.2;

export interface Difference {
  estimate: number;
  low: number;
  high: number;
}

type Measured = Pick<Rate, "estimate" | "effectiveSize">;

/** With two passes and two failures added, so that a small spotless sample does not look certain. */
function varianceOf({ estimate, effectiveSize }: Measured): number {
  const rate = (estimate * effectiveSize + 2) / (effectiveSize + 4);
  return (rate * (1 - rate)) / effectiveSize;
}

/**
 * `b` minus `a`, with a 95% confidence sequence (Robbins' normal mixture): the chance that the interval ever misses
 * the true difference is about 5% at most, however often it is computed as data grows.
 */
export function rateDifference(a: Measured, b: Measured): Difference {
  const estimate = b.estimate - a.estimate;
  const variance = varianceOf(a) + varianceOf(b);
  const prior = MIXTURE_SD ** 2;
  const radius = Math.sqrt(variance * (1 + variance / prior) * Math.log((1 + prior / variance) / ALPHA ** 2));
  return { estimate, low: Math.max(-1, estimate - radius), high: Math.min(1, estimate + radius) };
}
