// The random draw, and the estimate from it.
import { describe, expect, test } from "vitest";
import { drawPivotal } from "../../src/sampling/pivotal.ts";
import { estimate } from "../../src/stats/estimate.ts";
import { poolRates } from "../../src/stats/rate.ts";
import { sumBy } from "../../src/util/collections.ts";
import {
  countSubjects,
  draw,
  getRowIndex,
  makeInteractions,
  makePool,
  range,
  requests,
  seededRandom,
} from "./requests.ts";

const mean = (values) => sumBy(values, Number) / values.length;

describe("the pivotal method", () => {
  const toCandidates = (sizes) => sizes.map((size, index) => ({ index, size, items: 1 }));

  test("takes each candidate with a chance in proportion to its size, and weighs it by the inverse", () => {
    const draws = range(4000).map((seed) => drawPivotal(toCandidates([1, 2, 3, 4, 4, 6, 100]), 3, `${seed}`));
    expect(draws.every((picks) => new Set(picks.map(({ index }) => index)).size === 3)).toBe(true);
    [0.1, 0.2, 0.3, 0.4, 0.4, 0.6, 1].forEach((chance, index) => {
      const own = draws.flat().filter((pick) => pick.index === index);
      expect(Math.abs(own.length / draws.length - chance)).toBeLessThan(0.025);
      expect(own[0]).toMatchObject({ items: expect.closeTo(1 / chance, 9), certain: chance === 1 });
    });
  });

  test("takes one from each stretch of the order", () => {
    const picks = drawPivotal(toCandidates(range(70).fill(0.1)), 10, "1");
    expect(picks.map(({ index }) => Math.floor(index / 7))).toEqual(range(10));
  });
});

describe("the balanced draw", () => {
  const rows = requests({ count: 250, subjects: 14 }).map((row, n) => ({ ...row, itemCount: n % 7 ? 1 : 3 }));
  const pool = makePool(makeInteractions(rows));
  const traffic = sumBy(rows, (row) => row.itemCount);
  const draws = range(500).map((seed) => draw(pool, { budget: 20, randomShare: 1, seed: `${seed}` }));
  const toRows = (picks) => picks.map((pick) => rows[getRowIndex(pick)]);
  const isRare = (row) => row.subject >= 4;

  function measure(fails) {
    const truth = 1 - sumBy(rows, (row) => row.itemCount * fails(row)) / traffic;
    const rates = draws.map((picks) => {
      const judged = picks.map((pick) => ({ ...pick, outcome: fails(rows[getRowIndex(pick)]) ? "failed" : "passed" }));
      return estimate(judged, { traffic, brokenTraffic: 0, faultTraffic: 0, interactions: rows.length }).passRate;
    });
    return {
      bias: Math.abs(mean(rates.map((rate) => rate.estimate)) - truth),
      trueSize: (truth * (1 - truth)) / mean(rates.map((rate) => (rate.estimate - truth) ** 2)),
      claimedSize: poolRates(rates).effectiveSize / rates.length,
      held: mean(rates.map(({ low, high }) => low <= truth && truth <= high)),
    };
  }

  test("favours rare subjects, and so covers more of them than chance would", () => {
    const share = sumBy(rows.filter(isRare), (row) => row.itemCount) / traffic;
    expect(mean(draws.flatMap(toRows).map(isRare))).toBeGreaterThan(1.5 * share);
    const trafficOf = (subject) => sumBy(rows, (row) => row.itemCount * (row.subject === subject));
    const byChance = sumBy(range(14), (subject) => 1 - (1 - trafficOf(subject) / traffic) ** 20);
    expect(mean(draws.map(toRows).map(countSubjects))).toBeGreaterThan(1.2 * byChance);
  });

  test.each([
    ["the commonest subject", (row) => row.subject === 0],
    ["the rare subjects", isRare],
  ])("is unbiased and more precise than a plain one, and says so, if failures are in %s", (_, fails) => {
    const { bias, trueSize, claimedSize, held } = measure(fails);
    expect(bias).toBeLessThan(0.005);
    expect(claimedSize).toBeGreaterThan(1.2 * 20);
    expect(trueSize).toBeGreaterThan(claimedSize);
    expect(held).toBeGreaterThan(0.95);
  });

  test("claims no more than it has if failures have nothing to do with the request", () => {
    const { next } = seededRandom("release");
    const failing = new Set(rows.filter(() => next() < 0.3));
    const { bias, trueSize, claimedSize, held } = measure((row) => failing.has(row));
    expect(bias).toBeLessThan(0.012);
    expect(trueSize).toBeGreaterThan(16);
    expect(claimedSize).toBeLessThan(1.15 * trueSize);
    expect(held).toBeGreaterThan(0.93);
  });

  test.each([
    [60, 50],
    [2600, 20],
    [2600, 120],
  ])("of %i units takes %i, gives each version its share, and accounts for all traffic", (count, budget) => {
    const mixed = requests({ count }).map((row, n) => ({ ...row, version: n % 5 ? "1" : "2" }));
    const picks = draw(makePool(makeInteractions(mixed)), { budget, randomShare: 1 });
    expect(new Set(picks.map(getRowIndex)).size).toBe(budget);
    expect(Math.abs(picks.filter((pick) => getRowIndex(pick) % 5 === 0).length - budget / 5)).toBeLessThanOrEqual(1);
    expect(sumBy(picks, ({ weight }) => weight)).toBeCloseTo(count, 6);
    for (const { weight, duplicates } of picks) expect(weight).toBeGreaterThanOrEqual(1 + duplicates);
    const unsure = picks.filter(({ certain }) => !certain);
    expect(unsure.map(({ stratum }) => stratum)).toEqual(range(unsure.length));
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

  test("is a loss where the failures have the large weights", () => {
    const weigh = (failed) =>
      picks.map(({ stratum }) => ({
        pickedAs: "random",
        stratum: 2 * stratum + 1,
        weight: stratum % 5 ? 200 : failed,
        outcome: stratum % 5 ? "passed" : "failed",
      }));
    expect(findRatio(weigh(300))).toBeGreaterThan(1.1);
    expect(findRatio(weigh(100))).toBeLessThan(0.8);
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
