// An empty window is only as surprising as it has been rare at that time of the week. Surprise adds up over a
// silence, so a busy agent is missed within hours, and a quiet agent's night costs nothing.
import * as z from "zod";
import { DAY, type Window } from "../util/time.ts";

const WEEK = 7 * DAY;
/** Minus the log of the chance of so long a silence. */
const TOO_SURPRISING = 12;
const MEMORY_WINDOWS = 500;
const [UNKNOWN, EMPTY, BUSY] = ["?", "0", "1"];

const tallySchema = z.object({ windows: z.number(), empty: z.number() });
type Tally = z.infer<typeof tallySchema>;
const talliesSchema = z.object({ usuallyBusy: tallySchema, usuallyEmpty: tallySchema });

export const silenceWatchSchema = z.object({
  began: z.number(),
  until: z.number(),
  /** One character for each window of the week: what it was like the last time. */
  week: z.string(),
  tallies: talliesSchema,
  /** The present silence. Its windows join the tallies only when it turns out to have been an ordinary one. */
  silence: z.object({ from: z.number(), surprise: z.number(), tallies: talliesSchema }).optional(),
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
