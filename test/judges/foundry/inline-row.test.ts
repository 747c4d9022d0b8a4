import { expect, test } from "vitest";
import { inlineRow, judgedRow } from "../../../src/judges/foundry/inline-row.ts";
import { anInteraction, say } from "../../support/builders.ts";
import { agentWith, setUp, subjects, WITH_A_TOOL } from "./harness.ts";

const text = (role, words) => ({ role, content: [{ type: "text", text: words }] });
const calling = (...calls) => ({ role: "assistant", parts: calls.map((call) => ({ type: "tool_call", ...call })) });
const answering = (...results) => ({ role: "tool", parts: results.map((result) => ({ type: "tool_result", result })) });

test("the query holds instructions and history, and the response only this turn, in Foundry's form", () => {
  const query = [say("system", "Be brief."), say("user", "Hi"), say("assistant", "Hello"), say("user", "Order 7?")];
  const call = { type: "tool_call", tool_call_id: "c1", name: "track", arguments: { order: 7 } };
  expect(inlineRow("k", anInteraction({ ...WITH_A_TOOL, query, toolDefinitions: [{ name: "track" }] }))).toEqual({
    row_key: "k",
    query: [
      { role: "system", content: "Be brief." },
      text("user", "Hi"),
      text("assistant", "Hello"),
      text("user", "Order 7?"),
    ],
    response: [
      { role: "assistant", content: [call] },
      { role: "tool", tool_call_id: "c1", content: [{ type: "tool_result", tool_result: "shipped" }] },
      text("assistant", "On its way."),
    ],
    tool_calls: [call],
    tool_definitions: [{ name: "track", description: "", parameters: { type: "object", properties: {} } }],
  });
});

test("calls without ids are paired with their results in order, and never across turns", () => {
  const query = [calling({ name: "unanswered" }), say("user", "Again")];
  const response = [
    calling({ name: "a", arguments: null }, { name: "b", arguments: "ls" }),
    answering(1),
    say("tool", "2"),
  ];
  const row = inlineRow("k", anInteraction({ query, response }));
  expect(row.response.slice(1).map((message) => [message.tool_call_id, message.content[0].tool_result])).toEqual([
    [row.tool_calls[0].tool_call_id, 1],
    [row.tool_calls[1].tool_call_id, "2"],
  ]);
  expect(row.tool_calls.map((call) => call.arguments)).toEqual([{}, { input: "ls" }]);
});

test("missing definitions are inferred from all calls of a tool, whatever its arguments are called", () => {
  const toolCalls = ['{"id":7,"__proto__":[]}', '{"id":"x"}'].map((json) => ({
    name: "find",
    arguments: JSON.parse(json),
  }));
  const [definition, ...others] = inlineRow("k", anInteraction({ toolCalls })).tool_definitions;
  expect(others).toEqual([]);
  expect(JSON.stringify(definition.parameters.properties)).toBe(
    '{"id":{"type":["number","string"]},"__proto__":{"type":"array"}}',
  );
});

test("Foundry gets one system message and a history that a user opens; an export gets them as they were", () => {
  const query = [
    say("system", "Be brief."),
    say("assistant", "Hi!"),
    say("system", "No refunds."),
    say("user", "Order 7?"),
  ];
  const interaction = anInteraction({ query, response: [say("system", "Wrap up."), say("assistant", "Sent.")] });
  expect(judgedRow("k", interaction)).toMatchObject({
    query: [
      { role: "system", content: "Be brief.\nNo refunds.\nWrap up." },
      text("user", "(The assistant spoke first.)"),
      text("assistant", "Hi!"),
      text("user", "Order 7?"),
    ],
    response: [text("assistant", "Sent.")],
  });
  const exported = inlineRow("k", interaction);
  expect(exported.query.map(({ role }) => role)).toEqual(["system", "assistant", "system", "user"]);
  expect(Object.keys(exported)).toEqual(["row_key", "query", "response", "tool_calls", "tool_definitions"]);
});

test.each([
  ["fluency", { response: "On its way." }],
  [{ name: "regex_match", parameters: { patterns: ["way"] } }, { response: "On its way." }],
  ["violence", { query: "Order 7?", response: "On its way." }],
  ["indirect_attack", { query: "Order 7?\n\nshipped", response: "On its way." }],
])("the evaluator %j is given text, and not a list of messages", async (evaluator, inputs) => {
  const { foundry, judgeAll } = await setUp();
  await judgeAll(agentWith([evaluator], { mode: "inline" }), subjects(1, { ...WITH_A_TOOL, userText: "Order 7?" }));
  const [{ item }] = foundry.runs[0].data_source.source.content;
  const mapping = Object.entries(foundry.evals[0].testing_criteria[0].data_mapping);
  expect(Object.fromEntries(mapping.map(([input, column]) => [input, item[column.slice(7, -2)]]))).toEqual(inputs);
});

test("an evaluator that does not judge a hosted tool's turn has skipped it", async () => {
  const { judgeAll } = await setUp();
  const response = [calling({ id: "c1", name: "bing_grounding" }), say("assistant", "Found it.")];
  const picks = subjects(1, { response, toolCalls: [{ name: "bing_grounding" }] });
  const [{ verdicts }] = await judgeAll(agentWith(["groundedness", "tool_call_success"], { mode: "inline" }), picks);
  const skipped = { outcome: "skipped", score: null };
  expect(verdicts).toEqual({ groundedness: skipped, tool_call_success: skipped });
});
