import pLimit from "p-limit";
import type { Item, Summary } from "../../model/results.ts";
import type { Store } from "../../storage/store.ts";
import { compareText, groupBy, sumBy } from "../../util/collections.ts";
import type { Progress } from "../../util/log.ts";
import { DAY, utcDate } from "../../util/time.ts";
import {
  adhocRollups,
  historyRollups,
  listSummaryKeysByDay,
  readItems,
  readSummaryAt,
  removeRollups,
  skipUnreadable,
  updateDayRollup,
} from "../repository.ts";
import { failedBy, keepFailures, KEPT_PER_ADHOC_RUN, KEPT_PER_DAY, toExample } from "./examples.ts";
import type { Day } from "./schema.ts";
import { poolTallies, tallyOf } from "./tally.ts";

const HISTORY_DAYS = 90;
export const SAMPLE_SIZE = 100;
const ADHOC_RUNS = 3;

export interface Run {
  summary: Summary;
  items: Item[];
}

/** Of two summaries of one run the later counts, and at the same instant the one that was not skipped. */
const revisionOf = (summary: Summary): number =>
  Date.parse(summary.finishedAt) + (summary.status === "skipped" ? 0 : 1);

const failuresOf = ({ summary, items }: Run) =>
  items.filter((item) => failedBy(item).length > 0).map((item) => toExample(summary, item));

function withRuns(day: Day, runs: Run[]): Day | undefined {
  const known = new Map(day.runs.map(({ run, revision }) => [run, revision]));
  const news = runs.filter(({ summary }) => revisionOf(summary) > (known.get(summary.run) ?? -Infinity));
  if (news.length === 0) return undefined;
  const stays = ({ run }: { run: string }) => !news.some(({ summary }) => summary.run === run);
  const entries = news.map(({ summary, items }) => ({
    run: summary.run,
    revision: revisionOf(summary),
    tally: tallyOf(summary, items),
    brokenExamples: summary.brokenExamples,
  }));
  return {
    ...day,
    runs: [...day.runs.filter(stays), ...entries].sort(
      (a, b) => a.tally.from - b.tally.from || compareText(a.run, b.run),
    ),
    failures: keepFailures([...day.failures.filter(stays), ...news.flatMap(failuresOf)], KEPT_PER_DAY),
  };
}

async function recordDay(results: Store, agent: string, date: string, runs: Run[]): Promise<void> {
  const empty: Day = { format: 1, agent, runs: [], failures: [] };
  const day = (await updateDayRollup(results, agent, date, (stored) => withRuns(stored ?? empty, runs)))!;
  // Grows with every change to the day, so a writer that was overtaken cannot put an older tally back.
  const revision = sumBy(day.runs, (run) => run.revision);
  const tally = poolTallies(day.runs.map((run) => run.tally));
  // Tried even if the day had the run already: the process may have died between the two writes.
  await historyRollups.update(results, agent, (history) => {
    const stored = history?.days ?? [];
    if (stored.some((entry) => entry.date === date && entry.revision >= revision)) return undefined;
    const days = [...stored.filter((entry) => entry.date !== date), { date, revision, tally }];
    days.sort((a, b) => compareText(a.date, b.date));
    const oldest = utcDate(Date.parse(days.at(-1)!.date) - (HISTORY_DAYS - 1) * DAY);
    return { ...history, format: 1, agent, days: days.filter((entry) => entry.date >= oldest) } as const;
  });
}

async function recordAdhoc(results: Store, run: Run): Promise<void> {
  const { summary, items } = run;
  const entry = {
    summary,
    tally: tallyOf(summary, items),
    failures: keepFailures(failuresOf(run), KEPT_PER_ADHOC_RUN),
    sample: items.slice(0, SAMPLE_SIZE).map((item) => toExample(summary, item)),
  };
  await adhocRollups.update(results, summary.agent, (adhoc) => {
    const known = adhoc?.runs.find((other) => other.summary.run === summary.run);
    if (known && revisionOf(known.summary) >= revisionOf(summary)) return undefined;
    const runs = [entry, ...(adhoc?.runs.filter((other) => other !== known) ?? [])];
    runs.sort((a, b) => revisionOf(b.summary) - revisionOf(a.summary) || compareText(a.summary.run, b.summary.run));
    return { ...adhoc, format: 1, agent: summary.agent, runs: runs.slice(0, ADHOC_RUNS) } as const;
  });
}

/** As `recordInRollups`, with one write for all the runs of an agent and date. */
export async function recordRuns(results: Store, runs: Run[]): Promise<void> {
  for (const run of runs) if (run.summary.kind === "adhoc") await recordAdhoc(results, run);
  const dateOf = ({ summary }: Run) => utcDate(Date.parse(summary.window.from));
  const scheduled = runs.filter(({ summary }) => summary.kind !== "adhoc");
  for (const [agent, ofAgent] of groupBy(scheduled, ({ summary }) => summary.agent)) {
    for (const [date, ofDay] of groupBy(ofAgent, dateOf)) await recordDay(results, agent, date, ofDay);
  }
}

/** Adds a stored run to what the report reads. Safe to repeat, and to call for several runs at once. */
export const recordInRollups = (results: Store, summary: Summary, items: Item[]): Promise<void> =>
  recordRuns(results, [{ summary, items }]);

const CONCURRENT_READS = 8;

/**
 * Makes the rollups again from the runs, a day at a time. Gives what was wrong with those that
 * could not be read. The job may go on meanwhile: a run that it stores is either listed here or recorded afterwards.
 */
export async function rebuildRollups(results: Store, progress: Progress): Promise<string[]> {
  await removeRollups(results);
  const problems: string[] = [];
  async function readRun(key: string): Promise<Run[]> {
    const summary = await skipUnreadable(readSummaryAt(results, key), problems);
    const items = summary && (await skipUnreadable(readItems(results, summary), problems));
    return summary && items ? [{ summary, items }] : [];
  }

  const days = await listSummaryKeysByDay(results);
  const total = sumBy(days, (keys) => keys.length);
  let done = 0;
  for (const keys of days) {
    await recordRuns(results, (await pLimit(CONCURRENT_READS).map(keys, readRun)).flat());
    progress("Reading runs", (done += keys.length), total);
  }
  return problems;
}
