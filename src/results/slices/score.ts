// Gives each slice of a run its success rates, from the same weighted picks as the run's own.
import { OTHER_VALUES } from "../../model/dimensions.ts";
import type { Item, Rate, Summary } from "../../model/results.ts";
import { roundFigure } from "../../stats/performance.ts";
import { mapValues, sumBy } from "../../util/collections.ts";
import { estimateRates } from "../items.ts";
import { listValues } from "../where.ts";

export const roundRate = (rate: Rate | null): Rate | null =>
  rate && (mapValues<unknown, unknown>(rate, (one) => (typeof one === "number" ? roundFigure(one) : one)) as Rate);

/** The share of a pick's weight that each of its values has. */
export function listShares(item: Item, name: string): [value: string, share: number][] {
  const shares = item.shares && Object.hasOwn(item.shares, name) && item.shares[name];
  return shares ? Object.entries(shares) : listValues(item, name).map((value) => [value, 1]);
}

/** Keeps the picks that have such a value, each with the part of its weight that does. */
export const narrowItems = (items: Item[], name: string, isWanted: (value: string) => boolean): Item[] =>
  items.flatMap((item) => {
    const share = sumBy(listShares(item, name), ([value, own]) => (isWanted(value) ? own : 0));
    if (share === 0) return [];
    if (share >= 1) return item;
    return { ...item, weight: item.weight && item.weight * share };
  });

export function scoreSlices(
  dimensions: Summary["dimensions"],
  evaluators: string[],
  items: Item[],
): Summary["dimensions"] {
  if (!dimensions) return undefined;
  return mapValues(dimensions, (slices, name) =>
    mapValues(slices, (slice, value) => {
      const own = narrowItems(items, name, (one) => value === (Object.hasOwn(slices, one) ? one : OTHER_VALUES));
      const rates = evaluators.map((evaluator) => {
        const { successRate } = estimateRates(evaluator, own, [{ ...slice, version: null }]);
        return [evaluator, { successRate: roundRate(successRate) }] as const;
      });
      return { ...slice, evaluators: Object.fromEntries(rates) };
    }),
  );
}
