// Turns a run into a tally, and pools tallies.
import { addUsage } from "../../judges/usage.ts";
import { poolPerformance } from "../../stats/performance.ts";
import { compareText, groupBy, sumBy } from "../../util/collections.ts";
import { type Measure, poolMeasures } from "../measure.ts";
import { summaryWindow } from "../repository.ts";
import { measureTraffic, narrowToVersions, type Run } from "../run.ts";
import type { Day, Slice, Tally, VersionSlice } from "./schema.ts";

/** A version that names a commit or a replica could otherwise make a tally grow with the traffic. */
const MAX_VERSIONS = 8;

/** A later release may add keys of any type to the funnel, and only numbers can be pooled. */
const keepCounts = (record: object): Record<string, number> =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => typeof value === "number"));

/** The newest version is the likeliest cause of an alert, and has had the least time to gather traffic. */
const NEWEST_VERSIONS = 3;

function limitVersions(versions: VersionSlice[]): VersionSlice[] {
  const busiest = versions.toSorted(
    (a, b) => b.readTraffic - a.readTraffic || compareText(a.version ?? "", b.version ?? ""),
  );
  const newest = busiest.toSorted((a, b) => b.from - a.from).slice(0, NEWEST_VERSIONS);
  const kept = [...new Set([...newest, ...busiest])].slice(0, MAX_VERSIONS);
  return busiest.filter((one) => kept.includes(one));
}

const toSlice = ({ summary, measures, parts }: Run): Slice => ({
  ...summaryWindow(summary),
  readTraffic: measureTraffic({ parts }),
  brokenTraffic: sumBy(parts, (part) => part.brokenTraffic),
  // Pooling drops what only one run can say, such as the cause of its errors.
  measures: poolMeasures(measures).filter(({ source, rate }) => source !== "check" || rate),
  ...poolPerformance(parts),
});

export function tallyRun(run: Run): Tally {
  const { summary, parts } = run;
  const whole = toSlice(run);
  const traffic = summary.traffic ?? 0;
  const unjudged = summary.status === "skipped" || summary.status === "failed";
  const { broken = {}, picked = {}, ...stages } = summary.funnel ?? {};
  const unpicked = (summary.funnel?.distinct ?? 0) - sumBy(Object.values(keepCounts(picked)), Number);
  return {
    ...whole,
    ...poolPerformance([summary]),
    runs: 1,
    coveredMs: whole.to - whole.from,
    traffic,
    skippedTraffic: unjudged ? traffic : 0,
    uncountedRuns: unjudged && summary.traffic === null ? 1 : 0,
    tokens: summary.tokens,
    judgeUsage: summary.judgeUsage,
    funnel: keepCounts({ ...stages, ...(unjudged && { [summary.status]: unpicked }) }),
    broken,
    picked: keepCounts(picked),
    versions: limitVersions(
      parts.map(({ version }) => ({ version, ...toSlice(narrowToVersions(run, (one) => one === version)) })),
    ),
  };
}

export const poolSlices = (slices: Slice[]): Slice => ({
  from: slices.reduce((from, slice) => Math.min(from, slice.from), Infinity),
  to: slices.reduce((to, slice) => Math.max(to, slice.to), -Infinity),
  readTraffic: sumBy(slices, (slice) => slice.readTraffic),
  brokenTraffic: sumBy(slices, (slice) => slice.brokenTraffic),
  measures: poolMeasures(slices.flatMap((slice) => slice.measures)),
  ...poolPerformance(slices),
});

function addCounts(records: Record<string, number>[]): Record<string, number> {
  const byName = groupBy(records.flatMap(Object.entries<number>), ([name]) => name);
  return Object.fromEntries([...byName].map(([name, entries]) => [name, sumBy(entries, ([, count]) => count)]));
}

/** Pools one or more tallies. */
export function poolTallies(tallies: Tally[]): Tally {
  const byVersion = groupBy(
    tallies.flatMap((tally) => tally.versions),
    (slice) => slice.version,
  );
  return {
    ...poolSlices(tallies),
    runs: sumBy(tallies, (tally) => tally.runs),
    coveredMs: sumBy(tallies, (tally) => tally.coveredMs),
    traffic: sumBy(tallies, (tally) => tally.traffic),
    skippedTraffic: sumBy(tallies, (tally) => tally.skippedTraffic),
    uncountedRuns: sumBy(tallies, (tally) => tally.uncountedRuns),
    tokens: sumBy(tallies, (tally) => tally.tokens),
    judgeUsage: addUsage(tallies.map((tally) => tally.judgeUsage)),
    funnel: addCounts(tallies.map((tally) => tally.funnel)),
    broken: addCounts(tallies.map((tally) => tally.broken)),
    picked: addCounts(tallies.map((tally) => tally.picked)),
    versions: limitVersions([...byVersion].map(([version, slices]) => ({ version, ...poolSlices(slices) }))),
  };
}

/** An adopted series comes first, so that it is the one that counts where both cover the same time. */
function addSeries<T extends Slice>(own: T, adopted: Slice | undefined): T {
  const isKnown = ({ name, series }: Measure) => own.measures.some((one) => one.name === name && one.series === series);
  const added = adopted?.measures.filter((one) => one.source === "evaluator" && !isKnown(one)) ?? [];
  return { ...own, measures: [...added, ...own.measures] };
}

/** The day's windows, each with the series that were adopted for it and what they cost. Its traffic counts once. */
export const listWindows = ({ runs, adopted = [] }: Day): Day["runs"] =>
  runs.map((window) => ({
    ...window,
    tally: adopted
      .filter(({ rejudgeOf }) => rejudgeOf === window.run)
      .reduce(
        (own, { tally }) => ({
          ...addSeries(own, tally),
          versions: own.versions.map((one) =>
            addSeries(
              one,
              tally.versions.find(({ version }) => version === one.version),
            ),
          ),
          tokens: own.tokens + tally.tokens,
          judgeUsage: addUsage([own.judgeUsage, tally.judgeUsage]),
        }),
        window.tally,
      ),
  }));
