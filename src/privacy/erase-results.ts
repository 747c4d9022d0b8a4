// Removes erased text from stored results. Ids, weights, outcomes and scores stay, and so does every rate.
import type { Label } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { labelFiles, serializeItems, streamStoredItems } from "../results/repository.ts";
import { updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import type { Eraser } from "./eraser.ts";

/** Gives the items that match, as they are afterwards, and says whether any of them still had its text. */
export async function eraseFromItems(results: Store, key: string, eraser: Eraser, visit?: (item: Item) => void) {
  const read = () => streamStoredItems(results, key);
  async function* rewrite(): AsyncGenerator<string> {
    for await (const item of read()) yield serializeItems([eraser.item(item)]);
  }
  for (;;) {
    const [version, size] = [await results.version(key), eraser.size];
    const found: Item[] = [];
    for await (const item of read()) {
      visit?.(item);
      if (eraser.matches(item)) found.push(item);
    }
    await eraser.follow(found);
    // What was found may lead to more in this same run.
    if (eraser.size > size) continue;
    const hadText = found.some(({ erased }) => !erased);
    if (eraser.dryRun || !hadText || !version || (await results.writeStream(key, rewrite(), version)))
      return { erased: found.map(eraser.item), hadText };
  }
}

/** A note may quote the conversation. Says whether this file of labels had one on an erased pick, or on one of `also`. */
export async function eraseFromLabels(
  results: Store,
  key: string,
  eraser: Eraser,
  also?: Set<string>,
): Promise<boolean> {
  const hasNote = ({ traceId, note, ownerHashes }: Label): boolean =>
    note !== undefined &&
    (eraser.matchesLabel(traceId) || (ownerHashes ? eraser.matchesOwner(ownerHashes) : also?.has(traceId) === true));
  let found = false;
  await updateDocument(results, key, labelFiles.kind, (document) => {
    if (!document?.labels.some(hasNote)) return undefined;
    found = true;
    const labels = document.labels.map((label) => (hasNote(label) ? { ...label, note: undefined } : label));
    return eraser.dryRun ? undefined : { ...document, labels };
  });
  return found;
}

/**
 * Earlier releases stored a dimension's value as it was, even an e-mail address, and summaries, rollups and alerts name
 * their slices by it. This puts each value's hash in its place in one document, and says whether that held any.
 */
export async function hashValues(store: Store, key: string, hashes: Map<string, string>, dryRun: boolean) {
  const byJson = new Map([...hashes].map(([value, hash]) => [JSON.stringify(value).slice(1, -1), hash]));
  const escaped = [...byJson.keys()].map((value) => value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  // A value is a whole string, or follows its dimension's name in an alert's message.
  const pattern = new RegExp(String.raw`(?<=["= ])(?<!": )(?:${escaped.join("|")})(?![\w@-]|\.\w)`, "g");
  for (;;) {
    const stored = await store.read(key);
    const text = stored?.text.replace(pattern, (value) => byJson.get(value)!);
    if (!stored || text === stored.text) return false;
    if (dryRun || (await store.write(key, text!, stored.version))) return true;
  }
}
