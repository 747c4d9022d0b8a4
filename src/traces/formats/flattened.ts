import { groupBy, isRecord } from "../../util/collections.ts";
import type { Span } from "../span.ts";
import { parseJson, textOf } from "../values.ts";
import { hasCutLength, lost, type Side, sideOf, type Sides, spokenBy } from "./side.ts";

type Fields = Iterable<readonly [string, unknown]>;

/** The list that `prefix.0.key`, `prefix.1.key` and so on spell out. */
export function listUnder(prefix: string, fields: Fields): Record<string, unknown>[] {
  const found = [];
  for (const [key, value] of fields) {
    const place = key.startsWith(prefix) && /^\.(\d+)\.(?:function\.)?(.+)$/.exec(key.slice(prefix.length));
    if (place) found.push({ index: Number(place[1]), key: place[2] ?? "", value });
  }
  return [...groupBy(found, ({ index }) => index)]
    .sort(([a], [b]) => a - b)
    .map(([, group]) => Object.fromEntries(group.map(({ key, value }) => [key, value])));
}

function messageOf(fields: Record<string, unknown>): Record<string, unknown> {
  // A message with several parts has them as JSON text.
  const parts = fields.role === "tool" ? undefined : parseJson(textOf(fields.content));
  const isPartList = Array.isArray(parts) && parts.length > 0 && parts.every((part) => isRecord(part) && part.type);
  return {
    ...fields,
    ...(isPartList && { content: parts }),
    tool_calls: listUnder("tool_calls", Object.entries(fields)),
  };
}

function sideUnder(prefix: string, { attributes }: Span, speaker: "user" | "assistant"): Side | undefined {
  const list = listUnder(prefix, attributes);
  if (list.some((fields) => Object.values(fields).some(hasCutLength))) return lost("truncated");
  if (list.length > 0) return sideOf(list.map(messageOf), speaker);
  const whole = sideOf(attributes.get(prefix), speaker);
  return whole?.gap === "pointer" ? spokenBy(speaker, textOf(attributes.get(prefix))) : whole;
}

/** `gen_ai.prompt.0.content` and its kin, from OpenLLMetry and the earliest convention. */
export const readFlattened = (span: Span): Sides => ({
  input: sideUnder("gen_ai.prompt", span, "user"),
  output: sideUnder("gen_ai.completion", span, "assistant"),
});
