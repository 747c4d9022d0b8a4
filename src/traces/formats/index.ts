// Lists the formats, and reads a span's messages and tools in whichever of them it uses.
import type { ToolDefinition } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { readError } from "../errors.ts";
import { getText, isTooDeep, parseJson, type Span } from "../span.ts";
import { flattenedMessages, flattenedTools } from "./flattened.ts";
import { type Content, type Format, looksTruncated, missingContent } from "./format.ts";
import { genAi, genAiDetailsEvent } from "./gen-ai.ts";
import { googleAdk } from "./google-adk.ts";
import { messageEvents } from "./message-events.ts";
import { readArguments, readCallId, readResultValue } from "./parts.ts";
import { pydanticAi } from "./pydantic-ai.ts";
import { semanticKernel } from "./semantic-kernel.ts";
import { isStrandsCycle, strands } from "./strands.ts";
import { agentValues } from "./values.ts";

/**
 * After the standard convention, these are tried in order. To add an emitter, write a file that exports a `Format`
 * (pydantic-ai.ts is a short example), list it here, and add its spans to test/traces/assemble.test.ts. An emitter with
 * no `invoke_agent` span exports a `Convention` instead, as vercel-legacy.ts does, for `CONVENTIONS` in ../match.ts.
 */
const OTHER_FORMATS: Format[] = [
  genAiDetailsEvent,
  messageEvents,
  flattenedMessages,
  googleAdk,
  pydanticAi,
  semanticKernel,
  strands,
  agentValues,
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
  /** The span has an output, even if that is blank. */
  hasOutput: boolean;
}

export const NO_CONTENT: Content = { messages: [] };

const hasMessages = (content: Content | undefined): boolean => content !== undefined && content.messages.length > 0;
const wasRecorded = (content: Content | undefined): boolean =>
  hasMessages(content) || !!content?.gap || !!content?.pending;

/** Prefers the first content that has messages, and otherwise the first that says why it has none. */
const prefer = (first: Content | undefined, second: Content | undefined): Content | undefined =>
  hasMessages(first) || (wasRecorded(first) && !hasMessages(second)) ? first : second;

/** Where each message has attributes or an event of its own, those that the SDK's limits left look like a whole list. */
const lostMessages = ({ attributesDropped, eventsDropped, attributes, events }: Span): boolean =>
  (!!attributesDropped && [...attributes.keys()].some((key) => /(prompt|messages)\.\d+\./.test(key))) ||
  (!!eventsDropped && events.some(({ name }) => name.endsWith(".message")));

/** Returns undefined if the span has no messages, and no sign that any were recorded. */
export function readExchange(span: Span): Exchange | undefined {
  if (isStrandsCycle(span)) return undefined;
  const standard = genAi.readContent(span);
  let { instructions, input, output } = standard;
  let hasOutput = output !== undefined;
  for (const format of OTHER_FORMATS) {
    if (hasMessages(input) && hasMessages(output)) break;
    const other = format.readContent?.(span);
    if (!other) continue;
    hasOutput ||= other.output !== undefined;
    instructions = prefer(instructions, other.instructions);
    input = prefer(input, other.input);
    output = prefer(output, other.output);
  }
  if (lostMessages(span)) input = output = missingContent("truncated");
  if (span.attributesTruncated || (span.attributesDropped && span.attributes.has("gen_ai.operation.name"))) {
    input = prefer(input, missingContent("truncated"));
    output = prefer(output, missingContent("truncated"));
  }
  if (!wasRecorded(input) && !wasRecorded(output)) return undefined;
  return {
    span,
    instructions: instructions ?? NO_CONTENT,
    input: input ?? NO_CONTENT,
    output: output ?? NO_CONTENT,
    hasOutput,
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
  /** The harmless exception with which the call was put off, such as for approval. */
  stoppedBy?: string;
  truncated: boolean;
}

/** An attribute must be text, so a tool span holds as JSON the blocks or the wrapper that a message holds parsed. */
function readSpanResult(attribute: unknown): unknown {
  const isWrapped = typeof attribute === "string" && /^("|\[\{|\{"(name|content|result)")/.test(attribute);
  const parsed = isWrapped ? parseJson(attribute) : undefined;
  if (parsed === undefined || isTooDeep(parsed)) return readResultValue(attribute);
  const result = readResultValue(isRecord(parsed) && "tool_call_id" in parsed ? parsed.content : parsed);
  return typeof result === "object" ? readResultValue(attribute) : result;
}

export function readToolSpan(span: Span, harmlessErrors?: string[]): ToolExecution {
  const { attributes } = span;
  let args: unknown;
  let result: unknown;
  for (const format of FORMATS) {
    if (args !== undefined && result !== undefined) break;
    const call = format.readToolCall?.(span);
    args ??= call?.arguments;
    result ??= call?.result;
  }
  const tooDeep = isTooDeep(args) || isTooDeep(result);
  const { failure, stoppedBy } = readError(span, harmlessErrors);
  return {
    id: readCallId(attributes.get("gen_ai.tool.call.id")),
    name: getText(attributes, "gen_ai.tool.name") ?? span.name.replace(/^execute_tool /, ""),
    arguments: tooDeep ? null : readArguments(args),
    result: tooDeep ? undefined : readSpanResult(result),
    // Strands leaves the span's own status OK if a tool returns an error.
    error: failure ?? (!stoppedBy && attributes.get("gen_ai.tool.status") === "error" ? "error" : undefined),
    stoppedBy: stoppedBy ?? getText(attributes, "pydantic_ai.tool.deferral.name"),
    truncated:
      tooDeep || looksTruncated(args) || looksTruncated(result) || (!!span.attributesTruncated && result === undefined),
  };
}
