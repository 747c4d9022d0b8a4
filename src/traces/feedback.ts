// Reads people's ratings from evaluation events, joins them to an agent's traces, and counts each in one window.
import { EVALUATION, SCORE_ID } from "../model/evaluation-event.ts";
import type { FeedbackCounts } from "../model/feedback.ts";
import { compareText, groupBy, isRecord } from "../util/collections.ts";
import { DAY, type Window } from "../util/time.ts";
import { type Attributes, CONTENT_ID, getText, MAX_ID_CHARS, parseJson } from "./span.ts";

/** The signs that a person gave a score. The JavaScript exporter drops the first two, so the third is looked for too. */
export const HUMAN_SIGNS = {
  source: "microsoft.gen_ai.human_evaluation.source",
  actor: "microsoft.gen_ai.evaluation.actor.type",
  internalSource: "microsoft.human_evaluation.source",
} as const;

export interface EvaluationEvent {
  /** Empty if the event has none, or one of zeros. */
  traceId: string;
  responseId: string;
  name: string;
  /** Absent unless the event has one of the `HUMAN_SIGNS`. A `builder` annotates traces in the Foundry portal. */
  source?: "end_user" | "builder";
  /** Absent if neither its label nor its score says. */
  positive?: boolean;
  /** Its score, if the event gives no label, type or bounds by which to read it. */
  bareScore?: number;
  /** The explanation of a `builder`. An end user's comment is never kept. */
  note?: string;
  at: number;
  ingestedAt: number;
}

const FIVE_POINT_THRESHOLD = 3;
/** Longer than what a label keeps, so that this cut does not hide a number from redaction. */
const MAX_NOTE_CHARS = 8192;

function readOpinion(attributes: Attributes, internal: Attributes): Pick<EvaluationEvent, "positive" | "bareScore"> {
  const label = getText(attributes, EVALUATION.label)?.trim().toLowerCase();
  if (label === "pass" || label === "fail") return { positive: label === "pass" };
  const getProperty = (name: string) => getText(internal, `gen_ai.evaluation.${name}`);
  const value = Number.parseFloat(getText(attributes, EVALUATION.value) ?? "");
  if (Number.isNaN(value)) return {};
  // With no type and no bounds, a 1 is a thumb up, unless `joinFeedback` finds that the other scores are stars.
  const usual = getProperty("type") === "ordinal" || value > 1 ? FIVE_POINT_THRESHOLD : 0.5;
  const middle = (Number(getProperty("min_value") ?? 0) + Number(getProperty("max_value"))) / 2;
  const threshold = Number(getProperty("threshold") ?? (Number.isNaN(middle) ? usual : middle));
  if (Number.isNaN(threshold)) return {};
  const lowerIsBetter = getProperty("desirable_direction") === "decrease";
  if (getProperty("type") === "boolean") return { positive: value > 0 !== lowerIsBetter };
  const isBare = !lowerIsBetter && !["type", "threshold", "max_value"].some(getProperty);
  return { positive: lowerIsBetter ? value <= threshold : value >= threshold, bareScore: isBare ? value : undefined };
}

/** Ingestion may move an explanation to the content table, and leave a pointer that names the table or the row. */
function readNote(attributes: Attributes): string {
  const [note = "", contentId] = [getText(attributes, EVALUATION.explanation), getText(attributes, CONTENT_ID)];
  return /GenAIContent/i.test(note) || (contentId && note.includes(contentId)) ? "" : note.slice(0, MAX_NOTE_CHARS);
}

const readTraceId = (text: string): string => (/^0*$/.test(text) ? "" : text);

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
    traceId: readTraceId(traceId),
    responseId: getId(EVALUATION.responseId),
    name: getId(EVALUATION.name),
    source: source === "builder" ? "builder" : isHuman ? "end_user" : undefined,
    ...readOpinion(attributes, internal),
    note: source === "builder" ? readNote(attributes) : undefined,
    at: Math.floor(at),
    ingestedAt: Math.floor(ingestedAt),
  };
}

/** An event's explanation, as a row of the content table holds it. */
export interface Explanation {
  traceId: string;
  at: number;
  text: string;
}

/** Gives each annotation the content table's copy of its note, which has the same trace and time. */
export function restoreNotes(events: EvaluationEvent[], explanations: Explanation[]): EvaluationEvent[] {
  const getKey = ({ traceId, at }: Omit<Explanation, "text">): string => `${readTraceId(traceId)} ${Math.floor(at)}`;
  const byEvent = groupBy(explanations, getKey);
  return events.map((event) => {
    const copies = [...new Set(byEvent.get(getKey(event))?.map(({ text }) => text.slice(0, MAX_NOTE_CHARS)))];
    if (event.note === undefined || copies.length === 0 || copies.includes(event.note)) return event;
    return { ...event, note: copies.sort().join("\n") };
  });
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

interface Scope {
  window: Window;
  horizonMs: number;
}

const ANNOTATION_HORIZON_MS = 7 * DAY;

const contains = ({ from, to }: Window, time: number): boolean => time >= from && time < to;

/** How far back to look for the events' traces. A reviewer may come days after the trace, which a user seldom does. */
export function findEarliestStart(events: EvaluationEvent[], { window, horizonMs }: Scope): number {
  const isAnnotated = events.some(({ source, ingestedAt }) => source === "builder" && contains(window, ingestedAt));
  return window.from - Math.max(horizonMs, isAnnotated ? ANNOTATION_HORIZON_MS : 0);
}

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
  /** The traces of earlier windows that are disliked at this one's end, and were not before it. */
  lateDislikes: RatedTrace[];
  dislikedBefore: Set<string>;
  annotations: Annotation[];
  /** How many of the window's events on this agent's traces say neither pass nor fail. */
  unreadable: number;
  /** How many of the window's events lead to no trace id, so that they are no agent's. */
  unjoined: number;
}

export function joinFeedback(found: FoundFeedback, { window, horizonMs }: Scope): JoinedFeedback {
  const counts = { positive: 0, negative: 0, toPositive: 0, toNegative: 0 };
  const joined: JoinedFeedback = {
    counts,
    opinions: new Map(),
    lateDislikes: [],
    dislikedBefore: new Set(),
    annotations: [],
    unreadable: 0,
    unjoined: 0,
  };
  const findTrace = (event: EvaluationEvent) => event.traceId || (found.traceByResponse.get(event.responseId) ?? "");
  // Under a name that has a bare score of 3 or more, a bare 1 is one star and no thumb up.
  const starNames = new Set(
    found.events
      .filter((event) => (event.bareScore ?? 0) >= FIVE_POINT_THRESHOLD && found.traceStarts.has(findTrace(event)))
      .map(({ name }) => name),
  );
  const ratings: Rating[] = [];
  for (const event of found.events) {
    const { source, name, responseId, bareScore, note, at, ingestedAt } = event;
    const traceId = findTrace(event);
    const positive = bareScore === 1 && starNames.has(name) ? false : event.positive;
    if (!traceId && contains(window, ingestedAt)) joined.unjoined++;
    const began = found.traceStarts.get(traceId);
    if (began === undefined) continue;
    const arrivedAt = Math.max(began, ingestedAt);
    const isNew = contains(window, arrivedAt);
    if (positive === undefined) joined.unreadable += Number(isNew);
    else {
      const rating = { traceId, began, name, responseId, positive, at, arrivedAt };
      if (source === "builder") joined.annotations.push({ ...rating, note, isNew });
      // Beyond the horizon, its earlier ratings were not read, so a repeat would count again.
      else if (began >= window.from - horizonMs) ratings.push(rating);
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
    else if (began < window.from && atEnd.includes(false)) joined.lateDislikes.push({ traceId, began });
  }
  return joined;
}
