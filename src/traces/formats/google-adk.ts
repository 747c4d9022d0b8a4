// Google ADK keeps Gemini's request and response on its `call_llm` spans.
import { isRecord } from "../../util/collections.ts";
import type { Span } from "../span.ts";
import { type ContentGap, decodeJson, type Format, missingContent, readContent, readToolList } from "./format.ts";

const REQUEST = "gcp.vertex.agent.llm_request";
const RESPONSE = "gcp.vertex.agent.llm_response";

/** The tool name of the span that ADK adds after parallel calls, each of which has its own span too. */
export const MERGED_TOOLS = "(merged tools)";

function readPayload(span: Span, key: string): Record<string, unknown> | ContentGap {
  const attribute = span.attributes.get(key);
  if (!attribute) return {};
  const decoded = decodeJson(attribute);
  return decoded.gap ?? (isRecord(decoded.value) ? decoded.value : {});
}

export const googleAdk: Format = {
  readContent(span) {
    const request = readPayload(span, REQUEST);
    const response = readPayload(span, RESPONSE);
    const output = typeof response === "string" ? missingContent(response) : readContent(response.content, "assistant");
    if (typeof request === "string") return { input: missingContent(request), output };
    const instruction = isRecord(request.config) ? request.config.system_instruction : undefined;
    const content = isRecord(instruction) ? instruction.parts : instruction;
    return {
      instructions: readContent([{ role: "system", content }], "system"),
      input: readContent(request.contents, "user"),
      output,
    };
  },
  readToolDefinitions(span) {
    const request = readPayload(span, REQUEST);
    return typeof request !== "string" && isRecord(request.config) ? readToolList(request.config.tools) : undefined;
  },
  readToolCall({ attributes }) {
    const args = attributes.get("gcp.vertex.agent.tool_call_args");
    const result = attributes.get("gcp.vertex.agent.tool_response");
    // With content capture off, ADK writes this for both.
    return args === "{}" && result === "{}" ? { arguments: undefined, result: undefined } : { arguments: args, result };
  },
};
