import { describe, expect, test } from "vitest";
import { liveKey } from "../../src/alerts/state.ts";
import { shuffled } from "../../src/sampling/random.ts";
import { FormatError } from "../../src/util/errors.ts";
import { isoTime } from "../../src/util/time.ts";
import { BAD, GOOD, hours, listKinds, timeOf, monitoredAgent } from "./windows.ts";

async function afterGoodDays(settings?) {
  const agent = monitoredAgent(settings);
  await agent.finish(hours(0, 48), GOOD);
  return agent;
}

describe("a regression", () => {
  test("is in every summary while it lasts, and is announced and ended once", async () => {
    const { finish, listNotices, posted } = await afterGoodDays();
    const first = await finish(48, BAD);
    expect(first).toEqual([
      {
        kind: "regression",
        evaluator: "intent",
        since: isoTime(timeOf(48)),
        message: expect.stringContaining("92% to about 48%"),
      },
    ]);
    expect(await finish(hours(49, 55), BAD)).toEqual(first);
    expect(await finish(hours(55, 70), GOOD)).toEqual([]);
    expect(listNotices()).toEqual(["regression opened", "regression recovered"]);
    expect(posted[1].incident).toBe(posted[0].incident);
  });

  test("that comes back is a new incident", async () => {
    const { finish, posted } = await afterGoodDays();
    await finish(hours(48, 80), (hour) => (hour < 50 || hour >= 77 ? BAD : GOOD));
    expect(posted.map(({ event }) => event)).toEqual(["alert", "recovered", "alert"]);
    expect(posted[2].incident).not.toBe(posted[0].incident);
  });

  test("needs a day of history, and no more", async () => {
    expect(await monitoredAgent().finish(hours(0, 12), (hour) => (hour < 8 ? GOOD : BAD))).toEqual([]);
    expect(listKinds(await monitoredAgent().finish(hours(0, 26), (hour) => (hour < 24 ? GOOD : BAD)))).toEqual([
      "regression",
    ]);
  });

  test("does not heal by lasting; after 30 days it is closed as the new level, which is monitored in turn", async () => {
    const { finish, listNotices } = await afterGoodDays();
    const days = (from, to) => hours(from, to).map((day) => 48 + 24 * day);
    expect(listKinds(await finish(days(0, 29), { ...BAD, length: 24 }))).toEqual(["regression"]);
    expect(await finish(days(29, 35), { ...BAD, length: 24 })).toEqual([]);
    await finish(days(35, 37), { passed: 1, failed: 24, length: 24 });
    expect(listNotices()).toEqual(["regression opened", "regression new_level", "regression opened"]);
  });

  test("is never raised across a change of series, and such a change is no recovery", async () => {
    const changed = await afterGoodDays();
    await changed.finish(hours(48, 80), { ...BAD, series: "two" });
    expect(changed.listNotices()).toEqual([]);

    const during = await afterGoodDays();
    await during.finish(48, BAD);
    expect(await during.finish(49, { ...GOOD, series: "two" })).toEqual([]);
    expect(during.listNotices()).toEqual(["regression opened", "regression settings_changed"]);
  });

  test("is not one long conversation that went wrong", async () => {
    const { finish } = await afterGoodDays();
    expect(
      await finish(48, { ...BAD, conversationOf: (outcome, n) => (outcome === "failed" ? "long" : `${n}`) }),
    ).toEqual([]);
  });

  test("stays open through empty and skipped windows", async () => {
    const { finish } = await afterGoodDays();
    await finish(48, BAD);
    expect(listKinds(await finish(49, {}))).toEqual(["regression"]);
    expect(listKinds(await finish(50, { status: "skipped", funnel: null }))).toEqual(["regression"]);
  });

  test("is found for evaluators with names such as __proto__", async () => {
    const names = ["__proto__", "constructor"];
    const alerts = await monitoredAgent({ floor: { other: 1 } }).finish(hours(0, 27), (hour) => ({
      ...(hour < 25 ? GOOD : BAD),
      names,
    }));
    expect(alerts.map(({ kind, evaluator }) => [kind, evaluator])).toEqual(names.map((name) => ["regression", name]));
  });
});

describe("runs that repeat or finish out of order", () => {
  const DIP = { passed: 19, failed: 6 };

  test("count once", async () => {
    const { finish, listNotices } = await afterGoodDays();
    expect(await finish(Array(10).fill(48), DIP)).toEqual([]);
    await finish([49, 49, 49], BAD);
    expect(listNotices()).toEqual(["regression opened"]);
  });

  test("leave the same alerts in any order, and when they finish at once", async () => {
    const outcome = (hour) => (hour < 30 ? GOOD : DIP);
    const expected = await monitoredAgent().finish(hours(0, 41), outcome);
    expect(listKinds(expected)).toEqual(["regression"]);
    for (const seed of ["a", "b", "c"]) {
      const { finish, listNotices } = monitoredAgent();
      await finish(shuffled(hours(0, 40), seed), outcome);
      expect(await finish(40, outcome)).toEqual(expected);
      expect(listNotices()).toEqual(["regression opened"]);
    }
    const { raise } = monitoredAgent();
    await Promise.all(hours(0, 40).map((hour) => raise(hour, outcome(hour))));
    expect(await raise(40, DIP)).toEqual(expected);
  });

  test("good windows that are caught up late do not end the present incident", async () => {
    const { finish, listNotices } = await afterGoodDays();
    await finish([100, 101], BAD);
    expect(await finish(hours(48, 100), GOOD)).toEqual([]);
    expect(listNotices()).toEqual(["regression opened"]);
  });

  test("an incident that came and went during an outage is still announced", async () => {
    const { finish, listNotices } = await afterGoodDays();
    await finish(hours(90, 110), GOOD);
    await finish(48, BAD);
    expect(listNotices()).toEqual(["regression opened", "regression recovered"]);
  });

  test("the state stops growing, holds no users' text, and still announces a very late unsafe answer once", async () => {
    const { raise, finish, state, listNotices } = monitoredAgent();
    const size = () => state.documents.get(liveKey("support")).text.length;
    const safe = { passed: 5, safety: true };
    for (const hour of hours(1, 230)) await raise(hour, safe);
    const early = size();
    for (const hour of hours(230, 460)) await raise(hour, safe);
    expect(size()).toBeLessThan(early * 1.1);
    expect(listKinds(await finish([0, 0], { ...safe, failed: 1 }))).toEqual(["safety"]);
    expect(listNotices()).toEqual(["safety opened", "safety recovered"]);
    expect(JSON.stringify([...state.documents])).not.toContain("secret");
  });

  test("a newer release's state is left untouched", async () => {
    const { raise, state } = monitoredAgent();
    await state.write(liveKey("support"), '{"format":2}');
    await expect(raise(0, GOOD)).rejects.toThrow(FormatError);
    expect(state.documents.get(liveKey("support")).text).toBe('{"format":2}');
  });
});

describe("a backfill", () => {
  const past = (outcome) => ({ ...outcome, kind: "backfill" });

  test("has alerts in its summaries, however long it is and before whatever else, and sends no notice", async () => {
    const { finish, listNotices } = monitoredAgent();
    await finish(hours(1000, 1030), GOOD);
    await finish(hours(600, 630), past(GOOD));
    expect(await finish(hours(0, 215), past(GOOD))).toEqual([]);
    expect(listKinds(await finish([216, 215], past(BAD)))).toEqual(["regression"]);
    expect(await finish(1030, GOOD)).toEqual([]);
    expect(listNotices()).toEqual([]);
  });

  test("of a skipped window is tested against the live windows before it", async () => {
    const { finish, listNotices } = await afterGoodDays();
    await finish(48, { status: "skipped", funnel: null });
    await finish(49, GOOD);
    expect(listKinds(await finish(48, past(BAD)))).toEqual(["regression"]);
    expect(await finish(50, GOOD)).toEqual([]);
    expect(listNotices()).toEqual([]);
  });

  test("does not end a present incident", async () => {
    const { finish, listNotices } = await afterGoodDays();
    await finish(100, BAD);
    await finish(hours(48, 100), past(BAD));
    await finish(hours(101, 115), past(GOOD));
    expect(listKinds(await finish(115, BAD))).toEqual(["regression"]);
    expect(listNotices()).toEqual(["regression opened"]);
  });

  test("gives a new agent its baseline, without the part that had regressed", async () => {
    const history = (hour) => past(hour < 30 ? GOOD : BAD);
    const stillBad = monitoredAgent();
    await stillBad.finish(hours(0, 60), history);
    expect(stillBad.listNotices()).toEqual([]);
    expect(listKinds(await stillBad.finish([60, 61], BAD))).toEqual(["regression"]);

    const fixed = monitoredAgent();
    await fixed.finish(hours(0, 60), history);
    await fixed.finish([60, 61], GOOD);
    expect(fixed.listNotices()).toEqual([]);
  });
});

describe("an adhoc run", () => {
  test.each([
    [{ ...GOOD }, []],
    [{ passed: 19, failed: 6 }, []],
    [{ ...BAD }, ["floor"]],
    [{ ...GOOD, safety: true }, ["safety"]],
    [{ errored: 1 }, ["judging_broken"]],
    [{ passed: 6, failed: 1, errored: 3 }, ["poor_coverage"]],
  ])("with %o raises %o and touches no state", async (outcome, kinds) => {
    const { finish, state } = monitoredAgent({ floor: 0.8 });
    expect(listKinds(await finish(0, { ...outcome, kind: "adhoc" }))).toEqual(kinds);
    expect(state.documents.size).toBe(0);
  });
});
