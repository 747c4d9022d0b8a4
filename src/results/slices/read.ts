// Reads runs with the little of each pick that slices need.
import pLimit from "p-limit";
import type { Item, Summary } from "../../model/results.ts";
import type { Store } from "../../storage/store.ts";
import { mapValues } from "../../util/collections.ts";
import { readItems, skipUnreadable } from "../repository.ts";
import { describeWhere, type Where } from "../where.ts";
import { checkWhere, ESTIMATED_SLICE, narrowRun, type Run } from "./narrow.ts";

const CONCURRENT_READS = 8;

export function dropText(item: Item): Item {
  const { messages: _messages, toolDefinitions: _tools, answer: _answer, userText: _request, results, ...rest } = item;
  return {
    ...rest,
    results: results && mapValues(results, ({ outcome, score, cause, kind }) => ({ outcome, score, cause, kind })),
  };
}

/** With `where`, each run is narrowed to that slice. One that cannot be read is left out, and named in `problems`. */
export async function readSliceRuns(
  results: Store,
  summaries: Summary[],
  where: Where | undefined,
  problems: string[],
  abridge = dropText,
): Promise<(Run & { estimated?: boolean })[]> {
  const runs = await pLimit(CONCURRENT_READS).map(summaries, async (summary) => {
    const items = await skipUnreadable(readItems(results, summary, abridge), problems);
    return items ? [where ? narrowRun({ summary, items }, where) : { summary, items }] : [];
  });
  return runs.flat();
}

/** Narrows an agent's summaries to the slice, if one is given, and adds to `notes` what a reader should know of that. */
export async function narrowSummaries(
  results: Store,
  summaries: Summary[],
  where: Where | undefined,
  notes: string[],
): Promise<Summary[]> {
  if (!where) return summaries;
  checkWhere(where, summaries);
  const unread: string[] = [];
  const runs = await readSliceRuns(results, summaries, where, unread);
  notes.push(`Only traffic with ${describeWhere(where)} counts.`, ...unread.map((message) => `Left out: ${message}`));
  if (runs.some(({ estimated }) => estimated)) notes.push(ESTIMATED_SLICE);
  return runs.map(({ summary }) => summary);
}
