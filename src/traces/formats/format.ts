// What a format is, and the helpers with which formats read attributes that may be truncated, redacted or moved.
import type { Message, Part, ToolDefinition } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, MAX_ATTRIBUTE_CHARS, MAX_NESTING, parseJson, type Span, toArray, toText } from "../span.ts";
import { isText, readMessages } from "./messages.ts";
import { type Findings, isPlaceholder, parsePrinted } from "./parts.ts";
import { parseJsonOrPython } from "./python.ts";
import { readScratchpad } from "./scratchpad.ts";

/** The reasons why content cannot be read, worst first. */
export const GAPS = ["too_large", "truncated", "pointer", "redacted", "no_output", "unknown_form"] as const;
export type ContentGap = (typeof GAPS)[number];

/** The input, output or instructions of one span. If they were recorded but cannot be read, `gap` says why. */
export interface Content {
  messages: Message[];
  gap?: ContentGap;
  /** The messages are in the convention's `parts` form, the only one that Foundry reads. */
  partsForm?: boolean;
  /** A call that waits for a person's approval. */
  pending?: Part;
  /** The model was done, so it does not wait for the result of a call at the end. */
  isFinished?: boolean;
  /** It comes from a function's arguments or return value, which need not be the request or the answer. */
  isGuess?: boolean;
}

/** What one format finds on a span. A field is absent if the format finds nothing. */
export interface SpanContent {
  instructions?: Content;
  input?: Content;
  output?: Content;
}

export const missingContent = (gap: ContentGap): Content => ({ messages: [], gap });

const TRUNCATION_LENGTHS = [8192, 262_144];
const MAX_UTF8_BYTES = 4;

/** The only sign that plain text was truncated is its length, which exporters count in characters or in bytes. */
export function looksTruncated(value: unknown): boolean {
  if (typeof value !== "string") return false;
  const bytes = Buffer.byteLength(value);
  const slack = bytes === value.length ? 1 : MAX_UTF8_BYTES;
  return TRUNCATION_LENGTHS.some((limit) => value.length === limit || (bytes <= limit && bytes > limit - slack));
}

/** Parses an attribute that should hold JSON. Any other text is reported as a `pointer`, for the caller to decide. */
export function decodeJson(attribute: unknown): { value: object; gap?: undefined } | { gap: ContentGap } {
  const text = typeof attribute === "string" ? attribute : undefined;
  if (text !== undefined && text.length > MAX_ATTRIBUTE_CHARS) return { gap: "too_large" };
  let value = text === undefined ? attribute : parseJsonOrPython(text);
  const inner = typeof value === "string" ? value : (text ?? "");
  if (typeof value === "string") value = parseJsonOrPython(value);
  if (typeof value === "object" && value !== null) {
    // Each level takes two characters, so short text cannot be too deep.
    const isShort = text !== undefined && text.length <= 2 * MAX_NESTING;
    return !isShort && isTooDeep(value) ? { gap: "too_large" } : { value };
  }
  if (isPlaceholder(inner)) return { gap: "redacted" };
  return { gap: /^\s*"?([[(]+\s*[{"']|\{\s*\\?["'])/.test(inner) ? "truncated" : "pointer" };
}

/** A scrubber may hide one message and leave the rest, so what counts is the last thing that the speaker says. */
function isWithheld(messages: Message[], speaker: Message["role"]): boolean {
  const last = messages.findLast(({ role, parts }) => role === speaker && parts.some(isText));
  return !!last?.parts.every((part) => !isText(part) || isPlaceholder(part.text));
}

/** An OpenTelemetry array attribute cannot hold objects, so some emitters list each one as JSON text. */
export function unwrapJson(item: unknown): unknown {
  const decoded = typeof item === "string" && item.startsWith("{") ? decodeJson(item) : undefined;
  return decoded && !decoded.gap ? decoded.value : item;
}

const MESSAGE_KEYS = ["role", "parts", "content", "message", "kwargs"];
const ENVELOPE_KEYS = ["messages", "choices", "candidates", "contents", "output", "input"];

/** An envelope may hold another, such as Bedrock's `output`, the messages as JSON text, or the one text of a request. */
function openInner(inner: unknown): unknown[] | undefined {
  if (typeof inner !== "string") return isRecord(inner) ? openEnvelope(inner) : undefined;
  const parsed = inner.startsWith("[{") ? parseJson(inner) : undefined;
  return Array.isArray(parsed) && !isTooDeep(parsed) ? toArray(parsed) : [inner];
}

/** Lists the messages of a single message, or of an envelope such as a whole request or response. */
function openEnvelope(value: Record<string, unknown>): unknown[] | undefined {
  const instructions = value.system ?? value.instructions;
  const system = instructions ? [{ role: "system", content: instructions }] : [];
  const inners = value.role ? [] : ENVELOPE_KEYS.map((key) => value[key]);
  const list = inners.find(Array.isArray);
  if (list) return [...system, ...toArray(list)];
  if (MESSAGE_KEYS.some((key) => key in value)) return [value];
  const nested = [...inners, isRecord(value.data) && value.data].map(openInner).find(Boolean);
  return nested && [...system, ...nested];
}

/** The commonest content is the speaker's one text in the convention's form, which needs none of the repairs. */
function readLoneText(value: unknown, speaker: Message["role"]): string | undefined {
  const message: unknown = Array.isArray(value) && value.length === 1 && value[0];
  if (!isRecord(message) || message.role !== speaker || message.message || message.tool_calls || message.function_call)
    return undefined;
  const part: unknown = Array.isArray(message.parts) && message.parts.length === 1 && message.parts[0];
  if (!isRecord(part) || part.type !== "text" || Object.keys(part).length !== 2) return undefined;
  const { content } = part;
  const isPlain =
    typeof content === "string" && /\S/.test(content) && !isPlaceholder(content) && !parsePrinted(content);
  return isPlain ? content : undefined;
}

/** Reads a list of messages, as JSON text or already parsed. Messages with no role get the role `speaker`. */
export function readContent(attribute: unknown, speaker: Message["role"]): Content | undefined {
  if (attribute === undefined || attribute === null || attribute === "" || attribute === "null") return undefined;
  const decoded = decodeJson(attribute);
  if (decoded.gap) return missingContent(decoded.gap);
  const { value } = decoded;
  const text = readLoneText(value, speaker);
  const part: Part | undefined = text ? { type: "text", text } : undefined;
  if (part && readScratchpad(part)[0] === part)
    return { messages: [{ role: speaker, parts: [part] }], partsForm: true, pending: undefined };
  const items = isRecord(value) ? openEnvelope(value) : toArray(value);
  if (!items) return Object.keys(value).length > 0 ? missingContent("pointer") : undefined;
  // LangChain lists the messages of each prompt in a batch.
  const list = items.every(isRecord) ? items : items.flat().map(unwrapJson);
  const findings: Findings = { repaired: items !== value && items[0] !== value };
  const messages = readMessages(list, speaker, findings);
  if (isWithheld(messages, speaker)) return missingContent("redacted");
  const partsForm = !findings.repaired && list.every((item) => isRecord(item) && Array.isArray(item.parts));
  return { messages, partsForm, pending: findings.pending, isFinished: findings.isFinished };
}

/** Reads an attribute that holds one message as plain text. */
export function readPlainText(role: Message["role"], text: string | undefined): Content | undefined {
  if (!text) return undefined;
  return looksTruncated(text) ? missingContent("truncated") : readContent([{ role, content: text }], role);
}

/** How one emitter or convention records a conversation on spans. index.ts lists them all. */
export interface Format {
  /** Returns the messages that the span holds in this format. */
  readContent?(span: Span): SpanContent;
  /** Returns undefined if the span defines no tools in this format. */
  readToolDefinitions?(span: Span): ToolDefinition[] | undefined;
  /** Returns the arguments and the result that a tool span holds in this format. */
  readToolCall?(span: Span): { arguments: unknown; result: unknown };
}

/** Reads a tool that is flat, is nested under `function`, or is Gemini's list of declarations. */
export function readToolDefinition(tool: unknown): ToolDefinition[] {
  if (!isRecord(tool)) return [];
  const declarations = tool.function_declarations ?? tool.functionDeclarations;
  if (declarations) return toArray(declarations).flatMap(readToolDefinition);
  const inner = tool.function ?? tool.toolSpec;
  const raw = isRecord(inner) ? inner : tool;
  const [name, description] = [toText(raw.name), toText(raw.description)];
  const schema = unwrapJson(raw.parameters ?? raw.parameters_json_schema ?? raw.input_schema ?? raw.inputSchema);
  // Bedrock wraps the schema in `json`.
  const parameters = isRecord(schema) && isRecord(schema.json) ? schema.json : schema;
  return name ? [{ name, ...(description && { description }), ...(isRecord(parameters) && { parameters }) }] : [];
}

export function readToolList(attribute: unknown): ToolDefinition[] {
  const decoded = decodeJson(attribute);
  return decoded.gap ? [] : toArray(decoded.value).map(unwrapJson).flatMap(readToolDefinition);
}
