import { setTimeout as sleep } from "node:timers/promises";
import type { Summary } from "../model/results.ts";
import { ServiceError } from "../util/errors.ts";
import { describeWindow, isoTime, MINUTE, SECOND } from "../util/time.ts";
import { advance, type Step } from "./advance.ts";
import type { Job } from "./job.ts";
import type { StoredPlan } from "./plan.ts";
import { begin, type Task } from "./planning.ts";

/** How many windows Foundry may be judging at once. */
const IN_FLIGHT = 16;
const FIRST_DELAY_MS = SECOND / 4;
const LONGEST_DELAY_MS = 15 * SECOND;
const MAX_HITCHES = 6;
const LONGEST_PAUSE_MS = 2 * MINUTE;

export type Finished = { task: Task; summary: Summary; reused: boolean } | { task: Task; error: unknown };

/** Waits for as long as the service asked, or leaves a longer wait to a later command. */
async function pause(job: Job, { plan }: StoredPlan, step: Step, leastMs: number): Promise<void> {
  if (step.done) return;
  const held = plan.runs.flatMap(({ started, end, notBefore }) => ((started ?? end) ? [] : notBefore));
  const until = Math.max(job.now() + step.waitMs, ...held);
  if (until > job.now() + LONGEST_PAUSE_MS) {
    const cause = step.hitch ?? "Foundry has asked for a pause.";
    throw new ServiceError("transient", `${cause} Repeat the command after ${isoTime(until)} to go on.`);
  }
  if (step.hitch) job.progress?.(`${step.hitch} It will be tried again`);
  await sleep(Math.max(step.waitMs, leastMs));
}

/** Polls at once, then backs off. Gives up after several passing faults in a row; the plan stays for the next command. */
async function waitFor(job: Job, task: Task, stored: StoredPlan): Promise<Summary> {
  for (let polls = 0, hitches = 0; ; polls++) {
    const step = await advance(job, stored);
    if (step.done) {
      if (step.summary) return step.summary;
      throw new ServiceError("transient", `The plan of run ${task.run} was removed before it had a result.`);
    }
    const { runs } = stored.plan;
    if (step.hitch) hitches++;
    else if (runs.every(({ started, end }) => started ?? end)) hitches = 0;
    if (hitches >= MAX_HITCHES) throw new ServiceError("transient", `${step.hitch} Repeat the command to go on.`);
    const subject = `${task.agent.name}, ${describeWindow(task.window)}`;
    if (runs.some(({ started, end, unanswered }) => !started && !end && unanswered.length > 0)) {
      job.progress?.(`Making sure that an unanswered request started no run for ${subject}; this takes under a minute`);
    } else
      job.progress?.(`Foundry is judging ${subject}; runs ended`, runs.filter(({ end }) => end).length, runs.length);
    await pause(job, stored, step, Math.min(LONGEST_DELAY_MS, FIRST_DELAY_MS * 1.5 ** polls));
  }
}

/** Plans a task and starts its runs. Gives the function that waits for its end. */
async function start(job: Job, task: Task): Promise<() => Promise<Finished>> {
  try {
    const begun = await begin(job, task);
    if ("summary" in begun) return async () => ({ task, summary: begun.summary, reused: true });
    const { stored, interactions } = begun;
    const step = await advance(job, stored, { interactions, startOnly: true });
    await pause(job, stored, step, 0);
    return () =>
      waitFor(job, task, stored).then(
        (summary) => ({ task, summary, reused: false }),
        (error: unknown) => ({ task, error }),
      );
  } catch (error) {
    return async () => ({ task, error });
  }
}

/** Runs tasks to their ends, several at once, and gives the results in order. One's failure stops no other. */
export async function* finishTasks(job: Job, tasks: Task[]): AsyncGenerator<Finished> {
  const flying: (() => Promise<Finished>)[] = [];
  for (const task of tasks) {
    flying.push(await start(job, task));
    const oldest = flying.length >= IN_FLIGHT && flying.shift();
    if (oldest) yield await oldest();
  }
  for (const finish of flying) yield await finish();
}
