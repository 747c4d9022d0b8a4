// Finds the runs that hold a trace in a few reads, however long the history. Each run adds the hashes of its picks' ids
// to one document of recent entries. When that is full, its entries move to shards, so a run mostly costs one write.
import pLimit from "p-limit";
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import type { Item, Summary } from "../model/results.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, mapValues, sumBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { isDamaged, ServiceError } from "../util/errors.ts";
import { withoutUuidDashes } from "../util/text.ts";
import { utcDate } from "../util/time.ts";
import { itemKey } from "./items.ts";
import {
  indexKey,
  listSummaryKeysByDay,
  readItems,
  readRuns,
  readSummary,
  skipUnreadable,
  summaryWindow,
} from "./repository.ts";

const RECENT = "recent";
const MAX_RECENT = 5000;
const SHARDS = 64;
const HASH_LENGTH = 8;
const CONCURRENT_CALLS = 16;

const indexSchema = z.object({
  format: z.literal(1),
  /** In the recent entries: runs from before the index began are in it too. */
  complete: z.boolean().optional(),
  /** By `DATE/RUN`, the hashes of its ids. */
  runs: z.record(z.string(), z.array(z.string())),
});
type Index = z.infer<typeof indexSchema>;
type Entries = Index["runs"];
const indexDocument = defineDocument(indexSchema);

/** Ids are hexadecimal, so case and a UUID's dashes mean nothing. A spreadsheet drops an all-digit id's leading zeros. */
export const normalizeId = (id: string): string => withoutUuidDashes(id).toLowerCase().replace(/^0+/, "");

/** Every id by which a pick can be asked for. */
export const listPickIds = (item: Item): string[] =>
  [...new Set([itemKey(item), item.traceId ?? "", ...(item.traceIds ?? [])])].filter(Boolean).map(normalizeId);

const hashId = (id: string): string => digest(id, HASH_LENGTH);
const findShard = (hash: string): string => String(Number.parseInt(hash.slice(0, 2), 16) % SHARDS);
/** Alerts and issues name broken traces too, so those must lead to their run. */
const hashIds = ({ brokenExamples }: Summary, pickIds: string[]): string[] =>
  [...pickIds, ...Object.values(brokenExamples).flatMap((ids) => ids.map(normalizeId))].map(hashId);
const locateRun = (summary: Summary): string => `${utcDate(summaryWindow(summary).from)}/${summary.run}`;

function merge(known: Entries, added: Entries): Entries {
  return { ...known, ...mapValues(added, (hashes, run) => [...new Set([...(known[run] ?? []), ...hashes])]) };
}

async function addEntries(results: Store, agent: string, added: Entries, complete: boolean): Promise<void> {
  const update = (part: string, change: (index: Index) => Index) =>
    updateDocument(results, indexKey(agent, part), indexDocument, (index) => change(index ?? { format: 1, runs: {} }));
  const recent = await update(RECENT, (index) => ({
    ...index,
    complete: complete || index.complete,
    runs: merge(index.runs, added),
  }));
  const entries = Object.entries(recent!.runs);
  if (sumBy(entries, ([, hashes]) => hashes.length) <= MAX_RECENT) return;

  // The shards are written first, so that a worker that dies here leaves entries twice and never loses one.
  const pairs = entries.flatMap(([run, hashes]) => hashes.map((hash) => ({ run, hash })));
  await pLimit(CONCURRENT_CALLS).map([...groupBy(pairs, ({ hash }) => findShard(hash))], ([shard, own]) => {
    const moved = [...groupBy(own, ({ run }) => run)].map(
      ([run, same]) => [run, same.map(({ hash }) => hash)] as const,
    );
    return update(shard, (index) => ({ ...index, runs: merge(index.runs, Object.fromEntries(moved)) }));
  });
  await update(RECENT, (index) => ({
    ...index,
    runs: Object.fromEntries(
      Object.entries(index.runs).filter(([run, { length }]) => length !== recent!.runs[run]?.length),
    ),
  }));
}

/** Safe to repeat. A damaged index is dropped, and the next look-up makes it again. */
export async function indexRun(results: Store, summary: Summary, picks: Item[]): Promise<void> {
  const { agent } = summary;
  const isNew = (await results.version(indexKey(agent, RECENT))) === undefined;
  const isFirstRun = isNew && (await listSummaryKeysByDay(results, agent)).flat().length <= 1;
  const hashes = hashIds(summary, picks.flatMap(listPickIds));
  if (hashes.length === 0 && !isNew) return;
  await addEntries(results, agent, { [locateRun(summary)]: hashes }, isFirstRun).catch(async (error: unknown) => {
    if (!isDamaged(error)) throw error;
    await removeIndex(results, agent);
  });
}

async function removeIndex(results: Store, agent: string): Promise<void> {
  const parts = [RECENT, ...Array.from({ length: SHARDS }, (_, shard) => String(shard))];
  for (const part of parts) await results.remove(indexKey(agent, part));
}

/** Reads every run of the agent, and stores their index if it may. */
export async function buildIndex(results: Store, agent: string, problems: string[] = []): Promise<Entries> {
  const summaries = await readRuns(results, agent, {}, ({ message }) => problems.push(message));
  const all = await pLimit(CONCURRENT_CALLS).map(summaries, async (summary) => {
    const ids = (await skipUnreadable(readItems(results, summary, listPickIds), problems)) ?? [];
    return [locateRun(summary), hashIds(summary, ids.flat())] as const;
  });
  const entries = Object.fromEntries(all);
  await addEntries(results, agent, entries, problems.length === 0).catch((error: unknown) => {
    // Whoever may only read the results still gets an answer.
    if (!isDamaged(error) && !(error instanceof ServiceError && error.kind === "setup")) throw error;
  });
  return entries;
}

/** The runs that may hold these ids. A hash can match by chance, so the caller must look for the ids among the picks. */
export async function findRunsOfPicks(
  results: Store,
  agent: string,
  ids: string[],
  problems: string[] = [],
): Promise<Summary[]> {
  const hashes = new Set(ids.map(normalizeId).map(hashId));
  if (hashes.size === 0) return [];
  // The recent entries are read first, so that one which moves meanwhile is in its shard by the time that is read.
  const read = async (part: string) => (await readDocument(results, indexKey(agent, part), indexDocument))?.value;
  const recent = await skipUnreadable(read(RECENT), []);
  const readShards = () => pLimit(CONCURRENT_CALLS).map(new Set([...hashes].map(findShard)), read);
  const shards = recent?.complete ? await skipUnreadable(readShards(), []) : undefined;
  const indexes = shards
    ? [recent, ...shards].map((index) => index?.runs ?? {})
    : [await buildIndex(results, agent, problems)];
  const places = indexes.flatMap((runs) =>
    Object.keys(runs).filter((run) => runs[run]!.some((hash) => hashes.has(hash))),
  );
  const summaries = await pLimit(CONCURRENT_CALLS).map(new Set(places), async (place) => {
    const [date = "", run = ""] = place.split("/");
    return (await skipUnreadable(readSummary(results, agent, Date.parse(date), run), problems))?.value ?? [];
  });
  return summaries.flat();
}
