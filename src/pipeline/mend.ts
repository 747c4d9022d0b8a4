import type { Agent } from "../config/agent.ts";
import type { Judged } from "../judges/judge.ts";
import type { Job } from "./job.ts";
import { endWithoutResults, type Plan, type StoredPlan } from "./plan.ts";

/**
 * A plan that a set-up fault holds gets another go, with the project and model as they are set now: the fault may
 * have been a wrong setting. Once a run may exist, the plan keeps the settings under which it began.
 */
export function withMendedSettings(plan: Plan, agents: Agent[]): Plan {
  const current = agents.find(({ name }) => name === plan.agent.name);
  const untouched = plan.runs.every(
    ({ started, unanswered, end }) => unanswered.length === 0 && (!started || end?.judged.length === 0),
  );
  const agent =
    current?.projectEndpoint && untouched && plan.kind !== "adhoc"
      ? {
          ...plan.agent,
          projectEndpoint: current.projectEndpoint,
          judgeModel: current.judgeModel ?? plan.agent.judgeModel,
        }
      : plan.agent;
  return { ...plan, agent, problem: undefined };
}

function withoutText(plan: Plan): Plan {
  const bare = ({ key, verdicts, seen }: Judged): Judged => ({
    key,
    verdicts: Object.fromEntries(Object.entries(verdicts).map(([name, one]) => [name, { ...one, reason: undefined }])),
    seen: seen && { ...seen, userText: undefined, answer: undefined },
  });
  return {
    ...plan,
    agent: { ...plan.agent, storeContent: false },
    picks: plan.picks.map((pick) => ({ ...pick, why: pick.why && { distance: pick.why.distance } })),
    runs: plan.runs.map((run) => (run.end ? { ...run, end: { ...run.end, judged: run.end.judged.map(bare) } } : run)),
  };
}

/** A lowered cap, and `storeContent` turned off, hold for waiting plans too. Gives the same plan if neither applies. */
export function withTightenedSettings(plan: Plan, agents: Agent[]): Plan {
  const { storeContent, maxTracesPerDay } = agents.find(({ name }) => name === plan.agent.name) ?? plan.agent;
  const next = plan.agent.storeContent && !storeContent ? withoutText(plan) : plan;
  if (maxTracesPerDay >= plan.agent.maxTracesPerDay) return next;
  // What the old cap granted must be asked for again.
  const runs = next.runs.map((run) => ({ ...run, chargedDay: null }));
  return { ...next, agent: { ...next.agent, maxTracesPerDay }, runs };
}

/** Ends every run that is still open, so that the plan's next step is its summary. */
export async function abandon(job: Job, stored: StoredPlan, cause: string): Promise<void> {
  const { agent, runs } = stored.plan;
  for (const { started, end } of runs) {
    // The fault that ends the plan may be the very one that blocks this call.
    if (started && !end && agent.projectEndpoint)
      await job
        .judgeAt(agent.projectEndpoint)
        .cancel(started)
        .catch(() => {});
  }
  const end = endWithoutResults("failed", cause);
  await stored.change((plan) => ({
    ...plan,
    retried: true,
    runs: plan.runs.map((run) => ({ ...run, end: run.end ?? end })),
  }));
}
