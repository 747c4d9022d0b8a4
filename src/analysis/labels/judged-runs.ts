// Finds the runs that `review` draws from and `calibrate` grades, and reads their picks without the conversations.
import pLimit from "p-limit";
import type { Item, Outcome, Summary } from "../../model/results.ts";
import { itemKey, pickIdentity } from "../../results/items.ts";
import {
  hasRuns,
  latestSummaries,
  listAgents,
  type Period,
  readRuns,
  skipUnreadable,
  streamItems,
  summaryWindow,
} from "../../results/repository.ts";
import type { Frame } from "../../sampling/priority.ts";
import { isScored } from "../../stats/rate.ts";
import type { Store } from "../../storage/store.ts";
import { compareText, mapValues } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { suggestion } from "../../util/suggest.ts";
import { DAY } from "../../util/time.ts";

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

/**
 * Reads the summaries of the period or, if it has neither end, of the agent's last week of results. What cannot be read
 * is added to `problems`.
 */
export async function readPeriod(
  results: Store,
  agent: string,
  period: Period,
  problems: string[],
): Promise<Summary[]> {
  const read = (some: Period) => readRuns(results, agent, some, ({ message }) => problems.push(message));
  if ((period.from ?? period.to) !== undefined) return read(period);
  const latest = await skipUnreadable(latestSummaries.read(results, agent), []);
  if (latest) return read({ from: summaryWindow(latest).to - WEEK });
  const runs = await read({});
  // A stray span can put a window's end in the future.
  const end = runs.reduce(
    (newest, run) => Math.max(newest, Math.min(summaryWindow(run).to, Date.parse(run.finishedAt))),
    0,
  );
  return runs.filter((run) => summaryWindow(run).to > end - WEEK);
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

export interface JudgedPick extends Pick<Item, "weight" | "version" | "erased"> {
  key: string;
  identity: string;
  outcomes: Record<string, Outcome>;
}

export interface JudgedRun {
  summary: Summary;
  picks: JudgedPick[];
}

/** A run that cannot be read is added to `problems`. `onItem` sees each whole item, and can keep more of it. */
export async function readJudgedRuns(
  results: Store,
  summaries: Summary[],
  problems: string[],
  onItem?: (item: Item, summary: Summary) => void,
): Promise<JudgedRun[]> {
  async function read(summary: Summary): Promise<JudgedRun> {
    const picks: JudgedPick[] = [];
    for await (const item of streamItems(results, summary)) {
      onItem?.(item, summary);
      const outcomes = mapValues(item.results ?? {}, ({ outcome }) => outcome);
      picks.push({
        key: itemKey(item),
        identity: pickIdentity(item),
        weight: item.weight,
        version: item.version,
        erased: item.erased,
        outcomes,
      });
    }
    return { summary, picks };
  }
  const runs = await pLimit(CONCURRENT_READS).map(summaries, (summary) => skipUnreadable(read(summary), problems));
  return runs.filter((run) => run !== undefined);
}

const isAdhoc = ({ summary }: JudgedRun): boolean => summary.kind === "adhoc";

/** Whether its picks are those of a live or backfilled window, as first judged or as judged again. */
const isMonitored = ({ summary: { kind, rejudgeOf } }: JudgedRun): boolean =>
  rejudgeOf === undefined ? kind !== "adhoc" : !rejudgeOf.startsWith("adhoc-");

/** Other adhoc runs than those of `rejudge` count only if there is nothing else. */
function listEligible(runs: JudgedRun[], evaluator: string): JudgedRun[] {
  const scored = runs.filter(({ summary }) => hasScores(summary, evaluator));
  return scored.some(isMonitored) ? scored.filter(isMonitored) : scored;
}

export const byFinish = (a: JudgedRun, b: JudgedRun): number => compareText(a.summary.finishedAt, b.summary.finishedAt);

/** Whether the evaluator last judged turns or whole conversations. */
export const findNewestUnit = (runs: JudgedRun[], evaluator: string): Summary["unit"] =>
  listEligible(runs, evaluator).sort(byFinish).at(-1)?.summary.unit;

/**
 * Keeps the runs that count each trace once. Of runs that share a pick, a scheduled one counts, or else the largest, or
 * else the one that was judged first.
 */
export function selectRuns(runs: JudgedRun[], evaluator: string): JudgedRun[] {
  const seen = new Set<string>();
  return listEligible(runs, evaluator)
    .sort((a, b) => Number(isAdhoc(a)) - Number(isAdhoc(b)) || b.picks.length - a.picks.length || byFinish(a, b))
    .filter((run) => {
      if (isAdhoc(run) && run.picks.some(({ identity }) => seen.has(identity))) return false;
      for (const { identity } of run.picks) seen.add(identity);
      return true;
    });
}

/** The picks that the evaluator scored. One that enters no estimate can still grade the judge, so it gets a weight of 1. */
export const buildFrame = (runs: JudgedRun[], evaluator: string): Frame =>
  new Map(
    runs
      .flatMap(({ picks }) => picks)
      .filter(({ key, outcomes }) => key && isScored(outcomes[evaluator]))
      .map(({ key, weight }) => [key, weight || 1]),
  );
