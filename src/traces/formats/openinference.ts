// OpenInference, which Arize's instrumentations write for LangChain, LlamaIndex, CrewAI, OpenAI and others.
import { isRecord } from "../../util/collections.ts";
import { getText, parseJson, type Span, toArray, toText } from "../span.ts";
import { type Convention, toRecord, type Translation, TRUNCATED_JSON } from "./convention.ts";
import { unflatten } from "./flattened.ts";
import { looksTruncated } from "./format.ts";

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

/** LangChain writes a message as `{type, data}`. */
const fromLangChain = (message: unknown): unknown =>
  isRecord(message) && isRecord(message.data) ? { ...message.data, role: message.type, type: undefined } : message;

const TEXT_KEYS = {
  user: ["input", "question", "query", "task", "prompt"],
  assistant: ["output", "answer", "response", "result", "text"],
};

/** A chain's value is text, a graph's state, or any JSON. What is not clearly a message is left to the model calls. */
function readValue(value: unknown, role: "user" | "assistant"): unknown {
  if (looksTruncated(value)) return TRUNCATED_JSON;
  const parsed = typeof value === "string" && /^\s*[[{"]/.test(value) ? (parseJson(value) ?? value) : value;
  if (isRecord(parsed) && toArray(parsed.messages).every(isRecord) && Array.isArray(parsed.messages)) {
    return parsed.messages.map(fromLangChain).filter((message) => toRecord(message).role);
  }
  const text = isRecord(parsed) ? TEXT_KEYS[role].map((key) => parsed[key]).find(Boolean) : parsed;
  return typeof text === "string" && text ? [{ role, content: text }] : undefined;
}

/** With no model call to go by, whatever a chain returned is its answer: a message, or structured output. */
function readReturned(value: unknown): unknown {
  const fields = toRecord(value);
  const message = fromLangChain(fields);
  if (toRecord(message).role) return [message];
  return Object.keys(fields).length > 0 ? [{ role: "assistant", content: toText(value) }] : undefined;
}

function translateModelCall(span: Span): Translation {
  const { attributes } = span;
  const tools = unflatten("llm.tools", attributes).map((tool) => tool["tool.json_schema"]);
  return {
    operation: "chat",
    input: readMessageList("llm.input_messages", span) ?? readValue(attributes.get("input.value"), "user"),
    output:
      readMessageList("llm.output_messages", span) ??
      readValue(attributes.get("output.value"), "assistant") ??
      toRecord(attributes.get("output.value")).choices,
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
    // Model calls under these are not part of the conversation.
    return /^(RETRIEVER|RERANKER|EMBEDDING|GUARDRAIL|EVALUATOR)$/.test(kind) ? { operation: "retrieval" } : undefined;
  },
  translateAgent({ attributes }, hasModelCalls) {
    const returned = attributes.get("output.value");
    const output = readValue(returned, "assistant") ?? (hasModelCalls ? undefined : readReturned(returned));
    // A graph's final state holds the whole thread, where its input has only the new message.
    const isThread = toArray(output).some((message) => /^(human|user)$/.test(toText(toRecord(message).role)));
    return {
      input: isThread ? undefined : readValue(attributes.get("input.value"), "user"),
      output,
      conversationId: getText(attributes, "session.id"),
    };
  },
};
