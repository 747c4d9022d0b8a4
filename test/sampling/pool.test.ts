import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { shuffled } from "../../src/sampling/random.ts";
import { sumBy } from "../../src/util/collections.ts";
import { say, traceId } from "../support/builders.ts";
import { draw, makeInteractions, makePool, range } from "./requests.ts";

const aRow = fc.record({
  userText: fc.constantFrom("", "Hello", "Hello?", "Where is my tent?", "Refund the stove", "你好", "42"),
  answer: fc.constantFrom("", "Yes.", "No.", "Perhaps."),
  version: fc.constantFrom("1", "2", undefined),
  itemCount: fc.constantFrom(1, 1, 4, 50),
  failed: fc.constantFrom(false, false, false, true),
  damage: fc.constantFrom(undefined, undefined, undefined, "truncated", "malformed_tool_call"),
  toolCalls: fc
    .subarray(["succeeded", "failed"])
    .map((outcomes) => outcomes.map((outcome) => ({ name: "search", arguments: {}, outcome }))),
});
const aWindow = fc.record({
  rows: fc.array(aRow, { minLength: 1, maxLength: 150, size: "max" }),
  thinning: fc.constantFrom(1, 3),
  budget: fc.integer({ min: 1, max: 30 }),
  randomShare: fc.constantFrom(0.01, 0.5, 1),
});

function inEveryWindow(check) {
  const property = fc.property(aWindow, ({ rows, thinning, ...options }) => {
    const interactions = makeInteractions(rows);
    const scan = { found: rows.length * thinning, traffic: sumBy(rows, (row) => row.itemCount) * thinning };
    check({ interactions, scan, options, pool: makePool(interactions, scan) });
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
}

describe("in any window", () => {
  it("the funnel, the checks and the versions add up", () =>
    inEveryWindow(({ pool, scan, interactions }) => {
      const { thinned, broken, duplicates, distinct } = pool.funnel;
      expect(thinned).toBe(scan.found - interactions.length);
      expect(thinned + sumBy(Object.values(broken), Number) + duplicates + distinct).toBe(scan.found);
      expect(sumBy(Object.values(pool.checks.tools_succeeded), Number)).toBe(interactions.length);
      expect(sumBy(pool.versions, (version) => version.traffic)).toBeCloseTo(scan.traffic, 6);
    }));

  it("the budget is spent on different units, whose weights sum to the judgeable traffic", () =>
    inEveryWindow(({ pool, scan, options }) => {
      const picks = draw(pool, options);
      expect(new Set(picks.map((pick) => pick.traceId)).size).toBe(Math.min(options.budget, pool.funnel.distinct));
      const broken = sumBy(pool.versions, (version) => version.brokenTraffic);
      expect(sumBy(picks, (pick) => pick.weight) + broken).toBeCloseTo(scan.traffic, 6);
    }));

  it("the order of the rows changes nothing", () =>
    inEveryWindow(({ pool, scan, options, interactions }) => {
      const other = makePool(shuffled(interactions, "another order"), scan);
      expect(draw(other, options)).toEqual(draw(pool, options));
      expect(JSON.stringify({ ...other, units: [] })).toBe(JSON.stringify({ ...pool, units: [] }));
    }));
});

describe("the pool", () => {
  const funnelOf = (rows) => makePool(makeInteractions(rows)).funnel;

  it("collapses the same messages, ids aside, into the unit of the smallest trace id", () => {
    const calling = (id, itemCount) => ({
      userText: "Hello",
      itemCount,
      response: [{ role: "assistant", parts: [{ type: "tool_call", id, name: "greet", arguments: {} }] }],
    });
    const { units } = makePool(makeInteractions([calling("a", 1), calling("b", 5)]).toReversed());
    expect(units).toMatchObject([{ traceId: traceId(0), copies: 2, items: 6 }]);
  });

  it.each([
    ["answer", { answer: "Goodbye" }],
    ["version", { version: "2" }],
    ["history", { query: [say("system", "Be brief."), say("user", "Hello")] }],
  ])("keeps apart the same request with another %s", (_, change) => {
    expect(funnelOf([{ userText: "Hello" }, { userText: "Hello", ...change }]).distinct).toBe(2);
  });

  it.each([
    ["agent_error", { failed: true, userText: "", damage: "truncated" }, 3],
    ["no_answer", { answer: "" }, 3],
    ["malformed_tool_call", { damage: "malformed_tool_call" }, 3],
    ["no_content", { userText: "", answer: "" }, 0],
    ["truncated", { damage: "truncated", answer: "" }, 0],
    ["too_large", { damage: "too_large" }, 0],
  ])("counts every copy of a broken trace as %s", (reason, row, faultTraffic) => {
    const pool = makePool(makeInteractions(range(3).map(() => ({ userText: "Hello", ...row }))));
    expect(pool.funnel).toEqual({ found: 3, thinned: 0, broken: { [reason]: 3 }, duplicates: 0, distinct: 0 });
    expect(pool.versions).toMatchObject([{ brokenTraffic: 3, faultTraffic }]);
  });

  it("keeps a conversation that went on after a failed tool call", () => {
    const toolCalls = [{ name: "search", arguments: {}, outcome: "failed" }];
    expect(funnelOf([{ toolCalls }])).toMatchObject({ broken: {}, distinct: 1 });
  });
});
