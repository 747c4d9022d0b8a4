// Reads feedback from `customEvents` and `traces`. One query fetches a page of events and, if there are any, a second
// finds their traces.
import * as z from "zod";
import { EVALUATION, EVALUATION_EVENT, SCORE_ID } from "../../../model/evaluation-event.ts";
import { sumBy } from "../../../util/collections.ts";
import { ServiceError } from "../../../util/errors.ts";
import type { Window } from "../../../util/time.ts";
import { RESPONSE_ID } from "../../assemble.ts";
import {
  type EvaluationEvent,
  type Explanation,
  findEarliestStart,
  findRatedTrace,
  type FoundFeedback,
  HUMAN_SIGNS,
  MACHINE_SIGNS,
  readEvaluationEvent,
  splitEvents,
} from "../../evaluation-events.ts";
import { CONTENT_ID } from "../../span.ts";
import { CUSTOM_EVENT_TABLE } from "../rows.ts";
import type { FeedbackRequest } from "../source.ts";
import {
  createQueryRunner,
  type LogsClient,
  missingRoleError,
  type QueryResult,
  RejectedQueryError,
} from "./client.ts";
import {
  allOf,
  anyOf,
  attribute,
  CONTENT_TABLE,
  genAiSpansKql,
  ingestedIn,
  ingestedSince,
  NO_RANK,
  quote,
  quoteList,
  SPAN_TABLES,
  unionOperands,
  within,
} from "./kql.ts";

/** This many rows are about 40 MB, and the service gives 64 MB at most. */
const MAX_PAGE_SIZE = 100_000;
/** All the events of a read are held in memory. */
const MAX_EVENTS = 1_000_000;

const KEYS = [
  EVALUATION.name,
  EVALUATION.label,
  EVALUATION.value,
  EVALUATION.responseId,
  EVALUATION.internal,
  HUMAN_SIGNS.source,
  HUMAN_SIGNS.actor,
  CONTENT_ID,
];

/** Without Azure's attribute for a custom event, or as a span's event, a rating lands in `traces`. */
function eventsKql(range: Window, { window, names, findsUnsigned }: FeedbackRequest, withTraces: boolean): string {
  const isUnsigned = allOf(
    within("ingestion_time()", window),
    `not${anyOf(...MACHINE_SIGNS.map((key) => `${attribute(EVALUATION.internal)} contains_cs ${quote(key)}`))}`,
  );
  const isFromAnyone = anyOf(
    `${attribute(HUMAN_SIGNS.source)} != ""`,
    `${attribute(HUMAN_SIGNS.actor)} == "human"`,
    `${attribute(EVALUATION.internal)} contains_cs ${quote(HUMAN_SIGNS.internalSource)}`,
    ...(names.length > 0 ? [`${attribute(EVALUATION.name)} in (${quoteList(names)})`] : []),
    ...(findsUnsigned ? [isUnsigned] : []),
  );
  const select = (table: string, ...eventNames: string[]): string => `${table} | ${ingestedIn(range)}
  | where ${anyOf(...eventNames.map((name) => `${name} == ${quote(EVALUATION_EVENT)}`))} and ${attribute(SCORE_ID)} == "" and ${isFromAnyone}
  | project timestamp, ingested = ingestion_time(), operation_Id, customDimensions`;
  const custom = select("customEvents", "name");
  return withTraces ? `union${unionOperands([custom, select("traces", "message", attribute("event.name"))])}` : custom;
}

const IS_ANNOTATION = anyOf(
  `${attribute(HUMAN_SIGNS.source)} == "builder"`,
  `tostring(parse_json(${attribute(EVALUATION.internal)})[${quote(HUMAN_SIGNS.internalSource)}]) == "builder"`,
);

/** Only an annotation's explanation is fetched, so an end user's comment never leaves Log Analytics. */
const fetchKql = (events: string, size: number): string => `${events}
  | project timestamp, ingested, operation_Id, ${KEYS.map((key, i) => `value${i} = ${attribute(key)}`).join(", ")},
    note = iff(${IS_ANNOTATION}, ${attribute(EVALUATION.explanation)}, "")
  | top ${size} by ingested asc`;

/** The content table's copies of the annotations' explanations. It holds end users' comments too, which stay there. */
const explanationsKql = (events: string): string => `${events}
  | where ${IS_ANNOTATION}
  | distinct operation_Id, timestamp
  | join kind=inner (${CONTENT_TABLE}
    | project operation_Id, timestamp, text = tostring(column_ifexists("evaluationExplanation", ""))
    | where text != "") on operation_Id, timestamp
  | project traceId = operation_Id, timestamp, text`;

/**
 * Returns a row for each rated trace that has an agent, with `began` if that is this agent. With `byResponse`, which reads the attributes of every
 * span, it adds one with `responseId` for each response that was rated.
 */
function tracesKql(events: string, { match }: FeedbackRequest, since: number, byResponse: boolean): string {
  const starts = `${genAiSpansKql(match, since)}
  | where operation_Id in (rated) and spanRank < ${NO_RANK}
  | summarize began = minif(ingested, matched) by operation_Id, spanRank
  | summarize arg_min(spanRank, began) by operation_Id
  | project operation_Id, began`;
  if (!byResponse) return `let rated = ${events} | distinct operation_Id;\n${starts}`;
  const responses = SPAN_TABLES.flatMap((table) =>
    RESPONSE_ID.map(
      (key) => `${table} | ${ingestedSince(since)} | project operation_Id, responseId = ${attribute(key)}`,
    ),
  );
  return `let events = materialize(${events}
  | project operation_Id, responseId = ${attribute(EVALUATION.responseId)});
let responseIds = events | where responseId != "" | project responseId;
let responses = materialize(union${unionOperands(responses)}
  | where responseId in (responseIds)
  | summarize operation_Id = min(operation_Id) by responseId);
let rated = union events, responses | distinct operation_Id;
let starts = ${starts};
union starts, responses`;
}

const Text = z.string().catch("");
const EventRow = z.looseObject({ timestamp: z.coerce.date(), ingested: z.coerce.date(), operation_Id: Text });
const ExplanationRow = z.object({ traceId: Text, timestamp: z.coerce.date(), text: Text });
const TraceRow = z.object({ operation_Id: Text, responseId: Text, began: z.coerce.date().nullish() });

type EventRow = z.infer<typeof EventRow>;

function readEvent(row: EventRow): EvaluationEvent[] {
  const attributes = new Map<string, unknown>(KEYS.map((key, i) => [key, row[`value${i}`]]));
  attributes.set(EVALUATION.explanation, row.note);
  const event = readEvaluationEvent(attributes, row.operation_Id, +row.timestamp, +row.ingested);
  return event ? [event] : [];
}

export function createFeedbackReader(client: LogsClient): (request: FeedbackRequest) => Promise<FoundFeedback> {
  return async (request) => {
    const { window, horizonMs, names, signal } = request;
    const range = { from: window.from - horizonMs, to: window.to + horizonMs };
    /** Asks about the events that were ingested in `part`. */
    async function send(toKql: (events: string) => string, part: Window, from = range.from) {
      const { runQuery } = createQueryRunner(client, { ...range, from }, signal);
      const result = await runQuery((withEvents) => toKql(eventsKql(part, request, withEvents)));
      if (result.deniedTables.some((table) => CUSTOM_EVENT_TABLE.test(table)))
        throw missingRoleError("the table AppEvents", client.resourceId);
      return result;
    }
    function parse<T>(Row: z.ZodType<T>, { rows, partial }: QueryResult): T[] {
      if (partial) throw new ServiceError("transient", "Log Analytics gave only a partial result.");
      return Row.array().parse(rows);
    }

    /** A full page ends before its last instant, whose events may go on beyond it. */
    async function readPage(from: number, size = MAX_PAGE_SIZE): Promise<{ part: Window; rows: EventRow[] }> {
      const result = await send((kql) => fetchKql(kql, size), { ...range, from }).catch((error: unknown) => {
        if (!(error instanceof ServiceError && error.code === "wrong_table_plan")) throw error;
        throw new ServiceError("setup", "Put the table AppEvents on the Analytics plan, or set readFeedback to false.");
      });
      if (result.partial === "too_large" && size > 1) return readPage(from, Math.ceil(size / 4));
      const rows = parse(EventRow, result);
      const to = rows.length < size ? range.to : rows.reduce((last, { ingested }) => Math.max(last, +ingested), from);
      if (to === from) throw new ServiceError("setup", `${size} ratings or more were ingested at one instant.`);
      return { part: { from, to }, rows: rows.filter(({ ingested }) => +ingested < to) };
    }

    /** A resource may have no content table, or one that cannot be queried. The events' own notes then stay. */
    async function readExplanations(part: Window): Promise<Explanation[]> {
      try {
        const copies = parse(ExplanationRow, await send(explanationsKql, part));
        return copies.map(({ timestamp, ...copy }) => ({ ...copy, at: +timestamp }));
      } catch (error) {
        if (!(error instanceof RejectedQueryError)) throw error;
        return [];
      }
    }

    const pages: { part: Window; events: EvaluationEvent[]; explanations: Explanation[] }[] = [];
    for (let from = range.from; from < range.to; from = pages.at(-1)!.part.to) {
      const { part, rows } = await readPage(from);
      const explanations = rows.some(({ note }) => note) ? await readExplanations(part) : [];
      pages.push({ part, events: rows.flatMap(readEvent), explanations });
      if (sumBy(pages, ({ events }) => events.length) > MAX_EVENTS)
        throw new ServiceError("setup", `Over ${MAX_EVENTS} ratings lie within horizonHours of this window. Lower it.`);
    }
    const all = pages.flatMap(({ events }) => events);
    const since = findEarliestStart(all, request);
    const [traceStarts, traceByResponse] = [new Map<string, number>(), new Map<string, string>()];
    const withAgent = new Set<string>();
    for (const { part, events } of pages.filter((page) => page.events.length > 0)) {
      const byResponse = events.some(({ responseId }) => responseId);
      for (const row of parse(TraceRow, await send((kql) => tracesKql(kql, request, since, byResponse), part, since))) {
        if (row.responseId) traceByResponse.set(row.responseId, row.operation_Id);
        else withAgent.add(row.operation_Id);
        // The SDK reads a null as 1970.
        if (row.began?.getTime()) traceStarts.set(row.operation_Id, row.began.getTime());
      }
    }
    const rated = all.map((event) => findRatedTrace(event, traceByResponse));
    const tracesWithoutAgent = new Set(rated.filter((traceId) => !withAgent.has(traceId)));
    const copies = pages.flatMap(({ explanations }) => explanations);
    return { ...splitEvents(all, copies, names), traceStarts, traceByResponse, tracesWithoutAgent };
  };
}
