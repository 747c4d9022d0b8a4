import type { AgentMatch } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import { MAX_ID_CHARS, MAX_INTERACTION_BYTES, MAX_SPANS_PER_TRACE } from "./limits.ts";
import { AGENT_ID, agentNameOf, identityOf, matchesAgent } from "./match.ts";
import { plainTellingOf } from "./plain-telling.ts";
import { distinctSpans } from "./span-tree.ts";
import type { Span } from "./span.ts";
import { type Telling, tellingOf } from "./telling.ts";
import { requestIn } from "./turn.ts";
import { attributeText } from "./values.ts";

const ID = [AGENT_ID];
const VERSION = ["gen_ai.agent.version"];
const CONVERSATION_ID = ["gen_ai.conversation.id", "azure.ai.agentserver.conversation_id"];
const RESPONSE_ID = ["gen_ai.response.id", "azure.ai.agentserver.response_id"];
/** JSON takes at most this many bytes for a character. */
const WIDEST_ESCAPE = 6;

function firstId(spans: Span[], keys: string[]): string | undefined {
  for (const { attributes } of spans) {
    for (const key of keys) {
      const text = attributeText(attributes, key);
      if (text && text.length <= MAX_ID_CHARS) return text;
    }
  }
  return undefined;
}

const versionIn = (id: string): string | undefined =>
  id.length <= MAX_ID_CHARS ? /.:([^:]+)$/.exec(id)?.[1] : undefined;

function firstAgentName(agents: Span[]): string {
  for (const span of agents) {
    const name = agentNameOf(identityOf(span));
    if (name) return name;
  }
  return "";
}

/** Infinite where content may be in events, or parsed already. */
function charsIn(spans: Span[]): number {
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

/** Measures only those whose spans are large enough to leave any doubt. */
const isTooLarge = ({ query, response, toolDefinitions }: Telling, spans: Span[]): boolean =>
  charsIn(spans) * WIDEST_ESCAPE > MAX_INTERACTION_BYTES &&
  Buffer.byteLength(JSON.stringify([query, response, toolDefinitions])) > MAX_INTERACTION_BYTES;

function interactionOf(first: Span, agents: Span[], telling: Telling, tooLarge: boolean): Interaction {
  const { runs, spans, query } = telling;
  const agentId = firstId(agents, ID);
  return {
    traceId: first.traceId,
    spanIds: agents.map(({ spanId }) => spanId),
    agentName: firstAgentName(agents),
    agentId,
    version: firstId(agents, VERSION) ?? versionIn(agentId ?? identityOf(first).label),
    conversationId: firstId(spans, CONVERSATION_ID),
    responseId: firstId(runs.toReversed(), RESPONSE_ID) ?? firstId(spans.toReversed(), RESPONSE_ID),
    startedAt: first.startedAt,
    itemCount: agents.reduce((most, { itemCount }) => Math.max(most, itemCount), 1),
    query,
    response: telling.response,
    userText: requestIn(query),
    answer: telling.answer,
    toolCalls: telling.toolCalls,
    toolDefinitions: telling.toolDefinitions,
    failed: telling.failed,
    damage: tooLarge ? "too_large" : telling.damage,
    withheld: telling.withheld,
    obstacle: telling.obstacle,
  };
}

/**
 * The interaction of one agent in the spans of one trace, which may come in any order, repeated or incomplete.
 * Undefined if the agent has no span there.
 */
export function assemble(spans: Span[], match: AgentMatch): Interaction | undefined {
  const lone = spans.length === 1 ? spans[0] : undefined;
  const plain = lone && matchesAgent(lone, match) && plainTellingOf(lone);
  if (plain) return interactionOf(lone, spans, plain, isTooLarge(plain, spans));

  // Copies of a span may differ, and a source finds the trace by any one of them.
  const matching = new Set(spans.filter((span) => matchesAgent(span, match)).map(({ spanId }) => spanId));
  const whole = distinctSpans(spans);
  const agents = whole.filter(({ spanId }) => matching.has(spanId));
  const [first] = agents;
  if (!first) return undefined;
  const crowded = whole.length > MAX_SPANS_PER_TRACE;
  const telling = tellingOf(agents, crowded ? [first] : whole);
  return interactionOf(first, agents, telling, crowded || isTooLarge(telling, whole));
}
