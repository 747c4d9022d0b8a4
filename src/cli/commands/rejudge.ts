import type { Command } from "commander";
import type { ChangedVerdict, RejudgeOptions } from "../../commands/rejudge.ts";
import { shorten } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, type Flags, repeated } from "../flags.ts";
import { createRunPrinter, printLocations } from "../print-runs.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addRejudgeCommand(program: Command, terminal: Terminal): void {
  addOutFlag(addAgentFlag(program.command("rejudge")))
    .description("judge stored picks with today's evaluators, and list the verdicts that changed")
    .requiredOption("--from <time>", "only windows that start at or after this time")
    .requiredOption("--to <time>", "only windows that start before this time")
    .option("--evaluator <name>", "only this of today's evaluators (repeatable)", repeated)
    .option("--judge-url <url>", "judge with the chat model at this base URL")
    .option("--judge-model <name>", "the model that judges")
    .option("--json", "print one JSON line per stored run, and nothing else")
    .action(async ({ out, json, ...options }: Flags<RejudgeOptions>) => {
      const spotcheck = openSpotcheck(terminal, out);
      const summaries = await spotcheck.rejudge(options, { onResult: createRunPrinter(terminal, spotcheck, json) });
      // A trace that two runs picked is one change.
      const lines = new Set(summaries.flatMap(({ changed }) => changed.map(formatChange)));
      const heading = `${lines.size} ${lines.size === 1 ? "verdict" : "verdicts"} changed.`;
      if (!json) terminal.print(`${[heading, ...lines].join("\n")}\n`);
      printLocations(terminal, spotcheck, json);
    });
}

const REASON_CHARS = 120;

const formatChange = ({ traceId, evaluator, before, after, reason = "" }: ChangedVerdict): string =>
  `  ${sanitize(`${traceId}  ${evaluator}: ${before} → ${after}  ${shorten(reason, REASON_CHARS)}`)
    .replaceAll("\n", " ")
    .trim()}`;
