import * as z from "zod";
import { type Explanation, explainRuns } from "../analysis/explain.ts";
import { readPeriod, resolveAgents } from "../analysis/labels/judged-runs.ts";
import { toTopicPick } from "../analysis/topics.ts";
import type { Item } from "../model/results.ts";
import { checkWhere } from "../results/slices/narrow.ts";
import { dropText, readSliceRuns } from "../results/slices/read.ts";
import type { Context } from "./context.ts";
import { checkPeriod, listOf, parseOptions, periodOptions, text, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

const explainOptions = z.object({
  ...periodOptions,
  ...whereOptions,
  /** Only these agents. */
  agent: listOf(text),
});
export type ExplainOptions = z.input<typeof explainOptions>;
export type { Explanation };

const abridge = (item: Item): Item => ({ ...dropText(item), userText: toTopicPick(item).text });

/** Says for each agent which slices fail more often than the rest, and on what topics. By default it reads the last week. */
export async function explain(context: Context, given: ExplainOptions = {}): Promise<Explanation[]> {
  const options = parseOptions(explainOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  context.progress("Reading results");
  const stored = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    const problems: string[] = [];
    const summaries = await readPeriod(results, agent, options, problems);
    stored.push({ agent, summaries, problems });
  }
  checkWhere(
    where,
    stored.flatMap(({ summaries }) => summaries),
  );
  const explanations: Explanation[] = [];
  for (const { agent, summaries, problems } of stored) {
    const runs = await readSliceRuns(results, summaries, undefined, problems, abridge);
    const explanation = explainRuns(agent, runs, where);
    explanations.push({ ...explanation, notes: [...explanation.notes, ...problems.map((one) => `Left out: ${one}`)] });
  }
  return explanations;
}
