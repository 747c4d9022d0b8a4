// Turns of one conversation tend to pass or fail together, so a run of them says less than its size suggests.
import type { Estimates, Item, Summary } from "../model/results.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { rateWithInterval } from "./rate.ts";

/** How many times larger the variance of the weighted rate is than if each turn stood alone. */
function designEffect(items: Item[], evaluator: string): number {
  const turns = items.flatMap(({ conversationId, weight, results }) => {
    const outcome = results?.[evaluator]?.outcome;
    const isScored = outcome === "passed" || outcome === "failed";
    return weight && isScored ? [{ conversationId, weight, passed: Number(outcome === "passed") }] : [];
  });
  const conversations = [...groupBy(turns, (turn) => turn.conversationId ?? turn).values()];
  if (conversations.length === turns.length) return 1;
  if (conversations.length === 1) return turns.length;

  const rate = sumBy(turns, ({ weight, passed }) => weight * passed) / sumBy(turns, ({ weight }) => weight);
  // Where all turns ended alike nothing shows how they hang together, so the worst is assumed.
  const isUniform = turns.every(({ passed }) => passed === turns[0]!.passed);
  const residual = ({ weight, passed }: (typeof turns)[number]): number => weight * (isUniform ? 1 : passed - rate);
  const together = sumBy(conversations, (own) => sumBy(own, residual) ** 2);
  const apart = sumBy(turns, (turn) => residual(turn) ** 2);
  return Math.max(1, (together / apart) * (conversations.length / (conversations.length - 1)));
}

function discounted<T extends Estimates>(evaluators: Record<string, T>, items: Item[]): Record<string, T> {
  return Object.fromEntries(
    Object.entries(evaluators).map(([name, estimates]) => {
      const rate = estimates.successRate;
      const successRate =
        rate && rateWithInterval(rate.estimate, rate.effectiveSize / designEffect(items, name), rate.traffic);
      return [name, { ...estimates, successRate }];
    }),
  );
}

/** The summary, with the size of each success rate cut to what the run's conversations are worth. */
export const correctForClustering = (summary: Summary, items: Item[]): Summary => ({
  ...summary,
  evaluators: discounted(summary.evaluators, items),
  versions: summary.versions.map((part) => {
    const own = items.filter(({ version }) => (version ?? null) === part.version);
    return { ...part, evaluators: discounted(part.evaluators, own) };
  }),
});
