import { expect, test } from "vitest";
import { findRunsOfPicks } from "../../src/results/pick-index.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { counting } from "../report/crowd.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { traceId } from "../support/builders.ts";
import { aRun, someItems, storeRuns } from "../support/stored-runs.ts";

const history = (runs, picks) =>
  Array.from({ length: runs }, (_, hour) => aRun({ hour, items: someItems(picks, 0, { first: 1 + hour * picks }) }));
const find = async (results, id) => (await findRunsOfPicks(results, "support", [id])).map(({ run }) => run);

test("a pick is found in three reads and no listing, before and after its entry has moved to a shard", async () => {
  const runs = history(12, 500);
  const results = await storeRuns(memoryStore(), runs);
  for (const [n, run] of [
    [1, runs[0]],
    [6000, runs[11]],
  ]) {
    const { counted, seen } = counting(results);
    expect(await find(counted, traceId(n).toUpperCase())).toEqual([run.summary.run]);
    expect([seen.reads.length, seen.lists]).toEqual([3, 0]);
  }
  expect(await find(results, traceId(7000))).toEqual([]);
});

test("runs from before the index are found, also by someone who may not write, and are then indexed", async () => {
  const runs = history(3, 2);
  const results = await storeRuns(memoryStore(), runs.slice(0, 2));
  for (const key of await results.list("rollups/index/")) await results.remove(key);
  await storeRuns(results, runs.slice(2));
  const readOnly = { ...results, write: () => Promise.reject(new ServiceError("setup", "No role.")) };
  expect(await find(readOnly, traceId(1))).toEqual([runs[0].summary.run]);
  await find(results, traceId(1));
  const { counted, seen } = counting(results);
  expect([await find(counted, traceId(3)), seen.lists]).toEqual([[runs[1].summary.run], 0]);
});

test("a damaged index loses no pick", async () => {
  const runs = history(2, 2);
  const results = await storeRuns(memoryStore(), runs.slice(0, 1));
  await results.write("rollups/index/support/recent.json", "{");
  await storeRuns(results, runs.slice(1));
  expect(await find(results, traceId(1))).toEqual([runs[0].summary.run]);
});
