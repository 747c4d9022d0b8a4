// The compressed history of one rate, and the statistics that the alerts' sequential tests and `compare` take from it.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { sumBy } from "../util/collections.ts";
import { DAY } from "../util/time.ts";
import type { Sample } from "./rate.ts";

const MEMORY_MS = 28 * DAY;
/** A low-traffic agent keeps its history for longer, until it has this many observations. */
const MEMORY_SIZE = 1000;
/** Two adjacent blocks merge once their size is at most this share of everything after them. */
const MERGE_SHARE = 0.2;
const DISPERSION_MEMORY_WINDOWS = 500;
/** The cap on one window's size. Beyond it, differences between windows are mostly not sampling noise. */
const MAX_WINDOW_SIZE = 200;

/** One window, or several adjacent ones. The stored key `extra` is the passes that daily seasonality explains. */
export const blockSchema = openObject({
  from: z.number(),
  size: z.number(),
  passes: z.number(),
  extra: z.number(),
  /** For a check: the sum of `measureLastingSquare` over its observations. */
  squares: z.number().optional(),
});
export type Block = z.infer<typeof blockSchema>;

/** A few dozen blocks, oldest first. Recent blocks are single windows, and older ones are merged. */
export const historySchema = openObject({
  blocks: z.array(blockSchema),
  /** The running sums for `estimateDispersion`, with the previous window's rate and size. */
  scatter: openObject({ sum: z.number(), count: z.number(), rate: z.number(), size: z.number() }).optional(),
});
export type History = z.infer<typeof historySchema>;

export const NO_HISTORY: History = { blocks: [] };

export const capSize = ({ rate, size }: Sample): Sample => ({ rate, size: Math.min(size, MAX_WINDOW_SIZE) });

export function poolBlocks(blocks: Block[]): Sample {
  const size = sumBy(blocks, (block) => block.size);
  return { size, rate: size > 0 ? sumBy(blocks, (block) => block.passes) / size : 0 };
}

/** Laplace smoothing keeps a rate off 0 and 1, where a single failure would be infinite evidence. */
export const smoothRate = ({ rate, size }: Sample): number => (rate * size + 1) / (size + 2);

const mergeBlocks = (older: Block, newer: Block): Block => ({
  from: older.from,
  size: older.size + newer.size,
  passes: older.passes + newer.passes,
  extra: older.extra + newer.extra,
  squares: older.squares && newer.squares && older.squares + newer.squares,
});

export function addBlock(
  blocks: Block[],
  from: number,
  { rate, size, square }: Sample & { square?: number },
  seasonalOffset = 0,
): Block[] {
  const kept: Block[] = [];
  let newer: Block = {
    from,
    size,
    passes: rate * size,
    extra: seasonalOffset * size,
    squares: square && square * size,
  };
  let sizeAfter = 0;
  for (const older of blocks.toReversed()) {
    if (newer.from < from - MEMORY_MS && sizeAfter >= MEMORY_SIZE) break;
    if (older.size + newer.size <= MERGE_SHARE * sizeAfter) {
      newer = mergeBlocks(older, newer);
    } else {
      kept.push(newer);
      sizeAfter += newer.size;
      newer = older;
    }
  }
  kept.push(newer);
  return kept.reverse();
}

export function addWindow(
  { blocks, scatter }: History,
  from: number,
  sample: Sample & { square?: number },
  seasonalOffset = 0,
): History {
  const { rate, size } = sample;
  const decay = 1 - 1 / DISPERSION_MEMORY_WINDOWS;
  return {
    blocks: addBlock(blocks, from, sample, seasonalOffset),
    scatter: {
      sum: scatter ? scatter.sum * decay + (rate - scatter.rate) ** 2 / (1 / size + 1 / scatter.size) : 0,
      count: scatter ? scatter.count * decay + 1 : 0,
      rate,
      size,
    },
  };
}

/**
 * How many times more the windows vary than their sizes explain, as when failures are clustered. It uses the
 * differences between adjacent windows, so that a drift or a drop is not mistaken for noise.
 */
export function estimateDispersion({ blocks, scatter }: History): number {
  if (!scatter || scatter.count < 2) return 1;
  const rate = smoothRate(poolBlocks(blocks));
  return Math.max(1, scatter.sum / scatter.count / (rate * (1 - rate)));
}

/** The dispersion of a list of windows, as `estimateDispersion` sees it after they are added in order. */
export const measureDispersion = (windows: (Sample & { from: number })[]): number =>
  estimateDispersion(windows.reduce((history, window) => addWindow(history, window.from, window), NO_HISTORY));

/**
 * The factor by which dispersion raises a test's threshold. A dispersion near 1 is only the estimate's noise. A real
 * one means clusters of uneven size, whose extremes are worse than their variance suggests.
 */
export const scaleThreshold = (history: History): number => Math.max(1, 1.6 * estimateDispersion(history) - 0.85);

/**
 * A window's share in the variance of slow wander. Sampling noise and one-hour bursts add as much to half the squared
 * step from the previous window as to the square itself, so they cancel.
 */
export const measureLastingSquare = ({ scatter }: History, rate: number, seasonalOffset: number): number =>
  (rate - seasonalOffset) ** 2 - (rate - (scatter?.rate ?? rate)) ** 2 / 2;

/** The variance of the rate's slow wander over these blocks, less half a standard error of that estimate. */
export function estimateWanderVariance({ blocks, scatter }: History): number {
  const size = sumBy(blocks, (block) => block.size);
  const mean = sumBy(blocks, ({ passes, extra }) => passes - extra) / size;
  const squares = sumBy(blocks, (block) => block.squares ?? (block.passes - block.extra) ** 2 / block.size);
  const error = scatter?.count ? scatter.sum / Math.sqrt(scatter.count) / size : 0;
  return Math.max(0, squares / size - mean ** 2 - error / 2);
}

/** The log-likelihood ratio, per observation, of the rate `claimed` against the rate `assumed`. */
export function logLikelihoodRatio(observed: number, claimed: number, assumed: number): number {
  const fromPasses = observed > 0 ? observed * Math.log(claimed / assumed) : 0;
  const fromFailures = observed < 1 ? (1 - observed) * Math.log((1 - claimed) / (1 - assumed)) : 0;
  return fromPasses + fromFailures;
}

/** The blocks from some point in the history up to the present, pooled. */
export interface Tail extends Sample {
  from: number;
  /** The index of its first block. */
  index: number;
  seasonalOffset: number;
}

/** Lists every tail of the history, shortest first. */
export function listTails(blocks: Block[]): Tail[] {
  let size = 0;
  let passes = 0;
  let extra = 0;
  return blocks.toReversed().map((block, back) => {
    size += block.size;
    passes += block.passes;
    extra += block.extra;
    return {
      from: block.from,
      index: blocks.length - 1 - back,
      size,
      rate: Math.min(1, passes / size),
      seasonalOffset: extra / size,
    };
  });
}
