import type { RunState } from "../judges/judge.ts";
import { ServiceError } from "../util/errors.ts";
import { HOUR, SECOND } from "../util/time.ts";
import { endWithoutResults, type PaidRun, paidRun, type Plan, type RunEnd } from "./plan.ts";
import type { Work } from "./work.ts";

type Started = NonNullable<PaidRun["started"]>;

const NOTHING_CAME = "Foundry completed the run with no items: it found no traces, or its project cannot read them.";

/** A new run may be unknown to the service for a moment. */
const TROUBLE_GRACE_MS = 15 * SECOND;

/** Notes that a started run could not be reached, and says whether that has gone on for long enough to give it up. */
export async function hasLasted({ job, stored }: Work, { name }: PaidRun): Promise<boolean> {
  await stored.changeRun(name, (run) => (run.troubleSince === undefined ? { troubleSince: job.now() } : undefined));
  return job.now() >= (stored.runNamed(name).troubleSince ?? Infinity) + TROUBLE_GRACE_MS;
}

async function endOf({ stored, judge }: Work, run: PaidRun, started: Started, state: RunState): Promise<RunEnd> {
  const { status, tokens, reportUrl, failure } = state;
  if (status === "canceled") {
    return { ...endWithoutResults(status, "The run was cancelled in Foundry."), tokens, reportUrl };
  }
  if (status === "completed") {
    const judged = await judge.collect(started, stored.plan.agent, run.batch);
    const empty = judged.length === 0 && { cause: NOTHING_CAME, noTraces: true };
    return { status, tokens, reportUrl, judged, retry: true, ...empty };
  }
  const end = endWithoutResults("failed", failure?.cause ?? "The run failed, and Foundry did not say why.");
  return { ...end, tokens, reportUrl, retry: failure?.kind !== "permanent", noTraces: failure?.kind === "no_traces" };
}

/** Each run that fails for a missing role doubles the wait before the next, so a week brings eight at most. */
function keptForLater(plan: Plan, run: PaidRun, end: RunEnd, now: number): Plan {
  const index = plan.runs.findIndex(({ name }) => name === run.name);
  if (plan.runs[index]?.end) return plan;
  const earlier = plan.runs.filter((other) => other.end && other.batch.rows[0]?.key === run.batch.rows[0]?.key).length;
  const again = paidRun(plan, plan.runs.length, run.batch, run.traces, null);
  return { ...plan, runs: [...plan.runs.with(index, { ...run, end }), again], heldUntil: now + 2 ** earlier * HOUR };
}

/** Polls a started run once, and records its end if it has come. */
export async function collect(work: Work, run: PaidRun, started: Started): Promise<void> {
  const { job, stored, judge } = work;
  const { agent, picks, retried } = stored.plan;
  const state = await judge.poll(started);
  if (state.absent && !(await hasLasted(work, run))) return;
  let end: RunEnd;
  if (state.status !== "running") end = await endOf(work, run, started, state);
  else if (job.now() < started.at + agent.runDeadlineHours * HOUR) {
    if (run.troubleSince !== undefined) await stored.changeRun(run.name, () => ({ troubleSince: undefined }));
    return;
  } else {
    const cancelled = await judge.cancel(started).then(
      () => true,
      () => false,
    );
    if (!cancelled && !(await hasLasted(work, run))) return;
    const fate = cancelled ? "was cancelled" : "was given up; Foundry would not cancel it, so it may still be billed";
    const cause = `The run had not ended after runDeadlineHours (${agent.runDeadlineHours}) and ${fate}. Check the judge model's quota.`;
    end = { ...endWithoutResults("canceled", cause), tokens: state.tokens, reportUrl: state.reportUrl };
  }

  // Picks that Spotcheck has read get their second try inline, which needs no access to the traces.
  const canGoInline = !retried && run.batch.sentAs !== "inline" && picks.some((pick) => pick.startedAt);
  if (state.failure?.kind === "setup" && !canGoInline) {
    await stored.change((plan) => keptForLater(plan, run, end, job.now()));
    throw new ServiceError("setup", state.failure.cause);
  }
  await stored.changeRun(run.name, (current) => (current.end ? undefined : { end }));
}
