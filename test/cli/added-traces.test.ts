// Further files for a window that has a result.
import { expect, test } from "vitest";
import { ServiceError } from "../../src/index.ts";
import { summaryPrefix } from "../../src/results/repository.ts";
import { DAY } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { rig, rows } from "./rig.ts";

const HOUR_10 = { from: "2026-12-01T10:00Z", to: "2026-12-01T11:00Z" };
const traffic = (count, first, fields = {}) =>
  rows(count, (n) => ({ id: traceId(n), timestamp: "2026-12-01T10:30:00Z", ...fields }), first);
const [GOOD, BAD] = [traffic(10, 1), traffic(90, 11, { response: "BAD" })];
const OVERLAPPING = GOOD.slice(5).concat(BAD);

function setUp(settings = {}) {
  const tools = rig({ maxTraces: 8, ...settings });
  const backfill = (...files) =>
    tools.spotcheck().backfill({ ...HOUR_10, traces: files.filter(Boolean).map(tools.file) });
  /** Makes the window one that does not know its traces, as earlier releases and Application Insights leave it. */
  async function forgetTraces({ countedFiles: _files, ...summary }) {
    const { results } = tools.stores;
    for (const key of await results.list(summaryPrefix(summary)))
      if (key.includes("/traces-")) await results.remove(key);
    await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
  }
  return { ...tools, backfill, forgetTraces };
}

const rateOf = ({ evaluators }) => Number(evaluators.relevance.successRate.estimate.toFixed(6));

test.for([
  ["alone", [BAD], {}],
  ["with the first", [GOOD, BAD], {}],
  ["with some of the first one's traces", [OVERLAPPING], {}],
  ["in pools that are thinned", [OVERLAPPING], { maxPool: 9 }],
  ["without stored conversations", [BAD], { storeContent: false }],
])("a second file counts in the window, given %s", async ([, [file, other], settings]) => {
  const { backfill, calls, spotcheck, stores } = setUp(settings);
  const [first] = await backfill(GOOD);
  const picks = await spotcheck().items(first);
  const [second] = await backfill(file, other);
  expect([rateOf(first), rateOf(second), second.run, calls.length]).toEqual([1, 0.1, first.run, 16]);
  expect(second).toMatchObject({ status: "completed", traffic: 100, funnel: { found: 100 } });
  expect((await spotcheck().items(second)).slice(8)).toEqual(picks);
  expect(JSON.parse((await stores.results.read("latest/support.json")).text).traffic).toBe(100);
  for (const again of [[GOOD], [BAD.toReversed()], [GOOD, BAD]]) expect(await backfill(...again)).toEqual([]);
  expect(calls).toHaveLength(16);
});

test("the window's counts, checks and slices are those of both files read together", async () => {
  const settings = { maxTraces: 100, dimensions: { tenant: "tenant" } };
  const first = [
    ...traffic(6, 1, { version: "1", dimensions: { tenant: "a" } }),
    ...traffic(2, 7, { version: "1", response: "" }),
  ];
  const second = [
    ...traffic(5, 11, { version: "1", dimensions: { tenant: "b" }, response: "BAD" }),
    ...traffic(7, 21, { version: "2", dimensions: { tenant: "a" } }),
  ];
  const [together] = await setUp(settings).backfill(first, second);
  const { backfill } = setUp(settings);
  await backfill(first);
  const [added] = await backfill(second);
  const figures = ({ traffic: total, funnel, checks, checkScores, evaluators, versions, dimensions, brokenExamples }) =>
    JSON.parse(
      JSON.stringify({ total, funnel, checks, checkScores, evaluators, versions, dimensions, brokenExamples }),
      (_key, value) => (typeof value === "number" ? Number(value.toFixed(4)) : value),
    );
  expect(figures(added)).toEqual(figures(together));
});

test("transcripts without ids are not counted again for being in another order", async () => {
  const { backfill } = setUp();
  const withoutIds = GOOD.map((row) => ({ ...row, id: undefined }));
  await backfill(withoutIds);
  expect(await backfill(withoutIds.toReversed())).toEqual([]);
});

test("a window that does not know its traces refuses other files, and takes them after the command that it gives", async () => {
  const { backfill, forgetTraces, calls } = setUp();
  await forgetTraces((await backfill(GOOD))[0]);
  for (const files of [[BAD], [GOOD, BAD]]) {
    const notes = [expect.stringMatching(/cannot tell.*only the files that the window was judged from/)];
    expect(await backfill(...files)).toMatchObject([{ status: "failed", notes }]);
  }
  expect([await backfill(GOOD), calls.length]).toEqual([[], 8]);
  expect([rateOf((await backfill(BAD))[0]), calls.length]).toEqual([0.1, 16]);
});

test("an export of such a window that differs at its edges is left out, with a note", async () => {
  const { backfill, forgetTraces, notes } = setUp();
  await forgetTraces((await backfill(BAD))[0]);
  expect(await backfill(BAD.slice(1).concat(traffic(2, 200)))).toEqual([]);
  expect(notes.at(-1).message).toContain("The files were not added to 1 of the windows");
});

test.for([
  ["the same ids under another version", traffic(10, 1, { version: "2" }), {}, /may be a replay/],
  ["another judge", BAD, { evaluators: [{ name: "relevance", judgeModel: "other" }] }, /settings of relevance/],
  ["no room under the cap", BAD, { maxTracesPerDay: 8 }, /stays as it is.*maxTracesPerDay/],
])("with %s, the window stays and the command fails", async ([, second, settings, message]) => {
  const { backfill, configure, stores, calls } = setUp();
  const key = `${summaryPrefix((await backfill(GOOD))[0])}summary.json`;
  const before = await stores.results.read(key);
  configure(settings);
  expect(await backfill(second)).toMatchObject([{ status: "failed", notes: [expect.stringMatching(message)] }]);
  expect([await stores.results.read(key), calls.length]).toEqual([before, 8]);
});

test("a window that a stopped command began with one file ends with both", async () => {
  const { backfill, model, clock } = setUp();
  model.intercept = () => Promise.reject(new ServiceError("setup", "The key is wrong."));
  await backfill(GOOD);
  model.intercept = () => undefined;
  clock.at += DAY;
  expect((await backfill(BAD)).map(rateOf)).toEqual([0.1]);
});

test("without a judge, a second file adds to the counts, and a judge later gets the picks of both", async () => {
  const { spotcheck, file, env, backfill } = setUp();
  const withoutJudge = spotcheck({
    judges: undefined,
    env: { ...env, SPOTCHECK_JUDGE_URL: "", SPOTCHECK_JUDGE_MODEL: "" },
  });
  await withoutJudge.backfill({ ...HOUR_10, traces: [file(GOOD)] });
  const added = await withoutJudge.backfill({ ...HOUR_10, traces: [file(BAD)] });
  expect(added).toMatchObject([{ status: "completed", traffic: 100 }]);
  expect((await backfill(GOOD)).map(rateOf)).toEqual([0.1]);
});
