// The latency, tokens and cost of one side of a comparison.
import { NO_VALUE, type Performance } from "../model/dimensions.ts";
import type { Summary } from "../model/results.ts";
import { summaryWindow } from "../results/repository.ts";
import { getOwn } from "../results/slices/narrow.ts";
import { poolPerformance } from "../stats/performance.ts";
import { groupBy } from "../util/collections.ts";
import {
  collectRates,
  type Comparison,
  newestFirst,
  selectVersions,
  type Side,
  type SidePerformance,
  type SideRuns,
} from "./compare.ts";

/** Gives the side's figures in each unit that it has, the newest first. */
function measureSide(side: SideRuns, other: Side): Map<string, SidePerformance> {
  const listParts = (summary: Summary): Performance[] =>
    selectVersions(summary, side, other).flatMap<Performance>((part) =>
      "run" in part ? part : (getOwn(summary.dimensions?.version, part.version ?? NO_VALUE) ?? []),
    );
  // Each run passes for a rate with the size of its pool, so that the rates' rules choose among runs of the same traces.
  const { rates } = collectRates(side, other, side.summaries, (summary) => {
    const { run, finishedAt, funnel, unit = "turn" } = summary;
    if (!funnel || !listParts(summary).some(({ latencyMs, usage }) => latencyMs ?? usage)) return [];
    const rate = { estimate: 1, low: 1, high: 1, effectiveSize: funnel.found - funnel.thinned, traffic: funnel.found };
    const times = { ...summaryWindow(summary), finishedAt: Date.parse(finishedAt) };
    return [{ run, evaluator: "", series: unit, ...times, rate, unscored: 0 }];
  });
  const byUnit = [...groupBy(newestFirst(rates), ({ series }) => series)].map(([unit, own]) => {
    const runs = new Set(own.map(({ run }) => run));
    const { latencyMs, ...rest } = poolPerformance(
      side.summaries.filter(({ run }) => runs.has(run)).flatMap(listParts),
    );
    return [unit, { ...(latencyMs && { latencyMs: { p50: latencyMs.p50, p95: latencyMs.p95 } }), ...rest }] as const;
  });
  return new Map(byUnit);
}

/** A conversation takes longer and costs more than a turn, so figures of two units are neither pooled nor compared. */
export function comparePerformance(a: SideRuns, b: SideRuns): Comparison["performance"] {
  const [ofA, ofB] = [measureSide(a, b), measureSide(b, a)];
  const units = [...ofB.keys(), ...ofA.keys()];
  const shared = units.find((unit) => ofA.has(unit) && ofB.has(unit));
  if (shared === undefined && ofA.size > 0 && ofB.size > 0) return undefined;
  const unit = shared ?? units[0] ?? "";
  return { a: ofA.get(unit) ?? {}, b: ofB.get(unit) ?? {} };
}
