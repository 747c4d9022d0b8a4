// Two versions of a dataset use the same row ids, and a label of one answer says nothing of the other.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { rig, rows } from "../cli/rig.ts";

async function withDatasets() {
  const { spotcheck, file, configure, stores } = rig();
  const library = spotcheck();
  const judge = async (response) => (await library.run({ traces: [file(rows(4, { response }))] }))[0].run;
  async function review(label) {
    const path = file([]);
    await library.review({ file: path });
    const lines = readFileSync(path, "utf8").split("\n").filter(Boolean);
    return lines.map((line) => ({ ...JSON.parse(line), label }));
  }
  return { library, file, configure, judge, review, results: stores.results };
}

test("each version's review grades its own verdicts, in whichever order they are stored", async () => {
  const { library, file, configure, judge, review } = await withDatasets();
  await judge("BAD");
  const first = await review("fail");
  await judge("Fine.");
  const second = await review("pass");
  expect(second.map(({ answer }) => answer)).toEqual(Array(4).fill("Fine."));
  for (const lines of [second, first])
    expect(await library.label({ file: file(lines) })).toMatchObject({ added: 4, volunteered: 0 });
  expect(await library.calibrate()).toMatchObject([{ labelled: 8, drawn: 8, agreement: 1 }]);
  expect((await library.show("row-1")).labels).toMatchObject([{ label: "pass" }]);

  const compared = [];
  configure({ evaluators: [{ type: "rubric", name: "relevance", criteria: "It helps." }] });
  await library.rejudge({ labelled: true }, { onComparison: (one) => compared.push(one) });
  expect(compared).toMatchObject([{ after: { labelled: 8, agreement: 1 } }]);
});

test("a volunteered label stays with its version, and needs its run once there are two", async () => {
  const { library, file, judge } = await withDatasets();
  const row = { traceId: "row-1", evaluator: "relevance" };
  const old = await judge("BAD");
  await library.label({ file: file([{ ...row, label: "fail" }]) });
  const run = await judge("Fine.");
  expect((await library.show("row-1")).labels).toEqual([]);
  expect(await library.calibrate()).toMatchObject([{ labelled: 1, agreement: 1 }]);

  const passes = file([{ ...row, label: "pass" }]);
  await expect(library.label({ file: passes })).rejects.toThrow(`different picks in the runs ${old} and ${run}`);
  expect(await library.label({ file: passes, run })).toMatchObject({ added: 1, changed: 0 });
  expect(await library.calibrate()).toMatchObject([{ labelled: 2, agreement: 1 }]);
});

test("an earlier release's review and labels stay with the version that they were drawn from", async () => {
  const { library, file, judge, review, results } = await withDatasets();
  await judge("BAD");
  await library.label({ file: file(await review("pass")) });
  for (const key of ["labels/support.json", "reviews/support.json"])
    await results.write(key, (await results.read(key)).text.replace(/,"pickDigests?":("\w+"|\[.*?\])/g, ""));
  await judge("Fine.");
  await library.label({ file: file(await review("pass")) });
  expect(await library.calibrate()).toMatchObject([{ labelled: 8, drawn: 8, agreement: 0.5 }]);
});
