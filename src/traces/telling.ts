import type { Interaction, ToolDefinition } from "../model/interaction.ts";
import { conversationOf } from "./conversation.ts";
import { messagesFrom, textIn } from "./formats/messages.ts";
import { toolDefinitionsOf } from "./formats/tool-definitions.ts";
import { errorOf, toolRunOf } from "./formats/tool-run.ts";
import { isAgentSpan } from "./match.ts";
import { obstacleOf } from "./obstacle.ts";
import { type Owned, ownedBy } from "./ownership.ts";
import type { Span } from "./span.ts";
import { toolWorkOf } from "./tool-calls.ts";
import { closingOf } from "./turn.ts";

/** What a trace tells of an agent's last turn, and the spans that are the agent's. */
export interface Telling
  extends
    Pick<Owned, "runs" | "spans">,
    Pick<Interaction, "query" | "response" | "answer" | "toolCalls" | "toolDefinitions">,
    Pick<Interaction, "failed" | "damage" | "withheld" | "obstacle"> {}

/** A host or an orchestrator does no work of its own: its conversation is that of the agents within it. */
function ownedOrWrapped(agentSpans: Set<Span>, trace: Span[]): Owned {
  const owned = ownedBy(agentSpans, trace);
  const idle = owned.tools.length === 0 && owned.accounts.every((account) => account.length === 0);
  return idle ? ownedBy(agentSpans, trace, true) : owned;
}

function definitionsOf(spans: Span[]): ToolDefinition[] {
  const lists = [...new Set(spans.map(toolDefinitionsOf))].filter((list) => list.length > 0);
  if (lists.length <= 1) return lists[0] ?? [];
  const byName = new Map<string, ToolDefinition>();
  for (const tool of lists.flat()) if (!byName.get(tool.name)?.parameters) byName.set(tool.name, tool);
  return [...byName.values()];
}

/** Pieces the turn together from the agent's spans and all that lies under them. */
export function tellingOf(agents: Span[], trace: Span[]): Telling {
  const agentSpans = new Set(agents);
  const owned = ownedOrWrapped(agentSpans, trace);
  const conversation = conversationOf(owned.accounts);
  const toolDefinitions = definitionsOf(owned.spans);
  const toolSpans = owned.tools
    .filter(({ startedAt }) => startedAt >= conversation.since)
    .sort((a, b) => a.startedAt - b.startedAt);
  const takesJson = new Set(toolDefinitions.filter(({ parameters }) => parameters).map(({ name }) => name));
  const work = toolWorkOf(conversation.steps, toolSpans.map(toolRunOf), takesJson);

  const { query, gap } = conversation;
  const answer = textIn(closingOf(work.steps));
  // An error that a retry or an outer span made good is not one that the user suffered.
  const deciding = answer ? owned.runs.slice(-1) : owned.spans.filter(isAgentSpan);
  const workDamage = work.cut ? "truncated" : work.malformed ? "malformed_tool_call" : undefined;
  return {
    runs: owned.runs,
    spans: owned.spans,
    query,
    response: messagesFrom(work.steps, "assistant"),
    answer,
    toolCalls: work.calls,
    toolDefinitions,
    failed: deciding.some(errorOf),
    damage: gap === "too_large" || gap === "truncated" ? gap : workDamage,
    withheld: gap === "pointer" || gap === "redacted" ? gap : undefined,
    obstacle: obstacleOf({ trace, agentSpans, owned, conversation, work, toolDefinitions }),
  };
}
