// Builds the report from each agent's stored view, its newest run and its status, and stores the page.
import pLimit from "p-limit";
import type { AgentStatus, Summary } from "../model/results.ts";
import { REPORT_KEY, skipUnreadable, statuses, viewRollups } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { HOUR } from "../util/time.ts";
import { createExampleLoader } from "./examples.ts";
import { findTrouble, findWorstRate } from "./health.ts";
import {
  type AdhocView,
  AGENT_STATES,
  type AgentState,
  type Details,
  type History,
  measureBytes,
  type Report,
  type Shown,
} from "./model.ts";
import { renewStoredView } from "./stored-view.ts";
import { allocatePageBytes, shortenAlert, shortenNotes } from "./views.ts";

const AGENTS_AT_ONCE = 4;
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
  const trouble = past && findTrouble(past.day, past.week.tally);
  if (trouble && trouble !== "low") return trouble;
  const [from, to] = [Date.parse(latest.window.from), Date.parse(latest.window.to)];
  // The next window has to pass, settle and be judged before anything is late.
  if (now - to > 2 * (to - from) + 2 * HOUR) return "stale";
  if (trouble) return trouble;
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
  const report: Report = { madeAt: now, folder: results.folder, agents: [], adhoc: [], problems: [] };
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
    (a, b) =>
      AGENT_STATES.indexOf(a.state) - AGENT_STATES.indexOf(b.state) ||
      findWorstRate(a.past?.week.tally) - findWorstRate(b.past?.week.tally) ||
      compareText(a.name, b.name),
  );
  // Each agent's newest run is ranked, the worst first. Its earlier ones follow, the newest first.
  report.adhoc.sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(a.name, b.name));
  const newest = report.adhoc.filter(
    (run) => run === report.adhoc.find(({ name, purpose }) => name === run.name && purpose === "suite"),
  );
  const rank = (run: AdhocView) =>
    newest.includes(run) ? findWorstRate(run.tally) - Number(!!findTrouble(run.tally)) : 2;
  report.adhoc.sort((a, b) => rank(a) - rank(b));
  return { report, due };
}

/** The report as the server gives it: with no examples, since the page asks for those that it shows. */
export async function readLiveReport(results: Store, now: number): Promise<Report> {
  // Storing a view only saves later work, so whoever may just read the results still gets the page.
  const write: Store["write"] = (...args) =>
    results.write(...args).catch((error: unknown) => {
      if (!(error instanceof ServiceError && error.kind === "setup")) throw error;
      return undefined;
    });
  return (await assemble({ ...results, write }, now, async () => ({ failures: [], sample: [] }))).report;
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
