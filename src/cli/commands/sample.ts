import type { Command } from "commander";
import type { SampleOptions } from "../../commands/sample.ts";
import { abridgeItem } from "../../results/items.ts";
import { addSampleFlags, type Flags } from "../flags.ts";
import { formatRun } from "../print-runs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addSampleCommand(program: Command, terminal: Terminal): void {
  addSampleFlags(program.command("sample"))
    .description("the dry run: show the funnel and the picks; nothing is paid or stored")
    .action(async ({ out, json, ...options }: Flags<SampleOptions>) => {
      // The conversations may not fit in memory together, so a line of JSON is written as its picks are read.
      let written = 0;
      await openSpotcheck(terminal, out).sample(options, {
        async abridge(pick) {
          if (!json) return abridgeItem(pick);
          await terminal.write(`${written++ === 0 ? '{"picks":[' : ","}${JSON.stringify(pick)}`);
          return { format: pick.format, traceId: pick.traceId, pickedAs: pick.pickedAs, weight: pick.weight };
        },
        onResult({ summary, error }) {
          if (error !== undefined) terminal.fail(`${summary.agent}: ${error}`);
          if (written > 0) terminal.print(`],${JSON.stringify({ ...summary, picks: undefined }).slice(1)}`);
          else if (json) terminal.print(JSON.stringify(summary));
          else if (error === undefined) terminal.print(formatRun(summary, summary.picks));
          written = 0;
        },
      });
    });
}
