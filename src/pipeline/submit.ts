import { type RunRequest, START_DEADLINE_MS } from "../judges/judge.ts";
import { itemKey } from "../results/items.ts";
import { ServiceError } from "../util/errors.ts";
import { MINUTE, SECOND, startOfDay } from "../util/time.ts";
import { charge } from "./budget.ts";
import { subjectsOf } from "./content.ts";
import { endWithoutResults, ignoringGone, type PaidRun } from "./plan.ts";
import { cancelStray, lookUp } from "./twins.ts";
import type { Work } from "./work.ts";

/** A worker that has not posted by then was paused, and must assume that its claim has passed to another. */
const POST_WITHIN_MS = 3 * SECOND;
/** How long a new run may be absent from Foundry's list. */
const LIST_LAG_MS = 15 * SECOND;
const CLAIM_MS = POST_WITHIN_MS + START_DEADLINE_MS + LIST_LAG_MS;
const LONGEST_WAIT_MS = 60 * MINUTE;

/** Records the run unless another is recorded already, and says whether it is the one. */
async function record({ job, stored }: Work, name: string, evalId: string, runId: string, post?: number) {
  await stored.changeRun(name, (run) => {
    if (run.started?.runId === runId) return undefined;
    const unanswered = post === undefined ? run.unanswered.slice(1) : run.unanswered.filter((one) => one !== post);
    return run.started || run.end ? undefined : { unanswered, started: { evalId, runId, at: job.now() } };
  });
  return stored.runNamed(name).started?.runId === runId;
}

/** A grant lapses at midnight, and a second try needs one of its own. */
async function chargeForToday({ job, stored }: Work, run: PaidRun): Promise<number | undefined> {
  if (run.chargedDay !== null && run.chargedDay >= startOfDay(job.now())) return run.chargedDay;
  const { agent, window, kind } = stored.plan;
  const request = { key: run.name, wanted: run.traces, least: run.traces, window, scheduled: kind === "live" };
  const grant = await charge(job, agent, request);
  return grant.traces > 0 ? grant.day : undefined;
}

async function requestFor({ job, stored, judge, content }: Work, run: PaidRun): Promise<RunRequest> {
  const { agent, window, picks } = stored.plan;
  const keys = new Set(run.batch.rows.map((row) => row.key));
  const own = picks.filter((pick) => keys.has(itemKey(pick)));
  const known = new Map(subjectsOf(own, await content()).map((subject) => [subject.key, subject]));
  const subjects = [...keys]
    .map((key) => known.get(key) ?? { key, traceId: key })
    .filter((subject) => run.batch.sentAs !== "inline" || subject.interaction);
  const sent = new Set(subjects.map(({ key }) => key));
  const batch = { ...run.batch, rows: run.batch.rows.filter((row) => sent.has(row.key)) };
  const evalId = await judge.define(agent, batch);
  return { evalId, name: run.name, agent, batch, subjects, window, maxTraces: run.traces, now: job.now() };
}

/** After a post that gave no run: lifts the claim, and the doubt too where the answer left none. */
async function release({ job, stored }: Work, name: string, post: number, error?: ServiceError): Promise<void> {
  const unclear = error?.kind === "indeterminate";
  const wait = Math.min(LONGEST_WAIT_MS, Math.max(error?.retryAfterMs ?? 0, unclear ? LIST_LAG_MS : 0));
  const notBefore = job.now() + wait;
  await stored.changeRun(name, (run) => ({
    unanswered: run.unanswered.filter((one) => unclear || one !== post),
    ...(run.posts === post && { notBefore }),
  }));
}

async function postOnce(work: Work, seen: PaidRun, request: RunRequest, chargedDay: number): Promise<void> {
  const { job, stored, judge } = work;
  const { name, evalId } = request;
  const post = seen.posts + 1;
  let claimedAt = 0;
  const claimed = await stored.changeRun(name, (run) => {
    if (run.posts !== seen.posts || run.notBefore !== seen.notBefore || run.started || run.end) return undefined;
    claimedAt = job.now();
    const intent = { posts: post, unanswered: [...run.unanswered, post], notBefore: claimedAt + CLAIM_MS };
    return { ...intent, evalId, chargedDay, firstPostAt: run.firstPostAt ?? claimedAt };
  });
  if (!claimed) return;
  if (job.now() > claimedAt + POST_WITHIN_MS || startOfDay(job.now()) > chargedDay) return release(work, name, post);

  const runId = await judge.start({ ...request, now: job.now() }).catch(async (error: unknown) => {
    if (error instanceof ServiceError) await release(work, name, post, error);
    throw error;
  });
  const isOurs = await ignoringGone(() => record(work, name, evalId, runId, post));
  if (!isOurs) return cancelStray(work, { evalId, runId });
  const { agent, run } = stored.plan;
  job.log("info", {
    event: "run_started",
    agent: agent.name,
    run,
    runId,
    message: `Foundry is judging ${seen.traces} traces.`,
  });
}

/** Starts a paid run at most once: a post that may have gone through is looked up, never simply repeated. */
export async function submit(work: Work, run: PaidRun): Promise<void> {
  // Taken before the look-up: only a list asked for after the grace period proves that the run is absent.
  const mayPost = work.job.now() >= run.notBefore;
  const [found] = await lookUp(work.judge, run);
  if (found) await record(work, run.name, found.evalId, found.runId);
  if (found || !mayPost) return;

  const request = await requestFor(work, run);
  const gone = run.batch.rows.length > 0 && request.subjects.length === 0;
  const chargedDay = gone ? undefined : await chargeForToday(work, run);
  if (chargedDay !== undefined) return postOnce(work, run, request, chargedDay);

  const end = gone
    ? endWithoutResults("failed", "The picks could no longer be read from the traces.")
    : endWithoutResults(
        "capped",
        `maxTracesPerDay (${work.stored.plan.agent.maxTracesPerDay}) left no room for a run of ${run.traces} traces.`,
      );
  await work.stored.changeRun(run.name, (now) =>
    now.posts === run.posts && !now.started && !now.end ? { end } : undefined,
  );
}
