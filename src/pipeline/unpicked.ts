// A run that judges its whole pool still has no item for a broken trace or a duplicate. Pairing needs to know their
// tasks all the same, or a crash would drop a task instead of failing it.
import { interactionKey } from "../model/interaction.ts";
import type { Item, Unpicked } from "../model/results.ts";
import { computeCaseId } from "../results/case-id.ts";
import { itemKey } from "../results/items.ts";
import { contentFingerprint } from "../sampling/pool.ts";
import { brokenReason } from "../traces/broken.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { measurePicks, type WindowRead } from "./content.ts";
import type { Job } from "./job.ts";

/** Without `--all`, a file with more of them than this is traffic and no suite, and its summary must stay small. */
export const MAX_UNPICKED = 100;

/** Reads the pool's `keys` again. A duplicate with its pick's dimensions is left out, as the pick's weight has it. */
export async function listUnpicked(job: Job, read: WindowRead, keys: string[], picks: Item[]): Promise<Unpicked[]> {
  const pickByKey = new Map(picks.map((pick) => [itemKey(pick), pick]));
  const pickByContent = new Map<string, Item>();
  const others: (Unpicked & { fingerprint?: string })[] = [];
  await measurePicks(job, read, keys, (prepared, original) => {
    const broken = brokenReason(original);
    const fingerprint = broken ? undefined : contentFingerprint(original);
    const pick = pickByKey.get(interactionKey(original));
    if (pick && fingerprint) return void pickByContent.set(fingerprint, pick);
    const { version, dimensions, query, itemCount: weight } = prepared;
    const caseId = broken && read.agent.storeContent ? computeCaseId(query) : undefined;
    others.push({ version, dimensions, caseId, broken, fingerprint, weight });
  });
  const entries = others.flatMap(({ fingerprint, ...entry }): Unpicked[] => {
    if (!fingerprint) return [entry];
    const pick = pickByContent.get(fingerprint);
    if (!pick || digest([pick.dimensions]) === digest([entry.dimensions])) return [];
    return [{ ...entry, duplicateOf: itemKey(pick) }];
  });
  return [...groupBy(entries, (entry) => digest({ ...entry, weight: 0 }))]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, same]) => ({ ...same[0]!, weight: sumBy(same, ({ weight }) => weight) }));
}
