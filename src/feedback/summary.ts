// Sets end users' feedback beside the judge's verdicts, for one run and for runs pooled.
import type { Feedback, FeedbackCounts } from "../model/feedback.ts";
import type { Item } from "../model/results.ts";
import { isScored, wilsonBounds } from "../stats/rate.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";

function buildFeedback(counts: FeedbackCounts, verdicts: Feedback["disliked"]): Feedback {
  const { positive, negative } = counts;
  const [total, estimate] = [positive + negative, positive / (positive + negative)];
  const disliked = [...groupBy(verdicts, ({ evaluator }) => evaluator)].map(([evaluator, parts]) => ({
    evaluator,
    passed: sumBy(parts, ({ passed }) => passed),
    failed: sumBy(parts, ({ failed }) => failed),
  }));
  return {
    ...counts,
    positiveRate: total > 0 ? { estimate, ...wilsonBounds(estimate, total) } : null,
    disliked: disliked.sort((a, b) => compareText(a.evaluator, b.evaluator)),
  };
}

const NO_RATINGS: FeedbackCounts = { positive: 0, negative: 0, toPositive: 0, toNegative: 0 };

/** Gives nothing if the window had no rating and no disliked pick. */
export function summarizeFeedback(dislikedPicks: Item[], counts = NO_RATINGS): Feedback | undefined {
  const verdicts = dislikedPicks
    .flatMap(({ results = {} }) => Object.entries(results))
    .filter(([, { outcome }]) => isScored(outcome))
    .map(([evaluator, { outcome }]) => ({
      evaluator,
      passed: Number(outcome === "passed"),
      failed: Number(outcome === "failed"),
    }));
  return verdicts.length + sumBy(Object.values(counts), Number) > 0 ? buildFeedback(counts, verdicts) : undefined;
}

/** A changed rating moves the one that an earlier run counted. What finds none to move stays, for a wider pool. */
export function poolFeedback(all: (Feedback | undefined)[]): Feedback | undefined {
  const parts = all.filter((part) => part !== undefined);
  if (parts.length === 0) return undefined;
  const add = (key: keyof FeedbackCounts): number => sumBy(parts, (part) => part[key]);
  const [positive, negative, net] = [add("positive"), add("negative"), add("toPositive") - add("toNegative")];
  const moved = Math.max(-positive, Math.min(negative, net));
  const counts = {
    positive: positive + moved,
    negative: negative - moved,
    toPositive: Math.max(0, net - moved),
    toNegative: Math.max(0, moved - net),
  };
  return buildFeedback(
    counts,
    parts.flatMap((part) => part.disliked),
  );
}
