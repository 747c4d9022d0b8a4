// The cursor records which of an agent's windows the timer has planned, so that none is missed or planned twice.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import type { EarlierRead } from "../traces/sources/source.ts";
import { HOUR, mergeRanges, MINUTE, overlaps, type Window } from "../util/time.ts";
import { type GridPeriod, newestWindow, uncovered, windowSchema, windowsOver } from "./windows.ts";

const cursorSchema = z.object({
  format: z.literal(1),
  /** Every window before this has had its plan stored. */
  at: z.number(),
  /** Planned windows beyond a gap: after an outage the present window goes first. */
  ahead: z.array(windowSchema),
  /** When recent windows were read, to tell which spans came too late, and with what idle time if by conversation. */
  reads: z.array(windowSchema.extend({ readAt: z.number(), idleMs: z.number().optional() })),
});
const cursorDocument = defineDocument(cursorSchema);
export type Cursor = z.infer<typeof cursorSchema>;

const cursorKey = (agent: Agent): string => `cursors/${keySegment(agent.name)}.json`;

export const readCursor = async (state: Store, agent: Agent): Promise<Cursor | undefined> =>
  (await readDocument(state, cursorKey(agent), cursorDocument))?.value;

/** The first tick stores its starting point before it reads, so that even its own failure leaves no gap. */
export async function openCursor(state: Store, agent: Agent, now: number): Promise<Cursor> {
  const first: Cursor = { format: 1, at: newestWindow(agent, now).from, ahead: [], reads: [] };
  return (
    (await updateDocument(state, cursorKey(agent), cursorDocument, (cursor) => (cursor ? undefined : first))) ?? first
  );
}

export const unplanned = (cursor: Cursor, until: number): Window[] =>
  uncovered({ from: cursor.at, to: until }, cursor.ahead);

export const isUnplanned = (cursor: Cursor, window: Window): boolean =>
  unplanned(cursor, window.to).some((gap) => overlaps(gap, window));

/** Complete windows that have no plan: the present one, then the oldest, up to a limit. */
export function dueWindows(cursor: Cursor, history: GridPeriod[], agent: Agent, now: number, limit: number): Window[] {
  const newest = newestWindow(agent, now);
  const present = unplanned(cursor, newest.to).map((gap) => ({ ...gap, from: Math.max(gap.from, newest.from) }));
  // By start, as a window of another grid can reach into both the present and the past.
  const due = new Map<number, Window>();
  for (const gap of [...present, ...unplanned(cursor, newest.from)]) {
    for (const window of windowsOver(agent, gap, history)) {
      if (due.size >= limit) break;
      due.set(window.from, window);
    }
  }
  return [...due.values()];
}

const getIdleMs = ({ unit, idleMinutes }: Agent): number | undefined =>
  unit === "conversation" ? Math.round(idleMinutes * MINUTE) : undefined;

function withPlanned(cursor: Cursor, agent: Agent, window: Window, readAt: number | null): Cursor {
  const [behind, ...ahead] = mergeRanges([{ from: -Infinity, to: cursor.at }, ...cursor.ahead, window]);
  const at = behind?.to ?? cursor.at;
  const reads = readAt === null ? cursor.reads : [...cursor.reads, { ...window, readAt, idleMs: getIdleMs(agent) }];
  // The last read always stays, as it shows the next window where to go on.
  const keptMs = Math.max(agent.horizonHours * HOUR, getIdleMs(agent) ?? 1);
  return { format: 1, at, ahead, reads: reads.filter((read) => read.to > at - keptMs) };
}

/** Call it only once the window's plan, or its summary, is stored, and with the settings in that plan. */
export async function markPlanned(state: Store, agent: Agent, window: Window, readAt: number | null): Promise<void> {
  await updateDocument(state, cursorKey(agent), cursorDocument, (cursor) =>
    cursor && isUnplanned(cursor, window) ? withPlanned(cursor, agent, window, readAt) : undefined,
  );
}

/**
 * A window takes the conversations whose last turn lies in it, shifted back by the idle time. After a change of
 * `idleMinutes` or `unit` that would overlap the earlier windows or leave a gap, so this gives where they left off.
 */
export function findLastTurnsFrom({ reads }: Cursor, agent: Agent, window: Window): number | undefined {
  const usual = window.from - (getIdleMs(agent) ?? 0);
  const earlier = reads.filter(({ to }) => to <= window.from);
  const reached = Math.max(
    earlier.some(({ to }) => to === window.from) ? -Infinity : usual,
    ...earlier.map(({ to, idleMs = 0 }) => to - idleMs),
  );
  return reached === usual ? undefined : reached;
}

/** The reads before which a span of this window would have had to arrive. Those made before it began are one range. */
export function readsBefore(cursor: Cursor, agent: Agent, window: Window): EarlierRead[] {
  const reads = cursor.reads.filter(
    ({ to, readAt }) => to <= window.from && to > window.from - agent.horizonHours * HOUR && readAt < window.to,
  );
  const long = mergeRanges(reads.filter(({ readAt }) => readAt < window.from));
  return [
    ...long.map((range) => ({ ...range, readAt: window.from - 1 })),
    ...reads.filter(({ readAt }) => readAt >= window.from).map(({ from, to, readAt }) => ({ from, to, readAt })),
  ];
}
