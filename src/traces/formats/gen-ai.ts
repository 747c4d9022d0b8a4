// The current OpenTelemetry GenAI convention, which keeps messages as JSON in `gen_ai.*` attributes.
import type { ToolDefinition } from "../../model/interaction.ts";
import { memoize } from "../../util/memoize.ts";
import { type Attributes, type Span, type SpanEvent, toText } from "../span.ts";
import { type Content, type Format, readContent, readPlainText, readToolList, type SpanContent } from "./format.ts";

export const TOOL_DEFINITIONS = "gen_ai.tool.definitions";
const INSTRUCTIONS = "gen_ai.system_instructions";
const INPUT = "gen_ai.input.messages";
const OUTPUT = "gen_ai.output.messages";

function readInstructions(attribute: unknown): Content | undefined {
  const content = readContent(attribute, "system");
  if (content?.gap === "redacted") return undefined;
  // The convention asks for a list of parts, but plain text is common.
  return content?.gap === "pointer" ? readPlainText("system", toText(attribute)) : content;
}

function readAttributes(attributes: Attributes): SpanContent {
  return {
    instructions: readInstructions(attributes.get(INSTRUCTIONS)),
    input: readContent(attributes.get(INPUT), "user"),
    output: readContent(attributes.get(OUTPUT), "assistant"),
  };
}

// Every trace of an agent repeats the same few kilobytes of definitions, often more than its conversation.
const readToolListCached = memoize<ToolDefinition[]>(readToolList);

const getDefinitions = ({ attributes }: Span | SpanEvent): unknown => attributes.get(TOOL_DEFINITIONS);

export const genAi = {
  readContent: (span) => readAttributes(span.attributes),
  readToolDefinitions(span) {
    const attribute = getDefinitions(span) || span.events.map(getDefinitions).find(Boolean);
    if (!attribute) return undefined;
    return typeof attribute === "string" ? readToolListCached(attribute) : readToolList(attribute);
  },
  readToolCall: ({ attributes }) => ({
    arguments: attributes.get("gen_ai.tool.call.arguments"),
    result: attributes.get("gen_ai.tool.call.result"),
  }),
} satisfies Format;

/** The same attributes can be on the span's `gen_ai.client.inference.operation.details` event. */
export const genAiDetailsEvent: Format = {
  readContent({ events }) {
    const details = events.filter(({ attributes }) => [INPUT, OUTPUT, INSTRUCTIONS].some((key) => attributes.has(key)));
    return details.length > 0 ? readAttributes(new Map(details.flatMap(({ attributes }) => [...attributes]))) : {};
  },
};
