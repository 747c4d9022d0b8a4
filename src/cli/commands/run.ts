import type { Command } from "commander";
import type { RunOptions } from "../../commands/run.ts";
import { addRunFlags, type Flags } from "../flags.ts";
import { createWindowsPrinter } from "../print-windows.ts";
import { printLocations } from "../print-runs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addRunCommand(program: Command, terminal: Terminal): void {
  addRunFlags(program.command("run"))
    .description("sample and judge the windows that are due, or the given files or ids, and wait for the results")
    .option("--all", "a fixed suite: judge every trace, or none if the daily cap has no room for all")
    .option("--trace-ids <file>", "judge exactly these traces")
    .option("--response-ids <file>", "judge exactly these stored responses")
    .action(async ({ out, json, ...options }: Flags<RunOptions>) => {
      const spotcheck = openSpotcheck(terminal, out);
      const { onResult, finish } = createWindowsPrinter(terminal, spotcheck, json);
      const onAgentError = (agent: string, message: string) => terminal.fail(`${agent}: ${message}`);
      await finish(await spotcheck.run(options, { onResult, onAgentError }));
      printLocations(terminal, spotcheck, json);
    });
}
