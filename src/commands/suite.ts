// `run --all`: a fixed suite is judged whole or not at all.
import { hasJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Summary } from "../model/results.ts";
import { spareToday } from "../pipeline/budget.ts";
import type { Job } from "../pipeline/job.ts";
import { wholeSuite } from "../pipeline/picks.ts";
import { planKey } from "../pipeline/plan.ts";
import { choosePicks } from "../pipeline/planning.ts";
import type { Task } from "../pipeline/task.ts";
import { readPool } from "../pipeline/sample.ts";
import { readSummary } from "../results/repository.ts";
import { sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";

/** Throws if the suite cannot be judged whole today. Nothing is charged, so every agent can be checked first. */
export async function checkSuiteFits(job: Job, task: Task): Promise<void> {
  const { agent, window, run } = task;
  if (judgeSamples(agent.mode)) {
    throw new UsageError(`--all cannot be used with the mode "${agent.mode}", in which Foundry samples.`);
  }
  const stored = await readSummary(job.results, agent.name, window.from, run);
  const isBegun = (await job.state.version(planKey(agent.name, run))) !== undefined;
  if (isBegun || choosePicks(task, stored?.value, job.files) !== wholeSuite) return;
  const { found, thinned, distinct } = (await readPool(job, task, [])).pool.funnel;
  if (thinned > 0) throw new UsageError(`--all cannot read all ${found} traces of ${agent.name} at once. Split them.`);
  const spare = hasJudge(agent) ? await spareToday(job, agent) : Infinity;
  if (distinct <= spare) return;
  throw new UsageError(
    `--all would judge ${distinct} traces of ${agent.name}, and maxTracesPerDay (${agent.maxTracesPerDay}) leaves ` +
      `room for ${spare} today. Nothing was judged. Raise it, or split the suite.`,
  );
}

/** The warning for a run that took only some of its traces, or `undefined` if it took all or none. */
export function describeSampling({ funnel }: Summary): string | undefined {
  const picked = sumBy(Object.values(funnel?.picked ?? {}), Number);
  if (!funnel || picked === 0 || (picked === funnel.distinct && funnel.thinned === 0)) return undefined;
  return `${picked} of ${funnel.distinct + funnel.thinned} traces were sampled. To judge a fixed suite whole, add --all.`;
}
