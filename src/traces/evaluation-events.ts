// Reads people's ratings from the evaluation events in an agent's telemetry.
import { EVALUATION, SCORE_ID } from "../model/evaluation-event.ts";
import { groupBy, isRecord } from "../util/collections.ts";
import { DAY, type Window } from "../util/time.ts";
import { type Attributes, CONTENT_ID, getText, MAX_ID_CHARS, parseJson } from "./span.ts";

/** The signs that a person gave a score. The JavaScript exporter drops the first two, so the third is looked for too. */
export const HUMAN_SIGNS = {
  source: "microsoft.gen_ai.human_evaluation.source",
  actor: "microsoft.gen_ai.evaluation.actor.type",
  internalSource: "microsoft.human_evaluation.source",
} as const;

/** Foundry's evaluators leave these in `internal_properties`, which no exporter drops. */
export const MACHINE_SIGNS = [
  "gen_ai.evaluator.name",
  "gen_ai.evaluation.run.id",
  "gen_ai.evaluation.testing_criteria.name",
  "gen_ai.evaluation.azure_ai_type",
];

export interface EvaluationEvent {
  /** Empty if the event has none, or one of zeros. */
  traceId: string;
  responseId: string;
  name: string;
  /** Absent unless the event has one of the `HUMAN_SIGNS`. A `builder` annotates traces in the Foundry portal. */
  source?: "end_user" | "builder";
  /** Absent if neither its label nor its score says, as with a `bareScore`. */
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
  const lowerIsBetter = getProperty("desirable_direction") === "decrease";
  if (!lowerIsBetter && !["type", "threshold", "max_value"].some(getProperty)) return { bareScore: value };
  const usual = getProperty("type") === "ordinal" || value > 1 ? FIVE_POINT_THRESHOLD : 0.5;
  const middle = (Number(getProperty("min_value") ?? 0) + Number(getProperty("max_value"))) / 2;
  const threshold = Number(getProperty("threshold") ?? (Number.isNaN(middle) ? usual : middle));
  if (Number.isNaN(threshold)) return {};
  if (getProperty("type") === "boolean") return { positive: value > 0 !== lowerIsBetter };
  return { positive: lowerIsBetter ? value <= threshold : value >= threshold };
}

/** Ingestion may move an explanation to the content table, and leave a pointer that names the table or the row. */
function readNote(attributes: Attributes): string {
  const [note = "", contentId] = [getText(attributes, EVALUATION.explanation), getText(attributes, CONTENT_ID)];
  return /GenAIContent/i.test(note) || (contentId && note.includes(contentId)) ? "" : note.slice(0, MAX_NOTE_CHARS);
}

const readTraceId = (text: string): string => (/^0*$/.test(text) ? "" : text);

/** Returns undefined for a score that is known to be a machine's, such as Spotcheck's own or Foundry's. */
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
  const actor = getText(attributes, HUMAN_SIGNS.actor);
  const isHuman = source === "end_user" || source === "builder" || actor === "human";
  if (!isHuman && (actor || MACHINE_SIGNS.some((key) => internal.has(key)))) return undefined;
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
function restoreNotes(events: EvaluationEvent[], explanations: Explanation[]): EvaluationEvent[] {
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

/** Sets people's events apart from the unsigned ones. */
export const splitEvents = (events: EvaluationEvent[], explanations: Explanation[], names: string[]) => ({
  events: restoreNotes(events, explanations).filter((event) => isFromPerson(event, names)),
  unsigned: events.filter((event) => !isFromPerson(event, names)),
});

/** What a source knows of the feedback around a window. */
export interface FoundFeedback {
  /** The events that people gave, on any agent's traces. */
  events: EvaluationEvent[];
  /** With `findsUnsigned`: the events, at least the window's, that do not say whether a person or a machine gave them. */
  unsigned?: EvaluationEvent[];
  /** When the agent's first span was ingested, for those of its traces that the events may name. */
  traceStarts: Map<string, number>;
  traceByResponse: Map<string, string>;
  /** The traces that the events name and in which no agent at all is found, such as that of a request to give feedback. */
  tracesWithoutAgent?: Set<string>;
}

/** An app may log a rating inside the request that delivers it, so the response id is the surer link. */
export const findRatedTrace = ({ traceId, responseId }: EvaluationEvent, byResponse: Map<string, string>): string =>
  byResponse.get(responseId) ?? traceId;

export interface FeedbackScope {
  window: Window;
  horizonMs: number;
}

const ANNOTATION_HORIZON_MS = 7 * DAY;

export const contains = ({ from, to }: Window, time: number): boolean => time >= from && time < to;

/** How far back to look for the events' traces. A reviewer may come days after the trace, which a user seldom does. */
export function findEarliestStart(events: EvaluationEvent[], { window, horizonMs }: FeedbackScope): number {
  const isAnnotated = events.some(({ source, ingestedAt }) => source === "builder" && contains(window, ingestedAt));
  return window.from - Math.max(horizonMs, isAnnotated ? ANNOTATION_HORIZON_MS : 0);
}
