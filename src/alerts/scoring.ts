// Watches whether the judge scores what it is sent.
import * as z from "zod";
import type { Window } from "../util/time.ts";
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

export const scoringWatchSchema = z.object({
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
