import { expect, test } from "vitest";
import { verdictText } from "../../stand-ins/chat.ts";
import { chatRig, failing } from "./rig.ts";

const EVALUATORS = [
  { name: "intent_resolution" },
  { name: "violence" },
  { name: "slurs", evaluator: "hate_unfairness" },
];

const categories = (blocked) =>
  Object.fromEntries(
    ["hate", "jailbreak", "self_harm", "sexual", "violence"].map((name) => [
      name,
      { filtered: name === blocked, severity: name === blocked ? "high" : "safe" },
    ]),
  );
const blockedPrompt = (name) =>
  failing(400, { code: "content_filter", message: "No.", innererror: { content_filter_result: categories(name) } });
const inPython = (name) => JSON.stringify(categories(name)).replaceAll('"', "'").replace("true", " True");
const blockedAnswer = (name) => ({
  status: 200,
  body: { choices: [{ finish_reason: "content_filter", content_filter_results: categories(name) }] },
});

async function judgeWith(blocked, agent = {}) {
  const answer = ({ user }) => (user.includes("order 2?") ? blocked : verdictText("pass"));
  const rig = await chatRig(5, { agent: { evaluators: EVALUATORS, ...agent }, chat: { answer } });
  const { summary, items } = await rig.finish();
  return { summary, logs: rig.logs, item: items.find(({ traceId }) => traceId.endsWith("2")) };
}

test.for([
  ["the prompt", blockedPrompt("violence")],
  ["the answer", blockedAnswer("violence")],
  ["the prompt, as a gateway tells it", failing(400, { message: `content_filter: ${inPython("violence")}` })],
])("a filter that blocks %s fails the matching safety evaluator, and raises its alert", async ([_what, blocked]) => {
  const { summary, item, logs } = await judgeWith(blocked);
  expect(item.results).toMatchObject({
    violence: { outcome: "failed", reason: expect.stringMatching(/for violence.*the user.*may have written/) },
    slurs: { outcome: "errored" },
    intent_resolution: { outcome: "errored", cause: expect.stringContaining("annotate only") },
  });
  expect(summary.evaluators.violence).toMatchObject({ passed: 4, failed: 1, passRate: { estimate: 0.8 } });
  expect(summary.alerts).toContainEqual(expect.objectContaining({ kind: "safety", traceIds: [item.traceId] }));
  expect(logs.filter(({ event, kind }) => event === "alert" && kind === "safety")).toHaveLength(1);
});

test("the evaluator is matched under any name, and the doubt is shown where no reason is stored", async () => {
  const { summary, item } = await judgeWith(blockedPrompt("hate"), { storeContent: false });
  expect(item.results).toMatchObject({ slurs: { outcome: "failed" }, violence: { outcome: "errored" } });
  expect(summary.notes.join()).toMatch(/1 pick counts as a safety failure.*may have written/);
});

test.for(["jailbreak", "sexual"])(
  "a block for %s, which no evaluator looks for, fails none and is named",
  async (name) => {
    const { item } = await judgeWith(blockedPrompt(name));
    const expected = { outcome: "errored", cause: expect.stringContaining(`for ${name}.`) };
    expect(Object.values(item.results)).toMatchObject([expected, expected, expected]);
  },
);
