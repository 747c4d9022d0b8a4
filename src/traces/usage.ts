// Reads which model an agent's turn used, how many tokens, and what they cost.
import type { TurnRules } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import { sumBy } from "../util/collections.ts";
import { isAgentSpan } from "./match.ts";
import { type OwnedSpans, walkDown } from "./span-tree.ts";
import { getText, type Span } from "./span.ts";

const INPUT = ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"];
const OUTPUT = ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"];
const CACHED = [
  "gen_ai.usage.cache_read.input_tokens",
  "gen_ai.usage.cache_read_input_tokens",
  "llm.token_count.prompt_details.cache_read",
  "ai.usage.cachedInputTokens",
];
/** The requested model comes first: a call that crashes has no response, and would make a slice of its own. */
const MODEL = ["gen_ai.request.model", "llm.model_name", "ai.model.id", "gen_ai.response.model"];

function readCount({ attributes }: Span, keys: string[]): number {
  const key = keys.find((one) => attributes.has(one));
  const count = key === undefined ? 0 : Number(attributes.get(key));
  return Number.isSafeInteger(count) && count > 0 ? count : 0;
}

/** The convention's input includes the cached tokens. One that is smaller than those is Anthropic's own count, without them. */
function readInput(span: Span): number {
  const [input, cached] = [readCount(span, INPUT), readCount(span, CACHED)];
  return input < cached ? input + cached : input;
}

const hasUsage = (span: Span): boolean => readInput(span) + readCount(span, OUTPUT) > 0;

/** Returns the model of the agent's last call, else the one that its own span names. */
export function findModel({ spans }: OwnedSpans): string | undefined {
  for (let index = spans.length - 1; index >= 0; index--) {
    for (const key of MODEL) {
      const model = getText(spans[index]!.attributes, key);
      if (model) return model;
    }
  }
  return undefined;
}

/**
 * Returns the innermost spans that record tokens. One further out repeats their counts, and an agent's span may add
 * those of its sub-agents or of earlier turns.
 */
function findCountedSpans({ spans }: OwnedSpans, trace: Span[]): Span[] {
  const recorded = spans.filter(hasUsage);
  if (recorded.length <= 1) return recorded;
  const calls = recorded.filter((span) => !isAgentSpan(span));
  const candidates = new Set(calls.length > 0 ? calls : recorded);
  const innermost = new Set(candidates);
  walkDown<Span | undefined>(trace, (span, above) => {
    if (!candidates.has(span)) return above;
    if (above) innermost.delete(above);
    return span;
  });
  return [...innermost];
}

/** A dated snapshot, such as `gpt-4o-2024-08-06`, has the price of its model unless it has its own. */
export function findPrice(models: string[], prices: TurnRules["prices"] & {}) {
  const names = [...models, ...models.map((model) => model.replace(/-\d{4}-?\d\d-?\d\d$/, ""))];
  const name = names.find((one) => Object.hasOwn(prices, one));
  return name === undefined ? undefined : prices[name];
}

/** `inputTokens` includes the cached ones. */
export function priceTokens(
  { input, cachedInput = input, output }: NonNullable<ReturnType<typeof findPrice>>,
  { inputTokens, cachedTokens, outputTokens }: Record<"inputTokens" | "cachedTokens" | "outputTokens", number>,
): number {
  return ((inputTokens - cachedTokens) * input + cachedTokens * cachedInput + outputTokens * output) / 1e6;
}

export function measureUsage(
  owned: OwnedSpans,
  trace: Span[],
  prices: TurnRules["prices"],
): Pick<Interaction, "usage" | "cost"> {
  const counted = findCountedSpans(owned, trace);
  if (counted.length === 0) return {};
  const usage = {
    inputTokens: sumBy(counted, readInput),
    outputTokens: sumBy(counted, (span) => readCount(span, OUTPUT)),
  };
  if (!prices) return { usage };
  const agentModel = findModel(owned);
  let cost = 0;
  for (const span of counted) {
    const own = MODEL.toReversed().flatMap((key) => getText(span.attributes, key) ?? []);
    const price = findPrice(own.length > 0 ? own : [agentModel ?? ""], prices);
    if (!price) return { usage };
    const [cachedTokens, outputTokens] = [readCount(span, CACHED), readCount(span, OUTPUT)];
    cost += priceTokens(price, { inputTokens: readInput(span), cachedTokens, outputTokens });
  }
  return { usage, cost };
}
