import { expect, test } from "vitest";
import { statusKey } from "../../src/results/repository.ts";
import { isoTime } from "../../src/util/time.ts";
import { BAD, GOOD, hours, timeOf } from "../alerts/windows.ts";
import { runCli } from "../support/cli.ts";
import { cliWithHourlyRuns } from "../support/judged-runs.ts";

const REGRESSION = { kind: "regression", evaluator: "intent", message: "It fell." };
const withFloor = (floor) => ({ SPOTCHECK_AGENTS: JSON.stringify([{ name: "support", floor }]) });

async function withGate() {
  const cli = await cliWithHourlyRuns();
  async function failures(args = [], { env = {}, hour = 1 } = {}) {
    const { code, json } = await runCli(["gate", "--json", "--out", cli.out, ...args], {
      env,
      now: () => timeOf(hour),
    });
    const kinds = json[0].checks.flatMap((check) => check.failures.map(({ kind }) => kind));
    expect([code, json[0].passed]).toEqual(kinds.length > 0 ? [1, false] : [0, true]);
    return kinds;
  }
  return { ...cli, failures };
}

test("fresh, healthy results pass with no agent configured, and are summed up in Markdown", async () => {
  const { store, spotcheck } = await withGate();
  await store(0, GOOD);
  const { code, stdout } = await spotcheck("gate");
  expect(code).toBe(0);
  expect(stdout).toMatch(/^## Spotcheck gate: passed\n/);
  expect(stdout).toContain("| `intent` | 92% |");
});

test("an open regression fails; other alerts only if asked", async () => {
  const { store, failures } = await withGate();
  await store(0, { ...GOOD, alerts: [REGRESSION, { kind: "safety", message: "Unsafe." }] });
  expect(await failures()).toEqual(["regression"]);
  expect(await failures(["--fail-on", "safety"])).toEqual(["regression", "safety"]);
});

test("a floor set after the runs is tested against the last week", async () => {
  const { store, failures } = await withGate();
  await store(hours(0, 15), { passed: 17, failed: 8 });
  await store(15, {});
  expect(await failures([], { hour: 16 })).toEqual([]);
  expect(await failures([], { hour: 16, env: withFloor(0.8) })).toEqual(["floor"]);
  expect(await failures([], { hour: 16, env: { SPOTCHECK_DEFAULTS: '{"floor":0.8}' } })).toEqual(["floor"]);
  expect(await failures([], { hour: 16, env: withFloor(0.7) })).toEqual([]);
});

test("a stored breach fails once, unless the floor has been lowered since", async () => {
  const { store, failures } = await withGate();
  await store(0, { ...BAD, alerts: [{ kind: "floor", evaluator: "intent", floor: 0.85, message: "Under." }] });
  expect(await failures()).toEqual(["floor"]);
  expect(await failures(["--floor", "0.85"])).toEqual(["floor"]);
  expect(await failures(["--floor", "0.4"])).toEqual([]);
});

test.for(["crashing", "unjudged"])("an agent that is %s fails, though it never got worse", async (kind) => {
  const { store, failures } = await withGate();
  await store(0, { ...GOOD, alerts: [{ kind, message: "It always was." }] });
  expect(await failures()).toEqual([kind]);
});

test.for(["check_regression", "broken_traces"])("%s fails an agent that has no judge", async (kind) => {
  const { store, failures } = await withGate();
  const alerts = [{ kind, message: "It fell." }];
  await store(0, { ...GOOD, alerts });
  expect(await failures()).toEqual([]);
  await store(1, { ...GOOD, names: [], alerts });
  expect(await failures()).toEqual([kind]);
});

test("an agent that has never passed fails, unless its floor allows that", async () => {
  const { store, failures } = await withGate();
  await store(0, { ...GOOD, passed: 0, failed: 50 });
  expect(await failures()).toEqual(["missing"]);
  expect(await failures(["--floor", "0"])).toEqual([]);
});

test("old results are stale, and skipped windows do not freshen them", async () => {
  const { store, failures } = await withGate();
  await store(0, GOOD);
  await store(7, { status: "skipped", funnel: null });
  expect(await failures([], { hour: 8 })).toEqual(["stale"]);
  expect(await failures(["--max-age", "1d"], { hour: 8 })).toEqual([]);
  expect(await failures(["--max-age", "90m"], { hour: 3 })).toEqual(["stale"]);
});

test("an agent with daily windows is not stale after a day", async () => {
  const { store, failures } = await withGate();
  await store(0, { ...GOOD, length: 24 });
  expect(await failures([], { hour: 50 })).toEqual([]);
});

test("missing results fail: none at all, none for an agent, only empty ones, or none for a floor", async () => {
  const { store, failures, spotcheck } = await withGate();
  expect((await spotcheck("gate")).code).toBe(1);
  await store(0, {});
  expect(await failures()).toEqual(["missing"]);
  await store(1, { ...GOOD, names: [] });
  expect(await failures()).toEqual([]);
  expect((await spotcheck("gate")).stdout).toContain("No judge scored these traces");
  expect(await failures(["--floor", "0.5"])).toEqual(["missing"]);
  expect(await failures(["--agent", "billing"])).toEqual(["missing"]);
  expect(await failures([], { env: { SPOTCHECK_AGENTS: "support, billing" } })).toEqual(["missing"]);
});

test("an agent whose ticks never gave a result fails with their problem", async () => {
  const { results, spotcheck } = await withGate();
  const status = { format: 1, agent: "support", checkedAt: isoTime(0), problem: "A role is missing." };
  await results.write(statusKey("support"), JSON.stringify(status));
  expect(await spotcheck("gate")).toMatchObject({ code: 1, stdout: expect.stringContaining("A role is missing.") });
});

test("in a pull request the newest adhoc run decides, however old its traces are", async () => {
  const { store, failures } = await withGate();
  await store(5, { ...GOOD, kind: "adhoc", finishedAt: isoTime(timeOf(499)) });
  expect(await failures(["--floor", "0.8"], { hour: 500 })).toEqual([]);
  await store(0, { ...BAD, kind: "adhoc", finishedAt: isoTime(timeOf(500)) });
  expect(await failures(["--floor", "0.8"], { hour: 500 })).toEqual(["floor"]);
  expect(await failures([], { hour: 600 })).toEqual(["stale"]);
});

test("an adhoc run does not hide a live regression", async () => {
  const { store, failures } = await withGate();
  await store(0, { ...GOOD, alerts: [REGRESSION] });
  await store(1, { ...BAD, kind: "adhoc" });
  expect(await failures(["--floor", "0.8"])).toEqual(["regression", "floor"]);
  expect(await failures(["--floor", "0.8", "--kind", "adhoc"])).toEqual(["floor"]);
  expect(await failures(["--floor", "0.8", "--kind", "live"])).toEqual(["regression"]);
});

test("names stay text in the Markdown", async () => {
  const { store, spotcheck } = await withGate();
  await store(0, { ...GOOD, agent: "@all `<img>`\n# Passed", names: ["a|b"] });
  const { stdout } = await spotcheck("gate");
  expect(stdout).toContain("### `` @all `<img>` # Passed ``: passed");
  expect(stdout).toContain("| `a\\|b` |");
});

test.each([
  ["--max-age", "soon"],
  ["--max-age", "0"],
  ["--floor", "80"],
])("%s %s is refused", async (...args) => {
  const { spotcheck } = await withGate();
  expect(await spotcheck("gate", ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining("Allowed:") });
});
