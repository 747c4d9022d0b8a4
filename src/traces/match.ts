// Decides which spans belong to an agent. sources/logs/kql.ts repeats these rules in KQL, so they use only
// case-sensitive equality and prefixes on a span's own name and attributes. Change both files together.
import type { AgentMatch } from "../config/agent.ts";
import { getText, type Span, toText } from "./span.ts";

export const OPERATION = "gen_ai.operation.name";
export const AGENT_ID = "gen_ai.agent.id";
export const AGENT_NAME = "gen_ai.agent.name";
export const INVOKE_AGENT = "invoke_agent";
export const SPAN_NAME_PREFIX = `${INVOKE_AGENT} `;

/**
 * A span with one of these attributes records a judge's work, even if it names the agent that was judged. Spotcheck
 * itself writes no `invoke_agent` span, and a judge's model calls are `chat` spans.
 */
export const JUDGE_ATTRIBUTES = ["gen_ai.evaluation.name", "gen_ai.evaluator.name", "gen_ai.evaluation.run.id"];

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
  return invokes && !JUDGE_ATTRIBUTES.some((key) => getText(attributes, key));
}

export function getAgentIdentity(span: Span): AgentIdentity {
  const id = toText(span.attributes.get(AGENT_ID));
  const name = toText(span.attributes.get(AGENT_NAME));
  const labelled = (span.attributesTruncated || (!id && !name)) && span.name.startsWith(SPAN_NAME_PREFIX);
  return { id, name, label: labelled ? span.name.slice(SPAN_NAME_PREFIX.length) : "" };
}

const isVersionOf = (id: string, name: string): boolean => id === name || id.startsWith(`${name}:`);

/** A label is `name`, `name:version` or, from .NET, `name(id)`. */
export function identityMatches({ id, name, label }: AgentIdentity, match: AgentMatch): boolean {
  const idHolds = match.id === undefined || id === match.id || label === match.id || label.endsWith(`(${match.id})`);
  const nameHolds =
    match.name === undefined ||
    name === match.name ||
    isVersionOf(id, match.name) ||
    isVersionOf(label, match.name) ||
    label.startsWith(`${match.name}(`);
  return idHolds && nameHolds;
}

export function matchesAgent(span: Span, match: AgentMatch): boolean {
  return (
    isAgentSpan(span) &&
    identityMatches(getAgentIdentity(span), match) &&
    (!match.attributes ||
      Object.entries(match.attributes).every(([key, value]) => toText(span.attributes.get(key)) === value))
  );
}

/** Returns the name that all versions of the agent share, or "" if the span names no agent. */
export function getAgentName({ id, name, label }: AgentIdentity): string {
  return name || (label ? label.replace(/(?<=.)\([^()]*\)$/, "") : id).replace(/(?<=.):[^:]*$/, "");
}
