// Decides which spans belong to an agent. sources/logs/kql.ts repeats these rules in KQL, so they use only
// case-sensitive tests of a span's own name, attributes and service. Change both files together.
import type { AgentMatch } from "../config/agent.ts";
import { type Convention, toRecord } from "./formats/convention.ts";
import { langfuse } from "./formats/langfuse.ts";
import { mlflow } from "./formats/mlflow.ts";
import { isModelCall, isStepOfAnother } from "./formats/model-calls.ts";
import { openInference } from "./formats/openinference.ts";
import { openLlmetry } from "./formats/openllmetry.ts";
import { vercelLegacy } from "./formats/vercel-legacy.ts";
import { type Attributes, cleanName, getSpanOrResourceText, getText, type Span, toText } from "./span.ts";

export const OPERATION = "gen_ai.operation.name";
export const AGENT_ID = "gen_ai.agent.id";
export const AGENT_NAME = "gen_ai.agent.name";
export const INVOKE_AGENT = "invoke_agent";
export const SPAN_NAME_PREFIX = `${INVOKE_AGENT} `;

export const SERVICE_NAME = "service.name";
/** OpenTelemetry's own name for a service that has none. */
export const UNKNOWN_SERVICE = "unknown_service";

/** A span with one of these attributes records a judge's work, even if it names the agent that was judged. */
export const JUDGE_ATTRIBUTES = ["gen_ai.evaluator.name", "gen_ai.evaluation.run.id"];
/** This marks a judge's work too, except on an agent's span, where an app may note a score of its own. */
export const EVALUATION_NAME = "gen_ai.evaluation.name";

export const CONVENTIONS = [openInference, openLlmetry, vercelLegacy, langfuse, mlflow];
/** Langfuse has LangGraph's node in an attribute of its own, where the others have it in `metadata`. */
export const LANGFUSE_NODE = "langfuse.observation.metadata.langgraph_node";

export const findConvention = ({ attributes }: Span): Convention | undefined =>
  CONVENTIONS.find(({ kindAttribute }) => attributes.has(kindAttribute));

/**
 * The kinds of span by which an agent is found. Only the lowest rank in a trace counts, so a service's name never takes
 * spans from an agent that has its own. `named` and `unnamed` are another convention's agents, chains and generations.
 */
export const RANK = { invokeAgent: 1, named: 2, unnamed: 3, modelCall: 4 };

/** How a span names its agent. A field is empty if the span does not give it. */
export interface AgentIdentity {
  id: string;
  name: string;
  /** The span's name after `invoke_agent `. It is set only if the attributes were truncated or name no agent. */
  label: string;
}

export function isAgentSpan({ name, attributes }: Span): boolean {
  const operation = getText(attributes, OPERATION);
  const invokes = operation
    ? operation === INVOKE_AGENT
    : // Truncated attributes may have lost the operation, and Pydantic AI 1.x never wrote one.
      name.startsWith(SPAN_NAME_PREFIX) || (name.endsWith(" run") && !!getText(attributes, AGENT_NAME));
  return invokes && !hasJudgeAttribute(attributes);
}

const hasJudgeAttribute = (attributes: Attributes): boolean => JUDGE_ATTRIBUTES.some((key) => getText(attributes, key));

export const isJudgeSpan = ({ attributes }: Span): boolean =>
  !!getText(attributes, EVALUATION_NAME) || hasJudgeAttribute(attributes);

export const getService = ({ resource }: Span): string =>
  cleanName(toText(resource?.get(SERVICE_NAME))) || UNKNOWN_SERVICE;

export function getAgentIdentity(span: Span): AgentIdentity {
  const id = cleanName(toText(span.attributes.get(AGENT_ID)));
  const name = cleanName(toText(span.attributes.get(AGENT_NAME)));
  const labelled = (span.attributesTruncated || (!id && !name)) && span.name.startsWith(SPAN_NAME_PREFIX);
  return { id, name, label: labelled ? cleanName(span.name.slice(SPAN_NAME_PREFIX.length)) : "" };
}

export interface FoundAgent extends AgentIdentity {
  rank: number;
  service: string;
}

function identifyByConvention(span: Span): { rank: number; name: string } | undefined {
  const { name: spanName, attributes } = span;
  const convention = findConvention(span);
  const kind = toText(convention && attributes.get(convention.kindAttribute));
  const isMarked = convention?.agentKinds.includes(kind);
  if (isMarked ? hasJudgeAttribute(attributes) : !isModelCall(span) || isJudgeSpan(span) || isStepOfAnother(span))
    return;
  const metadata = toRecord(attributes.get("metadata"));
  const isNode = !!toText(metadata.langgraph_node ?? attributes.get(LANGFUSE_NODE));
  if (convention && isMarked) {
    // LangChain and OpenAI Agents name the span after the agent, and repeat the name on the agent's steps.
    const isOwnName =
      [metadata.lc_agent_name, attributes.get("graph.node.id")].includes(spanName) ||
      (!isNode && convention.namedKinds?.includes(kind));
    const given = [...convention.nameAttributes, AGENT_NAME].map((key) => getText(attributes, key)).find(Boolean);
    const name = cleanName(given ?? (isOwnName ? spanName : ""));
    if (name) return { rank: RANK.named, name };
  }
  // A graph's node ends before the graph's own span does, which may be in a later window.
  if (isNode) return undefined;
  return { rank: isMarked ? RANK.unnamed : RANK.modelCall, name: getService(span) };
}

/** Returns the agent that a span stands for, unless its trace has a span of a lower rank. */
export function identifyAgent(span: Span): FoundAgent | undefined {
  if (isAgentSpan(span)) {
    const { id, name, label } = getAgentIdentity(span);
    return { id, name, label, rank: RANK.invokeAgent, service: getService(span) };
  }
  const found = identifyByConvention(span);
  return found && { id: getAgentIdentity(span).id, label: "", service: getService(span), ...found };
}

const isVersionOf = (id: string, name: string): boolean => id === name || id.startsWith(`${name}:`);

export const cleanMatch = ({ id, name, service }: AgentMatch): AgentMatch => ({
  id: id && cleanName(id),
  name: name && cleanName(name),
  service: service && cleanName(service),
});

/** A label is `name`, `name:version` or, from .NET, `name(id)`. */
export function identityMatches({ id, name, label, service }: FoundAgent, given: AgentMatch): boolean {
  const match = cleanMatch(given);
  const idHolds = match.id === undefined || id === match.id || label === match.id || label.endsWith(`(${match.id})`);
  const nameHolds =
    match.name === undefined ||
    name === match.name ||
    isVersionOf(id, match.name) ||
    isVersionOf(label, match.name) ||
    label.startsWith(`${match.name}(`);
  return idHolds && nameHolds && (match.service === undefined || service === match.service);
}

export function matchesAgent(span: Span, match: AgentMatch): boolean {
  const agent = identifyAgent(span);
  return (
    !!agent &&
    identityMatches(agent, match) &&
    (!match.attributes ||
      Object.entries(match.attributes).every(([key, value]) => (getSpanOrResourceText(span, key) ?? "") === value))
  );
}

/** Returns the name that all versions of the agent share, or "" if the span names no agent. */
export function getAgentName({ id, name, label }: AgentIdentity): string {
  return name || (label ? label.replace(/(?<=.)\([^()]*\)$/, "") : id).replace(/(?<=.):[^:]*$/, "");
}
