import type { Command } from "commander";
import type { ChangedVerdict, RejudgeComparison, RejudgeOptions, RejudgeSummary } from "../../commands/rejudge.ts";
import type { Agreement } from "../../stats/agreement.ts";
import { percent, shorten } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, type Flags, repeated } from "../flags.ts";
import { formatRemarks } from "../print-windows.ts";
import { createRunPrinter, formatColumns, formatInteger, printLocations } from "../print-runs.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addRejudgeCommand(program: Command, terminal: Terminal): void {
  addOutFlag(addAgentFlag(program.command("rejudge")))
    .description("judge stored picks with today's evaluators, and show what changed")
    .option("--from <time>", "only windows that start at or after this time")
    .option("--to <time>", "only windows that start before this time")
    .option("--evaluator <name>", "only this of today's evaluators (repeatable)", repeated)
    .option("--labelled", "only the picks that people have labelled; needs no period")
    .option("--limit <count>", "at most this many picks, the same ones each time", Number)
    .option("--adopt", "make the verdicts the history of their series, for trends and alerts")
    .option("--dry-run", "only say what it would cost")
    .option("--judge-url <url>", "judge with the chat model at this base URL")
    .option("--judge-model <name>", "the model that judges")
    .option("--json", "print one JSON line per stored run, and nothing else")
    .action(async ({ out, json, ...options }: Flags<RejudgeOptions>) => {
      const spotcheck = openSpotcheck(terminal, out, json);
      const printRun = createRunPrinter(terminal, spotcheck, json);
      const comparisons: RejudgeComparison[] = [];
      const summaries = await spotcheck.rejudge(options, {
        onResult: (result) => (json || result.error !== undefined) && printRun(result),
        onComparison: (comparison) => comparisons.push(comparison),
      });
      if (options.dryRun) return;
      if (summaries.some(({ status }) => status === "failed")) terminal.fail();
      if (!json) terminal.print(formatRejudge(summaries, comparisons));
      printLocations(terminal, spotcheck, json);
    });
}

const REASON_CHARS = 120;
const CHANGES_SHOWN = 10;

const formatChange = ({ traceId, evaluator, before, after, reason = "" }: ChangedVerdict): string =>
  `  ${sanitize(`${traceId}  ${evaluator}: ${before} → ${after}  ${shorten(reason, REASON_CHARS)}`)
    .replaceAll("\n", " ")
    .trim()}`;

function formatComparison({ agent, evaluator, scored, nowFailing, nowPassing, before, after }: RejudgeComparison) {
  const formatBoth = (key: keyof Agreement & ("agreement" | "kappa"), format: (value: number) => string): string =>
    after.labelled > 0
      ? [before?.[key] ?? null, after[key]].map((one) => (one === null ? "-" : format(one))).join(" → ")
      : "-";
  return [
    ...[agent, evaluator].map(sanitize),
    ...[scored, nowFailing, nowPassing, after.labelled].map(formatInteger),
    formatBoth("agreement", percent),
    formatBoth("kappa", (kappa) => kappa.toFixed(2)),
  ];
}

function formatRejudge(summaries: RejudgeSummary[], comparisons: RejudgeComparison[]): string {
  if (summaries.length === 0) return "These windows were judged in today's series, so there is nothing to adopt.\n";
  // A trace that two runs picked is one change.
  const lines = [...new Set(summaries.flatMap(({ changed }) => changed.map(formatChange)))];
  const changes = [
    `${lines.length} ${lines.length === 1 ? "verdict" : "verdicts"} changed.`,
    ...lines.slice(0, CHANGES_SHOWN),
    ...(lines.length > CHANGES_SHOWN ? [`  and ${lines.length - CHANGES_SHOWN} more, which --json lists`] : []),
  ];
  const isFinished = ({ status }: RejudgeSummary) => status === "completed";
  const remarks = formatRemarks(
    summaries.map((run) => ({ ...run, alerts: [], notes: isFinished(run) ? [] : run.notes })),
  );
  const advice = summaries.every(isFinished) ? "" : "\n  Repeat the command to judge the picks that have no verdict.";
  const head = ["Agent", "evaluator", "scored", "now fail", "now pass", "labels", "agreement", "kappa"];
  const table = formatColumns([head, ...comparisons.map(formatComparison)], "llrrrrll");
  return `${[changes.join("\n"), remarks + advice, table].join("\n\n")}\n`;
}
