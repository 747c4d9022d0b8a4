import { ALERTS_PREFIX } from "../alerts/state.ts";
import type { Agent } from "../config/agent.ts";
import { ignoreGone } from "../judges/judge.ts";
import { readDay, summaryWindow } from "../results/repository.ts";
import { deferUpdates } from "../storage/documents.ts";
import { DAY, overlaps, startOfDay, type Window } from "../util/time.ts";
import type { Job, PublishedRun } from "./job.ts";
import { planKey, plansPrefix, StoredPlan } from "./plan.ts";
import { mayReplace, type Task } from "./planning.ts";
import { followUp } from "./publish.ts";
import { MODELS_PREFIX } from "./risk-models.ts";
import { type Finished, finishTasks } from "./run-tasks.ts";
import { gridFloor, newestWindow, readGridHistory, runName, uncovered, windowLength, windowsOver } from "./windows.ts";

/** A stored window, of whatever grid, can begin this long before the range and still reach into it. */
const LONGEST_WINDOW_MS = 7 * DAY;

export async function unfinishedTasks(job: Job, agent: Agent): Promise<Task[]> {
  const tasks: Task[] = [];
  for (const key of await job.state.list(plansPrefix(agent.name))) {
    const plan = (await StoredPlan.read(job.state, key))?.plan;
    if (plan && plan.kind !== "adhoc" && plan.publishedAt === undefined) {
      tasks.push({ agent, window: plan.window, kind: plan.kind, run: plan.run });
    }
  }
  return tasks;
}

/** The complete windows that touch a range and have no result, oldest first. */
export async function backfillTasks(job: Job, agent: Agent, asked: Window, retryFailed: boolean): Promise<Task[]> {
  const range = {
    from: gridFloor(agent, asked.from),
    to: Math.min(gridFloor(agent, asked.to - 1) + windowLength(agent), newestWindow(agent, job.now()).to),
  };
  const base = { agent, kind: "backfill", retryFailed } as const;
  const tasks = (await unfinishedTasks(job, agent)).filter(({ window }) => overlaps(window, range));
  const open = new Set(tasks.map(({ run }) => run));
  const taken = tasks.map(({ window }) => window);

  for (let day = startOfDay(range.from - LONGEST_WINDOW_MS); day < range.to; day += DAY) {
    // A window whose summary is damaged becomes a task, which then fails with the remedy and pays nothing.
    for (const summary of await readDay(job.results, agent.name, day, () => {})) {
      const window = summaryWindow(summary);
      if (summary.kind === "adhoc" || !overlaps(window, range) || open.has(summary.run)) continue;
      taken.push(window);
      if (mayReplace(summary, base, job.files)) tasks.push({ ...base, window, run: summary.run });
    }
  }
  const history = await readGridHistory(job.state, agent);
  for (const gap of uncovered(range, taken)) {
    for (const window of windowsOver(agent, gap, history)) tasks.push({ ...base, window, run: runName(window) });
  }
  return tasks.sort((a, b) => a.window.from - b.window.from);
}

const WINDOWS_PER_FLUSH = 24;

/**
 * As `finishTasks`, but the documents that all windows share, and that grow with the history, are stored once for many
 * windows. Each plan stays until then, so after a kill the next backfill makes its updates again.
 */
export async function* finishInBatches(job: Job, tasks: Task[]): AsyncGenerator<Finished> {
  const state = deferUpdates(job.state, [ALERTS_PREFIX, MODELS_PREFIX]);
  // A plan that is still there may be stepped again, so each is kept under its key.
  const waiting = new Map<string, { run: PublishedRun; retire: () => Promise<void> }>();
  async function flush(): Promise<void> {
    const batch = [...waiting.values()];
    waiting.clear();
    await state.flush();
    await followUp(
      job,
      batch.map(({ run }) => run),
    );
    for (const { retire } of batch) await ignoreGone(retire);
  }
  const deferring: Job = {
    ...job,
    state: state.store,
    defer: (run, retire) => waiting.set(planKey(run.summary.agent, run.summary.run), { run, retire }),
  };
  for await (const finished of finishTasks(deferring, tasks)) {
    if (waiting.size >= WINDOWS_PER_FLUSH) await flush();
    yield finished;
  }
  await flush();
}
