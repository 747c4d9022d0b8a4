import { expect, test } from "vitest";
import { matchesAgent } from "../../src/traces/match.ts";
import { agentSpan, aSpan, chatSpan } from "./spans.ts";

const withId = (id, more) =>
  agentSpan({ attributes: { "gen_ai.agent.name": undefined, "gen_ai.agent.id": id, ...more } });

test.each([
  ["a name with no id", agentSpan(), { name: "support" }],
  ["a name, across versions of the id", withId("support:7"), { name: "support" }],
  ["a name, as an id without a version", withId("support"), { name: "support" }],
  ["an exact id", withId("support:7"), { id: "support:7" }],
  ["attributes", withId("support:7", { env: "prod" }), { name: "support", attributes: { env: "prod" } }],
  ["a span that notes its own score", withId("support", { "gen_ai.evaluation.name": "tone" }), { name: "support" }],
  ["an operation under any span name", agentSpan({ name: "support.agent" }), { name: "support" }],
  ["the span's name, where attributes were lost", aSpan({ name: "invoke_agent support:7" }), { id: "support:7" }],
  [".NET's span name", aSpan({ name: "invoke_agent support(f00d)" }), { name: "support", id: "f00d" }],
  [
    "Pydantic AI 1.x",
    aSpan({ name: "support run", attributes: { "gen_ai.agent.name": "support" } }),
    { name: "support" },
  ],
])("an agent is found by %s", (_, span, match) => {
  expect(matchesAgent(span, match)).toBe(true);
});

test.each([
  ["another version", withId("support:8"), { id: "support:7" }],
  ["a longer name", withId("support-eu:1"), { name: "support" }],
  ["another environment", withId("support", { env: "test" }), { name: "support", attributes: { env: "prod" } }],
  [
    "a model call that names the agent",
    chatSpan({ attributes: { "gen_ai.agent.name": "support" } }),
    { name: "support" },
  ],
  ["a judge's span", withId("support:7", { "gen_ai.evaluator.name": "relevance" }), { name: "support" }],
  [
    "a span named after it that is another agent's",
    agentSpan({ agent: "depot", name: "invoke_agent support" }),
    { name: "support" },
  ],
])("%s is never selected", (_, span, match) => {
  expect(matchesAgent(span, match)).toBe(false);
});
