import { expect, test } from "vitest";
import { drawSample } from "../../src/sampling/draw.ts";
import { drawWithFeedback } from "../../src/feedback/draw.ts";
import { createPool } from "../../src/sampling/pool.ts";
import { estimate } from "../../src/stats/estimate.ts";
import { sumBy } from "../../src/util/collections.ts";
import { anInteraction, traceId } from "../support/builders.ts";

/** Of 60 requests, the first 20 fail, and the first 12 are disliked. */
const open = createPool();
for (let n = 1; n <= 60; n++) open.add(anInteraction({ n }), n <= 12);
const pool = open.close({ found: 60, traffic: 60 });
const options = { budget: 10, randomShare: 0.5, seed: "1", memory: [] };

test("with a share of 0 the draw is the usual one", () =>
  expect(drawWithFeedback(pool, options, 0)).toEqual(drawSample(pool, options)));

test.each([
  [10, 0.5, 0.2, { feedback: 2, diverse: 3, random: 5 }],
  [10, 0.5, 0.7, { feedback: 7, random: 3 }],
  [10, 0.5, 1, { feedback: 9, random: 1 }],
  [10, 0, 1, { feedback: 10 }],
  [40, 0.5, 0.5, { feedback: 12, diverse: 8, random: 20 }],
  [1, 0.5, 1, { random: 1 }],
  [0, 0, 1, {}],
  [60, 0.5, 0.5, { all: 60 }],
])("a budget of %i with randomShare %f and feedbackShare %f gives %j", (budget, randomShare, share, expected) => {
  const picks = drawWithFeedback(pool, { ...options, budget, randomShare }, share);
  const counts = {};
  for (const { pickedAs } of picks) counts[pickedAs] = (counts[pickedAs] ?? 0) + 1;
  expect(counts).toEqual(expected);
  expect(new Set(picks.map((pick) => pick.traceId)).size).toBe(budget);
  expect(sumBy(picks, ({ weight }) => weight ?? 0)).toBeCloseTo(randomShare > 0 ? 60 : 0);
});

test("the estimate is unbiased although users dislike only failures", () => {
  const estimates = Array.from({ length: 400 }, (_, seed) => {
    const picks = drawWithFeedback(pool, { ...options, seed: `${seed}` }, 0.4).map((pick) => ({
      ...pick,
      outcome: pick.traceId <= traceId(20) ? "failed" : "passed",
    }));
    return estimate(picks, { traffic: 60, brokenTraffic: 0, faultTraffic: 0 }).passRate.estimate;
  });
  // The standard error of this mean is 0.009.
  expect(Math.abs(sumBy(estimates, Number) / 400 - 2 / 3)).toBeLessThan(0.025);
});
