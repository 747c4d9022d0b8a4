import type { AgentStatus, Alert, Summary } from "../model/results.ts";
import { KEPT_PER_ADHOC_RUN, KEPT_PER_DAY, weighFailures } from "../results/rollups/reservoir.ts";
import type { Adhoc, Day, Example, History } from "../results/rollups/schema.ts";
import { groupBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { DAY, HOUR } from "../util/time.ts";
import { bytesOf } from "./embed.ts";
import { failuresOf, within } from "./failures.ts";
import type { AdhocView, AgentState, AgentView } from "./model.ts";
import { currentTally, periodOf } from "./trends.ts";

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
  /** Those that the last week touches, oldest first. */
  days: Day[];
  latest?: Summary;
  status?: AgentStatus;
  sample: Example[];
}

const shortNotes = (notes: string[]): string[] => notes.slice(0, MAX_NOTES).map((note) => shorten(note, MESSAGE_CHARS));

const shortAlert = (alert: Alert): Alert => ({
  ...alert,
  message: shorten(alert.message, MESSAGE_CHARS),
  traceIds: alert.traceIds?.slice(0, MAX_TRACE_IDS),
});

function newestIds(runs: Pick<Summary, "brokenExamples">[]): Summary["brokenExamples"] {
  const entries = runs.toReversed().flatMap((run) => Object.entries(run.brokenExamples));
  return Object.fromEntries(
    [...groupBy(entries, ([reason]) => reason)].map(([reason, lists]) => [
      reason,
      lists.flatMap(([, ids]) => ids).slice(0, MAX_TRACE_IDS),
    ]),
  );
}

function stateOf({ latest, status }: AgentRecords, now: number): AgentState {
  if (status?.problem) return "failing";
  if (!latest) return "waiting";
  if (latest.alerts.length > 0) return "alerting";
  if (latest.status === "failed") return "failing";
  const [from, to] = [Date.parse(latest.window.from), Date.parse(latest.window.to)];
  // The next window has to pass, settle and be judged before anything is late.
  if (now - to > 2 * (to - from) + 2 * HOUR) return "stale";
  return latest.status === "skipped" ? "skipped" : latest.status === "empty" ? "quiet" : "ok";
}

function pastOf(week: Day["runs"], history: History | undefined, bytes: number): AgentView["past"] {
  const hours = week.map((run) => run.tally);
  if (!history || hours.length === 0) return undefined;
  const days = history.days.map((day) => day.tally);
  const end = hours.reduce((to, tally) => Math.max(to, tally.to), 0);
  const day = { ...currentTally(hours.filter((tally) => tally.to > end - DAY)), versions: [] };
  let past: AgentView["past"];
  for (const maxPoints of POINT_LIMITS) {
    past = { day, week: periodOf(hours, maxPoints), quarter: periodOf(days, maxPoints) };
    if (bytesOf(past) <= bytes) break;
  }
  return past;
}

/** Gives the sample half of the room if there are failures to show as well. */
function examplesOf(failures: Parameters<typeof failuresOf>[0], picks: Example[], bytes: number) {
  const sample = within(picks, failures.length > 0 ? bytes / 2 : bytes);
  return { sample, failures: failuresOf(failures, bytes - bytesOf(sample)) };
}

export function agentView(records: AgentRecords, now: number, bytes: number): AgentView {
  const { name, history, days, latest, status } = records;
  const end = history?.days.at(-1)?.tally.to ?? now;
  const week = days.flatMap((day) => day.runs).filter((run) => run.tally.to > end - WEEK);
  const runs = new Set(week.map(({ run }) => run));
  const failures = days
    .flatMap((day) => weighFailures(day.failures, KEPT_PER_DAY))
    .filter(({ example }) => runs.has(example.run));
  const view = {
    name,
    state: stateOf(records, now),
    problems: shortNotes(status?.problem ? [status.problem] : []),
    alerts: latest?.alerts.map(shortAlert) ?? [],
    notes: shortNotes(latest?.notes ?? []),
    lastRun: latest && { finishedAt: latest.finishedAt, window: latest.window, mode: latest.mode },
    past: pastOf(week, history, bytes * (1 - EXAMPLES_SHARE)),
    brokenExamples: newestIds(week),
  };
  return { ...view, ...examplesOf(failures, records.sample, bytes - bytesOf(view)) };
}

export function adhocView({ summary, tally, failures, sample }: Adhoc["runs"][number], bytes: number): AdhocView {
  const { agent: name, run, status, finishedAt, mode } = summary;
  const view = {
    name,
    run,
    status,
    finishedAt,
    mode,
    alerts: summary.alerts.map(shortAlert),
    notes: shortNotes(summary.notes),
    tally,
    brokenExamples: newestIds([summary]),
  };
  return { ...view, ...examplesOf(weighFailures(failures, KEPT_PER_ADHOC_RUN), sample, bytes - bytesOf(view)) };
}
