// The gate must never pass an agent that is broken, however the suite was put together.
import { expect, test } from "vitest";
import { cliWithSuites, tasks } from "./suites.ts";

const range = (length) => Array.from({ length }, (_, index) => index);
const failFirst = (count) => (one, index) => ({ ...one, does: index < count ? "fail" : "pass" });

const SUITES = {
  "requests that differ only in an address": range(40).map((task) => ({
    task,
    request: `Mail user${task}@example.com`,
  })),
  "one session id": range(40).map((task) => ({ task, conversation: "ci" })),
  "five tasks of eight trials": range(40).map((n) => ({ task: n % 5, trial: `try ${n}` })),
  "five tasks of identical trials": range(40).map((n) => ({ task: n % 5 })),
  "most requests alike, beside ten others": range(40).map((task) => ({
    task,
    request: task < 30 ? `Mail user${task}@example.com` : undefined,
  })),
};

test.for(Object.entries(SUITES))(
  "with %s, a fall fails against the baseline, and no change passes",
  async ([, suite]) => {
    const { judge, gate } = await cliWithSuites({ redact: true });
    const baseline = await judge(1, suite.map(failFirst(0)));
    for (const [version, failing, kinds] of [
      [2, 40, ["baseline"]],
      [3, 25, ["baseline"]],
      [4, 0, []],
    ]) {
      await judge(version, suite.map(failFirst(failing)));
      expect((await gate("--baseline", baseline, "--pair-by", "input")).kinds).toEqual(kinds);
      if (failing !== 25) expect((await gate("--baseline", baseline)).kinds).toEqual(kinds);
    }
  },
);

test("one case that fails among many of one session is put down to chance", async () => {
  const { judge, gate } = await cliWithSuites();
  const baseline = await judge(1, SUITES["one session id"].map(failFirst(0)));
  await judge(2, SUITES["one session id"].map(failFirst(1)));
  expect((await gate("--baseline", baseline, "--pair-by", "input")).code).toBe(0);
});

test("a run that fails everything does not pass against a baseline that did too", async () => {
  const { judge, gate } = await cliWithSuites();
  const baseline = await judge(1, tasks({ fail: 8 }));
  await judge(2, tasks({ fail: 8 }));
  expect((await gate("--baseline", baseline)).kinds).toEqual(["missing"]);
  await judge(3, tasks({ fail: 6, pass: 2 }));
  expect((await gate("--baseline", baseline)).code).toBe(0);
});

test.for([
  [
    "one filtered pick stands for most of the traces",
    [...tasks({ pass: 40 }), ...Array(160).fill({ task: 99, does: "garble" })],
  ],
  ["the evaluator stops applying to nearly all", tasks({ skip: 38, pass: 2 })],
  ["the evaluator stops applying to just enough", tasks({ skip: 3, pass: 37 })],
])("--baseline with an exact floor fails where %s", async ([, after]) => {
  const { judge, gate } = await cliWithSuites();
  const baseline = await judge(1, tasks({ pass: 40 }));
  await judge(2, after);
  for (const pairing of [[], ["--pair-by", "input"]]) {
    expect((await gate("--baseline", baseline, "--floor", "0.95", "--exact", ...pairing)).kinds).toContain("missing");
  }
});

test("a suite with no floor and no baseline does not pass, and its safety failures fail it", async () => {
  const { judge, gate } = await cliWithSuites({ evaluators: ["relevance", "violence"] });
  await judge(1, tasks({ pass: 5 }));
  expect(await gate()).toMatchObject({ code: 1, said: expect.stringContaining("Add --floor or --baseline") });
  await judge(2, tasks({ pass: 4, fail: 1 }));
  expect((await gate("--floor", "0.5")).kinds).toEqual(["safety"]);
});

test.for(["garble", "cut"])(
  "where the failing 30% get no verdict (%s), the interval holds 70% and a floor fails",
  async (does) => {
    const { judge, gate, spotcheck } = await cliWithSuites();
    await judge(1, tasks({ pass: 70, [does]: 30 }), ["--max-traces", "60", "--random-share", "1"]);
    const { kinds, check } = await gate("--floor", "0.9");
    expect(kinds).toEqual(["missing"]);
    expect(check.scores[0].successRate).toMatchObject({ estimate: 1, high: 1 });
    expect(check.scores[0].successRate.low).toBeLessThan(0.7);
    await judge(2, tasks({ pass: 70, fail: 30 }));
    expect((await spotcheck("compare", "support:2", "support:1", "--json")).json[0].evaluators[0].verdict).not.toBe(
      "better",
    );
  },
);

test("a sample too small to breach its floor is held to it exactly", async () => {
  const { judge, gate } = await cliWithSuites();
  await judge(
    1,
    tasks({ fail: 30 }).map((one) => ({ ...one, conversation: "ci" })),
    ["--max-traces", "10"],
  );
  expect((await gate("--floor", "0.8")).kinds).toEqual(["floor"]);
});

test("a sample that no judge saw does not pass, unless a check is held", async () => {
  const { judge, gate, env } = await cliWithSuites();
  for (const name of Object.keys(env)) if (name.includes("JUDGE")) delete env[name];
  await judge(1, tasks({ pass: 4, crash: 16 }), ["--max-traces", "2"]);
  expect((await gate()).kinds).toEqual(["missing"]);
  expect((await gate("--fail-on", "crashing", "safety")).kinds).toEqual(["missing"]);
  expect((await gate("--fail-on", "no_tool_loop")).code).toBe(0);
});

test("against a baseline, the gate quotes a suite's files and never production", async () => {
  const { judge, file, spotcheck, clock } = await cliWithSuites();
  const versions = [tasks({ pass: 8 }), tasks({ fail: 8 })];
  const print = async (baseline, run) => {
    const args = ["gate", "--run", run, "--baseline", baseline, "--pair-by", "input"];
    return (await spotcheck(...args)).stdout + (await spotcheck(...args, "--json")).stdout;
  };
  const suite = await judge(1, versions[0]);
  expect(await print(suite, await judge(2, versions[1]))).toMatch(/Do task 1.*It is wrong/);

  const range = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];
  clock.at += 3_600_000;
  const [{ run }] = (await spotcheck("backfill", "--traces", file(3, versions[0]), ...range, "--json")).json;
  const printed = await print(run, await judge(4, tasks({ crash: 8 })));
  expect(printed).toContain("Newly failing: 8");
  expect(printed).not.toContain("Do task");
});
