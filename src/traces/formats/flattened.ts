// OpenLLMetry and the earliest GenAI convention flatten lists into attributes such as `gen_ai.prompt.0.content`.
import { groupBy, isRecord } from "../../util/collections.ts";
import { parseJson, type Span, toText } from "../span.ts";
import {
  type Content,
  type Format,
  looksTruncated,
  missingContent,
  readContent,
  readPlainText,
  readToolDefinition,
} from "./format.ts";

const MANY_ATTRIBUTES = 100;

type Fields = Iterable<readonly [string, unknown]>;

/** Rebuilds the list that the keys `prefix.0.key`, `prefix.1.key` and so on describe. */
export function unflatten(prefix: string, fields: Fields): Record<string, unknown>[] {
  const found = [];
  for (const [key, value] of fields) {
    const match = key.startsWith(prefix) && /^\.(\d+)\.(?:function\.)?(.+)$/.exec(key.slice(prefix.length));
    if (match) found.push({ index: Number(match[1]), key: match[2] ?? "", value });
  }
  return [...groupBy(found, ({ index }) => index)]
    .sort(([a], [b]) => a - b)
    .map(([, group]) => Object.fromEntries(group.map(({ key, value }) => [key, value])));
}

function toMessage(fields: Record<string, unknown>): Record<string, unknown> {
  // A message with several parts has them as JSON text.
  const parts = fields.role === "tool" ? undefined : parseJson(toText(fields.content));
  const isPartList = Array.isArray(parts) && parts.length > 0 && parts.every((part) => isRecord(part) && part.type);
  return {
    ...fields,
    ...(isPartList && { content: parts }),
    tool_calls: unflatten("tool_calls", Object.entries(fields)),
  };
}

function readPrefixed(prefix: string, { attributes }: Span, speaker: "user" | "assistant"): Content | undefined {
  const list = unflatten(prefix, attributes);
  if (list.some((fields) => Object.values(fields).some(looksTruncated))) return missingContent("truncated");
  // An SDK that is at its limit of attributes drops the oldest, and rows do not say so.
  if (
    list.length > 0 &&
    attributes.size > MANY_ATTRIBUTES &&
    !attributes.has(`${prefix}.0.role`) &&
    list.at(-1)!.role
  ) {
    return missingContent("truncated");
  }
  if (list.length > 0) return readContent(list.map(toMessage), speaker);
  const whole = readContent(attributes.get(prefix), speaker);
  return whole?.gap === "pointer" ? readPlainText(speaker, toText(attributes.get(prefix))) : whole;
}

export const flattenedMessages: Format = {
  readContent: (span) => ({
    input: readPrefixed("gen_ai.prompt", span, "user"),
    output: readPrefixed("gen_ai.completion", span, "assistant"),
  }),
};

export const flattenedTools: Format = {
  readToolDefinitions: ({ attributes }) =>
    attributes.has("llm.request.functions.0.name")
      ? unflatten("llm.request.functions", attributes).flatMap(readToolDefinition)
      : undefined,
};
