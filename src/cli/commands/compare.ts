import Table from "cli-table3";
import type { Command } from "commander";
import type { Comparison, SideRates } from "../../releases/compare.ts";
import type { CompareOptions } from "../../commands/compare.ts";
import { percent } from "../../util/text.ts";
import { addOutFlag, addPairFlag, addPeriodFlags, addWhereFlag, type Flags } from "../flags.ts";
import { formatDifference, formatPairs } from "../print-pairs.ts";
import { formatPerformanceTable } from "../print-performance.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addCompareCommand(program: Command, terminal: Terminal): void {
  addPeriodFlags(addPairFlag(addOutFlag(addWhereFlag(program.command("compare")))))
    .description("say whether B is better or worse than A, from stored results")
    .argument("<A>", "an agent or agent:version, with @FROM..TO for a period of its own")
    .argument("<B>", "the same, to be compared with A")
    .option("--json", "print one line of JSON instead of a table")
    .action(async (a: string, b: string, { out, json, ...options }: Flags<CompareOptions>) => {
      const comparison = await openSpotcheck(terminal, out).compare(a, b, options);
      terminal.print(json ? JSON.stringify(comparison) : formatComparison(comparison));
    });
}

const formatRate = (side: SideRates | null): string =>
  side ? `${percent(side.successRate.estimate)} (n ${Math.round(side.successRate.effectiveSize)})` : "none";

function formatTable(title: string, rows: Comparison["evaluators"], { a, b }: Comparison): string[] {
  const head = [title, a, b, "Difference in points", `${b} is`].map(sanitize);
  const table = new Table({ head, style: { head: [], border: [], compact: true } });
  for (const row of rows) {
    table.push([
      sanitize(row.evaluator),
      formatRate(row.a),
      formatRate(row.b),
      formatDifference(row.difference),
      row.pairs ? `${row.verdict}\n${formatPairs(row.pairs)}` : row.verdict,
    ]);
  }
  return rows.length > 0 ? [table.toString()] : [];
}

/** The rows that have a corrected difference, with the corrected figures in place of the judge's. */
const listCorrected = (rows: Comparison["evaluators"]): Comparison["evaluators"] =>
  rows.flatMap(({ a, b, correctedDifference: difference, correctedVerdict: verdict, ...row }) => {
    if (!a?.correctedRate || !b?.correctedRate || !difference || !verdict) return [];
    return {
      ...row,
      a: { ...a, successRate: a.correctedRate },
      b: { ...b, successRate: b.correctedRate },
      difference,
      verdict,
    };
  });

function formatComparison(comparison: Comparison): string {
  const { evaluators, checks, notes } = comparison;
  const tables = [
    ...formatTable("Success rate", evaluators, comparison),
    ...formatTable("Corrected by people", listCorrected(evaluators), comparison),
    ...formatTable("Free check", checks, comparison),
  ];
  const intervals =
    comparison.pairBy === undefined
      ? "The 95% intervals stay valid however often you compare."
      : `A difference is the mean over the tasks, paired by ${comparison.pairBy}. Its 95% interval is for one look.`;
  const mayPair =
    comparison.pairBy === undefined && evaluators.some((row) => row.difference && row.verdict === "cannot tell yet");
  const legend = `n is the effective sample size. ${intervals}`;
  return [
    ...(tables.length > 0 ? [...tables, legend] : []),
    ...(mayPair ? ["If both sides ran the same tasks, --pair-by decides with far fewer."] : []),
    ...formatPerformanceTable(comparison.a, comparison.b, comparison.performance),
    ...[...evaluators, ...checks].flatMap(({ evaluator, note }) => (note ? sanitize(`${evaluator}: ${note}`) : [])),
    ...notes.map(sanitize),
  ].join("\n");
}
