// Judges a batch through Foundry's evals API: split it into runs, start each at most once, poll it, read its results,
// and send what came back without a verdict once more. Foundry has no idempotency key, so the intent to POST is stored
// first, and a POST whose answer was lost is looked up by the run's name instead of being repeated.
import { findBuiltIn } from "../../config/evaluators.ts";
import { judgeSamples } from "../../config/modes.ts";
import type { Judged, Verdict } from "../../model/verdict.ts";
import { groupBy, sumBy } from "../../util/collections.ts";
import { type ErrorCode, ServiceError } from "../../util/errors.ts";
import { HOUR, MINUTE, SECOND, startOfDay } from "../../util/time.ts";
import {
  type Batch,
  BatchGoneError,
  type CheckpointStore,
  ignoreGone,
  type Judge,
  type JudgeDone,
  type JudgeWaiting,
  type Subject,
} from "../judge.ts";
import type { FoundryApi, RunRef, RunState } from "./api.ts";
import {
  type FoundryProgress,
  fromCheckpoint,
  isSettled,
  mergeVerdicts,
  type PaidRun,
  type RunEnd,
  toCheckpoint,
} from "./checkpoint.ts";
import { CALL_DEADLINE_MS } from "./client.ts";
import { builtInName, listTextColumns } from "./definition.ts";
import { UNSUPPORTED_REGION } from "./diagnosis.ts";
import type { RunRequest } from "./run-body.ts";
import { type Routed, routeSubject, type RunInput, splitIntoRuns, type SplitOptions } from "./run-inputs.ts";

/** After this long a step starts nothing more, and leaves the other runs to the next step. */
const STEP_MS = MINUTE;
/** A worker that has not posted by then was paused, and must assume that its lease has passed to another. */
const POST_WITHIN_MS = 3 * SECOND;
/** How long a new run may be absent from Foundry's list, or unknown to a poll. */
const LIST_LAG_MS = 15 * SECOND;
const LEASE_MS = POST_WITHIN_MS + CALL_DEADLINE_MS + LIST_LAG_MS;
/** In the queue function these reads span about a quarter of an hour. */
const MAX_SHORT_READS = 8;
/** Foundry's clock is not ours. */
const CLOCK_SKEW_MS = 10 * MINUTE;

const NO_ITEMS = "Foundry completed the run with no items: it found no traces, or its project cannot read them.";
const SHORT_LIST = "Foundry kept listing fewer results than its run counts. The others were not paid for again.";

const duplicateNote = (runId: string): string =>
  `Foundry started a duplicate of a run (${runId}) from a request that was answered late or never. ` +
  "It was cancelled and its results are not used; what it had judged by then may be billed.";

interface Context {
  api: FoundryApi;
  batch: Batch;
  checkpoint: CheckpointStore;
}

function readProgress({ checkpoint }: Context): FoundryProgress {
  if (!checkpoint.current) throw new BatchGoneError();
  return fromCheckpoint(checkpoint.current);
}

function update({ checkpoint }: Context, change: (progress: FoundryProgress) => Partial<FoundryProgress> | undefined) {
  return checkpoint.update((stored) => {
    const progress = stored && fromCheckpoint(stored);
    const changes = progress && change(progress);
    return changes && toCheckpoint({ ...progress, ...changes });
  });
}

const findRun = (context: Context, name: string) => readProgress(context).runs.find((run) => run.name === name);

/** Giving the run its `end` also records its verdicts, in the same write. */
function updateRun(
  context: Context,
  name: string,
  change: (run: PaidRun) => Partial<PaidRun> | undefined,
  returned: Judged[] = [],
): Promise<boolean> {
  return update(context, ({ runs, judged }) => {
    const index = runs.findIndex((run) => run.name === name);
    const run = runs[index];
    const changes = run && change(run);
    if (!changes) return undefined;
    return {
      runs: runs.with(index, { ...run, ...changes }),
      judged: changes.end ? mergeVerdicts(judged, run.batch, changes.end, returned) : judged,
    };
  });
}

function withNewRuns({ id, maxTraces }: Batch, runs: PaidRun[], inputs: RunInput[]): PaidRun[] {
  const added = inputs.map((input, i) => ({
    name: `spotcheck-${id}-${runs.length + i + 1}`,
    batch: input,
    traces: input.rows.length || maxTraces,
    prepaid: runs.length === 0,
    posts: 0,
    unanswered: [],
    notBefore: 0,
  }));
  return [...runs, ...added];
}

const endWithoutResults = (status: RunEnd["status"], cause: string, code?: ErrorCode): RunEnd => ({
  status,
  cause,
  code,
  // The evaluators that the region does offer must still have their turn.
  retry: code === "unsupported_region",
  tokens: 0,
  reportUrl: null,
});

// Starting a run

/** The runs that unanswered POSTs may have made, oldest first. */
async function lookUp(api: FoundryApi, { unanswered, evalId, name, firstPostAt }: PaidRun): Promise<RunRef[]> {
  if (unanswered.length === 0 || evalId === undefined || firstPostAt === undefined) return [];
  return (await api.find(evalId, name, firstPostAt - CLOCK_SKEW_MS)).map((runId) => ({ evalId, runId }));
}

/** Records Foundry's run unless another is recorded already, and says whether it is the recorded one. */
async function recordStart(context: Context, name: string, ref: RunRef, post?: number): Promise<boolean> {
  await updateRun(context, name, (run) => {
    if (run.started || run.end) return undefined;
    const unanswered = post === undefined ? run.unanswered.slice(1) : run.unanswered.filter((one) => one !== post);
    return { unanswered, started: { ...ref, at: context.batch.now() } };
  });
  return findRun(context, name)?.started?.runId === ref.runId;
}

/** Releases the lease after a failed POST. The POST stays marked as unanswered only if it may have succeeded. */
async function releaseLease(context: Context, name: string, post: number, error?: ServiceError): Promise<void> {
  const mayHaveRun = error?.kind === "indeterminate";
  const wait = Math.max(error?.retryAfterMs ?? 0, mayHaveRun ? LIST_LAG_MS : 0);
  const notBefore = context.batch.now() + wait;
  await updateRun(context, name, (run) => ({
    unanswered: run.unanswered.filter((one) => mayHaveRun || one !== post),
    ...(run.posts === post && { notBefore }),
  }));
}

async function postOnce(context: Context, seen: PaidRun, request: RunRequest, chargedDay: number): Promise<void> {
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
  if (batch.now() > leasedAt + POST_WITHIN_MS || startOfDay(batch.now()) > chargedDay) {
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
async function buildRequest({ api, batch }: Context, run: PaidRun): Promise<RunRequest> {
  const { agent, window } = batch;
  const listed = findSubjects(batch, run.batch.rows);
  const subjects =
    run.batch.sentAs === "inline" ? (await batch.load(listed)).filter(({ interaction }) => interaction) : listed;
  const sent = new Set(subjects.map(({ key }) => key));
  const input = { ...run.batch, rows: run.batch.rows.filter((row) => sent.has(row.key)) };
  const evalId = await api.define(agent, input);
  return { evalId, name: run.name, agent, batch: input, subjects, window, maxTraces: run.traces, now: batch.now() };
}

/** A key that is not among the batch's subjects is that of a trace which Foundry sampled, or of an erased one. */
function findSubjects(batch: Batch, rows: { key: string }[]): Subject[] {
  const known = new Map(batch.subjects.map((subject) => [subject.key, subject]));
  return rows.flatMap(({ key }) => known.get(key) ?? (judgeSamples(batch.agent.mode) ? { key, traceId: key } : []));
}

async function startRun(context: Context, run: PaidRun): Promise<void> {
  const { api, batch } = context;
  // Decided before the look-up: only a list asked for after the lease has run out proves that the run is absent.
  const mayPost = batch.now() >= run.notBefore;
  const [found] = await lookUp(api, run);
  if (found) await recordStart(context, run.name, found);
  if (found || !mayPost) return;

  const request = await buildRequest(context, run);
  const gone = run.batch.rows.length > 0 && request.subjects.length === 0;
  const day = gone ? undefined : await batch.charge({ key: run.name, traces: run.traces, prepaid: run.prepaid });
  if (day !== undefined) return postOnce(context, run, request, day);

  const cap = `maxTracesPerDay (${batch.agent.maxTracesPerDay})`;
  const end = gone
    ? endWithoutResults("failed", "The picks could no longer be read from the traces.")
    : endWithoutResults("capped", `${cap} left no room for a run of ${run.traces} traces.`);
  await updateRun(context, run.name, (now) =>
    now.posts === run.posts && !now.started && !now.end ? { end } : undefined,
  );
}

// Duplicate runs: a request that was frozen on its way can still reach Foundry after another has taken its place.

async function cancelDuplicate(context: Context, ref: RunRef): Promise<void> {
  const { api, batch } = context;
  const { runId } = ref;
  if ((await batch.publishedRuns()).includes(runId)) return;
  await api.cancel(ref);
  // Users' log queries know the field by the name `twin`.
  batch.log("warn", { event: "problem", twin: runId, message: duplicateNote(runId) });
  await ignoreGone(() =>
    update(context, ({ duplicates }) =>
      duplicates.includes(runId) ? undefined : { duplicates: [...duplicates, runId] },
    ),
  );
}

async function cancelDuplicates(context: Context): Promise<void> {
  for (const run of readProgress(context).runs.filter(({ started, end }) => started ?? end)) {
    for (const other of await lookUp(context.api, run)) {
      const known = other.runId === run.started?.runId || readProgress(context).duplicates.includes(other.runId);
      if (!known) await cancelDuplicate(context, other);
    }
  }
}

// Polling a run

/** Notes that a started run could not be reached, and says whether that has lasted long enough to give the run up. */
async function isUnreachable(context: Context, { name }: PaidRun): Promise<boolean> {
  const { now } = context.batch;
  await updateRun(context, name, (run) => (run.troubleSince === undefined ? { troubleSince: now() } : undefined));
  return now() >= (findRun(context, name)?.troubleSince ?? Infinity) + LIST_LAG_MS;
}

function describeEnd({ status, tokens, reportUrl, failure }: RunState, returned: Judged[]): RunEnd {
  const usage = { tokens, reportUrl };
  if (status === "completed") {
    const empty = returned.length === 0 && ({ cause: NO_ITEMS, code: "no_traces", noTraces: true } as const);
    return { status, ...usage, retry: true, ...empty };
  }
  if (status === "canceled") return { ...endWithoutResults(status, "The run was cancelled in Foundry."), ...usage };
  const end = endWithoutResults(
    "failed",
    failure?.cause ?? "The run failed, and Foundry did not say why.",
    failure?.code,
  );
  return {
    ...end,
    ...usage,
    retry: end.retry || failure?.kind !== "permanent",
    noTraces: failure?.kind === "no_traces",
  };
}

async function cancelOverdue(context: Context, run: PaidRun, ref: RunRef, state: RunState): Promise<void> {
  const cancelled = await context.api.cancel(ref).then(
    () => true,
    () => false,
  );
  if (!cancelled && !(await isUnreachable(context, run))) return;
  // It may have completed just before the request, and its results are then read at the next step.
  if ((await context.api.poll(ref).catch(() => state)).status === "completed") return;
  const fate = cancelled ? "was cancelled" : "was given up; Foundry would not cancel it, so it may still be billed";
  const hours = context.batch.agent.runDeadlineHours;
  const cause = `The run had not ended after runDeadlineHours (${hours}) and ${fate}. Check the judge model's quota.`;
  const end = { ...endWithoutResults("canceled", cause), tokens: state.tokens, reportUrl: state.reportUrl };
  await updateRun(context, run.name, (now) => (now.end ? undefined : { end }));
}

/** Each run that fails for a missing role doubles the wait before its replacement, so a week brings eight at most. */
function replaceLater(context: Context, failed: PaidRun, end: RunEnd): Promise<boolean> {
  return update(context, ({ runs, judged }) => {
    const index = runs.findIndex(({ name }) => name === failed.name);
    if (runs[index]?.end) return undefined;
    const failures = runs.filter((run) => run.end && run.batch.rows[0]?.key === failed.batch.rows[0]?.key).length;
    return {
      runs: withNewRuns(context.batch, runs.with(index, { ...failed, end }), [failed.batch]),
      judged: mergeVerdicts(judged, failed.batch, end, []),
      heldUntil: context.batch.now() + 2 ** failures * HOUR,
    };
  });
}

const staysShort = ({ shortReads = 0 }: PaidRun): boolean => shortReads >= MAX_SHORT_READS;
const SHORT_END = { cause: SHORT_LIST, code: "incomplete_results", retry: false, noTraces: false } as const;

/** Gives `undefined` if the list was short, and is to be read again. In the end it takes what there is. */
async function collect(context: Context, run: PaidRun, ref: RunRef, { rows }: RunState): Promise<Judged[] | undefined> {
  try {
    return await context.api.collect(ref, context.batch.agent, run.batch, staysShort(run) ? 0 : rows);
  } catch (error) {
    if (!(error instanceof ServiceError && error.code === "incomplete_results")) throw error;
    await updateRun(context, run.name, ({ shortReads = 0 }) => ({ shortReads: shortReads + 1 }));
    return undefined;
  }
}

async function pollRun(context: Context, run: PaidRun, started: NonNullable<PaidRun["started"]>): Promise<void> {
  const { api, batch } = context;
  const state = await api.poll(started);
  if (state.absent && !(await isUnreachable(context, run))) return;
  if (state.status === "running") {
    const overdue = batch.now() >= started.at + batch.agent.runDeadlineHours * HOUR;
    if (overdue) return cancelOverdue(context, run, started, state);
    if (run.troubleSince !== undefined) await updateRun(context, run.name, () => ({ troubleSince: undefined }));
    return;
  }
  const returned = state.status === "completed" ? await collect(context, run, started, state) : [];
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

async function advanceRun(context: Context, run: PaidRun): Promise<void> {
  try {
    await (run.started ? pollRun(context, run, run.started) : startRun(context, run));
  } catch (error) {
    if (!(error instanceof ServiceError && error.kind === "permanent")) throw error;
    if (run.started && !(await isUnreachable(context, run))) return;
    if (run.started) await context.api.cancel(run.started).catch(() => {});
    const end = endWithoutResults("failed", error.message, error.code);
    await updateRun(context, run.name, (now) =>
      now.end || now.started?.runId !== run.started?.runId ? undefined : { end },
    );
  }
}

// Safety evaluators that the project's region does not offer

const safetyEvaluators = ({ agent }: Batch) => agent.evaluators.filter((one) => findBuiltIn(one)?.kind === "safety");

async function listUnavailable({ api, batch }: Context): Promise<string[]> {
  const safety = safetyEvaluators(batch);
  const known = safety.length > 0 ? await api.listUnavailable(batch.now()) : [];
  return safety.filter((setting) => known.includes(builtInName(setting))).map(({ name }) => name);
}

/** Remembers those that met this error on every row. An error on only some rows may be quoting a user. */
async function markUnavailable({ api, batch }: Context, judged: Judged[]): Promise<string[]> {
  const refused = safetyEvaluators(batch).filter(({ name }) => {
    const verdicts = judged.flatMap((one) => one.verdicts[name] ?? []);
    const isRefusal = ({ code }: Verdict) => code === "unsupported_region";
    return verdicts.some(isRefusal) && verdicts.every((one) => isRefusal(one) || one.outcome === "missing");
  });
  if (refused.length > 0) await api.markUnavailable(refused.map(builtInName), batch.now());
  return refused.map(({ name }) => name);
}

function addUnavailable({ subjects }: Batch, { judged, unavailable }: FoundryProgress): Judged[] {
  if (!unavailable?.length) return judged;
  const verdict: Verdict = { outcome: "errored", score: null, cause: UNSUPPORTED_REGION, code: "unsupported_region" };
  const verdicts = Object.fromEntries(unavailable.map((name) => [name, verdict]));
  const all: Judged[] = judged.length > 0 ? judged : subjects.map(({ key }) => ({ key, verdicts: {} }));
  return all.map((one) => ({ ...one, verdicts: { ...one.verdicts, ...verdicts } }));
}

// The batch as a whole

/** Loads one subject at a time, because all their conversations together may not fit in memory. */
async function planInputs(batch: Batch, subjects: Subject[], options: SplitOptions): Promise<RunInput[]> {
  const textColumns = listTextColumns(batch.agent.evaluators);
  const routed: Routed[] = [];
  for (const subject of subjects) {
    const [loaded = subject] = batch.givenUp ? [] : await batch.load([subject]);
    routed.push(routeSubject(batch.agent.mode, loaded, { ...options, textColumns }));
  }
  return splitIntoRuns(batch.agent, routed, options);
}

async function planRuns(context: Context): Promise<void> {
  const { batch, checkpoint } = context;
  const unavailable = await listUnavailable(context);
  const evaluators = batch.agent.evaluators.map(({ name }) => name).filter((name) => !unavailable.includes(name));
  const inputs = evaluators.length > 0 ? await planInputs(batch, batch.subjects, { now: batch.now(), evaluators }) : [];
  const runs = withNewRuns(batch, [], inputs);
  const first = toCheckpoint({ judged: [], runs, retried: false, duplicates: [], unavailable });
  await checkpoint.update((stored) => (stored ? undefined : first));
}

/** Ids that came back missing, and rows that errored for a transient cause, go once more. */
async function secondTryInputs(context: Context): Promise<RunInput[]> {
  const { batch } = context;
  const { runs, judged } = readProgress(context);
  const last = runs.at(-1);
  if (last && judgeSamples(batch.agent.mode) && judged.length === 0) return last.end?.retry ? [last.batch] : [];

  const refused = await markUnavailable(context, judged);
  const known = new Set(batch.subjects.map(({ key }) => key));
  const wanting = judged.flatMap(({ key, seen, verdicts }) => {
    const evaluators = Object.entries(verdicts).flatMap(([name, one]) =>
      !isSettled(one) && one.retry && !refused.includes(name) ? name : [],
    );
    return evaluators.length > 0 && (known.has(key) || seen?.traceId) ? { key, evaluators } : [];
  });
  const inputs: RunInput[] = [];
  // Grouped by evaluators, so that no verdict that we already have is paid for again.
  for (const group of groupBy(wanting, ({ evaluators }) => JSON.stringify(evaluators)).values()) {
    const options = { now: batch.now(), inline: true, evaluators: group[0]?.evaluators };
    inputs.push(...(await planInputs(batch, findSubjects(batch, group), options)));
  }
  return inputs;
}

const openRuns = (context: Context): PaidRun[] => readProgress(context).runs.filter((run) => !run.end);

async function advanceRuns(context: Context): Promise<void> {
  const { batch } = context;
  const until = batch.now() + STEP_MS;
  const advanceOpenRuns = async (): Promise<void> => {
    for (const { name } of openRuns(context)) {
      const run = findRun(context, name);
      if (run && !run.end && batch.now() < until) await advanceRun(context, run);
    }
  };
  await advanceOpenRuns();
  if (openRuns(context).length > 0 || readProgress(context).retried) return;
  const inputs = await secondTryInputs(context);
  await update(context, ({ runs, retried }) =>
    retried ? undefined : { retried: true, runs: withNewRuns(batch, runs, inputs) },
  );
  await advanceOpenRuns();
}

async function giveUp(context: Context, cause: string): Promise<void> {
  for (const { name, started } of openRuns(context)) {
    // The fault that ends the plan may be the very one that blocks this call.
    if (started) await context.api.cancel(started).catch(() => {});
    await updateRun(context, name, (run) => (run.end ? undefined : { end: endWithoutResults("failed", cause) }));
  }
}

function describeProgress(batch: Batch, progress: FoundryProgress): JudgeWaiting | JudgeDone {
  const { runs, judged, duplicates } = progress;
  const ends = runs.flatMap(({ end }) => end ?? []);
  if (ends.length < runs.length) {
    const unstarted = runs.filter(({ started, end }) => !started && !end);
    const blockedUntil = unstarted.length > 0 ? Math.max(...unstarted.map((run) => run.notBefore)) : undefined;
    const status = unstarted.some(({ unanswered }) => unanswered.length > 0)
      ? "Making sure that an unanswered request started no run, which takes under a minute"
      : "Foundry is judging; runs ended";
    return { done: false, status, progress: { done: ends.length, total: runs.length }, blockedUntil };
  }
  const allCapped = ends.length > 0 && ends.every(({ status }) => status === "capped");
  const foundNothing = judged.length === 0 && ends.some(({ noTraces }) => noTraces);
  return {
    done: true,
    judged: addUnavailable(batch, progress),
    tokens: sumBy(ends, ({ tokens }) => tokens),
    notes: [
      ...duplicates.map(duplicateNote),
      ...(ends.length === 0 && progress.unavailable?.length ? [UNSUPPORTED_REGION] : []),
      ...ends.flatMap(({ cause }) => cause ?? []),
    ],
    runs: runs.flatMap(({ started, end }) =>
      started && end
        ? { evalId: started.evalId, runId: started.runId, status: end.status, reportUrl: end.reportUrl }
        : [],
    ),
    nothingJudged: allCapped && runs.length > 0 ? "capped" : foundNothing ? "no_traces" : undefined,
  };
}

export const foundryJudge = (apiAt: (projectEndpoint: string) => FoundryApi): Judge => ({
  async step(batch, checkpoint) {
    const context = { api: apiAt(batch.agent.projectEndpoint ?? ""), batch, checkpoint };
    if (batch.published) await cancelDuplicates(context);
    else {
      if (!checkpoint.current) await planRuns(context);
      await (batch.givenUp ? giveUp(context, batch.givenUp) : advanceRuns(context));
      // The batch must be able to end while Foundry cannot be reached. This is tried again after publishing.
      await cancelDuplicates(context).catch(() => {});
    }
    return describeProgress(batch, readProgress(context));
  },
});
