// Reduces a run to the few numbers that the alerts need. They are stored in the alert state, so they hold no user text.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { openEnum, openObject } from "../model/open-schemas.ts";
import type { Item, Summary } from "../model/results.ts";
import { findMeasure, type MeasureName, type RunMeasure, SOURCES } from "../results/measure.ts";
import type { Run } from "../results/run.ts";
import { measureWorstCaseSize } from "../stats/clustering.ts";
import { type Sample, sampleSchema } from "../stats/rate.ts";
import { getOwn, sumBy } from "../util/collections.ts";

export const MAX_TRACE_IDS = 5;
const MAX_CAUSE_LENGTH = 400;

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
  /** What that is a share of. Absent for turns. */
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

function extractMeasureFigures(measure: RunMeasure, picks: Item[]): MeasureFigures {
  const { source, name, series, passed, failed, lost, unscoredShare, rate, varianceRatio, cause } = measure;
  const sample = rate && rate.effectiveSize > 0 ? { rate: rate.estimate, size: rate.effectiveSize } : undefined;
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

function measureIntactShare({ funnel }: Summary): Sample | undefined {
  const size = funnel ? funnel.found - funnel.thinned : 0;
  if (!funnel || size === 0) return undefined;
  return { rate: 1 - sumBy(Object.values(funnel.broken), (count) => count) / size, size };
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
    unit: summary.unit,
    failure: status === "failed" ? (notes.join(" ") || "The run failed.").slice(0, MAX_CAUSE_LENGTH) : undefined,
    // Those who rate are too few and too selective for an alert.
    measures: measures
      .filter(({ source }) => source !== "feedback")
      .map((one) => ({ ...extractMeasureFigures(one, picks), floor: findFloor(floor, one, measures) })),
  };
}
