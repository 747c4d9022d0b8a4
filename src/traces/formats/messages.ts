import type { Message, Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { listOf, textOf } from "../values.ts";
import { partOf, toolCallOf, toolResultOf } from "./parts.ts";

type Role = Message["role"];

const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
  ["tool", "tool"],
  ["function", "tool"],
]);

export function textIn(parts: Part[]): string {
  let text = "";
  for (const part of parts) if (part.type === "text") text = text ? `${text}\n${part.text}` : part.text;
  return text;
}

/** Any other role, such as `model` or an agent's name, is the assistant's. */
const roleOf = (raw: unknown, unstated: Role): Role =>
  typeof raw === "string" && raw ? (ROLES.get(raw.toLowerCase()) ?? "assistant") : unstated;

function partsOf(raw: Record<string, unknown>, role: Role): Part[] {
  const body = raw.parts ?? raw.content;
  // The Responses API lists tool calls and results beside the messages.
  const isItem = raw.role === undefined && raw.type !== undefined && raw.type !== "message";
  const items: unknown[] = isItem ? [raw] : Array.isArray(body) ? body : [body];
  const parts: Part[] = [];
  for (const item of items) {
    const part = partOf(item);
    if (part) parts.push(part);
  }
  if (role === "tool" && !parts.some((part) => part.type === "tool_result")) {
    return [toolResultOf({ ...raw, content: parts.length > 0 ? textIn(parts) : body })];
  }
  return raw.tool_calls ? parts.concat(listOf(raw.tool_calls).filter(isRecord).map(toolCallOf)) : parts;
}

/** The Vercel AI SDK writes a whole run as one message: the answer first, then the calls and their results. */
function withAnswerLast(parts: Part[], finishReason: unknown): Part[] {
  if (parts.at(-1)?.type !== "tool_result" || textOf(finishReason).startsWith("tool")) return parts;
  const firstStep = parts.findIndex((part) => part.type !== "text");
  return [...parts.slice(firstStep), ...parts.slice(0, firstStep)];
}

/** Groups parts into messages: text is the speaker's, a call the assistant's, and each result a message of its own. */
export function messagesFrom(parts: Part[], speaker: Role): Message[] {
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
export function messagesOf(list: unknown[], unstated: Role): Message[] {
  const messages: Message[] = [];
  for (const item of list) {
    const raw = isRecord(item) ? (isRecord(item.message) ? item.message : item) : { content: item };
    const role = roleOf(raw.role, unstated);
    const parts = partsOf(raw, role);
    const ordered = role === "assistant" ? withAnswerLast(parts, raw.finish_reason) : parts;
    for (const message of messagesFrom(ordered, role === "tool" ? "assistant" : role)) messages.push(message);
  }
  return messages;
}
