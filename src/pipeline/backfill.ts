import type { Agent } from "../config/agent.ts";
import { countPicks, readDay, summaryWindow } from "../results/repository.ts";
import { DAY, overlaps, startOfDay, type Window } from "../util/time.ts";
import { compareFiles } from "./added-traces.ts";
import type { Job } from "./job.ts";
import { plansPrefix, StoredPlan } from "./plan.ts";
import { choosePicks } from "./planning.ts";
import type { Task } from "./task.ts";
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

export interface Backfill {
  /** Oldest first. */
  tasks: Task[];
  /** How many of them add to a stored result. */
  stored: number;
  /** The runs among them that have an open plan. */
  resumed: Set<string>;
  /** How many windows were left alone, as the files seem to hold only traces that they have counted. */
  seemCounted: number;
}

/** Finds the complete windows that touch a range and have no result, or one to which the backfill can add. */
export async function planBackfill(
  job: Job,
  agent: Agent,
  asked: Window,
  { retryFailed = false, dryRun = false } = {},
): Promise<Backfill> {
  const range = {
    from: gridFloor(agent, asked.from),
    to: Math.min(gridFloor(agent, asked.to - 1) + windowLength(agent), newestWindow(agent, job.now()).to),
  };
  const base = { agent, kind: "backfill", retryFailed } as const;
  const tasks = (await unfinishedTasks(job, agent)).filter(({ window }) => overlaps(window, range));
  const resumed = new Set(tasks.map(({ run }) => run));
  const taken = tasks.map(({ window }) => window);
  let seemCounted = 0;

  for (let day = startOfDay(range.from - LONGEST_WINDOW_MS); day < range.to; day += DAY) {
    // A window whose summary is damaged becomes a task, which then fails with the remedy and pays nothing.
    for (const summary of await readDay(job.results, agent.name, day, () => {})) {
      const window = summaryWindow(summary);
      if (summary.kind === "adhoc" || !overlaps(window, range) || resumed.has(summary.run)) continue;
      taken.push(window);
      const task = { ...base, window, run: summary.run };
      const { picks, seemsCounted, isAbsent } = await compareFiles(job, task, summary, dryRun);
      if (seemsCounted) seemCounted++;
      // Without picks of its own, a window can be judged only from files that hold it.
      const isOutOfReach = isAbsent && !retryFailed && countPicks(summary) === 0;
      if (!isOutOfReach && choosePicks({ ...task, picks }, summary, job.files)) tasks.push({ ...task, picks });
    }
  }
  const stored = tasks.length - resumed.size;
  const history = await readGridHistory(job.state, agent);
  for (const gap of uncovered(range, taken)) {
    for (const window of windowsOver(agent, gap, history)) tasks.push({ ...base, window, run: runName(window) });
  }
  return { tasks: tasks.sort((a, b) => a.window.from - b.window.from), stored, resumed, seemCounted };
}
