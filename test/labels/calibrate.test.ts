import { describe, expect, test } from "vitest";
import { summaryPrefix } from "../../src/results/repository.ts";
import { traceId } from "../support/builders.ts";
import { aRun, someItems, storeRuns } from "../support/stored-runs.ts";
import { byPeople, cliWithReviews, lenientRun, listCodes, numberOf } from "./support.ts";

const byJudge = (row) => (numberOf(row.traceId) % 1000 <= 160 ? "pass" : "fail");

test("with every pick labelled, the corrected rate is people's, beside the judge's", async () => {
  const { review, label, calibrate, spotcheck } = await cliWithReviews();
  await label(await review(200));
  const result = await calibrate();
  expect(result).toMatchObject({
    labelled: 200,
    agreement: 0.8,
    kappa: expect.closeTo(6 / 11, 9),
    sensitivity: 1,
    specificity: 0.5,
    passRate: { estimate: expect.closeTo(0.8, 9) },
    correctedRate: { estimate: expect.closeTo(0.6, 9), effectiveSize: expect.closeTo(200, 3) },
    trust: { level: "partly", message: expect.stringContaining("more lenient than people by about 20 points") },
    labelsToHalve: 600,
    needsMorePicks: true,
    notes: [],
  });
  expect(result.disagreements).toHaveLength(40);
  const { stdout } = await spotcheck("calibrate");
  expect(stdout).toContain(`${traceId(121)}  judge: pass, people: fail\n    Request: Where is order 121?`);
  expect(stdout).toMatch(/Judge's pass rate +│ 80%.*\n.*Corrected by people +│ 60%/);
});

test("picks count by their weights", async () => {
  const items = [
    ...someItems(50, 0, { pickedAs: "diverse", weight: 1, first: 201 }),
    ...someItems(50, 0, { weight: 9 }),
  ];
  const { review, label, calibrate } = await cliWithReviews([aRun({ items })]);
  await label(await review(100));
  expect(await calibrate()).toMatchObject({ agreement: 0.5, correctedRate: { estimate: expect.closeTo(0.9, 9) } });
});

test.for([
  ["trusted", 100, byJudge],
  ["untrusted", 100, (row) => numberOf(row.traceId) % 2],
  ["unknown", 20, byJudge],
  ["unknown", 100, () => "pass"],
])("the judge is %s after %d labels", async ([level, count, decide]) => {
  const { review, label, calibrate } = await cliWithReviews();
  await label(await review(count), decide);
  expect((await calibrate()).trust.level).toBe(level);
});

test("volunteered labels give no corrected rate, even where a review happened to draw their picks", async () => {
  const { review, label, calibrate } = await cliWithReviews();
  const rows = await review(100);
  await label(Array.from({ length: 40 }, (_, i) => ({ traceId: traceId(121 + i) })));
  const before = await calibrate();
  expect(before).toMatchObject({ labelled: 40, drawn: 0, agreement: 0, correctedRate: null });
  expect(listCodes(before)).toEqual(["no_labels", "volunteered"]);

  const alone = await cliWithReviews();
  await alone.label(await alone.review(100));
  await label([
    ...rows,
    { traceId: before.disagreements.find((one) => !rows.some((row) => row.traceId === one.traceId)).traceId },
  ]);
  expect((await calibrate()).correctedRate).toEqual((await alone.calibrate()).correctedRate);
});

test("a half-filled file gives a wider interval, and says so", async () => {
  const { review, label, calibrate } = await cliWithReviews();
  const rows = await review(100);
  expect(await label(rows, (row, index) => (index < 50 ? byPeople(row) : ""))).toMatchObject({ added: 50, blank: 50 });
  const half = await calibrate();
  expect(listCodes(half)).toEqual(["partly_labelled"]);
  expect(half.correctedRate.low).toBeLessThan(0.6);
  expect(half.correctedRate.high).toBeGreaterThan(0.6);
  await label(rows);
  expect((await calibrate()).correctedRate.effectiveSize).toBeGreaterThan(1.5 * half.correctedRate.effectiveSize);
});

test("a file in which only the failures are marked gives no rate, and says why", async () => {
  const { review, label, calibrate } = await cliWithReviews();
  await label(await review(100), (row) => (byPeople(row) === "fail" ? "fail" : ""));
  const result = await calibrate();
  expect(result.correctedRate).toBeNull();
  expect(listCodes(result)).toEqual(["selective_labels"]);
});

test("labels of an old version still correct a new one, with notes, and hide none of its drop", async () => {
  const { review, label, calibrate, results } = await cliWithReviews();
  await label(await review(200));
  await storeRuns(results, [aRun({ hour: 24 * 20, items: someItems(100, 100, { first: 1001, version: "2" }) })]);
  const result = await calibrate();
  expect(result).toMatchObject({ labelled: 200, correctedRate: { estimate: expect.closeTo(0.3, 9) } });
  expect(listCodes(result)).toEqual(["other_version", "old_labels", "unreviewed_traffic"]);
});

test("picks without weights grade the judge, and give no rate", async () => {
  const items = someItems(160, 40, { pickedAs: "diverse", weight: null });
  const { review, label, calibrate } = await cliWithReviews([aRun({ items })]);
  await label(await review(200));
  const result = await calibrate();
  expect(result).toMatchObject({ agreement: 0.8, passRate: null, correctedRate: null });
  expect(listCodes(result)).toEqual(["no_estimate"]);
});

test("a damaged run is left out, and named", async () => {
  const runs = [lenientRun(), lenientRun({ hour: 1, first: 1001 })];
  const { review, label, calibrate, results } = await cliWithReviews(runs);
  await results.write(`${summaryPrefix(runs[1].summary)}items.jsonl`, "{");
  await label(await review(400));
  const result = await calibrate();
  expect([result.labelled, listCodes(result)]).toEqual([200, ["left_out"]]);
});

describe("compare", () => {
  // The judge likes version 2 better, and people like it less.
  const versions = (rest) => [
    aRun({ items: someItems(120, 80) }),
    aRun({ hour: 1, items: someItems(190, 10, { first: 1001, version: "2" }), ...rest }),
  ];
  const decide = (row) =>
    numberOf(row.traceId) <= 120 || (numberOf(row.traceId) > 1000 && numberOf(row.traceId) <= 1060) ? "pass" : "fail";

  test("gives the corrected difference beside the judge's once both sides have labels, with crashes as failures", async () => {
    const { review, label, spotcheck } = await cliWithReviews(versions({ broken: 500 }));
    const compare = async () => (await spotcheck("compare", "support:1", "support:2", "--json")).json[0];
    const [judged] = (await compare()).evaluators;
    await label(await review(200, "--to", "2026-11-02T01:00Z"), decide);
    expect(await compare()).toMatchObject({
      evaluators: [judged],
      notes: [expect.stringContaining("on this side too")],
    });
    await label(await review(200), decide);
    expect((await compare()).evaluators).toMatchObject([
      {
        ...judged,
        a: { ...judged.a, labelled: 200, correctedRate: { estimate: expect.closeTo(0.6, 9) } },
        b: { ...judged.b, labelled: 200, correctedRate: { estimate: expect.closeTo(0.3 * 0.8, 9) } },
        correctedDifference: { estimate: expect.closeTo(-0.36, 9) },
        correctedVerdict: "worse",
      },
    ]);
    expect(judged.difference.estimate).toBeCloseTo(0.16, 9);
    expect((await spotcheck("compare", "support:1", "support:2")).stdout).toMatch(
      /Corrected by people.*\n.*\n.*-36\.0.*worse/,
    );
  });

  test("lends no label to another answer that has the same trace id", async () => {
    const replay = aRun({
      hour: 1,
      items: someItems(190, 10, { version: "2", startedAt: "2026-11-02T01:30:00.000Z" }),
    });
    const { review, label, spotcheck } = await cliWithReviews([versions()[0], replay]);
    await label(await review(200, "--to", "2026-11-02T01:00Z"));
    const [row] = (await spotcheck("compare", "support:1", "support:2", "--json")).json[0].evaluators;
    expect(row.correctedDifference).toBeUndefined();
  });
});

describe("two series", () => {
  const again = (examples) => {
    const run = aRun({
      items: someItems(125, 75),
      series: "b",
      kind: "adhoc",
      run: "adhoc-b",
      finishedAt: "2026-11-03T00:00:00.000Z",
    });
    run.summary.evaluators.relevance.examples = examples;
    return run;
  };

  test("are graded on the same labels, less those of the examples", async () => {
    const { review, label, calibrate, results } = await cliWithReviews();
    await label(await review(200));
    await storeRuns(results, [again([traceId(130), traceId(131)])]);
    const result = await calibrate();
    expect(result).toMatchObject({ series: "a", labelled: 200 });
    const shared = { current: { labelled: 198, agreement: 160 / 198 }, fixed: 0, broken: 33 };
    expect(result.otherSeries).toMatchObject([{ series: "b", labelled: 198, agreement: 193 / 198, shared }]);
    expect(listCodes(result.otherSeries[0])).toEqual(["examples"]);
  });

  test("leave the monitored one first while no label grades the trial", async () => {
    const { calibrate } = await cliWithReviews([lenientRun(), again()]);
    expect(await calibrate()).toMatchObject({ series: "a", labelled: 0, kappa: null, correctedRate: null });
  });
});

describe("where the same traces were judged as turns and then as conversations", () => {
  const turns = aRun({ kind: "adhoc", run: "adhoc-turns", items: someItems(100, 20) });
  /** Each has the id of a first turn that passed. */
  const conversations = aRun({
    kind: "adhoc",
    run: "adhoc-conversations",
    unit: "conversation",
    series: "b",
    finishedAt: "2026-11-02T02:00:00.000Z",
    items: someItems(30, 30),
  });
  const passUpTo = (last) => (row) => (numberOf(row.traceId) <= last ? "pass" : "fail");

  test("a turn's label never grades its conversation, and each file is taken for its own unit", async () => {
    const { results, review, label, calibrate } = await cliWithReviews([turns]);
    const ofTurns = await review(120);
    await label(ofTurns, passUpTo(100));
    await storeRuns(results, [conversations]);
    expect(await calibrate()).toMatchObject({ series: "b", labelled: 0, otherSeries: [{ series: "a", agreement: 1 }] });

    const ofConversations = await review(120);
    expect(ofConversations).toHaveLength(60);
    expect(await label(ofConversations, passUpTo(30))).toMatchObject({ added: 60, changed: 0 });
    expect(await label(ofTurns, passUpTo(100))).toMatchObject({ unchanged: 120 });
    expect(await calibrate()).toMatchObject({
      series: "b",
      agreement: 1,
      correctedRate: { estimate: expect.closeTo(0.5, 9) },
      notes: [],
      otherSeries: [{ series: "a", labelled: 120, agreement: 1, shared: { current: { labelled: 0 } } }],
    });
  });

  test("a volunteered label is about the unit that was judged last", async () => {
    const { label, calibrate } = await cliWithReviews([turns, conversations]);
    await label([{ traceId: traceId(40) }], () => "fail");
    expect(await calibrate()).toMatchObject({ series: "b", labelled: 1, agreement: 1, otherSeries: [] });
  });
});
