import { expect, test } from "vitest";
import { BUILT_INS } from "../../../src/config/built-in-evaluators.ts";
import { DEFAULT_EVALUATORS } from "../../../src/config/evaluator-schema.ts";
import { judgeSamples } from "../../../src/config/modes.ts";
import { MODES } from "../../../src/model/results.ts";
import { DAY, HOUR, MINUTE } from "../../../src/util/time.ts";
import { anAgent, anInteraction, traceId } from "../../support/builders.ts";
import { agentWith, catchFailure, NOW, setUp, toSubject, subjects, WINDOW, WITH_A_TOOL } from "./harness.ts";

// ../context.test.ts runs those that need retrieved context, and ../composite.test.ts those that need a reference.
const EVERY_BUILT_IN = [...BUILT_INS]
  .filter(([, one]) => !one.retiredByFoundry && one.needs !== "context" && one.needs !== "expected")
  .map(([name]) => (name === "regex_match" ? { name, parameters: { patterns: ["way"] } } : name));
const TOOL_EVALUATORS = [...BUILT_INS].filter(([, { kind }]) => kind === "tool").map(([name]) => name);
const outcomes = ({ verdicts }) => Object.values(verdicts).map(({ outcome }) => outcome);

test.each(MODES)("every evaluator of the catalogue runs in mode %s, and the run says whose it is", async (mode) => {
  const interaction = anInteraction({ ...WITH_A_TOOL, responseId: "resp_1" });
  const { foundry, judgeAll } = await setUp({ traces: [interaction] });
  const agent = agentWith(EVERY_BUILT_IN, { mode, match: { id: "support:1" } });

  const judged = await judgeAll(agent, judgeSamples(mode) ? [] : [toSubject(interaction)]);

  expect(judged.map(({ key }) => key)).toEqual([traceId(1)]);
  expect(outcomes(judged[0])).toEqual(EVERY_BUILT_IN.map(() => "passed"));
  expect(foundry.runs.map((run) => run.metadata)).toEqual([
    { agent_id: "support:1", window_start: "2026-12-01T00:00:00.000Z", window_end: "2026-12-01T01:00:00.000Z" },
  ]);
});

test("the default evaluators are sent with the judge as model, and none for the safety evaluator", async () => {
  const { foundry, judgeAll } = await setUp();
  await judgeAll(anAgent({ evaluators: DEFAULT_EVALUATORS }));
  expect(foundry.evals[0].testing_criteria.map((c) => [c.evaluator_name, c.initialization_parameters])).toEqual([
    ["builtin.intent_resolution", { model: "judge" }],
    ["builtin.task_adherence", { model: "judge" }],
    ["builtin.tool_call_accuracy", { model: "judge" }],
    ["builtin.violence", undefined],
  ]);
});

test("a backlog five hours old is reached by the lookback", async () => {
  const old = anInteraction({ startedAt: NOW - 5 * HOUR - MINUTE });
  const { foundry, judgeAll } = await setUp({ traces: [old] });
  expect(await judgeAll(anAgent(), [toSubject(old)])).toHaveLength(1);
  expect(foundry.runs[0].data_source).toEqual({ type: "azure_ai_traces", trace_ids: [traceId(1)], lookback_hours: 7 });
});

test("a listed trace id of unknown age gets the longest lookback, and comes back with what Foundry read", async () => {
  const id = traceId(0xabc);
  const { judgeAll } = await setUp({ traces: () => ({ startedAt: NOW - 6 * DAY, userText: "Hi", answer: "Hello" }) });
  const [judged] = await judgeAll(anAgent(), [{ key: id.toUpperCase(), traceId: id.toUpperCase() }]);
  expect(judged).toMatchObject({ key: id.toUpperCase(), seen: { traceId: id, userText: "Hi", answer: "Hello" } });
});

test("listed response ids are sent in the request, and joined though our column is gone", async () => {
  const { foundry, judgeAll } = await setUp({ responses: [{ responseId: "resp_b", userText: "Hi", answer: "Hello" }] });
  const listed = ["resp_a", "resp_b"].map((id) => ({ key: id, responseId: id }));
  expect(await judgeAll(anAgent(), listed)).toMatchObject([
    { key: "resp_b", seen: { userText: "Hi", answer: "Hello" } },
  ]);
  expect(foundry.runs[0].data_source.item_generation_params.source.type).toBe("file_content");
});

test("two picks with one response id are paid for once and both get the verdict", async () => {
  const { foundry, judgeAll } = await setUp();
  expect(await judgeAll(anAgent({ mode: "responses" }), subjects(2, { responseId: "resp_1" }))).toHaveLength(2);
  expect(foundry.runs[0].items).toHaveLength(1);
});

test("agent-filter asks for the window that was due, not the hour before now", async () => {
  const { foundry, start } = await setUp();
  await start(anAgent({ mode: "agent-filter", match: { id: "support:3" } }), []);
  expect(foundry.runs[0].data_source).toEqual({
    type: "azure_ai_traces",
    agent_id: "support:3",
    max_traces: 50,
    lookback_hours: 1,
    end_time: WINDOW.to / 1000,
  });
});

test("agent-filter refuses a window beyond its reach instead of calling it empty", async () => {
  const { foundry, judge, requestFor } = await setUp();
  const request = await requestFor(anAgent({ mode: "agent-filter" }), []);
  const failure = await catchFailure(judge.start({ ...request, now: NOW + 8 * DAY }));
  expect(failure).toMatchObject({ kind: "permanent", message: expect.stringContaining("168 hours") });
  expect(foundry.runs).toEqual([]);
});

test.each([
  [{ name: "support" }, { agent_name: "support" }],
  [{ id: "support:3" }, { agent_name: "support", agent_version: "3" }],
  [{ id: "asst_9f" }, { agent_id: "asst_9f" }],
])("smart-filter finds the agent %j, pads the end and takes another type name", async (match, filter) => {
  const traceSourceType = "azure_ai_trace_data_source_preview";
  const { foundry, start } = await setUp({ traceSourceType });
  await start(anAgent({ mode: "smart-filter", match, traceSourceType }), []);
  expect(foundry.runs[0].data_source.trace_source).toEqual({
    type: "agent_filter",
    ...filter,
    start_time: WINDOW.from / 1000,
    end_time: WINDOW.to / 1000 + 600,
    max_traces: 50,
    filter_strategy: "smart_filtering",
  });
});

test("a renamed data source is refused with the setting that fixes it", async () => {
  const { start } = await setUp({ traceSourceType: "azure_ai_trace_data_source_preview" });
  const failure = await catchFailure(start(anAgent({ mode: "smart-filter" }), []));
  expect(failure).toMatchObject({ kind: "permanent", message: expect.stringContaining("traceSourceType") });
});

test("rows with tools, without definitions and without tools share one run; the last is skipped", async () => {
  const { foundry, judgeAll } = await setUp();
  const picks = [
    anInteraction({ n: 1, ...WITH_A_TOOL, toolDefinitions: [{ name: "track" }] }),
    anInteraction({ n: 2, ...WITH_A_TOOL }),
    anInteraction({ n: 3 }),
  ].map(toSubject);

  const judged = await judgeAll(agentWith(TOOL_EVALUATORS, { mode: "inline" }), picks);

  expect(judged.map((each) => [...new Set(outcomes(each))])).toEqual([["passed"], ["passed"], ["skipped"]]);
  expect(foundry.runs).toHaveLength(1);
});

test("a raw built-in that leaves tool definitions unmapped still runs on inline rows", async () => {
  const { judgeAll } = await setUp();
  const raw = {
    type: "azure_ai_evaluator",
    name: "intent",
    evaluator_name: "builtin.intent_resolution",
    initialization_parameters: { deployment_name: "mine" },
    data_mapping: { query: "{{item.query}}", response: "{{item.response}}" },
  };
  const [judged] = await judgeAll(agentWith([raw], { mode: "inline" }), subjects(1, WITH_A_TOOL));
  expect(judged.verdicts.intent.outcome).toBe("passed");
});

test("a row past Foundry's limit is refused before any run, and the others are judged", async () => {
  const { foundry, judgeAll } = await setUp();
  const picks = [...subjects(2), toSubject(anInteraction({ n: 3, userText: "x".repeat(2_100_000) }))];
  const failure = await catchFailure(judgeAll(anAgent({ mode: "inline" }), picks));
  expect(failure).toMatchObject({ kind: "permanent", message: expect.stringContaining(traceId(3)) });
  expect(foundry.runs.map((run) => run.items.length)).toEqual([2]);
});

test("each form of evaluator reaches Foundry with its own settings", async () => {
  const { foundry, judgeAll } = await setUp({ registered: ["house_tone"] });
  const check = {
    type: "string_check",
    name: "sorry",
    input: "{{item.response}}",
    reference: "sorry",
    operation: "like",
  };
  const agent = agentWith([
    { name: "strict", evaluator: "coherence", threshold: 4, version: 7, judgeModel: "big" },
    { type: "registered", name: "tone", evaluator: "house_tone", inputs: ["item"], parameters: { style: "dry" } },
    { type: "label_model", name: "polite", prompt: "Is it polite?", labels: ["yes", "no"], passingLabels: ["yes"] },
    { type: "score_model", name: "brief", prompt: "Rate {{ item.response }}", threshold: 4 },
    check,
  ]);

  expect(Object.keys((await judgeAll(agent))[0].verdicts)).toEqual(["strict", "tone", "polite", "brief", "sorry"]);
  expect(foundry.evals[0].testing_criteria).toMatchObject([
    {
      evaluator_name: "builtin.coherence",
      evaluator_version: "7",
      initialization_parameters: { model: "big", threshold: 4 },
    },
    { evaluator_name: "house_tone", data_mapping: { item: "{{item}}" }, initialization_parameters: { style: "dry" } },
    {
      model: "judge",
      passing_labels: ["yes"],
      input: [{ content: "Is it polite?" }, { content: expect.stringMatching(/item\.query.*item\.response/s) }],
    },
    { model: "judge", range: [1, 5], pass_threshold: 4, input: [{ content: "Rate {{item.response}}" }] },
    check,
  ]);
});

test("a prompt finds the answer of a stored response where that row keeps it", async () => {
  const { foundry, judgeAll } = await setUp();
  const brief = { type: "score_model", name: "brief", prompt: "{{item.query}} {{item.response}}", threshold: 4 };
  await judgeAll(agentWith([brief]), [{ key: "resp_1", responseId: "resp_1" }]);
  expect(foundry.evals[0].testing_criteria[0].input[0].content).toBe("{{item.query}} {{sample.output_text}}");
});
