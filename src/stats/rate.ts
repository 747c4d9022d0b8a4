// Confidence intervals for a rate, and the pooling of rates across windows.
import betaQuantile from "@stdlib/stats-base-dists-beta-quantile";
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import type { Outcome, Rate } from "../model/results.ts";
import { sumBy } from "../util/collections.ts";

/** The normal quantile of a two-sided 95% interval. */
export const Z = 1.959963984540054;

export interface Bounds {
  low: number;
  high: number;
}

/** A rate, and the size of a simple random sample that would be as precise. */
export const sampleSchema = openObject({ rate: z.number(), size: z.number() });
export type Sample = z.infer<typeof sampleSchema>;

export const isScored = (outcome: Outcome | undefined): boolean => outcome === "passed" || outcome === "failed";

export function wilsonBounds(rate: number, size: number): Bounds {
  const centre = rate * size + Z ** 2 / 2;
  const margin = Z * Math.sqrt(size * rate * (1 - rate) + Z ** 2 / 4);
  return {
    low: Math.max(0, Math.min(rate, (centre - margin) / (size + Z ** 2))),
    high: Math.min(1, Math.max(rate, (centre + margin) / (size + Z ** 2))),
  };
}

/** The inverse of `wilsonBounds`: the sample size that gives an interval of this width. */
export function sizeOfWidth(rate: number, width: number): number {
  const variance = rate * (1 - rate);
  const root = Math.sqrt(4 * variance ** 2 + width ** 2 * (1 - 4 * variance));
  return (Z ** 2 * (2 * variance + root - width ** 2)) / width ** 2;
}

/**
 * Wilson's interval rules out 99% after two failures in 50, which happens one time in eleven. So each end is moved out
 * to the exact one-sided 95% bound, where that lies further: near 0% and 100%, and in very small samples.
 */
export function intervalBounds(rate: number, size: number): Bounds {
  const { low, high } = wilsonBounds(rate, size);
  const exactLow = (share: number) => (share > 0 ? betaQuantile(0.05, share * size, (1 - share) * size + 1) : 0);
  return { low: Math.min(low, exactLow(rate)), high: Math.max(high, 1 - exactLow(1 - rate)) };
}

export const rateWithInterval = (estimate: number, effectiveSize: number, traffic: number): Rate => ({
  estimate,
  ...intervalBounds(estimate, effectiveSize),
  effectiveSize,
  traffic,
});

/** Widens a rate's interval, so that it holds whether all of the unjudged traffic would have failed or passed. */
export function allowForUnjudged(rate: Rate, unjudged: Rate["unjudged"]): Rate {
  if (!unjudged?.share) return rate;
  const { share } = unjudged;
  return { ...rate, low: rate.low * (1 - share), high: rate.high * (1 - share) + share, unjudged };
}

/** The upper end of the interval if all of the unjudged traffic had failed. */
export const highAtWorst = ({ high, unjudged }: Rate): number => high - (unjudged?.share ?? 0);

/**
 * Pools the rates of several windows, weighted by traffic. The result can be pooled again. `unjudgedTraffic` is that of
 * the windows that have no rate.
 */
export function poolRates(rates: Rate[], unjudgedTraffic = 0): Rate | null {
  const parts = rates.filter((rate) => rate.traffic > 0 && rate.effectiveSize > 0);
  if (parts.length === 0 || (parts.length === 1 && unjudgedTraffic === 0)) return parts[0] ?? null;
  const traffic = sumBy(parts, (part) => part.traffic);
  const estimate = sumBy(parts, (part) => part.traffic * part.estimate) / traffic;
  const leverage = (part: Rate) => (part.traffic / traffic) ** 2 / part.effectiveSize;
  // The smaller of two sizes is used: the windows' own variances are zero at 100%, and a common variance is too small
  // if the busiest window is the worst.
  const sizeAtCommonRate = 1 / sumBy(parts, leverage);
  const variance = sumBy(parts, (part) => leverage(part) * part.estimate * (1 - part.estimate));
  const sizeAtObservedRates = variance > 0 && estimate < 1 ? (estimate * (1 - estimate)) / variance : Infinity;
  const pooled = rateWithInterval(estimate, Math.min(sizeAtCommonRate, sizeAtObservedRates), traffic);

  const unjudged = unjudgedTraffic + sumBy(parts, (part) => part.unjudged?.traffic ?? 0);
  const all = sumBy(parts, (part) => (part.unjudged ? part.unjudged.traffic / part.unjudged.share : part.traffic));
  return allowForUnjudged(pooled, { traffic: unjudged, share: unjudged / (all + unjudgedTraffic) });
}
