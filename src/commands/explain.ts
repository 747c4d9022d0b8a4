import * as z from "zod";
import { type Explanation as Failures, explainRuns } from "../issues/explain.ts";
import type { Change, Item } from "../model/results.ts";
import { createChangeFinder } from "../results/changes/find.ts";
import { abridgeItem } from "../results/items.ts";
import { checkWhere, readResults, resolveAgents } from "../results/query.ts";
import type { Context } from "./context.ts";
import { checkPeriod, listCurrentSeries, listOf, parseOptions, periodOptions, text, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

const explainOptions = z.object({
  ...periodOptions,
  ...whereOptions,
  /** Only these agents. */
  agent: listOf(text),
});
export type ExplainOptions = z.input<typeof explainOptions>;

export interface Explanation extends Failures {
  /** Oldest first. */
  changes: Change[];
}

/** Says for each agent which slices fail more often than the rest, and on what topics. By default it reads the last week. */
export async function explain(context: Context, given: ExplainOptions = {}): Promise<Explanation[]> {
  const options = parseOptions(explainOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  context.progress("Reading results");
  const stored = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    const finder = createChangeFinder();
    const picks = (item: Item) => abridgeItem(finder.add(item));
    const read = await readResults(results, { ...options, agent, where, lastWeekByDefault: true, picks });
    stored.push({ agent, ...read, changes: finder.list(read.runs) });
  }
  checkWhere(
    where,
    stored.flatMap(({ runs }) => runs),
  );
  return stored.map(({ agent, runs, problems, changes }) => {
    const explanation = explainRuns(agent, runs, { currentSeries: listCurrentSeries(context.env, agent) });
    return { ...explanation, changes, notes: [...explanation.notes, ...problems.map((one) => `Left out: ${one}`)] };
  });
}
