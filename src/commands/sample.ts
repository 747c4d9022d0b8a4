import type * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import { type Forecast, forecastMonth } from "../judges/forecast.ts";
import type { Item, Summary } from "../model/results.ts";
import { previewSample } from "../pipeline/planning.ts";
import type { Task } from "../pipeline/task.ts";
import { runName } from "../pipeline/windows.ts";
import { summaryWindow } from "../results/repository.ts";
import { ServiceError, UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { type CommandJob, createAdhocTask, type RunCallbacks, type RunResult, toFailedResult, withJob } from "./job.ts";
import { isAdhoc, parseOptions, traceOptions } from "./options.ts";

export type SampleOptions = z.input<typeof traceOptions>;
export type SampleSummary = Summary & {
  picks: Item[];
  /** What judging these picks would cost, and 30 days of such traffic. Absent where no judge would be called. */
  forecast?: { run: Forecast; month: Forecast };
};
/** Sees each pick with its conversation, and returns what is to be kept of it. */
type Abridge = (pick: Item) => Item | Promise<Item>;

/** Gives what `run` would pick if there were no daily cap. Nothing is paid or stored. */
export async function sample(
  context: Context,
  given: SampleOptions = {},
  { onResult, abridge }: RunCallbacks<SampleSummary> & { abridge?: Abridge } = {},
): Promise<SampleSummary[]> {
  const options = parseOptions(traceOptions, given);
  return withJob(context, options, async (job) => {
    const summaries: SampleSummary[] = [];
    for (const agent of job.agents) {
      let result: RunResult<SampleSummary>;
      try {
        const { summary, picks, forecast: run } = await sampleAgent(job, agent, isAdhoc(options), abridge);
        const { from, to } = summaryWindow(summary);
        const month = forecastMonth(agent, run, summary.funnel?.distinct ?? 0, to - from);
        result = { summary: { ...summary, picks, ...(run.calls > 0 && { forecast: { run, month } }) } };
      } catch (cause) {
        if (!(cause instanceof ServiceError)) throw cause;
        const { summary, error } = toFailedResult(createAdhocTask(job, agent), cause, job.now());
        result = { summary: { ...summary, picks: [] }, error };
      }
      summaries.push(result.summary);
      await onResult?.(result);
    }
    return summaries;
  });
}

export async function sampleAgent(job: CommandJob, agent: Agent, adhoc: boolean, abridge?: Abridge) {
  if (judgeSamples(agent.mode)) {
    throw new UsageError(
      `${agent.name} has the mode "${agent.mode}", in which Foundry samples. To see Spotcheck's sample, add --mode traces.`,
    );
  }
  const task = createAdhocTask(job, agent);
  const preview: Task = adhoc ? task : { ...task, kind: "live", run: runName(task.window) };
  return previewSample(job, preview, { useMemory: !adhoc, abridge });
}
