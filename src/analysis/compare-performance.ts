// The latency, tokens and cost of one side of a comparison.
import { NO_VALUE, type Performance } from "../model/dimensions.ts";
import type { Summary } from "../model/results.ts";
import { summaryWindow } from "../results/repository.ts";
import { getOwn } from "../results/slices/narrow.ts";
import { poolPerformance } from "../stats/performance.ts";
import { collectRates, selectVersions, type Side, type SidePerformance, type SideRuns } from "./compare.ts";

function measureSide(side: SideRuns, other: Side): SidePerformance {
  const listParts = (summary: Summary): Performance[] =>
    selectVersions(summary, side, other).flatMap<Performance>((part) =>
      "run" in part ? part : (getOwn(summary.dimensions?.version, part.version ?? NO_VALUE) ?? []),
    );
  // Each run passes for a rate with the size of its pool, so that the rates' rules choose among runs of the same traces.
  const { rates } = collectRates(side, other, side.summaries, (summary) => {
    const { run, finishedAt, funnel } = summary;
    if (!funnel || !listParts(summary).some(({ latencyMs, usage }) => latencyMs ?? usage)) return [];
    const rate = { estimate: 1, low: 1, high: 1, effectiveSize: funnel.found - funnel.thinned, traffic: funnel.found };
    const times = { ...summaryWindow(summary), finishedAt: Date.parse(finishedAt) };
    return [{ run, evaluator: "", series: "", ...times, rate, unscored: 0 }];
  });
  const runs = new Set(rates.map(({ run }) => run));
  const { latencyMs, ...rest } = poolPerformance(side.summaries.filter(({ run }) => runs.has(run)).flatMap(listParts));
  return { ...(latencyMs && { latencyMs: { p50: latencyMs.p50, p95: latencyMs.p95 } }), ...rest };
}

export const comparePerformance = (a: SideRuns, b: SideRuns): Record<"a" | "b", SidePerformance> => ({
  a: measureSide(a, b),
  b: measureSide(b, a),
});
