// An outage of a judge holds the plans that it meets. Each plan records it, and the agent's open plans together decide
// what `status/` says and whether `judging_broken` is open.
import { notifyIncidents } from "../alerts/notify.ts";
import { updateOutageIncident } from "../alerts/outage.ts";
import type { JudgeDone, JudgeWaiting } from "../judges/judge.ts";
import { skipUnreadable } from "../results/repository.ts";
import { ServiceError } from "../util/errors.ts";
import { HOUR, MINUTE } from "../util/time.ts";
import type { Job } from "./job.ts";
import { type Plan, plansPrefix, StoredPlan } from "./plan.ts";

/** A shorter outage heals before anyone could act on an alert. */
const LASTING_MS = 15 * MINUTE;

function withFailure(plan: Plan, error: ServiceError, now: number): Plan {
  if (error.code === "waiting_for_cap") return withoutOutage(plan);
  const since = plan.outage?.since ?? now;
  const isLasting = now + (error.retryAfterMs ?? 0) >= since + LASTING_MS;
  if (plan.outage && (plan.outage.isLasting || !isLasting)) return plan;
  return { ...plan, outage: { since, isLasting, cause: error.message }, hadOutage: true };
}

const withoutOutage = (plan: Plan): Plan => (plan.outage ? { ...plan, outage: undefined } : plan);

/** Steps the plan's judges, and records in the plan whether they failed or showed that they work. */
export async function trackOutage<Step extends JudgeWaiting | JudgeDone>(
  job: Job,
  stored: StoredPlan,
  stepJudges: () => Promise<Step[]>,
): Promise<Step[]> {
  const steps = await stepJudges().catch(async (error: unknown) => {
    // If the plan cannot be written either, the judge's failure is still the one to report.
    if (error instanceof ServiceError)
      await stored.change((plan) => withFailure(plan, error, job.now())).catch(() => {});
    throw error;
  });
  const isWorking = steps.every((step) => step.done || step.blockedUntil === undefined);
  if (stored.plan.outage && isWorking) await stored.change(withoutOutage);
  return steps;
}

/** When the plan was made, if an outage has delayed it so long that it must give way to newer windows. */
export const findDelayedSince = ({ hadOutage, plannedAt }: Plan, now: number): number | undefined =>
  hadOutage && now >= plannedAt + HOUR ? plannedAt : undefined;

/**
 * Opens or ends the agent's incident as its open plans show, and gives the problem for its status, if it has one. An
 * adhoc run has settings of its own, so its fault is not the job's.
 */
export async function reviewOpenPlans(job: Job, agent: string): Promise<string | null> {
  const unreadable: string[] = [];
  const plans: Plan[] = [];
  for (const key of await job.state.list(plansPrefix(agent))) {
    const plan = (await skipUnreadable(StoredPlan.read(job.state, key), unreadable))?.plan;
    if (plan && plan.kind !== "adhoc" && plan.publishedAt === undefined && (plan.outage ?? plan.problem))
      plans.push({ ...plan, picks: [], checkpoints: {} });
  }
  const held = plans.flatMap(({ kind, window, outage }) => (kind === "live" && outage ? { ...outage, window } : []));
  const lasting = held.find(({ isLasting }) => isLasting);
  if (lasting ?? held.length === 0) {
    const outage = lasting && { since: lasting.window.from, cause: lasting.cause };
    if (await updateOutageIncident(job.state, agent, outage)) await notifyIncidents({ ...job, agent, now: job.now() });
  }
  const waiting = plans.length === 1 ? "1 window waits" : `${plans.length} windows wait`;
  const outage = plans.at(-1)?.outage;
  return (
    plans.find(({ problem }) => problem)?.problem ??
    (outage ? `${waiting} for the judge. ${outage.cause}` : (unreadable[0] ?? null))
  );
}
