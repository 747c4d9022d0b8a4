// What a convention is: a way to mark agents, model calls and tools other than OpenTelemetry's `gen_ai.*`.
import { isRecord, sumBy } from "../../util/collections.ts";
import { parseJson, type Span, toArray, toText, unquote } from "../span.ts";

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
  model?: unknown;
  inputTokens?: unknown;
  cachedTokens?: unknown;
  outputTokens?: unknown;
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
  /** The kinds whose span is named after its agent. */
  namedKinds?: string[];
  /** Translates a model call, a tool call or a retrieval. */
  translate(span: Span, kind: string): Translation | undefined;
  /** Translates a span that stands for an agent, if values.ts cannot read it. */
  translateAgent?(span: Span): Translation;
}

/** Stands for messages that were cut: the readers of content report JSON that ends early as truncated. */
export const TRUNCATED_JSON = '[{"role"';

/** Returns the object that a value is or holds as JSON, or else an empty one. */
export function toRecord(value: unknown): Record<string, unknown> {
  const parsed = typeof value === "string" ? parseJson(value) : value;
  return isRecord(parsed) ? parsed : {};
}

/** Reads a traced function's `{args, kwargs}`. Positional arguments have lost their names, and stay as they are. */
export function readNamedArguments(input: unknown): unknown {
  const call = toRecord(input);
  return (toArray(call.args).length === 0 ? (call.inputs ?? call.kwargs) : undefined) ?? input;
}

/** What Langfuse and MLflow record of a span: a kind, and the values that went in and came out. */
export interface TracedCall {
  name: string;
  kind: string;
  input: unknown;
  output: unknown;
  model: unknown;
  usage: unknown;
}

/** LangChain's handler for Langfuse lists each tool's definition as a message. */
const isDefinition = (message: unknown): boolean =>
  isRecord(message) && message.role === "tool" && isRecord(message.content) && !message.tool_call_id;

/** Langfuse takes cached and reasoning tokens out of `input` and `output`, into keys such as `input_cache_read`. */
function addUp(tokens: Record<string, unknown>, side: "input" | "output"): number | undefined {
  const keys = Object.keys(tokens).filter((key) => key.includes(side) && !/priority|cost/i.test(key));
  return side in tokens ? sumBy(keys, (key) => Number(tokens[key]) || 0) : undefined;
}

function translateModelCall({ input, output, model, usage }: TracedCall): Translation {
  const [request, tokens] = [parseJson(toText(input)), toRecord(usage)];
  const definitions = toArray(request).filter(isDefinition);
  const tools = toRecord(request).tools ?? definitions.map((message) => toRecord(message).content);
  return {
    operation: "chat",
    input: definitions.length > 0 ? toArray(request).filter((message) => !isDefinition(message)) : input,
    output,
    toolDefinitions: toArray(tools).length > 0 ? tools : undefined,
    model: unquote(model),
    inputTokens: tokens.input_tokens ?? tokens.prompt_tokens ?? addUp(tokens, "input"),
    cachedTokens:
      tokens.input_cache_read ??
      tokens.input_cached_tokens ??
      tokens.cache_read_input_tokens ??
      toRecord(tokens.prompt_tokens_details).cached_tokens,
    outputTokens: tokens.output_tokens ?? tokens.completion_tokens ?? addUp(tokens, "output"),
  };
}

export function translateCall(call: TracedCall): Translation | undefined {
  const kind = call.kind.toLowerCase();
  if (/^(generation|llm|chat_model)$/.test(kind)) return translateModelCall(call);
  if (kind === "retriever") return { operation: "retrieval" };
  // Model calls under these are not part of the conversation.
  if (/^(reranker|embedding|guardrail|evaluator)$/.test(kind)) return { operation: "embeddings" };
  if (kind !== "tool") return undefined;
  return {
    operation: "execute_tool",
    toolName: call.name,
    toolCallId: toRecord(call.output).tool_call_id,
    toolArguments: readNamedArguments(call.input),
    toolResult: toRecord(call.output).type === "tool" ? toRecord(call.output).content : unquote(call.output),
  };
}
