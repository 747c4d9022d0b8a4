import { expect, test } from "vitest";
import { rateDifference } from "../../src/stats/difference.ts";
import { isoTime } from "../../src/util/time.ts";
import { randomFrom } from "../alerts/simulation.ts";
import { BAD, GOOD, hours, timeOf } from "../alerts/windows.ts";
import { cliWithResults } from "../support/cli.ts";
import { aRun, someItems } from "../support/stored-runs.ts";
import { cliWithHourlyRuns } from "../support/judged-runs.ts";

async function twoVersions(first, second) {
  const folder = await cliWithHourlyRuns();
  await folder.store(hours(0, 4), { ...first, version: "1" });
  await folder.store(hours(4, 8), { ...second, version: "2" });
  const compare = async (...args) => (await folder.spotcheck("compare", "--json", ...args)).json[0];
  return { ...folder, compare };
}

test.each([
  ["better", BAD, GOOD],
  ["worse", GOOD, BAD],
  ["cannot tell yet", GOOD, { passed: 22, failed: 3 }],
])("says %s of the second side", async (verdict, first, second) => {
  const { compare, spotcheck } = await twoVersions(first, second);
  const [row] = (await compare("support:1", "support:2")).evaluators;
  expect(row).toMatchObject({ evaluator: "intent", verdict, a: { runs: 4 }, b: { runs: 4 } });
  expect(row.difference.estimate).toBeCloseTo((second.passed - first.passed) / 25);
  expect((await spotcheck("compare", "support:1", "support:2")).stdout).toMatch(new RegExp(`intent .* ${verdict}`));
});

test("never compares across series, and goes back to one that both sides have", async () => {
  const { compare, store } = await twoVersions(BAD, { ...GOOD, series: "two" });
  expect((await compare("support:1", "support:2")).evaluators).toMatchObject([
    { verdict: "cannot tell yet", difference: null, note: expect.stringContaining("no series") },
  ]);
  await store(3.5, { ...BAD, version: "2", length: 0.5 });
  expect((await compare("support:1", "support:2")).evaluators).toMatchObject([{ series: "one", b: { runs: 1 } }]);
});

test("claims no improvement where the judge errors on the bad traces", async () => {
  const { compare } = await twoVersions(BAD, { passed: 12, errored: 13 });
  expect((await compare("support:1", "support:2")).evaluators).toMatchObject([
    { verdict: "cannot tell yet", note: expect.stringContaining("Poorly covered") },
  ]);
});

test("takes adhoc runs only for a side that has no others, says so, and counts the same hours once", async () => {
  const { compare, store } = await twoVersions(BAD, GOOD);
  await store(9, { ...GOOD, kind: "adhoc", version: "1" });
  await store(9, { ...GOOD, kind: "adhoc", version: "3", run: "small" });
  await store(9, { passed: 92, failed: 8, kind: "adhoc", version: "3", run: "large" });
  const { evaluators, notes } = await compare("support:1", "support:3");
  expect(evaluators).toMatchObject([
    { a: { runs: 4 }, b: { runs: 1, successRate: { traffic: 100 } }, verdict: "better" },
  ]);
  expect(notes).toEqual([expect.stringMatching(/^support:3 .* adhoc/), expect.stringContaining("left out 1")]);
});

test("a bare name against one of its versions means the other versions", async () => {
  const { compare } = await twoVersions(BAD, GOOD);
  expect((await compare("support", "support:2")).evaluators[0].a.successRate.estimate).toBeCloseTo(0.48);
});

test("compares two agents, one with a colon in its name, within --from and --to", async () => {
  const { compare, store } = await twoVersions(BAD, GOOD);
  await store(hours(0, 8), { ...BAD, agent: "support:eu" });
  const period = ["--from", isoTime(timeOf(4)), "--to", isoTime(timeOf(7))];
  expect((await compare("support:eu", "support", ...period)).evaluators).toMatchObject([
    { a: { runs: 3 }, b: { runs: 3 }, verdict: "better" },
  ]);
});

test("windows that fail in bunches count for less", async () => {
  const { compare, store } = await twoVersions(BAD, GOOD);
  await store(hours(10, 14), (hour) => ({
    version: "3",
    ...(hour === 12 ? { passed: 2, failed: 23 } : { passed: 25 }),
  }));
  expect((await compare("support:1", "support:3")).evaluators[0].b.successRate.effectiveSize).toBeLessThan(10);
});

test.each([
  [
    "that pass or fail as a whole count as conversations",
    (outcome, n) => `${outcome} ${Math.floor(n / 20)}`,
    9,
    "cannot tell yet",
  ],
  ["whose turns end independently count as turns", (_, n) => `${n % 10}`, 200, "better"],
])("in a single run a side, conversations %s", async (_, conversationOf, size, verdict) => {
  const { store, spotcheck } = await cliWithHourlyRuns();
  await store(0, { passed: 100, failed: 100, kind: "adhoc", version: "1", conversationOf });
  await store(1, { passed: 160, failed: 40, kind: "adhoc", version: "2", conversationOf });
  const [row] = (await spotcheck("compare", "--json", "support:1", "support:2")).json[0].evaluators;
  expect(row.verdict).toBe(verdict);
  expect(row.a.successRate.effectiveSize).toBeCloseTo(size, 0);
});

test.each([
  [["support:1", "support:9"], "no stored results for support:9. Versions seen: 1, 2."],
  [["suport:1", "support:2"], "no stored results for suport:1"],
  [["support:1", "support:1"], "Both sides"],
  [["support:1", "support:2", "--from", "2026-12-02", "--to", "2026-12-01"], "--from must be before --to"],
])("%o is bad usage", async (args, message) => {
  const { spotcheck } = await twoVersions(BAD, GOOD);
  expect(await spotcheck("compare", ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test("equal sides get a verdict under one time in twenty, though compared after every five traces", () => {
  const misled = hours(0, 3000).filter((seed) => {
    const random = randomFrom(seed);
    let [a, b] = [0, 0];
    return hours(1, 2001).some((size) => {
      a += Number(random() < 0.7);
      b += Number(random() < 0.7);
      if (size % 5 > 0) return false;
      const { low, high } = rateDifference(
        { estimate: a / size, effectiveSize: size },
        { estimate: b / size, effectiveSize: size },
      );
      return low > 0 || high < 0;
    });
  });
  expect(misled.length / 3000).toBeLessThan(0.05);
});

test("latency and tokens of turns are neither pooled nor compared with those of conversations", async () => {
  const measured = (hour, version, inputTokens, unit) => {
    const usage = { inputTokens, outputTokens: 0, traffic: 100 };
    const slice = { traffic: 100, brokenTraffic: 0, faultTraffic: 0, interactions: 100, checks: {}, evaluators: {} };
    const dimensions = { version: { [version]: { ...slice, usage } } };
    return aRun({ hour, unit, usage, dimensions, items: someItems(9, 1, { version }) });
  };
  const compare = async (runs) =>
    (await (await cliWithResults(runs)).spotcheck("compare", "support:1", "support:2", "--json")).json[0].performance;
  const [turns, conversations] = [measured(0, "1", 100), measured(2, "2", 800, "conversation")];
  expect(await compare([turns, conversations])).toBeUndefined();
  expect(await compare([turns, measured(1, "1", 900, "conversation"), conversations])).toMatchObject({
    a: { usage: { inputTokens: 900 } },
    b: { usage: { inputTokens: 800 } },
  });
});
