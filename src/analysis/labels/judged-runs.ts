// Finds the runs that `review` draws from and `calibrate` grades, and reads their picks without the conversations.
import pLimit from "p-limit";
import type { Item, Outcome, Summary } from "../../model/results.ts";
import { itemKey } from "../../results/items.ts";
import {
  hasRuns,
  latestSummaries,
  listAgents,
  type Period,
  readRuns,
  streamItems,
  summaryWindow,
} from "../../results/repository.ts";
import type { Frame } from "../../sampling/priority.ts";
import { isScored } from "../../stats/rate.ts";
import type { Store } from "../../storage/store.ts";
import { compareText, mapValues } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { suggestion } from "../../util/suggest.ts";
import { DAY, overlaps } from "../../util/time.ts";

const WEEK = 7 * DAY;
export const CONCURRENT_READS = 8;

/** Checks that the named agents have results. With no names, it lists all that do. */
export async function resolveAgents(results: Store, named: string[] | undefined): Promise<string[]> {
  for (const agent of named ?? []) {
    if (await hasRuns(results, agent)) continue;
    const known = await resolveAgents(results, undefined);
    throw new UsageError(`--agent is "${agent}".${suggestion(agent, known)} With results: ${known.join(", ")}.`);
  }
  const agents = named ? [...new Set(named)] : await listAgents(results);
  if (agents.length === 0) throw new UsageError("There are no stored results. Name their folder with --out.");
  return agents;
}

/** Reads the summaries of the period or, if it has neither end, of the agent's last week of results. */
export async function readPeriod(results: Store, agent: string, period: Period): Promise<Summary[]> {
  if ((period.from ?? period.to) !== undefined) return readRuns(results, agent, period);
  const latest = await latestSummaries.read(results, agent);
  const runs = await readRuns(results, agent, { from: latest && summaryWindow(latest).to - WEEK });
  const end = runs.reduce((newest, run) => Math.max(newest, summaryWindow(run).to), 0);
  return latest ? runs : runs.filter((run) => summaryWindow(run).to > end - WEEK);
}

export const hasScores = (summary: Summary, evaluator: string): boolean =>
  (summary.evaluators[evaluator]?.scored ?? 0) > 0;

export const listScoredEvaluators = (summaries: Summary[]): string[] =>
  [...new Set(summaries.flatMap((run) => Object.keys(run.evaluators).filter((name) => hasScores(run, name))))].sort(
    compareText,
  );

export function requireEvaluator(evaluator: string, known: string[]): void {
  if (known.includes(evaluator)) return;
  const choice = known.length > 0 ? `With verdicts in this range: ${known.join(", ")}.` : "This range has no verdicts.";
  throw new UsageError(`--evaluator is "${evaluator}".${suggestion(evaluator, known)} ${choice}`);
}

const mayShareTraces = (a: Summary, b: Summary): boolean =>
  overlaps(summaryWindow(a), summaryWindow(b)) &&
  a.versions.some(({ version }) => b.versions.some((other) => other.version === version));

/**
 * Keeps the runs that count each trace once. Adhoc runs count only if there are no others. Of those that may hold the
 * same traces the largest counts, and then the first, so that a run is preferred to one that judged its picks again.
 */
export function selectRuns(summaries: Summary[], evaluator: string): Summary[] {
  const scored = summaries.filter((summary) => hasScores(summary, evaluator));
  const scheduled = scored.filter(({ kind }) => kind !== "adhoc");
  if (scheduled.length > 0) return scheduled;
  const countPicks = ({ evaluators }: Summary): number => {
    const { scored: verdicts, errored, skipped, missing } = evaluators[evaluator]!;
    return verdicts + errored + skipped + missing;
  };
  const kept: Summary[] = [];
  for (const run of scored.sort((a, b) => countPicks(b) - countPicks(a) || compareText(a.finishedAt, b.finishedAt))) {
    if (!kept.some((other) => mayShareTraces(run, other))) kept.push(run);
  }
  return kept;
}

export interface JudgedPick extends Pick<Item, "weight" | "version"> {
  key: string;
  outcomes: Record<string, Outcome>;
}

export interface JudgedRun {
  summary: Summary;
  picks: JudgedPick[];
}

/** `onItem` sees each whole item as it passes, and can keep what else its caller needs. */
export const readJudgedRuns = (
  results: Store,
  summaries: Summary[],
  onItem?: (item: Item, summary: Summary) => void,
): Promise<JudgedRun[]> =>
  pLimit(CONCURRENT_READS).map(summaries, async (summary) => {
    const picks: JudgedPick[] = [];
    for await (const item of streamItems(results, summary)) {
      onItem?.(item, summary);
      const outcomes = mapValues(item.results ?? {}, ({ outcome }) => outcome);
      picks.push({ key: itemKey(item), weight: item.weight, version: item.version, outcomes });
    }
    return { summary, picks };
  });

/** The picks that the evaluator scored. One that enters no estimate can still grade the judge, so it gets a weight of 1. */
export const buildFrame = (runs: JudgedRun[], evaluator: string): Frame =>
  new Map(
    runs
      .flatMap(({ picks }) => picks)
      .filter(({ key, outcomes }) => key && isScored(outcomes[evaluator]))
      .map(({ key, weight }) => [key, weight || 1]),
  );
