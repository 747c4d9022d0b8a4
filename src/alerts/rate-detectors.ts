// Other users come by night than by day, so a healthy rate swings. One sine wave a day is fitted to it.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import type { Sample } from "../stats/rate.ts";
import {
  blockSchema,
  capped,
  cautionFor,
  dispersionOf,
  evidencePerTrace,
  type History,
  historySchema,
  NO_HISTORY,
  pooled,
  smoothed,
  type Stretch,
  stretchesOf,
  withBlock,
  withWindow,
} from "../stats/history.ts";
import { DAY, HOUR, type Window } from "../util/time.ts";

/** As if this many traces had already shown no swing, so that noise, or a drop under way, is not taken for one. */
const PRIOR_SIZE = 1500;
const MEMORY_SIZE = 20_000;

export const rhythmSchema = openObject({ cos: z.number(), sin: z.number(), size: z.number() });
export type Rhythm = z.infer<typeof rhythmSchema>;

export const NO_RHYTHM: Rhythm = { cos: 0, sin: 0, size: 0 };

/** The waves' means over a window: nothing, for one of whole days. */
function wavesIn({ from, to }: Window): { cos: number; sin: number } {
  const half = (Math.PI * Math.max(1, to - from)) / DAY;
  const middle = (2 * Math.PI * (from % DAY)) / DAY + half;
  const height = Math.sin(half) / half;
  return { cos: height * Math.cos(middle), sin: height * Math.sin(middle) };
}

/** How far above its baseline the rate usually is at this time of day. */
export function liftIn(rhythm: Rhythm, window: Window): number {
  const { cos, sin } = wavesIn(window);
  return (2 * (rhythm.cos * cos + rhythm.sin * sin)) / (rhythm.size + PRIOR_SIZE);
}

export function withBeat(rhythm: Rhythm, window: Window, { rate, size }: Sample, baseline: number): Rhythm {
  const { cos, sin } = wavesIn(window);
  const fading = 1 - size / MEMORY_SIZE;
  const surplus = size * (rate - baseline);
  return {
    cos: rhythm.cos * fading + surplus * cos,
    sin: rhythm.sin * fading + surplus * sin,
    size: rhythm.size * fading + size,
  };
}

// Watches one rate for a drop against its own past. Each window, every earlier moment is tried as the point of
// change, and the likelihood ratio of the best one is held against a threshold: a CUSUM with a learnt baseline.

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

export const dropWatchSchema = openObject({
  /** Frozen while an incident is open, so that bad windows never become the baseline by the way. */
  past: historySchema,
  rhythm: rhythmSchema,
  /** No change is looked for before this time. */
  settledUntil: z.number(),
  incident: openObject({ since: z.number(), blocks: z.array(blockSchema), recovery: z.number() }).optional(),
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

/** Log-likelihood ratios, high enough for a test that is repeated every window. */
const SURELY_UNDER = 10;
const SURELY_BACK = 6;
/** A short past offers chance few stretches to choose from, so less evidence is as sure. */
const SURELY_UNDER_IN_ONE_STRETCH = 7;
/** A rate right at its floor could never be shown to be above it, so a recovery is tested against a little less. */
const MARGIN = 0.02;

export const floorWatchSchema = openObject({
  past: historySchema,
  incident: openObject({ since: z.number(), floor: z.number(), rate: z.number() }).optional(),
});
export type FloorWatch = z.infer<typeof floorWatchSchema>;

export const NEW_FLOOR_WATCH: FloorWatch = { past: NO_HISTORY };

const evidenceAgainst = (level: number, { rate, size }: Stretch): number =>
  size * evidencePerTrace(rate, rate, Math.min(0.999, Math.max(0.001, level)));

/** The shortest stretch up to now that settles which side of the floor the rate is on. */
function decisiveStretch(past: History, floor: number, caution: number): Stretch | undefined {
  const surelyUnder = Math.min(SURELY_UNDER, SURELY_UNDER_IN_ONE_STRETCH + Math.log(past.blocks.length));
  return stretchesOf(past.blocks).find((stretch) =>
    stretch.rate < floor
      ? evidenceAgainst(floor, stretch) >= surelyUnder * caution
      : evidenceAgainst(floor - MARGIN, stretch) >= SURELY_BACK * caution,
  );
}

/** The past is kept with or without a floor, so that a floor which is set later is tested against it at once. */
export function watchFloor(
  watch: FloorWatch,
  window: Window,
  floor: number | undefined,
  reading?: Reading,
): FloorWatch {
  const counts = reading && (reading.trusted || (floor !== undefined && reading.sample.rate < floor));
  const past = counts ? withWindow(watch.past, window.from, capped(reading.sample)) : watch.past;
  if (floor === undefined) return { past };

  const decisive = decisiveStretch(past, floor, cautionFor(watch.past));
  if (!decisive) return { past, incident: watch.incident?.floor === floor ? watch.incident : undefined };
  if (decisive.rate < floor) {
    return { past, incident: { since: watch.incident?.since ?? window.from, floor, rate: decisive.rate } };
  }
  // What lies before a recovery must not count against the rate again.
  return { past: watch.incident ? { ...past, blocks: past.blocks.slice(decisive.index) } : past };
}
