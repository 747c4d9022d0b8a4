// The GenAI convention up to v1.36, which writes one event or log record for each message.
import { isRecord } from "../../util/collections.ts";
import type { SpanEvent } from "../span.ts";
import {
  type Content,
  type ContentGap,
  decodeJson,
  type Format,
  looksTruncated,
  missingContent,
  readContent,
} from "./format.ts";

const MESSAGE_EVENT = /^gen_ai\.(system|user|assistant|tool)\.message$/;

/** A field that is an object in a log record's body is JSON text in a span event's attributes. */
function decodeField(value: unknown): unknown {
  const decoded = decodeJson(value);
  return decoded.gap ? value : decoded.value;
}

function toMessage({ name, attributes }: SpanEvent): Record<string, unknown> | ContentGap {
  const packed = attributes.get("gen_ai.event.content");
  const body = packed === undefined ? { value: Object.fromEntries(attributes) } : decodeJson(packed);
  if (body.gap) return body.gap;
  const fields = isRecord(body.value) ? body.value : { content: body.value };
  const role = MESSAGE_EVENT.exec(name)?.[1] ?? "assistant";
  const inner = decodeField(fields.message);
  const message = isRecord(inner) ? inner : { content: inner, ...fields };
  if (looksTruncated(message.content) || looksTruncated(message.tool_calls)) return "truncated";
  const parts = decodeField(message.content);
  const isPartList = role !== "tool" && Array.isArray(parts) && parts.every((p) => isRecord(p) && (p.type ?? p.text));
  return { ...message, role, tool_calls: decodeField(message.tool_calls), ...(isPartList && { content: parts }) };
}

function readEvents(events: SpanEvent[]): Content | undefined {
  const messages = events.map(toMessage);
  const gap = messages.find((message) => typeof message === "string");
  if (gap) return missingContent(gap);
  return events.length > 0 ? readContent(messages, "user") : undefined;
}

export const messageEvents: Format = {
  readContent: ({ events }) => ({
    input: readEvents(events.filter(({ name }) => MESSAGE_EVENT.test(name))),
    output: readEvents(events.filter(({ name }) => name === "gen_ai.choice")),
  }),
};
