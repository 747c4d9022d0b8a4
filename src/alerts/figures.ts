// Reduces a run to the few numbers that the alerts need. They are stored in the alert state, so they hold no user text.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { openEnum, openObject } from "../model/open-schemas.ts";
import { AGENT_FAULTS, type Cause, CHANGEABLE, type Item, type Rate, type Summary } from "../model/results.ts";
import { findMeasure, type MeasureName, type RunMeasure, SOURCES } from "../results/measure.ts";
import type { Run } from "../results/run.ts";
import { measureSlice } from "../results/slices/find.ts";
import { measureWorstCaseSize } from "../stats/clustering.ts";
import { type Sample, sampleSchema } from "../stats/rate.ts";
import { getOwn, sumBy } from "../util/collections.ts";

export const MAX_TRACE_IDS = 5;
const MAX_CAUSE_LENGTH = 400;

/** How the slice that a drop was blamed on does in one window. */
const blamedSchema = openObject({
  /** When that drop was noticed, which tells it from a further one. */
  since: z.number(),
  /** The slice's rates before and in the drop, and its share of the traffic in the drop. */
  usual: z.number(),
  dropped: z.number(),
  share: z.number(),
  /** It is a tenant or the like, which pauses and comes back. A version that is gone has been replaced. */
  returns: z.boolean(),
  isPresent: z.boolean(),
  inside: sampleSchema.optional(),
  outside: sampleSchema.optional(),
});
export type Blamed = z.infer<typeof blamedSchema>;

const measureFiguresSchema = openObject({
  source: openEnum(SOURCES),
  name: z.string(),
  series: z.string(),
  /** The picks that a judge scored, and those that it left without a verdict. */
  scored: z.number(),
  unscored: z.number(),
  /** The share of the traffic that the second stand for. */
  unscoredShare: z.number(),
  /** Its size is that of a draw without strata. The monitor adds what they gain, from `varianceRatio`. */
  sample: sampleSchema.optional(),
  varianceRatio: z.number().optional(),
  floor: z.number().optional(),
  cause: z.string().optional(),
  unsafe: openObject({ count: z.number(), traceIds: z.array(z.string()) }).optional(),
  blamed: z.array(blamedSchema).optional(),
});
export type MeasureFigures = z.infer<typeof measureFiguresSchema>;

export const figuresSchema = openObject({
  run: z.string(),
  from: z.number(),
  to: z.number(),
  /** Absent where the window was not read. */
  empty: z.boolean().optional(),
  /** The share of traces that were not broken. */
  intact: sampleSchema.optional(),
  /** The share in which the agent did not crash or fail to answer. */
  answered: sampleSchema.optional(),
  /** The commonest reason for which traces were broken, if most were. */
  brokenBy: z.string().optional(),
  /** What those are shares of. Absent for turns. */
  unit: z.string().optional(),
  /** Why the run as a whole failed. */
  failure: z.string().optional(),
  measures: z.array(measureFiguresSchema),
  /** Marks a backfilled window among live ones. It extends the baselines and is not tested itself. */
  baselineOnly: z.boolean().optional(),
});
export type WindowFigures = z.infer<typeof figuresSchema>;

/** One floor for all holds for evaluators only. An evaluator that has a built-in check's name keeps that name's floor. */
export function findFloor(
  floor: Agent["floor"],
  { source, name }: MeasureName,
  all: MeasureName[],
): number | undefined {
  if (source === "evaluator") return typeof floor === "object" ? getOwn(floor, name) : floor;
  const isOwnName = source === "check" && !findMeasure(all, { source: "evaluator", name });
  return isOwnName && typeof floor === "object" ? getOwn(floor, name) : undefined;
}

export const toSample = (rate: Rate | null | undefined): Sample | undefined =>
  rate && rate.effectiveSize > 0 ? { rate: rate.estimate, size: rate.effectiveSize } : undefined;

function extractMeasureFigures(measure: RunMeasure, picks: Item[]): MeasureFigures {
  const { source, name, series, passed, failed, lost, unscoredShare, rate, varianceRatio, cause } = measure;
  const sample = toSample(rate);
  if (source !== "evaluator") return { source, name, series, scored: 0, unscored: 0, unscoredShare: 0, sample };

  const figures: MeasureFigures = { source, name, series, scored: passed + failed, unscored: lost, unscoredShare };
  // If every verdict is missing, the success rate would reflect only the broken traces.
  if (sample && unscoredShare < 1) {
    // Where the picks are at hand, the worst case replaces the summary's correction, which is noisy in one window.
    const independent = sample.size * (picks.length > 0 ? (measure.designEffect ?? 1) : 1);
    figures.sample = {
      ...sample,
      size: Math.min(independent * (varianceRatio ?? 1), measureWorstCaseSize(picks, name)),
    };
    if (varianceRatio !== undefined) figures.varianceRatio = varianceRatio;
  }
  if (cause) figures.cause = cause.slice(0, MAX_CAUSE_LENGTH);
  if (measure.safety && failed > 0) {
    const traceIds = picks.flatMap((pick) => (pick.results?.[name]?.outcome === "failed" && pick.traceId) || []);
    figures.unsafe = { count: failed, traceIds: traceIds.slice(0, MAX_TRACE_IDS) };
  }
  return figures;
}

/** The share of traces that were not broken, or not for one of these reasons. */
export function measureIntactShare({ funnel }: Summary, reasons?: readonly string[]): Sample | undefined {
  const size = funnel ? funnel.found - funnel.thinned : 0;
  if (!funnel || size === 0) return undefined;
  const broken = sumBy(Object.entries(funnel.broken), ([reason, count]) =>
    reasons?.includes(reason) === false ? 0 : count,
  );
  return { rate: 1 - broken / size, size };
}

function findMainDamage(summary: Summary): string | undefined {
  if ((measureIntactShare(summary)?.rate ?? 1) >= 0.5) return undefined;
  return Object.entries(summary.funnel!.broken).sort(([, a], [, b]) => b - a)[0]?.[0];
}

/** With less than this part of the share that it had in the drop, a slice counts as absent. */
const PRESENT_SHARE = 0.25;

function measureBlamed(run: Run, measure: MeasureName, since: number, cause: Cause): Blamed {
  const { dimension, value, change, shareOfTraffic: share } = cause;
  const { inside, outside } = measureSlice([run], measure, dimension, value);
  const traffic = getOwn(getOwn(run.summary.dimensions, dimension), value)?.traffic ?? inside?.traffic ?? 0;
  return {
    since,
    usual: ((change === "drop" && cause.before.inside) || cause.outside).estimate,
    dropped: cause.inside.estimate,
    share,
    returns: change === "drop" && !CHANGEABLE.some((name) => name === dimension),
    isPresent: traffic > PRESENT_SHARE * share * (run.summary.traffic ?? 0),
    inside: toSample(inside),
    outside: toSample(outside),
  };
}

/** Adds how the slices do that open drops were blamed on. A shift in the mix ends when the whole is back. */
export function addBlamed(window: WindowFigures, run: Run, drops: { since: number; cause: Cause }[]): WindowFigures {
  const measures = window.measures.map((measure) => {
    const blamed = drops
      .filter(({ cause }) => cause.change !== "mix" && cause.evaluator === measure.name)
      .filter(({ cause }) => (cause.check ? "check" : "evaluator") === measure.source)
      .map(({ since, cause }) => measureBlamed(run, measure, since, cause));
    return blamed.length > 0 ? { ...measure, blamed } : measure;
  });
  return { ...window, measures };
}

export function extractFigures({ summary, measures, picks }: Run, floor: Agent["floor"]): WindowFigures {
  const { status, funnel, notes } = summary;
  const wasRead = funnel !== null || (status !== "failed" && status !== "skipped");
  return {
    run: summary.run,
    from: Date.parse(summary.window.from),
    to: Date.parse(summary.window.to),
    empty: wasRead ? (funnel ? funnel.found === 0 : status === "empty") : undefined,
    intact: measureIntactShare(summary),
    answered: measureIntactShare(summary, AGENT_FAULTS),
    brokenBy: findMainDamage(summary),
    unit: summary.unit,
    failure: status === "failed" ? (notes.join(" ") || "The run failed.").slice(0, MAX_CAUSE_LENGTH) : undefined,
    // Those who rate are too few and too selective for an alert.
    measures: measures
      .filter(({ source }) => source !== "feedback")
      .map((one) => ({ ...extractMeasureFigures(one, picks), floor: findFloor(floor, one, measures) })),
  };
}
