// A monitor holds all of one agent's detectors, and `observe` advances it by one window. A track stores the windows
// from which a monitor is replayed. To add a detector, give it a key in `monitorSchema`, advance it in `observe`, and
// report it in open-alerts.ts.
import * as z from "zod";
import { openEnum, openObject } from "../model/open-schemas.ts";
import { findMeasure, ofSource, SOURCES } from "../results/measure.ts";
import { poolBlocks } from "../stats/history.ts";
import { compareText } from "../util/collections.ts";
import { DAY, HOUR } from "../util/time.ts";
import { diagnosisSchema } from "./diagnosis.ts";
import { type MeasureFigures, type WindowFigures, figuresSchema, MAX_TRACE_IDS } from "./figures.ts";
import {
  UNTRUSTED_UNSCORED_SHARE,
  NEW_SCORING_DETECTOR,
  scoringDetectorSchema,
  silenceDetectorSchema,
  detectSilence,
  detectUnjudged,
  detectUnscored,
  unjudgedDetectorSchema,
} from "./outage-detectors.ts";
import {
  type DropDetector,
  dropDetectorSchema,
  floorDetectorSchema,
  extendBaseline,
  NEW_DROP_DETECTOR,
  NEW_FLOOR_DETECTOR,
  type Observation,
  detectFloorBreach,
  detectDrop,
} from "./rate-detectors.ts";

/** Broken traces come in bursts and are counted over the whole pool, so a higher threshold costs little delay. */
const BROKEN_TRACES_THRESHOLD_SCALE = 1.5;

/** Where conversations make a check's sample small, its noise comes on top of the wander. */
const CHECK_THRESHOLD_SCALE = 1.5;

/** An agent that steadily answers fewer requests than this needs attention, whatever its history. */
const ANSWERED_FLOOR = 0.8;
const STEADY_AFTER_MS = 3 * HOUR;

const VARIANCE_RATIO_MEMORY_WINDOWS = 24;
/** A release can scatter the failures over all subjects at once, so the tests never count on more gain than this. */
const MIN_VARIANCE_RATIO = 0.5;

const safetySchema = openObject({
  since: z.number(),
  last: z.number(),
  count: z.number(),
  traceIds: z.array(z.string()),
});
type SafetyIncident = z.infer<typeof safetySchema>;

const seriesDetectorsSchema = openObject({
  source: openEnum(SOURCES),
  name: z.string(),
  series: z.string(),
  drop: dropDetectorSchema,
  floor: floorDetectorSchema,
  scoring: scoringDetectorSchema,
  safety: safetySchema.optional(),
  /** The running mean of the windows' `varianceRatio`. Absent until a window has had random picks. */
  varianceRatio: z.number().optional(),
});
export type SeriesDetectors = z.infer<typeof seriesDetectorsSchema>;

/** The state of one agent's detectors. `intact` follows the share that is not broken, of turns or of `unit`. */
export const monitorSchema = openObject({
  measures: z.array(seriesDetectorsSchema),
  intact: dropDetectorSchema,
  unit: figuresSchema.shape.unit,
  /** `since` is set once the breach has lasted, unless the alert on broken traces covers it. */
  crashes: floorDetectorSchema.extend({ since: z.number().optional() }).optional(),
  unjudged: unjudgedDetectorSchema.optional(),
  silence: silenceDetectorSchema.optional(),
  failure: openObject({ since: z.number(), cause: z.string() }).optional(),
});
export type Monitor = z.infer<typeof monitorSchema>;

export const NEW_MONITOR: Monitor = { measures: [], intact: NEW_DROP_DETECTOR };

function updateVarianceRatio(usual: number | undefined, { sample, varianceRatio }: MeasureFigures) {
  if (!sample || (usual ?? varianceRatio) === undefined) return usual;
  return Math.max(
    MIN_VARIANCE_RATIO,
    (usual ?? 1) + ((varianceRatio ?? 1) - (usual ?? 1)) / VARIANCE_RATIO_MEMORY_WINDOWS,
  );
}

/** If many picks went unscored they are taken to have passed, so that the rate can show only a drop. */
function toObservation(
  figures: MeasureFigures,
  usualRatio: number | undefined,
  poorlyCovered: boolean,
): Observation | undefined {
  if (!figures.sample) return undefined;
  if (figures.source === "check") {
    return { sample: figures.sample, trusted: true, thresholdScale: CHECK_THRESHOLD_SCALE, wanders: true };
  }
  // A test asks how much a healthy window varies. This window's own ratio is noisy, and rises with the drop itself.
  const gain = figures.varianceRatio === undefined ? 1 : 1 / (usualRatio ?? 1);
  const sample = { ...figures.sample, size: figures.sample.size * gain };
  const share = figures.unscoredShare;
  if (!poorlyCovered && share < UNTRUSTED_UNSCORED_SHARE) return { sample, trusted: true };
  return { sample: { ...sample, rate: sample.rate * (1 - share) + share }, trusted: false };
}

function updateDrop(detector: DropDetector, window: WindowFigures, observation: Observation | undefined): DropDetector {
  if (!observation) return detector;
  if (window.baselineOnly) return observation.trusted ? extendBaseline(detector, window, observation) : detector;
  if (observation.trusted) return detectDrop(detector, window, observation);
  if (detector.past.blocks.length === 0) return detector;
  // An optimistic rate must not raise the baseline, or fixing the judge would look like a regression.
  const rate = Math.min(observation.sample.rate, poolBlocks(detector.past.blocks).rate);
  return detectDrop(detector, window, { ...observation, sample: { ...observation.sample, rate } });
}

function updateSafety(open: SafetyIncident | undefined, window: WindowFigures, { unsafe, scored }: MeasureFigures) {
  if (!unsafe) return open && scored > 0 && window.to - open.last >= DAY ? undefined : open;
  return {
    since: open?.since ?? window.from,
    last: window.to,
    count: (open?.count ?? 0) + unsafe.count,
    traceIds: [...unsafe.traceIds, ...(open?.traceIds ?? [])].slice(0, MAX_TRACE_IDS),
  };
}

function updateSeries(
  previous: SeriesDetectors | undefined,
  window: WindowFigures,
  figures: MeasureFigures,
): SeriesDetectors {
  const { source, name, series } = figures;
  const detector: SeriesDetectors =
    previous?.series === series
      ? previous
      : {
          source,
          name,
          series,
          drop: NEW_DROP_DETECTOR,
          floor: NEW_FLOOR_DETECTOR,
          // A new series does not end a judging incident; only scores do.
          scoring: previous?.scoring ?? NEW_SCORING_DETECTOR,
          safety: previous?.safety,
        };
  const varianceRatio = updateVarianceRatio(detector.varianceRatio, figures);
  if (window.baselineOnly) {
    const drop = updateDrop(detector.drop, window, toObservation(figures, varianceRatio, false));
    return { ...detector, drop, varianceRatio };
  }

  const scoring = detectUnscored(detector.scoring, window, figures);
  const observation = toObservation(figures, varianceRatio, scoring.poorSince !== undefined);
  return {
    source,
    name,
    series,
    drop: updateDrop(detector.drop, window, observation && { ...observation, blamed: figures.blamed }),
    floor: detectFloorBreach(detector.floor, window, figures.floor, observation),
    scoring,
    safety: updateSafety(detector.safety, window, figures),
    varianceRatio,
  };
}

/** Advances the detectors of one source's measures, and drops those of a measure that the window no longer has. */
function updateSource(detectors: SeriesDetectors[], window: WindowFigures, all: MeasureFigures[]): SeriesDetectors[] {
  const update = (figures: MeasureFigures) => updateSeries(findMeasure(detectors, figures), window, figures);
  if (all.length === 0) return detectors;
  if (!window.baselineOnly) return all.map(update);
  // A backfill with other settings never replaces the series that is being monitored.
  const extended = all.filter((one) => (findMeasure(detectors, one) ?? one).series === one.series).map(update);
  return [...extended, ...detectors.filter((detector) => !findMeasure(extended, detector))];
}

function updateFailure({ failure }: Monitor, window: WindowFigures): Monitor["failure"] {
  if (window.baselineOnly) return failure;
  // If picks went unscored, each evaluator's scoring detector has a more specific cause.
  if (window.failure && !window.measures.some(({ unscored }) => unscored > 0)) {
    return { since: failure?.since ?? window.from, cause: window.failure };
  }
  return window.empty === false && !window.failure ? undefined : failure;
}

/** One broken turn breaks its whole conversation, so another unit starts a new history, as another series does. */
function updateIntact({ intact, unit }: Monitor, window: WindowFigures): Pick<Monitor, "intact" | "unit"> {
  const isOther = window.unit !== unit;
  if (!window.intact || (isOther && window.baselineOnly && intact.past.blocks.length > 0)) return { intact, unit };
  const observation = { sample: window.intact, trusted: true, thresholdScale: BROKEN_TRACES_THRESHOLD_SCALE };
  return { intact: updateDrop(isOther ? NEW_DROP_DETECTOR : intact, window, observation), unit: window.unit };
}

function updateCrashes({ crashes }: Monitor, window: WindowFigures, isExplained: boolean): Monitor["crashes"] {
  if (!window.answered || window.baselineOnly) return crashes;
  const observation = { sample: window.answered, trusted: true };
  const next = detectFloorBreach(crashes ?? NEW_FLOOR_DETECTOR, window, ANSWERED_FLOOR, observation);
  if (!next.incident) return next;
  const isSteady = window.to - next.incident.since >= STEADY_AFTER_MS && window.answered.rate < ANSWERED_FLOOR;
  return { ...next, since: crashes?.since ?? (isSteady && !isExplained ? window.from : undefined) };
}

export function observe(monitor: Monitor, window: WindowFigures): Monitor {
  const { empty, baselineOnly } = window;
  const { intact, unit } = updateIntact(monitor, window);
  const crashes = updateCrashes(monitor, window, intact.incident !== undefined);
  const isExplained = (intact.incident ?? crashes?.incident) !== undefined;
  return {
    measures: SOURCES.flatMap((source) =>
      updateSource(ofSource(monitor.measures, source), window, ofSource(window.measures, source)),
    ),
    intact,
    unit,
    crashes,
    unjudged: baselineOnly ? monitor.unjudged : detectUnjudged(monitor.unjudged, window, isExplained),
    silence: empty === undefined ? monitor.silence : detectSilence(monitor.silence, window, empty, !baselineOnly),
    failure: updateFailure(monitor, window),
  };
}

/** More than the week of hourly windows that a catch-up can bring. */
export const KEPT_WINDOWS = 200;

/**
 * Runs finish in any order, and some finish twice. So the latest windows are stored as they are and replayed in order,
 * and only older ones are folded into the checkpoint.
 */
export const trackSchema = openObject({
  checkpoint: monitorSchema,
  /** The end of the last window in the checkpoint. */
  foldedUntil: z.number().optional(),
  windows: z.array(figuresSchema),
  /** What was found out about the latest drops, each by its alert's key and the time at which it was noticed. */
  diagnoses: z.array(diagnosisSchema.extend({ key: z.string(), since: z.number() })).optional(),
});
export type Track = z.infer<typeof trackSchema>;

export const NEW_TRACK: Track = { checkpoint: NEW_MONITOR, windows: [] };

export const canReplay = ({ foldedUntil }: Track, window: WindowFigures): boolean =>
  foldedUntil === undefined || window.to > foldedUntil;

/** A window whose run is already in the track replaces it. */
export function addWindows(track: Track, added: WindowFigures[]): Track {
  const byRun = new Map([...track.windows, ...added].map((window) => [window.run, window]));
  const windows = [...byRun.values()].filter((window) => canReplay(track, window));
  return { ...track, windows: windows.sort((a, b) => a.to - b.to || compareText(a.run, b.run)) };
}

/** A backfill replays the same windows again for each new one, so each remembers what it last gave. */
const observed = new WeakMap<WindowFigures, { before: Monitor; after: Monitor }>();

function observeAgain(before: Monitor, window: WindowFigures): Monitor {
  if (observed.get(window)?.before !== before) observed.set(window, { before, after: observe(before, window) });
  return observed.get(window)!.after;
}

export function foldOldWindows(track: Track): Track {
  const folded = track.windows.slice(0, -KEPT_WINDOWS);
  return {
    ...track,
    checkpoint: folded.reduce(observeAgain, track.checkpoint),
    foldedUntil: folded.at(-1)?.to ?? track.foldedUntil,
    windows: track.windows.slice(-KEPT_WINDOWS),
  };
}

export function replayUntil(track: Track, window: Pick<WindowFigures, "to">): Monitor {
  return track.windows.filter(({ to }) => to <= window.to).reduce(observeAgain, track.checkpoint);
}
