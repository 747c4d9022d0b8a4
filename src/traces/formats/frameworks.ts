// Frameworks that keep the conversation under keys of their own.
import { isRecord } from "../../util/collections.ts";
import type { Span } from "../span.ts";
import { attributeText } from "../values.ts";
import { decode, type Gap, lost, sideOf, type Sides, spokenBy } from "./side.ts";

export const ADK_REQUEST = "gcp.vertex.agent.llm_request";
const ADK_RESPONSE = "gcp.vertex.agent.llm_response";

export function adkPayload(span: Span, key: string): Record<string, unknown> | Gap {
  const attribute = span.attributes.get(key);
  if (!attribute) return {};
  const decoded = decode(attribute);
  return decoded.gap ?? (isRecord(decoded.value) ? decoded.value : {});
}

/** Google ADK: Gemini's request and response, on `call_llm` spans. */
export function readAdk(span: Span): Sides {
  const request = adkPayload(span, ADK_REQUEST);
  const response = adkPayload(span, ADK_RESPONSE);
  const output = typeof response === "string" ? lost(response) : sideOf(response.content, "assistant");
  if (typeof request === "string") return { input: lost(request), output };
  const instruction = isRecord(request.config) ? request.config.system_instruction : undefined;
  const content = isRecord(instruction) ? instruction.parts : instruction;
  return {
    instructions: sideOf([{ role: "system", content }], "system"),
    input: sideOf(request.contents, "user"),
    output,
  };
}

export function readPydanticAi({ attributes }: Span): Sides {
  return {
    input: sideOf(attributes.get("pydantic_ai.all_messages"), "user"),
    output: spokenBy("assistant", attributeText(attributes, "final_result")),
  };
}

/** Semantic Kernel before 1.38. */
export function readSemanticKernel({ attributes }: Span): Sides {
  return {
    input: sideOf(attributes.get("gen_ai.agent.invocation_input"), "user"),
    output: sideOf(attributes.get("gen_ai.agent.invocation_output"), "assistant"),
  };
}
