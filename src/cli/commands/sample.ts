import type { Command } from "commander";
import { emptySummary } from "../../pipeline/publish.ts";
import { ServiceError } from "../../util/errors.ts";
import { adhocTask } from "../adhoc.ts";
import { openJob } from "../command-job.ts";
import {
  isAdhoc,
  type StoreOptions,
  type TraceOptions,
  withJsonOption,
  withStoreOptions,
  withTraceOptions,
} from "../options.ts";
import { describeRun } from "../render/run.ts";
import { sampleAgent } from "../sample-windows.ts";
import type { Terminal } from "../terminal.ts";

type SampleOptions = TraceOptions & StoreOptions & { json?: boolean };

async function sample(terminal: Terminal, options: SampleOptions): Promise<void> {
  const command = await openJob(terminal, options);
  try {
    for (const agent of command.job.agents) {
      try {
        const { summary, picks } = await sampleAgent(command, agent, isAdhoc(options));
        terminal.print(options.json ? JSON.stringify({ ...summary, picks }) : describeRun(summary, picks));
      } catch (error) {
        if (!(error instanceof ServiceError)) throw error;
        terminal.say(`${agent.name}: ${error.message}`);
        const summary = emptySummary(adhocTask(command, agent), terminal.now());
        if (options.json) terminal.print(JSON.stringify({ ...summary, notes: [error.message], picks: [] }));
        terminal.fail();
      }
    }
  } finally {
    await command.close();
  }
}

export function addSampleCommand(program: Command, terminal: Terminal): void {
  withJsonOption(withStoreOptions(withTraceOptions(program.command("sample"))))
    .description("the dry run: show the funnel and the picks; nothing is paid or stored")
    .action((options: SampleOptions) => sample(terminal, options));
}
