import { expect, test } from "vitest";
import { describeEvaluators, judgingProblems } from "../../src/config/evaluators.ts";
import { agentWith } from "../judges/foundry/harness.ts";
import { anAgent } from "../support/builders.ts";

const SCORES = { type: "score_model", name: "brief", prompt: "Brief?", threshold: 4 };
const seriesOf = (setting, overrides?) => describeEvaluators(agentWith([setting], overrides))[0].series;

test("a new name, version, threshold, parameter, prompt or judge model starts a new series", () => {
  const all = [
    seriesOf("coherence"),
    seriesOf("relevance"),
    seriesOf("coherence", { judgeModel: "newer" }),
    seriesOf({ name: "coherence", version: "2" }),
    seriesOf({ name: "coherence", threshold: 4 }),
    seriesOf({ name: "coherence", parameters: { is_reasoning_model: true } }),
    seriesOf(SCORES),
    seriesOf(SCORES, { judgeModel: "newer" }),
    seriesOf({ ...SCORES, prompt: "Short?" }),
  ];
  expect(new Set(all).size).toBe(all.length);
});

test("the mode, a spelt-out default and a judge model that is not used leave the series alone", () => {
  const spelt = { name: "builtin.coherence", threshold: 3, judgeModel: "judge", parameters: {} };
  expect(seriesOf(spelt, { mode: "inline", judgeModel: "newer" })).toBe(seriesOf("coherence"));
  expect(seriesOf("violence", { judgeModel: "newer" })).toBe(seriesOf("violence"));
});

test("series keep the names under which results are already stored", () => {
  expect([seriesOf("intent_resolution"), seriesOf(SCORES)]).toMatchInlineSnapshot(`
    [
      "127ffbb92fa9",
      "6a1f86afe3e1",
    ]
  `);
});

test("a safety evaluator is known as one under any name", () => {
  const raw = { type: "azure_ai_evaluator", name: "raw", evaluator_name: "builtin.sexual" };
  const agent = agentWith([{ name: "harm", evaluator: "self_harm" }, raw, { type: "registered", name: "violence" }]);
  expect(describeEvaluators(agent).map(({ safety }) => safety)).toEqual([true, true, false]);
});

test.each([
  [{ judgeModel: undefined }, /AZURE_AI_MODEL_DEPLOYMENT_NAME.*intent_resolution/],
  [{ evaluators: [{ name: "violence" }, { name: "violence", threshold: 4 }] }, /violence more than once/],
  [{ evaluators: [] }, /at least one/],
  [{ mode: "agent-filter", match: { attributes: { env: "prod" } } }, /match\.attributes is \{"env":"prod"\}/],
  [{ mode: "agent-filter", lookbackHours: 0.5 }, /lookbackHours is 0\.5.*whole number from 1 to 168/],
  [{ mode: "agent-filter", lookbackHours: 169 }, /lookbackHours is 169/],
  [{ mode: "smart-filter", maxTraces: 14 }, /maxTraces is 14.*15 to 1000/],
  [{ mode: "smart-filter", maxTraces: 1001 }, /maxTraces is 1001/],
  [{ mode: "smart-filter", maxTracesPerDay: 10 }, /maxTracesPerDay is 10.*15/],
  [{ mode: "smart-filter", lookbackHours: 0.2 }, /lookbackHours is 0\.2.*0\.25/],
])("%j is refused before any call", (overrides, message) => {
  expect(judgingProblems(anAgent(overrides))).toEqual([expect.stringMatching(message)]);
});

test.each([
  { judgeModel: undefined, projectEndpoint: undefined },
  { judgeModel: undefined, evaluators: [{ name: "violence" }, { name: "coherence", judgeModel: "own" }] },
  { lookbackHours: 0.1, maxTraces: 1, match: { attributes: { env: "prod" } } },
  { mode: "smart-filter", maxTraces: 15, lookbackHours: 0.25 },
  { mode: "agent-filter", lookbackHours: 168 },
])("%j is allowed", (overrides) => {
  expect(judgingProblems(anAgent(overrides))).toEqual([]);
});
