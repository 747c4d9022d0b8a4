import { expect, test } from "vitest";
import { correctRate } from "../../src/stats/corrected-rate.ts";
import { rateWithInterval } from "../../src/stats/rate.ts";

const PAIRS = [
  [true, true],
  [false, false],
  [true, false],
  [false, true],
];

/** `counts` are labels in the order of PAIRS. `passed` and `failed` are the judge's verdicts on the unlabelled picks. */
function correct(counts, [passed, failed]) {
  const labels = counts.reduce((sum, count) => sum + count);
  const picks = labels + passed + failed;
  const labelled = PAIRS.flatMap(([judgePassed, personPassed], index) =>
    Array.from({ length: counts[index] }, () => ({ weight: 1, chance: labels / picks, judgePassed, personPassed })),
  );
  return correctRate(rateWithInterval((passed + counts[0] + counts[2]) / picks, picks, picks), labelled);
}

// These were recorded from ppi_py 0.2.3. `atOurWeight` is ppi_mean_pointestimate with our judgeWeight as `lam`, times
// the unlabelled share of the picks, as ppi_py leaves the labelled ones out of the judge's rate. `tuned` and `interval`
// are ppi_mean_pointestimate and ppi_mean_ci (alpha 0.05) with its own `lam`.
test.for([
  { counts: [160, 20, 14, 6], rest: [1560, 240], atOurWeight: 0.827933687, tuned: 0.828, interval: [0.7857, 0.8702] },
  { counts: [45, 40, 7, 8], rest: [530, 370], atOurWeight: 0.5733205128, tuned: 0.5744, interval: [0.5013, 0.6475] },
  { counts: [14, 57, 3, 26], rest: [190, 710], atOurWeight: 0.4188802268, tuned: 0.4162, interval: [0.3268, 0.5056] },
  { counts: [33, 21, 39, 7], rest: [3300, 1700], atOurWeight: 0.387745098, tuned: 0.389, interval: [0.2947, 0.4833] },
])("on equal weights it agrees with ppi_py: $counts and $rest", ({ counts, rest, atOurWeight, tuned, interval }) => {
  const { rate } = correct(counts, rest);
  expect(rate.estimate).toBeCloseTo(atOurWeight, 9);
  expect(rate.estimate).toBeCloseTo(tuned, 2);
  // Its interval is the normal one, and ours is Wilson's with a few disagreements added.
  expect(Math.abs(rate.low - interval[0])).toBeLessThan(0.01);
  expect(Math.abs(rate.high - interval[1])).toBeLessThan(0.01);
});

test("a judge that says the opposite of people gets no weight, and leaves the interval of the labels alone", () => {
  const { judgeWeight, rate } = correct([10, 10, 30, 50], [500, 400]);
  expect({ judgeWeight, ...rate }).toMatchObject({
    judgeWeight: 0,
    estimate: expect.closeTo(0.6, 9),
    effectiveSize: expect.closeTo(100, 6),
  });
});

test("a few labels that all agree do not make the judge certain", () => {
  const { rate } = correct([10, 10, 0, 0], [50_000, 50_000]);
  expect(rate.estimate).toBeCloseTo(0.5, 9);
  expect(rate.high - rate.low).toBeGreaterThan(0.2);
});

test("the labels that it asks for do halve the interval", () => {
  const counts = [40, 40, 10, 10];
  const before = correct(counts, [1950, 1950]);
  const growth = 1 + before.labelsToHalve / 100;
  const after = correct(
    counts.map((count) => Math.round(count * growth)),
    [2000 - 50 * growth, 2000 - 50 * growth],
  );
  expect(before.needsMorePicks).toBe(false);
  expect((after.rate.high - after.rate.low) / (before.rate.high - before.rate.low)).toBeCloseTo(0.5, 1);
});
