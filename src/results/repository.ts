// The one module that knows the keys of the results container. docs/results.md shows the layout.
import pLimit from "p-limit";
import * as z from "zod";
import type { DocumentKind } from "../model/document.ts";
import {
  type AgentStatus,
  type Item,
  itemDocument,
  statusDocument,
  type Summary,
  summaryDocument,
} from "../model/results.ts";
import { checkDocument, readDocument, readLines, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { groupBy } from "../util/collections.ts";
import { FormatError } from "../util/errors.ts";
import { isoTime, utcDate, type Window } from "../util/time.ts";
import { adhocDocument, type Day, dayDocument, historyDocument } from "./rollups/schema.ts";

export const REPORT_KEY = "report/index.html";
const RUNS_PREFIX = "runs/";
export const ROLLUPS_PREFIX = "rollups/";
export const STATUS_PREFIX = "status/";
const CONCURRENT_CALLS = 16;

type RunAddress = Pick<Summary, "agent" | "window" | "run">;
type Change<T> = (current: T | undefined) => T | undefined;

export const summaryWindow = ({ window }: Pick<Summary, "window">): Window => ({
  from: Date.parse(window.from),
  to: Date.parse(window.to),
});

export const agentPrefix = (agent: string): string => `${RUNS_PREFIX}agent=${keySegment(agent)}/`;
export const dayPrefix = (agent: string, at: number): string => `${agentPrefix(agent)}date=${utcDate(at)}/`;
export const runPrefix = (agent: string, from: number, run: string): string => `${dayPrefix(agent, from)}${run}/`;
export const summaryPrefix = (summary: RunAddress): string =>
  runPrefix(summary.agent, summaryWindow(summary).from, summary.run);
export const dayKey = (agent: string, date: string): string =>
  `${ROLLUPS_PREFIX}days/${keySegment(agent)}/${date}.json`;

/** A folder with one document for each agent. File names are opaque, because a long agent name is shortened. */
function defineAgentFolder<T>(prefix: string, kind: DocumentKind<T>) {
  const key = (agent: string): string => `${prefix}${keySegment(agent)}.json`;
  const listFiles = async (results: Store): Promise<string[]> =>
    (await results.list(prefix)).map((found) => found.slice(prefix.length)).filter((file) => file.endsWith(".json"));
  const readFile = async (results: Store, file: string): Promise<T | undefined> =>
    (await readDocument(results, prefix + file, kind))?.value;
  return {
    prefix,
    kind,
    key,
    listFiles,
    readFile,
    async readAll(results: Store): Promise<T[]> {
      const documents = await Promise.all((await listFiles(results)).map((file) => readFile(results, file)));
      return documents.filter((document) => document !== undefined);
    },
    update: (results: Store, agent: string, change: Change<T>) => updateDocument(results, key(agent), kind, change),
  };
}

export const latestSummaries = defineAgentFolder("latest/", summaryDocument);
export const statuses = defineAgentFolder(STATUS_PREFIX, statusDocument);
export const historyRollups = defineAgentFolder(`${ROLLUPS_PREFIX}history/`, historyDocument);
export const adhocRollups = defineAgentFolder(`${ROLLUPS_PREFIX}adhoc/`, adhocDocument);
export const latestKey = latestSummaries.key;
export const statusKey = statuses.key;

/** Resolves to `undefined` if the document is damaged or too new, and adds the reason to `problems`. */
export const skipUnreadable = <T>(read: Promise<T>, problems: string[]): Promise<T | undefined> =>
  read.catch((error: unknown) => {
    if (!(error instanceof FormatError)) throw error;
    problems.push(error.message);
    return undefined;
  });

export const readSummary = (results: Store, agent: string, from: number, run: string) =>
  readDocument(results, `${runPrefix(agent, from, run)}summary.json`, summaryDocument);

export const hasSummary = async (results: Store, agent: string, from: number, run: string): Promise<boolean> =>
  (await results.version(`${runPrefix(agent, from, run)}summary.json`)) !== undefined;

export const readSummaryAt = async (results: Store, key: string): Promise<Summary | undefined> =>
  (await readDocument(results, key, summaryDocument))?.value;

export const serializeItems = (items: Item[]): string => items.map((item) => `${JSON.stringify(item)}\n`).join("");

export const streamItems = (results: Store, summary: RunAddress): AsyncGenerator<Item> =>
  readLines(results, `${summaryPrefix(summary)}items.jsonl`, itemDocument);

/** A run's conversations may not fit in memory together, so `abridge` should keep only what the caller needs. */
export async function readItems(
  results: Store,
  summary: RunAddress,
  abridge = (item: Item): Item => item,
): Promise<Item[]> {
  const items: Item[] = [];
  for await (const item of streamItems(results, summary)) items.push(abridge(item));
  return items;
}

const listSummaryKeys = async (results: Store, prefix = RUNS_PREFIX): Promise<string[]> =>
  (await results.list(prefix)).filter((key) => key.endsWith("/summary.json"));

/** Lists the keys for `readSummaryAt`, in one group for each agent and date. */
export async function listSummaryKeysByDay(results: Store, prefix = RUNS_PREFIX): Promise<string[][]> {
  return [...groupBy(await listSummaryKeys(results, prefix), (key) => key.split("/", 3).join("/")).values()];
}

/** Yields the summary of every complete run under the prefix, by agent and then oldest first. */
export async function* readSummaries(results: Store, prefix = RUNS_PREFIX): AsyncGenerator<Summary> {
  for (const key of await listSummaryKeys(results, prefix)) {
    const summary = await readSummaryAt(results, key);
    if (summary) yield summary;
  }
}

/** Yields the summaries of the agent's runs whose windows start on the UTC day of `at`. */
export const readDay = (results: Store, agent: string, at: number): AsyncGenerator<Summary> =>
  readSummaries(results, dayPrefix(agent, at));

export interface Period {
  from?: number | undefined;
  to?: number | undefined;
}

/** Reads the agent's runs whose windows start in the period, oldest first. Days outside it are not read. */
export async function readRuns(results: Store, agent: string, { from, to }: Period): Promise<Summary[]> {
  const prefix = `${agentPrefix(agent)}date=`;
  const keys = (await results.list(agentPrefix(agent))).filter((key) => key.startsWith(prefix));
  const dates = [...new Set(keys.map((key) => key.slice(prefix.length, key.indexOf("/", prefix.length))))].filter(
    (date) => (from === undefined || date >= utcDate(from)) && (to === undefined || date <= utcDate(to)),
  );
  const days = await pLimit(CONCURRENT_CALLS).map(dates, async (date) => {
    const runs: Summary[] = [];
    for await (const summary of readSummaries(results, `${prefix}${date}/`)) runs.push(summary);
    return runs;
  });
  const start = (summary: Summary): number => Date.parse(summary.window.from);
  return days
    .flat()
    .filter((summary) => start(summary) >= (from ?? -Infinity) && start(summary) < (to ?? Infinity))
    .sort((a, b) => start(a) - start(b));
}

/** Finds a run by its name alone, which takes a listing of all the agent's runs. */
export async function findRun(results: Store, agent: string, run: string): Promise<Summary | undefined> {
  const key = (await results.list(agentPrefix(agent))).find((one) => one.endsWith(`/${run}/summary.json`));
  return key === undefined ? undefined : readSummaryAt(results, key);
}

export const hasRuns = async (results: Store, agent: string): Promise<boolean> =>
  (await results.list(agentPrefix(agent))).length > 0;

/** Lists the agents that have runs. A key may hold a shortened name, so each name is read from a summary. */
export async function listAgents(results: Store): Promise<string[]> {
  const names: string[] = [];
  for (const key of await listSummaryKeys(results)) {
    if (names.length > 0 && key.startsWith(agentPrefix(names.at(-1)!))) continue;
    const summary = await readSummaryAt(results, key);
    if (summary) names.push(summary.agent);
  }
  return [...new Set(names)];
}

/**
 * Stores the run that `build` returns, in place of the summary whose version is `replaces` (null for none). Returns
 * `undefined` if another worker wrote first. Both writes are conditional, and the summary is written last.
 */
export async function writeRun(
  results: Store,
  { agent, from, run, replaces }: { agent: string; from: number; run: string; replaces: string | null },
  build: () => Promise<{ items: AsyncIterable<Item> | Item[]; getSummary: () => Summary }>,
): Promise<Summary | undefined> {
  const prefix = runPrefix(agent, from, run);
  // The items are read before the summary, so items that belong to a later summary are sure to have another version.
  const itemsVersion = (await results.version(`${prefix}items.jsonl`)) ?? null;
  if (((await readSummary(results, agent, from, run))?.version ?? null) !== replaces) return undefined;
  const { items, getSummary } = await build();
  async function* lines(): AsyncGenerator<string> {
    for await (const item of items) yield serializeItems([item]);
  }
  if (!(await results.writeStream(`${prefix}items.jsonl`, lines(), itemsVersion))) return undefined;
  const summary = getSummary();
  const written = await results.write(`${prefix}summary.json`, `${JSON.stringify(summary, null, 2)}\n`, replaces);
  return written ? summary : undefined;
}

const isNewer = (a: Summary, b: Summary): boolean =>
  a.window.to > b.window.to || (a.window.to === b.window.to && a.finishedAt > b.finishedAt);

export async function updateLatest(results: Store, summary: Summary): Promise<void> {
  await latestSummaries.update(results, summary.agent, (latest) =>
    !latest || isNewer(summary, latest) ? summary : undefined,
  );
}

export const readStatus = async (results: Store, agent: string): Promise<AgentStatus | undefined> =>
  (await readDocument(results, statusKey(agent), statusDocument))?.value;

export async function writeStatus(results: Store, agent: string, now: number, problem: string | null): Promise<void> {
  const status: AgentStatus = { format: 1, agent, checkedAt: isoTime(now), problem };
  await statuses.update(results, agent, () => status);
}

export const readDayRollup = async (results: Store, agent: string, date: string): Promise<Day | undefined> =>
  (await readDocument(results, dayKey(agent, date), dayDocument))?.value;

export const updateDayRollup = (results: Store, agent: string, date: string, change: Change<Day>) =>
  updateDocument(results, dayKey(agent, date), dayDocument, change);

export const hasRollups = async (results: Store): Promise<boolean> => (await results.list(ROLLUPS_PREFIX)).length > 0;

/** Deletes all rollups, damaged ones included. If a newer release wrote any, it throws and deletes nothing. */
export async function removeRollups(results: Store): Promise<void> {
  for (const { prefix, kind } of [historyRollups, adhocRollups]) {
    for (const key of await results.list(prefix)) {
      const format = /^\{"format":(\d+)/.exec((await results.read(key))?.text ?? "")?.[1];
      if (Number(format) > kind.format) checkDocument(key, { format: Number(format) }, { ...kind, schema: z.any() });
    }
  }
  await pLimit(CONCURRENT_CALLS).map(await results.list(ROLLUPS_PREFIX), (key) => results.remove(key));
}
