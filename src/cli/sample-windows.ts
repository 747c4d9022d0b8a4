import type { Agent } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Item, Summary } from "../model/results.ts";
import { previewSample } from "../pipeline/planning.ts";
import { runName } from "../pipeline/windows.ts";
import { UsageError } from "../util/errors.ts";
import { adhocTask } from "./adhoc.ts";
import { type CommandJob, openJob } from "./command-job.ts";
import { isAdhoc, type StoreOptions, type TraceOptions } from "./options.ts";
import type { Terminal } from "./terminal.ts";

export interface Sampled {
  summary: Summary;
  picks: Item[];
}

/** What `run` would pick, short of the daily cap: nothing is paid and nothing is stored. */
export async function sampleAgent(command: CommandJob, agent: Agent, adhoc: boolean): Promise<Sampled> {
  const { job } = command;
  if (judgeSamples(agent.mode)) {
    throw new UsageError(
      `${agent.name} has the mode "${agent.mode}", in which Foundry samples. To see Spotcheck's sample, add --mode traces.`,
    );
  }
  const task = adhocTask(command, agent);
  return previewSample(job, adhoc ? task : { ...task, kind: "live", run: runName(task.window) }, { useMemory: !adhoc });
}

export async function* sampleWindows(
  terminal: Terminal,
  options: TraceOptions & StoreOptions,
): AsyncGenerator<Sampled> {
  const command = await openJob(terminal, options);
  try {
    for (const agent of command.job.agents) yield await sampleAgent(command, agent, isAdhoc(options));
  } finally {
    await command.close();
  }
}
