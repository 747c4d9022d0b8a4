import { type Command, Option } from "commander";
import { unfinishedTasks } from "../../pipeline/backfill.ts";
import type { Job } from "../../pipeline/job.ts";
import type { Task } from "../../pipeline/planning.ts";
import type { IdList } from "../../pipeline/sample.ts";
import { dueTasks, recordStatus } from "../../pipeline/tick.ts";
import { errorMessage, UsageError } from "../../util/errors.ts";
import { adhocTask, listedTask } from "../adhoc.ts";
import { type CommandJob, openJob } from "../command-job.ts";
import { readIds, RESPONSE_ID, TRACE_ID } from "../id-list.ts";
import { isAdhoc, type TraceOptions, withStoreOptions, withTraceOptions } from "../options.ts";
import { endWithReport, type OutputOptions, runTasks, withRunOptions } from "../run-tasks.ts";
import type { Terminal } from "../terminal.ts";

interface RunOptions extends TraceOptions, OutputOptions {
  traceIds?: string;
  responseIds?: string;
}

/** Names the results of a list where no agent is configured. */
const LIST_AGENT = { name: "listed" };

async function runLive(terminal: Terminal, job: Job, options: RunOptions): Promise<void> {
  const tasks: Task[] = [];
  const faults = new Map<string, string>();
  for (const agent of job.agents) {
    try {
      const unfinished = await unfinishedTasks(job, agent);
      const due = (await dueTasks(job, agent)).filter(({ run }) => !unfinished.some((task) => task.run === run));
      if (due.length + unfinished.length === 0) terminal.say(`${agent.name}: no new window is complete yet.`);
      tasks.push(...due, ...unfinished);
    } catch (error) {
      faults.set(agent.name, errorMessage(error));
      terminal.say(`${agent.name}: ${errorMessage(error)}`);
      terminal.fail();
    }
  }
  const later = await runTasks(terminal, job, tasks, options);
  for (const { name } of job.agents) await recordStatus(job, name, faults.get(name) ?? later.get(name) ?? null);
}

async function listOf({ traceIds, responseIds }: RunOptions): Promise<IdList | undefined> {
  if (responseIds !== undefined) return { responseIds: await readIds(responseIds, RESPONSE_ID) };
  if (traceIds === undefined) return undefined;
  return { traceIds: [...new Set((await readIds(traceIds, TRACE_ID)).map((id) => id.toLowerCase()))], read: true };
}

async function taskOfList(command: CommandJob, listed: IdList): Promise<Task> {
  const [agent, ...others] = command.job.agents;
  if (!agent || others.length > 0) {
    const names = command.job.agents.map(({ name }) => name).join(", ");
    throw new UsageError(`A list of ids is judged for one agent. Add --agent with one of: ${names}.`);
  }
  const read =
    command.files !== undefined || (agent.name !== LIST_AGENT.name && agent.appInsightsResourceId !== undefined);
  return listedTask(command, agent, "traceIds" in listed ? { ...listed, read } : listed);
}

async function run(terminal: Terminal, options: RunOptions): Promise<void> {
  const listed = await listOf(options);
  const command = await openJob(terminal, options, listed && { needs: ["judge"], fallbackAgent: LIST_AGENT });
  const { job } = command;
  try {
    if (listed) await runTasks(terminal, job, [await taskOfList(command, listed)], options);
    else if (isAdhoc(options))
      await runTasks(
        terminal,
        job,
        job.agents.map((agent) => adhocTask(command, agent)),
        options,
      );
    else await runLive(terminal, job, options);
    await endWithReport(terminal, job, options);
  } finally {
    await command.close();
  }
}

export function addRunCommand(program: Command, terminal: Terminal): void {
  withRunOptions(withStoreOptions(withTraceOptions(program.command("run"))))
    .description("sample and judge the windows that are due, or the given files or ids, and wait for the results")
    .addOption(new Option("--trace-ids <file>", "judge exactly these traces").conflicts("responseIds"))
    .addOption(new Option("--response-ids <file>", "judge exactly these stored responses").conflicts("traces"))
    .action((options: RunOptions) => run(terminal, options));
}
