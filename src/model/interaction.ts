import type { Dimensions } from "./dimensions.ts";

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
  /** This JSON Schema comes from the trace, so it is untrusted. */
  parameters?: unknown;
}

/** One call of this turn, paired with its result. */
export interface ToolCall {
  name: string;
  arguments: unknown;
  result?: unknown;
  /** The outcome is `unknown` if the trace holds neither a result nor a tool span. */
  outcome: "succeeded" | "failed" | "unknown";
}

/** Why Foundry, given only the trace id, could not read an interaction or would misread it. */
export type InlineReason =
  "content_not_on_agent_span" | "not_parts_form" | "earlier_turns" | "other_agents" | "shared_trace";

/** One request to one agent: what is counted, sampled and judged. Plans store it as JSON, so its keys must not change. */
export interface Interaction {
  traceId: string;
  /** Set on each request after the first, if several share the trace. `interactionKey` reads it. */
  key?: string;
  /** Set if this is a whole conversation. `query` then holds every turn but the last one's response. */
  traceIds?: string[];
  /** A conversation's turns, for the checks. A pick does not carry them. */
  turns?: Interaction[];
  /** The agent's own `invoke_agent` spans. */
  spanIds: string[];
  agentName: string;
  agentId?: string;
  version?: string;
  conversationId?: string;
  /**
   * The other conversations that it is part of, such as that of the agent that called this one. A pick carries
   * `otherConversationHashes` in their place, by which `erase` finds it.
   */
  otherConversationIds?: string[];
  otherConversationHashes?: string[];
  responseId?: string;
  /**
   * The end user's ids: one who signs in has an anonymous id too. A pick carries `userHashes` in their place, so that no
   * id itself is stored.
   */
  userIds?: string[];
  userHashes?: string[];
  /** Set on an attempt of `replay`: the pick that its case was made from, and the tool at which it diverged. */
  replay?: { of?: string; diverged?: string };
  /** Its text was removed by `erase`. */
  erased?: true;
  startedAt: number;
  /** From the start of the agent's first span to the end of its last. */
  latencyMs?: number;
  /** The tokens of the agent's own model calls. Absent if the trace records none. */
  usage?: { inputTokens: number; outputTokens: number };
  /** What those tokens cost. Absent unless `prices` lists every model that used any. */
  cost?: number;
  /** The built-in dimensions and the user's own. Absent from what the first release stored. */
  dimensions?: Dimensions;
  /** How many interactions this one stands for, after Application Insights' own sampling. */
  itemCount: number;
  /** The instructions, the history and the last user message. */
  query: Message[];
  /** This turn's tool calls, results and answer. */
  response: Message[];
  /** The text of the last user message, or empty if there is none. A whole conversation has that of all of them. */
  userText: string;
  /** The text after the turn's last tool call or result, or empty if there is none. */
  answer: string;
  toolCalls: ToolCall[];
  toolDefinitions: ToolDefinition[];
  /**
   * What the model was given to answer from besides its messages: each retrieved passage, and then what else the app
   * added to the prompt. Absent if there is none, and never empty.
   */
  context?: string[];
  /** The model saw earlier turns that `query` lacks. Where only another trace shows that, it is set only if a check needs it. */
  lacksHistory?: true;
  /** The reference answer, which a dataset's row or a replayed case may have. */
  expected?: string;
  /** The agent's span ended in an error. */
  failed: boolean;
  /** The type of that error, if the span names one. */
  exception?: string;
  /**
   * Set if the content was cut on the way, is past a size limit, holds a tool call that cannot be parsed, or
   * is a conversation whose turns were `sampled`.
   */
  damage?: "truncated" | "too_large" | "malformed_tool_call" | "sampled";
  /**
   * Set if the request or the answer is hidden. The emitter blanked it (`redacted`), recorded no output at all
   * (`no_output`), wrote it in an `unknown_form`, or left a `pointer` to the GenAI content table, which returned no row.
   */
  withheld?: "redacted" | "pointer" | "no_output" | "unknown_form";
  /** The inline reason. If it is set, Foundry must be sent the conversation itself and not just the trace id. */
  obstacle?: InlineReason;
}

/** Like `[image]`, these stand in `context` for a retrieval that has no text. */
export const NOTHING_RETRIEVED = "[The retrieval found nothing]";
export const RETRIEVAL_NOT_RECORDED = "[The trace does not record what was retrieved]";

export const joinContext = (context: string[]): string => context.join("\n\n");

/** The context as a system message, for a reader that takes only messages. It is empty if there is no context. */
export const toContextMessages = (context: string[] | undefined): Message[] =>
  context ? [{ role: "system", parts: [{ type: "text", text: `Retrieved context:\n${joinContext(context)}` }] }] : [];

/** The start of a conversation that gives no time. It is fixed, so that the same file is always the same run. */
export const NO_TIME = Date.UTC(2000, 0);

/** What tells an interaction from an agent's others: its trace id, unless an earlier request has the same. */
export const interactionKey = ({ key, traceId }: { key?: string; traceId: string }): string => key ?? traceId;

export const makeRequestKey = (traceId: string, spanId: string): string => `${traceId}#${encodeURIComponent(spanId)}`;

/** The trace ids under which to look for a key. A trace id from a file may itself hold a `#`. */
export const listTraceIds = (key: string): string[] => [...new Set([key, key.replace(/#[^#]*$/, "")])];
