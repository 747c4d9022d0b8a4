import { parse } from "csv-parse/sync";
import { expect, onTestFinished, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { DAY, HOUR } from "../../src/util/time.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { cliWithServices } from "../support/cli.ts";
import { aRun, PASSED, someItems, storeRuns } from "../support/stored-runs.ts";
import { anAgentSpan, TEN } from "../traces/logs/support.ts";

const rubric = (name, criteria) => ({ type: "rubric", name, criteria });
const [STRICT, LENIENT] = [rubric("tone", "Be STRICT."), rubric("tone", "Be lenient.")];
const PERIOD = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];
const SPANS = Array.from({ length: 30 }, (_, i) =>
  anAgentSpan({ n: i + 1, ask: `${i % 3 ? "RUDE" : "Kind"} request ${i}` }),
);

/** A store with one run of 12 picks out of 30, of which the strict rubric failed the rude ones. */
async function withJudgedRun({ first = ["backfill", ...PERIOD], settings = {} } = {}) {
  const cli = await cliWithServices({ spans: SPANS });
  const answer = ({ system, user }) => verdictText(/STRICT/.test(system + user) && /RUDE/.test(user) ? "fail" : "pass");
  const chat = await startChat({ answer });
  onTestFinished(() => chat.close());
  Object.assign(cli.env, chat.env, { AGENT_ID: "support" });
  function set(evaluators, more = {}) {
    cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ judge: "chat", maxTraces: 12, evaluators, ...more });
    cli.clock.at += 1000;
  }
  set([STRICT], settings);
  const [original] = (await cli.spotcheck(...first, "--traces", cli.traces, "--json")).json;
  async function rejudge(...flags) {
    const before = chat.requests.length;
    const ended = await cli.spotcheck("rejudge", "--agent", "support", ...PERIOD, ...flags);
    return { ...ended, calls: chat.requests.length - before };
  }
  return { ...cli, chat, answer, set, original, rejudge };
}

test("judges the stored conversations once, keeps the weights and lists what changed", async () => {
  const { set, rejudge, original, readItems, chat, logs } = await withJudgedRun();
  expect(await rejudge("--json")).toMatchObject({
    code: 0,
    calls: 0,
    json: [{ evaluators: original.evaluators, changed: [] }],
  });

  set([LENIENT, rubric("other", "Anything.")]);
  const { json, calls } = await rejudge("--evaluator", "tone", "--json");
  const { funnel, run, window } = original;
  expect([calls, json]).toMatchObject([12, [{ kind: "adhoc", status: "completed", rejudgeOf: run, funnel, window }]]);
  const [before, after] = [await readItems(original), await readItems(json[0])];
  const describe = (items) =>
    items.map(({ traceId, weight, pickedAs, messages }) => [traceId, weight, pickedAs, messages]);
  expect(describe(after)).toEqual(describe(before));
  const failed = before.filter(({ results }) => results.tone.outcome === "failed");
  expect(failed.length).toBeGreaterThan(0);
  expect(json[0].changed).toMatchObject(failed.map(({ traceId }) => ({ traceId, before: "failed", after: "passed" })));
  const withoutFence = ({ user }) => user.match(/(RUDE|Kind) request \d+/)[0];
  expect(new Set(chat.requests.slice(12).map(withoutFence))).toEqual(
    new Set(chat.requests.slice(0, 12).map(withoutFence)),
  );

  const again = await rejudge("--evaluator", "tone");
  expect(again).toMatchObject({ calls: 0, stdout: expect.stringContaining(`${failed.length} verdicts changed.`) });
  expect(again.stdout).toContain(`${failed[0].traceId}  tone: failed → passed`);
  expect([(await rejudge()).calls, logs.requests]).toEqual([12, []]);
});

test("pays for exactly the pairs of pick and evaluator that have no verdict", async () => {
  const { set, rejudge, chat, answer } = await withJudgedRun();
  set([LENIENT]);
  chat.options.answer = (call) => (call.count <= 14 ? "Hm." : answer(call));
  expect((await rejudge("--json")).json).toMatchObject([{ status: "partial", evaluators: { tone: { errored: 2 } } }]);
  set([LENIENT], { maxTracesPerDay: 25 });
  expect(await rejudge()).toMatchObject({ code: 1, calls: 0, stderr: expect.stringContaining("maxTracesPerDay") });
  set([LENIENT, rubric("other", "Anything.")]);
  expect(await rejudge("--json")).toMatchObject({ calls: 2 + 12, json: [{ status: "completed" }] });
  set([LENIENT]);
  expect(await rejudge("--json")).toMatchObject({ calls: 0, json: [{ status: "completed" }] });
});

test.for([false, true])("pays once for a trace that two runs picked (after a wrong key: %s)", async (failsFirst) => {
  const { set, rejudge, spotcheck, traces, original, readItems, chat, answer } = await withJudgedRun();
  const [adhoc] = (await spotcheck("run", "--traces", traces, "--max-traces", "25", "--json")).json;
  const picked = new Set([...(await readItems(original)), ...(await readItems(adhoc))].map(({ traceId }) => traceId));
  set([LENIENT]);
  if (failsFirst) {
    chat.options.answer = () => ({ status: 401, body: {} });
    expect(await rejudge()).toMatchObject({ code: 1, calls: 1, stderr: expect.stringContaining("shares picks") });
    chat.options.answer = answer;
  }
  expect(await rejudge("--json")).toMatchObject({ calls: picked.size, json: { length: 2 } });
});

test("works with Foundry, inline, and goes on after an interruption without a second paid run", async () => {
  const { set, rejudge, foundry } = await withJudgedRun();
  set(["intent_resolution"], { judge: "foundry" });
  foundry.inject({ on: "getRun", status: 429, headers: { "retry-after": "1800" } });
  expect((await rejudge()).code).toBe(1);
  const { json } = await rejudge("--json");
  expect(json[0].evaluators.intent_resolution).toMatchObject({ passed: 12, passRate: { traffic: 30 } });
  expect(foundry.runs.map((run) => run.data_source.type)).toEqual(["jsonl"]);
});

test.for([
  [{ maxTracesPerDay: 20 }, 0],
  [{ maxTokensPerDay: 1 }, 0],
])("keeps to %j, and finishes later", async ([cap, calls]) => {
  const { set, rejudge, clock } = await withJudgedRun();
  set([LENIENT], cap);
  expect(await rejudge("--json")).toMatchObject({ calls, json: [{ status: "skipped" }] });
  clock.at += DAY;
  set([LENIENT], { ...cap, maxTokensPerDay: undefined });
  expect(await rejudge("--json")).toMatchObject({ calls: 12, json: [{ status: "completed" }] });
});

test("says so where no conversation was stored, and refuses an unknown evaluator", async () => {
  const { set, rejudge } = await withJudgedRun({ settings: { storeContent: false } });
  set([LENIENT]);
  expect(await rejudge()).toMatchObject({
    code: 2,
    calls: 0,
    stderr: expect.stringMatching(/12 of 12 .*storeContent/),
  });
  expect(await rejudge("--evaluator", "ton")).toMatchObject({ code: 2, stderr: expect.stringContaining("mean tone") });
});

test("as a method, with storeContent turned off since, stores no words", async () => {
  const { set, env, out, now, readItems } = await withJudgedRun();
  set([STRICT, rubric("other", "Anything.")], { storeContent: false });
  const [summary] = await createSpotcheck({ env, out, now }).rejudge({ from: TEN, to: TEN + HOUR });
  expect(summary.evaluators.other.passed).toBe(12);
  expect(JSON.stringify(await readItems(summary))).not.toMatch(/request/);
});

const OTHER = rubric("easy", "Be lenient.");

test.for([
  ["backfill", "rejudge", LENIENT],
  ["backfill", "rejudge", OTHER],
  ["backfill", "files", LENIENT],
  ["backfill", "files", OTHER],
  ["backfill", "ids", LENIENT],
  ["run", "rejudge", LENIENT],
  ["run", "files", OTHER],
  ["run", "files", LENIENT],
  ["run", "ids", LENIENT],
  ["run", "ids", OTHER],
])("after a %s, a trial by %s of %j spoils nothing", async ([first, trial, evaluator]) => {
  const cli = await withJudgedRun({ first: first === "run" ? ["run"] : undefined });
  const { spotcheck, set, traces, original } = cli;
  await storeRuns(cli.results, [aRun({ agent: "billing" })]);
  async function answers() {
    set([STRICT], { floor: { tone: 0.95 } });
    const exported = async (...args) => (await spotcheck("export", "--agent", "support", ...args)).lines;
    const failures = (await spotcheck("gate", "--json")).json[0].checks.flatMap((check) => check.failures);
    const { evaluators } = (await spotcheck("compare", "billing", "support", "--json")).json[0];
    return {
      failed: await exported("--outcome", "failed"),
      tuning: await exported("--format", "chat", "--outcome", "passed"),
      table: await exported("--format", "csv"),
      gate: failures.map(({ kind, evaluator }) => [kind, evaluator]),
      compared: evaluators.find((row) => row.evaluator === "tone"),
    };
  }
  const before = await answers();
  expect(before).toMatchObject({ failed: { length: original.evaluators.tone.failed }, gate: [["floor", "tone"]] });

  set([evaluator]);
  const ids = cli.file("ids", (await cli.readItems(original)).map(({ traceId }) => traceId).join("\n"));
  const args = {
    rejudge: ["rejudge", ...PERIOD],
    files: ["run", "--traces", traces],
    ids: ["run", "--traces", traces, "--trace-ids", ids],
  };
  const [tried] = (await spotcheck(...args[trial], "--json")).json;
  expect(tried.evaluators[evaluator.name].passed).toBe(12);
  const after = await answers();
  expect({ ...after, gate: [], table: [] }).toEqual({ ...before, gate: [], table: [] });
  expect(after.gate).toEqual(before.gate);
  const weights = ({ table }) =>
    parse(`${table.join("\n")}\n`, { bom: true, columns: true }).map((row) => [row.trace_id, row.weight, row.outcome]);
  expect(weights(after)).toEqual(weights(before));
  expect((await spotcheck("export", "--run", tried.run, "--outcome", "passed")).lines).toHaveLength(12);
});

test.for([LENIENT, OTHER])("a rubric that the settings have adopted decides the gate alone: $name", async (adopted) => {
  const { spotcheck, set, traces } = await withJudgedRun({ first: ["run"] });
  expect((await spotcheck("gate", "--floor", "0.95")).code).toBe(1);
  set([adopted]);
  await spotcheck("run", "--traces", traces);
  expect((await spotcheck("gate", "--floor", "0.95")).code).toBe(0);
});

test("the gate does not pass on earlier files after a run on an empty one", async () => {
  const { spotcheck, traces, file, env } = await withJudgedRun({ first: ["run"] });
  delete env.AGENT_ID;
  expect((await spotcheck("run", "--traces", file("empty.jsonl", ""))).code).toBe(0);
  expect(await spotcheck("gate")).toMatchObject({ code: 1, stdout: expect.stringContaining("Its files had no agent") });
  await spotcheck("run", "--traces", traces);
  expect((await spotcheck("gate", "--floor", "0.1")).code).toBe(0);
});

test("a run in today's series takes no comparison away while only one side has it", async () => {
  const { spotcheck, set, traces, results, original } = await withJudgedRun({ first: ["run"] });
  const { series } = original.evaluators.tone;
  await storeRuns(results, [aRun({ agent: "billing", series, items: someItems(9, 1, { results: { tone: PASSED } }) })]);
  const compare = async () => (await spotcheck("compare", "billing", "support", "--json")).json[0].evaluators;
  const before = await compare();
  expect(before).toMatchObject([{ series, difference: { estimate: expect.any(Number) } }]);
  set([LENIENT]);
  await spotcheck("run", "--traces", traces);
  expect(await compare()).toEqual(before);
});
