// How many windows are printed: one table of days, and each alert and note once.
import { FEW_WINDOWS } from "../commands/backfill.ts";
import type { Spotcheck } from "../index.ts";
import type { RunResult } from "../commands/job.ts";
import type { Summary } from "../model/results.ts";
import { findMeasure, ofSource } from "../results/measure.ts";
import { selectMeasures } from "../results/query.ts";
import { toRun } from "../results/run.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import {
  createRunPrinter,
  formatLowestRate,
  formatColumns,
  formatCounts,
  formatInteger,
  formatJudgeUsage,
} from "./print-runs.ts";
import { sanitize, type Terminal } from "./terminal.ts";

const REMARKS_SHOWN = 10;

function formatDays(summaries: Summary[]): string {
  const listRates = (runs: Summary[]) => selectMeasures(runs.map((run) => toRun(run))).filter(({ rate }) => rate);
  const all = [...groupBy(summaries, ({ agent }) => agent).values()].flatMap(listRates);
  const isJudged = all.some(({ source }) => source === "evaluator");
  const source = isJudged ? "evaluator" : "check";
  const names = [...new Set(ofSource(all, source).map(({ name }) => name))];

  function formatRow(agent: string, day: string, runs: Summary[]): string[] {
    const rates = listRates(runs);
    const pooled = names.map((name) => findMeasure(rates, { source, name })?.rate);
    const found = sumBy(runs, ({ funnel }) => funnel?.found ?? 0);
    const picked = sumBy(runs, ({ funnel }) => sumBy(Object.values(funnel?.picked ?? {}), Number));
    const counts = [runs.length, found, picked].map(formatInteger);
    return [sanitize(agent), day, ...counts, ...pooled.map((rate) => (rate ? percent(rate.estimate) : "-"))];
  }
  const rows = [...groupBy(summaries, ({ agent }) => agent)].flatMap(([agent, runs]) => {
    const days = [...groupBy(runs, ({ window }) => window.from.slice(0, 10))];
    if (days.length > 1) days.push(["all", runs]);
    return days.map(([day, own]) => formatRow(agent, day, own));
  });
  const head = ["Agent", "Day (UTC)", "windows", "found", "picked", ...names.map(sanitize)];
  const title = isJudged ? "Success rates, in which crashes count as failures" : "Pass rates of the free checks";
  return `${title}\n\n${formatColumns([head, ...rows], "ll".padEnd(head.length, "r"))}`;
}

function limitRemarks(remarks: string[]): string[] {
  const hidden = remarks.length - REMARKS_SHOWN;
  return hidden > 0 ? [...remarks.slice(0, REMARKS_SHOWN), `and ${hidden} more in the summaries`] : remarks;
}

function listRemarks(summaries: Summary[]): string[] {
  const statuses = [...groupBy(summaries, ({ status }) => status)].map(
    ([status, runs]) => [status, runs.length] as const,
  );
  const alerts = summaries.flatMap(({ agent, window, alerts: own }) =>
    own.map((alert) => ({ ...alert, agent, since: alert.since ?? window.from })),
  );
  const notes = summaries.flatMap(({ agent, notes: own }) => own.map((note) => `${agent}: ${note}`));
  const incidents = groupBy(alerts, ({ agent, kind, evaluator, since }) => `${agent} ${kind} ${evaluator} ${since}`);
  return [
    `Windows: ${formatCounts(Object.fromEntries(statuses))}`,
    ...formatJudgeUsage(summaries),
    ...limitRemarks(
      [...incidents.values()]
        .map((same) => same.at(-1)!)
        .map(({ agent, since, message }) => `Alert for ${agent} since ${since.slice(0, 16)}Z: ${message}`),
    ),
    ...limitRemarks(
      [...groupBy(notes, String)]
        .sort(([, a], [, b]) => b.length - a.length)
        .map(([note, { length }]) => `Note on ${length} ${length === 1 ? "window" : "windows"} of ${note}`),
    ),
  ];
}

export const formatRemarks = (summaries: Summary[]): string =>
  listRemarks(summaries)
    .map((remark) => `  ${sanitize(remark)}`)
    .join("\n");

/** `stored` are the windows that ended without an error. The others' errors have been said. */
function printDays(terminal: Terminal, summaries: Summary[], stored: RunResult[]): void {
  const lowest = [...groupBy(summaries, ({ agent }) => agent)].flatMap(([agent, own]) =>
    formatLowestRate(own).map((line) => `${sanitize(agent)}: ${line}\n`),
  );
  terminal.print(`${lowest.join("")}\n${formatDays(summaries)}\n\n${formatRemarks(summaries)}\n`);
  const unscored = stored.filter(({ scoredNothing }) => scoredNothing).length;
  if (unscored > 0) {
    terminal.say(
      `In ${unscored} of the windows, the run or an evaluator scored nothing. Once the cause is fixed, use backfill --retry-failed.`,
    );
  }
  if (summaries.some(({ status }) => status === "failed")) terminal.fail();
}

/** Holds results back until `finish`, which prints a few in full and more as a table. JSON and errors come at once. */
export function createWindowsPrinter(terminal: Terminal, spotcheck: Spotcheck, json: boolean | undefined) {
  const printRun = createRunPrinter(terminal, spotcheck, json);
  const held: RunResult[] = [];
  return {
    onResult: (result: RunResult) => (json || result.error !== undefined ? printRun(result) : held.push(result)),
    finish: async (summaries: Summary[]): Promise<void> => {
      const windows = summaries.filter(({ kind }) => kind !== "adhoc");
      if (json || windows.length <= FEW_WINDOWS) for (const result of held) await printRun(result);
      else printDays(terminal, summaries, held);
    },
  };
}
