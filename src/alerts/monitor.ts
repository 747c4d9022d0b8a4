import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { pooled } from "../stats/history.ts";
import { unscoredShare } from "../stats/rate.ts";
import { compareText } from "../util/collections.ts";
import { DAY } from "../util/time.ts";
import { type EvaluatorFigures, type Figures, figuresSchema, MAX_TRACE_IDS } from "./figures.ts";
import {
  DOUBTFUL_SHARE,
  NEW_SCORING_WATCH,
  scoringWatchSchema,
  silenceWatchSchema,
  watchForSilence,
  watchScoring,
} from "./outage-detectors.ts";
import {
  type DropWatch,
  dropWatchSchema,
  floorWatchSchema,
  learn,
  NEW_DROP_WATCH,
  NEW_FLOOR_WATCH,
  type Reading,
  watchFloor,
  watchForDrop,
} from "./rate-detectors.ts";

/** Whole pools are counted, so more evidence costs hardly any time, and breakage comes in bursts. */
const BROKEN_TRACES_CAUTION = 1.5;

const safetySchema = openObject({
  since: z.number(),
  last: z.number(),
  count: z.number(),
  traceIds: z.array(z.string()),
});
type SafetyIncident = z.infer<typeof safetySchema>;

const seriesWatchSchema = openObject({
  name: z.string(),
  series: z.string(),
  drop: dropWatchSchema,
  floor: floorWatchSchema,
  scoring: scoringWatchSchema,
  safety: safetySchema.optional(),
});
export type SeriesWatch = z.infer<typeof seriesWatchSchema>;

/** What is known of one agent after some windows, taken in order. */
export const monitorSchema = openObject({
  evaluators: z.array(seriesWatchSchema),
  intact: dropWatchSchema,
  silence: silenceWatchSchema.optional(),
  failure: openObject({ since: z.number(), cause: z.string() }).optional(),
});
export type Monitor = z.infer<typeof monitorSchema>;

export const NEW_MONITOR: Monitor = { evaluators: [], intact: NEW_DROP_WATCH };

/** Where much went unscored, the rate is taken at its best, so that it can show a drop but nothing else. */
function readingOf(figures: EvaluatorFigures, poorlyCovered: boolean): Reading | undefined {
  if (!figures.success) return undefined;
  const share = unscoredShare(figures);
  if (!poorlyCovered && share < DOUBTFUL_SHARE) return { sample: figures.success, trusted: true };
  return { sample: { ...figures.success, rate: figures.success.rate * (1 - share) + share }, trusted: false };
}

function nextDrop(watch: DropWatch, window: Figures, reading: Reading | undefined): DropWatch {
  if (!reading) return watch;
  if (window.baselineOnly) return reading.trusted ? learn(watch, window, reading.sample) : watch;
  if (reading.trusted) return watchForDrop(watch, window, reading);
  if (watch.past.blocks.length === 0) return watch;
  // A flattered rate must not raise the baseline, or the judge's mending would look like a regression.
  const rate = Math.min(reading.sample.rate, pooled(watch.past.blocks).rate);
  return watchForDrop(watch, window, { ...reading, sample: { ...reading.sample, rate } });
}

function nextSafety(open: SafetyIncident | undefined, window: Figures, { unsafe, scored }: EvaluatorFigures) {
  if (!unsafe) return open && scored > 0 && window.to - open.last >= DAY ? undefined : open;
  return {
    since: open?.since ?? window.from,
    last: window.to,
    count: (open?.count ?? 0) + unsafe.count,
    traceIds: [...unsafe.traceIds, ...(open?.traceIds ?? [])].slice(0, MAX_TRACE_IDS),
  };
}

function nextSeries(previous: SeriesWatch | undefined, window: Figures, figures: EvaluatorFigures): SeriesWatch {
  const { name, series } = figures;
  const watch: SeriesWatch =
    previous?.series === series
      ? previous
      : {
          name,
          series,
          drop: NEW_DROP_WATCH,
          floor: NEW_FLOOR_WATCH,
          // A broken judge is not mended by a new name, only by scores.
          scoring: previous?.scoring ?? NEW_SCORING_WATCH,
          safety: previous?.safety,
        };
  if (window.baselineOnly) return { ...watch, drop: nextDrop(watch.drop, window, readingOf(figures, false)) };

  const scoring = watchScoring(watch.scoring, window, figures);
  const reading = readingOf(figures, scoring.poorSince !== undefined);
  return {
    name,
    series,
    drop: nextDrop(watch.drop, window, reading),
    floor: watchFloor(watch.floor, window, figures.floor, reading),
    scoring,
    safety: nextSafety(watch.safety, window, figures),
  };
}

function nextEvaluators({ evaluators }: Monitor, window: Figures): SeriesWatch[] {
  const named = (name: string) => evaluators.find((watch) => watch.name === name);
  if (window.evaluators.length === 0) return evaluators;
  if (!window.baselineOnly) return window.evaluators.map((figures) => nextSeries(named(figures.name), window, figures));
  // A backfill under other settings never displaces a series that is being watched.
  const taught = window.evaluators
    .filter(({ name, series }) => (named(name)?.series ?? series) === series)
    .map((figures) => nextSeries(named(figures.name), window, figures));
  return [...taught, ...evaluators.filter((watch) => !taught.some(({ name }) => name === watch.name))];
}

function nextFailure({ failure }: Monitor, window: Figures): Monitor["failure"] {
  if (window.baselineOnly) return failure;
  // Where picks went unscored, each evaluator's own watch has the better cause.
  if (window.failure && !window.evaluators.some(({ unscored }) => unscored > 0)) {
    return { since: failure?.since ?? window.from, cause: window.failure };
  }
  return window.empty === false && !window.failure ? undefined : failure;
}

export function observe(monitor: Monitor, window: Figures): Monitor {
  const { intact, empty, baselineOnly } = window;
  return {
    evaluators: nextEvaluators(monitor, window),
    intact: nextDrop(
      monitor.intact,
      window,
      intact && { sample: intact, trusted: true, caution: BROKEN_TRACES_CAUTION },
    ),
    silence: empty === undefined ? monitor.silence : watchForSilence(monitor.silence, window, empty, !baselineOnly),
    failure: nextFailure(monitor, window),
  };
}

// Runs finish in any order, and some twice. So the latest windows are kept as they are and replayed in window order;
// only older ones are folded into a checkpoint for good.

/** More than the week of hourly windows that a catch-up can bring. */
const KEPT_WINDOWS = 200;

export const trackSchema = openObject({
  checkpoint: monitorSchema,
  /** The end of the last window in the checkpoint. */
  foldedUntil: z.number().optional(),
  windows: z.array(figuresSchema),
});
export type Track = z.infer<typeof trackSchema>;

export const NEW_TRACK: Track = { checkpoint: NEW_MONITOR, windows: [] };

export const reaches = ({ foldedUntil }: Track, window: Figures): boolean =>
  foldedUntil === undefined || window.to > foldedUntil;

/** A run that is there already is replaced. */
export function withWindows(track: Track, added: Figures[]): Track {
  const byRun = new Map([...track.windows, ...added].map((window) => [window.run, window]));
  const windows = [...byRun.values()].filter((window) => reaches(track, window));
  return { ...track, windows: windows.sort((a, b) => a.to - b.to || compareText(a.run, b.run)) };
}

export function trimmed(track: Track): Track {
  const folded = track.windows.slice(0, -KEPT_WINDOWS);
  return {
    checkpoint: folded.reduce(observe, track.checkpoint),
    foldedUntil: folded.at(-1)?.to ?? track.foldedUntil,
    windows: track.windows.slice(-KEPT_WINDOWS),
  };
}

export function monitorAfter(track: Track, window: Figures): Monitor {
  return track.windows.filter(({ to }) => to <= window.to).reduce(observe, track.checkpoint);
}
