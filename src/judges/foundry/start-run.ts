// Starts a paid run at most once. Foundry has no idempotency key, so the intent to POST is stored first, and a POST
// whose answer was lost is looked up by the run's name instead of being repeated.
import { judgeSamples } from "../../config/modes.ts";
import { errorMessage, ServiceError } from "../../util/errors.ts";
import { MINUTE, SECOND, startOfDay } from "../../util/time.ts";
import { type Batch, ignoreGone, type Subject } from "../judge.ts";
import type { FoundryApi, RunRef } from "./api.ts";
import type { PaidRun, RunEnd } from "./checkpoint.ts";
import { CALL_DEADLINE_MS } from "./client.ts";
import type { RunRequest } from "./run-body.ts";
import {
  endWithoutResults,
  findPaidRun,
  LIST_LAG_MS,
  readProgress,
  type RunContext,
  updateProgress,
  updateRun,
} from "./runs.ts";

/** A worker that has not posted by then was paused, and must assume that its lease has passed to another. */
const POST_WITHIN_MS = 3 * SECOND;
const LEASE_MS = POST_WITHIN_MS + CALL_DEADLINE_MS + LIST_LAG_MS;
/** Foundry's clock is not ours. */
const CLOCK_SKEW_MS = 10 * MINUTE;

export const duplicateNote = (runId: string): string =>
  `Foundry started a duplicate of a run (${runId}) from a request that was answered late or never. ` +
  "It was cancelled and its results are not used; what it had judged by then may be billed.";

/** The runs that unanswered POSTs may have made, oldest first. */
async function lookUp(api: FoundryApi, { unanswered, evalId, name, firstPostAt }: PaidRun): Promise<RunRef[]> {
  if (unanswered.length === 0 || evalId === undefined || firstPostAt === undefined) return [];
  return (await api.find(evalId, name, firstPostAt - CLOCK_SKEW_MS)).map((runId) => ({ evalId, runId }));
}

/** Records Foundry's run unless another is recorded already, and says whether it is the recorded one. */
async function recordStart(context: RunContext, name: string, ref: RunRef, post?: number): Promise<boolean> {
  await updateRun(context, name, (run) => {
    if (run.started || run.end) return undefined;
    const unanswered = post === undefined ? run.unanswered.slice(1) : run.unanswered.filter((one) => one !== post);
    return { unanswered, started: { ...ref, at: context.batch.now() } };
  });
  return findPaidRun(context, name)?.started?.runId === ref.runId;
}

/** Releases the lease after a failed POST. The POST stays marked as unanswered only if it may have succeeded. */
async function releaseLease(context: RunContext, name: string, post: number, error?: ServiceError): Promise<void> {
  const mayHaveRun = error?.kind === "indeterminate";
  const wait = Math.max(error?.retryAfterMs ?? 0, mayHaveRun ? LIST_LAG_MS : 0);
  const notBefore = context.batch.now() + wait;
  await updateRun(context, name, (run) => ({
    unanswered: run.unanswered.filter((one) => mayHaveRun || one !== post),
    ...(run.posts === post && { notBefore }),
  }));
}

async function postOnce(context: RunContext, seen: PaidRun, request: RunRequest, chargedDay: number): Promise<void> {
  const { api, batch } = context;
  const { name, evalId } = request;
  const post = seen.posts + 1;
  let leasedAt = 0;
  const leased = await updateRun(context, name, (run) => {
    if (run.posts !== seen.posts || run.notBefore !== seen.notBefore || run.started || run.end) return undefined;
    leasedAt = batch.now();
    const lease = { posts: post, unanswered: [...run.unanswered, post], notBefore: leasedAt + LEASE_MS };
    return { ...lease, evalId, firstPostAt: run.firstPostAt ?? leasedAt };
  });
  if (!leased) return;
  const wasErased = (await batch.dropErased(request.subjects)).length < request.subjects.length;
  if (wasErased || batch.now() > leasedAt + POST_WITHIN_MS || startOfDay(batch.now()) > chargedDay) {
    return releaseLease(context, name, post);
  }

  const runId = await api.start({ ...request, now: batch.now() }).catch(async (error: unknown) => {
    if (error instanceof ServiceError) await releaseLease(context, name, post, error);
    throw error;
  });
  const ref = { evalId, runId };
  if (!(await ignoreGone(() => recordStart(context, name, ref, post)))) return cancelDuplicate(context, ref);
  batch.log("info", { event: "run_started", runId, message: `Foundry is judging ${seen.traces} traces.` });
}

/** Leaves out the inline rows whose traces can no longer be read. */
async function buildRequest({ api, batch }: RunContext, run: PaidRun): Promise<RunRequest> {
  const { agent, window } = batch;
  const listed = findSubjects(batch, run.batch.rows);
  const subjects =
    run.batch.sentAs === "inline"
      ? (await batch.load(listed)).filter(({ interaction }) => interaction)
      : await batch.dropErased(listed);
  const sent = new Set(subjects.map(({ key }) => key));
  const input = { ...run.batch, rows: run.batch.rows.filter((row) => sent.has(row.key)) };
  const evalId = await api.define(agent, input);
  return { evalId, name: run.name, agent, batch: input, subjects, window, maxTraces: run.traces, now: batch.now() };
}

/** A key that is not among the batch's subjects is that of a trace which Foundry sampled, or of an erased one. */
export function findSubjects(batch: Batch, rows: { key: string }[]): Subject[] {
  const known = new Map(batch.subjects.map((subject) => [subject.key, subject]));
  return rows.flatMap(({ key }) => known.get(key) ?? (judgeSamples(batch.agent.mode) ? { key, traceId: key } : []));
}

export async function startRun(context: RunContext, run: PaidRun): Promise<void> {
  const { api, batch } = context;
  // Decided before the look-up: only a list asked for after the lease has run out proves that the run is absent.
  const mayPost = batch.now() >= run.notBefore;
  const [found] = await lookUp(api, run);
  if (found) await recordStart(context, run.name, found);
  if (found || !mayPost) return;

  const endUnstarted = (end: RunEnd) =>
    updateRun(context, run.name, (now) => (now.posts === run.posts && !now.started && !now.end ? { end } : undefined));
  if (batch.agent.redact && run.batch.sentAs !== "inline") {
    // The second try sends these picks inline.
    const cause = "redact was set while this run waited, so Foundry was not allowed to read the traces itself.";
    await endUnstarted({ ...endWithoutResults("failed", cause), retry: true });
    return;
  }
  const request = await buildRequest(context, run);
  const gone = run.batch.rows.length > 0 && request.subjects.length === 0;
  const day = gone ? undefined : await batch.charge({ key: run.name, traces: run.traces, prepaid: run.prepaid });
  if (day !== undefined) return postOnce(context, run, request, day);

  const cap = `maxTracesPerDay (${batch.agent.maxTracesPerDay})`;
  const end = gone
    ? endWithoutResults("failed", "The picks could no longer be read from the traces.")
    : endWithoutResults("capped", `${cap} left no room for a run of ${run.traces} traces.`);
  await endUnstarted(end);
}

// Duplicate runs: a request that was frozen on its way can still reach Foundry after another has taken its place.

async function cancelDuplicate(context: RunContext, ref: RunRef): Promise<void> {
  const { api, batch } = context;
  const { runId } = ref;
  if ((await batch.publishedRuns()).includes(runId)) return;
  await api.cancel(ref);
  // No summary lists it among its runs, so `erase` would not find its copy of the conversations.
  await api.remove(ref).catch((error: unknown) => {
    batch.log("warn", { event: "problem", message: `Delete the duplicate run ${runId}. ${errorMessage(error)}` });
  });
  // Users' log queries know the field by the name `twin`.
  batch.log("warn", { event: "problem", twin: runId, message: duplicateNote(runId) });
  await ignoreGone(() =>
    updateProgress(context, ({ duplicates }) =>
      duplicates.includes(runId) ? undefined : { duplicates: [...duplicates, runId] },
    ),
  );
}

export async function cancelDuplicates(context: RunContext): Promise<void> {
  for (const run of readProgress(context).runs.filter(({ started, end }) => started ?? end)) {
    for (const other of await lookUp(context.api, run)) {
      const known = other.runId === run.started?.runId || readProgress(context).duplicates.includes(other.runId);
      if (!known) await cancelDuplicate(context, other);
    }
  }
}
