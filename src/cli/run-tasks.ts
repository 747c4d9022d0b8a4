import { resolve } from "node:path";
import type { Command } from "commander";
import type { Job } from "../pipeline/job.ts";
import { scoredNothing, type Task } from "../pipeline/planning.ts";
import { emptySummary } from "../pipeline/publish.ts";
import { finishTasks } from "../pipeline/run-tasks.ts";
import { refreshReport } from "../report/report.ts";
import { readItems, REPORT_KEY } from "../results/repository.ts";
import { RESULTS_CONTAINER } from "../storage/store.ts";
import { errorMessage } from "../util/errors.ts";
import { folderOf, type StoreOptions, withJsonOption } from "./options.ts";
import { describeRun } from "./render/run.ts";
import type { Terminal } from "./terminal.ts";

export interface OutputOptions extends StoreOptions {
  json?: boolean;
  retryFailed?: boolean;
}

export const withRunOptions = (command: Command): Command =>
  withJsonOption(command).option("--retry-failed", "judge again where a run, or one of its evaluators, scored nothing");

/** Finishes and prints each task. Gives, by agent, the first fault that kept one of its windows for later. */
export async function runTasks(
  terminal: Terminal,
  job: Job,
  tasks: Task[],
  options: OutputOptions,
): Promise<Map<string, string>> {
  const faults = new Map<string, string>();
  for await (const finished of finishTasks(
    job,
    tasks.map((task) => ({ ...task, retryFailed: options.retryFailed })),
  )) {
    const { agent, run } = finished.task;
    if ("error" in finished) {
      const message = errorMessage(finished.error);
      if (faults.get(agent.name) !== message) terminal.say(`${agent.name}: ${message}`);
      faults.set(agent.name, message);
      if (options.json) terminal.print(JSON.stringify({ ...emptySummary(finished.task, job.now()), notes: [message] }));
      terminal.fail();
      continue;
    }
    const { summary, reused } = finished;
    if (reused) terminal.say(`${agent.name}: run ${run} was finished earlier, so nothing is judged again.`);
    if (scoredNothing(summary)) {
      const what = summary.status === "failed" ? "failed" : "has an evaluator that scored nothing";
      const how = summary.kind === "adhoc" ? "--retry-failed" : "backfill --retry-failed";
      terminal.say(`${agent.name}: run ${run} ${what}. To judge it again once the cause is mended, use ${how}.`);
    }
    if (summary.status === "failed") terminal.fail();
    terminal.print(
      options.json ? JSON.stringify(summary) : describeRun(summary, await readItems(job.results, summary)),
    );
  }
  return faults;
}

export async function endWithReport(terminal: Terminal, job: Job, options: OutputOptions): Promise<void> {
  terminal.progress("Writing the report");
  await refreshReport(job.results, job.now());
  const folder = folderOf(terminal, options);
  const tell = options.json ? terminal.say : terminal.print;
  tell(`Results: ${folder === undefined ? `the container ${RESULTS_CONTAINER}` : resolve(folder)}`);
  tell(`Report:  ${folder === undefined ? `${RESULTS_CONTAINER}/${REPORT_KEY}` : resolve(folder, REPORT_KEY)}`);
}
