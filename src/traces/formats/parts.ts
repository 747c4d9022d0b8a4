// Normalises the content blocks of the GenAI convention, and of each provider and framework, into our own `Part` type.
import type { Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, parseJson, toArray, toText } from "../span.ts";
import { readMedia } from "./media.ts";
import { parseJsonOrPython, parsePython } from "./python.ts";

export type Raw = Record<string, unknown>;

const TEXT = new Set(["", "text", "input_text", "output_text", "refusal", "json", "text_delta", "text-delta"]);
const CALL = /^function$|(^|_)tool[_-](call|use)$|_call$/;
/** The calls that the provider runs itself, and for which the model therefore does not wait. */
const HOSTED_CALL = /^(server_tool|mcp|web_search|file_search|code_interpreter)_/;
const RESULT = /(^|_)tool[_-]result$|^function_result$|_call_(response|output)$|^tool-error$/;

/** What emitters and scrubbers write in place of a value that they hide, or cannot serialise. */
const PLACEHOLDER = new RegExp(
  `^(${[
    String.raw`(\[|<|__)(redacted|elided|replaced|masked|filtered|omitted|hidden|scrubbed|not specified)(\]|>|__)`,
    String.raw`readacted|\*{3,}|\[object Object\]|\[Scrubbed due to .*\]|<fully masked .*>|<truncated due to .*>`,
    String.raw`[<[]+(non-|not |un)serializable\b.*[>\]]|non-serializable \w+|\[\w+ could not be serialized.*\]`,
    String.raw`Unable to serialize: .*|<failed to serialize.*>`,
    String.raw`redacted(-by-litellm)?|<[\w.<>]+ object( [\w.<>]+)? at 0x[\da-f]+>`,
  ].join("|")})$`,
  "i",
);
const MAX_PLACEHOLDER_CHARS = 300;

export const isPlaceholder = (value: unknown): boolean =>
  typeof value === "string" && value.length <= MAX_PLACEHOLDER_CHARS && PLACEHOLDER.test(value.trim());

/** A beta of Agent Framework wrote the id as [run, call], which exporters print in their own language's way. */
export function readCallId(value: unknown): string | undefined {
  const text = toText(value);
  return (/^[[(]/.test(text) ? text.match(/[^\s"',()[\]]+/g)?.at(-1) : text) || undefined;
}

/** Parses arguments that are JSON text. Other text stays as it is, and a placeholder becomes null. */
export function readArguments(value: unknown): unknown {
  if (typeof value !== "string") return value ?? null;
  if (value.trim() === "") return {};
  const parsed = parseJsonOrPython(value);
  if (isPlaceholder(parsed ?? value)) return null;
  return parsed === undefined || isTooDeep(parsed) ? value : parsed;
}

const getCallId = (raw: Raw): string | undefined =>
  readCallId(raw.call_id ?? raw.tool_call_id ?? raw.toolCallId ?? raw.tool_use_id ?? raw.toolUseId ?? raw.id);

/** A tool that the provider hosts has no name but its type, such as `web_search_call`. */
export function readToolCall(raw: Raw): Part {
  const call = isRecord(raw.function) ? raw.function : isRecord(raw.custom) ? raw.custom : raw;
  const id = getCallId(raw);
  const args = call.arguments ?? call.args ?? call.input ?? call.server_tool_call ?? call.action;
  const name = call.name ?? call.toolName ?? call.tool_name;
  return {
    type: "tool_call",
    ...(id && { id }),
    name: toText(name ?? /^(?!tool_|function_|server_)(.+?)(_tool)?_call$/.exec(toText(raw.type))?.[1]),
    arguments: readArguments(args),
  };
}

/** Returns the text of a block that holds nothing else, or the placeholder of a medium. */
function readResultBlock(block: unknown): string | undefined {
  if (!isRecord(block)) return undefined;
  const keys = Object.keys(block).filter((key) => key !== "type");
  if (keys.length === 1 && TEXT.has(toText(block.type))) {
    if (typeof block.text === "string") return block.text;
    if (block.type === "text" && typeof block.content === "string") return block.content;
    if ("json" in block) return toText(block.json);
  }
  const holdsBytes = [block, block.image, block.document].some((one) => isRecord(one) && (one.source ?? one.data));
  return holdsBytes ? readMedia(block) : undefined;
}

/** Python escapes every letter outside ASCII in JSON, which a judge or a search would then not recognise. */
const unescapeLetters = (json: string): string =>
  json.replace(/\\(?:\\|u(?!00[0-7])([\da-f]{4}))/gi, (escape, code?: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : escape,
  );

/** Takes a tool's result out of its content blocks. Returns undefined for a placeholder. */
export function readResultValue(value: unknown): unknown {
  if (Array.isArray(value)) {
    const texts = value.map(readResultBlock);
    return texts.length > 0 && !texts.includes(undefined) ? readResultValue(texts.join("\n")) : value;
  }
  // Google ADK wraps what is not an object in `result`.
  if (isPlaceholder(isRecord(value) && Object.keys(value).length === 1 ? value.result : value)) return undefined;
  const isEscaped = typeof value === "string" && value.includes("\\u") && parseJson(value) !== undefined;
  return isEscaped ? unescapeLetters(value) : value;
}

/** From version 5 on, the Vercel AI SDK wraps a result as `{type, value}`. */
const isResultWrapper = (value: unknown): value is Raw =>
  isRecord(value) && "value" in value && /^((error-)?(text|json)|content)$/.test(toText(value.type));

/** The `result` is undefined if the emitter wrote a placeholder. */
export function readToolResult(raw: Raw): Part {
  const id = getCallId(raw);
  const wrapper = [raw.output, raw.response].find(isResultWrapper);
  const result = readResultValue(
    wrapper?.value ??
      raw.response ??
      raw.result ??
      raw.tool_result ??
      raw.output ??
      raw.outputs ??
      raw.server_tool_call_response ??
      raw.content ??
      raw.error ??
      null,
  );
  const failed =
    raw.is_error === true ||
    raw.status === "error" ||
    raw.type === "tool-error" ||
    toText(wrapper?.type).startsWith("error");
  return { type: "tool_result", ...(id && { id }), result: failed ? { error: result ?? "error" } : result };
}

/** OpenAI Agents' instrumentation prints a response, a message or a block where it should write its content. */
export function parsePrinted(text: string): unknown[] | undefined {
  if (!/^(Response[A-Z]\w+\(\w+=|\{')/.test(text)) return undefined;
  const value = parsePython(text);
  if (!isRecord(value)) return undefined;
  if (value.object === "response") return toArray(value.output);
  if (value.role === "assistant" && "tool_calls" in value) return [value.content, ...toArray(value.tool_calls)];
  return text[0] === "R" || /^(input|output)_(text|image|file|audio)$/.test(toText(value.type)) ? [value] : undefined;
}

/** What reading found besides the parts. */
export interface Findings {
  /** The messages had to be repaired, so a judge that fetched the trace itself would misread them. */
  repaired?: boolean;
  /** A call that waits for a person's approval or sign-in. */
  pending?: Part;
  /** The model was done: it said so, or its last call is one that the provider runs. */
  isFinished?: boolean;
}

function addUntyped(raw: Raw, parts: Part[], findings: Findings): void {
  const call = raw.function_call ?? raw.functionCall ?? raw.toolUse;
  const result = raw.function_response ?? raw.functionResponse ?? raw.toolResult;
  const code = raw.executable_code ?? raw.executableCode;
  const codeResult = raw.code_execution_result ?? raw.codeExecutionResult;
  const inner = raw.guardContent ?? raw.citationsContent ?? raw.injected;
  if (isRecord(call)) parts.push(readToolCall(call));
  else if (isRecord(result)) parts.push(readToolResult(result));
  else if (code) parts.push(readToolCall({ name: "code_execution", arguments: code }));
  else if (codeResult) parts.push(readToolResult({ result: codeResult }));
  else if (isRecord(inner)) addParts([inner.content ?? inner.text].flat(), parts, findings);
  else addParts([readMedia(raw) ?? toText(raw.json)], parts, findings);
}

/** A chat that the Vercel AI SDK stored has one part, `tool-NAME`, for a call and what came of it. */
function addUiTool(raw: Raw, parts: Part[], findings: Findings): void {
  const { type, toolCallId, state, output, errorText } = raw;
  const call = readToolCall({ toolName: toText(type).replace(/^tool-/, ""), ...raw });
  parts.push(call);
  if (state === "approval-requested") findings.pending = call;
  if (state === "output-available") parts.push(readToolResult({ toolCallId, result: output }));
  if (state === "output-error") parts.push(readToolResult({ toolCallId, result: errorText, is_error: true }));
}

function addBlock(raw: Raw, parts: Part[], findings: Findings): void {
  const type = toText(raw.type);
  if (TEXT.has(type)) {
    // OpenAI's Assistants API wraps text in `value`.
    const text = toText(raw.content ?? (isRecord(raw.text) ? (raw.text.value ?? raw.text) : raw.text) ?? raw.refusal);
    return text ? addText(text, parts, findings) : addUntyped(raw, parts, findings);
  }
  // Foundry's Python instrumentor wraps the provider's own item in `content`.
  const item = isRecord(raw.content) && "type" in raw.content && Object.keys(raw).length === 2 ? raw.content : raw;
  if (type === "message") addParts(toArray(raw.content), parts, findings);
  else if (type === "image_generation_call") addText("[image]", parts, findings);
  else if (RESULT.test(type)) parts.push(readToolResult(item));
  else if (CALL.test(type)) {
    parts.push(readToolCall(item));
    findings.isFinished = HOSTED_CALL.test(type) || item.providerExecuted === true;
    // A hosted tool's item holds its result too.
    const result = item.output ?? item.outputs ?? item.results ?? (item.error && { error: item.error });
    if (result) parts.push(readToolResult({ id: getCallId(item), result }));
  } else if (/(approval|consent)[_-]request$/.test(type)) {
    findings.pending = readToolCall(isRecord(raw.function_call) ? raw.function_call : item);
  } else if (raw.toolCallId && raw.state) addUiTool(raw, parts, findings);
  else if (/^(guard|citations)Content$/.test(type)) addUntyped({ [type]: raw.content }, parts, findings);
  else addText(readMedia(raw) ?? "", parts, findings);
}

function addText(text: string, parts: Part[], findings: Findings): void {
  const printed = parsePrinted(text);
  if (printed) {
    findings.repaired = true;
    addParts(printed, parts, findings);
  } else if (text) parts.push({ type: "text", text });
}

/** Appends the blocks to `parts`, leaving out what a judge does not need: reasoning, and blocks of unknown types. */
export function addParts(blocks: unknown[], parts: Part[], findings: Findings): void {
  for (const block of blocks) {
    if (typeof block === "string") addText(block, parts, findings);
    else if (isRecord(block) && block.thought !== true) addBlock(block, parts, findings);
  }
}
