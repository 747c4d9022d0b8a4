// Runs finish in any order, and some twice. So the latest windows are kept as they are and replayed in window order;
// only older ones are folded into a checkpoint for good.
import * as z from "zod";
import { compareText } from "../util/collections.ts";
import { type Figures, figuresSchema } from "./figures.ts";
import { type Monitor, monitorSchema, NEW_MONITOR, observe } from "./monitor.ts";

/** More than the week of hourly windows that a catch-up can bring. */
const KEPT_WINDOWS = 200;

export const trackSchema = z.object({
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
