// The flow of the command line and the library: where the functions leave a queue message, this waits.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Agent } from "../config/agent.ts";
import type { Batch, Judge, JudgeDone } from "../judges/judge.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import type { Checkpoint, Judged } from "../model/verdict.ts";
import { ServiceError } from "../util/errors.ts";
import { backoffMs } from "../util/retry.ts";
import { describeWindow, isoTime, MINUTE, SECOND, startOfDay, type Window } from "../util/time.ts";
import { advance, type Advanced, type AdvanceOptions, nextDelayMs, waitAfter, type Waiting } from "./advance.ts";
import type { Job } from "./job.ts";
import { planWindow, type Task } from "./planning.ts";
import { loadPreparer, newPrivacy } from "./privacy.ts";

/** How many windows may be with their judges at once. */
const IN_FLIGHT = 16;
const FIRST_DELAY_MS = SECOND / 4;
const LONGEST_DELAY_MS = 15 * SECOND;
const MAX_FAULTS_IN_A_ROW = 6;
const LONGEST_PAUSE_MS = 2 * MINUTE;
const TRIAL_DEADLINE_HOURS = 0.2;

type Clock = Pick<Job, "now" | "progress">;

/** One step runs at a time, so that `judgeConcurrency` holds for the whole command. */
type TakeTurn = (step: () => Promise<Advanced>) => Promise<Advanced>;

export type Finished = { task: Task; summary: Summary; reused: boolean } | { task: Task; error: unknown };

/** Waits for as long as the service asked, or leaves a longer wait to a later command. */
async function pause({ now, progress }: Clock, waiting: Waiting, backoff: number) {
  const { fault, waitMs = 0, blockedUntil = 0 } = waiting;
  const until = Math.max(now() + waitMs, blockedUntil);
  if (until > now() + LONGEST_PAUSE_MS) {
    const cause = fault ?? "The judge has asked for a pause.";
    throw new ServiceError("transient", `${cause} Repeat the command after ${isoTime(until)} to go on.`);
  }
  if (fault) progress?.(`${fault} It will be tried again`);
  await sleep(nextDelayMs(waiting, backoff));
}

/** Steps at once, then with backoff. Gives up after several transient faults in a row. */
async function stepUntilDone<Done extends { done: true }>(
  clock: Clock,
  label: string,
  step: () => Promise<Waiting | Done>,
): Promise<Done> {
  for (let polls = 0, faults = 0; ; polls++) {
    const result = await step();
    if (result.done) return result;
    const { fault, blockedUntil, status, progress } = result;
    if (fault) faults++;
    else if (blockedUntil === undefined) faults = 0;
    if (faults >= MAX_FAULTS_IN_A_ROW) throw new ServiceError("transient", `${fault} Repeat the command to go on.`);
    if (status) clock.progress?.(`${label}: ${status}`, progress?.done, progress?.total);
    await pause(clock, result, backoffMs(polls, FIRST_DELAY_MS, LONGEST_DELAY_MS));
  }
}

/**
 * Plans a task and sets its judges to work. They are polled in the background, so that the waits of many windows
 * overlap. Gives the function that waits for them and then publishes.
 */
async function start(job: Job, task: Task, takeTurn: TakeTurn): Promise<() => Promise<Finished>> {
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
      const { summary } = await stepUntilDone(job, label, step);
      if (summary) return { task, summary, reused: false };
      throw new ServiceError("transient", `The plan of run ${task.run} was removed before it had a result.`);
    }

    const first = await step({ interactions, startOnly: true });
    if (first.done || first.judged) return () => publish().catch(toFailure);
    if (first.fault) await pause(job, first, 0);
    const failure = stepUntilDone(job, label, poll).then(() => undefined, toFailure);
    return async () => (await failure) ?? publish().catch(toFailure);
  } catch (error) {
    return async () => toFailure(error);
  }
}

/** Runs tasks to their ends, several at once, and gives the results in order. One's failure stops no other. */
export async function* finishTasks(job: Job, tasks: Task[]): AsyncGenerator<Finished> {
  const inFlight: (() => Promise<Finished>)[] = [];
  const queue = pLimit(1);
  let isOver = false;
  const takeTurn: TakeTurn = (step) => queue(() => (isOver ? Promise.reject(new Error("The command ended.")) : step()));
  try {
    for (const task of tasks) {
      inFlight.push(await start(job, task, takeTurn));
      const oldest = inFlight.length >= IN_FLIGHT && inFlight.shift();
      if (oldest) yield await oldest();
    }
    for (const finish of inFlight) yield await finish();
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
  clock: Clock,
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
    charge: async ({ prepaid }) => (prepaid || wasOutdated() ? startOfDay(clock.now()) : undefined),
    chargeTokens: async () => "granted",
    publishedRuns: async () => [],
    now: clock.now,
    log() {},
  };
  const { judged, tokens } = await stepUntilDone<JudgeDone>(clock, agent.name, () =>
    judge.step(batch, checkpoint).catch(waitAfter),
  );
  return { verdicts: judged[0]?.verdicts ?? {}, tokens };
}
