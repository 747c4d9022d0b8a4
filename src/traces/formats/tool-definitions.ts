import type { ToolDefinition } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { memoize } from "../../util/memoize.ts";
import type { Span, SpanEvent } from "../span.ts";
import { listOf, textOf } from "../values.ts";
import { listUnder } from "./flattened.ts";
import { ADK_REQUEST, adkPayload } from "./frameworks.ts";
import { decode, unwrapped } from "./side.ts";

export const TOOL_DEFINITIONS = "gen_ai.tool.definitions";

/** Flat, nested under `function`, or Gemini's list of declarations. */
function definitionsIn(tool: unknown): ToolDefinition[] {
  if (!isRecord(tool)) return [];
  const declarations = tool.function_declarations ?? tool.functionDeclarations;
  if (declarations) return listOf(declarations).flatMap(definitionsIn);
  const raw = isRecord(tool.function) ? tool.function : tool;
  const [name, description] = [textOf(raw.name), textOf(raw.description)];
  const parameters = unwrapped(raw.parameters ?? raw.parameters_json_schema ?? raw.input_schema ?? raw.inputSchema);
  return name ? [{ name, ...(description && { description }), ...(isRecord(parameters) && { parameters }) }] : [];
}

function readList(attribute: unknown): ToolDefinition[] {
  const decoded = decode(attribute);
  return decoded.gap ? [] : listOf(decoded.value).map(unwrapped).flatMap(definitionsIn);
}

// Every trace of an agent repeats the same few kilobytes, often more than its conversation.
const readText = memoize<ToolDefinition[]>(readList);

const definedOn = ({ attributes }: Span | SpanEvent): unknown => attributes.get(TOOL_DEFINITIONS);

export function toolDefinitionsOf(span: Span): ToolDefinition[] {
  const attribute = definedOn(span) || span.events.map(definedOn).find(Boolean);
  if (attribute) return typeof attribute === "string" ? readText(attribute) : readList(attribute);
  const request = adkPayload(span, ADK_REQUEST);
  if (typeof request !== "string" && isRecord(request.config)) return readList(request.config.tools);
  if (!span.attributes.has("llm.request.functions.0.name")) return [];
  return listUnder("llm.request.functions", span.attributes).flatMap(definitionsIn);
}
