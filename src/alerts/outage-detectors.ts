// Detectors for missing data: a judge that does not score its picks, traffic that gets no verdict, and an agent that sends no traces.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { DAY, HOUR, type Window } from "../util/time.ts";
import type { MeasureFigures, WindowFigures } from "./figures.ts";

/** Fewer unscored picks could be one difficult trace of a low-traffic agent. */
const BROKEN_AFTER_PICKS = 3;

/** A CUSUM between an ordinary share of unscored picks and a harmful one. */
const NORMAL_UNSCORED_SHARE = 0.02;
const HARMFUL_UNSCORED_SHARE = 0.15;
const EVIDENCE_PER_UNSCORED = Math.log(HARMFUL_UNSCORED_SHARE / NORMAL_UNSCORED_SHARE);
const EVIDENCE_PER_SCORED = Math.log((1 - HARMFUL_UNSCORED_SHARE) / (1 - NORMAL_UNSCORED_SHARE));
const POOR_COVERAGE_THRESHOLD = 7;

/** From this share of unscored picks upward, a run's rate can show a drop but not a recovery. */
export const UNTRUSTED_UNSCORED_SHARE = 0.1;

export const scoringDetectorSchema = openObject({
  /** Picks sent since the last one that was scored. */
  unanswered: z.number(),
  /** The stored key for the CUSUM's evidence of poor coverage. */
  doubt: z.number(),
  brokenSince: z.number().optional(),
  poorSince: z.number().optional(),
  cause: z.string().optional(),
});
export type ScoringDetector = z.infer<typeof scoringDetectorSchema>;

export const NEW_SCORING_DETECTOR: ScoringDetector = { unanswered: 0, doubt: 0 };

export function detectUnscored(detector: ScoringDetector, window: Window, figures: MeasureFigures): ScoringDetector {
  const { scored, unscored } = figures;
  if (scored + unscored === 0) return detector;
  const cause = figures.cause ?? detector.cause;
  const unanswered = scored === 0 ? detector.unanswered + unscored : 0;
  if (unanswered >= BROKEN_AFTER_PICKS) {
    return { ...detector, unanswered, cause, brokenSince: detector.brokenSince ?? window.from };
  }
  const evidence = Math.min(
    POOR_COVERAGE_THRESHOLD,
    Math.max(0, detector.doubt + unscored * EVIDENCE_PER_UNSCORED + scored * EVIDENCE_PER_SCORED),
  );
  if (evidence === 0) return NEW_SCORING_DETECTOR;
  return {
    unanswered,
    doubt: evidence,
    cause,
    poorSince: detector.poorSince ?? (evidence >= POOR_COVERAGE_THRESHOLD ? window.from : undefined),
  };
}

/** So much traffic, over so long a time, should have had a verdict. */
const UNJUDGED_AFTER_TRACES = 50;
const UNJUDGED_AFTER_MS = 6 * HOUR;

export const unjudgedDetectorSchema = openObject({
  from: z.number(),
  traces: z.number(),
  brokenBy: z.string().optional(),
  since: z.number().optional(),
});
type UnjudgedDetector = z.infer<typeof unjudgedDetectorSchema>;

/** Finds an agent whose judge has nothing to judge. `isExplained` says that another alert already covers the gap. */
export function detectUnjudged(
  detector: UnjudgedDetector | undefined,
  { from, to, intact, measures, brokenBy }: WindowFigures,
  isExplained: boolean,
): UnjudgedDetector | undefined {
  if (!intact) return detector;
  const evaluators = measures.filter(({ source }) => source === "evaluator");
  if (evaluators.length === 0 || evaluators.some(({ scored }) => scored > 0)) return undefined;
  if (evaluators.some(({ unscored }) => unscored > 0)) return detector;
  const next = { from, ...detector, traces: (detector?.traces ?? 0) + intact.size, brokenBy };
  const isLong = next.traces >= UNJUDGED_AFTER_TRACES && to - next.from >= UNJUDGED_AFTER_MS;
  return { ...next, since: next.since ?? (isLong && !isExplained ? from : undefined) };
}

const WEEK = 7 * DAY;
/** The threshold for `surprise`, which is the negative log probability of so long a silence. */
const SILENCE_THRESHOLD = 12;
const MEMORY_WINDOWS = 500;
const [UNKNOWN, EMPTY, BUSY] = ["?", "0", "1"];

const tallySchema = openObject({ windows: z.number(), empty: z.number() });
type Tally = z.infer<typeof tallySchema>;
const talliesSchema = openObject({ usuallyBusy: tallySchema, usuallyEmpty: tallySchema });

export const silenceDetectorSchema = openObject({
  began: z.number(),
  until: z.number(),
  /** One character for each window of the week, which says whether it was empty the last time. */
  week: z.string(),
  tallies: talliesSchema,
  /** The current silence. Its windows join the tallies only if it ends without an alert. */
  silence: openObject({ from: z.number(), surprise: z.number(), tallies: talliesSchema }).optional(),
  since: z.number().optional(),
});
export type SilenceDetector = z.infer<typeof silenceDetectorSchema>;

function countWindow({ windows, empty }: Tally, isEmpty: boolean): Tally {
  const decay = 1 - 1 / MEMORY_WINDOWS;
  return { windows: windows * decay + 1, empty: empty * decay + Number(isEmpty) };
}

const NO_TALLIES = { usuallyBusy: { windows: 0, empty: 0 }, usuallyEmpty: { windows: 0, empty: 0 } };

const createSilenceDetector = ({ from }: Window, slots: number): SilenceDetector => ({
  began: from,
  until: from,
  week: UNKNOWN.repeat(slots),
  tallies: NO_TALLIES,
});

/**
 * An empty window is surprising to the degree that it has been rare at that time of the week. Surprise adds up during a
 * silence, so a busy agent's silence is noticed within hours and a quiet agent's night is not.
 */
export function detectSilence(
  previous: SilenceDetector | undefined,
  window: Window,
  empty: boolean,
  tested: boolean,
): SilenceDetector {
  const length = Math.max(1, window.to - window.from);
  const slots = Math.ceil(WEEK / Math.max(length, WEEK / 10_000));
  const slotAt = (time: number): number => Math.floor(time / length) % slots;
  const detector =
    previous?.week.length === slots ? previous : { ...createSilenceDetector(window, slots), since: previous?.since };

  const slot = slotAt(window.from);
  const usual = [detector.week[slot], detector.week[slotAt(window.from - DAY)]].find((mark) => mark !== UNKNOWN);
  const kind = usual === EMPTY ? "usuallyEmpty" : "usuallyBusy";
  const week = detector.week.slice(0, slot) + (empty ? EMPTY : BUSY) + detector.week.slice(slot + 1);
  const soFar = detector.since === undefined && detector.silence ? detector.silence.tallies : detector.tallies;
  // The first day can show that an agent is always busy, but cannot tell a nightly pause from chance.
  const tallies = usual === undefined && empty ? NO_TALLIES : { ...soFar, [kind]: countWindow(soFar[kind], empty) };
  const next = { began: detector.began, until: window.to, week };
  if (!empty || !tested || window.from - detector.began < DAY) {
    return { ...next, tallies, since: empty ? detector.since : undefined };
  }

  // Empty windows finish before judged ones, so a gap may yet prove to have been busy.
  const silence = window.from <= detector.until || detector.since !== undefined ? detector.silence : undefined;
  const known = detector.tallies[kind];
  const chance = (known.empty + 1) / (known.windows + 1);
  const surprise = (silence?.surprise ?? 0) - (usual === undefined ? 0 : Math.log(chance));
  return {
    ...next,
    tallies: detector.tallies,
    silence: { from: silence?.from ?? window.from, surprise, tallies },
    since: detector.since ?? (surprise >= SILENCE_THRESHOLD ? window.from : undefined),
  };
}
