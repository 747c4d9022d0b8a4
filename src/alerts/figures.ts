import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import type { EvaluatorSummary, Item, Summary } from "../model/results.ts";
import { groupBy, sumBy } from "../util/collections.ts";

export const MAX_TRACE_IDS = 5;
const MAX_CAUSE_LENGTH = 400;

/** A rate, and the size of a plain random sample that would be as precise. */
const sampleSchema = z.object({ rate: z.number(), size: z.number() });
export type Sample = z.infer<typeof sampleSchema>;

const evaluatorFiguresSchema = z.object({
  name: z.string(),
  series: z.string(),
  scored: z.number(),
  unscored: z.number(),
  success: sampleSchema.optional(),
  floor: z.number().optional(),
  cause: z.string().optional(),
  unsafe: z.object({ count: z.number(), traceIds: z.array(z.string()) }).optional(),
});
export type EvaluatorFigures = z.infer<typeof evaluatorFiguresSchema>;

/** All that the alerts need to know of one window. No users' text. */
export const figuresSchema = z.object({
  run: z.string(),
  from: z.number(),
  to: z.number(),
  /** Absent where the window was not read. */
  empty: z.boolean().optional(),
  /** The share of traces that were not broken. */
  intact: sampleSchema.optional(),
  /** Why the run as a whole failed. */
  failure: z.string().optional(),
  evaluators: z.array(evaluatorFiguresSchema),
  /** A backfilled window among live ones: it adds to baselines, and is not itself tested. */
  baselineOnly: z.boolean().optional(),
});
export type Figures = z.infer<typeof figuresSchema>;

export function floorOf(floor: Agent["floor"], evaluator: string): number | undefined {
  if (typeof floor !== "object") return floor;
  return Object.hasOwn(floor, evaluator) ? floor[evaluator] : undefined;
}

const outcomeOf = (item: Item, evaluator: string): string | undefined => item.results?.[evaluator]?.outcome;

/**
 * The sample's size if the turns of a conversation always passed or failed together. It is Kish's formula one power
 * up, which is a little smaller: a false alarm comes from the longest conversations, not the average one.
 */
function conversationsWorth(items: Item[], evaluator: string): number {
  const scored = items.filter((item) => item.weight && /^(passed|failed)$/.test(outcomeOf(item, evaluator) ?? ""));
  const conversations = [...groupBy(scored, (item) => item.conversationId ?? item).values()];
  if (conversations.length === scored.length) return Infinity;
  const weights = conversations.map((turns) => sumBy(turns, (item) => item.weight ?? 0));
  const moment = (power: number): number => sumBy(weights, (weight) => weight ** power);
  return (moment(1) * moment(2)) / moment(3);
}

function evaluatorFigures(name: string, summary: EvaluatorSummary, items: Item[]): EvaluatorFigures {
  const { series, passed, failed, errored, missing, successRate, cause } = summary;
  const figures: EvaluatorFigures = { name, series, scored: passed + failed, unscored: errored + missing };
  // With no score at all, a rate would hold the broken traces alone.
  if (successRate && successRate.effectiveSize > 0 && (figures.scored > 0 || figures.unscored === 0)) {
    const size = Math.min(successRate.effectiveSize, conversationsWorth(items, name));
    figures.success = { rate: successRate.estimate, size };
  }
  if (cause) figures.cause = cause.slice(0, MAX_CAUSE_LENGTH);
  if (summary.safety && failed > 0) {
    const traceIds = items.flatMap((item) => (outcomeOf(item, name) === "failed" && item.traceId) || []);
    figures.unsafe = { count: failed, traceIds: traceIds.slice(0, MAX_TRACE_IDS) };
  }
  return figures;
}

function intactShare({ funnel }: Summary): Sample | undefined {
  const size = funnel ? funnel.found - funnel.thinned : 0;
  if (!funnel || size === 0) return undefined;
  return { rate: 1 - sumBy(Object.values(funnel.broken), (count) => count) / size, size };
}

export function figuresOf(summary: Summary, items: Item[], floor: Agent["floor"]): Figures {
  const { status, funnel, notes } = summary;
  const wasRead = funnel !== null || (status !== "failed" && status !== "skipped");
  return {
    run: summary.run,
    from: Date.parse(summary.window.from),
    to: Date.parse(summary.window.to),
    empty: wasRead ? (funnel ? funnel.found === 0 : status === "empty") : undefined,
    intact: intactShare(summary),
    failure: status === "failed" ? (notes.join(" ") || "The run failed.").slice(0, MAX_CAUSE_LENGTH) : undefined,
    evaluators: Object.entries(summary.evaluators).map(([name, evaluator]) => ({
      ...evaluatorFigures(name, evaluator, items),
      floor: floorOf(floor, name),
    })),
  };
}

export const unscoredShare = ({ scored, unscored }: { scored: number; unscored: number }): number =>
  unscored === 0 ? 0 : unscored / (scored + unscored);
