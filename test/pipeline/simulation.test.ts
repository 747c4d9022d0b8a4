import { describe, expect, test } from "vitest";
import { byDepth } from "../support/depth.ts";
import { simulate } from "./simulation/simulate.ts";

const SEEDS_PER_TEST = 5;

const listFirstSeeds = (seeds) => Array.from({ length: seeds / SEEDS_PER_TEST }, (_, i) => i * SEEDS_PER_TEST);

async function firstBreak(pattern, without, judge?) {
  for (let seed = 0; seed < 100; seed++) {
    const found = (await simulate(seed, { without, judge })).broken.find((promise) => pattern.test(promise));
    if (found) return found;
  }
  return "nothing was caught";
}

describe("days of traffic under kills, pauses, judges' outages, lost answers and lost messages", () => {
  test.for(listFirstSeeds(byDepth(5, 200)))("leave no gap and no double bill, from seed %i", async (first) => {
    let paidRuns = 0;
    for (let seed = first; seed < first + SEEDS_PER_TEST; seed++) {
      const { broken, counts } = await simulate(seed);
      expect(broken, `seed ${seed}`).toEqual([]);
      paidRuns += counts["paid runs"] ?? 0;
    }
    expect(paidRuns).toBeGreaterThan(SEEDS_PER_TEST * 5);
  });

  test.for(listFirstSeeds(byDepth(5, 50)))(
    "keep both caps and repeat few calls with the chat judge, from seed %i",
    async (first) => {
      let calls = 0;
      for (let seed = first; seed < first + SEEDS_PER_TEST; seed++) {
        const { broken, counts } = await simulate(seed, { judge: "chat" });
        expect(broken, `seed ${seed}`).toEqual([]);
        calls += counts["chat calls"] ?? 0;
      }
      expect(calls).toBeGreaterThan(SEEDS_PER_TEST * 20);
    },
  );

  test("a seed always gives the same history", async () => {
    expect(await simulate(7)).toEqual(await simulate(7));
  });
});

describe.runIf(byDepth(false, true))("the simulation can fail", { timeout: 600_000 }, () => {
  test("without the conditional write, it sees chat calls paid for again", async () => {
    expect(await firstBreak(/chat calls/, "conditional write", "chat")).toMatch(/paid for again/);
  });

  test("where the test prompt misses an outage, it sees picks blamed for it", async () => {
    expect(await firstBreak(/blamed/, "test prompt", "chat")).toMatch(/blamed for an outage/);
  });

  test("where a run's first row is not read, it sees a paid verdict lost", async () => {
    expect(await firstBreak(/and lost/, "first row")).toMatch(/paid for and lost/);
  });

  describe.for(["foundry", "chat"])("with the %s judge", (judge) => {
    test.for([
      ["record of erasures", /was sent after it was erased/],
      ["record of erasures", /holds the erased text/],
      ["earlier verdicts", /was paid for and is lost/],
      ["new settings", /redact should have hidden/],
    ])("without the %s, it sees that something %s", async ([without, pattern]) => {
      expect(await firstBreak(pattern, without, judge)).toMatch(pattern);
    });
  });

  test("without the run look-up, it sees a run started twice", async () => {
    expect(await firstBreak(/started twice/, "look-up")).toMatch(/started twice/);
  });

  test("without the conditional write, it sees a result overwritten and a run started twice", async () => {
    expect(await firstBreak(/overwritten/, "conditional write")).toMatch(/overwritten/);
    expect(await firstBreak(/started twice|paid for again/, "conditional write")).toMatch(/twice|again/);
  });
});
