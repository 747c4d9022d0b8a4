import type { Command } from "commander";
import type { ReportOptions } from "../../commands/report.ts";
import { REPORT_KEY } from "../../results/repository.ts";
import { RESULTS_CONTAINER } from "../../storage/store.ts";
import { addOutFlag, type Flags } from "../flags.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addReportCommand(program: Command, terminal: Terminal): void {
  addOutFlag(program.command("report"))
    .description("write the report from stored results, and print its path")
    .option("--rebuild", "first make the rollups and latest/ again from the runs")
    .option("--file <path>", "also save a copy here")
    .action(async ({ out, ...options }: Flags<ReportOptions>) => {
      const { path, problems } = await openSpotcheck(terminal, out).report(options);
      for (const problem of problems) terminal.fail(`Left out: ${problem}`);
      if (problems.length > 0 && !options.rebuild)
        terminal.say(
          "--rebuild makes rollups/ and latest/ again from the runs, and the next tick or run rewrites status/.",
        );
      if (path !== null) terminal.print(path);
      else terminal.say(`Wrote ${REPORT_KEY} in the container ${RESULTS_CONTAINER}. For a copy to open, add --file.`);
    });
}
