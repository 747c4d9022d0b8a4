// Sums up a run for the tests of states.ts: how much each series saw of it, and how much of that had each cause.
import { OTHER_VALUES } from "../model/dimensions.ts";
import { isIssueId, type IssueWindow } from "../model/issues.ts";
import type { Item } from "../model/results.ts";
import {
  countSymptoms,
  CRASHES,
  estimateFreeRate,
  listFailedEvaluators,
  nameSeries,
  observe,
  REMAINDER,
  type RunIssues,
} from "../results/issues.ts";
import { summaryWindow } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { measureWorstCaseSize } from "../stats/clustering.ts";
import { groupBy, mapValues, sumBy } from "../util/collections.ts";

type Figures = Pick<IssueWindow, "sizes" | "hits">;
const NO_FIGURES: Figures = { sizes: {}, hits: {} };

function countJudged(run: Run, known: RunIssues): Figures {
  if (!known.isGrouped(run.picks)) return NO_FIGURES;
  const evaluators = Object.entries(run.summary.evaluators);
  // The size is that of a window without the issue, so that it does not depend on the outcomes.
  const sizes = evaluators.map(([name, series]) => {
    const { picks, passRate } = estimateFreeRate(run, (pick) => observe(pick, [name]));
    const size = passRate ? Math.min(passRate.effectiveSize, measureWorstCaseSize(picks, "issue")) : 0;
    return [nameSeries(name, series), size] as const;
  });
  const listCauses = (pick: Item): string[] => {
    const ids = known.listCauses(pick).filter(isIssueId);
    return listFailedEvaluators(pick).length === 0 ? [] : ids.length > 0 ? ids : [REMAINDER];
  };
  const names = evaluators.map(([name]) => name);
  const size = Math.max(0, ...sizes.map(([, one]) => one));
  const hits = [...new Set(run.picks.flatMap(listCauses))].map((cause) => {
    const { passRate } = estimateFreeRate(run, (pick) =>
      listCauses(pick).includes(cause) ? { outcome: "failed" } : observe(pick, names),
    );
    return [cause, size * (1 - (passRate?.estimate ?? 1))] as const;
  });
  return { sizes: Object.fromEntries(sizes), hits: Object.fromEntries(hits) };
}

function countPool({ parts, summary }: Run): Figures {
  const symptoms = parts.flatMap((part) => Object.entries(part.symptoms ?? {}));
  // Where a symptom may be among those that were not listed, its absence shows nothing.
  const isComplete = parts.every((part) => countSymptoms(part, []));
  const read = sumBy(parts, (part) => part.interactions ?? part.traffic);
  if (!isComplete || read === 0) return NO_FIGURES;
  const judgeable = (summary.funnel?.distinct ?? 0) + (summary.funnel?.duplicates ?? 0);
  const checks = Object.entries(summary.checkScores ?? {}).map(
    ([name, score]) => [nameSeries(name, score), Math.max(score.failed, judgeable - score.errored)] as const,
  );
  const byKey = [...groupBy(symptoms, ([key]) => key)].filter(([key]) => key !== OTHER_VALUES);
  return {
    sizes: { ...Object.fromEntries(checks), [CRASHES]: read },
    hits: Object.fromEntries(byKey.map(([key, own]) => [key, sumBy(own, ([, one]) => one.conversations)])),
  };
}

/** Takes a whole run with its picks. */
export function toIssueWindow(run: Run, known: RunIssues): IssueWindow {
  const [judged, pool] = [countJudged(run, known), countPool(run)];
  const round = (all: Record<string, number>) => mapValues(all, (value) => Number(value.toPrecision(4)));
  return {
    run: run.holds[0]!,
    ...summaryWindow(run.summary),
    live: run.summary.kind === "live" && run.summary.rejudgeOf === undefined,
    ...(known.listUngrouped(run.picks).length > 0 && { ungrouped: true }),
    sizes: round({ ...pool.sizes, ...judged.sizes }),
    hits: round({ ...pool.hits, ...judged.hits }),
  };
}
