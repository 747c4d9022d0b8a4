// Watches whether the judge scores what it is sent.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { DAY, type Window } from "../util/time.ts";
import type { EvaluatorFigures } from "./figures.ts";

/** Fewer could be one awkward trace of a quiet agent. */
const BROKEN_AFTER_PICKS = 3;

/** A CUSUM between an ordinary share of unscored picks and a harmful one. */
const ORDINARY_SHARE = 0.02;
const HARMFUL_SHARE = 0.15;
const PER_UNSCORED = Math.log(HARMFUL_SHARE / ORDINARY_SHARE);
const PER_SCORED = Math.log((1 - HARMFUL_SHARE) / (1 - ORDINARY_SHARE));
const POORLY_COVERED = 7;

/** From this share of unscored picks, a single run is not believed when it brings good news. */
export const DOUBTFUL_SHARE = 0.1;

export const scoringWatchSchema = openObject({
  /** Picks sent since the last one that was scored. */
  unanswered: z.number(),
  doubt: z.number(),
  brokenSince: z.number().optional(),
  poorSince: z.number().optional(),
  cause: z.string().optional(),
});
export type ScoringWatch = z.infer<typeof scoringWatchSchema>;

export const NEW_SCORING_WATCH: ScoringWatch = { unanswered: 0, doubt: 0 };

export function watchScoring(watch: ScoringWatch, window: Window, figures: EvaluatorFigures): ScoringWatch {
  const { scored, unscored } = figures;
  if (scored + unscored === 0) return watch;
  const cause = figures.cause ?? watch.cause;
  const unanswered = scored === 0 ? watch.unanswered + unscored : 0;
  if (unanswered >= BROKEN_AFTER_PICKS) {
    return { ...watch, unanswered, cause, brokenSince: watch.brokenSince ?? window.from };
  }
  const doubt = Math.min(POORLY_COVERED, Math.max(0, watch.doubt + unscored * PER_UNSCORED + scored * PER_SCORED));
  if (doubt === 0) return NEW_SCORING_WATCH;
  return {
    unanswered,
    doubt,
    cause,
    poorSince: watch.poorSince ?? (doubt >= POORLY_COVERED ? window.from : undefined),
  };
}

// An empty window is only as surprising as it has been rare at that time of the week. Surprise adds up over a
// silence, so a busy agent is missed within hours, and a quiet agent's night costs nothing.

const WEEK = 7 * DAY;
/** Minus the log of the chance of so long a silence. */
const TOO_SURPRISING = 12;
const MEMORY_WINDOWS = 500;
const [UNKNOWN, EMPTY, BUSY] = ["?", "0", "1"];

const tallySchema = openObject({ windows: z.number(), empty: z.number() });
type Tally = z.infer<typeof tallySchema>;
const talliesSchema = openObject({ usuallyBusy: tallySchema, usuallyEmpty: tallySchema });

export const silenceWatchSchema = openObject({
  began: z.number(),
  until: z.number(),
  /** One character for each window of the week: what it was like the last time. */
  week: z.string(),
  tallies: talliesSchema,
  /** The present silence. Its windows join the tallies only when it turns out to have been an ordinary one. */
  silence: openObject({ from: z.number(), surprise: z.number(), tallies: talliesSchema }).optional(),
  since: z.number().optional(),
});
export type SilenceWatch = z.infer<typeof silenceWatchSchema>;

function counted({ windows, empty }: Tally, isEmpty: boolean): Tally {
  const fading = 1 - 1 / MEMORY_WINDOWS;
  return { windows: windows * fading + 1, empty: empty * fading + Number(isEmpty) };
}

const NO_TALLIES = { usuallyBusy: { windows: 0, empty: 0 }, usuallyEmpty: { windows: 0, empty: 0 } };

const newWatch = ({ from }: Window, slots: number): SilenceWatch => ({
  began: from,
  until: from,
  week: UNKNOWN.repeat(slots),
  tallies: NO_TALLIES,
});

export function watchForSilence(
  previous: SilenceWatch | undefined,
  window: Window,
  empty: boolean,
  tested: boolean,
): SilenceWatch {
  const length = Math.max(1, window.to - window.from);
  const slots = Math.ceil(WEEK / Math.max(length, WEEK / 10_000));
  const slotAt = (time: number): number => Math.floor(time / length) % slots;
  const watch = previous?.week.length === slots ? previous : { ...newWatch(window, slots), since: previous?.since };

  const slot = slotAt(window.from);
  const usual = [watch.week[slot], watch.week[slotAt(window.from - DAY)]].find((mark) => mark !== UNKNOWN);
  const kind = usual === EMPTY ? "usuallyEmpty" : "usuallyBusy";
  const week = watch.week.slice(0, slot) + (empty ? EMPTY : BUSY) + watch.week.slice(slot + 1);
  const soFar = watch.since === undefined && watch.silence ? watch.silence.tallies : watch.tallies;
  // On the first day nothing is usual yet. It shows an agent that is always busy, but cannot tell night from chance.
  const tallies = usual === undefined && empty ? NO_TALLIES : { ...soFar, [kind]: counted(soFar[kind], empty) };
  const next = { began: watch.began, until: window.to, week };
  if (!empty || !tested || window.from - watch.began < DAY) {
    return { ...next, tallies, since: empty ? watch.since : undefined };
  }

  // Empty windows finish before judged ones, so a gap may yet prove to have been busy.
  const silence = window.from <= watch.until || watch.since !== undefined ? watch.silence : undefined;
  const known = watch.tallies[kind];
  const chance = (known.empty + 1) / (known.windows + 1);
  const surprise = (silence?.surprise ?? 0) - (usual === undefined ? 0 : Math.log(chance));
  return {
    ...next,
    tallies: watch.tallies,
    silence: { from: silence?.from ?? window.from, surprise, tallies },
    since: watch.since ?? (surprise >= TOO_SURPRISING ? window.from : undefined),
  };
}
