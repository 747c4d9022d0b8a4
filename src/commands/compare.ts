import * as z from "zod";
import {
  buildComparison,
  compareSides,
  type Comparison,
  readSides,
  type Side,
  type SideText,
} from "../releases/compare.ts";
import { correctRows } from "../labels/corrected-comparison.ts";
import { pairRows } from "../releases/pairs.ts";
import type { Period } from "../results/repository.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import {
  checkPeriod,
  listCurrentSeries,
  pairOptions,
  parseOptions,
  periodOptions,
  time,
  whereOptions,
} from "./options.ts";
import { resolveWhere } from "./where.ts";

const compareOptions = z.object({ ...periodOptions, ...whereOptions, ...pairOptions });
export type CompareOptions = z.input<typeof compareOptions>;
export type { Comparison };

/** An end that the side leaves out is that of `--from` or `--to`. */
function splitPeriod(text: string, period: Period): SideText {
  const [suffix = "", ...ends] = /@([^@]*?)\.\.([^@]*)$/.exec(text) ?? [];
  const [from = period.from, to = period.to] = ends.map((end) => {
    const parsed = end ? time.safeParse(end) : undefined;
    if (parsed?.error) throw new UsageError(`"${end}" in ${text} must be ${parsed.error.issues[0]!.message}.`);
    return parsed?.data;
  });
  if ((from ?? -Infinity) >= (to ?? Infinity)) throw new UsageError(`The period of ${text} must start before it ends.`);
  return { name: text.slice(0, text.length - suffix.length), suffix, from, to };
}

/**
 * Says from stored results whether `b` is better or worse than `a`. Each is `agent` or `agent:version`, and may end in
 * `@FROM..TO`.
 */
export async function compare(context: Context, a: string, b: string, given: CompareOptions = {}): Promise<Comparison> {
  if (typeof a !== "string" || typeof b !== "string") {
    throw new UsageError('compare takes two sides as text, such as compare("support:1", "support:2").');
  }
  const { pairBy, ...period } = parseOptions(compareOptions, given);
  checkPeriod(period);
  context.progress("Reading results");
  const { results } = context.stores();
  const where = await resolveWhere(context, period.where);
  const texts: [SideText, SideText] = [splitPeriod(a, period), splitPeriod(b, period)];
  const query = { where, paired: pairBy !== undefined };
  const [first, second] = await readSides(results, texts, query, (agent) => listCurrentSeries(context.env, agent));
  const sides: [Side, Side] = [first!, second!];
  const notes: string[] = [];
  const plain = compareSides(...sides);
  // Labels were drawn from all the picks, so they do not correct a slice.
  const rows = where ? plain : await correctRows(results, plain, sides, notes);
  if (pairBy === undefined) return buildComparison(...sides, rows, notes);
  return { ...buildComparison(...sides, await pairRows(results, rows, pairBy), notes), pairBy };
}
