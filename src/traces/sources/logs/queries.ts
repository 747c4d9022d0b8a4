// The text of every query that we send. No real engine has checked this KQL, so it uses only common operators.
// The engine may run a `let` again for each use, so one that scans a table and is used twice is materialised. That cache
// is limited to 5 GB, so such a `let` keeps only a few short columns, and never a span's attributes.
import type { AgentMatch } from "../../../config/agent.ts";
import { groupBy } from "../../../util/collections.ts";
import { mergeRanges, type Window } from "../../../util/time.ts";
import { TOOL_CALL_MARKS } from "../../formats/model-calls.ts";
import { RANK } from "../../match.ts";
import { MOVED_COLUMN_LIST } from "../rows.ts";
import type { EarlierRead } from "../source.ts";
import {
  genAiSpansKql,
  NO_RANK,
  RESOURCE_COLUMN_LIST,
  anyOf,
  attribute,
  CONTENT_TABLE,
  datetime,
  escapePattern,
  ingestedIn,
  ingestedSince,
  IS_LONE_STEP,
  IS_UNNAMED,
  quote,
  quoteList,
  SPAN_TABLES,
  unionOperands,
  within,
} from "./kql.ts";

const SPAN_COLUMNS = "timestamp, operation_Id, id, operation_ParentId, name, duration, success, itemCount";
const MESSAGE_EVENT =
  `where message startswith "gen_ai." or ${attribute("event.name")} startswith "gen_ai." ` +
  `or (message startswith "{" and ${attribute("gen_ai.system")} != "")`;
/** Only the last two of these names are confirmed. They are used to size batches, not to read content. */
const CONTENT_SIZE_COLUMNS = [
  "inputMessages",
  "outputMessages",
  "systemInstructions",
  "toolDefinitions",
  "toolCallArguments",
  "toolCallResult",
];

/** The `in` operator takes a million values at most. */
const MAX_IN_VALUES = 100_000;

/** Which traces to list. */
export interface TraceSelection {
  match: AgentMatch;
  /** A trace is selected if a span of the agent was ingested in this window, and is new if none was since `since`. */
  window: Window;
  since: number;
  limit: number;
  earlierReads: EarlierRead[];
  traceIds?: string[];
}

export interface ListingPage {
  size: number;
  afterHash: string | undefined;
  measuresContent: boolean;
}

/** Measures the rows and characters that fetching each trace of the pool would return. */
function sizesKql(since: number, measuresContent: boolean, withEvents: boolean): string {
  const from = (table: string): string => `${table} | ${ingestedSince(since)}`;
  const length = CONTENT_SIZE_COLUMNS.map((name) => `strlen(tostring(column_ifexists(${quote(name)}, "")))`).join(
    " + ",
  );
  return `union${measuresContent ? " isfuzzy=true" : ""}${unionOperands([
    ...SPAN_TABLES.map((table) => `${from(table)} | project operation_Id, customDimensions, copies = 0, copied = 0`),
    ...(withEvents ? [`${from("traces")} | ${MESSAGE_EVENT} | project operation_Id, customDimensions, message`] : []),
    ...(measuresContent ? [`${CONTENT_TABLE} | project operation_Id, copies = 1, copied = ${length}`] : []),
  ])}
  | where operation_Id in (poolIds)
  | summarize rowCount = count(), chars = sum(strlen(tostring(customDimensions))${withEvents ? " + strlen(message)" : ""}),
      contentRows = sum(copies), contentChars = sum(copied) by operation_Id`;
}

/** Returns one row of totals, with an empty `operation_Id`, and one row of sizes for each trace of the page. */
export function listingKql(
  selection: TraceSelection,
  { size, afterHash, measuresContent }: ListingPage,
  withEvents = true,
): string {
  const { match, window, since, earlierReads, traceIds } = selection;
  const late = lateSpansKql(window, earlierReads);

  const isAfter = afterHash ? ` | where strcmp(digest, ${quote(afterHash)}) > 0` : "";
  const lateCounts = late.conditions.map((isLate, i) => `, late${i} = countif(isOwn and ${isLate})`).join("");
  const lateSums = late.conditions.map((_, i) => `, late${i} = sum(late${i})`).join("");
  // Spans that came after the window count for the rank, because an agent's span arrives after those under it.
  return `let interactions = materialize(${genAiSpansKql(match, since, traceIds)}
  | summarize ingested = min(ingested), timestamp = min(timestamp), itemCount = max(itemCount),
      spanRank = min(spanRank), matches = countif(matched) by operation_Id, id
  | extend arrived = ingested < ${datetime(window.to)}
  | extend counted = arrived and matches > 0, isOwn = arrived and (matches > 0 or spanRank > ${RANK.named})
  | summarize began = minif(ingested, counted), lastIngested = maxif(ingested, counted), startedAt = minif(timestamp, counted),
      weight = maxif(itemCount, counted)${lateCounts} by operation_Id, spanRank
  | summarize arg_min(spanRank, began, lastIngested, startedAt, weight)${lateSums} by operation_Id
  | where isnotnull(began)
  | extend found = iff(began >= ${datetime(window.from)}, 1, 0), lateSpans = ${late.total}
  | extend traffic = found * iff(weight > 1, tolong(weight), 1), isActive = lastIngested >= ${datetime(window.from)}
  | where isActive or lateSpans > 0
  | project operation_Id, startedAt, found, traffic, lateSpans, isActive);
let totals = interactions
  | summarize found = sum(found), traffic = sum(traffic), lateSpans = sum(lateSpans), active = countif(isActive);
let pool = interactions
  | where isActive
  | project operation_Id, startedAt, found, traffic, lateSpans, digest = hash_sha256(operation_Id)${isAfter}
  | top ${size} by digest asc;
let poolIds = pool | project operation_Id;
let sizes = ${sizesKql(since, measuresContent, withEvents)};
let listed = union pool, sizes
  | summarize digest = max(digest), startedAt = max(startedAt), found = max(found), traffic = max(traffic),
      lateSpans = max(lateSpans), rowCount = max(rowCount),
      chars = max(chars), contentRows = max(contentRows), contentChars = max(contentChars) by operation_Id;
union totals, listed`;
}

/** Selects the spans and the types of exceptions of the traces in `ids`, however late they arrived. */
function rowsKql(since: number) {
  const from = (table: string): string => `${table} | where operation_Id in (ids) | ${ingestedSince(since)}`;
  return {
    spans: SPAN_TABLES.map(
      (table) =>
        `${from(table)} | project ${SPAN_COLUMNS}, ${RESOURCE_COLUMN_LIST}, ${MOVED_COLUMN_LIST}, customDimensions, spanIngestedAt = ingestion_time()`,
    ),
    // The SDK cuts a datetime to milliseconds, which most events of a span share.
    events: `${from("traces")} | ${MESSAGE_EVENT} | project timestamp, eventTime = tostring(timestamp), operation_Id, operation_ParentId, message, customDimensions`,
    exceptions: `${from("exceptions")} | summarize timestamp = min(timestamp) by operation_Id, operation_ParentId, exceptionType = type`,
  };
}

/** Fetches every span, message event and type of exception of these traces. */
export function spansKql(traceIds: string[], since: number, withEvents = true): string {
  const { spans, events, exceptions } = rowsKql(since);
  return `let ids = dynamic([${quoteList(traceIds)}]);
union${unionOperands([...spans, ...(withEvents ? [events, exceptions] : [])])}`;
}

/** An id belongs to one step, unless the server reuses ids. This bounds what is then fetched. */
const STEPS_PER_CALL_ID = 5;

/** Finds the traces that are one model call which asked for one of these tool calls. See lone-steps.ts. */
export function stepsKql(callIds: string[], times: Window, withEvents: boolean, withContent: boolean): string {
  const pattern = quote(`"(?:${callIds.map(escapePattern).join("|")})"`);
  const outputs = `strcat(${TOOL_CALL_MARKS.map(([key]) => attribute(key)).join(", ")})`;
  const select = (rows: string, text: string): string =>
    `${rows} | where ${within("timestamp", times)} and extract(${pattern}, 0, ${text}) != "" | project operation_Id`;
  return `union${unionOperands([
    ...SPAN_TABLES.map((table) => select(`${table} | where ${IS_LONE_STEP}`, outputs)),
    ...(withEvents ? [select(`traces | ${MESSAGE_EVENT} | where message contains_cs "finish_reason"`, "message")] : []),
    ...(withContent ? [select(CONTENT_TABLE, 'tostring(column_ifexists("outputMessages", ""))')] : []),
  ])}
  | distinct operation_Id
  | take ${callIds.length * STEPS_PER_CALL_ID}`;
}

const LAST_SPANS = 20;

/** Of a trace that is too large to read, fetches what shows a crash: the agent's last spans and their parents. */
export function lastSpansKql({ match, since }: TraceSelection, traceId: string, withEvents: boolean): string {
  const { spans, exceptions } = rowsKql(since);
  return `let ids = dynamic([${quote(traceId)}]);
let lastSpans = materialize(${genAiSpansKql(match, since, [traceId])}
  | where matched
  | sort by spanRank asc, ingested desc, timestamp desc
  | take ${LAST_SPANS}
  | project id, operation_ParentId);
let spanIds = union (lastSpans | project id), (lastSpans | project id = operation_ParentId);
union${unionOperands([
    ...spans.map((rows) => `${rows} | where id in (spanIds)`),
    ...(withEvents ? [`${exceptions} | where operation_ParentId in (spanIds)`] : []),
  ])}`;
}

/**
 * Fetches all columns of the content table, because their names are unconfirmed. So is its `ingestion_time()`, which if
 * null would drop every row. No query filters this table by it, and the request's timespan bounds the scan.
 */
export const contentKql = (traceIds: string[]): string =>
  `${CONTENT_TABLE} | where operation_Id in (${quoteList(traceIds)})`;

export const CONTENT_COUNT_KQL = `${CONTENT_TABLE} | summarize contentRows = count()`;

/**
 * Returns rows that count all `spans`, a row for each of the busiest agents, and one with the `latestTrace`. Of a trace
 * with no agent name of its own, only one service is listed.
 */
export const surveyKql = (window: Window, maxAgents: number): string =>
  `let ranked = materialize(${genAiSpansKql({}, window.from)}
  | where spanRank < ${NO_RANK}
  | project operation_Id, ingested, spanRank, service, agentId, agentName, spanName = iff(${IS_UNNAMED}, name, ""));
let lowest = ranked
  | summarize arg_min(spanRank, ingested, service, agentId, agentName, spanName) by operation_Id
  | where spanRank > ${RANK.invokeAgent};
let namedTraces = lowest | where spanRank == ${RANK.named} | top ${MAX_IN_VALUES} by ingested desc | project operation_Id;
let agentSpans = union lowest,
  (ranked | where spanRank == ${RANK.invokeAgent} or (spanRank == ${RANK.named} and operation_Id in (namedTraces)))
  | where ingested < ${datetime(window.to)};
let agents = agentSpans
  | summarize traceCount = dcount(operation_Id), service = min(service) by agentId, agentName, spanName
  | top ${maxAgents} by traceCount desc;
let newest = agentSpans | top 1 by ingested desc | project latestTrace = operation_Id;
union agents, newest,${unionOperands(SPAN_TABLES.map((table) => `${table} | ${ingestedIn(window)} | summarize spans = count()`))}`;

/**
 * Counts the spans ingested in `window` after their interaction had been read, without a join. Each trace counts its
 * spans after each read time (`conditions`), and the window in which it began selects one of those counts (`total`). All
 * reads from before `window` share one count, which keeps the query short.
 */
export function lateSpansKql(window: Window, reads: EarlierRead[]): { conditions: string[]; total: string } {
  const earlier = reads
    .filter(({ from, readAt }) => from < window.from && readAt < window.to)
    .map((read) => ({ ...read, to: Math.min(read.to, window.from) }));
  const moments = [...groupBy(earlier, ({ readAt }) => (readAt < window.from ? undefined : readAt))];
  return {
    conditions: moments.map(([readAt]) =>
      readAt === undefined ? `ingested >= ${datetime(window.from)}` : `ingested > ${datetime(readAt)}`,
    ),
    total: moments.reduce((otherwise, [, ranges], i) => {
      const beganThen = anyOf(...mergeRanges(ranges).map((range) => within("began", range)));
      return `iff(${beganThen}, late${i}, ${otherwise})`;
    }, "0"),
  };
}
