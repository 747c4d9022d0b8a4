import type { Command } from "commander";
import type { Agent } from "../../config/agent.ts";
import { backfillTasks } from "../../pipeline/backfill.ts";
import { spareToday } from "../../pipeline/budget.ts";
import type { Job } from "../../pipeline/job.ts";
import type { Task } from "../../pipeline/planning.ts";
import { windowLength } from "../../pipeline/windows.ts";
import { UsageError } from "../../util/errors.ts";
import { refuseFoundrySampling } from "../adhoc.ts";
import { openJob } from "../command-job.ts";
import { type TraceOptions, withStoreOptions, withTraceOptions } from "../options.ts";
import { endWithReport, type OutputOptions, runTasks, withRunOptions } from "../run-tasks.ts";
import type { Terminal } from "../terminal.ts";
import { timeOption } from "../time-option.ts";

interface BackfillOptions extends TraceOptions, OutputOptions {
  from: number;
  to: number;
  dryRun?: boolean;
}

const MAX_WINDOWS = 10_000;

async function announcement(job: Job, agent: Agent, windows: number): Promise<string> {
  if (windows === 0) return `${agent.name}: every complete window in that range has a result.`;
  const todo = `${agent.name}: ${windows} ${windows === 1 ? "window has" : "windows have"} no result.`;
  if (!agent.projectEndpoint) return `${todo} No judge is configured, so 0 traces will be judged.`;
  const [wanted, spare] = [windows * agent.maxTraces, await spareToday(job, agent)];
  if (wanted <= spare) return `${todo} Up to ${wanted} traces may be judged, and any that get no verdict once more.`;
  return (
    `${todo} Up to ${spare} traces may be judged today, which is what maxTracesPerDay leaves of the ${wanted} that ` +
    "they may need. Windows beyond that are recorded as skipped: repeat the command on a later day."
  );
}

async function backfill(terminal: Terminal, options: BackfillOptions): Promise<void> {
  const range = { from: options.from, to: Math.min(options.to, terminal.now()) };
  if (range.from >= range.to) throw new UsageError("--from must be before --to, and in the past.");
  const command = await openJob(terminal, options);
  const { job } = command;
  try {
    const tasks: Task[] = [];
    for (const agent of job.agents) {
      if (command.files) refuseFoundrySampling(agent);
      if ((range.to - range.from) / windowLength(agent) > MAX_WINDOWS) {
        throw new UsageError(`That range holds more than ${MAX_WINDOWS} windows of ${agent.name}. Take a shorter one.`);
      }
      const own = await backfillTasks(job, agent, range, options.retryFailed ?? false);
      terminal.say(await announcement(job, agent, own.length));
      tasks.push(...own);
    }
    if (options.dryRun) return;
    await runTasks(terminal, job, tasks, options);
    await endWithReport(terminal, job, options);
  } finally {
    await command.close();
  }
}

export function addBackfillCommand(program: Command, terminal: Terminal): void {
  withRunOptions(withStoreOptions(withTraceOptions(program.command("backfill"))))
    .description("judge past windows that have no result, oldest first")
    .requiredOption("--from <time>", "such as 2026-12-01 or 2026-12-01T08:00Z; UTC unless it has an offset", timeOption)
    .requiredOption("--to <time>", "the end, which is left out", timeOption)
    .option("--dry-run", "only say how many traces may be judged")
    .action((options: BackfillOptions) => backfill(terminal, options));
}
