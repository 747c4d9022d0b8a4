// OpenInference, which Arize's instrumentations write for LangChain, LlamaIndex, CrewAI, OpenAI and others.
import type { Span } from "../span.ts";
import { type Convention, toRecord, type Translation, TRUNCATED_JSON } from "./convention.ts";
import { unflatten } from "./flattened.ts";
import { looksTruncated } from "./format.ts";
import { readValue } from "./values.ts";

type Raw = Record<string, unknown>;

function toMessage(fields: Raw): Raw {
  const list = (key: string): Raw[] => unflatten(`message.${key}`, Object.entries(fields));
  const parts = list("contents").map((part) => ({
    type: part["message_content.type"],
    text: part["message_content.text"],
  }));
  return {
    role: fields["message.role"],
    content: parts.length > 0 ? parts : fields["message.content"],
    tool_call_id: fields["message.tool_call_id"],
    tool_calls: list("tool_calls").map((call) => ({
      id: call["tool_call.id"],
      name: call["tool_call.function.name"],
      arguments: call["tool_call.function.arguments"],
    })),
  };
}

function readMessageList(prefix: string, { attributes }: Span): unknown {
  const list = unflatten(prefix, attributes);
  if (list.some((fields) => Object.values(fields).some(looksTruncated))) return TRUNCATED_JSON;
  return list.length > 0 ? list.map(toMessage) : undefined;
}

/** A call that lists no messages may still have its text, or the provider's request or response. */
function readValueIfSure(value: unknown, speaker: "user" | "assistant"): unknown {
  const content = readValue(value, speaker);
  if (content?.gap === "truncated") return TRUNCATED_JSON;
  return content?.isGuess && Object.keys(toRecord(value)).length > 0 ? undefined : content?.messages;
}

function translateModelCall(span: Span): Translation {
  const { attributes } = span;
  const tools = unflatten("llm.tools", attributes).map((tool) => tool["tool.json_schema"]);
  return {
    operation: "chat",
    input: readMessageList("llm.input_messages", span) ?? readValueIfSure(attributes.get("input.value"), "user"),
    output:
      readMessageList("llm.output_messages", span) ?? readValueIfSure(attributes.get("output.value"), "assistant"),
    toolDefinitions: tools.length > 0 ? tools : undefined,
    conversationId: attributes.get("session.id"),
  };
}

function translateTool({ name, attributes }: Span): Translation {
  const output = attributes.get("output.value");
  const message = toRecord(output);
  return {
    operation: "execute_tool",
    toolName: attributes.get("tool.name") ?? name,
    toolCallId: attributes.get("tool.id") ?? toRecord(attributes.get("metadata")).lc_tool_call_id,
    toolArguments: attributes.get("input.value"),
    toolResult: message.type === "tool" ? toRecord(message.data).content : output,
  };
}

export const openInference: Convention = {
  kindAttribute: "openinference.span.kind",
  agentKinds: ["AGENT", "CHAIN"],
  nameAttributes: ["agent.name"],
  translate(span, kind) {
    if (kind === "LLM") return translateModelCall(span);
    if (kind === "TOOL") return translateTool(span);
    if (kind === "RETRIEVER") return { operation: "retrieval" };
    // Model calls under these are not part of the conversation.
    return /^(RERANKER|EMBEDDING|GUARDRAIL|EVALUATOR)$/.test(kind) ? { operation: "embeddings" } : undefined;
  },
  translateAgent: ({ attributes }) => ({ conversationId: attributes.get("session.id") }),
};
