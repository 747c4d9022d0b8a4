import { expect, test } from "vitest";
import { describeEvaluators, evaluatorModel, evaluatorsByJudge } from "../../src/config/evaluators.ts";
import { parseSettings, requireSettings } from "../../src/config/settings.ts";

const CHAT = { SPOTCHECK_JUDGE_URL: "http://localhost:11434/v1", SPOTCHECK_JUDGE_MODEL: "small" };
const FOUNDRY = {
  AZURE_AI_PROJECT_ENDPOINT: "http://127.0.0.1:9/api/projects/p",
  AZURE_AI_MODEL_DEPLOYMENT_NAME: "large",
};

function agentFor(env, keys = {}, overrides = {}) {
  const all = { AGENT_ID: "a", SPOTCHECK_DEFAULTS: JSON.stringify({ evaluators: ["relevance"], ...keys }), ...env };
  const settings = parseSettings(all, { overrides });
  requireSettings(settings, [], all);
  return settings.agents[0];
}

test.for([
  [CHAT, {}, {}, ["chat small"]],
  [{ ...CHAT, ...FOUNDRY }, {}, {}, ["foundry large"]],
  [{ ...CHAT, ...FOUNDRY }, { judge: "chat" }, {}, ["chat small"]],
  [{ ...CHAT, ...FOUNDRY, SPOTCHECK_JUDGE_MODEL: "" }, { judge: "chat" }, {}, ["chat large"]],
  [CHAT, { judgeModel: "own" }, {}, ["chat own"]],
  [FOUNDRY, {}, { judgeUrl: CHAT.SPOTCHECK_JUDGE_URL, judgeModel: "flag" }, ["chat flag"]],
  [
    { ...CHAT, ...FOUNDRY },
    { judgeModel: "own", evaluators: ["fluency", { name: "relevance", judge: "chat" }] },
    {},
    ["foundry own", "chat small"],
  ],
  [{}, {}, {}, []],
])("%j with the keys %j and the flags %j judges by %j", ([env, keys, flags, expected]) => {
  const agent = agentFor(env, keys, flags);
  expect([...evaluatorsByJudge(agent)].map(([judge, [first]]) => `${judge} ${evaluatorModel(first, agent)}`)).toEqual(
    expected,
  );
});

test("the two judges never share a series, and naming Foundry or setting an unused URL changes nothing", () => {
  const series = (env, judge) => {
    const evaluators = [
      { name: "violence", judge },
      { type: "score_model", name: "s", prompt: "Good?", threshold: 3, judge },
    ];
    return describeEvaluators(agentFor(env, { evaluators })).map((one) => one.series);
  };
  const both = { ...FOUNDRY, SPOTCHECK_JUDGE_URL: CHAT.SPOTCHECK_JUDGE_URL };
  expect(series(both, "foundry")).toEqual(series(FOUNDRY));
  expect(new Set([...series(both, "chat"), ...series(FOUNDRY)]).size).toBe(4);
  expect(agentFor(both)).toEqual(agentFor(FOUNDRY));
});

test("the URL may end in the route, or in a slash", () => {
  for (const end of ["/", "/chat/completions"]) {
    expect(agentFor({ ...CHAT, SPOTCHECK_JUDGE_URL: CHAT.SPOTCHECK_JUDGE_URL + end })).toEqual(agentFor(CHAT));
  }
});

test.for([
  [{ SPOTCHECK_JUDGE_URL: "http://vllm:8000/v1", SPOTCHECK_JUDGE_KEY: "secret" }, {}, /in the clear/],
  [{ SPOTCHECK_JUDGE_URL: "https://me:secret@example.com/v1" }, {}, /no key or query/],
  [{ SPOTCHECK_JUDGE_URL: "https://example.com/v1?key=secret" }, {}, /no key or query/],
  [{ SPOTCHECK_JUDGE_KEY: "secret\nmore" }, {}, /without spaces/],
  [{ SPOTCHECK_JUDGE_MODEL: "" }, {}, /SPOTCHECK_JUDGE_MODEL is not set/],
  [{ SPOTCHECK_JUDGE_URL: "" }, { judge: "chat" }, /SPOTCHECK_JUDGE_URL is not set/],
  [{}, { evaluators: ["fluency", { name: "violence", judge: "foundry" }] }, /AZURE_AI_PROJECT_ENDPOINT is not set/],
  [{}, { mode: "agent-filter" }, /needs Foundry/],
  [{}, { evaluators: [{ name: "violence", threshold: 1 }] }, /"threshold", which is Foundry's/],
  [{}, { evaluators: [{ type: "registered", name: "tone" }] }, /only on Foundry/],
  [FOUNDRY, { maxTokensPerDay: 100 }, /maxTokensPerDay cannot hold/],
])("%j with %j is refused, without showing a secret", ([env, keys, message]) => {
  const parse = () => agentFor(Object.assign({}, CHAT, env), keys);
  expect(parse).toThrow(message);
  expect(parse).not.toThrow("secret");
});

test("the key does not follow --judge-url to another endpoint", () => {
  const keyFor = (env, judgeUrl) =>
    parseSettings({ ...env, SPOTCHECK_JUDGE_KEY: "k" }, { overrides: { judgeUrl } }).judgeKey?.key;
  const other = "https://example.com/v1";
  expect([keyFor(CHAT, other), keyFor(CHAT, CHAT.SPOTCHECK_JUDGE_URL), keyFor({}, other)]).toEqual([
    undefined,
    "k",
    "k",
  ]);
});
