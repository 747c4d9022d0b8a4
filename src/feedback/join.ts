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

/** Names one response of a trace, or with no response id the ratings of a trace that names none. */
export const responseKey = (traceId: string, responseId = ""): string => `${traceId} ${responseId}`;

/** What is rated goes by its trace id, and again by its `responseKey`. */
export interface JoinedFeedback {
  counts: FeedbackCounts;
  /** As of the read, which may be after the window. It is negative if any of the latest ratings is. */
  opinions: Map<string, "positive" | "negative">;
  /** What is disliked at the window's end, and was not before it. */
  newDislikes: Map<string, RatedTrace>;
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
    newDislikes: new Map(),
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

  const findLatest = (history: Rating[], before: number): boolean | undefined =>
    history.findLast(({ arrivedAt }) => arrivedAt < before)?.positive;
  function addOpinion(key: string, histories: Rating[][]): void {
    const isDisliked = (before: number): boolean => histories.some((history) => findLatest(history, before) === false);
    joined.opinions.set(key, isDisliked(Infinity) ? "negative" : "positive");
    if (histories.flat().some(({ positive, arrivedAt }) => !positive && arrivedAt < window.from))
      joined.dislikedBefore.add(key);
    else if (isDisliked(window.to)) joined.newDislikes.set(key, histories[0]![0]!);
  }
  for (const [traceId, onTrace] of groupBy(ratings, (rating) => rating.traceId)) {
    // Turns that share a trace are rated apart by their response ids. A rating without one is of the first that was rated.
    const firstResponse = onTrace.find(({ responseId }) => responseId)?.responseId;
    const all = [...groupBy(onTrace, ({ responseId }) => responseId || firstResponse)].flatMap(([responseId, own]) => {
      const histories = [...groupBy(own, ({ name }) => name).values()];
      addOpinion(responseKey(traceId, responseId), histories);
      return histories;
    });
    addOpinion(traceId, all);
    for (const history of all) {
      const [atStart, atEnd] = [findLatest(history, window.from), findLatest(history, window.to)];
      if (atEnd === atStart) continue;
      if (atStart === undefined) counts[atEnd ? "positive" : "negative"]++;
      else counts[atEnd ? "toPositive" : "toNegative"]++;
    }
  }
  return joined;
}
