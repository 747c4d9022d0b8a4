import type { Message } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { MAX_ATTRIBUTE_CHARS } from "../limits.ts";
import { isTooDeep, parseJson } from "../values.ts";
import { messagesOf } from "./messages.ts";
import { isRedacted } from "./parts.ts";

/** Why content that was written cannot be read, the gravest first. */
export const GAPS = ["too_large", "truncated", "pointer", "redacted"] as const;
export type Gap = (typeof GAPS)[number];

/** What went into a call, or what came out. */
export interface Side {
  messages: Message[];
  gap?: Gap;
  /** The messages are in the convention's `parts` form, the only one that Foundry reads. */
  partsForm?: boolean;
}

/** What one form of telemetry says of a span. */
export interface Sides {
  instructions?: Side;
  input?: Side;
  output?: Side;
}

export const lost = (gap: Gap): Side => ({ messages: [], gap });

const CUT_AT = [8192, 262_144];
const LONGEST_CHARACTER_BYTES = 4;

/** Plain text shows no other sign of a cut than its length, which exporters count in characters or in bytes. */
export function hasCutLength(value: unknown): boolean {
  if (typeof value !== "string") return false;
  const bytes = Buffer.byteLength(value);
  const slack = bytes === value.length ? 1 : LONGEST_CHARACTER_BYTES;
  return CUT_AT.some((limit) => value.length === limit || (bytes <= limit && bytes > limit - slack));
}

/** An attribute that should hold JSON. The pointer's text is not documented, so any other text is taken for one. */
export function decode(attribute: unknown): { value: object; gap?: undefined } | { gap: Gap } {
  const text = typeof attribute === "string" ? attribute : undefined;
  if (text !== undefined && text.length > MAX_ATTRIBUTE_CHARS) return { gap: "too_large" };
  let value = text === undefined ? attribute : parseJson(text);
  if (typeof value === "string") value = parseJson(value);
  if (typeof value === "object" && value !== null) return isTooDeep(value) ? { gap: "too_large" } : { value };
  if (isRedacted(text ?? "")) return { gap: "redacted" };
  return { gap: /^\s*(\[\s*[{"]|\{\s*")/.test(text ?? "") ? "truncated" : "pointer" };
}

function isBlanked(messages: Message[]): boolean {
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
export function unwrapped(item: unknown): unknown {
  const decoded = typeof item === "string" && item.startsWith("{") ? decode(item) : undefined;
  return decoded && !decoded.gap ? decoded.value : item;
}

const isMessage = (value: object): boolean => "role" in value || "parts" in value || "content" in value;

/** A list of messages, as JSON text or parsed. Those that state no role are `speaker`'s. */
export function sideOf(attribute: unknown, speaker: Message["role"]): Side | undefined {
  if (attribute === undefined || attribute === null || attribute === "" || attribute === "null") return undefined;
  const decoded = decode(attribute);
  if (decoded.gap) return lost(decoded.gap);
  const { value } = decoded;
  if (!Array.isArray(value) && !isMessage(value)) return Object.keys(value).length > 0 ? lost("pointer") : undefined;
  const list: unknown[] = !Array.isArray(value) ? [value] : value.every(isRecord) ? value : value.map(unwrapped);
  const messages = messagesOf(list, speaker);
  if (isBlanked(messages)) return lost("redacted");
  return { messages, partsForm: list.every((item) => isRecord(item) && Array.isArray(item.parts)) };
}

/** One message that an attribute holds as plain text. */
export function spokenBy(role: Message["role"], text: string | undefined): Side | undefined {
  if (!text) return undefined;
  return hasCutLength(text) ? lost("truncated") : sideOf([{ role, content: text }], role);
}
