// Judges a batch with a chat model: one call for each subject. In a step, one worker holds the lease
// (lease.ts) and keeps `judgeConcurrency` calls in flight (caller.ts) within the cap on tokens (token-meter.ts).
import type { Checkpoint, Judged, Verdict } from "../../model/verdict.ts";
import { ServiceError } from "../../util/errors.ts";
import { SECOND } from "../../util/time.ts";
import type { Batch, Judge, JudgeDone, JudgeWaiting } from "../judge.ts";
import { describeSkips } from "../sources.ts";
import { Caller } from "./caller.ts";
import { addVerdicts, type Call, groupByModel, hasScore, listOpenCalls, readState, settleAll } from "./checkpoint.ts";
import type { JudgeApi } from "./client.ts";
import { FILTER_ADVICE, FILTER_DOUBT } from "./content-filter.ts";
import { Lease, SAVE_INTERVAL_MS } from "./lease.ts";
import { TokenMeter } from "./token-meter.ts";

/** The wait before failed calls are tried again, where the endpoint names none. */
const PAUSE_MS = 2 * SECOND;

/** Makes the open calls until none is left, the step's time is up, or something stops the lease. */
async function makeCalls(batch: Batch, lease: Lease, caller: Caller, open: Call[]): Promise<void> {
  const calls = open.values();
  async function work(): Promise<void> {
    for (const first of calls) {
      const queue = [first];
      for (const call of queue) {
        await lease.renewIfExpired();
        if (lease.stopped || batch.now() >= batch.until) return;
        const { judged, next = [] } = await caller.judge(call);
        if (judged) await lease.add(judged);
        queue.push(...next);
      }
    }
  }
  function stop(error: unknown): void {
    const waitMs = error instanceof ServiceError ? (error.retryAfterMs ?? 0) : 0;
    lease.state.notBefore = Math.max(lease.state.notBefore, batch.now() + waitMs);
    lease.stop(error);
  }
  await Promise.all(Array.from({ length: batch.agent.judgeConcurrency }, () => work().catch(stop)));
  for (const judged of caller.settleThrottled()) await lease.add(judged);
}

/** Gives the caller, which knows how the endpoint answered, unless no call could be made. */
async function workUnderLease(
  batch: Batch,
  lease: Lease,
  open: Call[],
  api: (model: string) => JudgeApi,
): Promise<Caller | undefined> {
  const saves = setInterval(() => void lease.save(), SAVE_INTERVAL_MS).unref();
  let caller: Caller | undefined;
  try {
    const traces = new Set(open.map(({ subject }) => subject)).size;
    const day = await batch.charge({ key: `${batch.id} chat`, traces, prepaid: true });
    if (day === undefined) lease.state.capped = `maxTracesPerDay (${batch.agent.maxTracesPerDay})`;
    else {
      const meter = new TokenMeter(batch, lease, day);
      caller = new Caller(batch, lease, meter, api);
      await makeCalls(batch, lease, caller, open);
      await meter.close();
    }
  } catch (error) {
    lease.stop(error);
  }
  clearInterval(saves);
  await lease.release();
  return caller;
}

/** The doubt is also in each such verdict's reason, but `storeContent: false` keeps no reasons. */
function describeFiltered(judged: Judged[]): string[] {
  const isBlocked = ({ outcome, code }: Verdict) => outcome === "failed" && code === "content_filter";
  const { length } = judged.filter(({ verdicts }) => Object.values(verdicts).some(isBlocked));
  const picks = length === 1 ? "1 pick counts as a safety failure" : `${length} picks count as safety failures`;
  return length > 0 ? [`${picks} on the word of the judge's content filter. ${FILTER_DOUBT} ${FILTER_ADVICE}`] : [];
}

function describeShortened(judged: Judged[]): string[] {
  const { length } = judged.filter(({ delivery }) => delivery?.shortened);
  const note = `${length} of ${judged.length} picks were too long for the judge, which saw only the ends of their long tool results.`;
  return length > 0 ? [note] : [];
}

function describeProgress(batch: Batch, checkpoint: Checkpoint | undefined): JudgeWaiting | JudgeDone {
  const { tokens, usage, capped, notBefore, lease } = readState(checkpoint);
  const open = listOpenCalls(batch, checkpoint);
  const cause = batch.givenUp ?? (capped && `${capped} left no room for ${open.length} calls to the chat judge.`);
  if (open.length > 0 && !cause) {
    const total = batch.subjects.length * groupByModel(batch.agent, batch.agent.evaluators).size;
    const leaseMs = (lease?.until ?? 0) - batch.now();
    const status = leaseMs > 0 ? "Waiting for another worker, or for the lease of one that was stopped" : "Judging";
    const waitMs = Math.max(0, leaseMs, notBefore - batch.now());
    const progress = { done: total - open.length, total };
    return { done: false, status, progress, waitMs, blockedUntil: batch.now() + waitMs };
  }
  const missing = open.map((call) => settleAll(call, () => ({ outcome: "missing", score: null, cause })));
  const judged = checkpoint?.judged ?? [];
  return {
    done: true,
    judged: addVerdicts(judged, missing),
    tokens,
    usage,
    notes: [
      ...(cause && open.length > 0 ? [cause] : []),
      ...describeFiltered(judged),
      ...describeShortened(judged),
      ...describeSkips(judged),
    ],
    runs: [],
    nothingJudged: capped && !judged.some(hasScore) ? "capped" : undefined,
  };
}

export const chatJudge = (apiFor: (url: string, model: string) => JudgeApi): Judge => ({
  async step(batch, checkpoint) {
    const { agent } = batch;
    const before = describeProgress(batch, checkpoint.current);
    if (before.done || batch.published || batch.now() >= batch.until) return before;

    const lease = new Lease(batch, checkpoint);
    if (!(await lease.take())) return describeProgress(batch, checkpoint.current);
    const api = (model: string) => apiFor(agent.judgeUrl ?? "", model);
    const caller = await workUnderLease(batch, lease, listOpenCalls(batch, checkpoint.current), api);
    const after = describeProgress(batch, checkpoint.current);

    // An endpoint that answered some calls before it failed is throttled or flaky. Backing off would only stall.
    const { error } = lease;
    const isWorking = caller !== undefined && (caller.hasAnswered || caller.settled > 0);
    const isPassing = error instanceof ServiceError && error.kind !== "setup" && error.code !== "waiting_for_cap";
    if (error !== undefined && !(isWorking && isPassing)) throw error;
    if (after.done) return after;
    const waitMs = after.waitMs || (batch.now() >= batch.until && error === undefined ? 0 : PAUSE_MS);
    return { ...after, waitMs, blockedUntil: isWorking ? undefined : batch.now() + waitMs };
  },
});
