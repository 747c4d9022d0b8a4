import { type Command, Option } from "commander";
import type { Omission } from "../../export/dataset.ts";
import { EXPORT_FORMATS } from "../../export/formats.ts";
import type { ExportOptions, ExportResult } from "../../commands/export.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import { OUTCOMES } from "../../model/results.ts";
import { addOutFlag, addPeriodFlags, addTraceFlags, type Flags, repeated, addWhereFlag } from "../flags.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addExportCommand(program: Command, terminal: Terminal): void {
  const formats = "a Foundry evaluation set, examples for rubrics, fine-tuning data, a table, or cases for replay";
  addTraceFlags(addOutFlag(addPeriodFlags(addWhereFlag(program.command("export")))))
    .description("write a diverse dataset from stored results, or straight from traces")
    .addOption(new Option("--format <format>", formats).choices(EXPORT_FORMATS).default("eval"))
    .option("--file <path>", "write here instead of to standard output; cases are added to those in it")
    .option("--limit <n>", "at most this many, as unlike each other as can be", parseIfNumeric)
    .addOption(new Option("--outcome <outcome...>", "only picks with this outcome").choices(OUTCOMES))
    .option("--evaluator <name>", "take the outcome from this evaluator or free check alone (repeatable)", repeated)
    .option("--run <name>", "only this run, with its own verdicts (repeatable)", repeated)
    .option("--live", "sample the last window in Application Insights instead")
    .action(async ({ out, ...options }: Flags<ExportOptions>) => {
      const result = await openSpotcheck(terminal, out).export(options);
      for await (const line of result.lines) terminal.print(line.slice(0, -1));
      terminal.say(formatCounts(result, options));
      for (const problem of result.problems) terminal.fail(`Left out: ${problem}`);
    });
}

const OMISSIONS: Record<Omission, string> = {
  filtered: "outside the filter",
  unjudged: "that no judge saw (to go by a free check, name it with --evaluator)",
  no_text: "stored without their text",
  repeated: "repeating another",
  trial: "from suites, replays and trials beside the runs that count (to export those, name them with --run)",
  untrainable: "with a tool call and result that do not pair, or no closing answer",
  in_suite: "in the suite already",
  over_limit: "over the limit",
};

function formatCounts({ size, failed, omitted }: ExportResult, { format, outcome }: ExportOptions): string {
  const sentences = [`Exported ${size} ${size === 1 ? "pick" : "picks"}.`];
  const left = Object.entries(omitted).map(([reason, count]) => `${count} ${OMISSIONS[reason as Omission]}`);
  if (left.length > 0) sentences.push(`Left out: ${left.join("; ")}.`);
  if (format === "chat" && failed > 0 && !outcome) {
    sentences.push(`A judge failed ${failed} of them: for fine-tuning, add --outcome passed.`);
  }
  return sentences.join(" ");
}
