// The flow of the command line and the library: where the functions leave a queue message, this waits.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Agent } from "../config/agent.ts";
import type { Batch, Judge, JudgeDone } from "../judges/judge.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import type { Checkpoint, Judged } from "../model/verdict.ts";
import { newPrivacy } from "../privacy/hashes.ts";
import { loadPreparer } from "../privacy/prepare.ts";
import { ServiceError } from "../util/errors.ts";
import { backoffMs } from "../util/retry.ts";
import { describeWindow, isoTime, MINUTE, SECOND, startOfDay, type Window } from "../util/time.ts";
import { advance, type Advanced, type AdvanceOptions, nextDelayMs, waitAfter, type Waiting } from "./advance.ts";
import type { Job } from "./job.ts";
import { reviewOpenPlans } from "./outage.ts";
import { planWindow } from "./planning.ts";
import type { Task } from "./task.ts";

/** How many windows may be with their judges at once. */
const IN_FLIGHT = 16;
const FIRST_DELAY_MS = SECOND / 4;
const LONGEST_DELAY_MS = 15 * SECOND;
/** A command waits out a fault for at least this many tries and this long, and for at most `MAX_TRIES`. */
const PATIENCE = { tries: 6, ms: 30 * SECOND };
const MAX_TRIES = 12;
const LONGEST_PAUSE_MS = 2 * MINUTE;
const TRIAL_DEADLINE_HOURS = 0.2;

interface Waiter extends Pick<Job, "now" | "progress"> {
  /** One window has met a fault that did not pass, so the command's other windows do not wait for theirs. */
  hasGivenUp?: boolean;
}

/** One step runs at a time, so that `judgeConcurrency` holds for the whole command. */
type TakeTurn = (step: () => Promise<Advanced>) => Promise<Advanced>;

export type Finished = { task: Task; summary: Summary; reused: boolean } | { task: Task; error: unknown };

/** Waits for as long as the service asked, or leaves a longer wait to a later command. */
async function pause(waiter: Waiter, waiting: Waiting, backoff: number) {
  const { now, progress } = waiter;
  const { fault, waitMs = 0, blockedUntil = 0 } = waiting;
  const until = Math.max(now() + waitMs, blockedUntil);
  if (until > now() + LONGEST_PAUSE_MS) {
    const cause = fault ?? "The judge has asked for a pause.";
    throw new ServiceError("transient", `${cause} Repeat the command after ${isoTime(until)} to go on.`);
  }
  if (fault && waiter.hasGivenUp) throw new ServiceError("transient", `${fault} Repeat the command to go on.`);
  if (fault) progress?.(`${fault} It will be tried again`);
  await sleep(nextDelayMs(waiting, backoff));
}

/** Steps at once, then with backoff. Gives up after several transient faults in a row. */
async function stepUntilDone<Done extends { done: true }>(
  waiter: Waiter,
  label: string,
  step: () => Promise<Waiting | Done>,
): Promise<Done> {
  for (let polls = 0, faults = 0, failingSince = 0; ; polls++) {
    const result = await step();
    if (result.done) return result;
    const { fault, blockedUntil, status, progress } = result;
    if (fault && faults++ === 0) failingSince = waiter.now();
    if (!fault && blockedUntil === undefined) faults = 0;
    const hasLasted = faults >= PATIENCE.tries && waiter.now() >= failingSince + PATIENCE.ms;
    if (hasLasted || faults >= MAX_TRIES) waiter.hasGivenUp = true;
    if (status) waiter.progress?.(`${label}: ${status}`, progress?.done, progress?.total);
    await pause(waiter, result, backoffMs(polls, FIRST_DELAY_MS, LONGEST_DELAY_MS));
  }
}

/**
 * Plans a task and sets its judges to work. They are polled in the background, so that the waits of many windows
 * overlap. Gives the function that waits for them and then publishes.
 */
async function start(job: Job, task: Task, takeTurn: TakeTurn, waiter: Waiter): Promise<() => Promise<Finished>> {
  const toFailure = (error: unknown): Finished => ({ task, error });
  try {
    const planned = await planWindow(job, task);
    if ("summary" in planned) return async () => ({ task, summary: planned.summary, reused: true });
    const { stored, interactions } = planned;
    const label = `${task.agent.name}, ${describeWindow(task.window)}`;
    const step = (options?: AdvanceOptions) => takeTurn(() => advance(job, stored, options));
    async function poll(): Promise<Waiting | { done: true }> {
      const polled = await step({ startOnly: true });
      return polled.done || polled.judged ? { done: true } : polled;
    }
    async function publish(): Promise<Finished> {
      const { summary } = await stepUntilDone(waiter, label, step);
      if (summary) return { task, summary, reused: false };
      throw new ServiceError("transient", `The plan of run ${task.run} was removed before it had a result.`);
    }

    const first = await step({ interactions, startOnly: true });
    if (first.done || first.judged) return () => publish().catch(toFailure);
    if (first.fault) await pause(waiter, first, 0);
    const failure = stepUntilDone(waiter, label, poll).then(() => undefined, toFailure);
    return async () => (await failure) ?? publish().catch(toFailure);
  } catch (error) {
    return async () => toFailure(error);
  }
}

/** Runs tasks to their ends, several at once, and gives the results in order. One's failure stops no other. */
export async function* finishTasks(job: Job, tasks: Task[]): AsyncGenerator<Finished> {
  const inFlight: (() => Promise<Finished>)[] = [];
  const queue = pLimit(1);
  const waiter = { now: job.now, progress: job.progress };
  let isOver = false;
  const takeTurn: TakeTurn = (step) => queue(() => (isOver ? Promise.reject(new Error("The command ended.")) : step()));
  try {
    for (const task of tasks) {
      inFlight.push(await start(job, task, takeTurn, waiter));
      const oldest = inFlight.length >= IN_FLIGHT && inFlight.shift();
      if (oldest) yield await oldest();
    }
    for (const finish of inFlight) yield await finish();
    const watched = new Set(tasks.flatMap(({ kind, agent }) => (kind === "live" ? agent.name : [])));
    for (const agent of watched) if (!job.leavesNotices?.(agent)) await reviewOpenPlans(job, agent);
  } finally {
    isOver = true;
  }
}

/**
 * Has one interaction judged, with no plan and outside the daily cap, to try a set-up. There is no second try that
 * could hide a fault, unless the first taught the judge how this service wants to be asked.
 */
export async function judgeOnce(
  judge: Judge,
  { agent, window, interaction }: { agent: Agent; window: Window; interaction: Interaction },
  { now, progress }: Waiter,
  cleanUp?: (checkpoint: Checkpoint) => Promise<void>,
): Promise<{ verdicts: Judged["verdicts"]; tokens: number }> {
  const checkpoint = {
    current: undefined as Checkpoint | undefined,
    async update(change: (stored: Checkpoint | undefined) => Checkpoint | undefined) {
      const next = change(checkpoint.current);
      checkpoint.current = next ?? checkpoint.current;
      return next !== undefined;
    },
  };
  const prepared = (await loadPreparer(agent, newPrivacy()))(interaction).interaction;
  const wasOutdated = () =>
    Object.values(checkpoint.current?.judged[0]?.verdicts ?? {}).some(({ code }) => code === "outdated_eval");
  const batch: Batch = {
    id: `doctor-${randomUUID()}`,
    agent: { ...agent, runDeadlineHours: TRIAL_DEADLINE_HOURS },
    window,
    subjects: [
      {
        key: interactionKey(interaction),
        traceId: interaction.traceId,
        startedAt: interaction.startedAt,
        wasRead: true,
      },
    ],
    maxTraces: 1,
    until: Infinity,
    load: async (subjects) => subjects.map((subject) => ({ ...subject, interaction: prepared })),
    dropErased: async (subjects) => subjects,
    charge: async ({ prepaid }) => (prepaid || wasOutdated() ? startOfDay(now()) : undefined),
    chargeTokens: async () => "granted",
    publishedRuns: async () => [],
    now,
    log() {},
  };
  // A judge that would hold the batch for hours has its verdicts by then, and they name the cause.
  const endOrWait = (error: unknown) =>
    checkpoint.current?.heldUntil === undefined
      ? waitAfter(error)
      : { done: true as const, judged: checkpoint.current.judged, tokens: 0 };
  const { judged, tokens } = await stepUntilDone<Pick<JudgeDone, "done" | "judged" | "tokens">>(
    { now, progress },
    agent.name,
    () => judge.step(batch, checkpoint).catch(endOrWait),
  ).finally(() => checkpoint.current && cleanUp?.(checkpoint.current));
  return { verdicts: judged[0]?.verdicts ?? {}, tokens };
}
