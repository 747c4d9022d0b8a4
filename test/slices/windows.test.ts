import { expect, test } from "vitest";
import { findCause } from "../../src/alerts/cause.ts";
import { createDiagnoser } from "../../src/alerts/diagnosis.ts";
import { notifyIncidents } from "../../src/alerts/notify.ts";
import { raiseAlerts } from "../../src/alerts/raise.ts";
import { explainRuns } from "../../src/issues/explain.ts";
import { listGateAlerts } from "../../src/releases/gate-alerts.ts";
import { openRuns } from "../../src/results/query.ts";
import { toRun } from "../../src/results/run.ts";
import { historyRollups, serializeItems, summaryPrefix } from "../../src/results/repository.ts";
import { seededNumbers } from "../../src/sampling/random.ts";
import { createPerformanceMeter, poolPerformance } from "../../src/stats/performance.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { anAgent, anInteraction, traceId } from "../support/builders.ts";
import { storeRuns } from "../support/stored-runs.ts";
import { judgeWindow } from "./windows.ts";

/** `describe(draw, n)` gives a request's tenant, version and chance to pass, from a random number. */
function aWindow(hour, describe, { size = 80, ...options } = {}) {
  const next = seededNumbers(`hour ${hour}`, 2 * size);
  const interactions = Array.from({ length: size }, (_, n) => {
    const { tenant = "acme", version = "1", rate = 0.95, ...rest } = describe(next(), n);
    const answer = next() < rate ? "Done." : "Wrong.";
    return anInteraction({ n: hour * size + n, answer, version, dimensions: { version, tenant }, ...rest });
  });
  return judgeWindow(interactions, hour, options);
}

async function monitor(before, after) {
  const [{ state, results }, notices, summaries] = [memoryStores(), [], []];
  const checks = [{ name: "right", on: "answer", notMatches: "Wrong" }];
  for (let hour = 0; hour < 32; hour++) {
    const { summary, items } = aWindow(hour, hour < 28 ? before : after, { checks });
    summary.alerts = await raiseAlerts(state, anAgent(), summary, items, createDiagnoser(results, summary, items));
    await results.write(`${summaryPrefix(summary)}items.jsonl`, serializeItems(items));
    await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
    summaries.push(summary);
  }
  await notifyIncidents({ state, agent: "support", log() {}, webhook: (notice) => notices.push(notice), now: 0 });
  return { notices, results, summaries };
}

const twoTenants = (share, rate) => (draw) => (draw < share ? { tenant: "globex", rate } : {});

test.each([
  ["a new version", () => ({}), () => ({ version: "2", rate: 0.4 }), "version", "2", "new", "the new version 2"],
  [
    "one tenant's drop",
    twoTenants(0.5, 0.95),
    twoTenants(0.5, 0.05),
    "tenant",
    "globex",
    "drop",
    "a drop within tenant globex",
  ],
  ["a shift in the mix", twoTenants(0.1, 0.3), twoTenants(0.85, 0.3), "tenant", "globex", "mix", "a shift in the mix"],
])(
  "a regression names %s in the summary and the webhook",
  async (_, before, after, dimension, value, change, words) => {
    const { notices, summaries } = await monitor(before, after);
    const alert = { cause: { dimension, value, change }, message: expect.stringContaining(words) };
    for (const alerts of [notices, summaries.at(-1).alerts]) {
      expect(alerts.toSorted((a, b) => a.kind.length - b.kind.length)).toMatchObject([
        { kind: "regression", ...alert },
        { kind: "check_regression", ...alert },
      ]);
    }
  },
  60_000,
);

test("a release that costs 13 points is nearly always named after six windows, and seldom where all versions fell", () => {
  const countNamed = (describe) =>
    Array.from({ length: 20 }, (_, seed) => {
      const runs = Array.from({ length: 18 }, (_, hour) =>
        aWindow(
          100 * seed + hour,
          (draw, n) => ({ tenant: `t${n % 10}`, ...(hour < 12 ? { rate: 0.88 } : describe(draw)) }),
          { size: 40 },
        ),
      );
      const all = runs.map(({ summary, items }) => toRun(summary, items));
      return findCause({ source: "evaluator", name: "relevance" }, all.slice(0, 12), all.slice(12));
    }).filter((cause) => cause?.dimension === "version").length;
  expect(countNamed(() => ({ version: "2", rate: 0.75 }))).toBeGreaterThanOrEqual(19);
  expect(countNamed((draw) => ({ version: draw < 0.5 ? "2" : "1", rate: 0.75 }))).toBeLessThanOrEqual(1);
});

test("a drop in every slice has no cause, though a version was being rolled out", async () => {
  const after = (draw, n) => ({ tenant: n % 2 ? "acme" : "globex", version: draw < 0.6 ? "2" : "1", rate: 0.4 });
  const { notices } = await monitor(twoTenants(0.5, 0.95), after);
  expect(notices.map(({ cause }) => cause)).toEqual([undefined, undefined]);
}, 60_000);

test("the gate sees a regression only in the slice that has it", async () => {
  const { results, summaries } = await monitor(twoTenants(0.5, 0.95), twoTenants(0.5, 0.05));
  async function listKinds(tenant) {
    const runs = await openRuns(results, summaries, { where: new Map([["tenant", [tenant]]]) }, []);
    return listGateAlerts(runs, runs.at(-1), undefined).map(({ kind }) => kind);
  }
  expect(await listKinds("globex")).toEqual(["regression", "check_regression"]);
  expect(await listKinds("acme")).toEqual([]);
}, 60_000);

test("one long conversation that went wrong does not name its tenant", () => {
  const describe = (conversationId) => (_, n) => (n < 8 ? { tenant: "globex", rate: 0, conversationId } : {});
  function explain(id) {
    const { summary, items } = aWindow(0, describe(id), { budget: 80 });
    return explainRuns("support", [toRun(summary, items)], []).slices;
  }
  expect(explain(undefined)).toMatchObject([{ value: "globex" }]);
  expect(explain("one")).toEqual([]);
});

test("a summary lists the busiest values and pools the rest, whatever their number and order", () => {
  const tenants = ["acme", "constructor", "__proto__"];
  const all = Array.from({ length: 3000 }, (_, n) =>
    anInteraction({ n, userText: "Hello?", dimensions: { version: "1", tenant: tenants[n % 10] ?? `user-${n}` } }),
  );
  const { dimensions } = judgeWindow(all, 0).summary;
  const traffic = Object.entries(dimensions.tenant).map(([value, slice]) => [value, slice.traffic]);
  expect(traffic).toEqual([
    ["acme", 300],
    ["constructor", 300],
    ["(other)", 2400],
  ]);
  expect(judgeWindow(all.toReversed(), 0).summary.dimensions).toEqual(dimensions);
});

test("percentiles pool as those of all the traffic, and not as a mean of the windows'", () => {
  const measure = (latencies) => {
    const meter = createPerformanceMeter();
    for (const latencyMs of latencies)
      meter.add({ weight: 1, latencyMs, inputTokens: latencyMs, outputTokens: 1, cost: -1 });
    return meter.read(1);
  };
  const next = seededNumbers("latency", 1100);
  const windows = [
    [1000, 500],
    [100, 20_000],
  ].map(([length, ms]) => Array.from({ length }, () => Math.round(ms * (0.5 + next()))));
  const [pooled, exact] = [poolPerformance(windows.map(measure)), measure(windows.flat())];
  for (const key of ["p50", "p95"])
    expect(Math.abs(pooled.latencyMs[key] / exact.latencyMs[key] - 1)).toBeLessThan(0.023);
  expect(pooled.usage.inputTokens).toBeCloseTo(exact.usage.inputTokens, 1);
  expect(pooled.cost).toBeUndefined();
});

test("the rollups give a range's latency and cost", async () => {
  const describe = (_, n) => ({ tenant: `t${n % 2 ? 0 : n % 24}`, rate: n % 2 ? 0 : 1, latencyMs: 700, cost: 0.5 });
  const results = await storeRuns(
    memoryStores().results,
    [0, 1, 24].map((hour) => aWindow(hour, describe, { size: 48 })),
  );
  const { days } = await historyRollups.read(results, "support");
  expect(days[0].tally).toMatchObject({
    latencyMs: { p95: 700 },
    cost: { total: 48 },
    versions: [{ cost: { mean: 0.5 } }],
  });
});

test("a tool that is only called beside the failing one is not named for its errors", () => {
  const call = (name, outcome) => ({ name, arguments: {}, outcome });
  const interactions = Array.from({ length: 400 }, (_, n) => {
    const toolCalls =
      n % 2
        ? [call("search", "succeeded")]
        : [call("book", n % 4 ? "succeeded" : "failed"), ...(n % 8 ? [] : [call("apologise", "succeeded")])];
    const dimensions = { tool: toolCalls.map(({ name }) => name) };
    return anInteraction({ traceId: traceId(n), userText: `Request ${n}`, toolCalls, dimensions });
  });
  const { summary, items } = judgeWindow(interactions, 0);
  const { slices } = explainRuns("support", [toRun(summary, items)], []);
  expect(slices.map(({ evaluator, value }) => [evaluator, value])).toEqual([["tools_succeeded", "book"]]);
});
