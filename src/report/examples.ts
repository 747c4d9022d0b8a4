// Fills the page with examples. Views only refer to picks, so the text comes from the page that is being replaced, or
// else from the runs' items. That keeps a refresh cheap, and leaves the page the only copy of any conversation.
import pLimit from "p-limit";
import { itemKey } from "../results/items.ts";
import { readSummary, skipUnreadable, streamItems } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { interleave } from "../util/collections.ts";
import { LONG, toExample } from "./example.ts";
import { type Details, type Example, type Examples, measureBytes, type PickReference, type Report } from "./model.ts";

/** An example is kept at its full length if it takes no more than this share of the agent's room. */
const LONG_EXAMPLE_SHARE = 0.1;

const identify = ({ run, revision, key }: PickReference): string => `${run}/${revision}/${key}`;

/** Once `maxBytes` of items have been read, the examples that are still absent wait for the next refresh. */
export function createExampleLoader(results: Store, previous: Report | undefined, maxBytes: number) {
  let bytesRead = 0;
  const oneAtATime = pLimit(maxBytes === Infinity ? Infinity : 1);

  return async function loadExamples(agent: string, { wanted }: Details, room: number): Promise<Examples> {
    const shown = [...(previous?.agents ?? []), ...(previous?.adhoc ?? [])].filter(({ name }) => name === agent);
    const kept = shown.flatMap(({ examples }) => (examples ? [...examples.failures, ...examples.sample] : []));
    const known = new Map(kept.map((example) => [example.reference, example]));
    const all = [...wanted.found, ...wanted.recent, ...wanted.sample];
    const opened = new Set<string>();

    async function readRun({ run, from }: PickReference): Promise<void> {
      if (bytesRead >= maxBytes) return;
      opened.add(run);
      const summary = (await readSummary(results, agent, from, run))?.value;
      const own = new Map(all.flatMap((one) => (one.run === run && !known.has(identify(one)) ? [[one.key, one]] : [])));
      for await (const item of summary ? streamItems(results, summary) : []) {
        bytesRead += Buffer.byteLength(JSON.stringify(item));
        const reference = own.get(itemKey(item));
        if (!reference) continue;
        const long = wanted.sample.includes(reference) ? undefined : toExample(summary!, item, LONG);
        const example = long && measureBytes(long) <= room * LONG_EXAMPLE_SHARE ? long : toExample(summary!, item);
        known.set(identify(reference), { ...example, reference: identify(reference) });
      }
    }

    const taken = new Map<string, Example>();
    let [left, largest] = [room, 0];
    for (const reference of interleave([wanted.found, wanted.recent, wanted.sample])) {
      // The next example might not fit, and each refresh would then read its run only to leave it out.
      if (left < 1.5 * largest) break;
      const id = identify(reference);
      if (!known.has(id) && !opened.has(reference.run)) await oneAtATime(() => skipUnreadable(readRun(reference), []));
      const example = known.get(id);
      if (!example || taken.has(id)) continue;
      const bytes = measureBytes(example) + 1;
      [left, largest] = [left - bytes, Math.max(largest, bytes)];
      if (left >= 0) taken.set(id, example);
    }

    const list = (references: PickReference[]) =>
      [...new Set(references.map(identify))].flatMap((id) => taken.get(id) ?? []);
    const failures = list([...wanted.found, ...wanted.recent]);
    return { failures, sample: list(wanted.sample).filter((one) => !failures.includes(one)) };
  };
}
