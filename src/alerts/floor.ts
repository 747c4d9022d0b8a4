import * as z from "zod";
import type { Window } from "../util/time.ts";
import type { Reading } from "./drop.ts";
import {
  capped,
  cautionFor,
  evidencePerTrace,
  type History,
  historySchema,
  NO_HISTORY,
  type Stretch,
  stretchesOf,
  withWindow,
} from "./history.ts";

/** Log-likelihood ratios, high enough for a test that is repeated every window. */
const SURELY_UNDER = 10;
const SURELY_BACK = 6;
/** A short past offers chance few stretches to choose from, so less evidence is as sure. */
const SURELY_UNDER_IN_ONE_STRETCH = 7;
/** A rate right at its floor could never be shown to be above it, so a recovery is tested against a little less. */
const MARGIN = 0.02;

export const floorWatchSchema = z.object({
  past: historySchema,
  incident: z.object({ since: z.number(), floor: z.number(), rate: z.number() }).optional(),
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
