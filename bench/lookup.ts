import { findRunsOfPicks } from "../src/results/pick-index.ts";
import { readItems } from "../src/results/repository.ts";
import { counting } from "../test/report/crowd.ts";
import { memoryStore } from "../test/stand-ins/memory-store.ts";
import { traceId } from "../test/support/builders.ts";
import { aRun, someItems, storeRuns } from "../test/support/stored-runs.ts";
import { mean, printTable, range } from "./support.ts";

const PICKS = 50;
const LOOKUPS = 200;

/** Opens picks by their trace ids as a history of hourly runs grows. */
export async function lookup(): Promise<void> {
  const results = memoryStore();
  const rows = [];
  let hour = 0;
  for (const months of [1, 10]) {
    for (; hour < months * 30 * 24; hour++) {
      await storeRuns(results, [aRun({ hour, items: someItems(PICKS, 0, { first: 1 + hour * PICKS }) })]);
    }
    const costs = [];
    for (const n of range(LOOKUPS)) {
      const { counted, seen } = counting(results);
      const [id, started] = [traceId(1 + Math.floor((n / LOOKUPS) * hour * PICKS)), performance.now()];
      const [summary] = await findRunsOfPicks(counted, "support", [id]);
      if (!(await readItems(counted, summary!)).some((item) => item.traceId === id))
        throw new Error(`${id} was not found.`);
      costs.push({ reads: seen.reads.length + seen.lists, bytes: seen.bytesRead, ms: performance.now() - started });
    }
    const average = (key: "reads" | "bytes" | "ms") => mean(costs.map((cost) => cost[key]));
    rows.push({
      months,
      reads: average("reads").toFixed(1),
      KB: Math.round(average("bytes") / 1000),
      ms: average("ms").toFixed(1),
    });
  }
  printTable(`Opening a pick by its trace id, mean of ${LOOKUPS}`, rows);
}
