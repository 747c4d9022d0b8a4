// The plans that commands have left open. In a folder no timer runs, so it falls to the next command to end them.
import type { Agent } from "../config/agent.ts";
import { ignoreGone } from "../judges/judge.ts";
import { skipUnreadable } from "../results/repository.ts";
import { errorMessage } from "../util/errors.ts";
import { giveUpPlan, PLAN_LIFE_MS } from "./advance.ts";
import type { Job } from "./job.ts";
import { type Plan, planKey, PLANS, plansPrefix, StoredPlan } from "./plan.ts";
import type { Task } from "./task.ts";
import { finishTasks } from "./run-tasks.ts";

/** One agent's or all. A plan that cannot be read is left to the command whose run it is. */
export async function listOpenPlans({ state }: Job, agent?: Agent): Promise<Plan[]> {
  const plans: Plan[] = [];
  for (const key of await state.list(agent ? plansPrefix(agent.name) : PLANS)) {
    const stored = await skipUnreadable(StoredPlan.read(state, key), []);
    if (stored) plans.push(stored.plan);
  }
  return plans;
}

/**
 * Stores a plan's run, and so keeps its verdicts and removes its text from the state. With a `cause`, the rest of its
 * picks are given up, unless Foundry has begun on them, as they are then paid for. Gives the error that kept it open.
 */
export async function endPlan(job: Job, plan: Plan, cause?: string): Promise<string | undefined> {
  const { agent, window, kind, run, checkpoints } = plan;
  const stored = await StoredPlan.read(job.state, planKey(agent.name, run));
  if (!stored) return undefined;
  const isPaid = Object.entries(checkpoints).some(([judge, { committed }]) => committed && judge.startsWith("foundry"));
  if (cause && !isPaid) await ignoreGone(() => giveUpPlan(stored, cause));
  for await (const finished of finishTasks(job, [{ agent, window, kind, run }])) {
    if ("error" in finished) return errorMessage(finished.error);
  }
  return undefined;
}

/** Ends the plans that are older than the timer would let them get, other than those of these tasks. */
export async function endAbandonedPlans(job: Job, tasks: Task[]): Promise<void> {
  const own = new Set(tasks.map(({ agent, run }) => planKey(agent.name, run)));
  for (const plan of await listOpenPlans(job)) {
    if (job.now() <= plan.plannedAt + PLAN_LIFE_MS || own.has(planKey(plan.agent.name, plan.run))) continue;
    const message = await endPlan(job, plan, "Its command was stopped, and was not repeated within 7 days.");
    if (message) job.log("warn", { event: "problem", agent: plan.agent.name, run: plan.run, message });
  }
}
