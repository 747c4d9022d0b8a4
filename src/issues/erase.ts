// Removes the titles that were worded from erased picks, from an agent's issues and from its notices that still wait.
import { liveDocument, liveKey } from "../alerts/state.ts";
import type { Eraser } from "../privacy/eraser.ts";
import { issueFiles } from "../results/repository.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Stores } from "../storage/store.ts";
import { ERASED_TITLE, eraseTitles } from "./edit.ts";

/** Matches a title in the messages of notices.ts. */
const QUOTED_TITLE = /(?<=\bi\d+(?: is fixed:| has returned:)? ").*?(?=", from \d|"\. Its share)/gs;

/** Says whether the document under this key had such a title. */
export async function eraseFromIssues({ results, state }: Stores, key: string, eraser: Eraser): Promise<boolean> {
  const stored = (await readDocument(results, key, issueFiles.kind))?.value;
  const cleaned = stored && eraseTitles(stored, eraser);
  if (!stored || eraser.dryRun) return cleaned !== undefined;
  // Nothing says where the former title of a renamed or merged issue came from, so only present titles stay.
  const titles = new Set((cleaned ?? stored).issues.map(({ title }) => title));
  const replaceTitles = (message: string) =>
    message.replace(QUOTED_TITLE, (title) => (titles.has(title) ? title : ERASED_TITLE));
  await updateDocument(state, liveKey(stored.agent), liveDocument, (live) => {
    if (!live?.ledger.waiting.some(({ alert }) => replaceTitles(alert.message) !== alert.message)) return undefined;
    const waiting = live.ledger.waiting.map((one) => ({
      ...one,
      alert: { ...one.alert, message: replaceTitles(one.alert.message) },
    }));
    return { ...live, ledger: { ...live.ledger, waiting } };
  });
  if (cleaned) await updateDocument(results, key, issueFiles.kind, (now) => now && eraseTitles(now, eraser));
  return cleaned !== undefined;
}
