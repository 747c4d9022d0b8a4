import Table from "cli-table3";
import type { Command } from "commander";
import { compareSides, type Comparison, readSides, type SideRates } from "../../analysis/compare.ts";
import type { Period } from "../../results/repository.ts";
import type { Difference } from "../../stats/difference.ts";
import { UsageError } from "../../util/errors.ts";
import { percent } from "../../util/text.ts";
import { type StoreOptions, storesOf, withStoreOptions } from "../options.ts";
import { plainText, type Terminal } from "../terminal.ts";
import { timeOption } from "../time-option.ts";

interface CompareOptions extends StoreOptions, Period {
  json?: boolean;
}

const points = (share: number): string => `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}`;

const rateText = (side: SideRates | null): string =>
  side ? `${percent(side.successRate.estimate)} (n ${Math.round(side.successRate.effectiveSize)})` : "none";

const differenceText = (difference: Difference | null): string =>
  difference ? `${points(difference.estimate)} (${points(difference.low)} to ${points(difference.high)})` : "";

function comparisonText({ a, b, evaluators, notes }: Comparison): string {
  const head = ["Success rate", a, b, "Difference in points", `${b} is`].map(plainText);
  const table = new Table({ head, style: { head: [], border: [], compact: true } });
  for (const row of evaluators) {
    table.push([
      plainText(row.evaluator),
      rateText(row.a),
      rateText(row.b),
      differenceText(row.difference),
      row.verdict,
    ]);
  }
  const legend = "n is the effective sample size. The 95% intervals stay valid however often you compare.";
  return [
    ...(evaluators.length > 0 ? [table.toString(), legend] : []),
    ...evaluators.flatMap(({ evaluator, note }) => (note ? plainText(`${evaluator}: ${note}`) : [])),
    ...notes.map(plainText),
  ].join("\n");
}

async function compare(terminal: Terminal, first: string, second: string, options: CompareOptions): Promise<void> {
  if ((options.from ?? -Infinity) >= (options.to ?? Infinity)) throw new UsageError("--from must be before --to.");
  const { results } = storesOf(terminal, options);
  terminal.progress("Reading results");
  const comparison = compareSides(...(await readSides(results, first, second, options)));
  terminal.print(options.json ? JSON.stringify(comparison) : comparisonText(comparison));
}

export function addCompareCommand(program: Command, terminal: Terminal): void {
  withStoreOptions(program.command("compare"))
    .description("say whether B is better or worse than A, from stored results")
    .argument("<A>", "an agent, or agent:version")
    .argument("<B>", "the same, to be set against A")
    .option("--from <time>", "only windows that start at or after this time", timeOption)
    .option("--to <time>", "only windows that start before this time", timeOption)
    .option("--json", "print one line of JSON instead of a table")
    .action((a: string, b: string, options: CompareOptions) => compare(terminal, a, b, options));
}
