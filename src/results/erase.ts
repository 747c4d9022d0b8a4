// Removes a subject's text from stored results. Ids, weights, outcomes and scores stay, and so does every rate.
import { listTraceIds } from "../model/interaction.ts";
import type { Label } from "../model/labels.ts";
import { type Item, itemDocument } from "../model/results.ts";
import { readLines, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { labelFiles, serializeItems } from "./repository.ts";
/** Puts what `erase` gives in the place of each item, and returns those. With `dryRun`, nothing is written. */
export async function eraseFromItems(
  results: Store,
  key: string,
  erase: (item: Item) => Item | undefined,
  dryRun = false,
): Promise<Item[]> {
  for (;;) {
    const version = await results.version(key);
    const found: Item[] = [];
    let hasText = false;
    for await (const item of readLines(results, key, itemDocument)) {
      const erased = erase(item);
      if (!erased) continue;
      found.push(erased);
      hasText ||= !item.erased;
    }
    async function* lines(): AsyncGenerator<string> {
      for await (const item of readLines(results, key, itemDocument)) {
        yield serializeItems([erase(item) ?? item]);
      }
    }
    if (dryRun || !hasText || !version || (await results.writeStream(key, lines(), version))) return found;
  }
}

/** A note may quote the conversation. Gives the keys of the documents that held one on these traces. */
export async function eraseFromLabels(results: Store, ids: Set<string>, dryRun: boolean): Promise<string[]> {
  const hasNote = ({ traceId, note }: Label): boolean =>
    note !== undefined && listTraceIds(traceId).some((id) => ids.has(id));
  const keys: string[] = [];
  for (const key of await results.list(labelFiles.prefix)) {
    await updateDocument(results, key, labelFiles.kind, (document) => {
      if (!document?.labels.some(hasNote)) return undefined;
      if (!keys.includes(key)) keys.push(key);
      const labels = document.labels.map((label) => (hasNote(label) ? { ...label, note: undefined } : label));
      return dryRun ? undefined : { ...document, labels };
    });
  }
  return keys;
}
