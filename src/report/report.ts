// Builds the report: reads each agent's rollups, turns them into a view within a byte budget, and stores the page.
import type { AgentStatus, Alert, Summary } from "../model/results.ts";
import {
  adhocRollups,
  historyRollups,
  latestSummaries,
  readDayRollup,
  readItems,
  REPORT_KEY,
  skipUnreadable,
  statuses,
} from "../results/repository.ts";
import {
  abridgeItem,
  KEPT_PER_ADHOC_RUN,
  KEPT_PER_DAY,
  toExample,
  weighFailures,
} from "../results/rollups/examples.ts";
import { SAMPLE_SIZE } from "../results/rollups/record.ts";
import type { Adhoc, Day, Example, History } from "../results/rollups/schema.ts";
import { withCheckScores } from "../results/rollups/tally.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { DAY, HOUR } from "../util/time.ts";
import { groupFailures, takeFitting } from "./failures.ts";
import { type AdhocView, type AgentState, type AgentView, measureBytes, type Report } from "./model.ts";
import { poolCurrentSeries, buildPeriod } from "./trends.ts";

export const WEEK = 7 * DAY;
const MESSAGE_CHARS = 600;
const MAX_NOTES = 8;
const MAX_TRACE_IDS = 3;
/** Trends are drawn with fewer points until they leave this share of an agent's room to its examples. */
const EXAMPLES_SHARE = 0.35;
const POINT_LIMITS = [90, 45, 24, 8];

/** What is stored of one agent. Any part may be missing. */
export interface AgentRecords {
  name: string;
  history?: History;
  /** The day rollups that overlap the last week, oldest first. */
  days: Day[];
  latest?: Summary;
  status?: AgentStatus;
  sample: Example[];
}

const shortenNotes = (notes: string[]): string[] =>
  notes.slice(0, MAX_NOTES).map((note) => shorten(note, MESSAGE_CHARS));

const shortenAlert = (alert: Alert): Alert => ({
  ...alert,
  message: shorten(alert.message, MESSAGE_CHARS),
  traceIds: alert.traceIds?.slice(0, MAX_TRACE_IDS),
});

function listNewestBrokenIds(runs: Pick<Summary, "brokenExamples">[]): Summary["brokenExamples"] {
  const entries = runs.toReversed().flatMap((run) => Object.entries(run.brokenExamples));
  return Object.fromEntries(
    [...groupBy(entries, ([reason]) => reason)].map(([reason, lists]) => [
      reason,
      lists.flatMap(([, ids]) => ids).slice(0, MAX_TRACE_IDS),
    ]),
  );
}

function classifyAgent({ latest, status }: AgentRecords, now: number): AgentState {
  if (status?.problem) return "failing";
  if (!latest) return "waiting";
  if (latest.alerts.length > 0) return "alerting";
  if (latest.status === "failed") return "failing";
  const [from, to] = [Date.parse(latest.window.from), Date.parse(latest.window.to)];
  // The next window has to pass, settle and be judged before anything is late.
  if (now - to > 2 * (to - from) + 2 * HOUR) return "stale";
  return latest.status === "skipped" ? "skipped" : latest.status === "empty" ? "quiet" : "ok";
}

function buildTrends(week: Day["runs"], history: History | undefined, bytes: number): AgentView["past"] {
  const hours = week.map((run) => run.tally);
  if (!history || hours.length === 0) return undefined;
  const days = history.days.map((day) => day.tally);
  const end = hours.reduce((to, tally) => Math.max(to, tally.to), 0);
  const day = { ...poolCurrentSeries(hours.filter((tally) => tally.to > end - DAY)), versions: [] };
  let past: AgentView["past"];
  for (const maxPoints of POINT_LIMITS) {
    past = { day, week: buildPeriod(hours, maxPoints), quarter: buildPeriod(days, maxPoints) };
    if (measureBytes(past) <= bytes) break;
  }
  return past;
}

/** Gives the sample half of the room if there are failures to show as well. */
function fitExamples(failures: Parameters<typeof groupFailures>[0], picks: Example[], bytes: number) {
  const sample = takeFitting(picks, failures.length > 0 ? bytes / 2 : bytes);
  return { sample, failures: groupFailures(failures, bytes - measureBytes(sample)) };
}

function buildAgentView(records: AgentRecords, now: number, bytes: number): AgentView {
  const { name, history, days, latest, status } = records;
  const end = history?.days.at(-1)?.tally.to ?? now;
  const week = days.flatMap((day) => day.runs).filter((run) => run.tally.to > end - WEEK);
  const runs = new Set(week.map(({ run }) => run));
  const failures = days
    .flatMap((day) => weighFailures(day.failures, KEPT_PER_DAY))
    .filter(({ example }) => runs.has(example.run));
  const view = {
    name,
    state: classifyAgent(records, now),
    problems: shortenNotes(status?.problem ? [status.problem] : []),
    alerts: latest?.alerts.map(shortenAlert) ?? [],
    notes: shortenNotes(latest?.notes ?? []),
    lastRun: latest && { finishedAt: latest.finishedAt, window: latest.window, mode: latest.mode },
    past: buildTrends(week, history, bytes * (1 - EXAMPLES_SHARE)),
    brokenExamples: listNewestBrokenIds(week),
  };
  return { ...view, ...fitExamples(failures, records.sample, bytes - measureBytes(view)) };
}

function buildAdhocView({ summary, tally, failures, sample }: Adhoc["runs"][number], bytes: number): AdhocView {
  const { agent: name, run, status, finishedAt, mode } = summary;
  const view = {
    name,
    run,
    status,
    finishedAt,
    mode,
    alerts: summary.alerts.map(shortenAlert),
    notes: shortenNotes(summary.notes),
    tally: withCheckScores(tally),
    brokenExamples: listNewestBrokenIds([summary]),
  };
  return { ...view, ...fitExamples(weighFailures(failures, KEPT_PER_ADHOC_RUN), sample, bytes - measureBytes(view)) };
}

/** This keeps the page under 5 MB, its own code included. */
const DATA_BYTES = 4_200_000;
const MAX_BYTES_PER_AGENT = 900_000;
/** An agent's adhoc runs together get this much room for each byte that a scheduled agent gets. */
const ADHOC_SHARE = 0.5;
const BY_URGENCY: AgentState[] = ["alerting", "failing", "stale", "skipped", "quiet", "waiting", "ok"];

/** Reads what the page needs of one agent. A damaged document is listed in `problems`, and the rest is still shown. */
async function readAgent(results: Store, file: string, problems: string[]): Promise<AgentRecords | undefined> {
  const [history, latest, status] = await Promise.all([
    skipUnreadable(historyRollups.readFile(results, file), problems),
    skipUnreadable(latestSummaries.readFile(results, file), problems),
    skipUnreadable(statuses.readFile(results, file), problems),
  ]);
  const name = (history ?? latest ?? status)?.agent;
  if (name === undefined) return undefined;
  const recent = history?.days.filter((day, _, all) => day.tally.to > all.at(-1)!.tally.to - WEEK) ?? [];
  const days = await Promise.all(
    recent.map(({ date }) => skipUnreadable(readDayRollup(results, name, date), problems)),
  );
  // With no judge there are no verdicts to show, so the newest sample takes their place.
  const unjudged = latest?.status === "completed" && Object.keys(latest.evaluators).length === 0;
  const picks = unjudged ? await skipUnreadable(readItems(results, latest, abridgeItem), problems) : [];
  const sample = latest && picks ? picks.slice(0, SAMPLE_SIZE).map((item) => toExample(latest, item)) : [];
  return { name, history, latest, status, sample, days: days.filter((day) => day !== undefined) };
}

/** Takes one agent at a time, so that memory holds one agent's rollups at most. */
export async function readReport(results: Store, now: number): Promise<Report> {
  const problems: string[] = [];
  const listings = [historyRollups, latestSummaries, statuses].map((folder) => folder.listFiles(results));
  const agentFiles = new Set((await Promise.all(listings)).flat());
  const adhocFiles = await adhocRollups.listFiles(results);
  const room = DATA_BYTES / (agentFiles.size + ADHOC_SHARE * adhocFiles.length);
  const report: Report = { madeAt: now, agents: [], adhoc: [], problems };
  for (const file of agentFiles) {
    const records = await readAgent(results, file, problems);
    if (records) report.agents.push(buildAgentView(records, now, Math.min(room, MAX_BYTES_PER_AGENT)));
  }
  for (const file of adhocFiles) {
    const runs = (await skipUnreadable(adhocRollups.readFile(results, file), problems))?.runs ?? [];
    const bytes = Math.min(room * ADHOC_SHARE, MAX_BYTES_PER_AGENT) / runs.length;
    report.adhoc.push(...runs.map((run) => buildAdhocView(run, bytes)));
  }
  report.agents.sort(
    (a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state) || compareText(a.name, b.name),
  );
  report.adhoc.sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(a.name, b.name));
  return report;
}

/** Stores the page and returns its HTML. */
export async function writeReport(results: Store, report: Report): Promise<string> {
  // The module is loaded late because it holds the page's whole script.
  const { renderPage } = await import("./document.ts");
  const page = renderPage(report);
  await results.write(REPORT_KEY, page);
  return page;
}

/** Writes the page from the rollups, `latest/` and `status/`: at most a dozen reads an agent, however long its past. */
export async function refreshReport(results: Store, now: number): Promise<void> {
  await writeReport(results, await readReport(results, now));
}
