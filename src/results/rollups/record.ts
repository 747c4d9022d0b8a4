// Adds runs to the rollups, and rebuilds the rollups from the stored runs.
import pLimit from "p-limit";
import { isWindowRun, type Item, type Summary } from "../../model/results.ts";
import type { Store } from "../../storage/store.ts";
import { compareText, groupBy, sumBy } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import { isDamaged } from "../../util/errors.ts";
import type { Progress } from "../../util/log.ts";
import { DAY, utcDate } from "../../util/time.ts";
import { dropText, itemKey, listFailedNames } from "../items.ts";
import { buildIndex, indexRun } from "../pick-index.ts";
import {
  adhocRollups,
  historyRollups,
  listAgents,
  listSummaryKeysByDay,
  readDay,
  readDayRollup,
  readRuns,
  rebuildLatest,
  removeDamagedRollups,
  readItems,
  readSummaryAt,
  removeRollups,
  skipUnreadable,
  updateDayRollup,
} from "../repository.ts";
import { toRun } from "../run.ts";
import type { Day, Failure } from "./schema.ts";
import { listWindows, poolTallies, tallyRun } from "./tally.ts";

const HISTORY_DAYS = 90;
/** The limit is for each evaluator and check, so that common failures never displace a rare safety failure. */
const FAILURES_PER_DAY = 15;
const ADHOC_RUNS = 3;

export interface StoredRun {
  summary: Summary;
  items: Item[];
}

/** The later of two summaries of one run wins. At the same instant, the one that was not skipped wins. */
export const getRevision = (summary: Summary): number =>
  Date.parse(summary.finishedAt) + (summary.status === "skipped" ? 0 : 1);

const listFailures = ({ summary, items }: StoredRun): Failure[] =>
  items.flatMap((item) => {
    const [failed, at] = [listFailedNames(item), Date.parse(item.startedAt ?? summary.window.from)];
    return failed.length > 0 ? { run: summary.run, id: itemKey(item), at, weight: item.weight, failed } : [];
  });

/** Draws up to `size` failures under each name, by weight. What is kept does not depend on the order in which runs arrive. */
export function keepFailures(failures: Failure[], size: number): Failure[] {
  const drawUniform = ({ run, id }: Failure) => (Number.parseInt(digest([run, id], 12), 16) + 1) / 2 ** 48;
  const taken = new Map<string, number>();
  const take = (name: string): boolean => taken.set(name, (taken.get(name) ?? 0) + 1).get(name)! <= size;
  return failures
    .map((failure) => ({ failure, priority: (failure.weight ?? 1) / drawUniform(failure) }))
    .sort((a, b) => b.priority - a.priority)
    .map(({ failure }) => failure)
    .filter(({ failed }) => failed.map(take).includes(true));
}

const listEntries = ({ runs, adopted = [] }: Day) => [...runs, ...adopted];

function addRuns(day: Day, runs: StoredRun[]): Day | undefined {
  const known = new Map(listEntries(day).map(({ run, revision }) => [run, revision]));
  const changed = runs.filter(({ summary }) => getRevision(summary) > (known.get(summary.run) ?? -Infinity));
  if (changed.length === 0) return undefined;
  const isUnchanged = ({ run }: { run: string }) => !changed.some(({ summary }) => summary.run === run);
  const toEntry = ({ summary, items }: StoredRun) => ({
    run: summary.run,
    revision: getRevision(summary),
    tally: tallyRun(toRun(summary, items)),
  });
  const updated = changed.filter(({ summary }) => isWindowRun(summary));
  const entries = updated.map((one) => ({ ...toEntry(one), brokenExamples: one.summary.brokenExamples }));
  const adopted = [
    ...(day.adopted ?? []).filter(isUnchanged),
    ...changed.flatMap((one) => (one.summary.rejudgeOf ? { ...toEntry(one), rejudgeOf: one.summary.rejudgeOf } : [])),
  ].sort((a, b) => a.revision - b.revision || compareText(a.run, b.run));
  return {
    ...day,
    ...(adopted.length > 0 && { adopted }),
    runs: [...day.runs.filter(isUnchanged), ...entries].sort(
      (a, b) => a.tally.from - b.tally.from || compareText(a.run, b.run),
    ),
    failures: keepFailures([...day.failures.filter(isUnchanged), ...updated.flatMap(listFailures)], FAILURES_PER_DAY),
  };
}

async function recordDay(results: Store, agent: string, date: string, runs: StoredRun[]): Promise<void> {
  const empty: Day = { format: 2, agent, runs: [], failures: [] };
  const day = (await updateDayRollup(results, agent, date, (stored) => addRuns(stored ?? empty, runs)))!;
  // An adopted run can come before its window only while the rollups are being rebuilt.
  if (day.runs.length === 0) return;
  // The revision grows with every change to the day, so a slow writer cannot put an older tally back.
  const revision = sumBy(listEntries(day), (run) => run.revision);
  const tally = poolTallies(listWindows(day).map((run) => run.tally));
  // This runs even if the day already had the run, because the process may have died between the two writes.
  await historyRollups.update(results, agent, (history) => {
    const stored = history?.days ?? [];
    if (stored.some((entry) => entry.date === date && entry.revision >= revision)) return undefined;
    const days = [...stored.filter((entry) => entry.date !== date), { date, revision, tally }];
    days.sort((a, b) => compareText(a.date, b.date));
    const oldest = utcDate(Date.parse(days.at(-1)!.date) - (HISTORY_DAYS - 1) * DAY);
    const kept = days.filter((entry) => entry.date >= oldest);
    return { ...history, format: 2, agent, days: kept } as const;
  });
}

async function recordAdhoc(results: Store, summary: Summary): Promise<void> {
  const { agent, run, purpose } = summary;
  const entry = { run, from: Date.parse(summary.window.from), revision: getRevision(summary), purpose };
  await adhocRollups.update(results, agent, (adhoc) => {
    if (adhoc?.runs.some((known) => known.run === run && known.revision >= entry.revision)) return undefined;
    const runs = [entry, ...(adhoc?.runs.filter((other) => other.run !== run) ?? [])];
    runs.sort((a, b) => b.revision - a.revision || compareText(a.run, b.run));
    // One `rejudge` can store hundreds of trials, which must not push out the suites.
    const kept = [...groupBy(runs, (one) => one.purpose).values()].flatMap((same) => same.slice(0, ADHOC_RUNS));
    return { ...adhoc, format: 2, agent, runs: runs.filter((one) => kept.includes(one)) } as const;
  });
}

/** Makes one write for all the runs of an agent and date. */
export async function recordRuns(results: Store, runs: StoredRun[]): Promise<void> {
  for (const { summary } of runs) if (summary.purpose !== "monitoring") await recordAdhoc(results, summary);
  const getDate = ({ summary }: StoredRun) => utcDate(Date.parse(summary.window.from));
  const scheduled = runs.filter(({ summary }) => summary.purpose === "monitoring");
  for (const [agent, agentRuns] of groupBy(scheduled, ({ summary }) => summary.agent)) {
    for (const [date, dayRuns] of groupBy(agentRuns, getDate)) await recordDay(results, agent, date, dayRuns);
  }
}

const CONCURRENT_READS = 8;

async function recordStoredRuns(results: Store, summaries: Summary[], problems: string[] = []): Promise<void> {
  const runs = await pLimit(CONCURRENT_READS).map(summaries, async (summary) => {
    const items = await skipUnreadable(readItems(results, summary, dropText), problems);
    return items ? [{ summary, items }] : [];
  });
  await recordRuns(results, runs.flat());
}

/** Derives the damaged rollups again, each from as little as it can be. */
async function repairRollups(results: Store, { agent, window }: Summary): Promise<void> {
  const from = Date.parse(window.from);
  const removed = await removeDamagedRollups(results, agent, utcDate(from));
  if (removed.day) await recordStoredRuns(results, await readDay(results, agent, from, () => {}));
  if (!removed.history && !removed.adhoc) return;
  const runs = await readRuns(results, agent, {}, () => {});
  for (const run of removed.adhoc ? runs : []) if (run.purpose !== "monitoring") await recordAdhoc(results, run);
  const dates = new Set(runs.map((run) => utcDate(Date.parse(run.window.from))));
  for (const date of removed.history ? [...dates].sort(compareText).slice(-HISTORY_DAYS) : []) {
    if (await skipUnreadable(readDayRollup(results, agent, date), [])) await recordDay(results, agent, date, []);
  }
}

/** Adds stored runs to what the report reads. Safe to repeat, and to call from several workers at once. */
export async function recordInRollups(results: Store, runs: StoredRun[]): Promise<void> {
  for (const { summary, items } of runs) await indexRun(results, summary, items);
  await recordRuns(results, runs).catch(async (error: unknown) => {
    if (!isDamaged(error)) throw error;
    for (const { summary } of runs) await repairRollups(results, summary);
    await recordRuns(results, runs);
  });
}

/**
 * Rebuilds `latest/` and the rollups, and returns a message for each run that could not be read. The job may keep
 * running meanwhile: a run that it stores is either listed here or recorded afterwards.
 */
export async function rebuildRollups(results: Store, progress: Progress): Promise<string[]> {
  await removeRollups(results);
  const problems: string[] = [];
  const days = await listSummaryKeysByDay(results);
  const total = sumBy(days, (keys) => keys.length);
  let done = 0;
  for (const keys of days) {
    const summaries = await pLimit(CONCURRENT_READS).map(keys, (key) =>
      readSummaryAt(results, key, ({ message }) => problems.push(message)),
    );
    await recordStoredRuns(
      results,
      summaries.filter((summary) => summary !== undefined),
      problems,
    );
    progress("Reading runs", (done += keys.length), total);
  }
  for (const agent of await listAgents(results)) {
    await rebuildLatest(results, agent);
    await buildIndex(results, agent);
  }
  return problems;
}
