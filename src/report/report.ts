// Builds the report from each agent's stored view, its newest run and its status, and stores the page.
import pLimit from "p-limit";
import type { AgentStatus, Summary } from "../model/results.ts";
import { REPORT_KEY, skipUnreadable, statuses, viewRollups } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { HOUR } from "../util/time.ts";
import { type AgentState, type History, isLow, type Report } from "./model.ts";
import { renewStoredView } from "./stored-view.ts";
import { fitDetails, shareRoom, shortenAlert, shortenNotes } from "./views.ts";

const AGENTS_AT_ONCE = 4;
const BY_URGENCY: AgentState[] = ["alerting", "failing", "stale", "low", "skipped", "quiet", "waiting", "ok"];
const NO_HISTORY: History = { brokenExamples: {}, recent: [], sample: [] };

function classifyAgent(
  latest: Summary | undefined,
  status: AgentStatus | undefined,
  { past }: History,
  now: number,
): AgentState {
  if (status?.problem) return "failing";
  if (!latest) return "waiting";
  if (latest.alerts.length > 0) return "alerting";
  if (latest.status === "failed") return "failing";
  const [from, to] = [Date.parse(latest.window.from), Date.parse(latest.window.to)];
  // The next window has to pass, settle and be judged before anything is late.
  if (now - to > 2 * (to - from) + 2 * HOUR) return "stale";
  if (past && [...past.day.scores, ...past.week.tally.scores].some(isLow)) return "low";
  return latest.status === "skipped" ? "skipped" : latest.status === "empty" ? "quiet" : "ok";
}

/** Also stores each view that was behind its rollups, and lists the agents whose findings are due. */
async function assemble(results: Store, now: number): Promise<{ report: Report; due: string[] }> {
  const [{ scheduled, adhoc, room }, viewed] = await Promise.all([shareRoom(results), viewRollups.listFiles(results)]);
  const report: Report = { madeAt: now, agents: [], adhoc: [], problems: [] };
  const { problems } = report;
  const due: string[] = [];
  await pLimit(AGENTS_AT_ONCE).map([...new Set([...scheduled, ...adhoc, ...viewed])], async (file) => {
    const [{ view, latest, isDue }, status] = await Promise.all([
      renewStoredView({ results, file, room, problems }),
      skipUnreadable(statuses.readFile(results, file), problems),
    ]);
    const resourceId = view?.resourceId;
    const runs = view?.adhoc?.runs ?? [];
    report.adhoc.push(...runs.map((run) => fitDetails({ ...run, resourceId }, room.adhoc / runs.length)));
    const name = (view?.scheduled ? view : (latest ?? status))?.agent;
    if (name === undefined) return;
    if (isDue) due.push(name);
    const history = view?.scheduled?.history ?? NO_HISTORY;
    const agent = {
      ...history,
      name,
      state: classifyAgent(latest, status, history, now),
      problems: shortenNotes(status?.problem ? [status.problem] : []),
      alerts: latest?.alerts.map(shortenAlert) ?? [],
      notes: shortenNotes(latest?.notes ?? []),
      lastRun: latest && { finishedAt: latest.finishedAt, window: latest.window, mode: latest.mode },
      unit: latest?.unit,
      resourceId,
    };
    report.agents.push(fitDetails(agent, room.scheduled));
  });
  report.problems.sort(compareText);
  report.agents.sort(
    (a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state) || compareText(a.name, b.name),
  );
  report.adhoc.sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(a.name, b.name));
  return { report, due };
}

export const readReport = async (results: Store, now: number): Promise<Report> => (await assemble(results, now)).report;

/** Stores the page and returns its HTML. */
export async function writeReport(results: Store, report: Report): Promise<string> {
  // The module is loaded late because it holds the page's whole script.
  const { renderPage } = await import("./document.ts");
  const page = renderPage(report);
  await results.write(REPORT_KEY, page);
  return page;
}

/**
 * Writes the page, for which it reads three documents of each agent whose view is current, however long its past. It
 * works out no findings, and returns the agents whose findings are due.
 */
export async function refreshReport(results: Store, now: number): Promise<string[]> {
  const { report, due } = await assemble(results, now);
  await writeReport(results, report);
  return due;
}
