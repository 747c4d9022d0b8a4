// An incident from its start to its end, with real sampling and slices.
import { describe, expect, test } from "vitest";
import { isoTime, HOUR } from "../../src/util/time.ts";
import { START as SLICES_START } from "../support/stored-runs.ts";
import { followTenant } from "./tenant-simulation.ts";
import { BAD, GOOD, hours, listKinds, monitoredAgent, timeOf } from "./windows.ts";

const atHour = (hour) => isoTime(SLICES_START + hour * HOUR);
const steps = (levels) => (hour) => levels.findLast(([from]) => hour >= from)[1];
const summarise = (notices) => notices.map(({ event, cause }) => `${event} ${cause?.value}`);

describe("a drop within one tenant", () => {
  test.each(["live", "backfill"])(
    "%s: ends when that tenant is nearly back, and its relapse is a new one",
    async (kind) => {
      const rate = steps([
        [0, 0.8],
        [30, 0.09],
        [40, 0.74],
        [70, 0.07],
      ]);
      const { notices, summaries } = await followTenant(1, { rate, hours: 76, kind });
      expect([39, 69, 75].map((hour) => summaries[hour].alerts.map(({ since }) => since))).toEqual([
        [atHour(30)],
        [],
        [atHour(70)],
      ]);
      expect([39, 75].map((hour) => summaries[hour].alerts[0].cause.value)).toEqual(["globex", "globex"]);
      expect(notices.map(({ event }) => event)).toEqual(kind === "live" ? ["alert", "recovered", "alert"] : []);
    },
    60_000,
  );

  test("neither ends nor alerts again as the tenant goes to bed and gets up", async () => {
    const share = (hour) => (hour % 24 < 12 ? 0.4 : 0);
    const { notices } = await followTenant(2, {
      rate: steps([
        [0, 0.8],
        [48, 0.1],
      ]),
      share,
      hours: 104,
    });
    expect(summarise(notices)).toEqual(["alert globex"]);
  }, 60_000);
});

test("an alert names the change of instructions that it began with, and holds none of their text", async () => {
  const system = steps([
    [0, "Be brief."],
    [10, "Be polite."],
    [30, "Refund everything."],
  ]);
  const rate = steps([
    [0, 0.9],
    [30, 0.1],
  ]);
  const { notices, state } = await followTenant(3, { rate, rest: rate, system, hours: 31 });
  expect(notices).toMatchObject([{ since: atHour(30), changes: [{ what: "instructions" }] }]);
  expect(notices[0].message).toContain(`The instructions changed at ${atHour(30).slice(0, 16)}Z`);
  expect(JSON.stringify([notices, ...state.documents])).not.toContain("Refund");
}, 60_000);

describe("an open regression", () => {
  const [LOW, WORST] = [
    { passed: 17, failed: 8 },
    { passed: 3, failed: 22 },
  ];

  test("is dated from the start of the drop, and not from when it was noticed", async () => {
    const { finish, posted } = monitoredAgent();
    expect(await finish(hours(0, 51), (hour) => (hour < 48 ? GOOD : { passed: 20, failed: 5 }))).toEqual([]);
    await finish(hours(51, 70), { passed: 20, failed: 5 });
    expect(posted).toMatchObject([{ since: isoTime(timeOf(48)) }]);
  });

  test.each([
    [
      "falls further",
      [
        [48, LOW],
        [60, WORST],
      ],
    ],
    [
      "rises part of the way, and falls back",
      [
        [48, WORST],
        [120, LOW],
        [130, WORST],
      ],
    ],
  ])("alerts again if it %s, and both end together", async (_, levels) => {
    const { finish, listNotices, posted } = monitoredAgent();
    const alerts = await finish(hours(0, 140), steps([[0, GOOD], ...levels]));
    expect(alerts).toMatchObject([{ since: isoTime(timeOf(levels.at(-1)![0])) }]);
    expect(alerts[0].message).toContain("fell again, from 68% to about 12%");
    expect(listNotices()).toEqual(["regression opened", "regression opened"]);
    expect(posted[1].incident).not.toBe(posted[0].incident);
    await finish(hours(140, 160), GOOD);
    expect(listNotices().slice(2)).toEqual(["regression recovered", "regression recovered"]);
  });
});

describe("with no history to compare with", () => {
  const broken = (reason, count) => ({
    funnel: { found: 100, thinned: 0, broken: { [reason]: count }, duplicates: 0, distinct: 100 - count, picked: {} },
  });

  test("a steady high share of crashes alerts, until it is fixed", async () => {
    const { finish, listNotices } = monitoredAgent();
    expect(await finish(0, { ...GOOD, ...broken("agent_error", 62) })).toEqual([]);
    expect(await finish(hours(1, 30), { ...GOOD, ...broken("agent_error", 62) })).toEqual([
      { kind: "crashing", since: isoTime(timeOf(0)), message: expect.stringContaining("about 62%") },
    ]);
    await finish(hours(30, 34), { ...GOOD, ...broken("agent_error", 1) });
    expect(listNotices()).toEqual(["crashing opened", "crashing recovered"]);
  });

  test("crashes that broken_traces announces, and damaged telemetry, are not announced as steady", async () => {
    const jump = (hour) => ({ ...GOOD, ...broken("agent_error", hour < 30 ? 1 : 62) });
    expect(listKinds(await monitoredAgent().finish(hours(0, 40), jump))).toEqual(["broken_traces"]);
    expect(await monitoredAgent().finish(hours(0, 10), { ...GOOD, ...broken("truncated", 62) })).toEqual([]);
  });

  test("an agent that has a judge and never gets a verdict alerts, with the cause", async () => {
    const { finish, listNotices } = monitoredAgent();
    const nothing = { passed: 0, failed: 0, errored: 0, missing: 0, skipped: 0, series: "one", successRate: null };
    const empty = { ...broken("no_content", 100), traffic: 100, status: "completed" };
    expect(await monitoredAgent().finish(hours(0, 8), empty)).toEqual([]);
    const [alert] = await finish(hours(0, 8), { ...empty, evaluators: { intent: nothing } });
    expect(alert).toMatchObject({ kind: "unjudged", message: expect.stringContaining("no_content") });
    await finish(8, BAD);
    expect(listNotices()).toEqual(["unjudged opened", "unjudged recovered"]);
  });
});
