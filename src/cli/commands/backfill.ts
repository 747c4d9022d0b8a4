import type { Command } from "commander";
import type { BackfillOptions } from "../../commands/backfill.ts";
import { addRunFlags, type Flags } from "../flags.ts";
import { createWindowsPrinter } from "../print-windows.ts";
import { printLocations } from "../print-runs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addBackfillCommand(program: Command, terminal: Terminal): void {
  addRunFlags(program.command("backfill"))
    .description("judge past windows that have no result, oldest first")
    .requiredOption("--from <time>", "such as 2026-12-01 or 2026-12-01T08:00Z; UTC unless it has an offset")
    .requiredOption("--to <time>", "the end, which is left out")
    .option("--dry-run", "only say how many picks it would judge, and at what cost")
    .action(async ({ out, json, ...options }: Flags<BackfillOptions>) => {
      const spotcheck = openSpotcheck(terminal, out, json);
      const { onResult, finish } = createWindowsPrinter(terminal, spotcheck, json);
      await finish(await spotcheck.backfill(options, { onResult }));
      if (!options.dryRun) printLocations(terminal, spotcheck, json);
    });
}
