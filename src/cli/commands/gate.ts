import { type Command, Option } from "commander";
import type { GateCheck } from "../../releases/gate-check.ts";
import type { GateOptions, GateResult } from "../../commands/gate.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import { ALERT_KINDS } from "../../model/results.ts";
import { ROUNDING } from "../../stats/difference.ts";
import { percent } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, addPairFlag, addWhereFlag, type Flags } from "../flags.ts";
import { toCell, toCodeSpan } from "../markdown.ts";
import { formatBaseline } from "../print-pairs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addGateCommand(program: Command, terminal: Terminal): void {
  addAgentFlag(addPairFlag(addOutFlag(addWhereFlag(program.command("gate")))))
    .description("fail on an open regression, a breached floor, or stale or missing results")
    .option("--max-age <time>", "the oldest acceptable results: 90m, 6h, 2d (default: 6h or three windows)")
    .option("--floor <rate>", "the lowest acceptable success rate, instead of the floor setting", parseIfNumeric)
    .option("--exact", "hold a floor against the rate itself, and not its interval")
    .option("--run <name>", "check this run, and not the newest")
    .option("--baseline <run>", "also fail if the run is surely worse than this one, and list what newly fails")
    .option(
      "--max-newly-failing <n>",
      "also fail if more cases than this passed in the baseline and now fail",
      parseIfNumeric,
    )
    .addOption(new Option("--kind <kind>", "look at these runs only").choices(["live", "adhoc"]))
    .option("--fail-on <names...>", `also fail on these checks, or on these alerts: ${ALERT_KINDS.join(", ")}`)
    .option("--json", "print one line of JSON instead of Markdown")
    .action(async ({ out, json, ...options }: Flags<GateOptions>) => {
      const result = await openSpotcheck(terminal, out).gate(options);
      terminal.print(json ? JSON.stringify(result) : formatGate(result, options.where));
      if (!result.passed) terminal.fail();
    });
}

function formatScores(check: GateCheck): string[] {
  const { scores } = check;
  if (scores.length === 0)
    return check.passed ? ["No judge scored these traces, so this says nothing of their quality."] : [];
  const rows = scores.map(({ evaluator, successRate: rate, floor, passed, failed }) => {
    const figures = rate ? `${percent(rate.estimate)} | ${percent(rate.low)} to ${percent(rate.high)}` : "none | ";
    return `| ${toCell(evaluator)} | ${figures} | ${floor === null ? "" : percent(floor)} | ${passed} of ${passed + failed} |`;
  });
  return ["| Evaluator | Success rate | 95% interval | Floor | Picks passed |", "|---|--:|--:|--:|--:|", ...rows];
}

function formatCheckScores({ checkScores }: GateCheck): string[] {
  const rows = checkScores.map(
    ({ check, passRate: { estimate, low, high }, floor }) =>
      `| ${toCell(check)} | ${percent(estimate)} | ${percent(low)} to ${percent(high)} | ${floor === null ? "" : percent(floor)} |`,
  );
  return rows.length > 0 ? ["| Check | Pass rate | 95% interval | Floor |", "|---|--:|--:|--:|", ...rows] : [];
}

/** A rate under its floor beside the word "passed" would look like a fault. */
const listNearMisses = ({ scores }: GateCheck): string[] =>
  scores
    .filter(({ successRate, floor }) => successRate && floor !== null && successRate.estimate < floor - ROUNDING)
    .map(
      ({ evaluator }) =>
        `- ${toCodeSpan(evaluator)} is under its floor, but chance may explain that. With \`--exact\` it fails.`,
    );

function formatCheck(check: GateCheck): string[][] {
  const { agent, passed, run, failures, warnings } = check;
  return [
    [`### ${toCodeSpan(agent)}: ${passed ? "passed" : "failed"}`],
    run ? [`Last ${run.kind} run: ${run.status}, ${run.window.from} to ${run.window.to}.`] : [],
    [
      ...failures.map(({ kind, message }) => `- **Failed, ${kind.replace("_", " ")}:** ${toCodeSpan(message)}`),
      ...warnings.map(({ kind, message }) => `- Warning, ${kind.replace("_", " ")}: ${toCodeSpan(message)}`),
      ...(passed ? listNearMisses(check) : []),
    ],
    formatScores(check),
    ...(check.baseline ? formatBaseline(check.baseline) : []),
    formatCheckScores(check),
  ];
}

function formatGate({ passed, checks }: GateResult, where: GateOptions["where"] = []): string {
  const slice = [where].flat().map(toCodeSpan).join(", ");
  const body =
    checks.length > 0 ? checks.flatMap(formatCheck) : [["There are no results, and no agent is configured."]];
  return [
    [`## Spotcheck gate: ${passed ? "passed" : "failed"}`],
    slice ? [`Only this slice counts: ${slice}.`] : [],
    ...body,
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}
