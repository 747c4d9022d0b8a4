import type { Command } from "commander";
import type { SampleOptions } from "../../commands/sample.ts";
import { addSampleFlags, type Flags } from "../flags.ts";
import { formatRun } from "../print-runs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addSampleCommand(program: Command, terminal: Terminal): void {
  addSampleFlags(program.command("sample"))
    .description("the dry run: show the funnel and the picks; nothing is paid or stored")
    .action(async ({ out, json, ...options }: Flags<SampleOptions>) => {
      await openSpotcheck(terminal, out).sample(options, {
        onResult({ summary, error }) {
          if (error !== undefined) terminal.fail(`${summary.agent}: ${error}`);
          if (json) terminal.print(JSON.stringify(summary));
          else if (error === undefined) terminal.print(formatRun(summary, summary.picks));
        },
      });
    });
}
