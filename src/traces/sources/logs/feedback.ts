// Reads feedback from `customEvents` and `traces`. One query fetches the events and, if there are any, a second finds their traces.
import * as z from "zod";
import { EVALUATION, EVALUATION_EVENT, SCORE_ID } from "../../../model/evaluation-event.ts";
import { ServiceError } from "../../../util/errors.ts";
import type { Window } from "../../../util/time.ts";
import { RESPONSE_ID } from "../../assemble.ts";
import {
  findEarliestStart,
  findRatedTrace,
  type FoundFeedback,
  HUMAN_SIGNS,
  isFromPerson,
  readEvaluationEvent,
  restoreNotes,
} from "../../evaluation-events.ts";
import { CONTENT_ID } from "../../span.ts";
import { CUSTOM_EVENT_TABLE } from "../rows.ts";
import type { FeedbackRequest } from "../source.ts";
import { createQueryRunner, type LogsClient, missingRoleError, RejectedQueryError } from "./client.ts";
import {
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
} from "./kql.ts";

/** This many rows are about 40 MB, and the service gives 64 MB at most. */
const MAX_EVENTS = 100_000;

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
function eventsKql(range: Window, names: string[], withTraces: boolean): string {
  const isFromAnyone = anyOf(
    `${attribute(HUMAN_SIGNS.source)} != ""`,
    `${attribute(HUMAN_SIGNS.actor)} == "human"`,
    `${attribute(EVALUATION.internal)} contains_cs ${quote(HUMAN_SIGNS.internalSource)}`,
    ...(names.length > 0 ? [`${attribute(EVALUATION.name)} in (${quoteList(names)})`] : []),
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
const fetchKql = (events: string): string => `${events}
  | project timestamp, ingested, operation_Id, ${KEYS.map((key, i) => `value${i} = ${attribute(key)}`).join(", ")},
    note = iff(${IS_ANNOTATION}, ${attribute(EVALUATION.explanation)}, "")
  | take ${MAX_EVENTS + 1}`;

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

export function createFeedbackReader(client: LogsClient): (request: FeedbackRequest) => Promise<FoundFeedback> {
  return async (request) => {
    const { window, horizonMs, names, signal } = request;
    const range = { from: window.from - horizonMs, to: window.to + horizonMs };
    async function query<T>(toKql: (events: string) => string, Row: z.ZodType<T>, from: number): Promise<T[]> {
      const { runQuery } = createQueryRunner(client, { ...range, from }, signal);
      const { rows, partial, deniedTables } = await runQuery((withEvents) =>
        toKql(eventsKql(range, names, withEvents)),
      );
      if (deniedTables.some((table) => CUSTOM_EVENT_TABLE.test(table)))
        throw missingRoleError("the table AppEvents", client.resourceId);
      if (partial) throw new ServiceError("transient", "Log Analytics gave only a partial result.");
      return Row.array().parse(rows);
    }

    const rows = await query(fetchKql, EventRow, range.from).catch((error: unknown) => {
      if (!(error instanceof ServiceError && error.code === "wrong_table_plan")) throw error;
      throw new ServiceError("setup", "Put the table AppEvents on the Analytics plan, or set readFeedback to false.");
    });
    if (rows.length > MAX_EVENTS) {
      throw new ServiceError("setup", `Over ${MAX_EVENTS} ratings lie within horizonHours of this window. Lower it.`);
    }
    const events = rows
      .flatMap((row) => {
        const attributes = new Map<string, unknown>(KEYS.map((key, i) => [key, row[`value${i}`]])).set(
          EVALUATION.explanation,
          row.note,
        );
        return readEvaluationEvent(attributes, row.operation_Id, +row.timestamp, +row.ingested) ?? [];
      })
      .filter((event) => isFromPerson(event, names));
    const found: FoundFeedback = { events, traceStarts: new Map(), traceByResponse: new Map() };
    if (events.length === 0) return found;
    if (rows.some(({ note }) => note)) {
      // A resource may have no content table, or one that cannot be queried. The events' own notes then stay.
      const copies = await query(explanationsKql, ExplanationRow, range.from).catch((error: unknown) => {
        if (!(error instanceof RejectedQueryError)) throw error;
        return [];
      });
      found.events = restoreNotes(
        events,
        copies.map(({ timestamp, ...copy }) => ({ ...copy, at: +timestamp })),
      );
    }
    const since = findEarliestStart(events, request);
    const byResponse = events.some(({ responseId }) => responseId);
    const withAgent = new Set<string>();
    for (const row of await query((kql) => tracesKql(kql, request, since, byResponse), TraceRow, since)) {
      if (row.responseId) found.traceByResponse.set(row.responseId, row.operation_Id);
      else withAgent.add(row.operation_Id);
      // The SDK reads a null as 1970.
      if (row.began?.getTime()) found.traceStarts.set(row.operation_Id, row.began.getTime());
    }
    const rated = events.map((event) => findRatedTrace(event, found.traceByResponse));
    return { ...found, tracesWithoutAgent: new Set(rated.filter((traceId) => !withAgent.has(traceId))) };
  };
}
