import type { Command } from "commander";
import type { LabelOptions, LabelResult } from "../../commands/label.ts";
import { addOutFlag, type Flags } from "../flags.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addLabelCommand(program: Command, terminal: Terminal): void {
  addOutFlag(program.command("label"))
    .description("store people's labels")
    .requiredOption("--file <path>", "a filled-in review, or any CSV or JSON lines with traceId, evaluator and label")
    .option("--agent <name>", "the agent of the rows that name none")
    .option("--run <name>", "the run of the rows that name none, where files share ids")
    .option("--reviewer <name>", "the author of the rows that name none")
    .option("--json", "print one line of JSON")
    .action(async ({ out, json, ...options }: Flags<LabelOptions>) => {
      const result = await openSpotcheck(terminal, out).label(options);
      terminal.print(json ? JSON.stringify(result) : describeImport(result));
    });
}

function describeImport({ added, changed, unchanged, blank, volunteered }: LabelResult): string {
  const counts = `Labels: ${added} new, ${changed} changed, ${unchanged} already stored. Rows left blank: ${blank}.`;
  if (volunteered === 0) return counts;
  return `${counts}\nVolunteered: ${volunteered}. They answer no review, so they grade the judge but do not correct its rate.`;
}
