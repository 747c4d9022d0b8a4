// Removes the titles that were worded from erased picks, from an agent's issues and from its notices that still wait.
import { liveDocument, liveKey } from "../alerts/state.ts";
import type { Eraser } from "../privacy/eraser.ts";
import { issueFiles } from "../results/repository.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Stores } from "../storage/store.ts";
import { eraseTitles } from "./edit.ts";

/** Says whether the document under this key had such a title. */
export async function eraseFromIssues({ results, state }: Stores, key: string, eraser: Eraser): Promise<boolean> {
  const stored = (await readDocument(results, key, issueFiles.kind))?.value;
  const cleaned = stored && eraseTitles(stored, eraser);
  if (!cleaned || eraser.dryRun) return cleaned !== undefined;
  // The notices come first, because a repeated command knows the titles only while the issues still have them.
  const replaceTitles = (message: string) =>
    stored.issues.reduce(
      (text, { title }, i) => text.split(`"${title}"`).join(`"${cleaned.issues[i]!.title}"`),
      message,
    );
  await updateDocument(state, liveKey(stored.agent), liveDocument, (live) => {
    if (!live?.ledger.waiting.length) return undefined;
    const waiting = live.ledger.waiting.map((one) => ({
      ...one,
      alert: { ...one.alert, message: replaceTitles(one.alert.message) },
    }));
    return { ...live, ledger: { ...live.ledger, waiting } };
  });
  await updateDocument(results, key, issueFiles.kind, (now) => now && eraseTitles(now, eraser));
  return true;
}
