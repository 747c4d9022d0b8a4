// Keeps runs in memory between requests, so that paging, filtering and typing do not read a week of results each time.
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Summary } from "../model/results.ts";
import { listSearchedText, type PickSource } from "../report/picks.ts";
import { abridgeItem, pickIdentity } from "../results/items.ts";
import {
  adhocRollups,
  historyRollups,
  isItemsKey,
  isRunKey,
  isSummaryKey,
  issueFiles,
  itemsKey,
  REPORT_KEY,
  serializeItems,
  streamStoredItems,
} from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { sumBy } from "../util/collections.ts";
import { MINUTE } from "../util/time.ts";

const MAX_CHARS = 150_000_000;
/** Nothing tells of a run that retention or a person has deleted, so no entry is trusted for longer than this. */
const LIFE_MS = 15 * MINUTE;

/**
 * Gives an agent's results as a store whose picks have no conversations, and those conversations as text to search. Any
 * reader of results works on that store unchanged.
 */
export function createRunCache(results: Store): (agent: string) => Promise<PickSource & { hasRollups: boolean }> {
  type Entry = { value: unknown; chars: number };
  const cache = new LRUCache<string, Entry, () => Promise<Entry>>({
    maxSize: MAX_CHARS,
    sizeCalculation: ({ chars }) => chars + 1,
    ttl: LIFE_MS,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context: load }) => load(),
  });

  return async (agent) => {
    // Each new run changes a rollup, and `erase` ends by writing the report. So no entry from before either is used.
    const changed = [issueFiles.key(agent), historyRollups.key(agent), adhocRollups.key(agent), REPORT_KEY];
    const [ofIssues, ...versions] = await Promise.all(changed.map((key) => results.version(key)));
    // Without a stored report nothing would tell of an erasure, so the entries then serve this request alone.
    const stamp = versions.at(-1) === undefined ? randomUUID() : versions.join();
    async function remember<T>(key: string, load: () => Promise<T>, countChars: (value: T) => number): Promise<T> {
      const context = () => load().then((value) => ({ value, chars: countChars(value) }));
      return (await cache.forceFetch(`${stamp} ${key}`, { context })).value as T;
    }

    async function splitItems(key: string) {
      const [lines, texts] = [[] as string[], new Map<string, string>()];
      for await (const item of streamStoredItems(results, key)) {
        lines.push(serializeItems([abridgeItem(item)]));
        texts.set(pickIdentity(item), listSearchedText(item));
      }
      return { lines, texts };
    }
    const openItems = (key: string) =>
      remember(
        key,
        () => splitItems(key),
        ({ lines, texts }) => sumBy([...lines, ...texts.values()], ({ length }) => length),
      );

    return {
      hasRollups: (versions[0] ?? versions[1]) !== undefined,
      results: {
        ...results,
        list: (prefix) =>
          isRunKey(prefix)
            ? remember(
                prefix,
                () => results.list(prefix),
                (keys) => keys.join().length,
              )
            : results.list(prefix),
        read: (key) =>
          isRunKey(key)
            ? remember(
                // A run's issues are found after it is stored, and the agent's list of issues changes with them.
                `whole ${key} ${isSummaryKey(key) || ofIssues}`,
                () => results.read(key),
                (stored) => stored?.text.length ?? 0,
              )
            : results.read(key),
        readStream: async (key) => (isItemsKey(key) ? (await openItems(key)).lines : results.readStream(key)),
      },
      async readTexts(summary: Summary) {
        const run = summary.textFromOriginal ? summary.rejudgeOf! : summary.run;
        return (await openItems(itemsKey({ ...summary, run }))).texts;
      },
    };
  };
}
