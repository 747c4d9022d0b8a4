import { access } from "node:fs/promises";
import { dirname, extname, resolve } from "node:path";
import * as z from "zod";
import { requireEvaluator } from "../labels/calibrate.ts";
import { drawReview, formatReview, type ReviewDraw } from "../labels/review.ts";
import { wholeNumber } from "../config/agent.ts";
import { withoutPrefix } from "../config/built-in-evaluators.ts";
import type { EvaluatorSetting } from "../config/evaluator-schema.ts";
import { foundryName, isBuiltIn } from "../config/evaluators.ts";
import { CONVERSATION_CRITERIA, CRITERIA } from "../judges/chat/criteria.ts";
import type { Review } from "../model/labels.ts";
import type { Summary } from "../model/results.ts";
import type { ReviewPage } from "../report/model.ts";
import { renderReviewPage, toReviewPage } from "../report/review-page.ts";
import { dropText } from "../results/items.ts";
import { checkWhere, readResults, resolveAgents, selectRuns, selectSeries } from "../results/query.ts";
import { labelFiles, type Period } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { listValues, type Where } from "../results/where.ts";
import type { Store } from "../storage/store.ts";
import { mapValues } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { readLabelFile } from "./label.ts";
import { checkPeriod, flag, listCurrentSeries, loadSettings, parseOptions, periodOptions, text } from "./options.ts";
import { saveFile } from "./save.ts";

const MAX_COUNT = 10_000;
const FORMATS: Record<string, "csv" | "jsonl" | "html"> = {
  ".csv": "csv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".html": "html",
};
const findFormat = (file: string) => FORMATS[extname(file).toLowerCase()];
const FILE = { error: "a file whose name ends in .csv, .jsonl or .html" };

const reviewOptions = z.object({
  ...periodOptions,
  /** These two can be left out where there is only one. */
  agent: text.optional(),
  evaluator: text.optional(),
  /** How many picks to write. */
  count: wholeNumber(1, MAX_COUNT).default(100),
  /** Write the picks to this file, in the form that its extension names. */
  file: z.string(FILE).refine(findFormat, FILE),
  /** Draw nothing, and write the picks that earlier reviews left without a label. */
  pending: flag,
});
export type ReviewOptions = z.input<typeof reviewOptions>;

export interface ReviewResult extends ReviewDraw {
  agent: string;
  evaluator: string;
  /** What the judge is asked, if today's settings tell. People should answer the same question. */
  criteria: string | undefined;
  path: string;
  /** The stored runs that could not be read, and so were left out. */
  problems: string[];
}

function chooseOnly(option: string, known: string[]): string {
  if (known.length === 1) return known[0]!;
  if (known.length === 0) throw new UsageError("There are no judged picks in this range.");
  throw new UsageError(`${option} is not set; it must be one of ${known.join(", ")}.`);
}

/** Reviewing needs only stored results, so settings that are absent or wrong cost no more than this text. */
function findCriteria({ env }: Context, agent: string, evaluator: string, unit: Summary["unit"]): string | undefined {
  let setting: EvaluatorSetting | undefined;
  try {
    setting = loadSettings(env, { agent: [agent] }).agents[0]?.evaluators.find(({ name }) => name === evaluator);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
  }
  if (setting?.type === "rubric") return setting.criteria;
  const name = !setting ? evaluator : isBuiltIn(setting) ? withoutPrefix(foundryName(setting)) : "";
  const criteria = unit === "conversation" ? CONVERSATION_CRITERIA : CRITERIA;
  const builtIn = Object.hasOwn(criteria, name) && criteria[name];
  return builtIn ? `${builtIn.question}\nPass: ${builtIn.pass}\nFail: ${builtIn.fail}` : undefined;
}

/** Runs before the draw is recorded, so that a mistaken path costs neither picks nor someone's work. */
async function checkDestination(results: Store, file: string): Promise<void> {
  await access(dirname(file)).catch((cause: unknown) => {
    throw new UsageError(`Could not write ${file}: its folder does not exist.`, { cause });
  });
  const rows = (await readLabelFile(file).catch(() => undefined))?.rows.filter(({ label }) => label) ?? [];
  if (rows.length === 0) return;
  const stored = (await labelFiles.readAll(results)).flatMap(({ labels }) => labels);
  const known = new Set(stored.map(({ traceId, evaluator, label }) => `${traceId} ${evaluator} ${label}`));
  if (rows.every(({ traceId, evaluator, label }) => known.has(`${traceId} ${evaluator} ${label}`))) return;
  throw new UsageError(
    `${file} holds labels that are not stored. Run \`spotcheck label\` on it, or name another file.`,
  );
}

/** Gives the runs to draw from, for each evaluator that has verdicts in the period. */
async function readJudged({ env }: Context, results: Store, scope: Period & { agent: string }, named?: string) {
  const { agent, from, to } = scope;
  const { runs, problems } = await readResults(results, { agent, from, to, lastWeekByDefault: true, picks: dropText });
  const choice = { named: named === undefined ? [] : [named], currentSeries: listCurrentSeries(env, agent) };
  const judged = new Map<string, Run[]>();
  for (const series of selectSeries(runs, choice)) {
    const { source, name, passed, failed } = series[0]!;
    if (source !== "evaluator" || passed + failed === 0) continue;
    // A label is about the conversation and not about the judge, so the picks of every series of one unit can be drawn.
    const candidates = series.flatMap((one) => one.runs);
    judged.set(name, selectRuns(candidates.filter(({ summary }) => summary.unit === candidates[0]!.summary.unit)));
  }
  return { judged, problems };
}

/** Draws judged picks by a known chance, and writes them for people to label. */
export async function review(context: Context, given: ReviewOptions): Promise<ReviewResult> {
  const options = parseOptions(reviewOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  await checkDestination(results, options.file);
  context.progress("Reading results");
  const named = options.agent === undefined ? undefined : [options.agent];
  const agent = chooseOnly("--agent", await resolveAgents(results, named));
  const { judged, problems } = await readJudged(context, results, { ...options, agent }, options.evaluator);
  const evaluators = [...judged.keys()].sort();
  const evaluator = options.evaluator ?? chooseOnly("--evaluator", evaluators);
  requireEvaluator(evaluator, evaluators);

  const runs = judged.get(evaluator)!;
  const { unit } = runs[0]!.summary;
  const subject = { agent, evaluator, criteria: findCriteria(context, agent, evaluator, unit) };
  const request = { ...options, agent, unit, runs: new Map([[evaluator, runs]]) };
  const draw = await drawReview(results, request, context.now());
  const format = findFormat(options.file)!;
  const lines =
    format === "html"
      ? [renderReviewPage(toReviewPage({ agent, unit, questions: [subject] }, draw))]
      : formatReview(format, subject, draw.picks);
  await saveFile(options.file, lines);
  return { ...subject, path: resolve(options.file), ...draw, problems };
}

interface OpenReview extends Period {
  agent: string;
  where?: Where | undefined;
  count: number;
  author: string;
  /** Draw new picks, and do not only take those that wait for a label. */
  isDraw: boolean;
}

/** The picks for a person to label in the app, on all evaluators at once. `abridged` need not hold their text. */
export async function openReview(context: Context, abridged: Store, options: OpenReview): Promise<ReviewPage> {
  const { agent, isDraw } = options;
  const { judged } = await readJudged(context, abridged, options);
  const unit = [...judged.values()][0]?.[0]?.summary.unit;
  const runs = new Map([...judged].filter(([, own]) => own[0]!.summary.unit === unit));
  const where = options.where && spellSlice(options.where, [...runs.values()].flat());
  const request = { ...options, unit, runs, where, pending: !isDraw };
  const draw = await drawReview(context.stores().results, request, context.now());
  const questions = [...runs.keys()].map((evaluator) => ({
    evaluator,
    criteria: findCriteria(context, agent, evaluator, unit),
  }));
  return toReviewPage({ agent, unit, questions }, draw);
}

/** A review stores its slice, so it keeps only values that picks have. A personal one is then stored as its hash. */
function spellSlice(where: Where, runs: Run[]): Review["where"] {
  if (where.has("issue")) throw new UsageError("A review is blind, so it cannot be drawn from an issue's failures.");
  checkWhere(where, runs);
  const picks = runs.flatMap((run) => run.picks);
  return mapValues(Object.fromEntries(where), (values, name) => {
    const stored = new Set(picks.flatMap((pick) => listValues(pick, name)));
    return values
      .flatMap((value) => [value, where.hashes?.get(value) ?? value])
      .filter((value) => stored.delete(value));
  });
}
