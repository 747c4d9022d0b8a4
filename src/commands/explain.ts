import * as z from "zod";
import { type Explanation as Failures, explainRuns } from "../issues/explain.ts";
import type { Change, Item } from "../model/results.ts";
import { createChangeFinder } from "../results/changes/find.ts";
import { readIssues } from "../results/issues.ts";
import { dropText } from "../results/items.ts";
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

/** Gives each agent's issues, and the slices that fail more often than the rest. By default it reads the last week. */
export async function explain(context: Context, given: ExplainOptions = {}): Promise<Explanation[]> {
  const options = parseOptions(explainOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  context.progress("Reading results");
  const stored = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    const finder = createChangeFinder();
    const picks = (item: Item) => dropText(finder.add(item));
    const read = await readResults(results, { ...options, agent, where, lastWeekByDefault: true, picks, issues: true });
    stored.push({ agent, ...read, issues: await readIssues(results, agent), changes: finder.list(read.runs) });
  }
  checkWhere(
    where,
    stored.flatMap(({ runs }) => runs),
  );
  return stored.map(({ agent, runs, issues, problems, changes }) => {
    const explanation = explainRuns(agent, runs, issues, {
      currentSeries: listCurrentSeries(context.env, agent),
      until: options.to,
    });
    return { ...explanation, changes, notes: [...explanation.notes, ...problems.map((one) => `Left out: ${one}`)] };
  });
}
