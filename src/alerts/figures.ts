// Reduces a run to the few numbers that the alerts need. They are stored in the alert state, so they hold no user text.
import * as z from "zod";
import { getCheckScores } from "../checks/scores.ts";
import type { Agent } from "../config/agent.ts";
import { sampleSchema } from "../stats/rate.ts";
import { openObject } from "../model/open-schemas.ts";
import type { EvaluatorSummary, Item, Summary } from "../model/results.ts";
import type { Sample } from "../stats/rate.ts";
import { measureWorstCaseSize } from "../stats/clustering.ts";
import { sumBy } from "../util/collections.ts";

export const MAX_TRACE_IDS = 5;
const MAX_CAUSE_LENGTH = 400;

const evaluatorFiguresSchema = openObject({
  name: z.string(),
  series: z.string(),
  scored: z.number(),
  unscored: z.number(),
  /** Its size is that of a draw without strata. The monitor adds what they gain, from `varianceRatio`. */
  success: sampleSchema.optional(),
  varianceRatio: z.number().optional(),
  floor: z.number().optional(),
  cause: z.string().optional(),
  unsafe: openObject({ count: z.number(), traceIds: z.array(z.string()) }).optional(),
});
export type EvaluatorFigures = z.infer<typeof evaluatorFiguresSchema>;

const checkFiguresSchema = openObject({
  name: z.string(),
  series: z.string(),
  sample: sampleSchema.optional(),
  floor: z.number().optional(),
});
export type CheckFigures = z.infer<typeof checkFiguresSchema>;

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
  evaluators: z.array(evaluatorFiguresSchema),
  /** Absent where no check ran, and in what the first release stored. */
  checks: z.array(checkFiguresSchema).optional(),
  /** Marks a backfilled window among live ones. It extends the baselines and is not tested itself. */
  baselineOnly: z.boolean().optional(),
});
export type WindowFigures = z.infer<typeof figuresSchema>;

export function findFloor(floor: Agent["floor"], evaluator: string): number | undefined {
  if (typeof floor !== "object") return floor;
  return Object.hasOwn(floor, evaluator) ? floor[evaluator] : undefined;
}

/** Only a floor that names a check holds for it. An evaluator that has a built-in check's name keeps its floor. */
export const findCheckFloor = (floor: Agent["floor"], check: string, { evaluators }: Summary): number | undefined =>
  typeof floor === "object" && !Object.hasOwn(evaluators, check) ? findFloor(floor, check) : undefined;

function extractCheckFigures(summary: Summary, floor: Agent["floor"]): CheckFigures[] | undefined {
  if (!summary.checks) return undefined;
  return Object.entries(getCheckScores(summary)).map(([name, { series, passRate }]) => ({
    name,
    series,
    sample: passRate ? { rate: passRate.estimate, size: passRate.effectiveSize } : undefined,
    floor: findCheckFloor(floor, name, summary),
  }));
}

const getOutcome = (item: Item, evaluator: string): string | undefined => item.results?.[evaluator]?.outcome;

function extractEvaluatorFigures(name: string, summary: EvaluatorSummary, items: Item[]): EvaluatorFigures {
  const { series, passed, failed, errored, missing, successRate, varianceRatio, cause } = summary;
  const figures: EvaluatorFigures = { name, series, scored: passed + failed, unscored: errored + missing };
  // If every verdict is missing, the success rate would reflect only the broken traces.
  if (successRate && successRate.effectiveSize > 0 && (figures.scored > 0 || figures.unscored === 0)) {
    // Where the picks are at hand, the worst case replaces the summary's correction, which is noisy in one window.
    const independent = successRate.effectiveSize * (items.length > 0 ? (summary.designEffect ?? 1) : 1);
    const size = Math.min(independent * (varianceRatio ?? 1), measureWorstCaseSize(items, name));
    figures.success = { rate: successRate.estimate, size };
    if (varianceRatio !== undefined) figures.varianceRatio = varianceRatio;
  }
  if (cause) figures.cause = cause.slice(0, MAX_CAUSE_LENGTH);
  if (summary.safety && failed > 0) {
    const traceIds = items.flatMap((item) => (getOutcome(item, name) === "failed" && item.traceId) || []);
    figures.unsafe = { count: failed, traceIds: traceIds.slice(0, MAX_TRACE_IDS) };
  }
  return figures;
}

function measureIntactShare({ funnel }: Summary): Sample | undefined {
  const size = funnel ? funnel.found - funnel.thinned : 0;
  if (!funnel || size === 0) return undefined;
  return { rate: 1 - sumBy(Object.values(funnel.broken), (count) => count) / size, size };
}

export function extractFigures(summary: Summary, items: Item[], floor: Agent["floor"]): WindowFigures {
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
    evaluators: Object.entries(summary.evaluators).map(([name, evaluator]) => ({
      ...extractEvaluatorFigures(name, evaluator, items),
      floor: findFloor(floor, name),
    })),
    checks: extractCheckFigures(summary, floor),
  };
}
