import { type Exchange, exchangeOf } from "./formats/exchange.ts";
import { agentNameOf, identityOf, isAgentSpan, OPERATION } from "./match.ts";
import { walkDown } from "./span-tree.ts";
import type { Span } from "./span.ts";
import { attributeText } from "./values.ts";

/** The spans of one agent in a trace, by what they tell. */
export interface Owned {
  /** Its agent spans that lie under none of its others. */
  runs: Span[];
  /** Its agent spans, then the rest, tools aside. */
  spans: Span[];
  tools: Span[];
  /**
   * Four accounts of the same turn, the most authoritative first: the outermost agent spans with content, agent spans
   * within those (a service's under a client's), the outermost model calls, and model calls within those.
   */
  accounts: [Exchange[], Exchange[], Exchange[], Exchange[]];
}

interface Place {
  agent: string;
  withinAgentContent: boolean;
  withinModelContent: boolean;
  /** Under a tool or another agent, whose model calls are not this agent's conversation. */
  foreign?: boolean;
}

const leaving = (place: Place): Place => ({ ...place, withinModelContent: true, foreign: true });

const NO_CONVERSATION = /^(embeddings|create_agent|retrieval)$/;

function isToolSpan({ name, attributes }: Span): boolean {
  const operation = attributeText(attributes, OPERATION);
  return operation
    ? operation === "execute_tool"
    : name.startsWith("execute_tool ") || attributes.has("gen_ai.tool.name");
}

/** A gateway may call `helm_agent` "helm-agent". */
const looseName = (span: Span): string =>
  agentNameOf(identityOf(span))
    .toLowerCase()
    .replace(/[\s_.-]/g, "");

/**
 * Walks down from the agent's spans. What lies under a tool is left out, and so is another agent unless
 * `throughAgents` is set.
 */
export function ownedBy(agentSpans: Set<Span>, trace: Span[], throughAgents = false): Owned {
  const owned: Owned = { runs: [], spans: [], tools: [], accounts: [[], [], [], []] };
  const others: Span[] = [];

  function visitAgent(span: Span, above: Place | undefined): Place | undefined {
    const agent = looseName(span);
    const isAlias = above && !above.foreign && (throughAgents || !agent || agent === above.agent);
    if (!agentSpans.has(span) && !isAlias) return above && leaving(above);
    if (!above) owned.runs.push(span);
    owned.spans.push(span);
    const exchange = exchangeOf(span);
    if (exchange) owned.accounts[above?.withinAgentContent ? 1 : 0].push(exchange);
    return {
      agent: agent || (above?.agent ?? ""),
      withinAgentContent: !!exchange || !!above?.withinAgentContent,
      withinModelContent: !!above?.withinModelContent,
    };
  }

  function visitOther(span: Span, above: Place): Place {
    if (above.foreign) return above;
    if (isToolSpan(span)) {
      owned.tools.push(span);
      return leaving(above);
    }
    if (NO_CONVERSATION.test(attributeText(span.attributes, OPERATION) ?? "")) return leaving(above);
    others.push(span);
    const exchange = exchangeOf(span);
    if (!exchange) return above;
    owned.accounts[above.withinModelContent ? 3 : 2].push(exchange);
    return { ...above, withinModelContent: true };
  }

  walkDown<Place | undefined>(trace, (span, above) =>
    isAgentSpan(span) ? visitAgent(span, above) : above && visitOther(span, above),
  );
  const byEnd = (a: Span, b: Span): number => a.endedAt - b.endedAt;
  owned.runs.sort(byEnd);
  owned.spans = owned.spans.concat(others.sort(byEnd));
  return owned;
}
