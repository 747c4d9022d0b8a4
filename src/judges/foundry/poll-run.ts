// Polls a started run once, and records its end and its verdicts if it has ended.
import type { Judged } from "../../model/verdict.ts";
import { ServiceError } from "../../util/errors.ts";
import { HOUR } from "../../util/time.ts";
import type { RunRef, RunState } from "./api.ts";
import { mergeVerdicts, type PaidRun, type RunEnd } from "./checkpoint.ts";
import {
  endWithoutResults,
  findPaidRun,
  LIST_LAG_MS,
  readProgress,
  replacementDelayMs,
  type RunContext,
  updateProgress,
  updateRun,
  withNewRuns,
} from "./runs.ts";

/** In the queue function these reads span about a quarter of an hour. */
const MAX_SHORT_READS = 8;

const NO_ITEMS = "Foundry completed the run with no items: it found no traces, or its project cannot read them.";
const SHORT_LIST = "Foundry kept listing fewer results than its run counts. The others were not paid for again.";

/** Notes that a started run could not be reached, and says whether that has lasted long enough to give the run up. */
async function isUnreachable(context: RunContext, { name }: PaidRun): Promise<boolean> {
  const { now } = context.batch;
  await updateRun(context, name, (run) => (run.troubleSince === undefined ? { troubleSince: now() } : undefined));
  return now() >= (findPaidRun(context, name)?.troubleSince ?? Infinity) + LIST_LAG_MS;
}

function describeEnd({ status, tokens, usage: byModel, reportUrl, failure }: RunState, returned: Judged[]): RunEnd {
  const usage = { tokens, usage: byModel, reportUrl };
  if (status === "completed") {
    const empty = returned.length === 0 && ({ cause: NO_ITEMS, code: "no_traces", noTraces: true } as const);
    return { status, ...usage, retry: true, ...empty };
  }
  if (status === "canceled") return { ...endWithoutResults(status, "The run was cancelled in Foundry."), ...usage };
  const { kind, cause = "The run failed, and Foundry did not say why.", code } = failure ?? {};
  const end = endWithoutResults("failed", cause, code);
  return { ...end, ...usage, retry: end.retry || kind !== "permanent", noTraces: kind === "no_traces" };
}

async function cancelOverdue(context: RunContext, run: PaidRun, ref: RunRef, state: RunState): Promise<void> {
  const cancelled = await context.api.cancel(ref).then(
    () => true,
    () => false,
  );
  if (!cancelled && !(await isUnreachable(context, run))) return;
  // It may have completed just before the request, and its results are then read at the next step.
  const after = await context.api.poll(ref).catch((error: unknown) => {
    if (cancelled) throw error;
    return state;
  });
  if (after.status === "completed") return;
  const fate = cancelled ? "was cancelled" : "was given up; Foundry would not cancel it, so it may still be billed";
  const hours = context.batch.agent.runDeadlineHours;
  const cause = `The run had not ended after runDeadlineHours (${hours}) and ${fate}. Check the judge model's quota.`;
  const end = {
    ...endWithoutResults("canceled", cause),
    tokens: state.tokens,
    usage: state.usage,
    reportUrl: state.reportUrl,
  };
  await updateRun(context, run.name, (now) => (now.end ? undefined : { end }));
}

/** Plans a run in place of one that failed for a set-up fault, which the timer starts once someone may have fixed it. */
function replaceLater(context: RunContext, failed: PaidRun, end: RunEnd): Promise<boolean> {
  return updateProgress(context, ({ runs, judged }) => {
    const index = runs.findIndex(({ name }) => name === failed.name);
    if (runs[index]?.end) return undefined;
    return {
      runs: withNewRuns(context.batch, runs.with(index, { ...failed, end }), [failed.batch]),
      judged: mergeVerdicts(judged, failed.batch, end, []),
      heldUntil: context.batch.now() + replacementDelayMs(runs, failed.batch),
    };
  });
}

const staysShort = ({ shortReads = 0 }: PaidRun): boolean => shortReads >= MAX_SHORT_READS;
const SHORT_END = { cause: SHORT_LIST, code: "incomplete_results", retry: false, noTraces: false } as const;

/** Gives `undefined` if the list was short, and is to be read again. In the end it takes what there is. */
async function collect(context: RunContext, run: PaidRun, ref: RunRef, rows?: number): Promise<Judged[] | undefined> {
  try {
    return await context.api.collect(ref, context.batch.agent, run.batch, staysShort(run) ? 0 : rows);
  } catch (error) {
    if (!(error instanceof ServiceError && error.code === "incomplete_results")) throw error;
    await updateRun(context, run.name, ({ shortReads = 0 }) => ({ shortReads: shortReads + 1 }));
    return undefined;
  }
}

export async function pollRun(context: RunContext, run: PaidRun, started: RunRef & { at: number }): Promise<void> {
  const { api, batch } = context;
  const state = await api.poll(started);
  if (state.absent && !(await isUnreachable(context, run))) return;
  if (state.status === "running") {
    const overdue = batch.now() >= started.at + batch.agent.runDeadlineHours * HOUR;
    if (overdue) return cancelOverdue(context, run, started, state);
    if (run.troubleSince !== undefined) await updateRun(context, run.name, () => ({ troubleSince: undefined }));
    return;
  }
  const returned = state.status === "completed" ? await collect(context, run, started, state.rows) : [];
  if (!returned) return;
  const end = { ...describeEnd(state, returned), ...(staysShort(run) && SHORT_END) };
  // Subjects that Spotcheck has read get their second try inline, for which Foundry needs no access to the traces.
  const canGoInline =
    !readProgress(context).retried && run.batch.sentAs !== "inline" && batch.subjects.some(({ wasRead }) => wasRead);
  if (state.failure?.kind === "setup" && !canGoInline) {
    await replaceLater(context, run, end);
    throw new ServiceError("setup", state.failure.cause, { code: state.failure.code });
  }
  await updateRun(context, run.name, (now) => (now.end ? undefined : { end }), returned);
}
