// Removes a subject's text from stored results. Ids, weights, outcomes and scores stay, and so does every rate.
import { listTraceIds } from "../model/interaction.ts";
import type { Label } from "../model/labels.ts";
import { type Item, itemDocument } from "../model/results.ts";
import { readLines, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { adhocRollups, labelFiles, serializeItems } from "./repository.ts";
import { adhocDocument, dayDocument, type Example } from "./rollups/schema.ts";

const eraseExample = (example: Example): Example => ({
  ...example,
  why: example.why && { distance: example.why.distance },
  request: "",
  steps: [],
  verdicts: example.verdicts.map((verdict) => ({ ...verdict, reason: undefined })),
});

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

/** Says whether the rollup under this key holds an example with one of these ids. */
export async function eraseFromRollup(results: Store, key: string, ids: Set<string>, dryRun = false): Promise<boolean> {
  let found = false;
  const erase = (examples: Example[]): Example[] =>
    examples.map((example) => (ids.has(example.id) ? ((found = true), eraseExample(example)) : example));
  const ifFound = <T>(rollup: T): T | undefined => (found && !dryRun ? rollup : undefined);
  if (key.startsWith(adhocRollups.prefix)) {
    await updateDocument(results, key, adhocDocument, (adhoc) => {
      const runs = adhoc?.runs.map((run) => ({ ...run, failures: erase(run.failures), sample: erase(run.sample) }));
      return ifFound(adhoc && runs && { ...adhoc, runs });
    });
  } else
    await updateDocument(results, key, dayDocument, (day) => ifFound(day && { ...day, failures: erase(day.failures) }));
  return found;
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
