import * as z from "zod";
import { comparePerformance } from "../analysis/compare-performance.ts";
import { compareSides, type Comparison, readSides } from "../analysis/compare.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { correctComparison } from "../analysis/labels/corrected-comparison.ts";
import { pairComparison } from "../analysis/release/pairs.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { checkPeriod, loadSettings, pairOptions, parseOptions, periodOptions, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

const compareOptions = z.object({ ...periodOptions, ...whereOptions, ...pairOptions });
export type CompareOptions = z.input<typeof compareOptions>;
export type { Comparison };

/** Says from stored results whether `b` is better or worse than `a`. Each is `agent` or `agent:version`. */
export async function compare(context: Context, a: string, b: string, given: CompareOptions = {}): Promise<Comparison> {
  if (typeof a !== "string" || typeof b !== "string") {
    throw new UsageError('compare takes two sides as text, such as compare("support:1", "support:2").');
  }
  const { pairBy, ...period } = parseOptions(compareOptions, given);
  checkPeriod(period);
  context.progress("Reading results");
  const { results } = context.stores();
  const where = await resolveWhere(context, period.where);
  const sides = await readSides(results, a, b, { ...period, where, pairBy }, (agent) =>
    listCurrentSeries(context, agent),
  );
  const comparison = { ...compareSides(...sides), performance: comparePerformance(...sides) };
  // Labels were drawn from all the picks, so they do not correct a slice.
  const corrected = where ? comparison : await correctComparison(results, comparison, sides);
  return pairBy === undefined ? corrected : pairComparison(results, corrected, sides, { pairBy, where });
}

/** Comparing needs no settings, so an agent that they do not describe simply has no current series. */
function listCurrentSeries({ env }: Context, agent: string): string[] {
  try {
    return loadSettings(env, { agent: [agent] })
      .agents.flatMap(describeEvaluators)
      .map(({ series }) => series);
  } catch (error) {
    if (error instanceof UsageError) return [];
    throw error;
  }
}
