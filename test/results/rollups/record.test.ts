import { expect, test } from "vitest";
import { summaryPrefix } from "../../../src/results/repository.ts";
import { rebuildRollups, recordInRollups } from "../../../src/results/rollups/record.ts";
import { isoTime } from "../../../src/util/time.ts";
import { memoryStore } from "../../stand-ins/memory-store.ts";
import { aRun, aSkippedRun, someItems, START, storeRuns } from "../../support/stored-runs.ts";

const HISTORY = "rollups/history/support.json";
const record = (results, { summary, items }) => recordInRollups(results, [{ summary, items }]);
const read = async (results, key) => JSON.parse((await results.read(key)).text);
const readRollups = async (results) => Promise.all((await results.list("rollups/")).map((key) => read(results, key)));
const hours = (count) =>
  Array.from({ length: count }, (_, hour) => aRun({ hour, items: someItems(6, 4, { first: hour * 10 }) }));

test("runs recorded twice, at once and in any order give the same rollups as one by one", async () => {
  const runs = [...hours(30), aRun({ kind: "adhoc", run: "x" }), aRun({ kind: "adhoc", run: "y" })];
  const results = memoryStore();
  await Promise.all([...runs.toReversed(), ...runs].map((run) => record(results, run)));
  expect(await readRollups(results)).toEqual(await readRollups(await storeRuns(memoryStore(), runs)));
  expect((await read(results, HISTORY)).days.map((day) => day.tally.runs)).toEqual([24, 6]);
});

test.each([0, 1])("a judged run replaces a skipped one from %i ms before, whichever arrives first", async (earlier) => {
  const judged = aRun();
  const skipped = aSkippedRun({ traffic: 70, finishedAt: isoTime(Date.parse(judged.summary.finishedAt) - earlier) });
  for (const order of [
    [skipped, judged],
    [judged, skipped],
  ]) {
    const { days } = await read(await storeRuns(memoryStore(), order), HISTORY);
    expect(days[0].tally).toMatchObject({ runs: 1, traffic: 100, skippedTraffic: 0 });
  }
});

test("a process that dies between the two writes is completed by the next call", async () => {
  const results = memoryStore();
  const dying = {
    ...results,
    write: (key, ...rest) => (key === HISTORY ? Promise.reject(new Error("killed")) : results.write(key, ...rest)),
  };
  await expect(record(dying, aRun())).rejects.toThrow("killed");
  await record(results, aRun());
  expect((await read(results, HISTORY)).days[0].tally.runs).toBe(1);
});

test("the history keeps the newest 90 days, whatever is backfilled", async () => {
  const results = await storeRuns(
    memoryStore(),
    [1, 90, 0].map((day) => aRun({ hour: day * 24 })),
  );
  expect((await read(results, HISTORY)).days.map((day) => day.date)).toEqual(["2026-11-03", "2027-01-31"]);
});

test("adhoc runs enter no history, and the newest three are kept", async () => {
  const runs = [3, 1, 4, 2].map((n) => aRun({ kind: "adhoc", run: `r${n}`, finishedAt: isoTime(START + n) }));
  const [adhoc, ...others] = await readRollups(await storeRuns(memoryStore(), runs));
  expect(adhoc.runs.map(({ run }) => run)).toEqual(["r4", "r3", "r2"]);
  expect(others.filter(({ days, failures }) => days ?? failures)).toEqual([]);
});

test("a rebuild repairs damaged rollups and forgets deleted runs", async () => {
  const runs = hours(26);
  const results = await storeRuns(memoryStore(), runs);
  await results.write(HISTORY, "{");
  await results.remove(`${summaryPrefix(runs[25].summary)}summary.json`);
  expect(await rebuildRollups(results, () => {})).toEqual([]);
  expect(await readRollups(results)).toEqual(await readRollups(await storeRuns(memoryStore(), runs.slice(0, 25))));
});

test("a rebuild names a damaged run and keeps the others", async () => {
  const runs = hours(3);
  const results = await storeRuns(memoryStore(), runs);
  await results.write(`${summaryPrefix(runs[1].summary)}items.jsonl`, "oops");
  expect(await rebuildRollups(results, () => {})).toEqual([expect.stringContaining(runs[1].summary.run)]);
  expect((await read(results, HISTORY)).days[0].tally.runs).toBe(2);
});

test("a newer release's rollups are left untouched", async () => {
  const results = await storeRuns(memoryStore(), hours(1));
  await results.write(HISTORY, '{"format":3}');
  await expect(rebuildRollups(results, () => {})).rejects.toThrow("newer Spotcheck");
  await expect(record(results, aRun({ hour: 1 }))).rejects.toThrow("newer Spotcheck");
  expect(await read(results, HISTORY)).toEqual({ format: 3 });
});
