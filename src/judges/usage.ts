// Adds up what a judge used, and prices it.
import type { Agent } from "../config/agent.ts";
import type { JudgeUsage } from "../model/results.ts";
import type { UsageByModel } from "../model/verdict.ts";
import { findPrice, priceTokens } from "../traces/usage.ts";
import { groupBy, sumBy } from "../util/collections.ts";

/** The sum has a cost only if every part has. */
export function addUsage(given: (JudgeUsage | undefined)[]): JudgeUsage | undefined {
  const parts = given.filter((one) => one !== undefined);
  if (parts.length === 0) return undefined;
  const cacheWriteTokens = sumBy(parts, (part) => part.cacheWriteTokens ?? 0);
  return {
    inputTokens: sumBy(parts, ({ inputTokens }) => inputTokens),
    cachedTokens: sumBy(parts, ({ cachedTokens }) => cachedTokens),
    ...(cacheWriteTokens > 0 && { cacheWriteTokens }),
    outputTokens: sumBy(parts, ({ outputTokens }) => outputTokens),
    ...(parts.every(({ cost }) => cost !== undefined) && { cost: sumBy(parts, ({ cost = 0 }) => cost) }),
  };
}

export function addUsageByModel(parts: UsageByModel[]): UsageByModel {
  const byModel = groupBy(parts.flatMap(Object.entries<JudgeUsage>), ([model]) => model);
  return Object.fromEntries([...byModel].map(([model, own]) => [model, addUsage(own.map(([, usage]) => usage))!]));
}

/** Endpoints that report a write to their cache bill it at 1.25 times the input price. */
const CACHE_WRITE_SURCHARGE = 0.25;

export const priceUsage = (byModel: UsageByModel, prices: Agent["prices"] = {}): JudgeUsage[] =>
  Object.entries(byModel).map(([model, usage]) => {
    const price = findPrice([model], prices);
    if (!price) return usage;
    const inputTokens = usage.inputTokens + (usage.cacheWriteTokens ?? 0) * CACHE_WRITE_SURCHARGE;
    return { ...usage, cost: priceTokens(price, { ...usage, inputTokens }) };
  });
