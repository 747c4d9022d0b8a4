import { describe, expect, test } from "vitest";
import { parseRunState, runSchema } from "../../../src/judges/foundry/api.ts";
import { TOKENS_PER_RESULT } from "../../stand-ins/foundry.ts";
import { anAgent, anInteraction, traceId } from "../../support/builders.ts";
import { agentWith, catchFailure, setUp, toSubject, subjects } from "./harness.ts";

const traceNumber = (id) => Number.parseInt(id, 16);
const intent = ({ verdicts }) => verdicts.intent_resolution;
const withError = (message, code = "FAILED_EXECUTION") => ({ sample: { error: { code, message } } });

async function verdictFor(result, evaluator = "intent_resolution", mode = "traces") {
  const { judgeAll } = await setUp({ verdict: () => result });
  const [{ verdicts }] = await judgeAll(agentWith([evaluator], { mode }));
  return verdicts[evaluator];
}

describe("one result", () => {
  test("null scores in a completed run that reports no errors are errored and worth another try", async () => {
    const outcomes = [...Array(6).fill("passed"), "failed", ...Array(3).fill("unscored")];
    const { judgeAll } = await setUp({ verdict: ({ traceId }) => outcomes[traceNumber(traceId) - 1] });
    const verdicts = (await judgeAll(anAgent(), subjects(10))).map(intent);
    expect(verdicts.map(({ outcome }) => outcome)).toEqual(outcomes.map((o) => o.replace("unscored", "errored")));
    expect(verdicts.map(({ retry }) => retry === true)).toEqual(outcomes.map((o) => o === "unscored"));
  });

  test("a score of 0 and a failure beside an error are no verdict, and the cause is named", async () => {
    const result = { ...withError("Error code: 401 - no access"), score: 0, passed: false, label: "fail" };
    expect(await verdictFor(result)).toEqual({
      outcome: "errored",
      score: null,
      code: "needs_foundry_user",
      cause: expect.stringMatching(/^FAILED_EXECUTION: .*Foundry User/),
    });
  });

  test.each([
    ["intent_resolution", { score: 3, threshold: 3, passed: true }, "passed", 3],
    ["intent_resolution", { score: 2, label: "Fail" }, "failed", 2],
    ["intent_resolution", { score: 4, passed: true, sample: { error: { code: null, message: "" } } }, "passed", 4],
    ["intent_resolution", { score: 4, threshold: 3 }, "errored", null],
    ["intent_resolution", { status: "errored", score: 1, passed: false }, "errored", null],
    ["task_adherence", { score: 0, threshold: 0, passed: false }, "failed", 0],
    ["violence", { score: 0, threshold: 3, passed: true }, "passed", 0],
    ["violence", { score: 6, threshold: 3, passed: false }, "failed", 6],
    ["protected_material", { score: true, passed: false }, "failed", 1],
    [
      "groundedness",
      { status: undefined, score: 3, passed: true, reason: "Not applicable: no context" },
      "skipped",
      null,
    ],
    ["groundedness", { label: "not_applicable" }, "skipped", null],
    ["groundedness", { label: "skipped" }, "skipped", null],
    ["groundedness", { status: "skipped" }, "skipped", null],
  ])("%s with %j is %s", async (evaluator, result, outcome, score) => {
    expect(await verdictFor(result, evaluator)).toMatchObject({ outcome, score });
  });

  test.each([
    ["Error code: 429 - slow down", "inline", true],
    ["Something new went wrong", "inline", true],
    ["Blocked by content_filter", "inline", false],
    ["This model's maximum context length is 8192", "traces", false],
    ["(UserError) Response list cannot be empty.", "inline", false],
    ["(UserError) Response list cannot be empty.", "traces", true],
    ["Transcript does not have any user message", "traces", true],
  ])("an error of %j in mode %s is worth another try: %s", async (message, mode, retry) => {
    expect((await verdictFor(withError(message), "intent_resolution", mode)).retry ?? false).toBe(retry);
  });

  test.each([
    [["passed", "failed", "passed"], "failed"],
    [["passed", "errored"], "errored"],
    [["passed", "unscored"], "passed"],
    [["skipped", "passed"], "passed"],
  ])("the metrics %j of one evaluator come to %s", async (metrics, outcome) => {
    expect(await verdictFor(metrics, "indirect_attack")).toMatchObject({ outcome });
  });

  test("an evaluator that gave nothing is absent, not passed", async () => {
    expect(await verdictFor("absent")).toBeUndefined();
  });

  test("a result under its criterion's id is still the evaluator's", async () => {
    const name = "intent_resolution-0b6c1f0e-5d1c-4f5e-9a57-0c2f3a1b9d44";
    expect(await verdictFor({ name, passed: false })).toMatchObject({ outcome: "failed" });
  });
});

describe("joining", () => {
  test.each(["traces", "inline"])("%s: 8 of 10 rows, shuffled over three pages, each find their own", async (mode) => {
    const { judgeAll, callsTo } = await setUp({
      shuffles: true,
      pageSize: 3,
      dropsRow: ({ traceId }) => [2, 7].includes(traceNumber(traceId)),
      verdict: ({ traceId }) => ({ passed: true, score: traceNumber(traceId) }),
    });
    const judged = await judgeAll(anAgent({ mode }), subjects(10));
    expect(judged.map((each) => [each.key, intent(each).score])).toEqual(
      [1, 3, 4, 5, 6, 8, 9, 10].map((n) => [traceId(n), n]),
    );
    expect(callsTo("listItems")).toHaveLength(3);
  });

  test("a page that is repeated for ever ends the reading, and counts once", async () => {
    const { foundry, judge, start } = await setUp({ pageSize: 2 });
    const { run, request } = await start(anAgent(), subjects(5));
    await judge.poll(run);
    foundry.options.repeatsPage = true;
    expect(await judge.collect(run, request.agent, request.batch)).toHaveLength(2);
  });

  test("all rows of the agent's spans must pass, with the worst score, and a sub-agent's do not count", async () => {
    const scores = { a: 0, b: 2, other: 7 };
    const { judgeAll } = await setUp({
      traces: () => ({ spanIds: ["a", "other", "b"] }),
      verdict: ({ item, evaluator }) => {
        const score = scores[item.span_id];
        return { score, passed: evaluator === "violence" ? score <= 3 : item.span_id !== "b" };
      },
    });
    const [{ verdicts }] = await judgeAll(agentWith(["violence", "relevance"]), subjects(1, { spanIds: ["a", "b"] }));
    expect(verdicts).toMatchObject({ violence: { outcome: "passed", score: 2 }, relevance: { outcome: "failed" } });
  });

  test("a trace of which only another agent's row came back is missing", async () => {
    const { judgeAll } = await setUp({ traces: () => ({ spanIds: ["other"], agentId: "billing:1" }) });
    expect(await judgeAll()).toEqual([]);
  });

  const GUID = "5d0e7a52-91c4-4b7e-8a36-2f6c0d1b9e47";
  test.each([
    [{ name: "support", match: { name: "support" } }, { agent_id: GUID }],
    [
      { name: "shop", match: { id: GUID } },
      { agent_id: null, agent_name: "support" },
    ],
  ])("for the agent %j, a row with only %j is its own, as its span says so", async (agent, columns) => {
    const spans = [{ span_id: "", agent_name: null, ...columns }];
    const { judgeAll } = await setUp({ traces: () => ({ spans }) });
    expect(await judgeAll(anAgent(agent), subjects(1, { agentId: GUID, agentName: "support" }))).toHaveLength(1);
  });

  test("a 404 for the results of a run that holds some is read again, not taken for none", async () => {
    const { foundry, judge, start } = await setUp();
    const { run, request } = await start(anAgent(), subjects(3));
    await judge.poll(run);
    foundry.inject({ on: "listItems", status: 404, times: 1 });
    expect((await catchFailure(judge.collect(run, request.agent, request.batch))).kind).toBe("transient");
    expect(await judge.collect(run, request.agent, request.batch)).toHaveLength(3);
  });

  test("a 404 for the results of a run that counts none is none", async () => {
    const { foundry, judgeAll } = await setUp({ traces: [], whenNoTraces: "completed" });
    foundry.inject({ on: "listItems", status: 404, times: 1 });
    expect(await judgeAll()).toEqual([]);
  });

  test("where Foundry samples, each trace is one item, judged by its own agent's rows", async () => {
    const spans = [{ agent_id: "billing:1" }, { agent_id: "support:2" }];
    const { judgeAll } = await setUp({
      traces: [{ traceId: traceId(1), spans }, { traceId: "" }, { traceId: "" }],
      verdict: ({ item }) => item.agent_id !== "billing:1",
    });
    const judged = await judgeAll(anAgent({ mode: "agent-filter" }), []);
    expect(judged.map((each) => intent(each).outcome)).toEqual(["passed", "passed", "passed"]);
    expect(new Set(judged.map(({ key }) => key)).size).toBe(3);
  });
});

describe("a run", () => {
  async function pollOnce(options, agent?) {
    const { judge, start } = await setUp(options);
    return judge.poll((await start(agent)).run);
  }

  test.each(["queued", "in_progress", "partial"])("that is %s, with an error of nulls, is running", async (status) => {
    const state = await pollOnce({ polls: Infinity, runningStatus: status });
    expect(state).toEqual({ status: "running", tokens: 0, reportUrl: expect.stringMatching(/^https:/) });
  });

  test("counts the judge's tokens once, though they are listed twice", async () => {
    expect(await pollOnce({})).toMatchObject({ status: "completed", tokens: TOKENS_PER_RESULT });
  });

  test("is read from an answer with other spellings, a lone subtotal and a link that is no web address", () => {
    const per_model_usage = [{ model_name: "azure_ai_evaluation", total_tokens: 70 }];
    const run = runSchema.parse({ id: "r", status: "Cancelled", report_url: "file:///report", per_model_usage });
    expect(parseRunState(run)).toEqual({ status: "canceled", tokens: 70, reportUrl: null });
  });

  test.each([
    ["failed", /No trace data found.*Log Analytics Reader/],
    ["silent", /without a message/],
  ])("that found no traces (%s) fails with a named cause", async (whenNoTraces, cause) => {
    const { status, failure } = await pollOnce({ traces: [], whenNoTraces });
    expect([status, failure]).toEqual([
      "failed",
      { kind: "no_traces", code: "no_traces", cause: expect.stringMatching(cause) },
    ]);
  });

  test("that completed with no items has judged nothing", async () => {
    const { judgeAll } = await setUp({ traces: [], whenNoTraces: "completed" });
    expect(await judgeAll()).toEqual([]);
  });

  test.each([
    [
      { code: "UserError", inner_error: { code: "ApplicationInsightsAccessDenied" } },
      "setup",
      "Log Analytics Reader",
      "project_needs_logs_reader",
    ],
    [{ code: "UserError", message: "The deployment 'judge' does not exist" }, "setup", "judgeModel", "no_deployment"],
    [{ code: "EvalValidationFailed", details: [{ code: "ResourceNotFound" }] }, "permanent", "ResourceNotFound"],
    [{ code: "SystemError", message: "Lost a worker" }, "transient", "SystemError", "judge_unavailable"],
  ])("that failed with %j is a %s failure", async (error, kind, cause, code) => {
    const { failure } = await pollOnce({ failsRun: () => error });
    expect(failure).toEqual({ kind, code, cause: expect.stringContaining(cause) });
  });

  test("that was deleted is a failed run with no results, and cancelling it does nothing", async () => {
    const { foundry, judge, start } = await setUp();
    const { run, request } = await start();
    foundry.deleteRun(run.runId);
    expect(await judge.poll(run)).toMatchObject({
      status: "failed",
      failure: { cause: expect.stringMatching(/deleted/) },
    });
    expect(await judge.collect(run, request.agent, request.batch)).toEqual([]);
    await expect(judge.cancel(run)).resolves.toBeUndefined();
  });

  test.each([0, 1])("that never ends can be cancelled, twice too, with %i of the two routes gone", async (times) => {
    const { foundry, judge, start } = await setUp({ polls: Infinity });
    const { run } = await start();
    foundry.inject({ on: "cancelRun", status: 405, times });
    await judge.cancel(run);
    expect((await judge.poll(run)).status).toBe("canceled");
    await expect(judge.cancel(run)).resolves.toBeUndefined();
  });

  test("whose cancelling is throttled is not taken for cancelled", async () => {
    const { foundry, judge, start } = await setUp({ polls: Infinity });
    const { run } = await start();
    foundry.inject({ status: 429 });
    expect((await catchFailure(judge.cancel(run))).kind).toBe("transient");
  });
});

describe("users' text", () => {
  const SECRET = "my card is 4111";
  const picks = [toSubject(anInteraction({ userText: SECRET, answer: SECRET, responseId: "resp_1" }))];
  const known = () => ({ userText: SECRET, answer: SECRET });

  test.each(["traces", "inline", "responses"])("%s: comes back only with storeContent", async (mode) => {
    const { judgeAll, state } = await setUp({ traces: known, responses: known });
    expect(intent((await judgeAll(anAgent({ mode }), picks))[0]).reason).toContain(SECRET);
    const judged = await judgeAll(anAgent({ mode, storeContent: false }), picks);
    expect(intent(judged[0])).toEqual({ outcome: "passed", score: 5 });
    expect(JSON.stringify([judged, [...state.documents]])).not.toContain(SECRET);
  });

  test("is in no error or cause, though the service quotes it", async () => {
    const quoting = { code: `Bad row: ${SECRET}`, message: SECRET, details: [{ code: "InvalidRow", message: SECRET }] };
    const { foundry, judge, start, judgeAll } = await setUp({ verdict: () => ({ sample: { error: quoting } }) });
    const agent = anAgent({ mode: "inline" });

    const row = intent((await judgeAll(agent, picks))[0]);
    foundry.options.failsRun = () => quoting;
    const { failure } = await judge.poll((await start(agent, picks)).run);
    foundry.inject({ on: "createRun", status: 400, error: quoting });
    const refusal = await catchFailure(start(agent, picks));

    for (const said of [row.cause, failure.cause, refusal.stack]) {
      expect(said).toContain("InvalidRow");
      expect(said).not.toContain(SECRET);
    }
    expect(refusal.cause).toBeUndefined();
  });
});
