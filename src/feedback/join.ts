// Joins people's ratings to an agent's traces, and counts each in one window.
import type { FeedbackCounts } from "../model/feedback.ts";
import {
  contains,
  type EvaluationEvent,
  type FeedbackScope,
  findRatedTrace,
  type FoundFeedback,
} from "../traces/evaluation-events.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { findScales, isPositive, type Scales } from "./scales.ts";

export interface RatedTrace {
  traceId: string;
  /** When the agent's first span in it was ingested. */
  began: number;
}

interface Rating extends RatedTrace {
  name: string;
  responseId: string;
  positive: boolean;
  at: number;
  /** The time that decides its window: when both the event and its trace had been ingested. */
  arrivedAt: number;
}

export interface Annotation extends Rating {
  note?: string;
  /** It arrived in the window. */
  isNew: boolean;
}

export interface JoinedFeedback {
  counts: FeedbackCounts;
  /** By trace, as of the read, which may be after the window. It is negative if any of the latest ratings is. */
  opinions: Map<string, "positive" | "negative">;
  /** The traces that are disliked at the window's end, and were not before it. */
  newDislikes: RatedTrace[];
  dislikedBefore: Set<string>;
  annotations: Annotation[];
  /** The scales that the bare scores on this agent's traces show. */
  scales: Scales;
  /** The names of the window's events on this agent's traces that say neither pass nor fail, one for each event. */
  unreadable: string[];
  /** Likewise of those that do not say who gave them. */
  unsigned: string[];
  /** How many of the window's events lead to no agent's trace. */
  unjoined: number;
}

export function joinFeedback(
  found: FoundFeedback,
  { window, horizonMs }: FeedbackScope,
  known: Scales,
): JoinedFeedback {
  const counts = { positive: 0, negative: 0, toPositive: 0, toNegative: 0 };
  const findTrace = (event: EvaluationEvent) => findRatedTrace(event, found.traceByResponse);
  const isOwn = (event: EvaluationEvent): boolean => found.traceStarts.has(findTrace(event));
  const joined: JoinedFeedback = {
    counts,
    opinions: new Map(),
    newDislikes: [],
    dislikedBefore: new Set(),
    annotations: [],
    scales: findScales(found.events.filter(isOwn)),
    unreadable: [],
    unsigned: (found.unsigned ?? []).flatMap((one) => (isOwn(one) && contains(window, one.ingestedAt) ? one.name : [])),
    unjoined: 0,
  };
  const ratings: Rating[] = [];
  for (const event of found.events) {
    const { source, name, responseId, note, at, ingestedAt } = event;
    const traceId = findTrace(event);
    const positive = isPositive(event, joined.scales, known);
    if ((!traceId || found.tracesWithoutAgent?.has(traceId)) && contains(window, ingestedAt)) joined.unjoined++;
    const began = found.traceStarts.get(traceId);
    if (began === undefined) continue;
    const arrivedAt = Math.max(began, ingestedAt);
    const isNew = contains(window, arrivedAt);
    if (positive === undefined) {
      if (isNew) joined.unreadable.push(name);
    } else {
      const rating = { traceId, began, name, responseId, positive, at, arrivedAt };
      if (source === "builder") joined.annotations.push({ ...rating, note, isNew });
      // Beyond the horizon, its earlier ratings were not read, so a repeat would count again.
      else if (began >= window.from - horizonMs) ratings.push(rating);
      else joined.unjoined += Number(isNew);
    }
  }
  // Of two ratings at one instant the negative comes last, so that the order of the rows never matters.
  ratings.sort((a, b) => a.at - b.at || Number(b.positive) - Number(a.positive) || compareText(a.traceId, b.traceId));

  for (const [traceId, onTrace] of groupBy(ratings, (rating) => rating.traceId)) {
    // Turns that share a trace are rated apart by their response ids. A rating without one is of the first that was rated.
    const firstResponse = onTrace.find(({ responseId }) => responseId)?.responseId ?? "";
    const histories = [
      ...groupBy(onTrace, ({ name, responseId }) => `${name} ${responseId || firstResponse}`).values(),
    ];
    const listLatest = (before: number) =>
      histories.map((history) => history.findLast(({ arrivedAt }) => arrivedAt < before)?.positive);
    const [atStart, atEnd] = [listLatest(window.from), listLatest(window.to)];
    for (const [i, positive] of atEnd.entries()) {
      if (positive === atStart[i]) continue;
      if (atStart[i] === undefined) counts[positive ? "positive" : "negative"]++;
      else counts[positive ? "toPositive" : "toNegative"]++;
    }
    joined.opinions.set(traceId, listLatest(Infinity).includes(false) ? "negative" : "positive");
    const { began } = onTrace[0]!;
    if (onTrace.some(({ positive, arrivedAt }) => !positive && arrivedAt < window.from))
      joined.dislikedBefore.add(traceId);
    else if (atEnd.includes(false)) joined.newDislikes.push({ traceId, began });
  }
  return joined;
}
