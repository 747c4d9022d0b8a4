// Turns of one conversation tend to pass or fail together, so a sample of turns is less precise than its size
// suggests. A summary's rates allow for that effect as the verdicts show it, and alerts assume the worst case. Both
// need conversation ids; `estimateDispersion` in history.ts sees it without them, as extra variance between windows.
import type { Estimates, Item, Rate } from "../model/results.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { allowForUnjudged, isScored, rateWithInterval } from "./rate.ts";

/** The weighted, scored turns of one evaluator, by conversation. A turn with no conversation id stands alone. */
function groupScoredTurns(items: Item[], evaluator: string) {
  const turns = items.flatMap(({ conversationId, weight, results }) => {
    const outcome = results?.[evaluator]?.outcome;
    return weight && isScored(outcome) ? [{ conversationId, weight, passed: Number(outcome === "passed") }] : [];
  });
  return { turns, conversations: [...groupBy(turns, (turn) => turn.conversationId ?? turn).values()] };
}

const sumWeights = (turns: { weight: number }[]): number => sumBy(turns, ({ weight }) => weight);

/**
 * The effective sample size if the turns of a conversation always passed or failed together. It is Kish's formula one
 * power higher, which gives a little less, because false alarms come from the longest conversations.
 */
export function measureWorstCaseSize(items: Item[], evaluator: string): number {
  const { turns, conversations } = groupScoredTurns(items, evaluator);
  if (conversations.length === turns.length) return Infinity;
  const weights = conversations.map(sumWeights);
  const moment = (power: number): number => sumBy(weights, (weight) => weight ** power);
  return (moment(1) * moment(2)) / moment(3);
}

/** How many times larger the variance of the weighted rate is than it would be with independent turns. */
function measureDesignEffect(items: Item[], evaluator: string): number {
  const { turns, conversations } = groupScoredTurns(items, evaluator);
  if (conversations.length === turns.length) return 1;
  if (conversations.length === 1) return turns.length;

  const total = sumWeights(turns);
  const rate = sumBy(turns, ({ weight, passed }) => weight * passed) / total;
  // If every turn had the same outcome, the correlation cannot be measured, so the worst case is assumed.
  const allSameOutcome = turns.every(({ passed }) => passed === turns[0]!.passed);
  const residual = ({ weight, passed }: (typeof turns)[number]): number =>
    weight * (allSameOutcome ? 1 : passed - rate);
  // The jackknife: each conversation is left out in turn. A plain sum of squares is too small if some are long.
  const shift = (own: typeof turns): number => sumBy(own, residual) / (1 - sumWeights(own) / total);
  const clusteredVariance = sumBy(conversations, (own) => shift(own) ** 2) * (1 - 1 / conversations.length);
  const independentVariance = sumBy(turns, (turn) => residual(turn) ** 2);
  return Math.min(turns.length, Math.max(1, clusteredVariance / independentVariance));
}

/** Divides a rate's effective size by a design effect, which widens its interval. */
export function shrinkSample({ estimate, effectiveSize, traffic, unjudged }: Rate, designEffect: number): Rate {
  return allowForUnjudged(rateWithInterval(estimate, Math.max(1, effectiveSize / designEffect), traffic), unjudged);
}

/** Widens an evaluator's intervals by the design effect of its picks, and records that effect. */
export function correctEstimates<T extends Estimates>(estimates: T, items: Item[], evaluator: string): T {
  const designEffect = measureDesignEffect(items, evaluator);
  if (designEffect === 1) return estimates;
  const correct = (rate: Rate | null) => rate && shrinkSample(rate, designEffect);
  return {
    ...estimates,
    passRate: correct(estimates.passRate),
    successRate: correct(estimates.successRate),
    designEffect,
  };
}
