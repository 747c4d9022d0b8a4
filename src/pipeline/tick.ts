// The timer's flow: resume open plans, then plan each agent's due windows. What does not fit goes onto the window queue.
import pLimit from "p-limit";
import { notifyIncidents } from "../alerts/notify.ts";
import type { Agent } from "../config/agent.ts";
import { REFRESH_BYTES, refreshReport } from "../report/report.ts";
import { writeStatus } from "../results/repository.ts";
import { checkDocument } from "../storage/documents.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { MINUTE, SECOND, type Window } from "../util/time.ts";
import { advance } from "./advance.ts";
import { dueWindows, isUnplanned, openCursor, readCursor } from "./cursor.ts";
import { type Job, type QueuedJob, type WindowMessage, windowMessageDocument } from "./job.ts";
import { reviewOpenPlans } from "./outage.ts";
import { planWindow } from "./planning.ts";
import type { Task } from "./task.ts";
import { pollLater, pollMessage, type Resumed, resumePlans } from "./poll.ts";
import { sendScores } from "./scores.ts";
import { renewDueFindings } from "./views.ts";
import { readGridHistory, runName } from "./windows.ts";

/** A week of hourly windows fits. Any more wait for the next tick. */
const WINDOWS_PER_TICK = 200;
/** A queue function may run for ten minutes, and still has to start the runs. */
const QUEUED_READ_DEADLINE_MS = 6 * MINUTE;
const MAX_TRIES = 4;
const FIRST_RETRY_MS = 30 * SECOND;

const liveTask = (agent: Agent, window: Window): Task => ({ agent, window, kind: "live", run: runName(window) });

/** The present window first, then what an outage left, oldest first. */
export async function dueTasks(job: Job, agent: Agent): Promise<Task[]> {
  const cursor = await openCursor(job.state, agent, job.now());
  const history = await readGridHistory(job.state, agent);
  return dueWindows(cursor, history, agent, job.now(), WINDOWS_PER_TICK).map((window) => liveTask(agent, window));
}

export const windowMessage = (agent: Agent, window?: Window, tries = 0): WindowMessage => ({
  format: 1,
  agent: agent.name,
  window,
  tries,
});

/** Reads a window and starts its runs. After a transient fault it goes back onto the queue; its cursor has not moved. */
async function takeWindow(job: QueuedJob, task: Task, readDeadlineMs: number, tries: number): Promise<void> {
  const signal = AbortSignal.timeout(readDeadlineMs);
  try {
    const planned = await planWindow(job, { ...task, signal });
    if ("summary" in planned) return;
    const step = await advance(job, planned.stored, { interactions: planned.interactions, sliceMs: 0 });
    await pollLater(job, pollMessage(planned.stored, 0), step);
  } catch (error) {
    const transient = error instanceof ServiceError && error.kind === "transient" ? error : undefined;
    if ((transient ?? signal.aborted) && tries + 1 < MAX_TRIES) {
      const delay = Math.max(FIRST_RETRY_MS * 2 ** tries, transient?.retryAfterMs ?? 0);
      await job.windows.send(windowMessage(task.agent, task.window, tries + 1), delay);
    }
    throw error;
  }
}

/** The first due window is taken here, and the others go onto the queue, where Functions scales them out. */
async function takeDueWindows(job: QueuedJob, agent: Agent, readDeadlineMs: number): Promise<void> {
  const [first, ...others] = await dueTasks(job, agent);
  const queueOthers = async (): Promise<void> => {
    for (const { window } of others) await job.windows.send(windowMessage(agent, window), 0);
  };
  try {
    if (first) await takeWindow(job, first, readDeadlineMs, 0);
  } catch (error) {
    // A set-up fault would stop them all; a window that cannot be read must not hold up the rest.
    if (!(error instanceof ServiceError && error.kind === "setup")) await queueOthers();
    throw error;
  }
  await queueOthers();
}

/** An agent's part of a tick. Waiting notices are sent even if the traces cannot be read, as one may tell of just that. */
export async function runAgent(job: QueuedJob, agent: Agent, readDeadlineMs: number): Promise<void> {
  const notify = () => notifyIncidents({ ...job, agent: agent.name, now: job.now() });
  try {
    await takeDueWindows(job, agent, readDeadlineMs);
  } catch (error) {
    // The first failure is the one to report.
    await notify().catch(() => {});
    throw error;
  }
  await notify();
}

export async function handleWindow(job: QueuedJob, body: unknown): Promise<void> {
  const { agent: name, window, tries, findings } = checkDocument("The queue message", body, windowMessageDocument);
  const agent = job.agents.find((one) => one.name === name);
  if (!agent) return;
  if (findings) return renewDueFindings(job, name);
  try {
    if (window) {
      const cursor = await readCursor(job.state, agent);
      if (cursor && isUnplanned(cursor, window))
        await takeWindow(job, liveTask(agent, window), QUEUED_READ_DEADLINE_MS, tries);
    } else {
      await runAgent(job, agent, QUEUED_READ_DEADLINE_MS);
      await writeStatus(job.results, name, job.now(), await reviewOpenPlans(job, name));
    }
  } catch (error) {
    // The window is still due, or its plan is stored: either way a later message or tick takes it up.
    if (!(error instanceof ServiceError)) throw error;
    job.log("error", { event: "problem", agent: name, message: errorMessage(error) });
    await writeStatus(job.results, name, job.now(), errorMessage(error));
  }
}

export function handlePoisonedWindow(job: QueuedJob, body: unknown): void {
  const { agent } = checkDocument("The queue message", body, windowMessageDocument);
  const message = `A window of ${agent} went to the poison queue. It is still due, so the next tick takes it again.`;
  job.log("error", { event: "problem", agent, message });
}

const AGENTS_AT_ONCE = 4;
/** The timer runs on one instance. Agents beyond these go onto the queue at once, where other instances take them. */
const AGENTS_IN_TICK = 32;
const SENDS_AT_ONCE = 16;
const RESUME_MS = MINUTE;
/** Agents that have not begun by then go onto the queue. With the read's deadline, a tick ends in about six minutes. */
const START_AGENTS_MS = 2 * MINUTE;
const READ_DEADLINE_MS = 2 * MINUTE;

/** One agent's failure stops no other; the tick throws at its end, naming them all. */
export async function tick(job: QueuedJob): Promise<void> {
  const startedAt = job.now();
  const failures: string[] = [];
  const attempt = async (work: () => Promise<unknown>, agent?: string): Promise<string | undefined> => {
    try {
      await work();
      return undefined;
    } catch (error) {
      failures.push(agent === undefined ? errorMessage(error) : `${agent}: ${errorMessage(error)}`);
      job.log("error", { event: "problem", agent, message: errorMessage(error) });
      return errorMessage(error);
    }
  };

  let resumed: Resumed = { needsSetup: false, failures: [] };
  await attempt(async () => (resumed = await resumePlans(job, startedAt + RESUME_MS)));
  failures.push(...resumed.failures);

  let queued = 0;
  async function enqueue(agent: Agent): Promise<void> {
    queued++;
    await attempt(() => job.windows.send(windowMessage(agent), 0), agent.name);
  }
  await pLimit(SENDS_AT_ONCE).map(job.agents.slice(AGENTS_IN_TICK), enqueue);
  await pLimit(AGENTS_AT_ONCE).map(job.agents.slice(0, AGENTS_IN_TICK), async (agent) => {
    if (job.now() > startedAt + START_AGENTS_MS) return enqueue(agent);
    const problem = await attempt(() => runAgent(job, agent, READ_DEADLINE_MS), agent.name);
    await attempt(async () => {
      const planProblem = await reviewOpenPlans(job, agent.name);
      await writeStatus(job.results, agent.name, job.now(), problem ?? planProblem);
    }, agent.name);
  });
  await attempt(async () => {
    const { due } = await refreshReport(job.results, job.now(), { maxBytes: REFRESH_BYTES });
    for (const agent of job.agents.filter(({ name }) => due.includes(name))) {
      await job.windows.send({ ...windowMessage(agent), findings: true }, 0);
    }
  });
  await sendScores(job);

  if (failures.length > 0) throw new Error(`The tick failed in part. ${[...new Set(failures)].join("\n")}`);
  // While a set-up fault keeps plans waiting, the monitor that misses this line should fire.
  if (resumed.needsSetup) return;
  const seconds = (job.now() - startedAt) / 1000;
  const counts = { agents: job.agents.length, queued, seconds };
  job.log("info", { event: "tick_done", ...counts, message: "The tick is done." });
}
