// Makes an agent's part of the report from its rollups, within a byte budget.
import type { Alert, Item, Summary } from "../model/results.ts";
import { dropText, itemKey, listFailedNames } from "../results/items.ts";
import {
  adhocRollups,
  historyRollups,
  latestSummaries,
  readDayRollup,
  readItems,
  skipUnreadable,
  statuses,
} from "../results/repository.ts";
import { getRevision } from "../results/rollups/record.ts";
import type { Tally } from "../results/rollups/schema.ts";
import { listWindows, tallyRun } from "../results/rollups/tally.ts";
import type { Run } from "../results/run.ts";
import type { Store } from "../storage/store.ts";
import { groupBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { DAY, type Window } from "../util/time.ts";
import { type AdhocRun, type Findings, type History, measureBytes, type PickReference } from "./model.ts";
import { buildPeriod, poolCurrentSeries } from "./trends.ts";

const WEEK = 7 * DAY;
const MESSAGE_CHARS = 600;
const SAMPLE_SIZE = 100;
const MAX_NOTES = 8;
const MAX_TRACE_IDS = 3;
const MAX_BROKEN_IDS = 10;
/** Trends are drawn with fewer points until they take no more than this share of an agent's room. */
const TRENDS_SHARE = 0.4;
const POINT_LIMITS = [90, 45, 24, 8];

/** This keeps the page under 5 MB, its own code included, until each agent is down to the least. */
const DATA_BYTES = 4_200_000;
const MOST_BYTES_PER_AGENT = 1_200_000;
const LEAST_BYTES_PER_AGENT = 110_000;
/** An agent's adhoc runs together get this much room for each byte that a scheduled agent gets. */
const ADHOC_SHARE = 0.5;

/** The bytes of the page that an agent's live runs get, and its adhoc runs together. */
export type Room = Record<"scheduled" | "adhoc", number>;

/** Lists the files of the agents on the page, and shares the page among them. */
export async function allocatePageBytes(results: Store) {
  const listings = [historyRollups, latestSummaries, statuses].map((folder) => folder.listFiles(results));
  const scheduled = new Set((await Promise.all(listings)).flat());
  const adhoc = await adhocRollups.listFiles(results);
  const even = Math.max(LEAST_BYTES_PER_AGENT, DATA_BYTES / (scheduled.size + ADHOC_SHARE * adhoc.length));
  const limit = (bytes: number) => Math.min(bytes, MOST_BYTES_PER_AGENT);
  const room: Room = { scheduled: limit(even), adhoc: limit(even * ADHOC_SHARE) };
  return { scheduled, adhoc, room };
}

/** Lists the agents whose rollups can be read. */
export async function listViewedAgents(results: Store): Promise<string[]> {
  const names = new Set<string>();
  for (const folder of [historyRollups, adhocRollups]) {
    for (const file of await folder.listFiles(results)) {
      const stored = await skipUnreadable<{ agent: string } | undefined>(folder.readFile(results, file), []);
      if (stored) names.add(stored.agent);
    }
  }
  return [...names];
}

export const shortenNotes = (notes: string[]): string[] =>
  notes.slice(0, MAX_NOTES).map((note) => shorten(note, MESSAGE_CHARS));

export const shortenAlert = (alert: Alert): Alert => ({
  ...alert,
  message: shorten(alert.message, MESSAGE_CHARS),
  traceIds: alert.traceIds?.slice(0, MAX_TRACE_IDS),
});

function listNewestBrokenIds(runs: Pick<Summary, "brokenExamples">[]): Summary["brokenExamples"] {
  const entries = runs.toReversed().flatMap((run) => Object.entries(run.brokenExamples));
  return Object.fromEntries(
    [...groupBy(entries, ([reason]) => reason)].map(([reason, lists]) => [
      reason,
      lists.flatMap(([, ids]) => ids).slice(0, MAX_BROKEN_IDS),
    ]),
  );
}

export const referTo = (summary: Summary, item: Item): PickReference => ({
  run: summary.run,
  from: Date.parse(summary.window.from),
  revision: getRevision(summary),
  key: itemKey(item),
});

function buildTrends(hours: Tally[], days: Tally[], bytes: number): History["past"] {
  if (hours.length === 0) return undefined;
  const end = hours.reduce((to, tally) => Math.max(to, tally.to), 0);
  const day = poolCurrentSeries(hours.filter((tally) => tally.to > end - DAY));
  let past: History["past"];
  for (const maxPoints of POINT_LIMITS) {
    past = { day, week: buildPeriod(hours, maxPoints), quarter: buildPeriod(days, maxPoints) };
    if (measureBytes(past) <= bytes) break;
  }
  return past;
}

/** With no judge there are no verdicts to show, so the newest sample takes their place. */
async function readSample(results: Store, latest: Summary | undefined, problems: string[]): Promise<PickReference[]> {
  if (latest?.status !== "completed" || Object.keys(latest.evaluators).length > 0) return [];
  const picks = (await skipUnreadable(readItems(results, latest, dropText), problems)) ?? [];
  return picks.slice(0, SAMPLE_SIZE).map((item) => referTo(latest, item));
}

export interface HistoryOptions {
  latest: Summary | undefined;
  room: number;
  /** Gets the documents that cannot be read. The rest is still shown. */
  problems: string[];
  /** Gives the findings to show beside the last week. */
  find: (week: Window) => Promise<Findings | undefined> | Findings | undefined;
}

/** Reads the agent's history and its last week of day rollups, which can be megabytes. */
export async function buildHistory(results: Store, file: string, options: HistoryOptions) {
  const { latest, room, problems, find } = options;
  const stored = await skipUnreadable(historyRollups.readFile(results, file), problems);
  if (!stored) return undefined;
  const start = (stored.days.at(-1)?.tally.to ?? 0) - WEEK;
  const dates = stored.days.filter(({ tally }) => tally.to > start).map(({ date }) => date);
  const days = await Promise.all(
    dates.map((date) => skipUnreadable(readDayRollup(results, stored.agent, date), problems)),
  );
  const week = days.flatMap((day) => (day ? listWindows(day) : [])).filter(({ tally }) => tally.to > start);
  const past = buildTrends(
    week.map(({ tally }) => tally),
    stored.days.map(({ tally }) => tally),
    room * TRENDS_SHARE,
  );
  const findings = past && (await find({ from: past.week.tally.from, to: past.week.tally.to }));
  const newer = new Map(week.filter(({ tally }) => tally.from >= (findings?.to ?? 0)).map((one) => [one.run, one]));
  const recent = days
    .flatMap((day) => day?.failures ?? [])
    .filter(({ run }) => newer.has(run))
    .sort((a, b) => b.at - a.at)
    .map(({ run, id: key }) => ({ run, from: newer.get(run)!.tally.from, revision: newer.get(run)!.revision, key }));
  const wanted = { found: findings?.examples ?? [], recent, sample: await readSample(results, latest, problems) };
  const history: History = { past, brokenExamples: listNewestBrokenIds(week), findings, wanted };
  return { agent: stored.agent, history };
}

export function buildAdhocView(stored: Run, findings: Findings | undefined): AdhocRun {
  const { summary, picks } = stored;
  const { agent: name, run, purpose, status, finishedAt, mode, unit } = summary;
  const refer = (some: Item[]) => some.slice(0, SAMPLE_SIZE).map((item) => referTo(summary, item));
  const failures = findings ? [] : picks.filter((pick) => listFailedNames(pick).length > 0);
  return {
    name,
    run,
    purpose,
    status,
    finishedAt,
    mode,
    unit,
    findings,
    alerts: summary.alerts.map(shortenAlert),
    notes: shortenNotes(summary.notes),
    tally: poolCurrentSeries([tallyRun(stored)]),
    brokenExamples: listNewestBrokenIds([summary]),
    wanted: { found: findings?.examples ?? [], recent: refer(failures), sample: refer(picks) },
  };
}
