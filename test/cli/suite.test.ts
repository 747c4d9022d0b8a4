import { expect, test } from "vitest";
import { cliWithSuites, tasks, toSpan } from "../releases/suites.ts";
import { cliWithServices } from "../support/cli.ts";

test("a suite of 100 is sampled with a warning, and with --all is judged whole, once", async () => {
  const { spotcheck, file, chat, configure } = await cliWithSuites({ maxPool: 80 });
  const run = (...flags) => spotcheck("run", "--traces", file(1, tasks({ pass: 70, fail: 30 })), "--json", ...flags);
  expect((await run()).stderr).toMatch(/50 of 100 traces were sampled.*--all/);
  const { json, stderr } = await run("--all");
  expect([json[0].evaluators.relevance.passed, json[0].evaluators.relevance.failed]).toEqual([70, 30]);
  expect(stderr).not.toContain("sampled");
  configure({ maxTraces: 7, maxTracesPerDay: 150 });
  expect([(await run("--all")).json, chat.requests.length]).toEqual([json, 150]);
});

test("a suite that the daily cap cannot hold is refused before anything is paid", async () => {
  const { spotcheck, file, chat } = await cliWithSuites({ maxTracesPerDay: 10 });
  const run = (count, ...flags) => spotcheck("run", "--all", "--traces", file(1, tasks({ pass: count })), ...flags);
  expect(await run(11)).toMatchObject({ code: 2, stderr: expect.stringMatching(/11 traces.*maxTracesPerDay \(10\)/) });
  expect((await run(5, "--max-traces", "3")).code).toBe(2);
  expect(chat.requests).toEqual([]);
  expect([(await run(10)).code, chat.requests.length]).toEqual([0, 10]);
});

test("--all takes the last window from Application Insights too, with its crashes' tasks", async () => {
  const cli = await cliWithServices({ spans: tasks({ pass: 4, crash: 1 }).map((one, index) => toSpan(1, one, index)) });
  const defaults = { evaluators: ["intent_resolution"], maxTraces: 2, dimensions: { task: "app.task" } };
  Object.assign(cli.env, { AGENT_ID: "", SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: JSON.stringify(defaults) });
  const [summary] = (await cli.spotcheck("run", "--all", "--json")).json;
  expect(summary).toMatchObject({ kind: "adhoc", funnel: { picked: { all: 4 } } });
  expect(summary.unpicked).toMatchObject([{ broken: "agent_error", dimensions: { task: "t4" } }]);
});

test("run shows a row for each version", async () => {
  const { spotcheck, file } = await cliWithSuites();
  const { stdout } = await spotcheck(
    "run",
    "--traces",
    file(1, tasks({ pass: 4 })),
    "--traces",
    file(2, tasks({ pass: 1, fail: 3 })),
  );
  expect(stdout).toMatch(/Version .*\n +1 +relevance +4 +100% .*\n +2 +relevance +4 +25% /);
});

test("a failure is exported as a case, whose id is the same in another version and in a replay", async () => {
  const { spotcheck, judge, save } = await cliWithSuites();
  const exported = async (run) => (await spotcheck("export", "--run", run)).lines;
  const [line] = await exported(await judge(1, [{ task: 1, does: "fail", conversation: "c1" }]));
  const row = JSON.parse(line);
  expect(row).toMatchObject({ agent: "support", conversation_id: "c1", dimensions: { task: "t1", version: "1" } });
  expect(row).toMatchObject({ failed: ["relevance"], reason: "It is wrong.", case_id: "2a7e5a5c471ba41f" });
  const replay = (await spotcheck("run", "--traces", save(line), "--json")).json[0].run;
  const [replayed] = await exported(replay);
  expect(JSON.parse(replayed)).toMatchObject({ agent: "support", conversation_id: "c1", dimensions: { task: "t1" } });
  const others = [replayed, ...(await exported(await judge(2, tasks({ pass: 2 }))))];
  expect(others.filter((one) => JSON.parse(one).case_id === row.case_id)).toHaveLength(2);
});

test("a file of traffic keeps a small summary, however many of its duplicates have dimensions of their own", async () => {
  const { spotcheck, file } = await cliWithSuites();
  const traces = file(
    1,
    tasks({ pass: 150 }).map((one) => ({ ...one, request: "Hello." })),
  );
  const run = async (...flags) => (await spotcheck("run", "--traces", traces, "--json", ...flags)).json[0].unpicked;
  expect([await run(), (await run("--all")).length]).toEqual([undefined, 149]);
});
