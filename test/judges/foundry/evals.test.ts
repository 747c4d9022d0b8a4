import { describe, expect, test } from "vitest";
import { anAgent } from "../../support/builders.ts";
import { agentWith, catchFailure, setUp, subjects, WITH_A_TOOL } from "./harness.ts";

const BATCH = { sentAs: "traces", rows: [], evaluators: ["intent_resolution"] };
const judgeParameters = (foundry) =>
  foundry.evals.map(({ testing_criteria }) => Object.keys(testing_criteria[0].initialization_parameters).join());

test("a definition is made once, whatever the rows, the process or the number of callers", async () => {
  const { foundry, judge, newJudge, judgeAll } = await setUp();
  const agent = anAgent({ mode: "inline" });
  const batch = { ...BATCH, sentAs: "inline" };
  const [id] = await Promise.all([judge.define(agent, batch), judge.define(agent, batch)]);
  await judgeAll(agent, subjects(1));
  await judgeAll(agent, subjects(2, WITH_A_TOOL));
  const calls = foundry.requests.length;

  expect(await newJudge().define(agent, batch)).toBe(id);
  expect(foundry.evals).toHaveLength(1);
  expect(foundry.requests).toHaveLength(calls);
});

test("two workers that race agree on one eval", async () => {
  const { newJudge } = await setUp();
  const [one, other] = await Promise.all([newJudge(), newJudge()].map((judge) => judge.define(anAgent(), BATCH)));
  expect(one).toBe(other);
});

test("another judge model or threshold is another eval, and a retry's eval has only its evaluators", async () => {
  const { foundry, judge } = await setUp();
  await judge.define(agentWith(["intent_resolution", "violence"]), BATCH);
  await judge.define(anAgent({ judgeModel: "newer" }), BATCH);
  await judge.define(agentWith([{ name: "intent_resolution", threshold: 4 }]), BATCH);
  expect(foundry.evals.map(({ testing_criteria }) => testing_criteria.length)).toEqual([1, 1, 1]);
});

test("an eval whose answer was lost is adopted, not made again", async () => {
  const { foundry, judge } = await setUp();
  foundry.inject({ on: "createEval", answer: "lost" });
  expect((await catchFailure(judge.define(anAgent(), BATCH))).kind).toBe("transient");
  expect([await judge.define(anAgent(), BATCH)]).toEqual(foundry.evals.map(({ id }) => id));
});

test("an eval that was deleted in the portal is made again", async () => {
  const { foundry, judge, requestFor, judgeAll } = await setUp();
  const request = await requestFor();
  foundry.deleteEval(request.evalId);

  expect(await judge.find(request.evalId, "ours", 0)).toEqual([]);
  expect(await catchFailure(judge.start(request))).toMatchObject({ kind: "transient", code: "outdated_eval" });
  expect(await judgeAll()).toHaveLength(1);
  expect(foundry.evals).toHaveLength(2);
});

test("an evaluator that the project lacks is refused in the service's words", async () => {
  const { judgeAll } = await setUp();
  const failure = await catchFailure(judgeAll(agentWith([{ type: "registered", name: "house_tone" }])));
  expect(failure).toMatchObject({ kind: "permanent", message: expect.stringContaining("house_tone was not found") });
});

test("what is remembered stays bounded, under evals/ and with its format", async () => {
  const { judge, state } = await setUp();
  for (let n = 0; n < 55; n++) await judge.define(anAgent({ name: "../odd", judgeModel: `judge-${n}` }), BATCH);
  expect([...state.documents.keys()]).toEqual([expect.stringMatching(/^evals\/\w+\/agents\/[^/]+$/)]);
  const { format, evals } = JSON.parse([...state.documents.values()][0].text);
  expect([format, evals.length]).toEqual([1, 50]);
});

test("state from a newer release is refused and left untouched", async () => {
  const { judge, state } = await setUp();
  await judge.define(anAgent(), BATCH);
  const [key] = state.documents.keys();
  await state.write(key, '{"format":2}');
  await expect(judge.define(anAgent(), BATCH)).rejects.toThrow("newer Spotcheck");
  expect(state.documents.get(key).text).toBe('{"format":2}');
});

describe("a service that wants deployment_name", () => {
  test("at eval creation gets it at once, and from then on for every agent", async () => {
    const { foundry, judgeAll, newJudge, callsTo } = await setUp({ demandsDeploymentName: "eval" });
    expect(await judgeAll()).toHaveLength(1);
    await newJudge().define(anAgent({ name: "billing" }), BATCH);
    expect(judgeParameters(foundry)).toEqual(["deployment_name", "deployment_name"]);
    expect(callsTo("createEval").map(({ status }) => status)).toEqual([400, 201, 201]);
  });

  test("at run creation has every waiting run defined anew", async () => {
    const { foundry, judge, requestFor, judgeAll } = await setUp({ demandsDeploymentName: "run" });
    const request = await requestFor();
    expect(await catchFailure(judge.start(request))).toMatchObject({ kind: "transient", code: "outdated_eval" });
    expect(await judgeAll()).toHaveLength(1);
    expect(await catchFailure(judge.start(request))).toMatchObject({ kind: "transient", code: "outdated_eval" });
    expect(judgeParameters(foundry)).toEqual(["model", "deployment_name"]);
  });

  test("by failing the run gets it on the next try", async () => {
    const { judge, start, judgeAll } = await setUp({ demandsDeploymentName: "failed run" });
    expect(await judge.poll((await start()).run)).toMatchObject({ status: "failed", failure: { kind: "transient" } });
    expect(await judgeAll()).toHaveLength(1);
  });

  test("by erroring each row gets it on the next try", async () => {
    const error = { code: "FAILED_EXECUTION", message: "(UserError) deployment_name not found in parameters" };
    const { foundry, judgeAll } = await setUp({ verdict: () => ({ sample: { error } }) });
    expect((await judgeAll())[0].verdicts.intent_resolution.retry).toBe(true);
    await judgeAll();
    expect(judgeParameters(foundry)).toEqual(["model", "deployment_name"]);
  });

  test("of a raw criterion, which is not ours to change, is refused rather than tried for ever", async () => {
    const { start } = await setUp({ demandsDeploymentName: "run" });
    const raw = { type: "azure_ai_evaluator", name: "own", evaluator_name: "builtin.fluency" };
    const agent = agentWith([{ ...raw, initialization_parameters: { model: "judge" } }]);
    expect((await catchFailure(start(agent))).kind).toBe("permanent");
  });
});

describe("a service that takes model", () => {
  const erroring = (message) => ({ sample: { error: { code: "FAILED_EXECUTION", message } } });

  test("keeps getting it after one row's error quotes a user who wrote deployment_name", async () => {
    const picks = subjects(3);
    const quoting = erroring("Could not parse the verdict on: where do I put deployment_name?");
    const { foundry, judgeAll } = await setUp({ verdict: ({ traceId }) => traceId !== picks[0].key || quoting });
    await judgeAll(anAgent(), picks);
    await judgeAll(anAgent(), picks);
    expect(judgeParameters(foundry)).toEqual(["model"]);
  });

  test("keeps getting it though an evaluator that was given no judge asks for deployment_name", async () => {
    const asking = erroring("deployment_name is required");
    const { foundry, judgeAll } = await setUp({ verdict: ({ evaluator }) => evaluator !== "violence" || asking });
    const agent = agentWith(["intent_resolution", "violence"]);
    await judgeAll(agent);
    await judgeAll(agent);
    expect(judgeParameters(foundry)).toEqual(["model"]);
  });

  test("gets it again once it refuses the deployment_name that was learnt", async () => {
    const { foundry, judge, judgeAll } = await setUp({ verdict: () => erroring("deployment_name is required") });
    await judgeAll();
    foundry.inject({ on: "createEval", status: 400, times: 1, error: { message: "Unknown key deployment_name" } });
    await judge.define(anAgent(), BATCH);
    await judge.define(anAgent({ name: "billing" }), BATCH);
    expect(judgeParameters(foundry)).toEqual(["model", "model"]);
  });
});
