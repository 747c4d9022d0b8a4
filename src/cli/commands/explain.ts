import Table from "cli-table3";
import type { Command } from "commander";
import type { ExplainOptions, Explanation } from "../../commands/explain.ts";
import { percent, shorten } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, addPeriodFlags, addWhereFlag, type Flags } from "../flags.ts";
import { formatChanges } from "../print-changes.ts";
import { formatIssues } from "../print-issues.ts";
import { formatRate } from "../print-runs.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addExplainCommand(program: Command, terminal: Terminal): void {
  addWhereFlag(addPeriodFlags(addAgentFlag(addOutFlag(program.command("explain")))))
    .description("say where the failures are, from stored results (default: the last week)")
    .option("--json", "print one line of JSON for each agent instead of a table")
    .action(async ({ out, json, ...options }: Flags<ExplainOptions>) => {
      for (const explanation of await openSpotcheck(terminal, out).explain(options)) {
        terminal.print(json ? JSON.stringify(explanation) : formatExplanation(explanation));
      }
    });
}

const ISSUES_SHOWN = 6;
const SLICES_SHOWN = 6;

const createTable = (head: string[]) => new Table({ head, style: { head: [], border: [], compact: true } });
const formatCell = (text: string): string => sanitize(text).replaceAll("\n", " ");

function formatSlices({ slices, runs }: Explanation): string[] {
  if (slices.length === 0) return runs > 0 ? ["No slice fails more often than chance explains."] : [];
  const table = createTable(["Slice", "Evaluator or check", "Its rate (95%)", "The rest", "Share of failures"]);
  for (const { dimension, value, evaluator, inside, outside, shareOfFailures } of slices.slice(0, SLICES_SHOWN)) {
    const names = [`${dimension}=${shorten(value, 40)}`, evaluator].map(formatCell);
    table.push([...names, formatRate(inside), percent(outside.estimate), percent(shareOfFailures)]);
  }
  const hidden = slices.length - SLICES_SHOWN;
  return [table.toString(), ...(hidden > 0 ? [`--json lists ${hidden} more.`] : [])];
}

function formatExplanation(explanation: Explanation): string {
  const { agent, window, runs, notes } = explanation;
  const range = window ? `: ${runs} ${runs === 1 ? "run" : "runs"}, ${window.from} to ${window.to}` : "";
  return [
    sanitize(agent + range),
    ...(runs > 0 ? formatIssues(explanation, ISSUES_SHOWN) : []),
    ...formatSlices(explanation),
    ...formatChanges(explanation.changes),
    ...notes.map(sanitize),
  ].join("\n");
}
