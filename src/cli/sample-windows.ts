import type { Agent } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Item, Summary } from "../model/results.ts";
import { draftPlan } from "../pipeline/planning.ts";
import { buildSummary } from "../pipeline/publish.ts";
import { recentPicks } from "../pipeline/sample.ts";
import { runName } from "../pipeline/windows.ts";
import { withConversation } from "../results/items.ts";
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
  const { plan, interactions } = await draftPlan(
    job,
    adhoc ? task : { ...task, kind: "live", run: runName(task.window) },
    {
      replaces: null,
      earlierReads: [],
      memory: adhoc ? [] : await recentPicks(job.state, agent),
      grant: async (traces) => ({ traces, day: 0 }),
    },
  );
  const conversations = new Map(agent.storeContent ? interactions.map((one) => [one.traceId, one]) : []);
  const summary = buildSummary({ ...plan, runs: [], agent: { ...agent, projectEndpoint: undefined } }, [], job.now());
  return {
    summary: { ...summary, status: summary.status === "empty" ? "empty" : "planned" },
    picks: plan.picks.map((pick) => withConversation(pick, conversations.get(pick.traceId ?? ""))),
  };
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
