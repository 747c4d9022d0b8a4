// No real engine has checked this KQL, so it keeps to common operators.
import type { AgentMatch } from "../../../config/agent.ts";
import type { Window } from "../../../util/time.ts";
import type { EarlierRead } from "../source.ts";
import {
  attribute,
  CONTENT_TABLE,
  datetime,
  ingestedIn,
  ingestedSince,
  legs,
  SPAN_TABLES,
  text,
  textList,
} from "./kql.ts";
import { lateSpansKql } from "./late-spans.ts";
import { agentSpansKql, IS_UNNAMED } from "./match-kql.ts";

const SPAN_COLUMNS = "timestamp, operation_Id, id, operation_ParentId, name, duration, success, itemCount";
const MESSAGE_EVENT = `where message startswith "gen_ai." or ${attribute("event.name")} startswith "gen_ai."`;
/** Only the last two of these names are confirmed. They serve to size batches, not to read content. */
const CONTENT_COLUMNS = [
  "inputMessages",
  "outputMessages",
  "systemInstructions",
  "toolDefinitions",
  "toolCallArguments",
  "toolCallResult",
];

/** Which traces to list. */
export interface Selection {
  match: AgentMatch;
  /** The agent's first span since `since` was ingested in `window`. */
  window: Window;
  since: number;
  limit: number;
  earlierReads: EarlierRead[];
  traceIds?: string[];
}

export interface Page {
  size: number;
  afterHash: string | undefined;
  measuresContent: boolean;
}

/** The rows and characters that fetching each trace of `pool` would bring. */
function sizesKql(since: number, measuresContent: boolean): string {
  const from = (table: string): string => `${table} | ${ingestedSince(since)}`;
  const length = CONTENT_COLUMNS.map((name) => `strlen(tostring(column_ifexists(${text(name)}, "")))`).join(" + ");
  return `union${measuresContent ? " isfuzzy=true" : ""}${legs([
    ...SPAN_TABLES.map((table) => `${from(table)} | project operation_Id, customDimensions, copies = 0, copied = 0`),
    `${from("traces")} | ${MESSAGE_EVENT} | project operation_Id, customDimensions, message`,
    ...(measuresContent ? [`${from(CONTENT_TABLE)} | project operation_Id, copies = 1, copied = ${length}`] : []),
  ])}
  | where operation_Id in (poolIds)
  | summarize rowCount = count(), chars = sum(strlen(tostring(customDimensions)) + strlen(message)),
      contentRows = sum(copies), contentChars = sum(copied) by operation_Id`;
}

/** One row of totals, with an empty `operation_Id`, and a row with the sizes of each trace of the page. */
export function listingKql(selection: Selection, { size, afterHash, measuresContent }: Page): string {
  const { match, window, since, earlierReads, traceIds } = selection;
  const late = lateSpansKql(window, earlierReads);
  const isNew = `began >= ${datetime(window.from)}`;
  const perTrace = ["began = min(ingested), startedAt = min(timestamp), weight = max(itemCount)", ...late.perTrace];
  const isWanted = traceIds ? ` | where operation_Id in (${textList(traceIds)})` : "";
  const isAfter = afterHash ? ` | where strcmp(digest, ${text(afterHash)}) > 0` : "";
  return `let interactions = ${agentSpansKql(match, { from: since, to: window.to })}${isWanted}
  | summarize ingested = min(ingested), timestamp = min(timestamp), itemCount = max(itemCount) by operation_Id, id
  | summarize ${perTrace.join(", ")} by operation_Id
  | extend weight = iff(weight > 1, tolong(weight), 1);
let totals = interactions
  | summarize found = countif(${isNew}), traffic = sum(iff(${isNew}, weight, 0)), lateSpans = sum(${late.total});
let pool = interactions
  | where ${isNew}
  | project operation_Id, startedAt, weight, digest = hash_sha256(operation_Id)${isAfter}
  | top ${size} by digest asc;
let poolIds = pool | project operation_Id;
let sizes = ${sizesKql(since, measuresContent)};
let listed = union pool, sizes
  | summarize digest = max(digest), startedAt = max(startedAt), weight = max(weight), rowCount = max(rowCount),
      chars = max(chars), contentRows = max(contentRows), contentChars = max(contentChars) by operation_Id;
union totals, listed`;
}

/** Every span and message event of these traces, however late. */
export function spansKql(traceIds: string[], since: number): string {
  const from = (table: string): string => `${table} | where operation_Id in (ids) | ${ingestedSince(since)}`;
  return `let ids = dynamic([${textList(traceIds)}]);
union${legs([
    ...SPAN_TABLES.map((table) => `${from(table)} | project ${SPAN_COLUMNS}, customDimensions`),
    `${from("traces")} | ${MESSAGE_EVENT} | project timestamp, operation_Id, operation_ParentId, message, customDimensions`,
  ])}`;
}

/** All columns, as their names are unconfirmed. */
export const contentKql = (traceIds: string[], since: number): string =>
  `${CONTENT_TABLE} | where operation_Id in (${textList(traceIds)}) | ${ingestedSince(since)}`;

export const contentCountKql = (window: Window): string =>
  `${CONTENT_TABLE} | ${ingestedIn(window)} | summarize contentRows = count()`;

/** Rows that count all `spans`, a row for each of the busiest agents, and one with the `latestTrace` of any agent. */
export const surveyKql = (window: Window, mostAgents: number): string =>
  `let agentSpans = ${agentSpansKql({}, window)};
let agents = agentSpans
  | extend spanName = iff(${IS_UNNAMED}, name, "")
  | summarize traceCount = dcount(operation_Id) by agentId, agentName, spanName
  | top ${mostAgents} by traceCount desc;
let newest = agentSpans | top 1 by ingested desc | project latestTrace = operation_Id;
union agents, newest,${legs(SPAN_TABLES.map((table) => `${table} | ${ingestedIn(window)} | summarize spans = count()`))}`;
