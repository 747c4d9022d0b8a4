// Normalises lists of messages into our own `Message` type, and undoes what streaming and frameworks do to them.
import type { Message, Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { toArray, toText } from "../span.ts";
import { addParts, type Findings, isPlaceholder, type Raw, readToolCall, readToolResult } from "./parts.ts";
import { findLabelledTool, readScratchpad, readToolOutputs } from "./scratchpad.ts";

type Role = Message["role"];

const ROLES = new Map<string, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["human", "user"],
  ["tool", "tool"],
  ["function", "tool"],
  ["ipython", "tool"],
  ["observation", "tool"],
  ["tool-response", "tool"],
]);

export function joinText(parts: Part[]): string {
  let text = "";
  for (const part of parts) if (part.type === "text") text = text ? `${text}\n${part.text}` : part.text;
  return text;
}

export const isText = (part: Part): part is Extract<Part, { type: "text" }> => part.type === "text";

/** Any other role, such as `model` or an agent's name, is the assistant's. Agent Framework wraps a role in `value`. */
export function readRole(raw: unknown, defaultRole: Role): Role {
  const name = isRecord(raw) ? raw.value : raw;
  return typeof name === "string" && name ? (ROLES.get(name.toLowerCase()) ?? "assistant") : defaultRole;
}

/** Takes a message out of a choice, a streamed chunk, Gemini's candidate or one of LangChain's forms. */
export function unwrapMessage(item: unknown): Raw {
  if (!isRecord(item)) return { content: item };
  if (item.role !== undefined) return isRecord(item.message) ? item.message : item;
  const inner = item.message ?? item.delta ?? item.kwargs ?? item.data;
  if (isRecord(item.content) && "parts" in item.content) return item.content;
  const raw = isRecord(inner) ? inner : item;
  const type = /^(human|ai|system|tool)(Message(Chunk)?)?$/i.exec(toText(toArray(item.id).at(-1) ?? item.type));
  return type ? { ...raw, role: type[1] } : item.type === undefined || item.message ? raw : item;
}

/** A streamed call comes in pieces, of which only the first has the name. */
function joinCallChunks(blocks: unknown[], findings: Findings): unknown[] {
  if (blocks.length < 2) return blocks;
  const getCall = (block: unknown): Raw => (isRecord(block) ? (isRecord(block.function) ? block.function : block) : {});
  const joined: unknown[] = [];
  for (const block of blocks) {
    const [call, last] = [getCall(block), getCall(joined.at(-1))];
    const [id, lastId] = [(block as Raw | null)?.id, (joined.at(-1) as Raw | undefined)?.id];
    const continues = !call.name && last.name && (!id || id === lastId);
    if (continues && typeof call.arguments === "string" && typeof last.arguments === "string") {
      joined[joined.length - 1] = {
        type: "tool_call",
        id: lastId,
        name: last.name,
        arguments: last.arguments + call.arguments,
      };
      findings.repaired = true;
    } else joined.push(block);
  }
  return joined;
}

const MESSAGE_FIELD = /^(role|content|parts|text|tool_calls|type)$/;

/** Tells an object that is itself the answer from a message or a block, which is empty if content capture is off. */
export const isStructuredOutput = (value: Raw): boolean =>
  Object.keys(value).length > 0 && !Object.keys(value).some((key) => MESSAGE_FIELD.test(key));

function readParts(raw: Raw, role: Role, findings: Findings): Part[] {
  const body = raw.parts ?? raw.content ?? raw.contents ?? raw.text ?? raw.refusal;
  // The Responses API lists tool calls and results beside the messages.
  const isItem = raw.role === undefined && raw.type !== undefined && raw.type !== "message";
  const parts: Part[] = [];
  addParts(isItem ? [raw] : Array.isArray(body) ? joinCallChunks(body, findings) : [body], parts, findings);
  if (role === "tool") {
    // OpenAI Agents' instrumentation repeats a result as text.
    if (!parts.every(isText)) return parts.filter((part) => !isText(part));
    return [readToolResult({ ...raw, content: parts.length > 0 ? joinText(parts) : body })];
  }
  if (role === "assistant" && parts.length === 0) {
    // The answer may be structured output that was not turned into text, or speech.
    if (isRecord(body) && !isItem && isStructuredOutput(body)) addParts([toText(body)], parts, findings);
    else if (isRecord(raw.audio)) addParts([raw.audio.transcript ?? "[audio]"], parts, findings);
    else addParts([raw.refusal], parts, findings);
  }
  const calls = raw.tool_calls ?? (raw.function_call && !isItem && [raw.function_call]);
  return calls ? parts.concat(joinCallChunks(toArray(calls), findings).filter(isRecord).map(readToolCall)) : parts;
}

/** The Vercel AI SDK writes a whole run as one message: the answer first, then the calls and their results. */
function moveAnswerLast(parts: Part[], finishReason: unknown): Part[] {
  if (parts.at(-1)?.type !== "tool_result" || toText(finishReason).startsWith("tool")) return parts;
  const firstStep = parts.findIndex((part) => part.type !== "text");
  return [...parts.slice(firstStep), ...parts.slice(0, firstStep)];
}

/** Groups parts into messages. Text gets the role `speaker`, a call `assistant`, and each result its own message. */
export function groupIntoMessages(parts: Part[], speaker: Role): Message[] {
  if (parts.length > 0 && parts.every(isText)) return [{ role: speaker, parts }];
  const messages: Message[] = [];
  for (const part of parts) {
    const role = part.type === "text" ? speaker : part.type === "tool_call" ? "assistant" : "tool";
    const last = messages.at(-1);
    if (last?.role === role && role !== "tool") last.parts.push(part);
    else messages.push({ role, parts: [part] });
  }
  return messages;
}

/** Whole paragraphs never meet at a space, or in the middle of a sentence. */
const isMidSentence = (before: string, after: string): boolean =>
  before.endsWith(" ") ||
  after.startsWith(" ") ||
  (/\d/.test(before.at(-1)!) && /^\d+(?!\d|[.)] )/.test(after)) ||
  (/[\p{L}\p{N},'’"{，、]/u.test(before.at(-1)!) && /^[\p{Ll}\p{Lo}.,;:!?'’"}，。、！？]/u.test(after));

/** Joins each run of text parts that are the chunks of a stream, or the pieces between citations. */
function joinTextChunks(parts: Part[], findings: Findings): Part[] {
  if (parts.length < 2) return parts;
  const runs: Part[][] = [];
  for (const [i, part] of parts.entries()) {
    if (i > 0 && isText(part) && isText(parts[i - 1]!)) runs.at(-1)!.push(part);
    else runs.push([part]);
  }
  return runs.flatMap((run): Part[] => {
    const texts = run.filter(isText).map(({ text }) => text);
    if (texts.some(isPlaceholder) || !texts.some((text, i) => i > 0 && isMidSentence(texts[i - 1]!, text))) return run;
    findings.repaired = true;
    return [{ type: "text", text: texts.join("") }];
  });
}

/** A thread's earlier answers are listed like chunks, but are more than a few tokens each, and seldom meet in mid-sentence. */
const MAX_MEAN_CHUNK_CHARS = 16;

/** Some emitters write each chunk as a message of its own. */
function joinMessageChunks(messages: Message[], findings: Findings): Message[] {
  const start = messages.findLastIndex(({ role, parts }) => role !== "assistant" || !parts.every(isText)) + 1;
  if (messages.length - start < 2) return messages;
  const chunks = messages.slice(start).flatMap(({ parts }) => parts);
  const texts = chunks.filter(isText).map(({ text }) => text);
  const breaks = texts.filter((text, i) => i > 0 && isMidSentence(texts[i - 1]!, text)).length;
  const areShort = joinText(chunks).length <= chunks.length * MAX_MEAN_CHUNK_CHARS;
  if (!areShort && breaks <= texts.length / 2) return messages;
  const parts = joinTextChunks(chunks, findings);
  return parts.length === 1 ? [...messages.slice(0, start), { role: "assistant", parts }] : messages;
}

/** Google ADK tells an agent what other agents did, in the user's name. */
const OTHER_AGENTS = /^For context:(?: below is a transcript of what another agent did.{0,1000})?\s(?=\[.{1,200}\] )/;
/** What else frameworks add in the user's name: notices, prompts to go on, and output that a tool result cannot hold. */
const NOTICE = new RegExp(
  `^(${Object.values({
    semanticKernel: [String.raw`Transferred to [\w-]+(, adopt the persona immediately\.)?$`],
    agentFramework: [String.raw`User did not respond\. Continue assisting autonomously\.$`],
    googleAdk: [
      "For context:$",
      String.raw`Continue processing previous requests as instructed\.`,
      String.raw`Artifact \S.{0,200} is:(\n|$)`,
      "```tool_output\n",
    ],
    pydanticAi: [String.raw`This is file \S+:\n\[(image|audio|video|file)\]`],
  })
    .flat()
    .join("|")})`,
);
/** Pydantic AI and Strands ask the model, in the user's name, to answer again in the right form. */
const RETRY_PROMPT =
  /\nFix the errors and try again\.$|^Your previous response failed the application's validation \(|^You must format the previous response as structured output\.$/;

/** Claude's Agent SDK puts these beside a tool's result. A message that has other text too is still a request. */
const isReminder = (text: string): boolean =>
  text.startsWith("<system-reminder>") &&
  text.split("</system-reminder>").every((piece) => /^\s*(<system-reminder>|$)/.test(piece));

/** Keeps what a framework says in the user's name from being taken for the request. */
function relabelFrameworkMessages(messages: Message[], findings: Findings): Message[] {
  if (messages.length < 2) return messages;
  const kept: Message[] = [];
  let asked = false;
  for (const message of messages) {
    const text = asked && message.role === "user" ? joinText(message.parts) : "";
    asked ||= message.role === "user";
    if (OTHER_AGENTS.test(text) || NOTICE.test(text) || isReminder(text)) {
      kept.push({ role: "system", parts: [{ type: "text", text: text.replace(OTHER_AGENTS, "For context: ") }] });
      findings.repaired = true;
    } else if (text && RETRY_PROMPT.test(text)) {
      // The user never saw the answer that was rejected.
      if (kept.at(-1)?.role === "assistant" && kept.at(-1)!.parts.every(isText)) kept.pop();
      findings.repaired = true;
    } else kept.push(message);
  }
  return kept;
}

function withoutScratchpad(message: Message, findings: Findings): Message[] {
  const parts = message.role === "assistant" ? message.parts.flatMap(readScratchpad) : message.parts;
  if (parts.every((part, i) => part === message.parts[i])) return [message];
  findings.repaired = true;
  return groupIntoMessages(parts, "assistant");
}

const hasContent = (part: Part): boolean => !isText(part) || /\S/.test(part.text);

/** Reads the convention's `{role, parts}`, and the `{role, content}` of providers and frameworks. */
export function readMessages(list: unknown[], defaultRole: Role, findings: Findings): Message[] {
  let messages: Message[] = [];
  for (const item of list) {
    const raw = unwrapMessage(item);
    const role = readRole(raw.role, defaultRole);
    let parts = readParts(raw, role, findings);
    if (role === "assistant") parts = moveAnswerLast(joinTextChunks(parts, findings), raw.finish_reason);
    // Strands ends a run that waits for a person like this, and does not say on which call. Its text is for the app.
    if (raw.finish_reason === "interrupt") {
      findings.pending ??= readToolCall({});
      parts = parts.filter((part) => !isText(part));
    }
    // A choice has its finish reason beside its message.
    const reason = raw.finish_reason ?? (item as Raw | null)?.finish_reason;
    if (reason) findings.isFinished ||= /^(stop|end_turn)$/i.test(toText(reason));
    if (role === "system") parts = parts.filter((part) => !isText(part) || !isPlaceholder(part.text));
    for (const message of groupIntoMessages(parts, role === "tool" ? "assistant" : role)) messages.push(message);
  }
  if (defaultRole === "assistant") messages = joinMessageChunks(messages, findings);
  messages = messages.flatMap((message) => withoutScratchpad(message, findings));
  // Blank text is kept up to here, because a chunk may be one space.
  if (!messages.every(({ parts }) => parts.every(hasContent))) {
    messages = messages.flatMap(({ role, parts }) => groupIntoMessages(parts.filter(hasContent), role));
  }
  const read = readToolOutputs(messages, findLabelledTool);
  findings.repaired ||= read !== messages;
  return relabelFrameworkMessages(read, findings);
}
