import type { Command } from "commander";
import type { RunResult } from "../../commands/job.ts";
import type { ReplayOptions, ReplaySummary } from "../../commands/replay.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import { describeForecast } from "../../judges/forecast.ts";
import type { ReplayForecast } from "../../replay/forecast.ts";
import { CHANGES, type Changes } from "../../replay/changes.ts";
import { percent } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, type Flags } from "../flags.ts";
import { formatDifference } from "../print-pairs.ts";
import { createRunPrinter, excerpt, formatColumns, printLocations } from "../print-runs.ts";
import { openSpotcheck, type Terminal } from "../terminal.ts";

export function addReplayCommand(program: Command, terminal: Terminal): void {
  addOutFlag(addAgentFlag(program.command("replay")))
    .description("try other instructions, another model or your own agent on exported cases, and judge the results")
    .requiredOption("--cases <file>", "the suite, from export --format case")
    .option("--target-url <url>", "an OpenAI-compatible endpoint; its key is SPOTCHECK_TARGET_KEY")
    .option("--target-model <name>", "the model at that endpoint")
    .option("--command <command>", "your agent instead: it reads a case as JSON, and prints its new messages as JSON")
    .option("--instructions <file>", "use these instructions instead of the recorded ones")
    .option("--baseline <run>", "say what is fixed and what newly fails since this replay")
    .option("--trials <n>", "how often to run each case (default: 1)", parseIfNumeric)
    .option("--concurrency <n>", "how many cases to run at once (default: 4)", parseIfNumeric)
    .option("--timeout <seconds>", "how long the target has for one reply (default: 120)", parseIfNumeric)
    .option("--dry-run", "only say what the target and the judge would cost")
    .option("--resume", "use what an interrupted replay of this --command has answered")
    .option("--seed <text>", "ask the same endpoint again, as another run")
    .option("--judge-url <url>", "judge with the chat model at this base URL")
    .option("--judge-model <name>", "the model that judges")
    .option("--retry-failed", "judge the picks of a stored run that lack a verdict")
    .option("--json", "print one line of JSON, and nothing else")
    .action(async ({ out, json, ...options }: Flags<ReplayOptions>) => {
      const spotcheck = openSpotcheck(terminal, out);
      let result!: RunResult;
      const summary = await spotcheck.replay(options, { onResult: (one) => (result = one) });
      const { forecast, ...run } = summary;
      if (forecast) return terminal.print(json ? JSON.stringify(summary) : formatForecast(summary, forecast));
      await createRunPrinter(terminal, spotcheck, json)({ ...result, summary: run });
      printLocations(terminal, spotcheck, json);
      if (!json && result.error === undefined) terminal.print(formatReplay(summary));
    });
}

const formatForecast = ({ cases, trials }: ReplaySummary, { target, judge }: ReplayForecast): string =>
  [
    `${cases} cases make ${cases * trials} attempts. If the target makes the calls that were recorded:`,
    `  Target: ${target ? describeForecast(target, false) : "what the command costs is not known."}`,
    `  Judge:  ${describeForecast(judge, false)}`,
    ...([target, judge].some((one) => one?.calls && one.cost === undefined)
      ? ["For the cost, add the models to prices."]
      : []),
  ].join("\n");

const CASES_SHOWN = 5;
const ISSUES_SHOWN = 8;

const listSome = (lines: string[]): string[] =>
  lines.length > CASES_SHOWN
    ? [...lines.slice(0, CASES_SHOWN), `  and ${lines.length - CASES_SHOWN} more, which --json lists`]
    : lines;

function formatChanges({ run, issues, cases, production, coverage, ...total }: Changes): string[][] {
  const rows = issues
    .slice(0, ISSUES_SHOWN)
    .map((row) => [
      row.id === null ? "In no issue" : excerpt(`${row.id} ${row.title}`, 48),
      ...CHANGES.map((change) => String(row[change])),
    ]);
  const broken = cases
    .filter(({ change }) => change === "newlyFailing")
    .map(
      (one) =>
        `  ${excerpt(`${one.traceId ?? one.case ?? ""} ${one.request ?? ""}`, 98)}\n    ${excerpt(one.reason ?? "", 96)}`,
    );
  const estimate = production
    ? `Production's rate would change by ${formatDifference(production)} points. One turn of each case was replayed, so what follows it is not measured.`
    : `The cases stand for ${coverage === null ? "no known share" : `only ${percent(coverage)}`} of the traffic, so the change in production's rate is not estimated.`;
  return [
    [
      formatColumns(
        [["Issue", "fixed", "newly failing", "same, failing", "same, passing", "unscored"], ...rows],
        "lrrrrr",
      ),
      ...(issues.length > rows.length ? [`  and ${issues.length - rows.length} more rows, which --json lists`] : []),
    ],
    broken.length > 0 ? ["Newly failing:", ...listSome(broken)] : [],
    [
      estimate,
      ...(total.stillPassing + total.newlyFailing === 0
        ? ["No case passed before, so none could break. Add some with export --outcome passed."]
        : []),
      `Against ${run}, this fixes ${total.fixed} of ${total.fixed + total.stillFailing} failing cases and breaks ${total.newlyFailing || "none"}.`,
    ],
  ];
}

function formatReplay({ run, cases, trials, diverged, divergedAt, baseline }: ReplaySummary): string {
  const sections = [
    [
      `${diverged} of ${cases * trials} attempts diverged: they ended at a tool call that the recording cannot answer.`,
      ...listSome(divergedAt.map(({ traceId, tool }) => `  ${traceId}  ${excerpt(tool, 60)}`)),
    ],
    ...(baseline ? formatChanges(baseline) : [[`To set a change against this run, replay it with --baseline ${run}.`]]),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? `\n${lines.join("\n")}` : [])).join("\n");
}
