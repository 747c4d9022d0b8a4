import type * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { hasJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import { addForecasts, describeForecast, type Forecast, forecastMonth, scaleForecast } from "../judges/forecast.ts";
import type { Summary } from "../model/results.ts";
import { type Backfill, planBackfill } from "../pipeline/backfill.ts";
import { spareToday } from "../pipeline/budget.ts";
import type { Job } from "../pipeline/job.ts";
import { previewSample } from "../pipeline/planning.ts";
import type { Task } from "../pipeline/task.ts";
import { windowLength } from "../pipeline/windows.ts";
import { dropText } from "../results/items.ts";
import { UsageError } from "../util/errors.ts";
import type { Progress } from "../util/log.ts";
import type { Context } from "./context.ts";
import { checkModeSuitsFiles, type RunCallbacks, type RunResult, runTasks, updateReport, withJob } from "./job.ts";
import { flag, parseOptions, time, traceOptions } from "./options.ts";

const MAX_WINDOWS = 10_000;
const WINDOWS_PREVIEWED = 50;
/** With more windows than this, progress is counted in windows, and the command line prints only their totals. */
export const FEW_WINDOWS = 5;

const backfillOptions = traceOptions.extend({
  from: time,
  /** The end of the range, which is left out. */
  to: time,
  /** Judge the picks of stored windows that lack a verdict. */
  retryFailed: flag,
  /** Only say, through `onNote`, how many picks it would judge, and at what cost. */
  dryRun: flag,
});
export type BackfillOptions = z.input<typeof backfillOptions>;

/** Judges past windows that have no result, oldest first, and adds the traces of further files to those that have one. */
export async function backfill(
  context: Context,
  given: BackfillOptions,
  callbacks: RunCallbacks = {},
): Promise<Summary[]> {
  const options = parseOptions(backfillOptions, given);
  const range = { from: options.from, to: Math.min(options.to, context.now()) };
  if (range.from >= range.to) throw new UsageError("--from must be before --to, and in the past.");
  let isLong = false;
  const progress: Progress = (...step) => (isLong ? undefined : context.progress(...step));
  return withJob({ ...context, progress }, { ...options, isOneWindow: false }, async (job) => {
    const tasks: Task[] = [];
    const resumed = new Map<Agent, Set<string>>();
    for (const agent of job.agents) {
      checkModeSuitsFiles(job, agent);
      if ((range.to - range.from) / windowLength(agent) > MAX_WINDOWS) {
        throw new UsageError(`That range holds more than ${MAX_WINDOWS} windows of ${agent.name}. Take a shorter one.`);
      }
      const own = await planBackfill(job, agent, range, options);
      const preview = options.dryRun ? await previewWindows(job, agent, own.tasks) : undefined;
      const message = (await describeCost(job, agent, own, preview)) + describeOverlap(own.seemCounted);
      context.note({ code: "backfill_planned", agent: agent.name, message, ...(preview && { forecast: preview.all }) });
      tasks.push(...own.tasks);
      resumed.set(agent, own.resumed);
    }
    if (options.dryRun) return [];
    isLong = tasks.length > FEW_WINDOWS;
    let done = 0;
    const count = () => isLong && context.progress("Windows", done++, tasks.length);
    count();
    async function onResult(result: RunResult): Promise<void> {
      await callbacks.onResult?.(result);
      count();
    }
    // The range may hold a window that the timer has begun.
    const finish = (some: Task[]) => runTasks({ ...job, leavesNotices: () => true }, some, { onResult });
    const results = await finish(tasks);
    // A window that was begun with other files can take these only now that it has a result.
    for (const [agent, runs] of job.files === undefined ? [] : resumed) {
      const again = runs.size > 0 ? (await planBackfill(job, agent, range)).tasks : [];
      results.push(...(await finish(again.filter(({ run, picks }) => picks && runs.has(run)))));
    }
    isLong = false;
    await updateReport(job);
    return [...new Map(results.map(({ summary }) => [`${summary.run} ${summary.agent}`, summary])).values()];
  });
}

/** Samples the windows as the backfill would. Of many in Application Insights, it reads only some, evenly spread. */
async function previewWindows(job: Job, agent: Agent, tasks: Task[]) {
  if (!hasJudge(agent) || judgeSamples(agent.mode) || tasks.length === 0) return undefined;
  const step = job.files === undefined ? Math.ceil(tasks.length / WINDOWS_PREVIEWED) : 1;
  const read = tasks.filter((_, index) => index % step === 0);
  const parts: Forecast[] = [];
  for (const { picks: _picks, ...task } of read) {
    job.progress?.("Windows", parts.length, read.length);
    const preview = await previewSample({ ...job, progress: undefined }, task, { useMemory: false, abridge: dropText });
    parts.push(preview.forecast);
  }
  const all = scaleForecast(addForecasts(parts), tasks.length / read.length);
  return { all, month: forecastMonth(agent, all, all.picks, tasks.length * windowLength(agent)), read: read.length };
}

type Preview = Awaited<ReturnType<typeof previewWindows>>;

async function describeCost(job: Job, agent: Agent, { tasks, stored }: Backfill, preview: Preview): Promise<string> {
  const windows = tasks.length;
  if (windows === 0) return "every complete window in that range has a result.";
  const count = (n: number) => `${n} ${n === 1 ? "window has" : "windows have"}`;
  const todo = [
    ...(windows > stored ? [`${count(windows - stored)} no result.`] : []),
    ...(stored > 0 ? [`${count(stored)} a result that lacks verdicts or traces.`] : []),
  ].join(" ");
  if (!hasJudge(agent)) return `${todo} No judge is configured, so 0 traces will be judged.`;
  const [wanted, spare] = [preview?.all.picks ?? windows * agent.maxTraces, await spareToday(job, agent)];
  const basis = preview && preview.read < windows ? `Going by ${preview.read} of them, it` : "It";
  const cost =
    preview &&
    `${basis} would judge ${stored > 0 ? "up to " : ""}${describeForecast(preview.all)} ` +
      `30 days of such traffic: ${describeForecast(preview.month, false)}`;
  if (wanted <= spare)
    return `${todo} ${cost ?? `Up to ${wanted} traces may be judged, with one retry for any that get no verdict.`}`;
  return (
    `${todo}${cost ? ` ${cost}` : ""} Up to ${spare} traces may be judged today: they may need ${wanted}, but maxTracesPerDay allows no more. ` +
    "The remaining windows are recorded as skipped. To judge them, repeat the command on a later day."
  );
}

const describeOverlap = (windows: number): string =>
  windows === 0
    ? ""
    : ` The files were not added to ${windows} of the windows, as they hold those windows' picks and hardly more traces ` +
      "than were counted. `spotcheck run --traces` gives the rate of the files themselves.";
