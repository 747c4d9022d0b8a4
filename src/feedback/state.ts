// What an agent's windows pass on about feedback: the scales of bare scores, and the windows whose own was unreadable.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { DAY, mergeRanges, overlaps, startOfDay, type Window } from "../util/time.ts";
import type { Scales } from "./scales.ts";

/** For how long after its end a window's unread feedback is tried again. */
export const UNREAD_LIFE_MS = 7 * DAY;
/** A scale that no score has shown for this long is forgotten, so that a stray score does not set it for good. */
const SCALE_LIFE_MS = 30 * DAY;
const MAX_SCALES = 100;

const stateSchema = z.object({
  format: z.literal(1),
  scales: z.array(z.object({ name: z.string(), top: z.number(), seenOn: z.number() })),
  /** `countedBy` is the later run that has taken a window's feedback on. */
  unread: z.array(z.object({ from: z.number(), to: z.number(), countedBy: z.string().optional() })),
});
const stateDocument = defineDocument(stateSchema);
export type FeedbackState = z.infer<typeof stateSchema>;

export const NO_STATE: FeedbackState = { format: 1, scales: [], unread: [] };

const stateKey = (agent: string): string => `feedback/${keySegment(agent)}.json`;

const dropExpired = (stored: FeedbackState, now: number): FeedbackState => ({
  ...stored,
  // The run that has taken a window on may itself be held for a week.
  unread: stored.unread.filter(({ to, countedBy }) => to > now - UNREAD_LIFE_MS * (countedBy ? 3 : 1)),
});

export const readState = async (state: Store, agent: string, now: number): Promise<FeedbackState> =>
  dropExpired((await readDocument(state, stateKey(agent), stateDocument))?.value ?? NO_STATE, now);

/** Writes only if `change` makes a difference. */
export async function updateState(
  state: Store,
  agent: string,
  now: number,
  change: (stored: FeedbackState) => Partial<FeedbackState>,
): Promise<FeedbackState> {
  const updated = await updateDocument(state, stateKey(agent), stateDocument, (stored = NO_STATE) => {
    const current = dropExpired(stored, now);
    const next = { ...current, ...change(current) };
    return JSON.stringify(next) === JSON.stringify(stored) ? undefined : next;
  });
  return updated ?? NO_STATE;
}

export const recallScales = ({ scales }: FeedbackState, { from }: Window): Scales =>
  new Map(scales.filter(({ seenOn }) => Math.abs(from - seenOn) <= SCALE_LIFE_MS).map(({ name, top }) => [name, top]));

export function addScales(stored: FeedbackState, seen: Scales, window: Window): Pick<FeedbackState, "scales"> {
  const [known, seenOn] = [recallScales(stored, window), startOfDay(window.from)];
  const byName = new Map(stored.scales.map((scale) => [scale.name, scale]));
  for (const [name, top] of seen) {
    const isLatest = seenOn >= (byName.get(name)?.seenOn ?? 0);
    if (isLatest && top >= (known.get(name) ?? 0)) byName.set(name, { name, top, seenOn });
  }
  return { scales: [...byName.values()].sort((a, b) => b.seenOn - a.seenOn).slice(0, MAX_SCALES) };
}

/** The unread windows that a run should count: those that it has taken already, or else up to a day of the oldest. */
export function findUnread({ unread }: FeedbackState, run: string, window: Window): Window | undefined {
  const [taken] = mergeRanges(unread.filter(({ countedBy }) => countedBy === run));
  const free = unread.filter(({ to, countedBy }) => !countedBy && to <= window.from);
  const oldest = Math.min(...free.map(({ from }) => from));
  return taken ?? mergeRanges(free.filter(({ from }) => from < oldest + DAY))[0];
}

/** Makes `range` the one range that this run counts, unless another run has taken a part of it. */
export function takeUnread({ unread }: FeedbackState, run: string, range?: Window): Pick<FeedbackState, "unread"> {
  const isInside = (one: Window): boolean => range !== undefined && overlaps(one, range);
  if (unread.some((one) => isInside(one) && (one.countedBy ?? run) !== run)) return { unread };
  return {
    unread: unread.map(({ countedBy, ...one }) => ({
      ...one,
      countedBy: isInside(one) ? run : countedBy === run ? undefined : countedBy,
    })),
  };
}
