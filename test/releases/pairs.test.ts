import { expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { DAY } from "../../src/util/time.ts";
import { cliWithSuites, tasks } from "./suites.ts";

async function compared(before, after, pairBy = "task", defaults = {}) {
  const cli = await cliWithSuites(defaults);
  await cli.judge(1, before);
  await cli.judge(2, after);
  const compare = (...flags) => cli.spotcheck("compare", "support:1", "support:2", ...flags);
  const { json, code, stderr } = await compare("--pair-by", pairBy, "--json");
  return { ...cli, compare, code, stderr, row: json[0]?.evaluators[0] };
}

test("24 tasks better and 9 worse of 100 is a verdict with pairs, and none without", async () => {
  const before = tasks({ fail: 24, pass: 9 }, { pass: 46, fail: 21 });
  const after = tasks({ pass: 24, fail: 9 }, { pass: 46, fail: 21 }).toReversed();
  const { row, compare, env, out } = await compared(before, after);
  expect(row).toMatchObject({ verdict: "better", pairs: { better: 24, worse: 9, same: 67, unpaired: 0 } });
  expect(row.difference.estimate).toBeCloseTo(0.15);
  expect((await compare("--json")).json[0].evaluators[0].verdict).toBe("cannot tell yet");
  expect((await compare("--pair-by", "input")).stdout).toContain("24 better, 9 worse, 67 same, 0 unpaired");
  const reversed = await createSpotcheck({ env, out }).compare("support:2", "support:1", { pairBy: "input" });
  expect(reversed.evaluators[0]).toMatchObject({ verdict: "worse", pairs: { better: 9, worse: 24 } });
});

test.for(["task", "input"])("by %s, the turns of a task count as one, and lone tasks are reported", async (pairBy) => {
  const turns = (does) =>
    Array.from({ length: 12 }, (_, n) => ({ task: n % 2, does, request: `Turn ${n}.`, conversation: `c${n % 2}` }));
  const { row } = await compared(
    [...turns("fail"), { task: 7, does: "pass" }],
    [...turns("pass"), { task: 8, does: "pass" }],
    pairBy,
  );
  expect(row).toMatchObject({ verdict: "cannot tell yet", pairs: { better: 2, worse: 0, same: 0, unpaired: 2 } });
});

test("a task's trials are averaged, equal ones included", async () => {
  const trials = (...all) => all.map((does) => ({ task: 0, does }));
  const { row } = await compared(trials("pass", "fail"), trials("pass", "pass", "pass", "fail"));
  expect([row.pairs.better, row.difference.estimate]).toEqual([1, 0.25]);
});

test("tasks with the same messages are judged once and paired each", async () => {
  const same = (does) => tasks({ [does]: 3 }).map((one) => ({ ...one, request: "Hello." }));
  const { row, chat } = await compared(same("pass"), same("fail"));
  expect([row.pairs, chat.requests.length]).toEqual([{ better: 0, worse: 3, same: 0, unpaired: 0 }, 2]);
});

test.for(["task", "input"])("by %s, a crash is a task that failed", async (pairBy) => {
  const { row } = await compared(tasks({ pass: 12 }), tasks({ crash: 8, pass: 4 }), pairBy);
  expect(row).toMatchObject({ verdict: "worse", pairs: { better: 0, worse: 8, same: 4, unpaired: 0 } });
});

test.for([
  ["the judge erred on", { does: "garble" }, /got no score/],
  ["crashed with no task id on", { does: "crash", task: undefined }, /crashed on tasks that are not known/],
])("a side is not better for the tasks that it %s", async ([, change, note]) => {
  const after = tasks({ pass: 16 }).map((one) => (one.task < 8 ? one : Object.assign(one, change)));
  const { row } = await compared(tasks({ fail: 8, pass: 8 }), after);
  expect(row).toMatchObject({
    verdict: "cannot tell yet",
    pairs: { better: 8, worse: 0 },
    note: expect.stringMatching(note),
  });
});

test("with nothing to pair there is no verdict, and a message says why", async () => {
  const { row, compare } = await compared(tasks({ fail: 9 }), tasks({ pass: 18 }).slice(9));
  expect(row).toMatchObject({ verdict: "cannot tell yet", difference: null, pairs: { unpaired: 18 } });
  expect(await compare("--pair-by", "tsak")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Allowed: input"),
  });
  expect((await compare("--pair-by", "version")).code).toBe(2);
  expect((await compare("--pair-by", "tsak")).stderr).toContain("Allowed: input, task.");
  const blind = await compared(tasks({ fail: 1 }), tasks({ pass: 1 }), "input", { storeContent: false });
  expect([blind.code, blind.stderr]).toEqual([2, expect.stringContaining("were not stored")]);
});

test("the suites are paired, though one version has scheduled runs too", async () => {
  const { spotcheck, file, compare, clock } = await compared(tasks({ fail: 8 }), tasks({ pass: 8 }));
  const production = tasks({ pass: 3 }).map(({ does, task }) => ({ does, request: `Hello ${task}.` }));
  clock.at += DAY;
  const period = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];
  expect(await spotcheck("backfill", "--traces", file(1, production), ...period)).toMatchObject({ code: 0 });
  expect((await compare("--json")).json[0].evaluators[0].a.successRate.estimate).toBe(1);
  expect((await compare("--pair-by", "task", "--json")).json[0]).toMatchObject({
    notes: [],
    evaluators: [{ verdict: "better" }],
  });
});

test("whole conversations pair by task, a crashed one included", async () => {
  const turns = (...ends) =>
    ends.flatMap((does, task) =>
      [does === "fail" ? does : "pass", does].map((one, n) => ({
        task,
        does: one,
        request: `Turn ${n} of ${task}.`,
        conversation: `c${task}`,
      })),
    );
  const { row } = await compared(turns("pass", "pass", "fail"), turns("pass", "crash", "pass"), "task", {
    unit: "conversation",
  });
  expect(row.pairs).toEqual({ better: 1, worse: 1, same: 1, unpaired: 0 });
});

test("with redact, a request still pairs after the instructions have gained personal data", async () => {
  const { spotcheck, save } = await cliWithSuites({ redact: true });
  for (const [version, system] of Object.entries({ 1: "Be brief.", 2: "Escalate to help@example.com." })) {
    const texts = { system, user: "Write to ann@example.com", assistant: "OUTCOME_pass" };
    const messages = Object.entries(texts).map(([role, content]) => ({ role, content }));
    await spotcheck("run", "--all", "--traces", save(JSON.stringify({ agent: "support", version, messages })));
  }
  const [{ evaluators, performance }] = (
    await spotcheck("compare", "support:1", "support:2", "--pair-by", "input", "--json")
  ).json;
  expect(evaluators[0].pairs).toMatchObject({ same: 1, unpaired: 0 });
  // A transcript records no duration.
  expect(performance).toEqual({ a: {}, b: {} });
});

test("with redact, an export from traces finds a personal value before any key is stored", async () => {
  const { spotcheck, file } = await cliWithSuites({ redact: true, dimensions: { tenant: "app.tenant" } });
  const traces = file(1, [
    { task: 1, does: "pass", tenant: "ann@example.com" },
    { task: 2, does: "pass" },
  ]);
  expect((await spotcheck("export", "--traces", traces, "--where", "tenant=ann@example.com")).lines).toHaveLength(1);
});
