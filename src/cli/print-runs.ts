// How run, backfill and sample print their results.
import { join } from "node:path";
import Table from "cli-table3";
import type { RunResult } from "../commands/job.ts";
import type { SampleSummary, Spotcheck } from "../index.ts";
import { describeForecast } from "../judges/forecast.ts";
import { addUsage } from "../judges/usage.ts";
import { NO_VALUE } from "../model/dimensions.ts";
import type { Feedback } from "../model/feedback.ts";
import type { Funnel, Item, Rate, Summary } from "../model/results.ts";
import { abridgeItem, itemKey } from "../results/items.ts";
import { findLowestRate } from "../results/measure.ts";
import { selectMeasures } from "../results/query.ts";
import { toRun } from "../results/run.ts";
import { REPORT_KEY, skipUnreadable, summaryWindow } from "../results/repository.ts";
import { RESULTS_CONTAINER } from "../storage/store.ts";
import { sumBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import { describeWindow } from "../util/time.ts";
import { formatPerformance } from "./print-performance.ts";
import { sanitize, type Terminal } from "./terminal.ts";

export function createRunPrinter(terminal: Terminal, spotcheck: Spotcheck, json = false) {
  // A missing role fails every window of an agent with the same message, which is worth saying once.
  const lastErrors = new Map<string, string>();
  return async ({ summary, reused, scoredNothing, error }: RunResult): Promise<void> => {
    const { agent, run, kind, status } = summary;
    if (error !== undefined) {
      terminal.fail(lastErrors.get(agent) === error ? undefined : `${agent}: ${error}`);
      lastErrors.set(agent, error);
      if (json) terminal.print(JSON.stringify(summary));
      return;
    }
    if (reused) terminal.say(`${agent}: run ${run} was finished earlier, so nothing is judged again.`);
    if (scoredNothing) {
      const what = status === "failed" ? "failed" : "has an evaluator that scored nothing";
      const flag = kind === "adhoc" ? "--retry-failed" : "backfill --retry-failed";
      const how = summary.rejudgeOf === undefined ? flag : "the same command";
      terminal.say(`${agent}: run ${run} ${what}. To judge it again once the cause is fixed, use ${how}.`);
    }
    if (status === "failed") terminal.fail();
    if (json) return terminal.print(JSON.stringify(summary));
    const problems: string[] = [];
    terminal.print(formatRun(summary, (await skipUnreadable(spotcheck.items(summary, abridgeItem), problems)) ?? []));
    for (const problem of problems) terminal.fail(`${agent}: ${problem}`);
  };
}

export function printLocations(terminal: Terminal, spotcheck: Spotcheck, json = false): void {
  const folder = spotcheck.folder();
  const write = json ? terminal.say : terminal.print;
  write(`Results: ${folder ?? `the container ${RESULTS_CONTAINER}`}`);
  write(`Report:  ${folder === undefined ? `${RESULTS_CONTAINER}/${REPORT_KEY}` : join(folder, REPORT_KEY)}`);
}

const WORST_SHOWN = 3;
const PICKS_SHOWN = { planned: 12, unjudged: 5 };
const LINE_LENGTH = 100;

export const formatCounts = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([name, count]) => `${formatInteger(count)} ${name}`)
    .join(", ");

function formatFunnel(
  { found, resumed, thinned, broken, duplicates, distinct, picked }: Funnel,
  traffic: number | null,
): string {
  const rows = [
    [
      resumed === undefined ? "found" : "conversations",
      formatInteger(found),
      traffic !== null && traffic !== found ? `standing for ${formatInteger(traffic)}` : "",
    ],
    ...(resumed ? [["resumed", formatInteger(resumed), "of those, after an end in an earlier window"]] : []),
    ...(thinned > 0 ? [["thinned", formatInteger(thinned), ""]] : []),
    ["broken", formatInteger(sumBy(Object.values(broken), Number)), formatCounts(broken)],
    ["duplicates", formatInteger(duplicates), ""],
    ["distinct", formatInteger(distinct), ""],
    [
      "picked",
      formatInteger(sumBy(Object.values(picked), Number)),
      picked.all ? "the whole pool" : formatCounts(picked),
    ],
  ];
  return formatColumns(rows, "lrl");
}

function formatChecks(checks: NonNullable<Summary["checks"]>): string {
  const rows = Object.entries(checks).map(([name, { passed, failed, skipped }]) => [
    name,
    ...[passed, failed, skipped].map(formatInteger),
  ]);
  return formatColumns([["Free check", "passed", "failed", "skipped"], ...rows], "lrrr");
}

export const formatRate = (rate: Pick<Rate, "estimate" | "low" | "high"> | null): string =>
  rate ? `${percent(rate.estimate)} (${percent(rate.low)} to ${percent(rate.high)})` : "-";

export const formatLowest = (lowest: { name: string; rate: Rate } | null | undefined): string[] =>
  lowest ? [sanitize(`The lowest rate is ${formatRate(lowest.rate)}, of ${lowest.name}.`)] : [];

export const formatLowestRate = (summaries: Summary[]): string[] =>
  formatLowest(findLowestRate(selectMeasures(summaries.map((summary) => toRun(summary)))));

function formatScores(evaluators: Summary["evaluators"]): string {
  const rows = Object.entries(evaluators).map(([name, one]) => [
    sanitize(name),
    ...[one.passed, one.failed, one.skipped, one.errored + one.missing].map(formatInteger),
    formatRate(one.passRate),
    one.successRate ? percent(one.successRate.estimate) : "-",
  ]);
  return formatColumns(
    [["Evaluator", "passed", "failed", "skipped", "no verdict", "pass rate (95%)", "with broken"], ...rows],
    "lrrrrlr",
  );
}

function formatFeedback({ positive, negative, toPositive, toNegative, positiveRate, disliked }: Feedback): string {
  const counts = formatCounts({
    positive,
    negative,
    "changed to positive": toPositive,
    "changed to negative": toNegative,
  });
  const rate = positiveRate ? `; ${formatRate(positiveRate)} positive` : "";
  return [
    `  Users' feedback: ${counts || "no new rating"}${rate}`,
    ...disliked.map(
      ({ evaluator, passed, failed }) =>
        `    ${sanitize(evaluator)} passed ${passed} of ${passed + failed} disliked picks`,
    ),
  ].join("\n");
}

/** One blended rate would hide a bad version behind a good one. */
function formatVersions({ versions }: Summary): string {
  const rows = versions.flatMap(({ version, traffic, evaluators }) =>
    Object.entries(evaluators).map(([name, { passRate, successRate }]) => [
      excerpt(version ?? NO_VALUE, 40),
      sanitize(name),
      formatInteger(traffic),
      formatRate(passRate),
      successRate ? percent(successRate.estimate) : "-",
    ]),
  );
  const head = ["Version", "evaluator", "traces", "pass rate (95%)", "with broken"];
  return versions.length > 1 ? formatColumns([head, ...rows], "llrlr") : "";
}

const listFailures = (item: Item) =>
  Object.entries(item.results ?? {}).filter(([, { outcome }]) => outcome === "failed");

function formatWorstItems(items: Item[]): string {
  const failed = items.filter((item) => listFailures(item).length > 0);
  const worst = failed.sort(
    (a, b) => listFailures(b).length - listFailures(a).length || (b.weight ?? 0) - (a.weight ?? 0),
  );
  const lines = worst.slice(0, WORST_SHOWN).flatMap((item) => [
    `    ${excerpt(itemKey(item), LINE_LENGTH)}${item.userText ? `  ${excerpt(item.userText, LINE_LENGTH - 34)}` : ""}`,
    ...listFailures(item)
      .slice(0, 1)
      .map(
        ([name, { score, reason = "" }]) =>
          `      ${excerpt(`${name}${score === null ? "" : ` (${score})`}  ${reason}`, LINE_LENGTH)}`,
      ),
  ]);
  return lines.length > 0 ? [`  Worst of ${failed.length} failed`, ...lines].join("\n") : "";
}

function formatPicks(items: Item[], most: number): string {
  if (items.length === 0) return "";
  const failedChecks = (item: Item): string[] =>
    Object.entries(item.checks ?? {}).flatMap(([name, outcome]) => (outcome === "failed" ? `${name} failed` : []));
  const rows = items
    .slice(0, most)
    .map((item) => [
      item.pickedAs,
      item.weight === null ? "-" : formatInteger(item.weight),
      excerpt(item.userText ?? itemKey(item), 60),
      excerpt(
        [...failedChecks(item), ...(item.why?.signals ?? []).filter((signal) => !signal.startsWith("failed:"))].join(
          ", ",
        ),
        36,
      ),
    ]);
  const table = formatColumns([["Pick", "stands for", "request", "notable"], ...rows], "lrll");
  return items.length > most ? `${table}\n  and ${formatInteger(items.length - most)} more` : table;
}

export function formatJudgeUsage(summaries: Summary[]): string[] {
  const tokens = sumBy(summaries, (summary) => summary.tokens);
  const usage = addUsage(summaries.map(({ judgeUsage }) => judgeUsage));
  const parts =
    usage &&
    formatCounts({ input: usage.inputTokens, "of them cached": usage.cachedTokens, output: usage.outputTokens });
  const cost = usage?.cost?.toLocaleString("en", { maximumSignificantDigits: 3 });
  return tokens > 0
    ? [`Judge tokens: ${formatInteger(tokens)}${parts ? ` (${parts})` : ""}${cost ? `, costing ${cost}` : ""}`]
    : [];
}

/** Formats a run for a person: the funnel, the checks, then the scores and the worst items, or else the picks. */
export function formatRun(summary: Summary & Pick<SampleSummary, "forecast">, items: Item[]): string {
  const { agent, status, funnel, checks, evaluators, notes, alerts } = summary;
  const judged = Object.keys(evaluators).length > 0 && items.length > 0;
  const link = summary.foundryRuns.find(({ reportUrl }) => reportUrl)?.reportUrl;
  const remarks = [
    ...alerts.map(({ message }) => `Alert: ${message}`),
    ...notes.map((note) => `Note: ${note}`),
    ...(summary.kind === "adhoc" && status !== "planned" ? [`Run: ${summary.run}`] : []),
    ...formatJudgeUsage([summary]),
    ...(summary.forecast ? [`To judge: ${describeForecast(summary.forecast.run)}`] : []),
    ...(summary.forecast ? [`30 days of such traffic: ${describeForecast(summary.forecast.month, false)}`] : []),
    ...(link ? [`In Foundry: ${link}`] : []),
  ];
  const sections = [
    [`${sanitize(agent)}, ${describeWindow(summaryWindow(summary))}: ${status}`, ...formatLowestRate([summary])].join(
      "\n",
    ),
    funnel?.found ? formatFunnel(funnel, summary.traffic) : "",
    funnel?.found && checks ? formatChecks(checks) : "",
    formatPerformance(summary),
    judged
      ? formatScores(evaluators)
      : formatPicks(items, status === "planned" ? PICKS_SHOWN.planned : PICKS_SHOWN.unjudged),
    judged ? formatVersions(summary) : "",
    summary.feedback ? formatFeedback(summary.feedback) : "",
    formatWorstItems(items),
    remarks.map((remark) => `  ${sanitize(remark)}`).join("\n"),
  ];
  return `${sections.filter(Boolean).join("\n\n")}\n`;
}

export const formatInteger = (n: number): string => Math.round(n).toLocaleString("en");

/** Users' text on one line of at most `length` characters. */
export function excerpt(text: string, length: number): string {
  const characters = Array.from(
    sanitize(text.slice(0, length * 8))
      .replace(/\s+/g, " ")
      .trim(),
  );
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : characters.join("");
}

const NO_BORDERS = Object.fromEntries(
  ["top", "bottom"]
    .flatMap((side) => [side, `${side}-mid`, `${side}-left`, `${side}-right`])
    .concat("left", "left-mid", "mid", "mid-mid", "right", "right-mid", "middle")
    .map((name) => [name, ""]),
);

/** Indented columns without borders. `align` has an "l" or an "r" for each column. */
export function formatColumns(rows: string[][], align: string): string {
  const table = new Table({
    chars: NO_BORDERS,
    colAligns: Array.from(align, (letter) => (letter === "r" ? "right" : "left")),
    style: { "padding-left": 2, "padding-right": 0, head: [], border: [] },
  });
  table.push(...rows);
  return table.toString().replace(/ +$/gm, "");
}
