// The one rule of which spans are an agent's. The Logs source repeats it in KQL, so it uses only equality and
// prefixes, all case-sensitive, on a span's own name and attributes.
import type { AgentMatch } from "../config/agent.ts";
import type { Span } from "./span.ts";
import { attributeText, textOf } from "./values.ts";

export const OPERATION = "gen_ai.operation.name";
export const AGENT_ID = "gen_ai.agent.id";
export const AGENT_NAME = "gen_ai.agent.name";
export const INVOKE_AGENT = "invoke_agent";
export const SPAN_NAME_PREFIX = `${INVOKE_AGENT} `;

/**
 * A span with one of these records a judge's work, even where it names the agent that was judged.
 * Spotcheck itself writes no `invoke_agent` span, and a judge's model calls are `chat` spans.
 */
export const JUDGE_MARKS = ["gen_ai.evaluation.name", "gen_ai.evaluator.name", "gen_ai.evaluation.run.id"];

/** Each is empty where the span does not say. */
export interface AgentIdentity {
  id: string;
  name: string;
  /** What follows `invoke_agent ` in the span's name, if attributes were cut or name no agent. */
  label: string;
}

export function isAgentSpan({ name, attributes }: Span): boolean {
  const operation = attributeText(attributes, OPERATION);
  const invokes = operation
    ? operation === INVOKE_AGENT
    : // Cut attributes lose the operation. Pydantic AI 1.x never wrote one.
      name.startsWith(SPAN_NAME_PREFIX) || (name.endsWith(" run") && !!attributeText(attributes, AGENT_NAME));
  return invokes && !JUDGE_MARKS.some((key) => attributeText(attributes, key));
}

export function identityOf(span: Span): AgentIdentity {
  const id = textOf(span.attributes.get(AGENT_ID));
  const name = textOf(span.attributes.get(AGENT_NAME));
  const labelled = (span.attributesCut || (!id && !name)) && span.name.startsWith(SPAN_NAME_PREFIX);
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
    identityMatches(identityOf(span), match) &&
    (!match.attributes ||
      Object.entries(match.attributes).every(([key, value]) => textOf(span.attributes.get(key)) === value))
  );
}

/** The name under which every version of this agent matches; empty for a span that names no agent. */
export function agentNameOf({ id, name, label }: AgentIdentity): string {
  return name || (label ? label.replace(/(?<=.)\([^()]*\)$/, "") : id).replace(/(?<=.):[^:]*$/, "");
}
