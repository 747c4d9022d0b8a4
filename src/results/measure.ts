// A measure is anything that passes or fails a share of an agent's traffic. Trends, slices, comparisons, floors and
// alerts are written once, for this type. To add one, give it a source here and return it from `listMeasures`.
import * as z from "zod";
import { openEnum, openObject } from "../model/open-schemas.ts";
import { type CheckScores, type EvaluatorSummary, type Rate, rateSchema, type Summary } from "../model/results.ts";
import { poolRates, rateWithInterval } from "../stats/rate.ts";
import { groupBy, sumBy } from "../util/collections.ts";

export const SOURCES = ["evaluator", "check", "feedback", "issue"] as const;
export type Source = (typeof SOURCES)[number];

/** The figures of one run, or of runs pooled. Times are Unix milliseconds. */
export const measureSchema = openObject({
  source: openEnum(SOURCES),
  name: z.string(),
  /** Changes with whatever decides its outcomes. Figures of different series are never pooled. */
  series: z.string(),
  from: z.number(),
  to: z.number(),
  /** All the traffic that it was asked about. */
  traffic: z.number(),
  /** An evaluator counts picks, a check counts traces, and feedback counts ratings. */
  passed: z.number(),
  failed: z.number(),
  skipped: z.number(),
  /** Those that are errored or missing. */
  lost: z.number(),
  /** The rate that is shown and tested. For an evaluator it is the success rate, in which crashes count as failures. */
  rate: rateSchema.nullable(),
  /** The rate over the traffic that passed or failed. */
  passRate: rateSchema.nullable(),
  /** The share of the judgeable traffic that got no outcome, for whatever reason. */
  unscoredShare: z.number(),
  /** Where there is no rate to carry it: the traffic whose content kept it from getting a verdict. */
  unjudgedTraffic: z.number().optional(),
});
export type Measure = z.infer<typeof measureSchema>;
export type MeasureName = Pick<Measure, "source" | "name">;

export const measureKey = ({ source, name }: MeasureName): string => `${source} ${name}`;

export const findMeasure = <T extends MeasureName>(all: T[], { source, name }: MeasureName): T | undefined =>
  all.find((one) => one.source === source && one.name === name);

export const ofSource = <T extends MeasureName>(all: T[], source: Source): T[] =>
  all.filter((one) => one.source === source);

/** What only one run can say of an evaluator. */
export type RunMeasure = Measure &
  Partial<Pick<EvaluatorSummary, "safety" | "cause" | "varianceRatio" | "designEffect">>;

const countShare = (lost: number, scored: number): number => lost && lost / (lost + scored);

/** One pick may stand for most of the traffic, so the picks are counted only where they have no weights. */
function measureUnscored({ coverage, passRate, scored, errored, missing }: EvaluatorSummary, traffic: number): number {
  if (errored + missing === 0) return 0;
  if (!passRate || coverage === null) return countShare(errored + missing, scored);
  return Math.max(0, 1 - (coverage * traffic) / passRate.traffic);
}

/** The scores of a whole run, or of a part of its traffic. */
export interface Scores extends Pick<Summary, "evaluators" | "feedback"> {
  checkScores?: CheckScores;
  traffic: number | null;
}

export function listMeasures(scores: Scores, { from, to }: Pick<Measure, "from" | "to">): RunMeasure[] {
  const common = { from, to, traffic: scores.traffic ?? 0, skipped: 0, lost: 0, unscoredShare: 0 };
  const evaluators = Object.entries(scores.evaluators).map(([name, one]): RunMeasure => {
    const { series, passed, failed, skipped, passRate, unjudgedTraffic, safety, cause, varianceRatio, designEffect } =
      one;
    const counts = { passed, failed, skipped, lost: one.errored + one.missing, unjudgedTraffic };
    const rates = { rate: one.successRate, passRate, unscoredShare: measureUnscored(one, common.traffic) };
    return {
      source: "evaluator",
      name,
      series,
      ...common,
      ...counts,
      ...rates,
      safety,
      cause,
      varianceRatio,
      designEffect,
    };
  });
  const checks = Object.entries(scores.checkScores ?? {}).map(([name, one]): Measure => {
    const { series, passed, failed, errored: lost, passRate } = one;
    const rates = { rate: passRate, passRate, unscoredShare: countShare(lost, passed + failed) };
    return { source: "check", name, series, ...common, passed, failed, lost, ...rates };
  });
  if (!scores.feedback) return [...evaluators, ...checks];
  // A changed rating moves one that an earlier run counted, so one run's count can be negative.
  const { positive, negative, toPositive, toNegative } = scores.feedback;
  const [passed, failed] = [positive + toPositive - toNegative, negative + toNegative - toPositive];
  const counts = { ...common, passed, failed, ...rateRatings(passed, failed) };
  return [...evaluators, ...checks, { source: "feedback", name: "feedback", series: "", ...counts }];
}

function rateRatings(positive: number, negative: number): Pick<Measure, "rate" | "passRate"> {
  const total = positive + negative;
  const rate = total > 0 ? rateWithInterval(Math.min(1, Math.max(0, positive / total)), total, total) : null;
  return { rate, passRate: rate };
}

/** Pools one or more measures of one series. The result can be pooled again. */
export function poolMeasure(parts: Measure[]): Measure {
  const { source, name, series } = parts[0]!;
  const add = (read: (part: Measure) => number | undefined): number => sumBy(parts, (part) => read(part) ?? 0);
  const [passed, failed, lost] = [add((one) => one.passed), add((one) => one.failed), add((one) => one.lost)];
  const [traffic, unjudged] = [add((one) => one.traffic), add((one) => one.unjudgedTraffic)];
  const pool = (key: "rate" | "passRate") =>
    poolRates(
      parts.flatMap((part) => part[key] ?? []),
      unjudged,
    );
  const passRate = pool("passRate");
  const rates =
    source === "feedback"
      ? rateRatings(passed, failed)
      : { passRate, rate: source === "check" ? passRate : pool("rate") };
  return {
    source,
    name,
    series,
    from: parts.reduce((from, part) => Math.min(from, part.from), Infinity),
    to: parts.reduce((to, part) => Math.max(to, part.to), -Infinity),
    traffic,
    passed,
    failed,
    skipped: add((one) => one.skipped),
    lost,
    ...rates,
    unscoredShare:
      traffic > 0 ? add((one) => one.unscoredShare * one.traffic) / traffic : countShare(lost, passed + failed),
    ...(unjudged > 0 && !passRate && { unjudgedTraffic: unjudged }),
  };
}

/** Gives one measure for each name and series. */
export const poolMeasures = (all: Measure[]): Measure[] =>
  [...groupBy(all, (one) => `${one.series} ${measureKey(one)}`).values()].map(poolMeasure);

/** A rate says more than bare verdicts, as of listed ids, and those say more than nothing. */
export const rankEvidence = ({ rate, passed, failed }: Measure): number => (rate ? 2 : passed + failed > 0 ? 1 : 0);

/** Of each measure's pooled series, the one that counts for monitoring: the newest of those that say the most. */
export const keepNewestSeries = (pooled: Measure[]): Measure[] =>
  [...groupBy(pooled, measureKey).values()].map(
    (own) => own.toSorted((a, b) => rankEvidence(b) - rankEvidence(a) || b.to - a.to || b.from - a.from)[0]!,
  );

/** The one rate that sums up an agent: the lowest of any evaluator or, with no judge, of any check. */
export function findLowestRate(measures: Measure[]): { name: string; rate: Rate } | undefined {
  const rated = (source: Measure["source"]) =>
    ofSource(measures, source).flatMap(({ name, rate }) => (rate ? { name, rate } : []));
  const own = rated("evaluator").length > 0 ? rated("evaluator") : rated("check");
  return own.sort((a, b) => a.rate.estimate - b.rate.estimate)[0];
}
