import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { sumBy } from "../util/collections.ts";
import { DAY } from "../util/time.ts";
import type { Sample } from "./rate.ts";

const MEMORY_MS = 28 * DAY;
/** A quiet agent's past is kept for longer, until there is this much of it. */
const MEMORY_SIZE = 1000;
/** Neighbours merge once they are this small beside all that came after them. */
const MERGE_SHARE = 0.2;
const SCATTER_MEMORY_WINDOWS = 500;
/** No window counts for more: beyond this, its rate differs from the next one's for other reasons than chance. */
const MAX_WINDOW_SIZE = 200;

/** One window, or several neighbours merged. `extra` is the passes that its time of day usually adds. */
export const blockSchema = openObject({ from: z.number(), size: z.number(), passes: z.number(), extra: z.number() });
export type Block = z.infer<typeof blockSchema>;

/** The past of one rate in a few dozen blocks, oldest first: single windows of late, ever coarser further back. */
export const historySchema = openObject({
  blocks: z.array(blockSchema),
  /** How far successive windows lay apart, in units of the variance of one observation. */
  scatter: openObject({ sum: z.number(), count: z.number(), rate: z.number(), size: z.number() }).optional(),
});
export type History = z.infer<typeof historySchema>;

export const NO_HISTORY: History = { blocks: [] };

export const capped = ({ rate, size }: Sample): Sample => ({ rate, size: Math.min(size, MAX_WINDOW_SIZE) });

export function pooled(blocks: Block[]): Sample {
  const size = sumBy(blocks, (block) => block.size);
  return { size, rate: size > 0 ? sumBy(blocks, (block) => block.passes) / size : 0 };
}

/** Never 0 or 1, so that one failure after a spotless past is not infinitely surprising. */
export const smoothed = ({ rate, size }: Sample): number => (rate * size + 1) / (size + 2);

const merged = (older: Block, newer: Block): Block => ({
  from: older.from,
  size: older.size + newer.size,
  passes: older.passes + newer.passes,
  extra: older.extra + newer.extra,
});

export function withBlock(blocks: Block[], from: number, { rate, size }: Sample, lift = 0): Block[] {
  const kept: Block[] = [];
  let newer: Block = { from, size, passes: rate * size, extra: lift * size };
  let sizeAfter = 0;
  for (const older of blocks.toReversed()) {
    if (newer.from < from - MEMORY_MS && sizeAfter >= MEMORY_SIZE) break;
    if (older.size + newer.size <= MERGE_SHARE * sizeAfter) {
      newer = merged(older, newer);
    } else {
      kept.push(newer);
      sizeAfter += newer.size;
      newer = older;
    }
  }
  kept.push(newer);
  return kept.reverse();
}

export function withWindow({ blocks, scatter }: History, from: number, sample: Sample, lift = 0): History {
  const { rate, size } = sample;
  const fading = 1 - 1 / SCATTER_MEMORY_WINDOWS;
  return {
    blocks: withBlock(blocks, from, sample, lift),
    scatter: {
      sum: scatter ? scatter.sum * fading + (rate - scatter.rate) ** 2 / (1 / size + 1 / scatter.size) : 0,
      count: scatter ? scatter.count * fading + 1 : 0,
      rate,
      size,
    },
  };
}

/**
 * How many times more the windows scatter than their sizes explain, as when failures come in bunches. Differences
 * between neighbours are used, so that a drift or a drop does not pass for noise.
 */
export function dispersionOf({ blocks, scatter }: History): number {
  if (!scatter || scatter.count < 2) return 1;
  const rate = smoothed(pooled(blocks));
  return Math.max(1, scatter.sum / scatter.count / (rate * (1 - rate)));
}

/** The dispersion of a list of windows, as `estimateDispersion` sees it after they are added in order. */
export const measureDispersion = (windows: (Sample & { from: number })[]): number =>
  dispersionOf(windows.reduce((history, window) => withWindow(history, window.from, window), NO_HISTORY));

/**
 * What a test's threshold is multiplied by. A dispersion near 1 is the estimate's own noise; a real one means bunches
 * of uneven size, whose worst runs are worse than their variance says.
 */
export const cautionFor = (history: History): number => Math.max(1, 1.6 * dispersionOf(history) - 0.85);

/** The log-likelihood ratio, per observation, of the rate `claimed` against the rate `assumed`. */
export function evidencePerTrace(observed: number, claimed: number, assumed: number): number {
  const ofPasses = observed > 0 ? observed * Math.log(claimed / assumed) : 0;
  const ofFailures = observed < 1 ? (1 - observed) * Math.log((1 - claimed) / (1 - assumed)) : 0;
  return ofPasses + ofFailures;
}

export interface Stretch extends Sample {
  from: number;
  /** Of its first block. */
  index: number;
  lift: number;
}

/** Every stretch that reaches the present, shortest first. */
export function stretchesOf(blocks: Block[]): Stretch[] {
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
      lift: extra / size,
    };
  });
}
