// A retry judges only what lacks a verdict, on the same picks, and a stored run is never replaced by less.
import { describe, expect, test } from "vitest";
import { DAY } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { TEN } from "../traces/logs/support.ts";
import { rig, rows } from "./rig.ts";

const HOUR_10 = { from: "2026-12-01T10:00Z", to: "2026-12-01T11:00Z" };
const traffic = (count, hour = 10, first = 1) =>
  rows(count, (n) => ({ timestamp: `2026-12-01T${hour}:30:00Z`, response: n % 2 ? "Fine." : "BAD" }), first);
const describePicks = (items) =>
  items.map(({ traceId, weight, pickedAs, messages }) => [traceId, weight, pickedAs, messages]);
const TONE = { type: "rubric", name: "tone", criteria: "Mind the TONE." };

/** A window with 10 picks of 30, in which `tone` gave no verdict for the calls that `fails` names. */
async function withGaps(fails = (_call) => true, settings = {}) {
  const tools = rig({ maxTraces: 10, evaluators: ["relevance", TONE], ...settings });
  const traces = [tools.file(traffic(30))];
  tools.model.intercept = (call) => ((call.system + call.user).includes("TONE") && fails(call) ? "Hm." : undefined);
  const [stored] = await tools.spotcheck().backfill({ ...HOUR_10, traces });
  const items = await tools.spotcheck().items(stored);
  tools.model.intercept = () => undefined;
  tools.calls.length = 0;
  const retry = (options) => tools.spotcheck().backfill({ ...HOUR_10, traces, retryFailed: true, ...options });
  const readRun = () => [...tools.stores.results.documents].filter(([key]) => key.startsWith("runs/"));
  return { ...tools, traces, stored, items, retry, readRun };
}

describe.for([true, false])("with storeContent %s", (storeContent) => {
  test("a retry asks for exactly the verdicts that a partial run lacks, on the same picks", async () => {
    const { stored, items, retry, calls, spotcheck, configure } = await withGaps(({ user }) => user.includes("BAD"), {
      storeContent,
    });
    const { errored } = stored.evaluators.tone;
    expect([stored.status, errored > 0, errored < 10]).toEqual(["partial", true, true]);
    configure({ seed: "another" });
    const [retried] = await retry();
    expect(calls).toHaveLength(errored);
    expect(retried).toMatchObject({
      status: "completed",
      notes: [],
      funnel: stored.funnel,
      tokens: stored.tokens + 10 * errored,
    });
    expect(retried.evaluators.relevance).toEqual(stored.evaluators.relevance);
    expect(retried.evaluators.tone.failed).toBe(errored);
    expect(describePicks(await spotcheck().items(retried))).toEqual(describePicks(items));
    expect([await retry(), calls.length]).toEqual([[], errored]);
  });

  test("a retry under a spent cap changes nothing, says so, and works on the next day", async () => {
    const { retry, readRun, configure, calls, clock } = await withGaps(undefined, { storeContent });
    const before = readRun();
    configure({ maxTracesPerDay: 10 });
    expect(await retry()).toMatchObject([
      { status: "failed", notes: [expect.stringMatching(/stays as it is.*maxTracesPerDay/)] },
    ]);
    expect([readRun(), calls]).toEqual([before, []]);
    clock.at += DAY;
    expect(await retry()).toMatchObject([{ status: "completed" }]);
  });
});

test("a retry with a file that lacks the window judges the stored conversations", async () => {
  const { retry, file, stored } = await withGaps();
  expect(await retry({ traces: [file(traffic(5, 12))] })).toMatchObject([
    { status: "completed", funnel: stored.funnel },
  ]);
});

test("without stored conversations, such a file leaves the run as it is, and the retry fails", async () => {
  const { retry, file, readRun } = await withGaps(undefined, { storeContent: false });
  const before = readRun();
  const [{ status, notes }] = await retry({ traces: [file(traffic(5, 12, 101))] });
  expect([status, notes[0], readRun()]).toEqual(["failed", expect.stringContaining("10 of its picks"), before]);
});

test("labels on the picks still count after a retry", async () => {
  const { retry, items, spotcheck, file } = await withGaps();
  await spotcheck().label({
    file: file(items.map(({ traceId }) => ({ traceId, evaluator: "relevance", label: "pass" }))),
  });
  await retry();
  expect(await spotcheck().calibrate({ evaluator: ["relevance"] })).toMatchObject([{ labelled: 10 }]);
});

test("an evaluator that gave no verdict is retried as it is set now, and one that was changed keeps its verdicts", async () => {
  const { retry, configure, stored, calls } = await withGaps();
  configure({
    evaluators: [{ name: "relevance", judgeModel: "other" }, { ...TONE, criteria: "Be kind." }, "coherence"],
  });
  const [{ evaluators }] = await retry();
  expect([calls.length, evaluators.relevance, evaluators.tone.scored]).toEqual([10, stored.evaluators.relevance, 10]);
  expect([evaluators.tone.series === stored.evaluators.tone.series, evaluators.coherence]).toEqual([false, undefined]);
});

test("gaps in a series that the settings no longer have are not filled from another", async () => {
  const { retry, configure, readRun } = await withGaps(({ user }) => user.includes("BAD"));
  const before = readRun();
  configure({ evaluators: ["relevance", { ...TONE, criteria: "Be kind." }] });
  expect([(await retry())[0].notes[0], readRun()]).toEqual([
    expect.stringContaining("settings of tone have changed"),
    before,
  ]);
});

test("a retry of `run` keeps its name and picks", async () => {
  const { spotcheck, file, model, calls } = rig({ maxTraces: 4 });
  const traces = [file(traffic(20))];
  model.intercept = () => (calls.length === 1 ? "Hm." : undefined);
  const [first] = await spotcheck().run({ traces });
  const [second] = await spotcheck().run({ traces, retryFailed: true });
  expect([first.status, second.status, second.run, calls.length]).toEqual(["partial", "completed", first.run, 5]);
});

test("a window that was stored without a judge keeps its picks when it meets a judge and another file", async () => {
  const { spotcheck, file, env } = rig({ maxTraces: 10 });
  const withoutJudge = spotcheck({
    judges: undefined,
    env: { ...env, SPOTCHECK_JUDGE_URL: "", SPOTCHECK_JUDGE_MODEL: "" },
  });
  const [stored] = await withoutJudge.backfill({ ...HOUR_10, traces: [file(traffic(30))] });
  const picks = describePicks(await spotcheck().items(stored));
  const [judged] = await spotcheck().backfill({ ...HOUR_10, traces: [file(traffic(5, 12))] });
  expect(judged).toMatchObject({
    status: "completed",
    notes: [],
    funnel: stored.funnel,
    evaluators: { relevance: { scored: 10 } },
  });
  expect(describePicks(await spotcheck().items(judged))).toEqual(picks);
});

test("a skipped window keeps its counts until it meets all of its traces", async () => {
  const { spotcheck, file, configure } = rig({ maxTracesPerDay: 0 });
  const [first, second] = [file(traffic(30)), file(traffic(40, 10, 31))];
  const backfill = (...traces) => spotcheck().backfill({ ...HOUR_10, traces });
  expect(await backfill(first)).toMatchObject([{ status: "skipped", funnel: { found: 30 } }]);
  configure({ maxTracesPerDay: 100 });
  expect(await backfill(file(traffic(5, 12)))).toEqual([]);
  expect(await backfill(second)).toMatchObject([
    { status: "failed", notes: [expect.stringContaining("all of its files")] },
  ]);
  expect(await backfill(first, second)).toMatchObject([{ status: "completed", funnel: { found: 70 } }]);
});

test.for(["agent-filter", "a list of ids"])(
  "where Foundry read the traces, for %s, a retry sends the missing id",
  async (how) => {
    const verdict = ({ traceId: id }) => (id === traceId(2) ? "rejected" : "passed");
    const traces = [1, 2, 3].map((n) => ({
      traceId: traceId(n),
      agentId: "support:1",
      startedAt: TEN + n,
      userText: "Hello",
    }));
    const cli = await cliWithServices({ foundry: { traces, verdict } });
    Object.assign(cli.env, {
      AGENT_ID: "support:1",
      APPINSIGHTS_RESOURCE_ID: how === "agent-filter" ? cli.env.APPINSIGHTS_RESOURCE_ID : "",
    });
    const ids = cli.file("ids.txt", [1, 2, 3].map(traceId).join("\n"));
    const command = ["run", "--json", ...(how === "agent-filter" ? ["--mode", how] : ["--trace-ids", ids])];
    const [first] = (await cli.spotcheck(...command)).json;
    const describeItems = async (run) =>
      (await cli.readItems(run)).map((item) => [item.traceId, item.pickedAs, item.userText]);
    const before = await describeItems(first);
    cli.foundry.options.verdict = () => "passed";
    const [second] = (await cli.spotcheck(...command, "--retry-failed")).json;
    expect([first.status, second.status, second.mode]).toEqual(["partial", "completed", first.mode]);
    expect(cli.foundry.runs.at(-1).data_source.trace_ids).toEqual([traceId(2)]);
    expect(await describeItems(second)).toEqual(before);
  },
);
