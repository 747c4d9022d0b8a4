import type { DocumentKind } from "../model/document.ts";
import { statusDocument, summaryDocument } from "../model/results.ts";
import { readItems, REPORT_KEY } from "../results/repository.ts";
import { toExample } from "../results/rollups/example.ts";
import { SAMPLE_SIZE } from "../results/rollups/record.ts";
import {
  ADHOC_PREFIX,
  adhocDocument,
  dayDocument,
  dayKey,
  HISTORIES_PREFIX,
  historyDocument,
} from "../results/rollups/schema.ts";
import { readDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { FormatError } from "../util/errors.ts";
import type { AgentState, Report } from "./model.ts";
import { adhocView, type AgentRecords, agentView, WEEK } from "./views.ts";

/** With the page's own code, under 5 MB. */
const DATA_BYTES = 4_200_000;
const MOST_BYTES_PER_AGENT = 900_000;
/** An agent's adhoc runs together get this much room for each byte that a watched agent gets. */
const ADHOC_SHARE = 0.5;
const BY_URGENCY: AgentState[] = ["alerting", "failing", "stale", "skipped", "quiet", "waiting", "ok"];

/** Reads documents, noting those that are damaged: one of them must not cost every agent its report. */
function tolerantReader(results: Store) {
  const problems: string[] = [];
  const tolerate = <T>(reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => {
      if (!(error instanceof FormatError)) throw error;
      problems.push(error.message);
      return undefined;
    });
  const read = async <T>(key: string, kind: DocumentKind<T>) =>
    (await tolerate(readDocument(results, key, kind)))?.value;
  return { results, problems, tolerate, read };
}

async function readAgent(reader: ReturnType<typeof tolerantReader>, file: string): Promise<AgentRecords | undefined> {
  const [history, latest, status] = await Promise.all([
    reader.read(`${HISTORIES_PREFIX}${file}`, historyDocument),
    reader.read(`latest/${file}`, summaryDocument),
    reader.read(`status/${file}`, statusDocument),
  ]);
  const name = (history ?? latest ?? status)?.agent;
  if (name === undefined) return undefined;
  const recent = history?.days.filter((day, _, all) => day.tally.to > all.at(-1)!.tally.to - WEEK) ?? [];
  const days = await Promise.all(recent.map(({ date }) => reader.read(dayKey(name, date), dayDocument)));
  // With no judge there are no verdicts to show, so the newest sample takes their place.
  const unjudged = latest?.status === "completed" && Object.keys(latest.evaluators).length === 0;
  const picks = unjudged ? await reader.tolerate(readItems(reader.results, latest)) : [];
  const sample = latest && picks ? picks.slice(0, SAMPLE_SIZE).map((item) => toExample(latest, item)) : [];
  return { name, history, latest, status, sample, days: days.filter((day) => day !== undefined) };
}

async function filesIn(results: Store, prefix: string): Promise<string[]> {
  return (await results.list(prefix)).map((key) => key.slice(prefix.length)).filter((file) => file.endsWith(".json"));
}

/** Takes one agent at a time, so that memory holds one agent's rollups at most. */
export async function readReport(results: Store, now: number): Promise<Report> {
  const reader = tolerantReader(results);
  const watched = await Promise.all([HISTORIES_PREFIX, "latest/", "status/"].map((prefix) => filesIn(results, prefix)));
  const agentFiles = new Set(watched.flat());
  const adhocFiles = await filesIn(results, ADHOC_PREFIX);
  const room = DATA_BYTES / (agentFiles.size + ADHOC_SHARE * adhocFiles.length);
  const report: Report = { madeAt: now, agents: [], adhoc: [], problems: reader.problems };
  for (const file of agentFiles) {
    const records = await readAgent(reader, file);
    if (records) report.agents.push(agentView(records, now, Math.min(room, MOST_BYTES_PER_AGENT)));
  }
  for (const file of adhocFiles) {
    const runs = (await reader.read(`${ADHOC_PREFIX}${file}`, adhocDocument))?.runs ?? [];
    const bytes = Math.min(room * ADHOC_SHARE, MOST_BYTES_PER_AGENT) / runs.length;
    report.adhoc.push(...runs.map((run) => adhocView(run, bytes)));
  }
  report.agents.sort(
    (a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state) || compareText(a.name, b.name),
  );
  report.adhoc.sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(a.name, b.name));
  return report;
}

/** Gives the page that it stored. */
export async function writeReport(results: Store, report: Report): Promise<string> {
  // Loaded only here, as it holds the page's whole script.
  const { documentOf } = await import("./document.ts");
  const page = documentOf(report);
  await results.write(REPORT_KEY, page);
  return page;
}

/** Writes the page from the rollups, `latest/` and `status/`: at most a dozen reads an agent, however long its past. */
export async function refreshReport(results: Store, now: number): Promise<void> {
  await writeReport(results, await readReport(results, now));
}
