import { isRecord } from "../../util/collections.ts";
import type { Span, SpanEvent } from "../span.ts";
import { decode, type Gap, hasCutLength, lost, type Side, sideOf, type Sides } from "./side.ts";

const MESSAGE_EVENT = /^gen_ai\.(system|user|assistant|tool)\.message$/;

/** Fields that are structures in a log record's body are JSON text in a span event's attributes. */
function structured(value: unknown): unknown {
  const decoded = decode(value);
  return decoded.gap ? value : decoded.value;
}

function messageOf({ name, attributes }: SpanEvent): Record<string, unknown> | Gap {
  const packed = attributes.get("gen_ai.event.content");
  const body = packed === undefined ? { value: Object.fromEntries(attributes) } : decode(packed);
  if (body.gap) return body.gap;
  const fields = isRecord(body.value) ? body.value : { content: body.value };
  const role = MESSAGE_EVENT.exec(name)?.[1] ?? "assistant";
  const inner = structured(fields.message);
  const message = isRecord(inner) ? inner : { content: inner, ...fields };
  if (hasCutLength(message.content) || hasCutLength(message.tool_calls)) return "truncated";
  const parts = structured(message.content);
  const isPartList = role !== "tool" && Array.isArray(parts) && parts.every((p) => isRecord(p) && (p.type ?? p.text));
  return { ...message, role, tool_calls: structured(message.tool_calls), ...(isPartList && { content: parts }) };
}

function sideFrom(events: SpanEvent[]): Side | undefined {
  const messages = events.map(messageOf);
  const gap = messages.find((message) => typeof message === "string");
  if (gap) return lost(gap);
  return events.length > 0 ? sideOf(messages, "user") : undefined;
}

/** The convention up to v1.36: one event for each message. */
export function readMessageEvents({ events }: Span): Sides {
  return {
    input: sideFrom(events.filter(({ name }) => MESSAGE_EVENT.test(name))),
    output: sideFrom(events.filter(({ name }) => name === "gen_ai.choice")),
  };
}
