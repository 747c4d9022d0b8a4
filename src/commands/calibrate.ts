import * as z from "zod";
import { calibrateAgent, type Calibration, requireEvaluator } from "../labels/calibrate.ts";
import { resolveAgents } from "../results/query.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { checkPeriod, listCurrentSeries, listOf, parseOptions, periodOptions, text } from "./options.ts";

const calibrateOptions = z.object({
  ...periodOptions,
  /** Only these agents. */
  agent: listOf(text),
  /** Only these evaluators. */
  evaluator: listOf(text),
});
export type CalibrateOptions = z.input<typeof calibrateOptions>;
export type { Calibration };

/** Grades each evaluator's judge against people's labels, and corrects its pass rate. */
export async function calibrate(context: Context, given: CalibrateOptions = {}): Promise<Calibration[]> {
  const options = parseOptions(calibrateOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  context.progress("Reading results");
  const all: Calibration[] = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    all.push(...(await calibrateAgent(results, agent, options, listCurrentSeries(context.env, agent))));
  }
  if (all.length === 0) throw new UsageError("There are no judged picks in this range.");
  const known = [...new Set(all.map(({ evaluator }) => evaluator))];
  for (const name of options.evaluator ?? []) requireEvaluator(name, known);
  return all.filter(({ evaluator }) => options.evaluator?.includes(evaluator) ?? true);
}
