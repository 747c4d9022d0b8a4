// The risk model, the draw that it orders, and the estimate from that draw.
import { describe, expect, test } from "vitest";
import { drawInProportion } from "../../src/sampling/draw.ts";
import { BUCKETS, encodeFeatures, learnVerdict, predictRisks } from "../../src/sampling/risk-model.ts";
import { extractSignals } from "../../src/sampling/signals.ts";
import { estimate } from "../../src/stats/estimate.ts";
import { poolRates } from "../../src/stats/rate.ts";
import { sumBy } from "../../src/util/collections.ts";
import { anInteraction } from "../support/builders.ts";
import { draw, getRowIndex, makeInteractions, makePool, range, requests, seededRandom } from "./requests.ts";

const mean = (values) => sumBy(values, Number) / values.length;
const toSignals = ({ checks = {}, ...fields }) => extractSignals(anInteraction(fields), checks);

function train(rows, fails) {
  const model = new Int8Array(BUCKETS);
  for (const row of rows) learnVerdict(model, encodeFeatures(toSignals(row)), fails(row));
  return model;
}

describe("the risk model", () => {
  const vary = (seed, change) =>
    requests({ count: 600, seed }).map((row, n) => ({ ...row, ...change(n % 5 === 0), bad: n % 5 === 0 }));

  test.each([
    ["a failed check", (bad) => ({ checks: { quick: bad ? "failed" : "passed" } })],
    ["how the answer begins", (bad) => ({ answer: bad ? "Sorry, I cannot" : "Here, it is now" })],
    ["the answer's length", (bad) => ({ answer: "It is on its way. ".repeat(bad ? 40 : 1) })],
    ["a tool", (bad) => ({ toolCalls: [{ name: bad ? "refund" : "search", arguments: {}, outcome: "succeeded" }] })],
  ])("foresees the failures of new requests from %s", (_, change) => {
    const rows = vary("new", change);
    const model = train(vary("old", change), ({ bad }) => bad);
    const [risks] = predictRisks(
      [model],
      rows.map((row) => ({ signals: toSignals(row) })),
    );
    expect(mean(rows.map(({ bad }, i) => risks[i] > 0.5 === bad))).toBeGreaterThan(0.95);
  });

  test("keeps a bounded number of features of any request, and ignores ones that are damaged", () => {
    const userText = requests({ count: 2000, subjects: 500 })
      .map((row) => row.userText)
      .join(" ");
    expect(encodeFeatures(toSignals({ userText })).length).toBeLessThan(700);
    const model = new Int8Array(BUCKETS);
    for (const damaged of ["", "?", "AAAA", "/".repeat(40)]) learnVerdict(model, damaged, true);
    expect(model.some(Boolean)).toBe(false);
  });
});

describe("a draw that is ordered by risk", () => {
  const history = requests({ count: 1000, seed: "history" });
  const rows = requests({ count: 1200, seed: "now" }).map((row, n) => ({ ...row, itemCount: n % 7 ? 1 : 5 }));
  const pool = makePool(makeInteractions(rows));
  const traffic = sumBy(rows, (row) => row.itemCount);
  const bySubject = (subject) => (row) => row.subject === subject;
  const models = [1, 2].map((subject) => train(history, bySubject(subject)));

  function measure(fails, given) {
    const truth = 1 - sumBy(rows, (row) => row.itemCount * fails(row)) / traffic;
    const rates = range(600).map((seed) => {
      const picks = drawInProportion(pool.units, new Set(), 25, `${seed}`, given).map(({ index, items, stratum }) => {
        const outcome = fails(rows[getRowIndex(pool.units[index])]) ? "failed" : "passed";
        return { pickedAs: "random", weight: items, stratum, outcome };
      });
      return estimate(picks, { traffic, brokenTraffic: 0, faultTraffic: 0, interactions: rows.length }).passRate;
    });
    const variance = mean(rates.map((rate) => (rate.estimate - truth) ** 2));
    return {
      bias: Math.abs(mean(rates.map((rate) => rate.estimate)) - truth),
      trueSize: (truth * (1 - truth)) / variance,
      claimedSize: poolRates(rates).effectiveSize / rates.length,
      held: mean(rates.map(({ low, high }) => low <= truth && truth <= high)),
    };
  }

  test.each([1, 2])("is more precise for each of two unrelated evaluators, and says so: %d", (subject) => {
    const { bias, trueSize, claimedSize, held } = measure(bySubject(subject), models);
    expect(bias).toBeLessThan(0.004);
    expect(claimedSize).toBeGreaterThan(1.6 * 25);
    expect(trueSize).toBeGreaterThan(claimedSize);
    expect(held).toBeGreaterThan(0.95);
  });

  test("is as good as a plain one, and claims no more, when the model is wrong", () => {
    const { next } = seededRandom("release");
    const failing = new Set(rows.filter(() => next() < 0.3));
    const { bias, trueSize, claimedSize, held } = measure((row) => failing.has(row), models);
    expect(bias).toBeLessThan(0.01);
    expect(trueSize).toBeGreaterThan(22);
    expect(claimedSize).toBeLessThan(1.1 * trueSize);
    expect(held).toBeGreaterThan(0.93);
  });

  test("has the diverse picks and the weights of a plain one, and each version's share", () => {
    const mixed = makePool(makeInteractions(rows.map((row, n) => ({ ...row, version: n % 5 ? "1" : "2" }))));
    const [plain, ordered] = [[], models].map((given) => draw(mixed, { budget: 50, randomShare: 0.5, models: given }));
    expect(ordered.slice(0, 25)).toEqual(plain.slice(0, 25));
    expect(ordered.map(({ weight }) => weight)).toEqual(plain.map(({ weight }) => weight));
    expect(ordered.slice(25).map(({ stratum }) => stratum)).toEqual(range(25));
    expect(plain.some((pick) => "stratum" in pick)).toBe(false);
    const [before, after] = [plain, ordered].map((picks) => picks.filter((pick) => getRowIndex(pick) % 5 === 0));
    expect(after).toHaveLength(before.length);
  });
});

describe("the gain that an estimate claims", () => {
  const picks = range(25).map((stratum) => ({
    pickedAs: "random",
    weight: 200,
    stratum,
    outcome: stratum < 8 ? "failed" : "passed",
  }));
  const findRatio = (given, interactions = 5000) =>
    estimate(given, { traffic: 5000, brokenTraffic: 0, faultTraffic: 0, interactions }).varianceRatio;

  test("is large where neighbours agree, and absent without strata", () => {
    expect(findRatio(picks)).toBeLessThan(0.25);
    expect(findRatio(picks.map((pick) => ({ ...pick, stratum: undefined })))).toBeUndefined();
  });

  test.each([
    ["a slice whose picks are no neighbours", picks.filter(({ stratum }) => stratum % 2), 5000],
    [
      "turns of a few conversations",
      picks.map((pick) => ({ ...pick, conversationId: `${pick.stratum >> 3 && 1}` })),
      5000,
    ],
    ["a pool no larger than the draw", picks, 25],
  ])("is none for %s", (_, given, interactions) => {
    expect(findRatio(given, interactions)).toBeCloseTo(1, 6);
  });
});
