import { expect, test } from "vitest";
import { singleLookDifference } from "../../src/stats/difference.ts";
import { pairedDifference } from "../../src/stats/paired.ts";
import { rateWithInterval } from "../../src/stats/rate.ts";

const fromCounts = (better, worse, same) =>
  pairedDifference([...Array(better).fill(1), ...Array(worse).fill(-1), ...Array(same).fill(0)]);
const choose = (n, k) => (k === 0 ? 1 : (choose(n - 1, k - 1) * n) / k);

test("equal sides get a verdict at most 5% of the time, exactly, however many tasks changed", () => {
  for (let changed = 1; changed <= 120; changed++) {
    let chance = 0;
    for (let better = 0; better <= changed; better++) {
      const { low, high } = fromCounts(better, changed - better, 10);
      if (low > 0 || high < 0) chance += choose(changed, better) / 2 ** changed;
    }
    expect(chance, `${changed} changed`).toBeLessThanOrEqual(0.05);
  }
});

test("six tasks that all changed one way decide, and five do not", () => {
  expect([fromCounts(5, 0, 95).low > 0, fromCounts(6, 0, 94).low > 0, fromCounts(0, 6, 94).high < 0]).toEqual([
    false,
    true,
    true,
  ]);
});

test("a suite in which nothing changed leaves room for what it could have missed", () => {
  const { estimate, low, high } = fromCounts(0, 0, 20);
  // A gain on 14% of all tasks would miss these 20 one time in 20.
  expect([estimate, low]).toEqual([0, -high]);
  expect(high).toBeGreaterThan(0.14);
});

test.for([20, 50, 100])("without pairs too, equal sides of %i get a verdict at most 5%% of the time", (size) => {
  for (const rate of [0.5, 0.7, 0.9]) {
    const outcomes = Array.from({ length: size + 1 }, (_, passed) => ({
      ...rateWithInterval(passed / size, size, size),
      chance: choose(size, passed) * rate ** passed * (1 - rate) ** (size - passed),
    }));
    let worse = 0;
    for (const a of outcomes)
      for (const b of outcomes) if (singleLookDifference(a, b).high < 0) worse += a.chance * b.chance;
    expect(2 * worse).toBeLessThanOrEqual(0.05);
  }
});
