import * as z from "zod";
import { buildComparison, compareSides, type Comparison, readSides, type Side } from "../releases/compare.ts";
import { correctRows } from "../labels/corrected-comparison.ts";
import { pairRows } from "../releases/pairs.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { checkPeriod, listCurrentSeries, pairOptions, parseOptions, periodOptions, whereOptions } from "./options.ts";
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
  const query = { ...period, where, paired: pairBy !== undefined };
  const [first, second] = await readSides(results, [a, b], query, (agent) => listCurrentSeries(context.env, agent));
  const sides: [Side, Side] = [first!, second!];
  const notes: string[] = [];
  const plain = compareSides(...sides);
  // Labels were drawn from all the picks, so they do not correct a slice.
  const rows = where ? plain : await correctRows(results, plain, sides, notes);
  if (pairBy === undefined) return buildComparison(...sides, rows, notes);
  return { ...buildComparison(...sides, await pairRows(results, rows, pairBy), notes), pairBy };
}
