import * as z from "zod";
import { type Explanation, explainRuns } from "../issues/explain.ts";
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
export type { Explanation };

/** Says for each agent which slices fail more often than the rest, and on what topics. By default it reads the last week. */
export async function explain(context: Context, given: ExplainOptions = {}): Promise<Explanation[]> {
  const options = parseOptions(explainOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  context.progress("Reading results");
  const stored = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    stored.push({
      agent,
      ...(await readResults(results, { ...options, agent, where, lastWeekByDefault: true, picks: abridgeItem })),
    });
  }
  checkWhere(
    where,
    stored.flatMap(({ runs }) => runs),
  );
  return stored.map(({ agent, runs, problems }) => {
    const explanation = explainRuns(agent, runs, { currentSeries: listCurrentSeries(context.env, agent) });
    return { ...explanation, notes: [...explanation.notes, ...problems.map((one) => `Left out: ${one}`)] };
  });
}
