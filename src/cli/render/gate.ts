import type { GateCheck } from "../../analysis/gate.ts";
import { percent } from "../../util/text.ts";

/**
 * Names and causes go in code spans, the one place where a pull request makes no link, mention, tag or emoji of them.
 * The fence is longer than any run of backticks inside.
 */
function code(text: string): string {
  const line = text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]+/gu, " ");
  const longest = (line.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const [fence, pad] = ["`".repeat(longest + 1), longest > 0 ? " " : ""];
  return `${fence}${pad}${line}${pad}${fence}`;
}

/** A pipe ends a cell even in a code span, and a backslash before its escape could undo that. */
const cell = (text: string): string => code(text).replace(/\\*\|/g, (found) => `${found.slice(0, -1).repeat(2)}\\|`);

function scoreTable({ passed, scores }: GateCheck): string[] {
  if (scores.length === 0)
    return passed ? ["No judge scored these traces, so this says nothing of their quality."] : [];
  const rows = scores.map(({ evaluator, successRate: rate, floor }) => {
    const figures = rate ? `${percent(rate.estimate)} | ${percent(rate.low)} to ${percent(rate.high)}` : "none | ";
    return `| ${cell(evaluator)} | ${figures} | ${floor === null ? "" : percent(floor)} |`;
  });
  return ["| Evaluator | Success rate | 95% interval | Floor |", "|---|--:|--:|--:|", ...rows];
}

function section(check: GateCheck): string[][] {
  const { agent, passed, run, failures, warnings } = check;
  return [
    [`### ${code(agent)}: ${passed ? "passed" : "failed"}`],
    run ? [`Last ${run.kind} run: ${run.status}, ${run.window.from} to ${run.window.to}.`] : [],
    [
      ...failures.map(({ kind, message }) => `- **Failed, ${kind.replace("_", " ")}:** ${code(message)}`),
      ...warnings.map(({ kind, message }) => `- Warning, ${kind.replace("_", " ")}: ${code(message)}`),
    ],
    scoreTable(check),
  ];
}

export function gateMarkdown(passed: boolean, checks: GateCheck[]): string {
  const body = checks.length > 0 ? checks.flatMap(section) : [["There are no results, and no agent is configured."]];
  return [[`## Spotcheck gate: ${passed ? "passed" : "failed"}`], ...body]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}
