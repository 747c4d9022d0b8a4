export type Part =
  | { type: "text"; text: string }
  | { type: "tool_call"; id?: string; name: string; arguments: unknown }
  | { type: "tool_result"; id?: string; result: unknown };

/** Tool results always sit in a `tool` message, whatever role their emitter gave them. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  parts: Part[];
}

export interface ToolDefinition {
  name: string;
  description?: string;
  /** A JSON Schema from the trace: untrusted. */
  parameters?: unknown;
}

/** One call of this turn, paired with its result. */
export interface ToolCall {
  name: string;
  arguments: unknown;
  result?: unknown;
  /** `unknown` where the trace holds neither a result nor a tool span. */
  outcome: "succeeded" | "failed" | "unknown";
}

/** Why Foundry, given only the trace id, could not read an interaction or would misread it. */
export type InlineReason = "content_not_on_agent_span" | "not_parts_form" | "earlier_turns" | "other_agents";

/** One agent in one trace: the unit that is counted, sampled and judged. Plain JSON, as plans store it. */
export interface Interaction {
  traceId: string;
  /** The agent's own `invoke_agent` spans. */
  spanIds: string[];
  agentName: string;
  agentId?: string;
  version?: string;
  conversationId?: string;
  responseId?: string;
  startedAt: number;
  itemCount: number;
  /** The instructions, the history and the last user message. */
  query: Message[];
  /** This turn's tool calls, results and answer. */
  response: Message[];
  /** The last user message; empty if there is none. */
  userText: string;
  /** The turn's closing text; empty if there is none. */
  answer: string;
  toolCalls: ToolCall[];
  toolDefinitions: ToolDefinition[];
  /** The agent's span ended in an error. */
  failed: boolean;
  /** What went wrong in reading the content. */
  damage?: "truncated" | "too_large" | "malformed_tool_call";
  /** The request or the answer is hidden: blanked by the emitter, or left in a content table that gave no row. */
  withheld?: "redacted" | "pointer";
  obstacle?: InlineReason;
}
