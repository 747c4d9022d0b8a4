// The GenAI convention up to v1.36, which writes one event or log record for each message.
import { isRecord } from "../../util/collections.ts";
import { type SpanEvent, toText } from "../span.ts";
import {
  type Content,
  type ContentGap,
  decodeJson,
  type Format,
  looksTruncated,
  missingContent,
  readContent,
} from "./format.ts";
import { isStructuredOutput } from "./messages.ts";

const MESSAGE_EVENT = /^gen_ai\.(system|user|assistant|tool)\.message$/;

/** Python's Azure Monitor exporter drops a log record's event name, and with it the role. */
export const UNNAMED_MESSAGE = "gen_ai.unnamed.message";

/** Restores the names. Bare text is taken to alternate back from the request, and to be the system's if it opens. */
function nameEvents(events: SpanEvent[]): SpanEvent[] {
  if (!events.some(({ name }) => name === UNNAMED_MESSAGE)) return events;
  const named = [...events];
  for (let i = events.length - 1; i >= 0; i--) {
    if (events[i]!.name !== UNNAMED_MESSAGE) continue;
    const text = events[i]!.attributes.get("gen_ai.event.content");
    const body = decodeField(text);
    const fields = isRecord(body) ? body : {};
    const byOrder = named[i + 1]?.name !== "gen_ai.user.message" ? "user" : i > 0 ? "assistant" : "system";
    const role = toText(fields.role) || (fields.tool_calls ? "assistant" : fields.id ? "tool" : byOrder);
    const isChoice = "index" in fields || "finish_reason" in fields || (body === text && i === events.length - 1);
    named[i] = { ...events[i]!, name: isChoice ? "gen_ai.choice" : `gen_ai.${role}.message` };
  }
  return named;
}

/** A field that is an object in a log record's body is JSON text in a span event's attributes. */
function decodeField(value: unknown): unknown {
  const decoded = decodeJson(value);
  return decoded.gap ? value : decoded.value;
}

const BEDROCK_BLOCK = /^(text|toolUse|toolResult|image|document|video|audio|cachePoint|interruptResponse|\w+Content)$/;

/** Content is text or a list of blocks, and the text may itself be a list in JSON, above all a tool's result. */
const isBlock = (item: unknown, role: string): boolean =>
  isRecord(item) &&
  (role === "tool" ? "toolResult" in item : !!item.type || Object.keys(item).some((key) => BEDROCK_BLOCK.test(key)));

function toMessage({ name, attributes }: SpanEvent): Record<string, unknown> | ContentGap {
  const packed = attributes.get("gen_ai.event.content");
  const body = packed === undefined ? { value: Object.fromEntries(attributes) } : decodeJson(packed);
  if (body.gap) return body.gap;
  const fields = isRecord(body.value) ? body.value : { content: body.value };
  const role = MESSAGE_EVENT.exec(name)?.[1] ?? "assistant";
  const inner = decodeField(fields.message);
  // Strands writes an agent's answer, which may be JSON, where the convention has a message.
  const message = isRecord(inner) && !isStructuredOutput(inner) ? inner : { content: fields.message, ...fields };
  if (looksTruncated(message.content) || looksTruncated(message.tool_calls)) return "truncated";
  const parts = decodeField(message.content);
  // Google ADK logs Gemini's whole message as the content.
  if (isRecord(message.content) && message.content.parts) return { role, ...message.content };
  const isPartList = Array.isArray(parts) && parts.length > 0 && parts.every((part) => isBlock(part, role));
  return { ...message, role, tool_calls: decodeField(message.tool_calls), ...(isPartList && { content: parts }) };
}

function readEvents(events: SpanEvent[], speaker: "user" | "assistant"): Content | undefined {
  const messages = events.map(toMessage);
  const gap = messages.find((message) => typeof message === "string");
  if (gap) return missingContent(gap);
  return events.length > 0 ? readContent(messages, speaker) : undefined;
}

export const messageEvents: Format = {
  readContent(span) {
    const events = nameEvents(span.events);
    const input = events.filter(({ name }) => MESSAGE_EVENT.test(name));
    const output = events.filter(({ name }) => name === "gen_ai.choice");
    return { input: readEvents(input, "user"), output: readEvents(output, "assistant") };
  },
};
