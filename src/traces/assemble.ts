// Assembles one agent's interaction from the spans of a trace. `assemble` is the entry point. It finds the agent's
// spans (span-tree.ts), reads their messages (formats/), merges them into a turn (conversation.ts) and joins its tool
// calls.
import type { AgentMatch } from "../config/agent.ts";
import type { InlineReason, Interaction, Message, ToolDefinition } from "../model/interaction.ts";
import { type Conversation, getClosingText, getUserText, mergeLevels } from "./conversation.ts";
import { TOOL_DEFINITIONS } from "./formats/gen-ai.ts";
import { getErrorType, readToolDefinitions, readToolSpan } from "./formats/index.ts";
import { groupIntoMessages, joinText } from "./formats/messages.ts";
import { AGENT_ID, getAgentIdentity, getAgentName, isAgentSpan, matchesAgent } from "./match.ts";
import { dedupeSpans, findOwnedSpans, type OwnedSpans } from "./span-tree.ts";
import { getText, MAX_ID_CHARS, MAX_INTERACTION_BYTES, MAX_SPANS_PER_TRACE, type Span } from "./span.ts";
import { joinToolCalls, type ToolActivity } from "./tool-calls.ts";

const ID = [AGENT_ID];
const VERSION = ["gen_ai.agent.version"];
const CONVERSATION_ID = ["gen_ai.conversation.id", "azure.ai.agentserver.conversation_id"];
const RESPONSE_ID = ["gen_ai.response.id", "azure.ai.agentserver.response_id"];
/** JSON takes at most this many bytes for a character. */
const MAX_BYTES_PER_CHAR = 6;

function findFirstId(spans: Span[], keys: string[]): string | undefined {
  for (const { attributes } of spans) {
    for (const key of keys) {
      const text = getText(attributes, key);
      if (text && text.length <= MAX_ID_CHARS) return text;
    }
  }
  return undefined;
}

const parseVersion = (id: string): string | undefined =>
  id.length <= MAX_ID_CHARS ? /.:([^:]+)$/.exec(id)?.[1] : undefined;

function findAgentName(agents: Span[]): string {
  for (const span of agents) {
    const name = getAgentName(getAgentIdentity(span));
    if (name) return name;
  }
  return "";
}

/** Counts the attribute text of the spans. Returns Infinity if content may be in events or already parsed. */
function countChars(spans: Span[]): number {
  let chars = 0;
  for (const { attributes, events } of spans) {
    if (events.length > 0) return Infinity;
    for (const value of attributes.values()) {
      if (typeof value === "object") return Infinity;
      if (typeof value === "string") chars += value.length;
    }
  }
  return chars;
}

/** Serialising is slow, so a turn is measured only if its spans are large enough that it could be past the limit. */
const isTooLarge = ({ query, response, toolDefinitions }: ExtractedTurn, spans: Span[]): boolean =>
  countChars(spans) * MAX_BYTES_PER_CHAR > MAX_INTERACTION_BYTES &&
  Buffer.byteLength(JSON.stringify([query, response, toolDefinitions])) > MAX_INTERACTION_BYTES;

function buildInteraction(first: Span, agents: Span[], turn: ExtractedTurn, tooLarge: boolean): Interaction {
  const { runs, spans, query } = turn;
  const agentId = findFirstId(agents, ID);
  return {
    traceId: first.traceId,
    spanIds: agents.map(({ spanId }) => spanId),
    agentName: findAgentName(agents),
    agentId,
    version: findFirstId(agents, VERSION) ?? parseVersion(agentId ?? getAgentIdentity(first).label),
    conversationId: findFirstId(spans, CONVERSATION_ID),
    responseId: findFirstId(runs.toReversed(), RESPONSE_ID) ?? findFirstId(spans.toReversed(), RESPONSE_ID),
    startedAt: first.startedAt,
    itemCount: agents.reduce((most, { itemCount }) => Math.max(most, itemCount), 1),
    query,
    response: turn.response,
    userText: getUserText(query),
    answer: turn.answer,
    toolCalls: turn.toolCalls,
    toolDefinitions: turn.toolDefinitions,
    failed: turn.failed,
    damage: tooLarge ? "too_large" : turn.damage,
    withheld: turn.withheld,
    obstacle: turn.obstacle,
  };
}

/**
 * Builds an agent's interaction from the spans of one trace, which may be unordered, repeated or incomplete. Returns
 * undefined if the agent has no span there.
 */
export function assemble(spans: Span[], match: AgentMatch): Interaction | undefined {
  // Copies of a span may differ, and a source finds the trace by any of them, so we match before merging.
  const matching = new Set(spans.filter((span) => matchesAgent(span, match)).map(({ spanId }) => spanId));
  const distinct = dedupeSpans(spans);
  const agents = distinct.filter(({ spanId }) => matching.has(spanId));
  const [first] = agents;
  if (!first) return undefined;
  const tooManySpans = distinct.length > MAX_SPANS_PER_TRACE;
  const turn = extractTurn(agents, tooManySpans ? [first] : distinct);
  return buildInteraction(first, agents, turn, tooManySpans || isTooLarge(turn, distinct));
}

/** An agent's last turn as its trace records it, and the spans that belong to the agent. */
export interface ExtractedTurn
  extends
    Pick<OwnedSpans, "runs" | "spans">,
    Pick<Interaction, "query" | "response" | "answer" | "toolCalls" | "toolDefinitions">,
    Pick<Interaction, "failed" | "damage" | "withheld" | "obstacle"> {}

/** A host or an orchestrator has no content or tools of its own, so it takes those of the agents inside it. */
function findOwnedOrWrappedSpans(agentSpans: Set<Span>, trace: Span[]): OwnedSpans {
  const owned = findOwnedSpans(agentSpans, trace);
  const idle = owned.tools.length === 0 && owned.levels.every((level) => level.length === 0);
  return idle ? findOwnedSpans(agentSpans, trace, true) : owned;
}

function mergeToolDefinitions(spans: Span[]): ToolDefinition[] {
  const lists = [...new Set(spans.map(readToolDefinitions))].filter((list) => list.length > 0);
  if (lists.length <= 1) return lists[0] ?? [];
  const byName = new Map<string, ToolDefinition>();
  for (const tool of lists.flat()) if (!byName.get(tool.name)?.parameters) byName.set(tool.name, tool);
  return [...byName.values()];
}

/** Extracts the turn from the agent's spans and everything under them. */
export function extractTurn(agents: Span[], trace: Span[]): ExtractedTurn {
  const agentSpans = new Set(agents);
  const owned = findOwnedOrWrappedSpans(agentSpans, trace);
  const conversation = mergeLevels(owned.levels);
  const toolDefinitions = mergeToolDefinitions(owned.spans);
  const toolSpans = owned.tools
    .filter(({ startedAt }) => startedAt >= conversation.since)
    .sort((a, b) => a.startedAt - b.startedAt);
  const takesJson = new Set(toolDefinitions.filter(({ parameters }) => parameters).map(({ name }) => name));
  const activity = joinToolCalls(conversation.steps, toolSpans.map(readToolSpan), takesJson);

  const { query, gap } = conversation;
  const answer = joinText(getClosingText(activity.steps));
  // If there is an answer, only the last outermost span counts: the user never saw an error that a retry recovered
  // from.
  const deciding = answer ? owned.runs.slice(-1) : owned.spans.filter(isAgentSpan);
  const toolDamage = activity.truncated ? "truncated" : activity.malformed ? "malformed_tool_call" : undefined;
  return {
    runs: owned.runs,
    spans: owned.spans,
    query,
    response: groupIntoMessages(activity.steps, "assistant"),
    answer,
    toolCalls: activity.calls,
    toolDefinitions,
    failed: deciding.some(getErrorType),
    damage: gap === "too_large" || gap === "truncated" ? gap : toolDamage,
    withheld: gap === "pointer" || gap === "redacted" ? gap : undefined,
    obstacle: findInlineReason({ trace, agentSpans, owned, conversation, activity, toolDefinitions }),
  };
}

interface TurnEvidence {
  trace: Span[];
  agentSpans: Set<Span>;
  owned: OwnedSpans;
  conversation: Conversation;
  activity: ToolActivity;
  toolDefinitions: ToolDefinition[];
}

export const isFromEarlierTurn = ({ role }: Message): boolean => role === "assistant" || role === "tool";

/**
 * Returns why Foundry could not judge this turn from its trace id alone. Foundry reads every `invoke_agent` span of a
 * trace and nothing else, accepts only the `parts` form, and treats assistant and tool messages in the input as
 * response.
 */
export function findInlineReason(evidence: TurnEvidence): InlineReason | undefined {
  const { trace, agentSpans, owned, conversation, activity, toolDefinitions } = evidence;
  const exchanges = [...owned.levels[0], ...owned.levels[1]].filter(({ span }) => agentSpans.has(span));
  const definedElsewhere =
    activity.calls.length > 0 &&
    toolDefinitions.length > 0 &&
    !exchanges.some(({ span }) => span.attributes.has(TOOL_DEFINITIONS));
  if (
    exchanges.length < agentSpans.size ||
    exchanges.some(({ input, output, nonStandard }) => nonStandard || input.gap || output.gap) ||
    conversation.sources.some((turn) => turn.exchanges.some(({ span }) => !agentSpans.has(span))) ||
    activity.addedFromSpans ||
    definedElsewhere
  ) {
    return "content_not_on_agent_span";
  }
  if (exchanges.some(({ input, output }) => input.partsForm === false || output.partsForm === false)) {
    return "not_parts_form";
  }
  const isFragment = exchanges.some(
    ({ input, output }) =>
      !input.messages.some(({ role }) => role === "user") ||
      output.messages.some(({ role }) => role === "user") ||
      output.messages.at(-1)?.parts.at(-1)?.type !== "text",
  );
  if (conversation.query.some(isFromEarlierTurn) || conversation.since > -Infinity) return "earlier_turns";
  if (isFragment) return exchanges.length > 1 ? "earlier_turns" : "content_not_on_agent_span";
  return trace.some((span) => !agentSpans.has(span) && isAgentSpan(span)) ? "other_agents" : undefined;
}
