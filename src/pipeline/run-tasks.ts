// The flow of the command line and the library: where the functions leave a queue message, this waits.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Agent } from "../config/agent.ts";
import type { Batch, Judge, JudgeDone } from "../judges/judge.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import type { Checkpoint, Judged } from "../model/verdict.ts";
import { ServiceError } from "../util/errors.ts";
import { backoffMs } from "../util/retry.ts";
import { describeWindow, isoTime, MINUTE, SECOND, startOfDay, type Window } from "../util/time.ts";
import { advance, nextDelayMs, waitAfter, type Waiting } from "./advance.ts";
import type { Job } from "./job.ts";
import type { StoredPlan } from "./plan.ts";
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

async function finishPlan(job: Job, task: Task, stored: StoredPlan): Promise<Summary> {
  const label = `${task.agent.name}, ${describeWindow(task.window)}`;
  const { summary } = await stepUntilDone(job, label, () => advance(job, stored));
  if (summary) return summary;
  throw new ServiceError("transient", `The plan of run ${task.run} was removed before it had a result.`);
}

/** Plans a task and sets its judges to work. Gives the function that waits for its end. */
async function start(job: Job, task: Task): Promise<() => Promise<Finished>> {
  try {
    const planned = await planWindow(job, task);
    if ("summary" in planned) return async () => ({ task, summary: planned.summary, reused: true });
    const { stored, interactions } = planned;
    const step = await advance(job, stored, { interactions, startOnly: true });
    if (!step.done && step.fault) await pause(job, step, 0);
    return () =>
      finishPlan(job, task, stored).then(
        (summary) => ({ task, summary, reused: false }),
        (error: unknown) => ({ task, error }),
      );
  } catch (error) {
    return async () => ({ task, error });
  }
}

/** Runs tasks to their ends, several at once, and gives the results in order. One's failure stops no other. */
export async function* finishTasks(job: Job, tasks: Task[]): AsyncGenerator<Finished> {
  const inFlight: (() => Promise<Finished>)[] = [];
  for (const task of tasks) {
    inFlight.push(await start(job, task));
    const oldest = inFlight.length >= IN_FLIGHT && inFlight.shift();
    if (oldest) yield await oldest();
  }
  for (const finish of inFlight) yield await finish();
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
