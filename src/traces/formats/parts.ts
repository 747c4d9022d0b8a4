import type { Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, parseJson, textOf } from "../values.ts";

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
export function callIdOf(value: unknown): string | undefined {
  const text = textOf(value);
  return (/^[[(]/.test(text) ? text.match(/[^\s"',()[\]]+/g)?.at(-1) : text) || undefined;
}

/** Arguments given as JSON text are parsed. Text that is not JSON stays text; hidden arguments are null. */
export function argumentsOf(value: unknown): unknown {
  if (typeof value !== "string") return value ?? null;
  if (isRedacted(value)) return null;
  if (value.trim() === "") return {};
  const parsed = parseJson(value);
  return parsed === undefined || isTooDeep(parsed) ? value : parsed;
}

export function toolCallOf(raw: Raw): Part {
  const call = isRecord(raw.function) ? raw.function : raw;
  const id = callIdOf(raw.call_id ?? raw.tool_call_id ?? raw.toolCallId ?? raw.id);
  const given = call.arguments ?? call.args ?? call.input ?? call.server_tool_call;
  return {
    type: "tool_call",
    ...(id && { id }),
    name: textOf(call.name ?? call.toolName),
    arguments: argumentsOf(given),
  };
}

export function toolResultOf(raw: Raw): Part {
  const id = callIdOf(raw.call_id ?? raw.tool_call_id ?? raw.toolCallId ?? raw.tool_use_id ?? raw.id);
  const result =
    raw.response ?? raw.result ?? raw.tool_result ?? raw.output ?? raw.server_tool_call_response ?? raw.content ?? null;
  return { type: "tool_result", ...(id && { id }), result: raw.is_error === true ? { error: result } : result };
}

function textPartOf(text: string): Part | undefined {
  const printed = text.startsWith("ResponseFunctionToolCall(") && PRINTED_CALL.exec(text);
  if (printed)
    return toolCallOf({ arguments: printed[2]?.replace(/\\(['\\])/g, "$1"), id: printed[3], name: printed[4] });
  return text.trim() ? { type: "text", text } : undefined;
}

function placeholderOf(media: Raw, type: string): Part {
  const hint = `${textOf(media.modality)} ${textOf(media.mime_type ?? media.mimeType)} ${type}`;
  return { type: "text", text: `[${/image|audio|video/.exec(hint)?.[0] ?? "file"}]` };
}

/** Gemini's parts have no `type`: the key says what they are. */
function geminiPartOf(raw: Raw): Part | undefined {
  const call = raw.function_call ?? raw.functionCall;
  const result = raw.function_response ?? raw.functionResponse;
  const media = raw.inline_data ?? raw.inlineData ?? raw.file_data ?? raw.fileData;
  if (isRecord(call)) return toolCallOf(call);
  if (isRecord(result)) return toolResultOf(result);
  return isRecord(media) ? placeholderOf(media, "") : undefined;
}

/** Undefined for what a judge does not need: reasoning, empty text, and parts of unknown types. */
export function partOf(raw: unknown): Part | undefined {
  if (typeof raw === "string") return textPartOf(raw);
  if (!isRecord(raw) || raw.thought === true) return undefined;
  const type = textOf(raw.type);
  if (TEXT.has(type)) return textPartOf(textOf(raw.content ?? raw.text ?? raw.refusal)) ?? geminiPartOf(raw);
  // Foundry's Python instrumentor wraps the provider's own item in `content`.
  const wrapped = isRecord(raw.content) && "type" in raw.content && Object.keys(raw).length === 2 ? raw.content : raw;
  if (CALL.has(type)) return toolCallOf(wrapped);
  if (RESULT.has(type)) return toolResultOf(wrapped);
  return MEDIA.test(type) ? placeholderOf(raw, type) : undefined;
}
