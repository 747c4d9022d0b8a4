// The current OpenTelemetry GenAI convention, which keeps messages as JSON in `gen_ai.*` attributes.
import type { ToolDefinition } from "../../model/interaction.ts";
import { memoize } from "../../util/memoize.ts";
import { type Attributes, CONTENT_ID, type Span, type SpanEvent, toText, unquote } from "../span.ts";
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

/** The form of a pointer to the content table is undocumented. These are a link, an id and a note in brackets. */
const POINTER = /GenAIContent|^\S+:\/\/\S+$|^[\w:-]*[\da-f-]{32}$|^[[<][^\n]*[\]>]$/i;

/** Reads messages, or the plain text that some apps write in their place. */
function readMessagesOrText(attributes: Attributes, key: string, speaker: "user" | "assistant"): Content | undefined {
  const content = readContent(attributes.get(key), speaker);
  if (content?.gap !== "pointer" || attributes.has(CONTENT_ID)) return content;
  const value = attributes.get(key);
  const text = toText(unquote(value));
  return POINTER.test(text) ? content : readPlainText(speaker, text);
}

function readAttributes(attributes: Attributes): SpanContent {
  return {
    instructions: readInstructions(attributes.get(INSTRUCTIONS)),
    input: readMessagesOrText(attributes, INPUT, "user"),
    output: readMessagesOrText(attributes, OUTPUT, "assistant"),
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
