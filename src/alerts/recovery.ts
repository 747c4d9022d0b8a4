// Decides whether a drop is over: by the slice that it was blamed on, or else by all the traffic.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { capSize, logLikelihoodRatio } from "../stats/history.ts";
import type { Sample } from "../stats/rate.ts";
import { DAY, type Window } from "../util/time.ts";
import type { Blamed } from "./figures.ts";

/** Log-likelihood ratios. A slice has fewer picks, and a longer way to come back. */
export const RECOVERY_THRESHOLD = 7;
const SLICE_THRESHOLD = 5;
/** A tenant may rest for a weekend. After that, the rest of the traffic decides. */
const PAUSE_MS = 3 * DAY;
const RATE_MEMORY_SIZE = 30;

/** Adds a window to a CUSUM between a rate and one that is `gap` lower. */
export function addRecoveryEvidence(sum: number, sample: Sample, usual: number, gap: number, dispersion: number) {
  const evidence = sample.size * logLikelihoodRatio(sample.rate, usual, Math.max(usual - gap, usual / 2));
  // The sum is capped, so that a slice which waits for another can still be seen to relapse.
  return Math.min(2 * RECOVERY_THRESHOLD, Math.max(0, sum + evidence / dispersion));
}

export const watchedSliceSchema = openObject({
  /** When its drop was noticed. */
  since: z.number(),
  recovery: z.number(),
  /** Its recent rate. */
  rate: z.number(),
  /** Until then, a good rate of all the traffic may only mean that this slice is not in it. */
  holdsUntil: z.number(),
});
export type WatchedSlice = z.infer<typeof watchedSliceSchema>;

/** `tolerance` is the shortfall of all the traffic that a recovery is tested against. */
export function watchSlice(
  known: WatchedSlice | undefined,
  { since, usual, dropped, share, returns, isPresent, inside }: Blamed,
  window: Window,
  tolerance: number,
  dispersion: number,
): WatchedSlice {
  const pause = returns ? PAUSE_MS : 0;
  const { recovery, rate, holdsUntil } = known ?? { recovery: 0, rate: dropped, holdsUntil: since + pause };
  const next = { since, recovery, rate, holdsUntil: isPresent ? window.to + pause : holdsUntil };
  if (!inside) return next;
  const sample = capSize(inside);
  const drop = Math.max(0, usual - dropped);
  const gap = Math.min(drop, Math.max(drop / 2, tolerance), tolerance / share);
  return {
    ...next,
    recovery: addRecoveryEvidence(recovery, sample, Math.min(0.99, Math.max(0.02, usual)), gap, dispersion),
    rate: rate + ((sample.rate - rate) * sample.size) / (sample.size + RATE_MEMORY_SIZE),
  };
}

export const hasRecovered = (slice: WatchedSlice | undefined, isWholeBack: boolean, window: Window): boolean =>
  (slice?.recovery ?? 0) >= SLICE_THRESHOLD || (isWholeBack && window.to > (slice?.holdsUntil ?? 0));

/** The window's rate if the slice had its share of the drop, so that its coming and going is not taken for another. */
export function standardize(sample: Sample, blamed: Blamed[], slices: WatchedSlice[]): Sample {
  const own = blamed.find(({ returns }) => returns);
  const watched = slices.find(({ since }) => since === own?.since);
  if (!own?.outside || !watched) return sample;
  const { share, outside, inside = { rate: watched.rate, size: Infinity } } = own;
  return {
    rate: share * inside.rate + (1 - share) * outside.rate,
    size: Math.min(sample.size, 1 / (share ** 2 / inside.size + (1 - share) ** 2 / outside.size)),
  };
}
