// Lists the formats, and reads a span's messages and tools in whichever of them it uses.
import type { ToolDefinition } from "../../model/interaction.ts";
import { getText, isTooDeep, type Span } from "../span.ts";
import { flattenedMessages, flattenedTools } from "./flattened.ts";
import { type Content, type Format, looksTruncated, missingContent } from "./format.ts";
import { genAi, genAiDetailsEvent } from "./gen-ai.ts";
import { googleAdk } from "./google-adk.ts";
import { messageEvents } from "./message-events.ts";
import { readArguments, readCallId } from "./messages.ts";
import { pydanticAi } from "./pydantic-ai.ts";
import { semanticKernel } from "./semantic-kernel.ts";

/** After the standard convention, these are tried in order. To add an emitter, write its file and list it here. */
const OTHER_FORMATS: Format[] = [
  genAiDetailsEvent,
  messageEvents,
  flattenedMessages,
  googleAdk,
  pydanticAi,
  semanticKernel,
  flattenedTools,
];
const FORMATS: Format[] = [genAi, ...OTHER_FORMATS];

/** What one agent span or model span was given, and what it returned. */
export interface Exchange {
  span: Span;
  instructions: Content;
  input: Content;
  output: Content;
  /** Some of the messages came from another format than the convention's attributes on the span. */
  nonStandard: boolean;
}

const NO_CONTENT: Content = { messages: [] };

const hasMessages = (content: Content | undefined): boolean => content !== undefined && content.messages.length > 0;
const wasRecorded = (content: Content | undefined): boolean => hasMessages(content) || !!content?.gap;

/** Prefers the first content that has messages, and otherwise the first that says why it has none. */
const prefer = (first: Content | undefined, second: Content | undefined): Content | undefined =>
  hasMessages(first) || (first?.gap && !hasMessages(second)) ? first : second;

/** Returns undefined if the span has no messages, and no sign that any were recorded. */
export function readExchange(span: Span): Exchange | undefined {
  const standard = genAi.readContent(span);
  let { instructions, input, output } = standard;
  for (const format of OTHER_FORMATS) {
    if (hasMessages(input) && hasMessages(output)) break;
    const other = format.readContent?.(span);
    if (!other) continue;
    instructions = prefer(instructions, other.instructions);
    input = prefer(input, other.input);
    output = prefer(output, other.output);
  }
  if (span.attributesTruncated) {
    input = prefer(input, missingContent("truncated"));
    output = prefer(output, missingContent("truncated"));
  }
  if (!wasRecorded(input) && !wasRecorded(output)) return undefined;
  return {
    span,
    instructions: instructions ?? NO_CONTENT,
    input: input ?? NO_CONTENT,
    output: output ?? NO_CONTENT,
    nonStandard:
      (hasMessages(input) && input !== standard.input) || (hasMessages(output) && output !== standard.output),
  };
}

export function readToolDefinitions(span: Span): ToolDefinition[] {
  for (const format of FORMATS) {
    const definitions = format.readToolDefinitions?.(span);
    if (definitions) return definitions;
  }
  return [];
}

/** What an `execute_tool` span records. */
export interface ToolExecution {
  id?: string;
  name: string;
  arguments: unknown;
  result: unknown;
  /** The error's type, if the span ended in one. */
  error?: string;
  truncated: boolean;
}

export const getErrorType = ({ failed, attributes }: Span): string | undefined =>
  getText(attributes, "error.type") ?? (failed ? "error" : undefined);

const TOOL_ATTRIBUTES = FORMATS.flatMap((format) => format.toolAttributes ?? []);

export function readToolSpan(span: Span): ToolExecution {
  const { attributes } = span;
  let args: unknown;
  let result: unknown;
  for (const keys of TOOL_ATTRIBUTES) {
    args ??= attributes.get(keys.arguments);
    result ??= attributes.get(keys.result);
  }
  const tooDeep = isTooDeep(args) || isTooDeep(result);
  return {
    id: readCallId(attributes.get("gen_ai.tool.call.id")),
    name: getText(attributes, "gen_ai.tool.name") ?? span.name.replace(/^execute_tool /, ""),
    arguments: tooDeep ? null : readArguments(args),
    result: tooDeep ? undefined : result,
    error: getErrorType(span),
    truncated:
      tooDeep || looksTruncated(args) || looksTruncated(result) || (!!span.attributesTruncated && result === undefined),
  };
}
