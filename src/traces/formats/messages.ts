// Normalises the messages of the GenAI convention, OpenAI, Anthropic, Gemini and Vercel into our own `Message` type.
import type { Message, Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, parseJson, toArray, toText } from "../span.ts";

type Raw = Record<string, unknown>;

const TEXT = new Set(["", "text", "input_text", "output_text", "refusal"]);
const CALL = new Set(["tool_call", "tool-call", "tool_use", "function", "function_call", "server_tool_call"]);
const RESULT = new Set([
  "tool_call_response",
  "tool_result",
  "tool-result",
  "tool_call_output",
  "function_call_output",
  "server_tool_call_response",
]);
const MEDIA = /^(?:input_)?(blob|uri|file|document|image|audio|video)(?:[_-]url)?$/;
/** OpenAI Agents' instrumentation prints the Python object in place of a tool call. */
const PRINTED_CALL = /^ResponseFunctionToolCall\(arguments=(['"])(.*)\1, call_id='([^']*)', name='([^']*)'/s;

export const isRedacted = (text: string): boolean => /^\s*(\[redacted\]|<redacted>|readacted)\s*$/i.test(text);

/** A beta of Agent Framework wrote the id as [run, call], which exporters print in their own language's way. */
export function readCallId(value: unknown): string | undefined {
  const text = toText(value);
  return (/^[[(]/.test(text) ? text.match(/[^\s"',()[\]]+/g)?.at(-1) : text) || undefined;
}

/** Parses arguments that are JSON text. Other text stays as it is, and redacted arguments become null. */
export function readArguments(value: unknown): unknown {
  if (typeof value !== "string") return value ?? null;
  if (isRedacted(value)) return null;
  if (value.trim() === "") return {};
  const parsed = parseJson(value);
  return parsed === undefined || isTooDeep(parsed) ? value : parsed;
}

export function readToolCall(raw: Raw): Part {
  const call = isRecord(raw.function) ? raw.function : raw;
  const id = readCallId(raw.call_id ?? raw.tool_call_id ?? raw.toolCallId ?? raw.id);
  const args = call.arguments ?? call.args ?? call.input ?? call.server_tool_call;
  return {
    type: "tool_call",
    ...(id && { id }),
    name: toText(call.name ?? call.toolName),
    arguments: readArguments(args),
  };
}

export function readToolResult(raw: Raw): Part {
  const id = readCallId(raw.call_id ?? raw.tool_call_id ?? raw.toolCallId ?? raw.tool_use_id ?? raw.id);
  const result =
    raw.response ?? raw.result ?? raw.tool_result ?? raw.output ?? raw.server_tool_call_response ?? raw.content ?? null;
  return { type: "tool_result", ...(id && { id }), result: raw.is_error === true ? { error: result } : result };
}

function readTextPart(text: string): Part | undefined {
  const printed = text.startsWith("ResponseFunctionToolCall(") && PRINTED_CALL.exec(text);
  if (printed)
    return readToolCall({ arguments: printed[2]?.replace(/\\(['\\])/g, "$1"), id: printed[3], name: printed[4] });
  return text.trim() ? { type: "text", text } : undefined;
}

function mediaPlaceholder(media: Raw, type: string): Part {
  const hint = `${toText(media.modality)} ${toText(media.mime_type ?? media.mimeType)} ${type}`;
  return { type: "text", text: `[${/image|audio|video/.exec(hint)?.[0] ?? "file"}]` };
}

/** Gemini's parts have no `type`: the key says what they are. */
function readGeminiPart(raw: Raw): Part | undefined {
  const call = raw.function_call ?? raw.functionCall;
  const result = raw.function_response ?? raw.functionResponse;
  const media = raw.inline_data ?? raw.inlineData ?? raw.file_data ?? raw.fileData;
  if (isRecord(call)) return readToolCall(call);
  if (isRecord(result)) return readToolResult(result);
  return isRecord(media) ? mediaPlaceholder(media, "") : undefined;
}

/** Returns undefined for what a judge does not need: reasoning, empty text, and parts of unknown types. */
export function readPart(raw: unknown): Part | undefined {
  if (typeof raw === "string") return readTextPart(raw);
  if (!isRecord(raw) || raw.thought === true) return undefined;
  const type = toText(raw.type);
  if (TEXT.has(type)) return readTextPart(toText(raw.content ?? raw.text ?? raw.refusal)) ?? readGeminiPart(raw);
  // Foundry's Python instrumentor wraps the provider's own item in `content`.
  const wrapped = isRecord(raw.content) && "type" in raw.content && Object.keys(raw).length === 2 ? raw.content : raw;
  if (CALL.has(type)) return readToolCall(wrapped);
  if (RESULT.has(type)) return readToolResult(wrapped);
  return MEDIA.test(type) ? mediaPlaceholder(raw, type) : undefined;
}

type Role = Message["role"];

const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
  ["tool", "tool"],
  ["function", "tool"],
]);

export function joinText(parts: Part[]): string {
  let text = "";
  for (const part of parts) if (part.type === "text") text = text ? `${text}\n${part.text}` : part.text;
  return text;
}

/** Any other role, such as `model` or an agent's name, is the assistant's. */
const readRole = (raw: unknown, defaultRole: Role): Role =>
  typeof raw === "string" && raw ? (ROLES.get(raw.toLowerCase()) ?? "assistant") : defaultRole;

function readParts(raw: Record<string, unknown>, role: Role): Part[] {
  const body = raw.parts ?? raw.content;
  // The Responses API lists tool calls and results beside the messages.
  const isItem = raw.role === undefined && raw.type !== undefined && raw.type !== "message";
  const items: unknown[] = isItem ? [raw] : Array.isArray(body) ? body : [body];
  const parts: Part[] = [];
  for (const item of items) {
    const part = readPart(item);
    if (part) parts.push(part);
  }
  if (role === "tool" && !parts.some((part) => part.type === "tool_result")) {
    return [readToolResult({ ...raw, content: parts.length > 0 ? joinText(parts) : body })];
  }
  return raw.tool_calls ? parts.concat(toArray(raw.tool_calls).filter(isRecord).map(readToolCall)) : parts;
}

/** The Vercel AI SDK writes a whole run as one message: the answer first, then the calls and their results. */
function moveAnswerLast(parts: Part[], finishReason: unknown): Part[] {
  if (parts.at(-1)?.type !== "tool_result" || toText(finishReason).startsWith("tool")) return parts;
  const firstStep = parts.findIndex((part) => part.type !== "text");
  return [...parts.slice(firstStep), ...parts.slice(0, firstStep)];
}

/** Groups parts into messages. Text gets the role `speaker`, a call `assistant`, and each result its own message. */
export function groupIntoMessages(parts: Part[], speaker: Role): Message[] {
  if (parts.length > 0 && parts.every(({ type }) => type === "text")) return [{ role: speaker, parts }];
  const messages: Message[] = [];
  for (const part of parts) {
    const role = part.type === "text" ? speaker : part.type === "tool_call" ? "assistant" : "tool";
    const last = messages.at(-1);
    if (last?.role === role && role !== "tool") last.parts.push(part);
    else messages.push({ role, parts: [part] });
  }
  return messages;
}

/** Reads the convention's `{role, parts}`, and the `{role, content}` of OpenAI, Anthropic and Gemini. */
export function readMessages(list: unknown[], defaultRole: Role): Message[] {
  const messages: Message[] = [];
  for (const item of list) {
    const raw = isRecord(item) ? (isRecord(item.message) ? item.message : item) : { content: item };
    const role = readRole(raw.role, defaultRole);
    const parts = readParts(raw, role);
    const ordered = role === "assistant" ? moveAnswerLast(parts, raw.finish_reason) : parts;
    for (const message of groupIntoMessages(ordered, role === "tool" ? "assistant" : role)) messages.push(message);
  }
  return messages;
}
