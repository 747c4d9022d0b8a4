// Opens one pick by any of its ids, with the verdicts that count for it.
import { type Item, PURPOSES, type Summary } from "../model/results.ts";
import type { Store } from "../storage/store.ts";
import { dropText, itemKey, pickIdentity } from "./items.ts";
import { findRunsOfPicks, listPickIds, normalizeId } from "./pick-index.ts";
import { listCountedPicks, newestFirst, openRuns, selectMeasures } from "./query.ts";

export interface FoundPick {
  summary: Summary;
  pick: Item;
}

/**
 * Every distinct pick that has this id. The one that is most likely meant comes first: its own key is the id, and its
 * run is the newest of the first purpose. `broken` is a run that lists the id as a broken trace.
 */
export async function findPicks(results: Store, agent: string, id: string, problems: string[] = []) {
  const wanted = normalizeId(id);
  const isWanted = (item: Item): boolean => listPickIds(item).includes(wanted);
  const summaries = await findRunsOfPicks(results, agent, [id], problems);
  const runs = await openRuns(results, summaries, { picks: (one) => (isWanted(one) ? one : dropText(one)) }, problems);
  const counted = listCountedPicks(selectMeasures(runs)).filter(({ pick }) => isWanted(pick));
  const rank = ({ purpose }: Summary): number => PURPOSES.indexOf(purpose);
  const found = new Map<string, FoundPick>();
  for (const { summary, picks } of runs.sort((a, b) => rank(a.summary) - rank(b.summary) || newestFirst(a, b))) {
    for (const own of picks.filter((one) => isWanted(one) && !found.has(pickIdentity(one)))) {
      const verdicts = counted.find(({ pick }) => pickIdentity(pick) === pickIdentity(own))?.pick.results;
      found.set(pickIdentity(own), { summary, pick: { ...own, results: { ...own.results, ...verdicts } } });
    }
  }
  const isExact = ({ pick }: FoundPick): number => Number(normalizeId(itemKey(pick)) === wanted);
  const broken = summaries.flatMap((summary) =>
    Object.entries(summary.brokenExamples)
      .filter(([, ids]) => ids.some((one) => normalizeId(one) === wanted))
      .map(([reason]) => ({ summary, reason })),
  );
  return { picks: [...found.values()].sort((a, b) => isExact(b) - isExact(a)), broken: broken.at(0) };
}
