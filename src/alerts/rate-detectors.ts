// Two sequential tests on a rate. Each is a pure function from a stored detector and one window to the next detector.
// The drop detector is a CUSUM with a learnt baseline: it tries every earlier moment as the change point, after
// allowing for daily seasonality. The floor detector tests the rate against a fixed level.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import type { Sample } from "../stats/rate.ts";
import {
  type Block,
  blockSchema,
  capSize,
  scaleThreshold,
  estimateDispersion,
  logLikelihoodRatio,
  type History,
  historySchema,
  estimateWanderVariance,
  measureLastingSquare,
  NO_HISTORY,
  poolBlocks,
  smoothRate,
  type Tail,
  listTails,
  addBlock,
  addWindow,
} from "../stats/history.ts";
import { DAY, HOUR, type Window } from "../util/time.ts";
import type { Blamed } from "./figures.ts";
import {
  addRecoveryEvidence,
  hasRecovered,
  RECOVERY_THRESHOLD,
  standardize,
  watchedSliceSchema,
  watchSlice,
} from "./recovery.ts";

/** The fit starts as if this many traces had shown no seasonality, so that noise or a drop is not taken for it. */
const SEASONALITY_PRIOR_SIZE = 1500;
const SEASONALITY_MEMORY_SIZE = 20_000;

/** Night and day bring different users, so one sine wave a day is fitted to the rate. */
export const seasonalitySchema = openObject({ cos: z.number(), sin: z.number(), size: z.number() });
export type Seasonality = z.infer<typeof seasonalitySchema>;

export const NO_SEASONALITY: Seasonality = { cos: 0, sin: 0, size: 0 };

/** The means of the daily cosine and sine over a window. Both are zero for a window of whole days. */
function averageWaves({ from, to }: Window): { cos: number; sin: number } {
  const half = (Math.PI * Math.max(1, to - from)) / DAY;
  const middle = (2 * Math.PI * (from % DAY)) / DAY + half;
  const height = Math.sin(half) / half;
  return { cos: height * Math.cos(middle), sin: height * Math.sin(middle) };
}

/** How far above its baseline the rate usually is at this time of day. */
export function predictSeasonalOffset(rhythm: Seasonality, window: Window): number {
  const { cos, sin } = averageWaves(window);
  return (2 * (rhythm.cos * cos + rhythm.sin * sin)) / (rhythm.size + SEASONALITY_PRIOR_SIZE);
}

export function updateSeasonality(
  rhythm: Seasonality,
  window: Window,
  { rate, size }: Sample,
  baseline: number,
): Seasonality {
  const { cos, sin } = averageWaves(window);
  const decay = 1 - size / SEASONALITY_MEMORY_SIZE;
  const surplus = size * (rate - baseline);
  return {
    cos: rhythm.cos * decay + surplus * cos,
    sin: rhythm.sin * decay + surplus * sin,
    size: rhythm.size * decay + size,
  };
}

/** A log-likelihood ratio, set by the simulations in bench/alerts.ts. */
const OPEN_THRESHOLD = 9.5;

/** The drop sizes that the test is tuned to. One that has lasted a day cannot be seasonal, so it may be smaller. */
const SUDDEN_DROP = 0.1;
const LASTING_DROP = 0.06;
/** How far a healthy rate may fall beyond its seasonality. */
const NORMAL_DRIFT = 0.03;
/** A sample that grows no faster than this is too coarse to mistake normal drift for a drop. */
const COARSE_SIZE_PER_HOUR = 42;

/** A drop in a wandering rate must exceed this many standard deviations of the wander, or else the limit. */
const WANDER_DEVIATIONS = 4.2;
const MAX_WANDER = 0.15;
/** A short history hides slow wander, so it starts as this share of one trace's deviation: 2 points at 90%. */
const PRIOR_WANDER = 0.07;
const PRIOR_WANDER_WEIGHT_MS = 5 * DAY;
/** Anything shorter may be one caller's burst. */
const MIN_DROP_DURATION_MS = 3 * HOUR;

export const NEW_LEVEL_AFTER_DAYS = 30;

/** `since` is when it was noticed, `changedAt` when it began, and `levelFrom` when the level that it fell from did. */
const furtherDropSchema = openObject({
  since: z.number(),
  changedAt: z.number(),
  levelFrom: z.number(),
  before: z.number(),
  after: z.number(),
});

const incidentSchema = openObject({
  since: z.number(),
  blocks: z.array(blockSchema),
  recovery: z.number(),
  /** The windows since the rate last moved, up or down, against which a further drop is tested. */
  level: z.array(blockSchema).optional(),
  further: z.array(furtherDropSchema).optional(),
  slices: z.array(watchedSliceSchema).optional(),
});
type Incident = z.infer<typeof incidentSchema>;

export const dropDetectorSchema = openObject({
  /** The baseline. It is frozen while an incident is open, so that bad windows do not enter it. */
  past: historySchema,
  /** The stored key for the daily seasonality. */
  rhythm: seasonalitySchema,
  /** No change is looked for before this time. */
  settledUntil: z.number(),
  incident: incidentSchema.optional(),
});
export type DropDetector = z.infer<typeof dropDetectorSchema>;

export const NEW_DROP_DETECTOR: DropDetector = { past: NO_HISTORY, rhythm: NO_SEASONALITY, settledUntil: 0 };

function measureDropEvidence(before: Sample, after: Tail, now: number): number {
  const level = smoothRate(before);
  // The seasonal offset may remove at most half of the failures or of the passes.
  const baseline = Math.max(level / 2, Math.min(level + after.seasonalOffset, (1 + level) / 2));
  if (after.rate >= baseline) return 0;
  const drop = now - after.from >= DAY ? LASTING_DROP : SUDDEN_DROP;
  const droppedRate = Math.min(after.rate, Math.max(baseline - drop, baseline / 2));
  const trough = Math.max(Math.min(level, baseline) - NORMAL_DRIFT, droppedRate);
  const coarseSize = Math.min(after.size, (COARSE_SIZE_PER_HOUR * (now - after.from)) / HOUR);
  // The baseline is an estimate too, so a difference from a short history is weaker evidence.
  const combinedSize = (size: number): number => (size * before.size) / (size + before.size);
  return Math.max(
    combinedSize(coarseSize) * logLikelihoodRatio(after.rate, droppedRate, baseline),
    combinedSize(after.size) * logLikelihoodRatio(after.rate, droppedRate, trough),
  );
}

function addSample(detector: DropDetector, window: Window, { sample, wanders }: Observation): DropDetector {
  const offset = predictSeasonalOffset(detector.rhythm, window);
  const square = wanders ? measureLastingSquare(detector.past, sample.rate, offset) : undefined;
  const past = addWindow(detector.past, window.from, { ...sample, square }, offset);
  return {
    ...detector,
    past,
    rhythm: updateSeasonality(detector.rhythm, window, sample, poolBlocks(past.blocks).rate),
  };
}

/** Whether the tail as a whole, and each window of the last few hours, is lower than the rate's usual wander explains. */
function exceedsWander({ blocks, scatter }: History, before: Sample, after: Tail, now: number): boolean {
  if (now - after.from < MIN_DROP_DURATION_MS) return false;
  const seenMs = after.from - blocks[0]!.from;
  const seen = estimateWanderVariance({ blocks: blocks.slice(0, after.index), scatter });
  // The first days may be free of failures by luck, so the prior does not vanish at 100%.
  const level = Math.min(before.rate, seenMs < 3 * DAY ? 0.95 : 0.98);
  const prior = PRIOR_WANDER ** 2 * level * (1 - level);
  const variance = (seen * seenMs + prior * PRIOR_WANDER_WEIGHT_MS) / (seenMs + PRIOR_WANDER_WEIGHT_MS);
  const margin = Math.min(WANDER_DEVIATIONS * Math.sqrt(Math.max(seen, variance)), MAX_WANDER, before.rate / 2);
  const recent = blocks.slice(blocks.findLastIndex(({ from }) => from <= now - MIN_DROP_DURATION_MS));
  const ceiling = before.rate - margin;
  return (
    after.rate - after.seasonalOffset < ceiling &&
    recent.every(({ passes, extra, size }) => (passes - extra) / size < ceiling)
  );
}

const measureThreshold = (past: History, { thresholdScale = 1 }: Observation): number =>
  OPEN_THRESHOLD * thresholdScale * scaleThreshold(past);

/** Of the tails that `counts` admits, finds the one with the most evidence of a drop, if that passes the threshold. */
function findDrop(
  blocks: Block[],
  { now, threshold }: { now: number; threshold: number },
  counts: (before: Sample, after: Tail) => boolean,
) {
  const all = poolBlocks(blocks);
  let strongest: { before: Sample; after: Tail; evidence: number } | undefined;
  for (const after of listTails(blocks).slice(0, -1)) {
    const size = all.size - after.size;
    const before = { size, rate: (all.rate * all.size - after.rate * after.size) / size };
    const evidence = measureDropEvidence(before, after, now);
    if (evidence > (strongest?.evidence ?? threshold) && counts(before, after)) strongest = { before, after, evidence };
  }
  return strongest;
}

/** The rate may have moved in the middle of the tail's first window, so that is of neither level. */
const takeLevel = (blocks: Block[], { index }: Tail): Block[] =>
  blocks.slice(index + 1).map((block) => ({ ...block, extra: 0 }));

function findChangePoint(detector: DropDetector, window: Window, observation: Observation): DropDetector {
  const next = addSample(detector, window, observation);
  const { past } = next;
  const earliest = Math.max(detector.settledUntil, (past.blocks[0]?.from ?? 0) + DAY);
  const tail = findDrop(
    past.blocks,
    { now: window.to, threshold: measureThreshold(detector.past, observation) },
    (before, after) =>
      after.from >= earliest && (!observation.wanders || exceedsWander(past, before, after, window.to)),
  )?.after;
  if (!tail) return next;
  const [blocks, level] = [past.blocks.slice(tail.index), takeLevel(past.blocks, tail)];
  return {
    ...detector,
    past: { blocks: past.blocks.slice(0, tail.index), scatter: detector.past.scatter },
    incident: { since: window.from, blocks, recovery: 0, level },
  };
}

/** Follows the rate within an incident. A rise is found as a drop of the failures, and is the level from then on. */
function followLevel(incident: Incident, past: History, window: Window, observation: Observation): Incident {
  const { sample, wanders } = observation;
  const level = addBlock(incident.level ?? [], window.from, sample);
  const test = { now: window.to, threshold: measureThreshold(past, observation) };
  // Neither the seasonality nor the wander of a broken agent is known, so only a large move counts.
  const isLarge = (before: Sample, after: Tail): boolean =>
    before.rate - after.rate >= (wanders ? MAX_WANDER : SUDDEN_DROP) &&
    (!wanders || window.to - after.from >= MIN_DROP_DURATION_MS);
  const drop = findDrop(level, test, isLarge);
  if (!drop) {
    const failures = level.map((block) => ({ ...block, passes: Math.max(0, block.size - block.passes) }));
    const rise = findDrop(failures, test, isLarge);
    return { ...incident, level: rise ? takeLevel(level, rise.after) : level };
  }
  const { before, after } = drop;
  const times = { since: window.from, changedAt: after.from, levelFrom: level[0]!.from };
  return {
    ...incident,
    recovery: 0,
    level: takeLevel(level, after),
    further: [...(incident.further ?? []), { ...times, before: before.rate, after: after.rate }],
  };
}

export interface Observation {
  sample: Sample;
  /** False if so many picks went unscored that a good rate cannot be believed. */
  trusted: boolean;
  /** Multiplies the evidence that an incident needs. */
  thresholdScale?: number;
  /** The sample is large enough to show a healthy rate wandering, so a drop must go beyond the usual wander. */
  wanders?: boolean;
  blamed?: Blamed[] | undefined;
}

export function detectDrop(detector: DropDetector, window: Window, observation: Observation): DropDetector {
  const sample = capSize(observation.sample);
  const { past, rhythm, incident } = detector;
  if (!incident) return findChangePoint(detector, window, { ...observation, sample });
  if (!observation.trusted) return detector;

  const baseline = smoothRate(poolBlocks(past.blocks));
  const gap = Math.min(SUDDEN_DROP, Math.max(LASTING_DROP, baseline - poolBlocks(incident.blocks).rate));
  const dispersion = estimateDispersion(past);
  const recovery = addRecoveryEvidence(incident.recovery, sample, baseline, gap, dispersion);
  const { blamed = [] } = observation;
  const drops = [incident, ...(incident.further ?? [])].map(({ since }) => {
    const [known, now] = [
      incident.slices?.find((one) => one.since === since),
      blamed.find((one) => one.since === since),
    ];
    return now ? watchSlice(known, now, window, SUDDEN_DROP, dispersion) : known;
  });
  if (drops.every((slice) => hasRecovered(slice, recovery >= RECOVERY_THRESHOLD, window)))
    return { past, rhythm, settledUntil: window.to };

  const blocks = addBlock(incident.blocks, window.from, sample);
  if (hasBecomeBaseline(incident.since, window))
    return { past: { blocks, scatter: past.scatter }, rhythm, settledUntil: window.to };
  const slices = drops.filter((slice) => slice !== undefined);
  const steady = { ...observation, sample: standardize(sample, blamed, slices) };
  return { ...detector, incident: followLevel({ ...incident, blocks, recovery, slices }, past, window, steady) };
}

export const hasBecomeBaseline = (since: number, window: Window): boolean =>
  window.to - since >= NEW_LEVEL_AFTER_DAYS * DAY;

/** Adds a window to the baseline without testing it. */
export const extendBaseline = (detector: DropDetector, window: Window, observation: Observation): DropDetector =>
  detector.incident
    ? detector
    : {
        ...addSample(detector, window, { ...observation, sample: capSize(observation.sample) }),
        settledUntil: window.to,
      };

/** Log-likelihood ratios, high enough for a test that is repeated every window. */
const BREACH_THRESHOLD = 10;
const FLOOR_RECOVERY_THRESHOLD = 6;
/** A short history has few tails to test, so a lower threshold gives the same false alarm rate. */
const FIRST_BREACH_THRESHOLD = 7;
/** A rate right at its floor could never be shown to be above it, so a recovery is tested against a little less. */
const FLOOR_RECOVERY_MARGIN = 0.02;

export const floorDetectorSchema = openObject({
  past: historySchema,
  incident: openObject({
    since: z.number(),
    began: z.number().optional(),
    floor: z.number(),
    rate: z.number(),
  }).optional(),
});
export type FloorDetector = z.infer<typeof floorDetectorSchema>;

export const NEW_FLOOR_DETECTOR: FloorDetector = { past: NO_HISTORY };

const evidenceAgainst = (level: number, { rate, size }: Tail): number =>
  size * logLikelihoodRatio(rate, rate, Math.min(0.999, Math.max(0.001, level)));

/** Finds the shortest tail that shows which side of the floor the rate is on. */
function findDecisiveTail(past: History, floor: number, thresholdScale: number): Tail | undefined {
  const breachThreshold = Math.min(BREACH_THRESHOLD, FIRST_BREACH_THRESHOLD + Math.log(past.blocks.length));
  return listTails(past.blocks).find((tail) =>
    tail.rate < floor
      ? evidenceAgainst(floor, tail) >= breachThreshold * thresholdScale
      : evidenceAgainst(floor - FLOOR_RECOVERY_MARGIN, tail) >= FLOOR_RECOVERY_THRESHOLD * thresholdScale,
  );
}

const findBreachStart = (past: History, floor: number): number =>
  listTails(past.blocks)
    .filter(({ rate }) => rate < floor)
    .reduce((best, tail) => (evidenceAgainst(floor, tail) > evidenceAgainst(floor, best) ? tail : best)).from;

/** The history is kept even with no floor, so that a floor which is set later can be tested at once. */
export function detectFloorBreach(
  detector: FloorDetector,
  window: Window,
  floor: number | undefined,
  observation?: Observation,
): FloorDetector {
  const isUsable = observation && (observation.trusted || (floor !== undefined && observation.sample.rate < floor));
  const past = isUsable ? addWindow(detector.past, window.from, capSize(observation.sample)) : detector.past;
  if (floor === undefined) return { past };

  const decisive = findDecisiveTail(past, floor, scaleThreshold(detector.past));
  if (!decisive) return { past, incident: detector.incident?.floor === floor ? detector.incident : undefined };
  if (decisive.rate < floor) {
    const { since, began } = detector.incident ?? { since: window.from, began: findBreachStart(past, floor) };
    return { past, incident: { since, began, floor, rate: decisive.rate } };
  }
  // The history before a recovery is dropped, so that it cannot open another incident.
  return { past: detector.incident ? { ...past, blocks: past.blocks.slice(decisive.index) } : past };
}
