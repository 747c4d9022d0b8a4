// Builds the report from each agent's stored view, its newest run and its status, and stores the page.
import pLimit from "p-limit";
import type { AgentStatus, Summary } from "../model/results.ts";
import { REPORT_KEY, skipUnreadable, statuses, viewRollups } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { HOUR } from "../util/time.ts";
import { createExampleLoader } from "./examples.ts";
import { type AgentState, type Details, type History, isLow, measureBytes, type Report, type Shown } from "./model.ts";
import { renewStoredView } from "./stored-view.ts";
import { allocatePageBytes, shortenAlert, shortenNotes } from "./views.ts";

const AGENTS_AT_ONCE = 4;
const BY_URGENCY: AgentState[] = ["alerting", "failing", "stale", "low", "skipped", "quiet", "waiting", "ok"];
const NO_HISTORY: History = { brokenExamples: {}, wanted: { found: [], recent: [], sample: [] } };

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
  if (past && [...past.day.measures, ...past.week.tally.measures].some(isLow)) return "low";
  return latest.status === "skipped" ? "skipped" : latest.status === "empty" ? "quiet" : "ok";
}

/** Also stores each view that was behind its rollups, and lists the agents whose findings are due. */
async function assemble(results: Store, now: number, loadExamples: ReturnType<typeof createExampleLoader>) {
  async function show<T extends Details>(name: string, view: T, bytes: number): Promise<Shown<T>> {
    const { wanted: _wanted, ...rest } = { ...view, findings: view.findings && { ...view.findings, examples: [] } };
    return { ...rest, examples: await loadExamples(name, view, bytes - measureBytes(rest)) } as Shown<T>;
  }

  const [{ scheduled, adhoc, room }, viewed] = await Promise.all([
    allocatePageBytes(results),
    viewRollups.listFiles(results),
  ]);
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
    for (const run of runs) report.adhoc.push(await show(run.name, { ...run, resourceId }, room.adhoc / runs.length));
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
    report.agents.push(await show(name, agent, room.scheduled));
  });
  report.problems.sort(compareText);
  report.agents.sort(
    (a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state) || compareText(a.name, b.name),
  );
  report.adhoc.sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(a.name, b.name));
  return { report, due };
}

/** The data of a stored page. One of another release, or a damaged one, has none that can be used. */
function parsePage(html: string): Report | undefined {
  const json = /<script type="application\/json" id="report">([^<]*)/.exec(html)?.[1];
  try {
    return JSON.parse(json ?? "") as Report;
  } catch {
    return undefined;
  }
}

/** What a tick may read for examples. With the old page and the views, that is under 15 MB for 20 agents. */
export const REFRESH_BYTES = 5_000_000;

export interface Refresh {
  /** The most bytes of items to read for new examples. */
  maxBytes?: number;
  /** Takes no example from the page that it replaces, as after an erasure. */
  anew?: boolean;
}

/** The module is loaded late because it holds the page's whole script. */
let renderer: Promise<typeof import("./document.ts")> | undefined;

/**
 * Writes the page, for which it reads three documents of each agent whose view is current, however long its past. It
 * works out no findings, and `due` names the agents whose findings should be.
 */
export async function refreshReport(
  results: Store,
  now: number,
  options: Refresh = {},
): Promise<{ report: Report; html: string; due: string[] }> {
  const old = await results.read(REPORT_KEY);
  const previous = old && !options.anew ? parsePage(old.text) : undefined;
  const { report, due } = await assemble(
    results,
    now,
    createExampleLoader(results, previous, options.maxBytes ?? Infinity),
  );
  const html = (await (renderer ??= import("./document.ts"))).renderPage(report);
  // The write is conditional, so that text which `erase` has removed meanwhile does not come back.
  const isWritten = await results.write(REPORT_KEY, html, old?.version ?? null);
  if (!isWritten && options.maxBytes === undefined) return refreshReport(results, now, options);
  return { report, html, due };
}
