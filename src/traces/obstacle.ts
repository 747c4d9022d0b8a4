import type { InlineReason, Message, ToolDefinition } from "../model/interaction.ts";
import type { Conversation } from "./conversation.ts";
import { TOOL_DEFINITIONS } from "./formats/tool-definitions.ts";
import { isAgentSpan } from "./match.ts";
import type { Owned } from "./ownership.ts";
import type { Span } from "./span.ts";
import type { ToolWork } from "./tool-calls.ts";

interface Reading {
  trace: Span[];
  agentSpans: Set<Span>;
  owned: Owned;
  conversation: Conversation;
  work: ToolWork;
  toolDefinitions: ToolDefinition[];
}

export const isEarlierTurn = ({ role }: Message): boolean => role === "assistant" || role === "tool";

/**
 * Foundry reads every `invoke_agent` span of a trace and nothing else, takes only the `parts` form, and counts the
 * input's assistant and tool messages as part of the response.
 */
export function obstacleOf(reading: Reading): InlineReason | undefined {
  const { trace, agentSpans, owned, conversation, work, toolDefinitions } = reading;
  const exchanges = [...owned.accounts[0], ...owned.accounts[1]].filter(({ span }) => agentSpans.has(span));
  const definedElsewhere =
    work.calls.length > 0 &&
    toolDefinitions.length > 0 &&
    !exchanges.some(({ span }) => span.attributes.has(TOOL_DEFINITIONS));
  if (
    exchanges.length < agentSpans.size ||
    exchanges.some(({ input, output, elsewhere }) => elsewhere || input.gap || output.gap) ||
    conversation.sources.some((turn) => turn.exchanges.some(({ span }) => !agentSpans.has(span))) ||
    work.added ||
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
  if (conversation.query.some(isEarlierTurn) || conversation.since > -Infinity) return "earlier_turns";
  if (isFragment) return exchanges.length > 1 ? "earlier_turns" : "content_not_on_agent_span";
  return trace.some((span) => !agentSpans.has(span) && isAgentSpan(span)) ? "other_agents" : undefined;
}
