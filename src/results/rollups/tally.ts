// Turns a run into a tally, and pools tallies.
import { getCheckScores, getVersionCheckScores, scoreCounts } from "../../checks/scores.ts";
import { NO_VALUE } from "../../model/dimensions.ts";
import type { CheckScores, Estimates, Item, Outcome, Rate, Summary } from "../../model/results.ts";
import { poolPerformance } from "../../stats/performance.ts";
import { poolRates } from "../../stats/rate.ts";
import { compareText, groupBy, sumBy } from "../../util/collections.ts";
import type { Window } from "../../util/time.ts";
import { poolFeedback } from "../feedback.ts";
import { getOwn } from "../slices/narrow.ts";
import type { Score, Slice, Tally, VersionSlice } from "./schema.ts";

/** A version that names a commit or a replica could otherwise make a tally grow with the traffic. */
const MAX_VERSIONS = 8;

const mapValues = <T>(record: Record<string, T> | null, value: (source: T) => number): Record<string, number> =>
  Object.fromEntries(Object.entries(record ?? {}).map(([name, source]) => [name, value(source)]));

/** A later release may add keys of any type to the funnel, and only numbers can be pooled. */
const keepCounts = (record: object): Record<string, number> =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => typeof value === "number"));

const keepBusiest = (versions: VersionSlice[]): VersionSlice[] =>
  versions
    .toSorted((a, b) => b.readTraffic - a.readTraffic || compareText(a.version ?? "", b.version ?? ""))
    .slice(0, MAX_VERSIONS);

function buildScore(
  source: Window & { evaluator: string; series: string; traffic: number },
  count: (outcome: Outcome) => number,
  { passRate, successRate }: Estimates,
): Score {
  const counts = { passed: count("passed"), failed: count("failed"), skipped: count("skipped") };
  return { ...source, ...counts, lost: count("errored") + count("missing"), passRate, successRate };
}

function buildCheckScores(scores: CheckScores, span: Window, traffic: number): Score[] {
  return Object.entries(scores).flatMap(([evaluator, { series, passed, failed, errored: lost, passRate }]) =>
    passRate
      ? { evaluator, series, ...span, traffic, passed, failed, skipped: 0, lost, passRate, successRate: null }
      : [],
  );
}

/** A tally of the first release has only the checks' counts, from which its scores are then made. */
export function withCheckScores(tally: Tally): Tally {
  if (tally.checkScores) return tally;
  const { from, to, traffic, checksPassed, checksFailed } = tally;
  const scores = Object.entries(checksFailed).map(
    ([name, failed]) => [name, scoreCounts(checksPassed[name] ?? 0, failed)] as const,
  );
  const checkScores = buildCheckScores(Object.fromEntries(scores), { from, to }, traffic);
  const versions = tally.versions.map((slice, _, all) => (all.length === 1 ? { ...slice, checkScores } : slice));
  return { ...tally, checkScores, versions };
}

function sliceByVersion(summary: Summary, items: Item[], span: Window): VersionSlice[] {
  const itemsByVersion = groupBy(items, (item) => item.version ?? null);
  return summary.versions.map((part) => {
    const { version, traffic, brokenTraffic, evaluators } = part;
    const picks = itemsByVersion.get(version) ?? [];
    const scores = Object.entries(evaluators).flatMap(([evaluator, estimates]) => {
      const series = summary.evaluators[evaluator]?.series;
      const count = (outcome: Outcome) => picks.filter((item) => item.results?.[evaluator]?.outcome === outcome).length;
      return series === undefined ? [] : [buildScore({ evaluator, series, traffic, ...span }, count, estimates)];
    });
    const checkScores = buildCheckScores(getVersionCheckScores(summary, part), span, traffic);
    const performance = poolPerformance([getOwn(summary.dimensions?.version, version ?? NO_VALUE) ?? {}]);
    return { version, ...span, readTraffic: traffic, brokenTraffic, scores, checkScores, ...performance };
  });
}

export function tallyRun(summary: Summary, items: Item[]): Tally {
  const span = { from: Date.parse(summary.window.from), to: Date.parse(summary.window.to) };
  const traffic = summary.traffic ?? 0;
  const unjudged = summary.status === "skipped" || summary.status === "failed";
  const { broken = {}, picked = {}, ...stages } = summary.funnel ?? {};
  return {
    ...span,
    runs: 1,
    coveredMs: span.to - span.from,
    traffic,
    skippedTraffic: unjudged ? traffic : 0,
    uncountedRuns: unjudged && summary.traffic === null ? 1 : 0,
    readTraffic: sumBy(summary.versions, (version) => version.traffic),
    brokenTraffic: sumBy(summary.versions, (version) => version.brokenTraffic),
    tokens: summary.tokens,
    funnel: keepCounts(stages),
    broken,
    picked: keepCounts(picked),
    checksPassed: mapValues(summary.checks, (check) => check.passed),
    checksFailed: mapValues(summary.checks, (check) => check.failed),
    checksSkipped: mapValues(summary.checks, (check) => check.skipped),
    scores: Object.entries(summary.evaluators).map(([evaluator, result]) =>
      buildScore({ evaluator, series: result.series, traffic, ...span }, (outcome) => result[outcome], result),
    ),
    checkScores: buildCheckScores(getCheckScores(summary), span, traffic),
    ...poolPerformance([summary]),
    feedback: summary.feedback,
    versions: keepBusiest(sliceByVersion(summary, items, span)),
  };
}

const mergeSpans = (parts: Window[]): Window => ({
  from: parts.reduce((from, part) => Math.min(from, part.from), Infinity),
  to: parts.reduce((to, part) => Math.max(to, part.to), -Infinity),
});

const poolKnownRates = (rates: (Rate | null)[]): Rate | null => poolRates(rates.filter((rate) => rate !== null));

/** One score for each evaluator and series: rates of different series are never pooled. */
export function poolScores(scores: Score[]): Score[] {
  return [...groupBy(scores, (score) => `${score.series} ${score.evaluator}`).values()].map((parts) => ({
    ...parts[0]!,
    ...mergeSpans(parts),
    traffic: sumBy(parts, (part) => part.traffic),
    passed: sumBy(parts, (part) => part.passed),
    failed: sumBy(parts, (part) => part.failed),
    skipped: sumBy(parts, (part) => part.skipped),
    lost: sumBy(parts, (part) => part.lost),
    passRate: poolKnownRates(parts.map((part) => part.passRate)),
    successRate: poolKnownRates(parts.map((part) => part.successRate)),
  }));
}

export const poolSlices = (slices: Slice[]): Slice => ({
  ...mergeSpans(slices),
  readTraffic: sumBy(slices, (slice) => slice.readTraffic),
  brokenTraffic: sumBy(slices, (slice) => slice.brokenTraffic),
  scores: poolScores(slices.flatMap((slice) => slice.scores)),
  checkScores: poolScores(slices.flatMap((slice) => slice.checkScores ?? [])),
  ...poolPerformance(slices),
  feedback: poolFeedback(slices.map((slice) => slice.feedback)),
});

function addCounts(records: Record<string, number>[]): Record<string, number> {
  const byName = groupBy(records.flatMap(Object.entries<number>), ([name]) => name);
  return Object.fromEntries([...byName].map(([name, entries]) => [name, sumBy(entries, ([, count]) => count)]));
}

/** Pools one or more tallies. */
export function poolTallies(stored: Tally[]): Tally {
  const tallies = stored.map(withCheckScores);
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
    funnel: addCounts(tallies.map((tally) => tally.funnel)),
    broken: addCounts(tallies.map((tally) => tally.broken)),
    picked: addCounts(tallies.map((tally) => tally.picked)),
    checksPassed: addCounts(tallies.map((tally) => tally.checksPassed)),
    checksFailed: addCounts(tallies.map((tally) => tally.checksFailed)),
    checksSkipped: addCounts(tallies.map((tally) => tally.checksSkipped)),
    versions: keepBusiest([...byVersion].map(([version, slices]) => ({ version, ...poolSlices(slices) }))),
  };
}
