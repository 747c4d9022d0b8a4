import { type Command, Option } from "commander";
import type { GateCheck } from "../../analysis/gate.ts";
import type { GateOptions, GateResult } from "../../commands/gate.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import { ALERT_KINDS } from "../../model/results.ts";
import { percent } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, type Flags, addWhereFlag } from "../flags.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addGateCommand(program: Command, terminal: Terminal): void {
  addAgentFlag(addOutFlag(addWhereFlag(program.command("gate"))))
    .description("fail on an open regression, a breached floor, or stale or missing results")
    .option("--max-age <time>", "the oldest acceptable results: 90m, 6h, 2d (default: 6h or three windows)")
    .option("--floor <rate>", "the lowest acceptable success rate, instead of the floor setting", parseIfNumeric)
    .addOption(new Option("--kind <kind>", "look at these runs only").choices(["live", "adhoc"]))
    .option("--fail-on <names...>", `also fail on these checks, or on these alerts: ${ALERT_KINDS.join(", ")}`)
    .option("--json", "print one line of JSON instead of Markdown")
    .action(async ({ out, json, ...options }: Flags<GateOptions>) => {
      const result = await openSpotcheck(terminal, out).gate(options);
      terminal.print(json ? JSON.stringify(result) : formatGate(result));
      if (!result.passed) terminal.fail();
    });
}

/**
 * Names and causes go in code spans, the one place where a pull request makes no link, mention, tag or emoji of them.
 * The fence is longer than any run of backticks inside.
 */
function toCodeSpan(text: string): string {
  const line = text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]+/gu, " ");
  const longest = (line.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const [fence, pad] = ["`".repeat(longest + 1), longest > 0 ? " " : ""];
  return `${fence}${pad}${line}${pad}${fence}`;
}

/** A pipe ends a cell even in a code span, and a backslash before its escape could undo that. */
const toCell = (text: string): string =>
  toCodeSpan(text).replace(/\\*\|/g, (found) => `${found.slice(0, -1).repeat(2)}\\|`);

function formatScores({ passed, scores }: GateCheck): string[] {
  if (scores.length === 0)
    return passed ? ["No judge scored these traces, so this says nothing of their quality."] : [];
  const rows = scores.map(({ evaluator, successRate: rate, floor }) => {
    const figures = rate ? `${percent(rate.estimate)} | ${percent(rate.low)} to ${percent(rate.high)}` : "none | ";
    return `| ${toCell(evaluator)} | ${figures} | ${floor === null ? "" : percent(floor)} |`;
  });
  return ["| Evaluator | Success rate | 95% interval | Floor |", "|---|--:|--:|--:|", ...rows];
}

function formatCheckScores({ checkScores }: GateCheck): string[] {
  const rows = checkScores.map(
    ({ check, passRate: { estimate, low, high }, floor }) =>
      `| ${toCell(check)} | ${percent(estimate)} | ${percent(low)} to ${percent(high)} | ${floor === null ? "" : percent(floor)} |`,
  );
  return rows.length > 0 ? ["| Check | Pass rate | 95% interval | Floor |", "|---|--:|--:|--:|", ...rows] : [];
}

function formatCheck(check: GateCheck): string[][] {
  const { agent, passed, run, failures, warnings } = check;
  return [
    [`### ${toCodeSpan(agent)}: ${passed ? "passed" : "failed"}`],
    run ? [`Last ${run.kind} run: ${run.status}, ${run.window.from} to ${run.window.to}.`] : [],
    [
      ...failures.map(({ kind, message }) => `- **Failed, ${kind.replace("_", " ")}:** ${toCodeSpan(message)}`),
      ...warnings.map(({ kind, message }) => `- Warning, ${kind.replace("_", " ")}: ${toCodeSpan(message)}`),
    ],
    formatScores(check),
    formatCheckScores(check),
  ];
}

function formatGate({ passed, checks }: GateResult): string {
  const body =
    checks.length > 0 ? checks.flatMap(formatCheck) : [["There are no results, and no agent is configured."]];
  return [[`## Spotcheck gate: ${passed ? "passed" : "failed"}`], ...body]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}
