// What a convention is: a way to mark agents, model calls and tools other than OpenTelemetry's `gen_ai.*`.
import { isRecord } from "../../util/collections.ts";
import { parseJson, type Span } from "../span.ts";

/** What a span records, in the terms of the GenAI convention. Each field becomes one of its attributes. */
export interface Translation {
  operation?: "chat" | "execute_tool" | "embeddings" | "retrieval";
  instructions?: unknown;
  /** A list of messages in any form that messages.ts reads. */
  input?: unknown;
  output?: unknown;
  toolDefinitions?: unknown;
  toolName?: unknown;
  toolCallId?: unknown;
  toolArguments?: unknown;
  toolResult?: unknown;
  conversationId?: unknown;
  /** Set if the span failed although its status does not say so. */
  errorType?: string;
}

export interface Convention {
  /** The attribute that says what kind of work a span is. */
  kindAttribute: string;
  /** Its values for an agent, a chain or a generation. */
  agentKinds: string[];
  /** The attributes that name such a span's agent. The first that is set counts. */
  nameAttributes: string[];
  /** Translates a model call or a tool call. */
  translate(span: Span, kind: string): Translation | undefined;
  /** Translates a span that stands for an agent. */
  translateAgent(span: Span, hasModelCalls: boolean): Translation;
}

/** Stands for messages that were cut: the readers of content report JSON that ends early as truncated. */
export const TRUNCATED_JSON = '[{"role"';

/** Returns the object that a value is or holds as JSON, or else an empty one. */
export function toRecord(value: unknown): Record<string, unknown> {
  const parsed = typeof value === "string" ? parseJson(value) : value;
  return isRecord(parsed) ? parsed : {};
}
