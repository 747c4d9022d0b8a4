import { expect, test } from "vitest";
import { inlineRow } from "../../../src/judges/foundry/inline-row.ts";
import { anInteraction, say } from "../../support/builders.ts";
import { WITH_A_TOOL } from "./harness.ts";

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
