import { describe, expect, test } from "vitest";
import { traceId } from "../support/builders.ts";
import { BAD, GOOD, hours, listKinds, monitoredAgent } from "./windows.ts";

describe("a floor", () => {
  test("is breached from the first window, and is met again when the rate is significantly back", async () => {
    const { finish, listNotices } = monitoredAgent({ floor: { intent: 0.85 } });
    expect(await finish(0, BAD)).toMatchObject([{ kind: "floor", evaluator: "intent", floor: 0.85 }]);
    await finish(hours(1, 23), GOOD);
    expect(listNotices()).toEqual(["floor opened", "floor recovered"]);
  });

  test("is not breached by one weak window, but by many", async () => {
    const { finish } = monitoredAgent({ floor: 0.8 });
    expect(await finish(0, { passed: 17, failed: 8 })).toEqual([]);
    expect(listKinds(await finish(hours(1, 12), { passed: 17, failed: 8 }))).toEqual(["floor"]);
  });

  test("that is raised is tested against the past at once; lowering it is no recovery", async () => {
    const { finish, agent, listNotices } = monitoredAgent();
    await finish(hours(0, 20), GOOD);
    agent.floor = 0.98;
    await finish(20, GOOD);
    agent.floor = 0.5;
    await finish(21, GOOD);
    expect(listNotices()).toEqual(["floor opened", "floor settings_changed"]);
  });

  test("that is set after a dip has passed is not breached by it", async () => {
    const { finish, agent } = monitoredAgent();
    await finish(hours(0, 22), (hour) => (hour < 12 ? BAD : GOOD));
    agent.floor = 0.8;
    expect(await finish(22, GOOD)).toEqual([]);
  });
});

test("a safety failure names its traces, and ends after a day without another", async () => {
  const { finish, listNotices } = monitoredAgent();
  expect(await finish(0, { passed: 9, failed: 1, safety: true })).toMatchObject([
    { kind: "safety", traceIds: [traceId(9)] },
  ]);
  await finish(1, { passed: 9, failed: 1, safety: true });
  expect(listKinds(await finish(hours(2, 25), { passed: 10, safety: true }))).toEqual(["safety"]);
  await finish(25, { passed: 10, safety: true });
  expect(listNotices()).toEqual(["safety opened", "safety recovered"]);
});

test("a jump in broken traces is an incident; their usual share is none", async () => {
  const { finish, listNotices } = monitoredAgent();
  expect(await finish(hours(0, 30), { ...GOOD, broken: 2 })).toEqual([]);
  expect(await finish(30, { ...GOOD, broken: 25 })).toMatchObject([
    { message: "Broken traces rose from 7.4% to about 50%." },
  ]);
  await finish(hours(31, 45), { ...GOOD, broken: 2 });
  expect(listNotices()).toEqual(["broken_traces opened", "broken_traces recovered"]);
});

test("the share of broken conversations has a history apart from that of broken turns", async () => {
  const { finish, listNotices } = monitoredAgent();
  const conversations = { ...GOOD, unit: "conversation" };
  await finish(hours(0, 30), { ...GOOD, broken: 1 });
  await finish(hours(30, 60), { ...conversations, broken: 10 });
  expect(listNotices()).toEqual([]);
  await finish(hours(60, 62), { ...conversations, broken: 100 });
  await finish(62, { ...GOOD, broken: 15 });
  expect(listNotices()).toEqual(["broken_traces opened", "broken_traces settings_changed"]);
});

test("backfilled conversations are the baseline of live ones", async () => {
  const { finish } = monitoredAgent();
  await finish(hours(0, 30), { ...GOOD, unit: "conversation", kind: "backfill", broken: 2 });
  expect(listKinds(await finish(30, { ...GOOD, unit: "conversation", broken: 25 }))).toEqual(["broken_traces"]);
});

describe("judging", () => {
  test("that errors on everything is one alert with the cause, and no regression or breach", async () => {
    const names = ["intent", "tools"];
    const { finish, listNotices } = monitoredAgent({ floor: 0.8 });
    await finish(hours(0, 30), { ...GOOD, names });
    expect(await finish(hours(30, 35), { errored: 25, names })).toMatchObject([
      { kind: "judging_broken", message: "Judging is broken: no scores from intent, tools. Cause: No quota" },
    ]);
    expect(listKinds(await finish(35, {}))).toEqual(["judging_broken"]);
    await finish(36, { ...GOOD, names });
    expect(listNotices()).toEqual(["judging_broken opened", "judging_broken recovered"]);
  });

  test("is broken when a run fails as a whole", async () => {
    const { finish } = monitoredAgent();
    const alerts = await finish(0, { status: "failed", funnel: null, notes: ["The data source was refused."] });
    expect(alerts).toMatchObject([{ kind: "judging_broken", message: expect.stringContaining("was refused") }]);
    expect(await finish(1, GOOD)).toEqual([]);
  });

  test("is not blamed for a stray error, even a quiet agent's only pick", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(0, 20), (hour) =>
      hour === 5 ? { errored: 1 } : { passed: 24, errored: Number(hour % 3 === 0) },
    );
    expect(listNotices()).toEqual([]);
  });

  test("that errors on the bad traces is poorly covered, and brings no recovery", async () => {
    const { finish } = monitoredAgent({ floor: 0.8 });
    await finish(hours(0, 33), (hour) => (hour < 30 ? GOOD : BAD));
    expect(listKinds(await finish(hours(33, 60), { passed: 12, errored: 13 }))).toEqual([
      "regression",
      "floor",
      "poor_coverage",
    ]);
    expect(await finish(hours(60, 80), GOOD)).toEqual([]);
  });

  test("that inflated the rate for days causes no regression when it is fixed", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(0, 100), (hour) =>
      hour >= 25 && hour < 80 ? { passed: 20, errored: 5 } : { passed: 20, failed: 5 },
    );
    expect(listNotices()).toEqual(["poor_coverage opened", "poor_coverage recovered"]);
  });

  test("that is poorly covered does not hide a plain drop", async () => {
    const { finish } = monitoredAgent();
    await finish(hours(0, 30), GOOD);
    expect(listKinds(await finish([30, 31], { passed: 5, failed: 15, errored: 5 }))).toEqual([
      "regression",
      "poor_coverage",
    ]);
  });
});

describe("silence", () => {
  const ONE = { passed: 1 };

  test("of a busy agent is noticed within hours, and ends with its next trace", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(0, 48), ONE);
    expect(await finish(48, {})).toEqual([]);
    expect(listKinds(await finish(hours(49, 52), {}))).toEqual(["silent"]);
    await finish(hours(52, 110), {});
    await finish(110, ONE);
    expect(listNotices()).toEqual(["silent opened", "silent recovered"]);
  });

  test("is not a quiet agent's night, but is its missing day", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(0, 96), (hour) => (hour % 24 >= 9 && hour % 24 < 17 ? ONE : {}));
    expect(listNotices()).toEqual([]);
    expect(listKinds(await finish(hours(96, 120), {}))).toEqual(["silent"]);
  });

  test("is not a weekend like the last one", async () => {
    const { finish, listNotices } = monitoredAgent();
    const office = (hour) => (hour % 168 < 120 && hour % 24 >= 9 && hour % 24 < 17 ? ONE : {});
    await finish(hours(0, 180), office);
    const ofFirstWeek = listNotices();
    await finish(hours(180, 350), office);
    expect(listNotices()).toEqual(ofFirstWeek);
  });

  test("is not made of scattered empty windows that finished before the busy ones between them", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(0, 48), ONE);
    await finish([50, 55, 60, 65, 70, 75], {});
    expect(listNotices()).toEqual([]);
  });
});

test("a check's regression is announced once, and a changed rule ends it as no recovery", async () => {
  const agent = monitoredAgent();
  const withCheck = (estimate, series = "one") => ({
    ...GOOD,
    checks: {},
    checkScores: { mine: { series, passRate: { estimate, effectiveSize: 1000 } } },
  });
  await agent.finish(hours(0, 26), withCheck(0.95));
  expect(await agent.finish(hours(26, 30), withCheck(0.6))).toMatchObject([
    { kind: "check_regression", evaluator: "mine" },
  ]);
  expect(await agent.finish(30, withCheck(0.6, "two"))).toEqual([]);
  expect(agent.listNotices()).toEqual(["check_regression opened", "check_regression settings_changed"]);
});
