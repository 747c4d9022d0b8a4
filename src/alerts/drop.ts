// Watches one rate for a drop against its own past. Each window, every earlier moment is tried as the point of
// change, and the likelihood ratio of the best one is held against a threshold: a CUSUM with a learnt baseline.
import * as z from "zod";
import { DAY, HOUR, type Window } from "../util/time.ts";
import type { Sample } from "./figures.ts";
import {
  blockSchema,
  capped,
  cautionFor,
  dispersionOf,
  evidencePerTrace,
  historySchema,
  NO_HISTORY,
  pooled,
  smoothed,
  type Stretch,
  stretchesOf,
  withBlock,
  withWindow,
} from "./history.ts";
import { liftIn, NO_RHYTHM, rhythmSchema, withBeat } from "./rhythm.ts";

/** Thresholds are log-likelihood ratios, set by the simulations in bench/alerts.ts. */
const TO_OPEN = 9.5;
const TO_RECOVER = 7;

/** The drops that the test is tuned to. One that has lasted a day cannot be the time of day, so it may be smaller. */
const SUDDEN_DROP = 0.1;
const LASTING_DROP = 0.06;
/** How far a healthy rate may sink besides its usual rhythm. */
const WOBBLE = 0.03;
/** A sample that grows no faster than this is too coarse to mistake that wobble for a drop. */
const COARSE_SIZE_PER_HOUR = 28;

export const NEW_LEVEL_AFTER_DAYS = 30;

export const dropWatchSchema = z.object({
  /** Frozen while an incident is open, so that bad windows never become the baseline by the way. */
  past: historySchema,
  rhythm: rhythmSchema,
  /** No change is looked for before this time. */
  settledUntil: z.number(),
  incident: z.object({ since: z.number(), blocks: z.array(blockSchema), recovery: z.number() }).optional(),
});
export type DropWatch = z.infer<typeof dropWatchSchema>;

export const NEW_DROP_WATCH: DropWatch = { past: NO_HISTORY, rhythm: NO_RHYTHM, settledUntil: 0 };

function evidenceOfDrop(before: Sample, after: Stretch, now: number): number {
  const level = smoothed(before);
  // However the wave was fitted, it may not take away more than half of the failures or the passes.
  const baseline = Math.max(level / 2, Math.min(level + after.lift, (1 + level) / 2));
  if (after.rate >= baseline) return 0;
  const drop = now - after.from >= DAY ? LASTING_DROP : SUDDEN_DROP;
  const fallen = Math.min(after.rate, Math.max(baseline - drop, baseline / 2));
  const trough = Math.max(Math.min(level, baseline) - WOBBLE, fallen);
  const coarseSize = Math.min(after.size, (COARSE_SIZE_PER_HOUR * (now - after.from)) / HOUR);
  // The baseline is an estimate too: the shorter the past, the less a difference from it says.
  const worth = (size: number): number => (size * before.size) / (size + before.size);
  return Math.max(
    worth(coarseSize) * evidencePerTrace(after.rate, fallen, baseline),
    worth(after.size) * evidencePerTrace(after.rate, fallen, trough),
  );
}

function withSample(watch: DropWatch, window: Window, sample: Sample): DropWatch {
  const past = withWindow(watch.past, window.from, sample, liftIn(watch.rhythm, window));
  return { ...watch, past, rhythm: withBeat(watch.rhythm, window, sample, pooled(past.blocks).rate) };
}

function whileHealthy(watch: DropWatch, window: Window, sample: Sample, caution: number): DropWatch {
  const next = withSample(watch, window, sample);
  const { past } = next;
  const all = pooled(past.blocks);
  const earliest = Math.max(watch.settledUntil, (past.blocks[0]?.from ?? 0) + DAY);
  let strongest = TO_OPEN * caution * cautionFor(watch.past);
  let change: number | undefined;
  for (const after of stretchesOf(past.blocks)) {
    if (after.from < earliest) break;
    const size = all.size - after.size;
    const before = { size, rate: (all.rate * all.size - after.rate * after.size) / size };
    const evidence = evidenceOfDrop(before, after, window.to);
    if (evidence > strongest) [strongest, change] = [evidence, after.index];
  }
  if (change === undefined) return next;
  return {
    ...watch,
    past: { blocks: past.blocks.slice(0, change), scatter: watch.past.scatter },
    incident: { since: window.from, blocks: past.blocks.slice(change), recovery: 0 },
  };
}

export interface Reading {
  sample: Sample;
  /** False where the judge left too much unscored for good news to be believed. */
  trusted: boolean;
  /** Multiplies the evidence that an incident needs. */
  caution?: number;
}

export function watchForDrop(
  watch: DropWatch,
  window: Window,
  { trusted, caution = 1, ...reading }: Reading,
): DropWatch {
  const sample = capped(reading.sample);
  const { past, rhythm, incident } = watch;
  if (!incident) return whileHealthy(watch, window, sample, caution);
  if (!trusted) return watch;

  const baseline = smoothed(pooled(past.blocks));
  const gap = Math.min(SUDDEN_DROP, Math.max(LASTING_DROP, baseline - pooled(incident.blocks).rate));
  const evidence = sample.size * evidencePerTrace(sample.rate, baseline, Math.max(baseline - gap, baseline / 2));
  const recovery = Math.max(0, incident.recovery + evidence / dispersionOf(past));
  if (recovery >= TO_RECOVER) return { past, rhythm, settledUntil: window.to };

  const blocks = withBlock(incident.blocks, window.from, sample);
  if (outlasted(incident.since, window))
    return { past: { blocks, scatter: past.scatter }, rhythm, settledUntil: window.to };
  return { ...watch, incident: { since: incident.since, blocks, recovery } };
}

export const outlasted = (since: number, window: Window): boolean => window.to - since >= NEW_LEVEL_AFTER_DAYS * DAY;

/** Adds a window to the baseline without testing it. */
export const learn = (watch: DropWatch, window: Window, sample: Sample): DropWatch =>
  watch.incident ? watch : { ...withSample(watch, window, capped(sample)), settledUntil: window.to };
