import { describe, expect, it } from "vitest";
import { mergeStrata, stratifiedRate } from "../../src/stats/estimate.ts";
import { intervalBounds } from "../../src/stats/rate.ts";

const stratum = (traffic, rate, size) => ({ traffic, passedTraffic: traffic * rate, size });
const NONE = stratum(0, 0, 0);

const rateFrom = (evidence) =>
  stratifiedRate({ counted: NONE, drawn: stratum(1000, 0.8, 25), shareVariance: 0, unseen: [], ...evidence }, 1000);
const width = ({ low, high }) => high - low;

describe("merged strata", () => {
  it("are worth all their observations only if those weigh the same", () => {
    expect(mergeStrata([stratum(100, 1, 10), stratum(300, 0.5, 30), NONE])).toEqual(stratum(400, 0.625, 40));
    expect(mergeStrata([stratum(900, 1, 1), stratum(100, 1, 100)]).size).toBeCloseTo(1.23, 2);
  });
});

describe("a stratified rate", () => {
  it("has the plain interval where all picks are random", () => {
    const { low, high } = intervalBounds(0.8, 25);
    expect(rateFrom({})).toEqual({
      estimate: 0.8,
      low: expect.closeTo(low, 9),
      high: expect.closeTo(high, 9),
      effectiveSize: expect.closeTo(25, 6),
      traffic: 1000,
    });
  });

  it("is narrower where much of the traffic counts for itself", () => {
    expect(width(rateFrom({ counted: stratum(1000, 0.8, 1000) }))).toBeLessThan(0.55 * width(rateFrom({})));
  });

  it("is widened by uncertainty about the strata's shares only if their rates differ", () => {
    const widening = (rate) => {
      const counted = stratum(1000, rate, 1000);
      return width(rateFrom({ counted, shareVariance: 0.01 })) - width(rateFrom({ counted }));
    };
    expect(widening(0.8)).toBeCloseTo(0, 9);
    expect(widening(0.2)).toBeGreaterThan(0.1);
  });

  it("is widened, not moved, by a large block without a verdict", () => {
    const rate = rateFrom({ unseen: [1000] });
    expect(rate.estimate).toBe(0.8);
    expect(rate.low).toBeLessThan(0.4);
  });
});
