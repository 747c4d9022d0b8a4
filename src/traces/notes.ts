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
  /** The number of spans of any kind. */
  spans: number;
}

/** Explains why a window has no interaction of the agent. */
export function emptyWindowNote(match: AgentMatch, { agents, spans }: WindowOverview): string {
  const labels = agents.flatMap(({ name, id }) => {
    if (name && id && id !== name) return `${quote(name)} (id ${quote(id)})`;
    return name || id ? quote(name || id) : [];
  });
  const distinct = [...new Set(labels)].sort(compareText);
  if (distinct.length > 0) {
    const more = distinct.length > MAX_AGENTS_LISTED ? `, and ${distinct.length - MAX_AGENTS_LISTED} more` : "";
    const listed = distinct.slice(0, MAX_AGENTS_LISTED).join(", ");
    return `No interaction with ${describeMatch(match)} began in this window. Agents seen: ${listed}${more}.`;
  }
  if (agents.length > 0) {
    return "The invoke_agent spans name no agent. Set gen_ai.agent.name or gen_ai.agent.id on them.";
  }
  if (spans === 0) return "There are no spans at all in this window.";
  return (
    `Found ${pluralize(spans, "span")} but no invoke_agent span, and no chain or model call that stands for an agent. ` +
    "docs/traces.md says what each framework must emit."
  );
}

export function unreadableNotes(counts: ReadonlyMap<string, number>): string[] {
  if (counts.size === 0) return [];
  const reasons = [...counts].sort(([a], [b]) => compareText(a, b)).map(([reason, count]) => `${reason} (${count})`);
  return [`Left out ${pluralize(sumBy(counts.values(), Number), "unreadable record")}: ${reasons.join("; ")}.`];
}

const ADVICE = {
  pointer:
    "hold a pointer in place of their messages, and the GenAI content table gave no rows for them. If the table " +
    "is protected, grant Privileged Monitoring Data Reader on the Application Insights resource. " +
    "With files, export that table too.",
  no_content:
    "have no readable request. Content capture seems to be off: turn it on in the agent, for most frameworks with " +
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, or ENABLE_SENSITIVE_DATA=true for Agent Framework.",
  truncated:
    "were truncated on the way. Older exporters cut an attribute at 8,192 characters, and the span tables keep about " +
    "64 KB. Upgrade the Azure Monitor exporter, and let Spotcheck read the GenAI content table.",
  too_large: "are past a size limit; docs/traces.md lists the limits.",
  agent_error: "ended in an error.",
  no_answer: "end without an answer, such as on a tool call or a hand-off.",
  malformed_tool_call: "hold a tool call with no name, or with arguments that are not JSON.",
};
type Cause = keyof typeof ADVICE;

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
      const cause = reason === "no_content" && interaction.withheld === "pointer" ? "pointer" : reason;
      if (cause) counts.set(cause, (counts.get(cause) ?? 0) + 1);
    },
    notes: () =>
      [...counts]
        .filter(([cause, count]) => cause === "pointer" || count >= total * NOTABLE_SHARE)
        .sort(([a, aCount], [b, bCount]) => bCount - aCount || compareText(a, b))
        .map(([cause, count]) => `${count} of ${total} interactions ${ADVICE[cause]}`),
  };
}
