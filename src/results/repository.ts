import pLimit from "p-limit";
import {
  type AgentStatus,
  type Item,
  itemDocument,
  statusDocument,
  type Summary,
  summaryDocument,
} from "../model/results.ts";
import { parseDocument, readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { isoTime, utcDate, type Window } from "../util/time.ts";

export const REPORT_KEY = "report/index.html";

export const agentPrefix = (agent: string): string => `runs/agent=${keySegment(agent)}/`;
export const dayPrefix = (agent: string, at: number): string => `${agentPrefix(agent)}date=${utcDate(at)}/`;
export const runPrefix = (agent: string, from: number, run: string): string => `${dayPrefix(agent, from)}${run}/`;
export const latestKey = (agent: string): string => `latest/${keySegment(agent)}.json`;
export const statusKey = (agent: string): string => `status/${keySegment(agent)}.json`;

export const summaryWindow = ({ window }: Pick<Summary, "window">): Window => ({
  from: Date.parse(window.from),
  to: Date.parse(window.to),
});

export const summaryPrefix = (summary: Pick<Summary, "agent" | "window" | "run">): string =>
  runPrefix(summary.agent, Date.parse(summary.window.from), summary.run);

export const readSummary = (results: Store, agent: string, from: number, run: string) =>
  readDocument(results, `${runPrefix(agent, from, run)}summary.json`, summaryDocument);

export const serializeItems = (items: Item[]): string => items.map((item) => `${JSON.stringify(item)}\n`).join("");

export async function readItems(results: Store, summary: Pick<Summary, "agent" | "window" | "run">): Promise<Item[]> {
  const key = `${summaryPrefix(summary)}items.jsonl`;
  const lines = (await results.read(key))?.text.split("\n") ?? [];
  return lines.filter(Boolean).map((line) => parseDocument(key, line, itemDocument));
}

/** Every whole run under a prefix of `runs/`, in key order: by agent, then oldest first. */
export async function* readSummaries(results: Store, prefix: string): AsyncGenerator<Summary> {
  for (const key of await results.list(prefix)) {
    const summary = key.endsWith("/summary.json") && (await readDocument(results, key, summaryDocument));
    if (summary) yield summary.value;
  }
}

const DAYS_AT_ONCE = 16;

export interface Period {
  from?: number | undefined;
  to?: number | undefined;
}

/** An agent's runs whose windows start in the period, oldest first. Days outside it are not read. */
export async function readRuns(results: Store, agent: string, { from, to }: Period): Promise<Summary[]> {
  const prefix = `${agentPrefix(agent)}date=`;
  const keys = (await results.list(agentPrefix(agent))).filter((key) => key.startsWith(prefix));
  const dates = [...new Set(keys.map((key) => key.slice(prefix.length, key.indexOf("/", prefix.length))))].filter(
    (date) => (from === undefined || date >= utcDate(from)) && (to === undefined || date <= utcDate(to)),
  );
  const days = await pLimit(DAYS_AT_ONCE).map(dates, async (date) => {
    const runs: Summary[] = [];
    for await (const summary of readSummaries(results, `${prefix}${date}/`)) runs.push(summary);
    return runs;
  });
  const startOf = (summary: Summary): number => Date.parse(summary.window.from);
  return days
    .flat()
    .filter((summary) => startOf(summary) >= (from ?? -Infinity) && startOf(summary) < (to ?? Infinity))
    .sort((a, b) => startOf(a) - startOf(b));
}

/** Finds a run by its name alone, which takes a listing of all the agent's runs. */
export async function findRun(results: Store, agent: string, run: string): Promise<Summary | undefined> {
  const key = (await results.list(agentPrefix(agent))).find((one) => one.endsWith(`/${run}/summary.json`));
  return key === undefined ? undefined : (await readDocument(results, key, summaryDocument))?.value;
}

/** The summaries of the agent's runs whose windows start on the UTC day of `at`. */
export const readDay = (results: Store, agent: string, at: number): AsyncGenerator<Summary> =>
  readSummaries(results, dayPrefix(agent, at));

/**
 * Stores the run that `build` gives, in place of the summary whose version is `replaces` (null for none). Gives
 * `undefined` if another worker wrote first. Both writes are conditional, and the summary comes last.
 */
export async function writeRun(
  results: Store,
  { agent, from, run, replaces }: { agent: string; from: number; run: string; replaces: string | null },
  build: () => Promise<{ summary: Summary; items: Item[] }>,
): Promise<Summary | undefined> {
  const prefix = runPrefix(agent, from, run);
  // Read before the summary, so that items which belong to a later summary are sure to have another version.
  const itemsVersion = (await results.read(`${prefix}items.jsonl`))?.version ?? null;
  if (((await readSummary(results, agent, from, run))?.version ?? null) !== replaces) return undefined;
  const { summary, items } = await build();
  const written =
    (await results.write(`${prefix}items.jsonl`, serializeItems(items), itemsVersion)) &&
    (await results.write(`${prefix}summary.json`, `${JSON.stringify(summary, null, 2)}\n`, replaces));
  return written ? summary : undefined;
}

const isNewer = (a: Summary, b: Summary): boolean =>
  a.window.to > b.window.to || (a.window.to === b.window.to && a.finishedAt > b.finishedAt);

export async function updateLatest(results: Store, summary: Summary): Promise<void> {
  await updateDocument(results, latestKey(summary.agent), summaryDocument, (latest) =>
    !latest || isNewer(summary, latest) ? summary : undefined,
  );
}

export const readStatus = async (results: Store, agent: string): Promise<AgentStatus | undefined> =>
  (await readDocument(results, statusKey(agent), statusDocument))?.value;

export async function writeStatus(results: Store, agent: string, now: number, problem: string | null): Promise<void> {
  const status: AgentStatus = { format: 1, agent, checkedAt: isoTime(now), problem };
  await updateDocument(results, statusKey(agent), statusDocument, () => status);
}
