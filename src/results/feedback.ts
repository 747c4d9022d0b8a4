// Sets end users' feedback beside the judge's verdicts, for one run and for runs pooled.
import type { Feedback, FeedbackCounts, WindowFeedback } from "../model/feedback.ts";
import type { Item, Summary } from "../model/results.ts";
import { isScored, wilsonBounds } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { DAY, startOfDay } from "../util/time.ts";
import { readDay, readItems, skipUnreadable, summaryWindow } from "./repository.ts";

export const listItemTraces = ({ traceIds, traceId }: Pick<Item, "traceId" | "traceIds">): string[] =>
  traceIds ?? (traceId ? [traceId] : []);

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

/** Gives nothing if the window had no rating and no disliked pick. */
export function summarizeFeedback(counts: FeedbackCounts, dislikedPicks: Item[]): Feedback | undefined {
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

/** Finds the picks of earlier scheduled runs that were disliked only after those runs had been planned. */
export async function findLateDisliked(
  results: Store,
  summary: Summary,
  dislikes: WindowFeedback["lateDislikes"],
): Promise<Item[]> {
  if (dislikes.length === 0 || summary.kind === "adhoc") return [];
  const { from, to } = summaryWindow(summary);
  const ids = new Set(dislikes.map(({ traceId }) => traceId));
  const mayHoldOne = (run: Summary): boolean => {
    const window = summaryWindow(run);
    // A conversation is judged when it has ended, which may be windows after the turn that was rated.
    const holds = (at: number): boolean => at < window.to && (at >= window.from || run.unit === "conversation");
    return run.kind !== "adhoc" && window.to <= from && dislikes.some(({ at }) => holds(at));
  };
  const found: Item[] = [];
  const earliest = dislikes.reduce((least, { at }) => Math.min(least, at), from) - (to - from);
  for (let day = startOfDay(earliest); day < from; day += DAY) {
    for (const run of (await readDay(results, summary.agent, day, () => {})).filter(mayHoldOne)) {
      const picks = readItems(results, run, (item) =>
        item.feedback !== "negative" && listItemTraces(item).some((id) => ids.has(id)) ? item : [],
      );
      found.push(...((await skipUnreadable(picks, [])) ?? []).flat());
    }
  }
  return found;
}
