// Pools tallies into the points of the report's charts.
import { keepNewestSeries, type Measure, measureKey, ofSource, poolMeasures } from "../results/measure.ts";
import type { Slice, Tally } from "../results/rollups/schema.ts";
import { poolSlices, poolTallies } from "../results/rollups/tally.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { DAY, HOUR, MINUTE } from "../util/time.ts";
import type { Figure, Line, Period, Point, Trend } from "./model.ts";

const STEPS_MS = [HOUR, 2 * HOUR, 3 * HOUR, 4 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 3 * DAY, 7 * DAY, 14 * DAY];
/** At this effective size the interval around 90% is about six points each way, which the eye can follow. */
const READABLE_SIZE = 100;
/** Pooling stops here even if points are still noisy: the band says so, and one point is no trend. */
const MIN_POINTS = 6;
/** A version that leads again after this much traffic without it was rolled back to. */
const ABSENT_TRAFFIC = 100;

const roundRate = (rate: number): number => Number(rate.toFixed(5));
const minutesBefore = (end: number, at: number): number => Math.round((end - at) / MINUTE);
const groupByStep = <T extends { from: number }>(parts: T[], stepMs: number): T[][] => [
  ...groupBy(parts, (part) => Math.floor(part.from / stepMs)).values(),
];

/** The steps that are no shorter than the windows and give at most `maxPoints`, shortest first. */
function listSteps(parts: { from: number; to: number }[], maxPoints: number): number[] {
  const longest = parts.reduce((ms, part) => Math.max(ms, part.to - part.from), 0);
  const steps = STEPS_MS.filter((step) => step >= longest && groupByStep(parts, step).length <= maxPoints);
  return steps.length > 0 ? steps : [Math.max(longest, STEPS_MS.at(-1)!)];
}

function chooseStep(scores: Measure[], maxPoints: number): number {
  const size = sumBy(scores, (score) => score.passRate?.effectiveSize ?? score.passed + score.failed);
  const steps = listSteps(scores, maxPoints);
  const points = (step: number) => groupByStep(scores, step).length;
  const allowed = steps.filter((step, index) => index === 0 || points(step) >= MIN_POINTS);
  return allowed.find((step) => size / points(step) >= READABLE_SIZE) ?? allowed.at(-1)!;
}

function toPoint({ from, to, passed, failed, rate }: Measure, segment: number, end: number): Point {
  const counts = [minutesBefore(end, from), minutesBefore(end, to), segment, passed, failed] as const;
  return rate ? [...counts, roundRate(rate.estimate), roundRate(rate.low), roundRate(rate.high)] : [...counts];
}

export function buildLine(evaluator: string, scores: Measure[], end: number, maxPoints: number): Line {
  const stepMs = chooseStep(scores, maxPoints);
  const pooled = groupByStep(scores, stepMs)
    .flatMap(poolMeasures)
    .sort((a, b) => a.from - b.from)
    .slice(-2 * maxPoints);
  const seriesChanges: number[] = [];
  let segment = 0;
  const points = pooled.map((score, index) => {
    const before = pooled[index - 1] ?? score;
    if (before.series !== score.series) seriesChanges.push(score.from);
    if (before.series !== score.series || score.from - before.to > 2 * stepMs) segment++;
    return toPoint(score, segment, end);
  });
  return { evaluator, stepMs, points, seriesChanges };
}

/** Each gives a point's two numbers, or nothing if the traces do not record them. */
const FIGURES: Record<Figure["kind"], (slice: Slice) => [value: number, second: number] | undefined> = {
  broken: ({ brokenTraffic, readTraffic }) =>
    readTraffic > 0 ? [brokenTraffic / readTraffic, readTraffic] : undefined,
  feedback: ({ measures }) => {
    const { passed, failed } = ofSource(measures, "feedback")[0] ?? { passed: 0, failed: 0 };
    const all = passed + failed;
    return all > 0 ? [Math.min(1, Math.max(0, failed / all)), all] : undefined;
  },
  latency: ({ latencyMs }) => latencyMs && [latencyMs.p50, latencyMs.p95],
  tokens: ({ usage }) => usage && [Math.round(usage.inputTokens + usage.outputTokens), Math.round(usage.outputTokens)],
  cost: ({ cost }) => cost && [cost.mean, cost.total],
};

function buildFigures(all: Slice[], end: number, maxPoints: number): Figure[] {
  // Rates are slow to pool, and only feedback needs one.
  const slices = all.map((slice) => ({ ...slice, measures: ofSource(slice.measures, "feedback") }));
  const pooled = groupByStep(slices, listSteps(slices, maxPoints)[0]!).map((parts) => poolSlices(parts));
  const whole = poolSlices(slices);
  return Object.entries(FIGURES).flatMap(([kind, measure]) => {
    const points = pooled.flatMap((slice): Figure["points"] => {
      const values = measure(slice);
      return values ? [[minutesBefore(end, slice.from), minutesBefore(end, slice.to), ...values]] : [];
    });
    const overall = measure(whole);
    return overall ? { kind: kind as Figure["kind"], points, overall } : [];
  });
}

/** A line has one value at a time, so a series gives way to one that was adopted for all of its time, and is listed first. */
const dropReplaced = (measures: Measure[]): Measure[] =>
  measures.filter(
    (one) =>
      measures.find(
        (other) => measureKey(other) === measureKey(one) && other.from <= one.from && other.to >= one.to,
      ) === one,
  );

function buildTrend(slices: Slice[], end: number, maxPoints: number): Trend {
  const all = slices.flatMap(({ measures }) =>
    dropReplaced(measures.filter((one) => one.rate ?? one.unjudgedTraffic ?? one.passed + one.failed > 0)),
  );
  const buildLines = (source: Measure["source"]) =>
    [...groupBy(ofSource(all, source), ({ name }) => name)].map(([name, own]) => buildLine(name, own, end, maxPoints));
  return { lines: buildLines("evaluator"), checks: buildLines("check"), figures: buildFigures(slices, end, maxPoints) };
}

/** Finds where a version first appears, or leads again after an absence. Concurrent versions are marked once. */
export function versionChanges(tallies: Tally[]): Period["versionChanges"] {
  const trafficWhenSeen = new Map<string | null, number>();
  const changes: Period["versionChanges"] = [];
  let traffic = 0;
  for (const { versions, readTraffic } of tallies) {
    for (const { version, from, readTraffic: own } of versions) {
      const seen = trafficWhenSeen.get(version);
      const returned = seen !== undefined && traffic - seen >= ABSENT_TRAFFIC && own > readTraffic / 2;
      const isNew = seen === undefined && from > tallies.find((tally) => tally.readTraffic > 0)!.from;
      if (version !== null && (isNew || returned)) changes.push({ at: from, version });
      trafficWhenSeen.set(version, traffic + readTraffic);
    }
    traffic += readTraffic;
  }
  return changes.sort((a, b) => a.at - b.at);
}

/** Pools the tallies, and keeps the most recent series of each evaluator and check alone. */
export function poolCurrentSeries(tallies: Tally[]): Tally {
  const tally = poolTallies(tallies);
  const keepNewest = <T extends Slice>(slice: T): T => ({
    ...slice,
    // The page pools nothing, so it needs no histogram.
    latencyMs: slice.latencyMs && { ...slice.latencyMs, histogram: "" },
    measures: keepNewestSeries(slice.measures),
  });
  return { ...keepNewest(tally), versions: tally.versions.map(keepNewest) };
}

/** Takes one or more tallies, oldest first. */
export function buildPeriod(tallies: Tally[], maxPoints: number): Period {
  const tally = poolCurrentSeries(tallies);
  const slices = tallies.flatMap(({ versions }) => versions);
  const versionTrends = tally.versions.map(({ version }) => {
    const own = slices.filter((slice) => slice.version === version);
    return { version, ...buildTrend(own, tally.to, maxPoints) };
  });
  return {
    tally,
    trends: [buildTrend(tallies, tally.to, maxPoints), ...(versionTrends.length > 1 ? versionTrends : [])],
    versionChanges: versionChanges(tallies).slice(-maxPoints),
  };
}
