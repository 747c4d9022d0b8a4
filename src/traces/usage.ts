// Adds up the tokens that an agent's turn used.
import type { Interaction } from "../model/interaction.ts";
import { sumBy } from "../util/collections.ts";
import type { OwnedSpans } from "./span-tree.ts";
import type { Span } from "./span.ts";

const INPUT = ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"];
const OUTPUT = ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"];

function readCount({ attributes }: Span, keys: string[]): number {
  const key = keys.find((one) => attributes.has(one));
  const count = key === undefined ? 0 : Number(attributes.get(key));
  return Number.isSafeInteger(count) && count > 0 ? count : 0;
}

const hasUsage = (span: Span): boolean => readCount(span, INPUT) + readCount(span, OUTPUT) > 0;

/** A span that records usage includes that of the spans inside it, so only the outermost ones count. */
export function measureUsage({ outermost, spans }: OwnedSpans): Interaction["usage"] {
  const recorded = (outermost.some(hasUsage) ? outermost : spans).filter(hasUsage);
  if (recorded.length === 0) return undefined;
  const ids = new Set<string | undefined>(recorded.map(({ spanId }) => spanId));
  const counted = recorded.filter(({ parentId }) => !ids.has(parentId));
  return {
    inputTokens: sumBy(counted, (span) => readCount(span, INPUT)),
    outputTokens: sumBy(counted, (span) => readCount(span, OUTPUT)),
  };
}
