import { type Command, InvalidArgumentError, Option } from "commander";
import {
  buildDataset,
  type Dataset,
  type ExportFilter,
  type Omission,
  type RunSource,
  storedSources,
} from "../../analysis/export/dataset.ts";
import { EXPORT_FORMATS } from "../../analysis/export/formats.ts";
import { CHECKS, OUTCOMES } from "../../model/results.ts";
import type { Period } from "../../results/repository.ts";
import { UsageError } from "../../util/errors.ts";
import { suggestion } from "../../util/suggest.ts";
import {
  repeated,
  type StoreOptions,
  storesOf,
  type TraceOptions,
  withStoreOptions,
  withTraceOptions,
} from "../options.ts";
import { sampleWindows } from "../sample-windows.ts";
import { saveTo } from "../save.ts";
import type { Terminal } from "../terminal.ts";
import { timeOption } from "../time-option.ts";

interface ExportOptions extends StoreOptions, TraceOptions, ExportFilter, Period {
  file?: string;
  live?: boolean;
}

const MAX_LIMIT = 10_000;

const OMISSIONS: Record<Omission, string> = {
  filtered: "outside the filter",
  unjudged: "that no judge saw (to go by a free check, name it with --evaluator)",
  no_text: "stored without their text",
  repeated: "repeating another",
  untrainable: "with a tool call and result that do not pair, or no closing answer",
  over_limit: "over the limit",
};

function parseLimit(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MAX_LIMIT) return Number(text);
  throw new InvalidArgumentError(`Allowed: a whole number from 1 to ${MAX_LIMIT}.`);
}

async function fromTraces(terminal: Terminal, options: ExportOptions): Promise<RunSource[]> {
  if ((options.from ?? options.to) !== undefined) throw new UsageError("--from and --to apply to stored results only.");
  if (options.outcome && !options.evaluator) {
    throw new UsageError(
      `No judge sees traces that are exported directly, so --outcome needs --evaluator with a free check: ${CHECKS.join(", ")}.`,
    );
  }
  // A filter comes after the sample, so the sample must be large for enough to be left.
  const budget = options.outcome ? MAX_LIMIT : options.limit;
  const overrides = { randomShare: options.randomShare ?? "0", maxTraces: options.maxTraces ?? budget?.toString() };
  const sources: RunSource[] = [];
  for await (const { summary, picks } of sampleWindows(terminal, { ...options, ...overrides })) {
    if (summary.status === "failed") terminal.fail();
    if (picks.length === 0) for (const note of summary.notes) terminal.say(`${summary.agent}: ${note}`);
    sources.push({ summary, items: () => Promise.resolve(picks) });
  }
  return sources;
}

function fromResults(terminal: Terminal, options: ExportOptions): Promise<RunSource[]> {
  if ((options.maxTraces ?? options.randomShare ?? options.maxPool ?? options.mode) !== undefined) {
    throw new UsageError("Sampling options need --traces or --live. To take fewer stored picks, use --limit.");
  }
  if ((options.from ?? -Infinity) >= (options.to ?? Infinity)) throw new UsageError("--from must be before --to.");
  return storedSources(storesOf(terminal, options).results, options.agent, options);
}

function refuseUnknownEvaluators(names: string[], sources: RunSource[]): void {
  const known = [...new Set([...sources.flatMap(({ summary }) => Object.keys(summary.evaluators)), ...CHECKS])];
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined || sources.length === 0) return;
  throw new UsageError(`--evaluator is "${unknown}".${suggestion(unknown, known)} In these runs: ${known.join(", ")}.`);
}

function account({ size, failed, omitted }: Dataset, { format, outcome }: ExportOptions): string {
  const left = [...omitted].map(([omission, count]) => `${count} ${OMISSIONS[omission]}`);
  return [
    `Exported ${size} ${size === 1 ? "pick" : "picks"}.`,
    left.length > 0 && `Left out: ${left.join("; ")}.`,
    format === "chat" &&
      failed > 0 &&
      !outcome &&
      `A judge failed ${failed} of them: for fine-tuning, add --outcome passed.`,
  ]
    .filter(Boolean)
    .join(" ");
}

async function exportDataset(terminal: Terminal, options: ExportOptions): Promise<void> {
  const sources = await ((options.traces ?? options.live) ? fromTraces : fromResults)(terminal, options);
  refuseUnknownEvaluators(options.evaluator ?? [], sources);
  const dataset = await buildDataset(sources, options, (done) =>
    terminal.progress("Reading runs", done, sources.length),
  );
  if (options.file !== undefined) await saveTo(options.file, dataset.lines);
  else for await (const line of dataset.lines) terminal.print(line.slice(0, -1));
  terminal.say(account(dataset, options));
}

export function addExportCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("export")
    .description("write a diverse dataset from stored results, or straight from traces")
    .addOption(
      new Option("--format <format>", "a Foundry evaluation set, examples for rubrics, fine-tuning data, or a table")
        .choices(EXPORT_FORMATS)
        .default("eval"),
    )
    .option("--file <path>", "write here instead of to standard output")
    .option("--limit <n>", "at most this many, as unlike each other as can be", parseLimit)
    .addOption(new Option("--outcome <outcome...>", "only picks that ended so").choices(OUTCOMES))
    .option("--evaluator <name>", "go by this evaluator or free check alone (repeatable)", repeated)
    .option("--from <time>", "only windows that start at or after this time", timeOption)
    .option("--to <time>", "only windows that start before this time", timeOption)
    .addOption(new Option("--live", "sample the last window in Application Insights instead").conflicts("traces"));
  withTraceOptions(withStoreOptions(command)).action((options: ExportOptions) => exportDataset(terminal, options));
}
