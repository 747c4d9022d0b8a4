import { describe, expect, it } from "vitest";
import { scoreItems } from "../../src/results/items.ts";
import { drawPivotal } from "../../src/sampling/pivotal.ts";
import { seededNumbers } from "../../src/sampling/random.ts";
import { estimate } from "../../src/stats/estimate.ts";
import { poolRates } from "../../src/stats/rate.ts";
import { sumBy } from "../../src/util/collections.ts";
import { range } from "../sampling/requests.ts";

const makePicks = (count, pickedAs, weight, outcome) => range(count).map(() => ({ pickedAs, weight, outcome }));
const makeTraffic = (traffic, faultTraffic = 0, brokenTraffic = faultTraffic) => ({
  traffic,
  faultTraffic,
  brokenTraffic,
});
const NO_RATES = { passRate: null, successRate: null };

describe("an estimate", () => {
  const random = [...makePicks(9, "random", 99, "passed"), ...makePicks(1, "random", 99, "failed")];
  const sample = [...makePicks(10, "diverse", 1, "failed"), ...random];

  it("lets diverse picks count for themselves, and random picks for the rest", () => {
    const { coverage, passRate, successRate } = estimate(sample, makeTraffic(1000));
    expect(passRate.estimate).toBeCloseTo(0.891, 9);
    expect(successRate.estimate).toBeCloseTo(0.891, 9);
    expect(coverage).toBe(1);
  });

  it("keeps a window of two or three verdicts when rates are pooled", () => {
    for (const traffic of [2, 3, 4, 6])
      for (const last of ["diverse", "random"])
        for (const passes of [1, 2]) {
          const picks = [...makePicks(passes, "diverse", 1, "passed"), ...makePicks(1, last, 1, "failed")];
          const { passRate } = estimate(picks, makeTraffic(Math.max(traffic, picks.length)));
          if (!passRate) continue;
          expect(passRate.effectiveSize).toBeGreaterThanOrEqual(1);
          expect(poolRates([passRate, passRate]).traffic).toBeCloseTo(2 * passRate.traffic, 9);
        }
  });

  it("counts crashes against the success rate, but not faults of telemetry", () => {
    const { coverage, passRate, successRate } = estimate(sample, makeTraffic(2500, 1000, 1500));
    expect(passRate.estimate).toBeCloseTo(0.891, 9);
    expect(successRate.estimate).toBeCloseTo(0.891 / 2, 9);
    expect(coverage).toBeCloseTo(0.4, 9);
  });

  it.each([
    ["skipped", 0.5],
    ["errored", 2 / 3],
    ["missing", 2 / 3],
  ])("leaves %s picks out of the pass rate; beside crashes, only lost verdicts are made up for", (outcome, success) => {
    const picks = [...makePicks(5, "random", 100, "passed"), ...makePicks(5, "random", 100, outcome)];
    const { passRate, successRate } = estimate(picks, makeTraffic(1500, 500));
    expect(passRate.estimate).toBe(1);
    expect(successRate.estimate).toBeCloseTo(success, 9);
  });

  it("is wide for 3 passes of 3, however many copies they have", () => {
    const picks = makePicks(3, "all", 500, "passed").map((pick) => ({ ...pick, duplicates: 499 }));
    expect(estimate(picks, makeTraffic(1500)).passRate).toMatchObject({
      estimate: 1,
      low: expect.closeTo(0.37, 2),
      high: 1,
    });
  });

  it("gives a success rate of 0 when every trace crashed", () => {
    const { passRate, successRate } = estimate([], makeTraffic(200, 200));
    expect(passRate).toBeNull();
    expect(successRate).toMatchObject({ estimate: 0, low: 0, high: expect.closeTo(0.02, 2) });
  });

  it.each([
    ["there is no traffic", [], 0],
    ["the picks have no weights", makePicks(10, "diverse", null, "passed"), 1000],
    ["nothing was scored", makePicks(10, "random", 100, "errored"), 1000],
    [
      "only diverse picks were scored",
      [...makePicks(10, "diverse", 1, "passed"), ...makePicks(10, "random", 99, "missing")],
      1000,
    ],
  ])("gives no rate when %s", (_, picks, traffic) => {
    expect(estimate(picks, makeTraffic(traffic))).toMatchObject(NO_RATES);
  });

  it("is less sure of the crashes in a thinned window", () => {
    const items = makePicks(50, "random", 100, "passed").map((pick) => ({
      ...pick,
      version: "1",
      results: { judge: { outcome: "passed" } },
    }));
    const upperBound = (interactions) =>
      scoreItems([{ name: "judge" }], items, [{ version: "1", ...makeTraffic(10_000, 5000), interactions }]).evaluators
        .judge.successRate.high;
    expect(upperBound(100)).toBeGreaterThan(upperBound(10_000) + 0.05);
  });
});

describe("over many windows", () => {
  const WINDOWS = 1200;
  const TRACES = 200;
  const ODD = 20;

  /** The first units are odd: they fail three times as often as the agent does, and are the diverse picks. */
  function judgedWindow(seed, { rate, itemCounts = [1], missing = 0, skipped = 0 }) {
    const next = seededNumbers(`window ${seed}`, 3 * TRACES);
    const odd = Math.min(1, 3 * (1 - rate));
    const usual = ((1 - rate) * TRACES - odd * ODD) / (TRACES - ODD);
    const units = range(TRACES).map((index) => {
      const verdict = next() < (index < ODD ? odd : usual) ? "failed" : "passed";
      const outcome = next() < skipped ? "skipped" : next() < missing ? "missing" : verdict;
      const items = itemCounts[index % itemCounts.length];
      return { index, items, size: items * (index % 5 ? 1 : 2), outcome };
    });
    const makePick = (pickedAs, { index, items, certain }) => ({
      pickedAs,
      weight: items,
      certain,
      outcome: units[index].outcome,
    });
    const picks = [
      ...range(ODD).map((index) => makePick("diverse", { index, items: units[index].items })),
      ...drawPivotal(units.slice(ODD), 30, `${seed}`).map((drawn) => makePick("random", drawn)),
    ];
    return estimate(picks, { ...makeTraffic(sumBy(units, (unit) => unit.items)), interactions: TRACES }).passRate;
  }

  const shareHolding = (rates, truth) =>
    rates.filter(({ low, high }) => low <= truth && truth <= high).length / rates.length;

  it.each([
    { rate: 0.5 },
    { rate: 0.99 },
    { rate: 0.9, itemCounts: [1, 1, 4, 10], missing: 0.1 },
    { rate: 0.9, skipped: 0.7 },
  ])("estimates are unbiased and intervals hold, alone and pooled: %j", (conditions) => {
    const rates = range(WINDOWS).flatMap((seed) => judgedWindow(seed, conditions) ?? []);
    expect(rates.length).toBeGreaterThan(0.99 * WINDOWS);
    expect(Math.abs(sumBy(rates, (rate) => rate.estimate) / rates.length - conditions.rate)).toBeLessThan(0.005);
    expect(shareHolding(rates, conditions.rate)).toBeGreaterThanOrEqual(0.93);
    const pools = range(WINDOWS / 4).map((pool) => poolRates(rates.slice(4 * pool, 4 * pool + 4)));
    expect(shareHolding(pools, conditions.rate)).toBeGreaterThanOrEqual(0.93);
  });
});
