// The rule of ../match.ts, in KQL.
import type { AgentMatch } from "../../../config/agent.ts";
import type { Window } from "../../../util/time.ts";
import { AGENT_ID, AGENT_NAME, INVOKE_AGENT, JUDGE_MARKS, OPERATION, SPAN_NAME_PREFIX } from "../../match.ts";
import { allOf, anyOf, attribute, ingestedIn, legs, SPAN_TABLES, text } from "./kql.ts";

const IS_LABELLED = `name startswith_cs ${text(SPAN_NAME_PREFIX)}`;
const INVOKES = anyOf(
  `operation == ${text(INVOKE_AGENT)}`,
  allOf('operation == ""', anyOf(IS_LABELLED, allOf('name endswith_cs " run"', 'agentName != ""'))),
);

/** Also true where the attributes were cut: they are then a string, in which KQL finds no key. */
export const IS_UNNAMED = 'agentId == "" and agentName == ""';

/** In what is left of cut attributes. Quotes inside a value are escaped, so only a real key can match. */
const leftOfCut = (key: string, valueJson: string): string =>
  `tostring(customDimensions) contains_cs ${text(`${JSON.stringify(key)}:${valueJson}`)}`;

const IS_NO_JUDGE = allOf(
  ...JUDGE_MARKS.map((key) => `${attribute(key)} == ""`),
  anyOf('operation != ""', `not${anyOf(...JUDGE_MARKS.map((key) => leftOfCut(key, "")))}`),
);

function hasId(id: string): string {
  const label = anyOf(`name == ${text(SPAN_NAME_PREFIX + id)}`, `name endswith_cs ${text(`(${id})`)}`);
  return anyOf(`agentId == ${text(id)}`, allOf(IS_UNNAMED, anyOf(label, leftOfCut(AGENT_ID, JSON.stringify(id)))));
}

function hasName(name: string): string {
  const label = SPAN_NAME_PREFIX + name;
  const unnamed = anyOf(
    `name == ${text(label)}`,
    `name startswith_cs ${text(`${label}:`)}`,
    `name startswith_cs ${text(`${label}(`)}`,
    leftOfCut(AGENT_NAME, JSON.stringify(name)),
    leftOfCut(AGENT_ID, JSON.stringify(name)),
    leftOfCut(AGENT_ID, JSON.stringify(`${name}:`).slice(0, -1)),
  );
  return anyOf(
    `agentName == ${text(name)}`,
    `agentId == ${text(name)}`,
    `agentId startswith_cs ${text(`${name}:`)}`,
    allOf(IS_UNNAMED, unnamed),
  );
}

const hasAttribute = ([key, value]: [string, string]): string =>
  anyOf(`${attribute(key)} == ${text(value)}`, allOf('operation == ""', leftOfCut(key, JSON.stringify(value))));

/** The matching agent spans that were ingested in a stretch of time, each with `ingested`, `agentId` and `agentName`. */
export function agentSpansKql({ id, name, attributes = {} }: AgentMatch, stretch: Window): string {
  const leg = (table: string): string =>
    `${table} | ${ingestedIn(stretch)} | project ingested = ingestion_time(), ` +
    "timestamp, operation_Id, id, name, itemCount, customDimensions";
  const conditions = [
    INVOKES,
    ...(id === undefined ? [] : [hasId(id)]),
    ...(name === undefined ? [] : [hasName(name)]),
    ...Object.entries(attributes).map(hasAttribute),
    'operation_Id != ""',
    IS_NO_JUDGE,
  ];
  return `union${legs(SPAN_TABLES.map(leg))}
  | extend operation = ${attribute(OPERATION)}, agentId = ${attribute(AGENT_ID)}, agentName = ${attribute(AGENT_NAME)}
  ${conditions.map((condition) => `| where ${condition}`).join("\n  ")}`;
}
