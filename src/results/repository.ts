// The one module that knows the keys of the results container. docs/reference/results.md shows the layout.
import { unescape } from "node:querystring";
import pLimit from "p-limit";
import * as z from "zod";
import type { DocumentKind } from "../model/document.ts";
import { agentIssuesDocument, type RunCauses, runCausesDocument } from "../model/issues.ts";
import { labelsDocument, reviewsDocument } from "../model/labels.ts";
import {
  ADOPTED_PREFIX,
  type AgentStatus,
  isWindowRun,
  type Item,
  itemDocument,
  requestedRunsDocument,
  statusDocument,
  type Purpose,
  type Summary,
} from "../model/results.ts";
import { type SeriesDefinition, seriesDocument } from "../model/series.ts";
import { checkDocument, parseDocument, readDocument, readLines, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { FormatError, isDamaged } from "../util/errors.ts";
import { DAY, isoTime, startOfDay, utcDate, type Window } from "../util/time.ts";
import { summaryDocument, updateRates } from "./convert.ts";
import { dropText } from "./items.ts";
import { withContentDigest } from "./content-digest.ts";
import { addOriginalText } from "./original-text.ts";
import { adhocDocument, type Day, dayDocument, historyDocument, viewDocument } from "./rollups/schema.ts";

export const REPORT_KEY = "report/index.html";
const RUNS_PREFIX = "runs/";
const ROLLUPS_PREFIX = "rollups/";
const DAYS_PREFIX = `${ROLLUPS_PREFIX}days/`;
const INDEX_PREFIX = `${ROLLUPS_PREFIX}index/`;
const CONCURRENT_CALLS = 16;
const MAX_LISTED_DAYS = 9;

type RunAddress = Pick<Summary, "agent" | "window" | "run">;
type Change<T> = (current: T | undefined) => T | undefined;

export const summaryWindow = ({ window }: Pick<Summary, "window">): Window => ({
  from: Date.parse(window.from),
  to: Date.parse(window.to),
});

const agentPrefix = (agent: string): string => `${RUNS_PREFIX}agent=${keySegment(agent)}/`;
const dayPrefix = (agent: string, at: number): string => `${agentPrefix(agent)}date=${utcDate(at)}/`;
const runPrefix = (agent: string, from: number, run: string): string => `${dayPrefix(agent, from)}${run}/`;
export const summaryPrefix = (summary: RunAddress): string =>
  runPrefix(summary.agent, summaryWindow(summary).from, summary.run);
export const dayKey = (agent: string, date: string): string => `${DAYS_PREFIX}${keySegment(agent)}/${date}.json`;
export const indexKey = (agent: string, part: string): string => `${INDEX_PREFIX}${keySegment(agent)}/${part}.json`;

/** What `keySegment` can give. A file or folder with any other name is not ours, and is ignored. */
const SEGMENT = String.raw`[\w%~-][\w.%~-]*`;
const AGENT_FILE = new RegExp(String.raw`^${SEGMENT}\.json$`);
const SUMMARY_KEY = new RegExp(
  String.raw`^${RUNS_PREFIX}agent=(${SEGMENT})/date=([\d-]{10})/(${SEGMENT})/summary\.json$`,
);

function parseSummaryKey(key: string) {
  const [, agent = "", date = "", run = ""] = SUMMARY_KEY.exec(key) ?? [];
  const isSuite = run.startsWith("adhoc-") && !run.startsWith(ADOPTED_PREFIX);
  const purpose: Purpose = run.startsWith(REJUDGE_PREFIX) ? "trial" : isSuite ? "suite" : "monitoring";
  return { agent, date, run, purpose };
}

/** Begins the name of each run of `rejudge`. */
export const REJUDGE_PREFIX = "adhoc-rejudge-";

/** Some file systems ignore case, so a name that was respelt may still lead to its old folder. */
const isSameKey = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** A folder with one document for each agent. File names are opaque, because a long agent name is shortened. */
function defineAgentFolder<T extends { agent: string }>(prefix: string, kind: DocumentKind<T>) {
  const key = (agent: string): string => `${prefix}${keySegment(agent)}.json`;
  const listFiles = async (results: Store): Promise<string[]> =>
    (await results.list(prefix)).map((found) => found.slice(prefix.length)).filter((file) => AGENT_FILE.test(file));
  /** A copy under another name counts as absent. */
  async function readFile(results: Store, file: string): Promise<T | undefined> {
    const document = (await readDocument(results, prefix + file, kind))?.value;
    return document && isSameKey(key(document.agent), prefix + file) ? document : undefined;
  }
  return {
    prefix,
    kind,
    key,
    listFiles,
    readFile,
    read: (results: Store, agent: string) => readFile(results, key(agent).slice(prefix.length)),
    async readAll(results: Store): Promise<T[]> {
      const documents = await Promise.all((await listFiles(results)).map((file) => readFile(results, file)));
      return documents.filter((document) => document !== undefined);
    },
    /** The agent of a damaged document is looked up among the runs. One from a newer release throws. */
    async listAgents(results: Store): Promise<string[]> {
      const names = await pLimit(CONCURRENT_CALLS).map(await listFiles(results), (file) =>
        readFile(results, file).then(
          (document) => document?.agent ?? [],
          (error: unknown) => {
            if (!isDamaged(error)) throw error;
            return listAgents(results, `${RUNS_PREFIX}agent=${file.slice(0, -".json".length)}/`);
          },
        ),
      );
      return names.flat();
    },
    update: (results: Store, agent: string, change: Change<T>) => updateDocument(results, key(agent), kind, change),
  };
}

export const latestSummaries = defineAgentFolder("latest/", summaryDocument);
export const statuses = defineAgentFolder("status/", statusDocument);
export const requestedRuns = defineAgentFolder("requested/", requestedRunsDocument);
export const historyRollups = defineAgentFolder(`${ROLLUPS_PREFIX}history/`, historyDocument);
export const adhocRollups = defineAgentFolder(`${ROLLUPS_PREFIX}adhoc/`, adhocDocument);
export const viewRollups = defineAgentFolder(`${ROLLUPS_PREFIX}views/`, viewDocument);
export const labelFiles = defineAgentFolder("labels/", labelsDocument);
export const issueFiles = defineAgentFolder("issues/", agentIssuesDocument);
export const reviewFiles = defineAgentFolder("reviews/", reviewsDocument);
export const latestKey = latestSummaries.key;
export const statusKey = statuses.key;

/** Resolves to `undefined` if the document is damaged or too new, and adds the reason to `problems`. */
export const skipUnreadable = <T>(read: Promise<T>, problems: string[]): Promise<T | undefined> =>
  read.catch((error: unknown) => {
    if (!(error instanceof FormatError)) throw error;
    problems.push(error.message);
    return undefined;
  });

const RUN_REMEDY =
  "Restore it from a copy, or delete the run's folder: `backfill`, or its own command, then judges it again.";

function addRunRemedy(error: unknown): never {
  throw isDamaged(error) ? new FormatError(`${error.message} ${RUN_REMEDY}`) : error;
}

/** A run whose summary cannot be read. */
export interface Damage {
  message: string;
  run?: string;
  /** As far as the run's name tells. */
  purpose: Purpose;
}
/** With this callback, a reader leaves such a run out. Without it, the reader throws. */
type OnDamage = (damage: Damage) => unknown;

export const readSummary = (results: Store, agent: string, from: number, run: string) =>
  readDocument(results, `${runPrefix(agent, from, run)}summary.json`, summaryDocument).catch(addRunRemedy);

export const hasSummary = async (results: Store, agent: string, from: number, run: string): Promise<boolean> =>
  (await results.version(`${runPrefix(agent, from, run)}summary.json`)) !== undefined;

export const withCurrentRates = (results: Store, summary: Summary): Promise<Summary> =>
  updateRates(summary, () => skipUnreadable(readItems(results, summary, dropText), []));

/** A summary counts only under its own key, so that a copied folder is not a second run. */
export async function readSummaryAt(results: Store, key: string, onDamage?: OnDamage): Promise<Summary | undefined> {
  try {
    const summary = (await readDocument(results, key, summaryDocument).catch(addRunRemedy))?.value;
    const own = summary ? `${summaryPrefix(summary)}summary.json` : key;
    if (isSameKey(own, key)) return summary && (await withCurrentRates(results, summary));
    if (await results.version(own)) return undefined;
    throw new FormatError(`${key} is not where its run belongs. Move its folder to ${summaryPrefix(summary!)}.`);
  } catch (error) {
    if (!onDamage || !(error instanceof FormatError)) throw error;
    const { run, purpose } = parseSummaryKey(key);
    onDamage({ message: error.message, run, purpose });
    return undefined;
  }
}

export const serializeItems = (items: Item[]): string => items.map((item) => `${JSON.stringify(item)}\n`).join("");

/** Every pick has one outcome for each evaluator. Without a judge, the funnel has the count. */
export function countPicks({ evaluators, funnel }: Summary): number {
  const [first] = Object.values(evaluators);
  if (first) return first.passed + first.failed + first.errored + first.skipped + first.missing;
  return sumBy(Object.values(funnel?.picked ?? {}), Number);
}

/** The items under a key as they are stored, which for a rejudge is without their conversations. */
export async function* streamStoredItems(results: Store, key: string): AsyncGenerator<Item> {
  for await (const item of readLines(results, key, itemDocument)) yield withContentDigest(item);
}

/** Yields a run's picks with their text. Throws at the end if the file holds fewer picks than the summary counts. */
export async function* streamItems(results: Store, summary: Summary): AsyncGenerator<Item> {
  const [key, { rejudgeOf: run, textFromOriginal }] = [itemsKey(summary), summary];
  const own = streamStoredItems(results, key);
  const originals = run && textFromOriginal && streamStoredItems(results, itemsKey({ ...summary, run }));
  let count = 0;
  try {
    for await (const item of originals ? addOriginalText(own, originals, textFromOriginal.redact) : own) {
      count++;
      yield item;
    }
    if (count < countPicks(summary)) throw new FormatError(`${key} has ${count} of its ${countPicks(summary)} picks.`);
  } catch (error) {
    addRunRemedy(error);
  }
}

/** A run's conversations may not fit in memory together, so `abridge` should keep only what the caller needs. */
export async function readItems<T = Item>(
  results: Store,
  summary: Summary,
  abridge = (item: Item): T => item as T,
): Promise<T[]> {
  const items: T[] = [];
  for await (const item of streamItems(results, summary)) items.push(abridge(item));
  return items;
}

const listSummaryKeys = async (results: Store, prefix = RUNS_PREFIX): Promise<string[]> =>
  (await results.list(prefix)).filter(isSummaryKey);

export const itemsKey = (summary: RunAddress): string => `${summaryPrefix(summary)}items.jsonl`;

export const isRunKey = (key: string): boolean => key.startsWith(RUNS_PREFIX);
export const isSummaryKey = (key: string): boolean => SUMMARY_KEY.test(key);
export const isItemsKey = (key: string): boolean => key.endsWith("/items.jsonl");
const causesKey = (summary: RunAddress): string => `${summaryPrefix(summary)}issues.json`;

export const readRunCauses = async (results: Store, summary: RunAddress): Promise<RunCauses | undefined> =>
  (await readDocument(results, causesKey(summary), runCausesDocument))?.value;

/** A damaged document is written anew, since grouping the run again restores it. */
export const updateRunCauses = (results: Store, summary: RunAddress, change: Change<RunCauses>) =>
  updateDocument(results, causesKey(summary), runCausesDocument, change).catch(async (error: unknown) => {
    if (!isDamaged(error) || !(await removeIfDamaged(results, causesKey(summary), runCausesDocument))) throw error;
    return updateDocument(results, causesKey(summary), runCausesDocument, change);
  });

/** Which traces a window has counted from the files with this digest. */
export const countedTracesKey = (agent: string, from: number, run: string, files: string): string =>
  `${runPrefix(agent, from, run)}traces-${keySegment(files)}.json`;

/** The keys of every run that has items. Its summary may be absent, if its worker died between the two writes. */
export const listRunKeys = async (results: Store): Promise<{ items: string; summary: string }[]> =>
  (await results.list(RUNS_PREFIX))
    .filter(isItemsKey)
    .map((items) => ({ items, summary: items.replace(/items\.jsonl$/, "summary.json") }));

/** Lists the keys for `readSummaryAt`, in one group for each agent and date. */
export async function listSummaryKeysByDay(results: Store, agent?: string): Promise<string[][]> {
  const keys = await listSummaryKeys(results, agent === undefined ? RUNS_PREFIX : agentPrefix(agent));
  return [...groupBy(keys, (key) => key.split("/", 3).join("/")).values()];
}

async function readSummariesAt(results: Store, keys: string[], onDamage?: OnDamage): Promise<Summary[]> {
  const summaries = await pLimit(CONCURRENT_CALLS).map(keys, (key) => readSummaryAt(results, key, onDamage));
  return summaries.filter((summary) => summary !== undefined);
}

/** Yields the summary of every complete run under the prefix, by agent and then oldest first. */
export async function* readSummaries(results: Store, prefix = RUNS_PREFIX): AsyncGenerator<Summary> {
  for (const key of await listSummaryKeys(results, prefix)) yield* await readSummariesAt(results, [key]);
}

/** Reads the agent's runs whose windows start on the UTC day of `at`. */
export const readDay = async (results: Store, agent: string, at: number, onDamage?: OnDamage): Promise<Summary[]> =>
  readSummariesAt(results, await listSummaryKeys(results, dayPrefix(agent, at)), onDamage);

export async function readAdhocRuns(results: Store, agent: string, onDamage?: OnDamage, namePrefix = "") {
  const keys = (await listSummaryKeys(results, agentPrefix(agent))).filter((key) => {
    const { purpose, run } = parseSummaryKey(key);
    return purpose !== "monitoring" && run.startsWith(namePrefix);
  });
  return readSummariesAt(results, keys, onDamage);
}

export interface Period {
  from?: number | undefined;
  to?: number | undefined;
}

/** Reads the agent's runs that start in the period, oldest first. */
export async function readRuns(results: Store, agent: string, period: Period, onDamage?: OnDamage): Promise<Summary[]> {
  const { from = -Infinity, to = Infinity } = period;
  const [first, last] = [from > 0 ? utcDate(from) : "", to < Infinity ? utcDate(to) : "9"];
  // A short period lists only its own days, so that its cost does not grow with the history.
  const days = (startOfDay(to) - startOfDay(from)) / DAY + 1;
  const prefixes =
    days <= MAX_LISTED_DAYS
      ? Array.from({ length: days }, (_, day) => dayPrefix(agent, from + day * DAY))
      : [agentPrefix(agent)];
  const listed = await Promise.all(prefixes.map((prefix) => listSummaryKeys(results, prefix)));
  const keys = listed.flat().filter((key) => {
    const { date } = parseSummaryKey(key);
    return first <= date && date <= last;
  });
  const findStart = (summary: Summary): number => summaryWindow(summary).from;
  return (await readSummariesAt(results, keys, onDamage))
    .filter((summary) => findStart(summary) >= from && findStart(summary) < to)
    .sort((a, b) => findStart(a) - findStart(b));
}

/** Finds a run by its name alone, which takes a listing of all the agent's runs. */
export async function findRun(results: Store, agent: string, run: string): Promise<Summary | undefined> {
  const keys = (await listSummaryKeys(results, agentPrefix(agent))).filter((key) =>
    key.endsWith(`/${run}/summary.json`),
  );
  return (await readSummariesAt(results, keys))[0];
}

export const hasRuns = async (results: Store, agent: string): Promise<boolean> =>
  (await results.list(agentPrefix(agent))).length > 0;

/** Lists the agents that have runs. A key may hold a shortened name, so each name is read from a summary. */
export async function listAgents(results: Store, prefix = RUNS_PREFIX): Promise<string[]> {
  const names = new Set<string>();
  for (const [segment, keys] of groupBy(await listSummaryKeys(results, prefix), (key) => parseSummaryKey(key).agent)) {
    let name: string | undefined;
    for (const key of keys) {
      // If no summary can be read, the folder's name stands in, so that the agent's damage is still reported.
      const summary = await readSummaryAt(results, key, () => (name = unescape(segment)));
      name = summary?.agent ?? name;
      if (summary) break;
    }
    if (name !== undefined) names.add(name);
  }
  return [...names];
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
  // The items are read before the summary, so a later plan's items are sure to have another version. Workers on the
  // same plan may overwrite each other's, which hold the same verdicts.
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

/** Derives what `latest/` holds from the runs, reading the newest days only. */
export async function findLatest(results: Store, agent: string, onDamage: OnDamage): Promise<Summary | undefined> {
  for (const keys of (await listSummaryKeysByDay(results, agent)).reverse()) {
    const runs = (await readSummariesAt(results, keys, onDamage)).filter(isWindowRun);
    if (runs.length > 0) return runs.reduce((a, b) => (isNewer(b, a) ? b : a));
  }
  return undefined;
}

/** Removes a derived document if it is damaged, so that it can be written anew, and says whether it was. */
async function removeIfDamaged<T>(results: Store, key: string, kind: DocumentKind<T>): Promise<boolean> {
  const stored = await results.read(key);
  try {
    if (stored) parseDocument(key, stored.text, kind);
    return false;
  } catch (error) {
    if (!isDamaged(error)) throw error;
    await results.remove(key, stored?.version);
    return true;
  }
}

export async function updateLatest(results: Store, summary: Summary): Promise<void> {
  const { agent } = summary;
  const keepNewer = (run: Summary) =>
    latestSummaries.update(results, agent, (latest) => (!latest || isNewer(run, latest) ? run : undefined));
  await keepNewer(summary).catch(async (error: unknown) => {
    if (!isDamaged(error)) throw error;
    await removeIfDamaged(results, latestKey(agent), summaryDocument);
    await keepNewer((await findLatest(results, agent, () => {})) ?? summary);
  });
}

/** Makes `latest/` agree with the agent's runs, also after its newest run was deleted. */
export async function rebuildLatest(results: Store, agent: string): Promise<void> {
  await removeIfDamaged(results, latestKey(agent), summaryDocument);
  const stored = await readDocument(results, latestKey(agent), summaryDocument);
  if (stored && !(await hasSummary(results, agent, summaryWindow(stored.value).from, stored.value.run))) {
    await results.remove(latestKey(agent), stored.version);
  }
  const latest = await findLatest(results, agent, () => {});
  if (latest) await updateLatest(results, latest);
}

const seriesKey = (series: string): string => `series/${keySegment(series)}.json`;

/** Gives `undefined` for a series that only an earlier release has judged. */
export const readSeries = async (results: Store, series: string): Promise<SeriesDefinition | undefined> =>
  (await readDocument(results, seriesKey(series), seriesDocument))?.value;

/** A series is the digest of its definition, so one that is stored already stays. */
export async function storeSeries(results: Store, definition: SeriesDefinition): Promise<void> {
  const key = seriesKey(definition.series);
  if (!(await results.version(key))) await results.write(key, `${JSON.stringify(definition, null, 2)}\n`, null);
}

export const readStatus = async (results: Store, agent: string): Promise<AgentStatus | undefined> =>
  statuses.read(results, agent).catch((error: unknown) => {
    // The next tick writes a damaged status anew.
    if (!isDamaged(error)) throw error;
    return undefined;
  });

export async function writeStatus(results: Store, agent: string, now: number, problem: string | null, byTimer = true) {
  const status: AgentStatus = { format: 1, agent, checkedAt: isoTime(now), problem, ...(byTimer && { byTimer }) };
  await statuses
    .update(results, agent, () => status)
    .catch(async (error: unknown) => {
      if (!isDamaged(error)) throw error;
      await results.write(statusKey(agent), JSON.stringify(status));
    });
}

export const readDayRollup = async (results: Store, agent: string, date: string): Promise<Day | undefined> =>
  (await readDocument(results, dayKey(agent, date), dayDocument))?.value;

export const updateDayRollup = (results: Store, agent: string, date: string, change: Change<Day>) =>
  updateDocument(results, dayKey(agent, date), dayDocument, change);

export const hasRollups = async (results: Store): Promise<boolean> =>
  (await results.list(ROLLUPS_PREFIX)).some(
    (key) => !key.startsWith(viewRollups.prefix) && !key.startsWith(INDEX_PREFIX),
  );

/** Deletes those of the agent's rollups that a run of this date goes into, if they are damaged. */
export async function removeDamagedRollups(results: Store, agent: string, date: string) {
  return {
    day: await removeIfDamaged(results, dayKey(agent, date), dayDocument),
    history: await removeIfDamaged(results, historyRollups.key(agent), historyDocument),
    adhoc: await removeIfDamaged(results, adhocRollups.key(agent), adhocDocument),
  };
}

/** Rollups of format 1 held excerpts of conversations. This stores them as they are read today, with none. */
export async function upgradeRollups(results: Store): Promise<void> {
  for (const [prefix, kind] of [
    [DAYS_PREFIX, dayDocument],
    [adhocRollups.prefix, adhocDocument],
  ] as const) {
    for (const key of await results.list(prefix)) {
      const stored = await results.read(key);
      if (stored?.text.startsWith('{"format":1,'))
        await updateDocument<unknown>(results, key, kind, (current) => current);
    }
  }
}

/** Deletes all rollups, damaged ones included. If a newer release wrote any, it throws and deletes nothing. */
export async function removeRollups(results: Store): Promise<void> {
  for (const { prefix, kind, listFiles } of [historyRollups, adhocRollups]) {
    for (const key of (await listFiles(results)).map((file) => prefix + file)) {
      const format = /^\{"format":(\d+)/.exec((await results.read(key))?.text ?? "")?.[1];
      if (Number(format) > kind.format) checkDocument(key, { format: Number(format) }, { ...kind, schema: z.any() });
    }
  }
  await pLimit(CONCURRENT_CALLS).map(await results.list(ROLLUPS_PREFIX), (key) => results.remove(key));
}
