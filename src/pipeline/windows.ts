// Windows lie on a grid of `lookbackHours`. The grid can change, and a backfill may use another than the timer's, so each
// window is recorded in the grid history before it is planned, and recorded time is never divided in another way.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { ServiceError } from "../util/errors.ts";
import { describeWindow, HOUR, isoTime, mergeRanges, MINUTE, overlaps, SECOND, type Window } from "../util/time.ts";

export const windowSchema = z.object({ from: z.number(), to: z.number() });

/** Whole seconds, so that a third of an hour is 20 minutes however it was rounded. */
export const windowLength = (agent: Agent): number => Math.round((agent.lookbackHours * HOUR) / SECOND) * SECOND;

export const settleMs = (agent: Agent): number => agent.settleMinutes * MINUTE;

export const gridFloor = (agent: Agent, at: number): number =>
  Math.floor(at / windowLength(agent)) * windowLength(agent);

/** The last window that ended at least the settling delay ago. */
export function newestWindow(agent: Agent, now: number): Window {
  const to = gridFloor(agent, now - settleMs(agent));
  return { from: to - windowLength(agent), to };
}

export function uncovered(range: Window, covers: Window[]): Window[] {
  const gaps: Window[] = [];
  let from = range.from;
  for (const cover of mergeRanges(covers)) {
    gaps.push({ from, to: Math.min(cover.from, range.to) });
    from = Math.max(from, cover.to);
  }
  return [...gaps, { from, to: range.to }].filter((gap) => gap.from < gap.to);
}

const compact = (at: number): string => isoTime(at).replace(/[-:]|\.\d+/g, "");

/** A live run and a backfill of one window share this name, so only one of them can exist. */
export const runName = (window: Window): string => `${compact(window.from)}-${compact(window.to)}`;

/** A period of windows of one length, so that a year on one grid is one entry. */
const gridPeriodSchema = windowSchema.extend({ step: z.number().positive() });
export type GridPeriod = z.infer<typeof gridPeriodSchema>;

const gridHistorySchema = z.object({ format: z.literal(1), cuts: z.array(gridPeriodSchema) });
const gridHistoryDocument = defineDocument(gridHistorySchema);

const gridHistoryKey = (agent: Agent): string => `cuts/${keySegment(agent.name)}.json`;

export const readGridHistory = async (state: Store, agent: Agent): Promise<GridPeriod[]> =>
  (await readDocument(state, gridHistoryKey(agent), gridHistoryDocument))?.value.cuts ?? [];

function windowAt(cuts: GridPeriod[], at: number): Window | undefined {
  const period = cuts.find(({ from, to }) => from <= at && at < to);
  if (!period) return undefined;
  const from = at - ((at - period.from) % period.step);
  return { from, to: from + period.step };
}

/** The windows that cover a range: those already recorded, whole, and the grid's between them, short where they must be. */
export function* windowsOver(agent: Agent, range: Window, cuts: GridPeriod[]): Generator<Window> {
  for (let from = range.from; from < range.to;) {
    const nextPeriod = cuts.find((period) => period.from > from)?.from ?? Infinity;
    const to = Math.min(gridFloor(agent, from) + windowLength(agent), range.to, nextPeriod);
    const window = windowAt(cuts, from) ?? { from, to };
    yield window;
    from = window.to;
  }
}

function addWindow(cuts: GridPeriod[], { from, to }: Window): GridPeriod[] {
  const joined: GridPeriod[] = [];
  for (const period of [...cuts, { from, to, step: to - from }].sort((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last?.to === period.from && last.step === period.step) last.to = period.to;
    else joined.push({ ...period });
  }
  return joined;
}

/** Throws if another worker has meanwhile divided some of this time in another way. */
export async function recordWindow(state: Store, agent: Agent, window: Window): Promise<void> {
  const stored = await updateDocument(
    state,
    gridHistoryKey(agent),
    gridHistoryDocument,
    (current): z.infer<typeof gridHistorySchema> | undefined => {
      const cuts = current?.cuts ?? [];
      return cuts.some((period) => overlaps(period, window)) ? undefined : { format: 1, cuts: addWindow(cuts, window) };
    },
  );
  const recorded = windowAt(stored?.cuts ?? [], window.from);
  if (recorded?.from === window.from && recorded.to === window.to) return;
  throw new ServiceError(
    "transient",
    `${describeWindow(window)} overlaps a window of another lookbackHours. The next tick or backfill takes what is left of it.`,
  );
}
