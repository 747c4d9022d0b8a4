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

/** The last cell that ended at least the settling delay ago. */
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

// Windows follow the grid, but the grid can change, and a backfill may use another than the timer's. So each window is
// recorded before it is planned, and time that has once been cut into windows is never cut in another way.

/** A stretch of time in windows of one length, so that a year on one grid is one entry. */
const cutSchema = windowSchema.extend({ step: z.number().positive() });
export type GridPeriod = z.infer<typeof cutSchema>;

const cutsSchema = z.object({ format: z.literal(1), cuts: z.array(cutSchema) });
const cutsDocument = defineDocument(cutsSchema);

const cutsKey = (agent: Agent): string => `cuts/${keySegment(agent.name)}.json`;

export const readGridHistory = async (state: Store, agent: Agent): Promise<GridPeriod[]> =>
  (await readDocument(state, cutsKey(agent), cutsDocument))?.value.cuts ?? [];

function windowAt(cuts: GridPeriod[], at: number): Window | undefined {
  const cut = cuts.find(({ from, to }) => from <= at && at < to);
  if (!cut) return undefined;
  const from = at - ((at - cut.from) % cut.step);
  return { from, to: from + cut.step };
}

/** The windows that cover a range: those already cut, whole, and the grid's between them, short where they must be. */
export function* windowsOver(agent: Agent, range: Window, cuts: GridPeriod[]): Generator<Window> {
  for (let from = range.from; from < range.to;) {
    const nextCut = cuts.find((cut) => cut.from > from)?.from ?? Infinity;
    const to = Math.min(gridFloor(agent, from) + windowLength(agent), range.to, nextCut);
    const window = windowAt(cuts, from) ?? { from, to };
    yield window;
    from = window.to;
  }
}

function withCut(cuts: GridPeriod[], { from, to }: Window): GridPeriod[] {
  const joined: GridPeriod[] = [];
  for (const cut of [...cuts, { from, to, step: to - from }].sort((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last?.to === cut.from && last.step === cut.step) last.to = cut.to;
    else joined.push({ ...cut });
  }
  return joined;
}

/** Throws if another worker has meanwhile cut some of this time in another way. */
export async function recordWindow(state: Store, agent: Agent, window: Window): Promise<void> {
  const stored = await updateDocument(
    state,
    cutsKey(agent),
    cutsDocument,
    (current): z.infer<typeof cutsSchema> | undefined => {
      const cuts = current?.cuts ?? [];
      return cuts.some((cut) => overlaps(cut, window)) ? undefined : { format: 1, cuts: withCut(cuts, window) };
    },
  );
  const recorded = windowAt(stored?.cuts ?? [], window.from);
  if (recorded?.from === window.from && recorded.to === window.to) return;
  throw new ServiceError(
    "transient",
    `${describeWindow(window)} overlaps a window of another lookbackHours. The next tick or backfill takes what is left of it.`,
  );
}
