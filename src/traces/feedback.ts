// Reads people's ratings from evaluation events, joins them to an agent's traces, and counts each in one window.
import { EVALUATION, SCORE_ID } from "../model/evaluation-event.ts";
import type { WindowFeedback } from "../model/feedback.ts";
import { compareText, groupBy, isRecord } from "../util/collections.ts";
import type { Window } from "../util/time.ts";
import { type Attributes, getText, MAX_ID_CHARS, parseJson } from "./span.ts";

/** The signs that a person gave a score. The JavaScript exporter drops the first two, so the third is looked for too. */
export const HUMAN_SIGNS = {
  source: "microsoft.gen_ai.human_evaluation.source",
  actor: "microsoft.gen_ai.evaluation.actor.type",
  internalSource: "microsoft.human_evaluation.source",
} as const;

/** An evaluation event without its explanation, which may be a user's comment and is never kept. */
export interface EvaluationEvent {
  /** Empty if the event has none, or one of zeros. */
  traceId: string;
  responseId: string;
  name: string;
  /** Absent unless the event has one of the `HUMAN_SIGNS`. A `builder` annotates traces in the Foundry portal. */
  source?: "end_user" | "builder";
  /** Absent if neither its label nor its score says. */
  positive?: boolean;
  at: number;
  ingestedAt: number;
}

const FIVE_POINT_THRESHOLD = 3;

function isPositive(attributes: Attributes, internal: Attributes): boolean | undefined {
  const label = getText(attributes, EVALUATION.label)?.trim().toLowerCase();
  if (label === "pass" || label === "fail") return label === "pass";
  const getProperty = (name: string) => getText(internal, `gen_ai.evaluation.${name}`);
  const value = Number.parseFloat(getText(attributes, EVALUATION.value) ?? "");
  if (Number.isNaN(value)) return undefined;
  // With no type and no bounds, a 1 is taken for a thumb up and not for one star.
  const isScale = getProperty("type") === "ordinal" || Number(getProperty("max_value")) > 1 || value > 1;
  const threshold = Number(getProperty("threshold") ?? (isScale ? FIVE_POINT_THRESHOLD : 0.5));
  if (Number.isNaN(threshold)) return undefined;
  const lowerIsBetter = getProperty("desirable_direction") === "decrease";
  if (getProperty("type") === "boolean") return value > 0 !== lowerIsBetter;
  return lowerIsBetter ? value <= threshold : value >= threshold;
}

/** Returns undefined for a score that Spotcheck wrote. */
export function readEvaluationEvent(
  attributes: Attributes,
  traceId: string,
  at: number,
  ingestedAt = at,
): EvaluationEvent | undefined {
  if (attributes.has(SCORE_ID)) return undefined;
  const parsed = parseJson(getText(attributes, EVALUATION.internal) ?? "{}");
  const internal = new Map(isRecord(parsed) ? Object.entries(parsed) : []);
  const source = getText(attributes, HUMAN_SIGNS.source) ?? getText(internal, HUMAN_SIGNS.internalSource);
  const isHuman = source === "end_user" || getText(attributes, HUMAN_SIGNS.actor) === "human";
  const getId = (key: string): string => getText(attributes, key)?.trim().slice(0, MAX_ID_CHARS) ?? "";
  return {
    traceId: /^0*$/.test(traceId) ? "" : traceId,
    responseId: getId(EVALUATION.responseId),
    name: getId(EVALUATION.name),
    source: source === "builder" ? "builder" : isHuman ? "end_user" : undefined,
    positive: isPositive(attributes, internal),
    at: Math.floor(at),
    ingestedAt: Math.floor(ingestedAt),
  };
}

/** `names` are the evaluation names that count as end users' feedback without any sign. */
export const isFromPerson = ({ source, name }: EvaluationEvent, names: string[]): boolean =>
  source !== undefined || names.includes(name);

/** What a source knows of the feedback around a window. */
export interface FoundFeedback {
  /** The events that people gave, on any agent's traces. */
  events: EvaluationEvent[];
  /** When the agent's first span was ingested, for those of its traces that the events may name. */
  traceStarts: Map<string, number>;
  traceByResponse: Map<string, string>;
}

export interface Rating {
  traceId: string;
  name: string;
  positive: boolean;
  at: number;
  /** The time that decides its window: when both the event and its trace had been ingested. */
  arrivedAt: number;
}

export interface JoinedFeedback extends WindowFeedback {
  /** By trace, as of the read, which may be after the window. It is negative if any of the latest ratings is. */
  opinions: Map<string, "positive" | "negative">;
  /** The portal's annotations that arrived in the window. */
  annotations: Rating[];
  /** How many of the window's events on this agent's traces say neither pass nor fail. */
  unreadable: number;
}

export function joinFeedback({ events, traceStarts, traceByResponse }: FoundFeedback, window: Window): JoinedFeedback {
  const isInside = (time: number): boolean => time >= window.from && time < window.to;
  const counts = { positive: 0, negative: 0, toPositive: 0, toNegative: 0 };
  const joined: JoinedFeedback = { counts, lateDislikes: [], opinions: new Map(), annotations: [], unreadable: 0 };
  const ratings: Rating[] = [];
  for (const { source, name, positive, at, ...event } of events) {
    const traceId = event.traceId || (traceByResponse.get(event.responseId) ?? "");
    const start = traceStarts.get(traceId);
    if (start === undefined) continue;
    const arrivedAt = Math.max(start, event.ingestedAt);
    if (positive === undefined) joined.unreadable += Number(isInside(arrivedAt));
    else if (source !== "builder") ratings.push({ traceId, name, positive, at, arrivedAt });
    else if (isInside(arrivedAt)) joined.annotations.push({ traceId, name, positive, at, arrivedAt });
  }
  // Of two ratings at one instant the negative comes last, so that the order of the rows never matters.
  ratings.sort((a, b) => a.at - b.at || Number(b.positive) - Number(a.positive) || compareText(a.traceId, b.traceId));

  for (const [traceId, onTrace] of groupBy(ratings, (rating) => rating.traceId)) {
    const histories = [...groupBy(onTrace, (rating) => rating.name).values()];
    const listLatest = (before: number) =>
      histories.map((history) => history.findLast(({ arrivedAt }) => arrivedAt < before)?.positive);
    const [atStart, atEnd] = [listLatest(window.from), listLatest(window.to)];
    for (const [i, positive] of atEnd.entries()) {
      if (positive === atStart[i]) continue;
      if (atStart[i] === undefined) counts[positive ? "positive" : "negative"]++;
      else counts[positive ? "toPositive" : "toNegative"]++;
    }
    joined.opinions.set(traceId, listLatest(Infinity).includes(false) ? "negative" : "positive");
    const at = traceStarts.get(traceId)!;
    const wasDisliked = onTrace.some(({ positive, arrivedAt }) => !positive && arrivedAt < window.from);
    if (at < window.from && atEnd.includes(false) && !wasDisliked) joined.lateDislikes.push({ traceId, at });
  }
  return joined;
}
