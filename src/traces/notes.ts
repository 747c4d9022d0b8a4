// The notes that tell a user why a window is empty, or why much of it cannot be judged.
import type { AgentMatch } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import { compareText, sumBy } from "../util/collections.ts";
import { brokenReason } from "./broken.ts";

const MAX_AGENTS_LISTED = 20;
const MAX_NAME_CHARS = 100;

const quote = (name: string): string => JSON.stringify(name.slice(0, MAX_NAME_CHARS));
const pluralize = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

function describeMatch({ id, name, service, attributes = {} }: AgentMatch): string {
  const terms = Object.entries(attributes).map(([key, value]) => `${key} = ${quote(value)}`);
  if (service !== undefined) terms.unshift(`the service ${quote(service)}`);
  if (id !== undefined) terms.unshift(`the id ${quote(id)}`);
  if (name !== undefined) terms.unshift(`the name ${quote(name)}`);
  return terms.join(" and ");
}

/** What a window holds, whichever agent it belongs to. */
export interface WindowOverview {
  /** One entry for each agent span or agent. A name or an id is empty if the span does not give it. */
  agents: { name: string; id: string }[];
  /** The services of those agents. */
  services?: string[];
  /** The number of spans of any kind. */
  spans: number;
}

function listSome(values: string[]): string {
  const distinct = [...new Set(values)].sort(compareText);
  const more = distinct.length > MAX_AGENTS_LISTED ? `, and ${distinct.length - MAX_AGENTS_LISTED} more` : "";
  return distinct.slice(0, MAX_AGENTS_LISTED).join(", ") + more;
}

/** Explains why a window has no interaction of the agent. */
export function emptyWindowNote(match: AgentMatch, { agents, services = [], spans }: WindowOverview): string {
  const labels = agents.flatMap(({ name, id }) => {
    if (name && id && id !== name) return `${quote(name)} (id ${quote(id)})`;
    return name || id ? quote(name || id) : [];
  });
  if (labels.length > 0) {
    const where = match.service === undefined ? "" : ` Their services: ${listSome(services.map(quote))}.`;
    return `No interaction with ${describeMatch(match)} began in this window. Agents seen: ${listSome(labels)}.${where}`;
  }
  if (agents.length > 0) {
    return "The invoke_agent spans name no agent. Set gen_ai.agent.name or gen_ai.agent.id on them.";
  }
  if (spans === 0) return "There are no spans at all in this window.";
  return (
    `Found ${pluralize(spans, "span")} but no invoke_agent span, and no chain or model call that stands for an agent. ` +
    "docs/reference/traces.md says what each framework must emit."
  );
}

export function unreadableNotes(counts: ReadonlyMap<string, number>): string[] {
  if (counts.size === 0) return [];
  const reasons = [...counts].sort(([a], [b]) => compareText(a, b)).map(([reason, count]) => `${reason} (${count})`);
  return [`Left out ${pluralize(sumBy(counts.values(), Number), "unreadable record")}: ${reasons.join("; ")}.`];
}

const ADVICE = {
  pointer:
    "hold a pointer in place of their messages, and the GenAI content table gave no rows for them. " +
    "With files, export that table too.",
  redacted: "hold placeholders in place of their messages. The emitter or a scrubber withholds the text.",
  no_request: "have messages, but no user message that can be read.",
  no_output: "record a request and no error, but no output. Some emitters record none for a streamed answer.",
  unknown_form:
    "hold text in attributes that Spotcheck cannot read as messages. docs/reference/traces.md lists the forms.",
  no_content:
    "have no messages. Content capture seems to be off: turn it on in the agent, for most frameworks with " +
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, or ENABLE_SENSITIVE_DATA=true for Agent Framework.",
  truncated:
    "were truncated on the way. docs/reference/traces.md lists the limits that cut messages, such as an exporter's 8,192 " +
    "characters.",
  too_large: "are past a size limit; docs/reference/traces.md lists the limits.",
  sampled:
    "are conversations that may lack turns, as Application Insights samples their traces. Turn its sampling off for " +
    'this agent, or set unit to "turn".',
  agent_error: "ended in an error.",
  no_answer: "end without an answer.",
  malformed_tool_call: "hold a tool call with no name, or with arguments that are not JSON.",
};
type Cause = keyof typeof ADVICE;

const explainNoContent = ({ withheld, query, response }: Interaction): Cause =>
  withheld ??
  (query.length > 0 || response.some(({ parts }) => parts.some(({ type }) => type === "text"))
    ? "no_request"
    : "no_content");

/** A cause gets a note once it affects this share of the pool. A pointer always gets one, as a role may be missing. */
const NOTABLE_SHARE = 0.2;

/** Counts the broken interactions that are added, and then explains the common causes. */
export function createPoolNotes(): { add(interaction: Interaction): void; notes(): string[] } {
  const counts = new Map<Cause, number>();
  let total = 0;
  return {
    add(interaction) {
      total++;
      const reason = brokenReason(interaction);
      const cause = reason === "no_content" ? explainNoContent(interaction) : reason;
      if (cause) counts.set(cause, (counts.get(cause) ?? 0) + 1);
    },
    notes: () =>
      [...counts]
        .filter(([cause, count]) => cause === "pointer" || count >= total * NOTABLE_SHARE)
        .sort(([a, aCount], [b, bCount]) => bCount - aCount || compareText(a, b))
        .map(([cause, count]) => `${count} of ${total} interactions ${ADVICE[cause]}`),
  };
}
