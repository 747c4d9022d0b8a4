// KQL building blocks, and the rules of traces/match.ts in KQL. The API has no query parameters, so every value must go
// through `quote` or `datetime`.
import type { AgentMatch } from "../../../config/agent.ts";
import { DAY, isoTime, type Window } from "../../../util/time.ts";
import { MODEL_CALL_MARKS, OWNER_ATTRIBUTES, TOOL_CALL_MARKS } from "../../formats/model-calls.ts";
import {
  AGENT_ID,
  AGENT_NAME,
  cleanMatch,
  CONVENTIONS,
  EVALUATION_NAME,
  INVOKE_AGENT,
  JUDGE_ATTRIBUTES,
  LANGFUSE_NODE,
  OPERATION,
  RANK,
  SPAN_NAME_PREFIX,
  UNKNOWN_SERVICE,
} from "../../match.ts";
import { SPACE } from "../../span.ts";
import { MOVED_COLUMN_LIST, RESOURCE_COLUMNS } from "../rows.ts";

export const SPAN_TABLES = ["requests", "dependencies"];
export const CONTENT_TABLE = "genAIContent";

/**
 * KQL accepts JSON's escapes, but it also ends a line, and so a literal, at three characters that JSON does not escape.
 */
export const quote = (value: string): string =>
  JSON.stringify(value).replace(
    /[\u0085\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const quoteList = (values: string[]): string => values.map(quote).join(",");
export const datetime = (ms: number): string => `datetime(${isoTime(ms)})`;
export const attribute = (key: string): string => `tostring(customDimensions[${quote(key)}])`;
export const anyOf = (...conditions: string[]): string => `(${conditions.join(" or ")})`;
export const allOf = (...conditions: string[]): string => `(${conditions.join(" and ")})`;
export const within = (time: string, { from, to }: Window): string =>
  `${time} >= ${datetime(from)} and ${time} < ${datetime(to)}`;

// `ingestion_time()` is null after a union, so each table must apply these filters inside its own operand.
export const ingestedIn = (range: Window): string => `where ${within("ingestion_time()", range)}`;
export const ingestedSince = (since: number): string => `where ingestion_time() >= ${datetime(since)}`;
export const unionOperands = (queries: string[]): string => queries.map((query) => `\n  (${query})`).join(",");

/**
 * Returns the event times that rows ingested in this range can have. Ingestion replaces a time that is more than two
 * days old or one day ahead, and we add a day on each side for clock skew.
 */
export const eventTimes = (since: number, until: number): Window => ({ from: since - 3 * DAY, to: until + 2 * DAY });

const IS_LABELLED = `name startswith_cs ${quote(SPAN_NAME_PREFIX)}`;
const INVOKES = anyOf(
  `operation == ${quote(INVOKE_AGENT)}`,
  allOf('operation == ""', anyOf(IS_LABELLED, allOf('name endswith_cs " run"', 'agentName != ""'))),
);

/** This is also true if the attributes were truncated: they are then a plain string, in which KQL finds no key. */
export const IS_UNNAMED = 'agentId == "" and agentName == ""';

/**
 * Looks for a key in the text of truncated attributes. Quotes inside values are escaped, so only a real key matches.
 */
const inTruncatedJson = (key: string, valueJson: string): string =>
  `tostring(customDimensions) contains_cs ${quote(`${JSON.stringify(key)}:${valueJson}`)}`;

const IS_NOT_JUDGE = allOf(
  ...JUDGE_ATTRIBUTES.map((key) => `${attribute(key)} == ""`),
  anyOf('operation != ""', `not${anyOf(...JUDGE_ATTRIBUTES.map((key) => inTruncatedJson(key, "")))}`),
);

export const escapePattern = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
export const trimmed = (text: string): string => `extract(${quote(`^${SPACE}*(.*?)${SPACE}*$`)}, 1, ${text})`;

/** KQL cannot normalise Unicode, so this pattern lists the spellings that `cleanName` turns into the name. */
function toSpellings(name: string): string {
  const forms = [...new Set([name, name.normalize("NFD")])].map(escapePattern);
  return `${SPACE}*(?:${forms.join("|").replaceAll(" ", `${SPACE}+`)})${SPACE}*`;
}

const matches = (text: string, pattern: string): string => `extract(${quote(pattern)}, 0, ${text}) != ""`;
const isSpelled = (text: string, name: string): string => matches(text, `^${toSpellings(name)}$`);

function hasId(id: string): string {
  const label = matches("name", `^${SPAN_NAME_PREFIX}${toSpellings(id)}$|\\(${toSpellings(id)}\\)$`);
  return anyOf(
    isSpelled("agentId", id),
    allOf(IS_UNNAMED, anyOf(label, inTruncatedJson(AGENT_ID, JSON.stringify(id)))),
  );
}

function hasName(name: string): string {
  const unnamed = anyOf(
    matches("name", `^${SPAN_NAME_PREFIX}${toSpellings(name)}(?:$|[:(])`),
    inTruncatedJson(AGENT_NAME, JSON.stringify(name)),
    inTruncatedJson(AGENT_ID, JSON.stringify(name)),
    inTruncatedJson(AGENT_ID, JSON.stringify(`${name}:`).slice(0, -1)),
  );
  return anyOf(
    isSpelled("agentName", name),
    matches("agentId", `^${toSpellings(name)}(?:$|:)`),
    allOf(IS_UNNAMED, unnamed),
  );
}

function hasAttribute([key, value]: [string, string]): string {
  const column = [...RESOURCE_COLUMNS].find(([name]) => name === key)?.[1];
  return anyOf(
    `${column ? `coalesce(${attribute(key)}, ${column})` : attribute(key)} == ${quote(value)}`,
    allOf('operation == ""', inTruncatedJson(key, JSON.stringify(value))),
  );
}

const isOneOf = (key: string, values: string[]): string => `${attribute(key)} in (${quoteList(values)})`;
const fromMetadata = (key: string): string => `tostring(parse_json(${attribute("metadata")})[${quote(key)}])`;

const IS_MARKED = anyOf(...CONVENTIONS.map(({ kindAttribute, agentKinds }) => isOneOf(kindAttribute, agentKinds)));
const IS_MODEL_CALL = anyOf(...MODEL_CALL_MARKS.map(([key, values]) => isOneOf(key, values)));
const IS_GEN_AI = anyOf(
  'operation != ""',
  INVOKES,
  IS_MODEL_CALL,
  ...CONVENTIONS.map(({ kindAttribute }) => `${attribute(kindAttribute)} != ""`),
);
export const IS_LONE_STEP = allOf(
  anyOf('operation_ParentId == ""', "operation_ParentId == operation_Id"),
  anyOf(...TOOL_CALL_MARKS.map(([key, text]) => `${attribute(key)} contains_cs ${quote(text)}`)),
);
const IS_STEP_OF_ANOTHER = anyOf(
  ...[...OWNER_ATTRIBUTES, EVALUATION_NAME].map((key) => `${attribute(key)} != ""`),
  IS_LONE_STEP,
);
const IS_NODE = `coalesce(${fromMetadata("langgraph_node")}, ${attribute(LANGFUSE_NODE)}) != ""`;
const IS_OWN_NAME = anyOf(
  `name == ${fromMetadata("lc_agent_name")}`,
  `name == ${attribute("graph.node.id")}`,
  ...CONVENTIONS.flatMap(({ kindAttribute, namedKinds }) =>
    namedKinds ? allOf(isOneOf(kindAttribute, namedKinds), `not(${IS_NODE})`) : [],
  ),
);
const GIVEN_NAME = `coalesce(${[
  ...CONVENTIONS.flatMap(({ kindAttribute, nameAttributes }) =>
    nameAttributes.map((key) => `iff(${attribute(kindAttribute)} != "", ${attribute(key)}, "")`),
  ),
  "agentName",
  `iff(${IS_OWN_NAME}, name, "")`,
].join(", ")})`;

/** The rank of a span by which no agent is found, such as a tool's. */
export const NO_RANK = 9;
const SPAN_RANK = `case(${[
  [`not${IS_NOT_JUDGE}`, NO_RANK],
  [INVOKES, RANK.invokeAgent],
  ['givenName != ""', RANK.named],
  [IS_NODE, NO_RANK],
  [IS_MARKED, RANK.unnamed],
  [allOf(IS_MODEL_CALL, `not${IS_STEP_OF_ANOTHER}`), RANK.modelCall],
]
  .flat()
  .join(",\n      ")}, ${NO_RANK})`;

export const RESOURCE_COLUMN_LIST = [...RESOURCE_COLUMNS.values()].join(", ");

/**
 * Selects the spans of agents, models and tools that were ingested since a time. Each has `ingested`, `spanRank`,
 * `agentId`, `agentName`, `service`, and `matched` if the agent is found by it, should its rank be the trace's lowest.
 */
export function genAiSpansKql(match: AgentMatch, since: number, traceIds?: string[]): string {
  const { id, name, service } = cleanMatch(match);
  const isWanted = traceIds ? ` | where operation_Id in (${quoteList(traceIds)})` : "";
  const operand = (table: string): string =>
    `${table} | ${ingestedSince(since)}${isWanted} | project ingested = ingestion_time(), ` +
    `timestamp, operation_Id, operation_ParentId, id, name, itemCount, customDimensions, ${RESOURCE_COLUMN_LIST}, ${MOVED_COLUMN_LIST}`;
  const conditions = [
    `spanRank < ${NO_RANK}`,
    ...(id === undefined ? [] : [hasId(id)]),
    ...(name === undefined ? [] : [hasName(name)]),
    ...(service === undefined ? [] : [isSpelled("service", service)]),
    ...Object.entries(match.attributes ?? {}).map(hasAttribute),
  ];
  return `union${unionOperands(SPAN_TABLES.map(operand))}
  | extend operation = ${attribute(OPERATION)}, agentId = ${attribute(AGENT_ID)}, agentName = ${attribute(AGENT_NAME)}
  | where operation_Id != "" and ${IS_GEN_AI}
  | extend service = coalesce(cloud_RoleName, ${quote(UNKNOWN_SERVICE)}), givenName = iff(${IS_MARKED}, ${GIVEN_NAME}, "")
  | extend spanRank = ${SPAN_RANK}
  | extend agentName = iff(spanRank == ${RANK.invokeAgent}, agentName, coalesce(givenName, service))
  | extend matched = ${allOf(...conditions)}`;
}
