import { judgeSamples } from "../config/modes.ts";
import { planBatches } from "../judges/foundry/batches.ts";
import type { Batch, Subject } from "../judges/judge.ts";
import { groupBy } from "../util/collections.ts";
import { subjectsOf } from "./content.ts";
import { paidRun, type Plan } from "./plan.ts";
import { standingsOf, worthRetrying } from "./verdicts.ts";
import type { Work } from "./work.ts";

async function batchesToRetry({ job, stored, content }: Work): Promise<Batch[]> {
  const { agent, picks, runs } = stored.plan;
  const standings = standingsOf(runs);
  const last = runs.at(-1);
  if (last && judgeSamples(agent.mode) && standings.size === 0) return last.end?.retry ? [last.batch] : [];

  const wanting = [...standings]
    .map(([key, standing]) => ({ key, seen: standing.seen, evaluators: worthRetrying(standing) }))
    .filter(({ evaluators }) => evaluators.length > 0);
  if (wanting.length === 0) return [];
  const known = new Map(subjectsOf(picks, await content()).map((subject) => [subject.key, subject]));
  // Grouped so that no verdict we already have is paid for again.
  return [...groupBy(wanting, ({ evaluators }) => JSON.stringify(evaluators)).values()].flatMap((group) => {
    const subjects = group.flatMap(
      ({ key, seen }): Subject | [] => known.get(key) ?? (seen?.traceId ? { key, traceId: seen.traceId } : []),
    );
    if (subjects.length === 0) return [];
    return planBatches(agent, subjects, { now: job.now(), inline: true, evaluators: group[0]?.evaluators });
  });
}

function withSecondTry(plan: Plan, batches: Batch[]): Plan {
  const runs = batches.map((batch, i) =>
    paidRun(plan, plan.runs.length + i, batch, batch.rows.length || (plan.runs[0]?.traces ?? 0), null),
  );
  return { ...plan, retried: true, runs: [...plan.runs, ...runs] };
}

/** Once every run has ended: ids that came back missing, and rows that errored for a passing cause, go once more. */
export async function planSecondTry(work: Work): Promise<void> {
  const batches = await batchesToRetry(work);
  await work.stored.change((plan) => (plan.retried ? undefined : withSecondTry(plan, batches)));
}
