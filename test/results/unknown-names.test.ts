// What a later release may store within format 1 must pass through every reader unchanged.
import { expect, test } from "vitest";
import { liveKey } from "../../src/alerts/state.ts";
import { currentResults, gateAgent } from "../../src/releases/gate-runs.ts";
import { createSpotcheck } from "../../src/index.ts";
import { historyRollups, readItems, readRuns } from "../../src/results/repository.ts";
import { rebuildRollups } from "../../src/results/rollups/record.ts";
import { HOUR } from "../../src/util/time.ts";
import { GOOD, monitoredAgent } from "../alerts/windows.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { readReport, aRun, someItems, START, storeRuns } from "../support/stored-runs.ts";

const NOW = START + 2 * HOUR;
const ALERT = { kind: "too_slow", message: "It is slow.", later: { tenant: "acme" } };

/** The run has one check that this release does not know, and none of the three that it does. */
function laterRun(options = {}) {
  const items = someItems(9, 1, { pickedAs: "flagged", sentAs: "chat", checks: { quick: "failed" }, later: [1] });
  const checks = { quick: { passed: 0, failed: 100, skipped: 0 } };
  const run = aRun({ items, checks, mode: "chat", status: "paused", alerts: [ALERT], later: { a: 1 }, ...options });
  Object.assign(run.summary.funnel, { broken: { erased: 2 }, later: { a: 1 } });
  run.summary.funnel.picked.flagged = 10;
  run.summary.brokenExamples.erased = ["abc"];
  return run;
}

test("a summary and its items are read whole", async () => {
  const { summary, items } = laterRun();
  const results = await storeRuns(memoryStore(), [{ summary, items }]);
  expect(await readRuns(results, "support", {})).toEqual([summary]);
  expect(await readItems(results, summary)).toEqual(items);
});

test("the report keeps the names, before and after a rebuild", async () => {
  const results = await storeRuns(memoryStore(), [laterRun(), laterRun({ kind: "adhoc", run: "trial" })]);
  const report = await readReport(results, NOW);
  const tally = { broken: { erased: 2 }, picked: { flagged: 10 }, measures: [{}, { name: "quick", failed: 100 }] };
  const view = { alerts: [ALERT], brokenExamples: { erased: ["abc"] } };
  expect(report).toMatchObject({
    problems: [],
    agents: [{ ...view, lastRun: { mode: "chat" }, past: { day: tally } }],
    adhoc: [{ ...view, status: "paused", tally }],
  });
  expect(report.adhoc[0].examples.failures[0]).toMatchObject({ pickedAs: "flagged", failed: ["quick"] });
  expect(await rebuildRollups(results, () => {})).toEqual([]);
  expect(await readReport(results, NOW)).toEqual(report);
});

test("a rollup keeps an unknown key when a run is added", async () => {
  const results = await storeRuns(memoryStore(), [aRun()]);
  await historyRollups.update(results, "support", (history) => ({ ...history, later: 1 }));
  await storeRuns(results, [aRun({ hour: 1 })]);
  expect(await historyRollups.readAll(results)).toMatchObject([{ later: 1, days: [{ tally: { runs: 2 } }] }]);
});

test("gate warns of the alert, compare uses the rates, and export gives the check a column", async () => {
  const results = await storeRuns(memoryStore(), [laterRun(), aRun({ agent: "billing" })]);
  const current = (await currentResults(results, [], Date.now())).get("support");
  expect(await gateAgent(results, "support", current, { now: NOW })).toMatchObject([
    { run: { status: "paused" }, warnings: [ALERT] },
  ]);

  const spotcheck = createSpotcheck({ env: {}, stores: { results, state: memoryStore() } });
  const { evaluators } = await spotcheck.compare("support", "billing");
  expect(evaluators[0].a.successRate.estimate).toBeCloseTo(0.9);

  const dataset = await spotcheck.export({ agent: ["support"], format: "csv" });
  const lines = [];
  for await (const line of dataset.lines) lines.push(line);
  expect(lines[0]).toMatch(
    /"no_tool_loop","relevance_outcome","relevance_score","relevance_reason","quick","mistakes"\s*$/,
  );
  expect(lines[1]).toMatch(/"flagged".*,,,"passed",.*,"failed",\s*$/);
});

test("the alert state keeps unknown keys and an unknown kind of incident, and sends its notices", async () => {
  const { finish, state, listNotices } = monitoredAgent();
  const read = async () => JSON.parse((await state.read(liveKey("support"))).text);
  await finish(0, GOOD);
  const live = await read();
  const incidents = [{ id: "a", key: '["too_slow"]', since: 0, alert: ALERT }];
  const waiting = [
    { incident: "a", alert: ALERT },
    { incident: "b", alert: ALERT, ending: "muted" },
  ];
  const ledger = { opened: 2, incidents, waiting, later: 1 };
  await state.write(
    liveKey("support"),
    JSON.stringify({ ...live, track: { ...live.track, later: 1 }, ledger, later: 1 }),
  );
  await finish(1, GOOD);
  expect(listNotices()).toEqual(["too_slow opened", "too_slow muted"]);
  expect(await read()).toMatchObject({ later: 1, track: { later: 1 }, ledger: { incidents, later: 1 } });
});
