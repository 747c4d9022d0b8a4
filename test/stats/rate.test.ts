import { describe, expect, it } from "vitest";
import { intervalBounds, poolRates, rateWithInterval, sizeOfWidth, wilsonBounds } from "../../src/stats/rate.ts";

/** The exact chance that the interval holds the truth, summed over the binomial distribution. */
function chanceToHold(boundsFor, truth, size) {
  let chance = truth ** size;
  let held = 0;
  for (let failed = 0; failed <= size; failed++) {
    const { low, high } = boundsFor(1 - failed / size, size);
    if (low <= truth && truth <= high) held += chance;
    chance *= ((size - failed) / (failed + 1)) * ((1 - truth) / truth);
  }
  return held;
}

describe("an interval", () => {
  it("is Wilson's away from the boundaries", () => {
    expect(intervalBounds(0.5, 100)).toEqual({ low: expect.closeTo(0.4038, 4), high: expect.closeTo(0.5962, 4) });
  });

  it("holds 99% in a sample of 50, where Wilson's falls short", () => {
    expect(chanceToHold(wilsonBounds, 0.99, 50)).toBeLessThan(0.93);
    expect(chanceToHold(intervalBounds, 0.99, 50)).toBeGreaterThan(0.95);
  });

  it.each([5, 25, 50, 100])("holds 50%, 90% and 99% at least 93 times in 100, in a sample of %i", (size) => {
    for (const truth of [0.5, 0.9, 0.99]) expect(chanceToHold(intervalBounds, truth, size)).toBeGreaterThan(0.93);
  });

  it("is wide after 3 passes of 3, and its mirror after 3 failures", () => {
    expect(intervalBounds(1, 3)).toEqual({ low: expect.closeTo(0.05 ** (1 / 3), 6), high: 1 });
    expect(intervalBounds(0, 3)).toEqual({ low: 0, high: expect.closeTo(1 - 0.05 ** (1 / 3), 6) });
  });

  it.each([0, 0.3, 0.99, 1])("gives back its sample size at a rate of %d", (rate) => {
    const { low, high } = wilsonBounds(rate, 37);
    expect(sizeOfWidth(rate, high - low)).toBeCloseTo(37, 6);
  });
});

describe("pooled rates", () => {
  it("weigh windows by traffic, not by picks", () => {
    expect(poolRates([rateWithInterval(0.5, 25, 9000), rateWithInterval(1, 100, 1000)])).toMatchObject({
      estimate: 0.55,
      traffic: 10_000,
    });
  });

  it("are worth the sum of windows that are alike, even at 100%", () => {
    for (const rate of [0.8, 1]) {
      const window = rateWithInterval(rate, 25, 500);
      expect(poolRates([window, window, window, window]).effectiveSize).toBeCloseTo(100, 6);
    }
  });

  it("are worth little more than a window that holds nearly all the traffic", () => {
    expect(poolRates([rateWithInterval(0.8, 25, 99_000), rateWithInterval(0.8, 25, 1000)]).effectiveSize).toBeLessThan(
      26,
    );
  });

  it("can be pooled again", () => {
    const [a, b, c] = [rateWithInterval(0.9, 20, 100), rateWithInterval(0.7, 30, 400), rateWithInterval(0.8, 25, 250)];
    const [once, twice] = [poolRates([a, b, c]), poolRates([poolRates([a, b]), c])];
    expect(twice.estimate).toBeCloseTo(once.estimate, 12);
    expect(twice.low).toBeCloseTo(once.low, 2);
  });

  it("leave out windows without traffic", () => {
    expect(poolRates([rateWithInterval(0, 5, 0)])).toBeNull();
    expect(poolRates([rateWithInterval(0, 5, 0), rateWithInterval(0.9, 20, 100)])).toEqual(
      rateWithInterval(0.9, 20, 100),
    );
  });
});
