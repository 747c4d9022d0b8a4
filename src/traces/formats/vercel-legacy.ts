// The Vercel AI SDK's own telemetry: `experimental_telemetry` up to version 6, and `LegacyOpenTelemetry` after it.
import { type Attributes, getText, toArray } from "../span.ts";
import { type Convention, toRecord, TRUNCATED_JSON } from "./convention.ts";
import { decodeJson, looksTruncated } from "./format.ts";

/** Reads a list of messages, or a generation's `{system, prompt}` or `{system, messages}`. */
function readPrompt(attribute: unknown): unknown {
  const decoded = decodeJson(attribute);
  if (decoded.gap) return attribute;
  if (Array.isArray(decoded.value)) return decoded.value;
  const { system, prompt, messages = prompt } = toRecord(decoded.value);
  const instructions = typeof system === "string" ? [{ role: "system", content: system }] : [system ?? []].flat();
  const rest = typeof messages === "string" ? [{ role: "user", content: messages }] : toArray(messages);
  return [...instructions, ...rest];
}

/** Before version 3.4 the keys began with `ai.result`. */
const getResponse = (attributes: Attributes, field: string): string | undefined =>
  getText(attributes, `ai.response.${field}`) ?? getText(attributes, `ai.result.${field}`);

function readResponse(attributes: Attributes, toolCalls?: string): unknown {
  const content = getResponse(attributes, "text") ?? getResponse(attributes, "object");
  if (looksTruncated(content) || looksTruncated(toolCalls)) return TRUNCATED_JSON;
  const calls = decodeJson(toolCalls);
  return (content ?? toolCalls) && [{ role: "assistant", content, tool_calls: calls.gap ? [] : calls.value }];
}

export const vercelLegacy: Convention = {
  kindAttribute: "ai.operationId",
  agentKinds: ["ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject"],
  nameAttributes: ["ai.telemetry.functionId"],
  translate({ attributes }, kind) {
    if (kind === "ai.toolCall") {
      return {
        operation: "execute_tool",
        toolName: attributes.get("ai.toolCall.name"),
        toolCallId: attributes.get("ai.toolCall.id"),
        toolArguments: attributes.get("ai.toolCall.args"),
        toolResult: attributes.get("ai.toolCall.result"),
      };
    }
    if (!/\.do(Generate|Stream)$/.test(kind)) return undefined;
    return {
      operation: "chat",
      input: readPrompt(attributes.get("ai.prompt.messages")),
      output: readResponse(attributes, getResponse(attributes, "toolCalls")),
      toolDefinitions: attributes.get("ai.prompt.tools"),
    };
  },
  translateAgent({ attributes }) {
    // A generation lists the calls of its last step or of all its steps, so they count only if it ended on them.
    const finishReason = getResponse(attributes, "finishReason");
    const endedOnCalls = finishReason === "tool-calls";
    return {
      // A stream that breaks throws nothing. The convention's `error` is no such sign: emitters use it as a default.
      errorType: finishReason === "error" ? "error" : undefined,
      input: readPrompt(attributes.get("ai.prompt")),
      output: readResponse(attributes, endedOnCalls ? getResponse(attributes, "toolCalls") : undefined),
      conversationId:
        attributes.get("ai.telemetry.metadata.sessionId") ?? attributes.get("ai.settings.context.sessionId"),
    };
  },
};
