// Finds the stored runs that the gate decides on. What it cannot read is passed on, so that no gate passes for that.
import type { EvaluatorSummary, Summary } from "../model/results.ts";
import { pickIdentity } from "../results/items.ts";
import {
  adhocRollups,
  type Damage,
  findLatest,
  findRun,
  latestSummaries,
  listAgents,
  readItems,
  readRuns,
  requestedRuns,
  skipUnreadable,
  statuses,
} from "../results/repository.ts";
import { abridgeItem } from "../results/rollups/examples.ts";
import { correctForClustering } from "../stats/clustering.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { DAY, HOUR } from "../util/time.ts";

export const DEFAULT_MAX_AGE = 6 * HOUR;
/** How far back a floor that was set after the runs is tested. */
const FLOOR_LOOKBACK = 7 * DAY;

/** The newest of what is stored about one agent. */
export interface Current {
  latest?: Summary;
  adhoc?: Summary;
  /** Older adhoc runs, newest first. */
  earlierAdhoc?: Summary[];
  /** When `run` was last asked for a run, if that run has no result. */
  unfinished?: { run: string; at: string };
  /** What went wrong in the last tick. */
  problem?: string | null;
  /** Runs that could not be read, and that may be newer than `latest` or `adhoc`. */
  damage?: Damage[];
}

async function readCurrent(results: Store, agent: string): Promise<Current> {
  const [stored, status, rollup] = await Promise.all([
    skipUnreadable(latestSummaries.read(results, agent), []),
    skipUnreadable(statuses.read(results, agent), []),
    adhocRollups.read(results, agent).catch(() => null),
  ]);
  const damage: Damage[] = [];
  const onDamage = (one: Damage): void => void damage.push(one);
  const latest = stored ?? (await findLatest(results, agent, (one) => !one.adhoc && onDamage(one)));
  // A store with scheduled runs may hold a year of them, so its rollup is read. A CI folder is small enough to scan.
  const runs =
    latest && rollup !== null
      ? (rollup?.runs.map((run) => run.summary) ?? [])
      : await readRuns(results, agent, {}, (one) => one.adhoc && onDamage(one));
  const own = runs.filter(({ kind, rejudgeOf }) => kind === "adhoc" && rejudgeOf === undefined);
  return { latest, ...(await orderAdhocRuns(results, agent, own, onDamage)), problem: status?.problem, damage };
}

/** A run that a repeated command reused counts as finished at the time of that command. */
async function orderAdhocRuns(results: Store, agent: string, stored: Summary[], onDamage: (damage: Damage) => void) {
  const unread: string[] = [];
  const requests = (await skipUnreadable(requestedRuns.read(results, agent), unread))?.runs ?? [];
  const runs = new Map(stored.map((summary) => [summary.run, summary]));
  for (const { run, at } of requests.toReversed()) {
    const summary = runs.get(run) ?? (await skipUnreadable(findRun(results, agent, run), unread));
    // Of runs with the same time, the one that was set last counts as the newest.
    runs.delete(run);
    if (summary) runs.set(run, { ...summary, finishedAt: at > summary.finishedAt ? at : summary.finishedAt });
  }
  for (const message of unread) onDamage({ message, adhoc: true, rejudge: false });
  const [adhoc, ...earlierAdhoc] = [...runs.values()].sort((a, b) => compareText(a.finishedAt, b.finishedAt)).reverse();
  const [last] = requests;
  const isOpen = last && !runs.has(last.run) && unread.length === 0 && last.at >= (adhoc?.finishedAt ?? "");
  return { adhoc, earlierAdhoc, unfinished: isOpen ? last : undefined };
}

/** Takes the agents that have a status, a latest run or an adhoc run, and those in `named`. */
export async function currentResults(results: Store, named: string[], now: number): Promise<Map<string, Current>> {
  const listings = [latestSummaries, statuses, adhocRollups, requestedRuns].map((folder) => folder.listAgents(results));
  const [scheduled = [], ...others] = await Promise.all(listings);
  const names = [...named, ...scheduled, ...others.flat(), ...(scheduled.length > 0 ? [] : await listAgents(results))];
  const agents = new Map<string, Current>();
  for (const agent of new Set(names)) {
    const current = await readCurrent(results, agent);
    const { latest, adhoc, problem, damage, unfinished } = current;
    // A request outlives its run's retention, so an old one must not keep an agent in the gate for good.
    const isAwaited = unfinished && now - Date.parse(unfinished.at) <= DEFAULT_MAX_AGE;
    if (latest || adhoc || isAwaited || problem !== undefined || damage?.length) agents.set(agent, current);
  }
  return agents;
}

/** Gives the newest rates the correction for turns that fail together, which the first release did not store. */
export async function correctNewestRates(results: Store, runs: Summary[]): Promise<Summary[]> {
  const newest = runs.findLast(({ evaluators }) => Object.values(evaluators).some(({ successRate }) => successRate));
  // Only a summary of the first release has no check scores. If its items are lost, its narrower interval stands.
  const items = newest && !newest.checkScores && (await skipUnreadable(readItems(results, newest, abridgeItem), []));
  return items ? runs.map((run) => (run === newest ? correctForClustering(run, items) : run)) : runs;
}

/** The live and backfilled runs of the week that ends with `latest`, oldest first. */
export async function readLastWeek(results: Store, latest: Summary, onDamage: (damage: Damage) => void) {
  const to = Date.parse(latest.window.from);
  const week = { from: to - FLOOR_LOOKBACK, to };
  const earlier = await readRuns(results, latest.agent, week, (one) => !one.adhoc && onDamage(one));
  return [...earlier.filter(({ kind }) => kind !== "adhoc"), latest];
}

/**
 * Trying other evaluators on the same traces must not hide what an earlier run found. Returns the newest run, and those
 * of the earlier ones that share a pick with it and have a series that no newer one has. Where the settings give
 * `currentSeries`, only those count.
 */
export async function addRunsOnSameTraces(
  results: Store,
  newest: Summary,
  earlier: Summary[],
  currentSeries: string[],
): Promise<Summary[]> {
  const readPicks = (run: Summary) => readItems(results, run, pickIdentity);
  const runs = [newest];
  for (const run of earlier) {
    // A list of ids has no rate, so it cannot replace a sample.
    const newer = runs.filter(({ funnel }) => funnel || !run.funnel);
    const isReplaced = ([name, { series }]: [string, EvaluatorSummary]) =>
      (currentSeries.length > 0 && !currentSeries.includes(series)) ||
      newer.some(({ evaluators }) => evaluators[name]?.series === series);
    if (Object.entries(run.evaluators).every(isReplaced)) continue;
    const picks = new Set(await readPicks(newest));
    if ((await readPicks(run)).some((pick) => picks.has(pick))) runs.push(run);
  }
  return runs;
}
