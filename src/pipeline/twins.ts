import type { Judge, RunRef } from "../judges/judge.ts";
import { readSummary } from "../results/repository.ts";
import { MINUTE } from "../util/time.ts";
import { ignoringGone, type PaidRun, withNote } from "./plan.ts";
import type { Work } from "./work.ts";

/** Foundry's clock is not ours. */
const CLOCK_SKEW_MS = 10 * MINUTE;

/** The runs that unanswered posts may have made, oldest first. */
export async function lookUp(judge: Judge, { unanswered, evalId, name, firstPostAt }: PaidRun): Promise<RunRef[]> {
  if (unanswered.length === 0 || evalId === undefined || firstPostAt === undefined) return [];
  return (await judge.find(evalId, name, firstPostAt - CLOCK_SKEW_MS)).map((runId) => ({ evalId, runId }));
}

const twinNote = (runId: string): string =>
  `Foundry started a twin of a run (${runId}) from a request that was answered late or never. ` +
  "It was cancelled and its results are not used; what it had judged by then may be billed.";

/** Foundry has no idempotency key, so a request frozen on its way can still become a second run. */
export async function cancelStray({ job, stored, judge }: Work, stray: RunRef): Promise<void> {
  const { agent, run, window } = stored.plan;
  const summary = await readSummary(job.results, agent.name, window.from, run);
  if (summary?.value.foundryRuns.some(({ runId }) => runId === stray.runId)) return;
  await judge.cancel(stray);
  const message = twinNote(stray.runId);
  job.log("warn", { event: "problem", agent: agent.name, run, twin: stray.runId, message });
  await ignoringGone(() => stored.change((plan) => withNote(plan, message)));
}

export async function cancelTwins(work: Work): Promise<void> {
  for (const run of work.stored.plan.runs.filter(({ started, end }) => started ?? end)) {
    for (const other of await lookUp(work.judge, run)) {
      const known = other.runId === run.started?.runId || work.stored.plan.notes.includes(twinNote(other.runId));
      if (!known) await cancelStray(work, other);
    }
  }
}
