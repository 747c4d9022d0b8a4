// What a format is, and the helpers with which formats read attributes that may be truncated, redacted or moved.
import type { Message, ToolDefinition } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, MAX_ATTRIBUTE_CHARS, MAX_NESTING, parseJson, type Span, toArray, toText } from "../span.ts";
import { isRedacted, readMessages } from "./messages.ts";

/** The reasons why recorded content cannot be read, worst first. */
export const GAPS = ["too_large", "truncated", "pointer", "redacted"] as const;
export type ContentGap = (typeof GAPS)[number];

/** The input, output or instructions of one span. If they were recorded but cannot be read, `gap` says why. */
export interface Content {
  messages: Message[];
  gap?: ContentGap;
  /** The messages are in the convention's `parts` form, the only one that Foundry reads. */
  partsForm?: boolean;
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

/** Parses an attribute that should hold JSON. The pointer format is undocumented, so any other text counts as one. */
export function decodeJson(attribute: unknown): { value: object; gap?: undefined } | { gap: ContentGap } {
  const text = typeof attribute === "string" ? attribute : undefined;
  if (text !== undefined && text.length > MAX_ATTRIBUTE_CHARS) return { gap: "too_large" };
  let value = text === undefined ? attribute : parseJson(text);
  if (typeof value === "string") value = parseJson(value);
  if (typeof value === "object" && value !== null) {
    // Each level takes two characters, so short text cannot be too deep.
    const isShort = text !== undefined && text.length <= 2 * MAX_NESTING;
    return !isShort && isTooDeep(value) ? { gap: "too_large" } : { value };
  }
  if (isRedacted(text ?? "")) return { gap: "redacted" };
  return { gap: /^\s*(\[\s*[{"]|\{\s*")/.test(text ?? "") ? "truncated" : "pointer" };
}

function isAllRedacted(messages: Message[]): boolean {
  let blanked = false;
  for (const { role, parts } of messages) {
    for (const part of role === "system" ? [] : parts) {
      if (part.type !== "text") continue;
      if (!isRedacted(part.text)) return false;
      blanked = true;
    }
  }
  return blanked;
}

/** An OpenTelemetry array attribute cannot hold objects, so some emitters list each one as JSON text. */
export function unwrapJson(item: unknown): unknown {
  const decoded = typeof item === "string" && item.startsWith("{") ? decodeJson(item) : undefined;
  return decoded && !decoded.gap ? decoded.value : item;
}

const isMessage = (value: object): boolean => "role" in value || "parts" in value || "content" in value;

/** Reads a list of messages, as JSON text or already parsed. Messages with no role get the role `speaker`. */
export function readContent(attribute: unknown, speaker: Message["role"]): Content | undefined {
  if (attribute === undefined || attribute === null || attribute === "" || attribute === "null") return undefined;
  const decoded = decodeJson(attribute);
  if (decoded.gap) return missingContent(decoded.gap);
  const { value } = decoded;
  if (!Array.isArray(value) && !isMessage(value))
    return Object.keys(value).length > 0 ? missingContent("pointer") : undefined;
  const list: unknown[] = !Array.isArray(value) ? [value] : value.every(isRecord) ? value : value.map(unwrapJson);
  const messages = readMessages(list, speaker);
  if (isAllRedacted(messages)) return missingContent("redacted");
  return { messages, partsForm: list.every((item) => isRecord(item) && Array.isArray(item.parts)) };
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
  /** The attributes of a tool span that hold the call's arguments and its result. */
  toolAttributes?: { arguments: string; result: string };
}

/** Reads a tool that is flat, is nested under `function`, or is Gemini's list of declarations. */
export function readToolDefinition(tool: unknown): ToolDefinition[] {
  if (!isRecord(tool)) return [];
  const declarations = tool.function_declarations ?? tool.functionDeclarations;
  if (declarations) return toArray(declarations).flatMap(readToolDefinition);
  const raw = isRecord(tool.function) ? tool.function : tool;
  const [name, description] = [toText(raw.name), toText(raw.description)];
  const parameters = unwrapJson(raw.parameters ?? raw.parameters_json_schema ?? raw.input_schema ?? raw.inputSchema);
  return name ? [{ name, ...(description && { description }), ...(isRecord(parameters) && { parameters }) }] : [];
}

export function readToolList(attribute: unknown): ToolDefinition[] {
  const decoded = decodeJson(attribute);
  return decoded.gap ? [] : toArray(decoded.value).map(unwrapJson).flatMap(readToolDefinition);
}
