import { stat } from "node:fs/promises";
import * as z from "zod";
import { wholeNumber } from "../config/agent.ts";
import { buildDataset, type Omission, readSources, type RunSource } from "../export/dataset.ts";
import { EXPORT_FORMATS } from "../export/formats.ts";
import type { StoredIssue } from "../model/issues.ts";
import { BUILT_IN_CHECKS, OUTCOMES, PURPOSES } from "../model/results.ts";
import { parseCases, readText } from "../replay/case-file.ts";
import { buildSuite } from "../replay/suite.ts";
import { readIssues } from "../results/issues.ts";
import { checkWhere, resolveAgents } from "../results/query.ts";
import { compareText } from "../util/collections.ts";
import { FormatError, UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import type { Context } from "./context.ts";
import { withJob } from "./job.ts";
import {
  checkPeriod,
  flag,
  listCurrentSeries,
  listOf,
  oneOf,
  parseOptions,
  periodOptions,
  text,
  traceOptions,
  whereOptions,
} from "./options.ts";
import { sampleAgent } from "./sample.ts";
import { saveFile } from "./save.ts";
import { resolveWhere } from "./where.ts";

const MAX_LIMIT = 10_000;

const exportOptions = traceOptions.extend({
  ...periodOptions,
  ...whereOptions,
  format: oneOf(EXPORT_FORMATS).default("eval"),
  /** Write the dataset to this file. Cases are added to those that it has. */
  file: text.optional(),
  /** At most this many picks, as unlike each other as can be. */
  limit: wholeNumber(1, MAX_LIMIT).optional(),
  /** Only picks with one of these outcomes. */
  outcome: listOf(oneOf(OUTCOMES)),
  /** Take the outcome from these evaluators or free checks alone. */
  evaluator: listOf(text),
  /** Only these stored runs, with their own verdicts. */
  run: listOf(text),
  /** Sample the last window in Application Insights instead of reading stored results. */
  live: flag,
});
export type ExportOptions = z.input<typeof exportOptions>;
type Options = z.output<typeof exportOptions>;

export interface ExportResult {
  /** How many picks the dataset has. */
  size: number;
  /** How many of them a judge failed. */
  failed: number;
  /** How many picks were left out, by reason. */
  omitted: Partial<Record<Omission, number>>;
  /** The stored runs that could not be read, and so were left out. */
  problems: string[];
  /** The dataset's lines, each with its line ending. They can be read once; with `file` they already have been. */
  lines: AsyncIterable<string>;
}

/** Builds a diverse dataset from stored results, or straight from traces. */
export async function exportDataset(context: Context, given: ExportOptions = {}): Promise<ExportResult> {
  const parsed = parseOptions(exportOptions, given);
  const options = { ...parsed, where: await resolveWhere(context, parsed.where) };
  const unread: string[] = [];
  const sources = await ((options.traces ?? options.live)
    ? sampleTraces(context, options)
    : findStoredRuns(context, options, unread));
  checkEvaluators(options.evaluator ?? [], sources);
  checkWhere(options.where, sources);
  const { format, file } = options;
  const onRead = (done: number) => context.progress("Reading runs", done, sources.length);
  const dataset = await (format === "case"
    ? extendSuite(context, sources, options, onRead)
    : buildDataset(sources, { ...options, format }, onRead));
  const problems = [...new Set(unread)];
  if (dataset.size === 0 && problems.length > 0) throw new FormatError(problems.join("\n"));
  if (file !== undefined) await saveFile(file, dataset.lines);
  return { ...dataset, omitted: Object.fromEntries(dataset.omitted), problems };
}

/** The lines that the file has come first and stay as they are, since people edit them. */
async function extendSuite(context: Context, sources: RunSource[], options: Options, onRead: (done: number) => void) {
  const { file = "" } = options;
  const kept = (await stat(file).catch(() => undefined))?.isFile() ? await readText(file) : "";
  const issues = new Map<string, StoredIssue[]>();
  for (const agent of new Set(options.traces ? [] : sources.map(({ summary }) => summary.agent)))
    issues.set(agent, await readIssues(context.stores().results, agent));
  const suite = await buildSuite(sources, { ...options, existing: parseCases(kept, file), issues }, onRead);
  async function* listLines(): AsyncGenerator<string> {
    if (kept) yield kept.endsWith("\n") ? kept : `${kept}\n`;
    yield* suite.lines;
  }
  return { ...suite, lines: listLines() };
}

function sampleTraces(context: Context, options: Options): Promise<RunSource[]> {
  if (options.traces && options.live) throw new UsageError("--live cannot be used with --traces.");
  if ((options.from ?? options.to ?? options.run) !== undefined)
    throw new UsageError("--run, --from and --to apply to stored results only.");
  if (options.outcome && !options.evaluator) {
    throw new UsageError(
      `No judge sees traces that are exported directly, so --outcome needs --evaluator with a free check: ${BUILT_IN_CHECKS.join(", ")}, or one of your own.`,
    );
  }
  // A filter is applied after sampling, so the sample must be large for enough picks to be left.
  const { randomShare = 0, maxTraces = (options.outcome ?? options.where) ? MAX_LIMIT : options.limit } = options;
  return withJob(context, { ...options, randomShare, maxTraces }, async (job) => {
    const sources: RunSource[] = [];
    for (const agent of job.agents) {
      const { summary, picks } = await sampleAgent(job, agent, true);
      const reasons = picks.length === 0 ? summary.notes : [];
      for (const message of reasons) context.note({ code: "no_picks", agent: agent.name, message });
      sources.push({ summary, items: () => Promise.resolve(picks) });
    }
    return sources;
  });
}

async function findStoredRuns(context: Context, options: Options, problems: string[]): Promise<RunSource[]> {
  if ((options.maxTraces ?? options.randomShare ?? options.maxPool ?? options.mode) !== undefined) {
    throw new UsageError("Sampling options need --traces or --live. To take fewer stored picks, use --limit.");
  }
  checkPeriod(options);
  const { results } = context.stores();
  const sources: RunSource[] = [];
  for (const agent of await resolveAgents(results, options.agent)) {
    const choice = { named: options.evaluator, currentSeries: listCurrentSeries(context.env, agent) };
    sources.push(...(await readSources(results, agent, { ...options, ...choice }, problems)));
  }
  const absent = options.run?.find((name) => !sources.some(({ summary }) => summary.run === name));
  if (absent !== undefined)
    throw new UsageError([`--run is "${absent}", but no such run was found.`, ...problems].join("\n"));
  // A trace is exported from the first run that holds it, so runs that give weights come before lists of ids.
  const rank = ({ isTrial, summary }: RunSource) => (isTrial ? PURPOSES.length : PURPOSES.indexOf(summary.purpose));
  return sources.sort(
    (a, b) =>
      rank(a) - rank(b) ||
      Number(!a.summary.funnel) - Number(!b.summary.funnel) ||
      compareText(b.summary.finishedAt, a.summary.finishedAt),
  );
}

function checkEvaluators(names: string[], sources: RunSource[]): void {
  const evaluators = sources.flatMap(({ summary }) => Object.keys(summary.evaluators));
  const checks = sources.flatMap(({ summary }) => Object.keys(summary.checks ?? {}));
  const known = [...new Set([...evaluators, ...BUILT_IN_CHECKS, ...checks])];
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined || sources.length === 0) return;
  throw new UsageError(`--evaluator is "${unknown}".${suggestion(unknown, known)} In these runs: ${known.join(", ")}.`);
}
