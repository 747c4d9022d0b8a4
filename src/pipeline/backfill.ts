import type { Agent } from "../config/agent.ts";
import { readDay, summaryWindow } from "../results/repository.ts";
import { DAY, overlaps, startOfDay, type Window } from "../util/time.ts";
import type { Job } from "./job.ts";
import { plansPrefix, StoredPlan } from "./plan.ts";
import { mayReplace, type Task } from "./planning.ts";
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
