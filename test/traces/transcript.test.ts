import { expect, test } from "vitest";
import { createChecker } from "../../src/checks/checker.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { joinTurns } from "../../src/traces/transcript.ts";
import { anInteraction } from "../support/builders.ts";

const ROLES = { s: "system", u: "user", a: "assistant" };

/** "u:Hi" is a user's message, "c:1" a tool call and "r:1" its result. */
function toMessage(line) {
  const [kind, text] = line.split(":");
  if (kind === "c") return { role: "assistant", parts: [{ type: "tool_call", id: text, name: "find", arguments: {} }] };
  if (kind === "r") return { role: "tool", parts: [{ type: "tool_result", id: text, result: "found" }] };
  return { role: ROLES[kind], parts: [{ type: "text", text }] };
}
const toMessages = (lines) => lines.split(" ").filter(Boolean).map(toMessage);

/** A turn is its query, a ">" and its response. */
function toTurn(text, i, fields = {}) {
  const [query, response] = text.split(">").map(toMessages);
  return anInteraction({ n: i + 1, startedAt: i, query, response, ...fields });
}

test.each([
  ["the whole history", ["s:R u:1 > c:1 r:1 a:A", "s:R u:1 c:1 r:1 a:A u:2 > a:B"], "s:R u:1 c:1 r:1 a:A u:2 a:B"],
  ["only their own messages", ["s:R u:1 > a:A", "s:R u:2 > a:B"], "s:R u:1 a:A u:2 a:B"],
  ["a history without tool calls", ["u:1 > c:1 r:1 a:A", "u:1 a:A u:2 > a:B"], "u:1 c:1 r:1 a:A u:2 a:B"],
  ["only the latest history", ["u:1 > a:A", "u:1 a:A u:2 > a:B", "a:A u:2 a:B u:3 > a:C"], "u:1 a:A u:2 a:B u:3 a:C"],
  ["the same words twice", ["u:yes > a:A", "u:yes > a:A"], "u:yes a:A u:yes a:A"],
  [
    "the same words twice, in the history",
    ["u:yes > a:A", "u:yes a:A u:yes a:B u:3 > a:C"],
    "u:yes a:A u:yes a:B u:3 a:C",
  ],
  ["two messages in one turn", ["u:yes > a:A", "u:yes u:2 > a:B"], "u:yes a:A u:yes u:2 a:B"],
  [
    "a trace that was lost",
    ["u:1 > a:A", "u:3 > a:C", "u:1 a:A u:2 a:B u:3 a:C u:4 > a:D"],
    "u:1 a:A u:2 a:B u:3 a:C u:4 a:D",
  ],
  ["a greeting", ["a:Hi u:1 > a:A", "a:Hi u:1 a:A u:2 > a:B"], "a:Hi u:1 a:A u:2 a:B"],
  [
    "words between two turns",
    ["u:1 > a:A", "u:1 a:A a:X u:2 > a:B", "u:1 a:A a:X u:2 a:B u:3 > a:C"],
    "u:1 a:A a:X u:2 a:B u:3 a:C",
  ],
  ["retrieved text in the request", ["u:1+docs > a:A", "u:1 a:A u:2+docs > a:B"], "u:1+docs a:A u:2+docs a:B"],
  ["new instructions", ["s:R u:1 > a:A", "s:Q u:2 > a:B"], "s:R s:Q u:1 a:A u:2 a:B"],
  ["an approval between two traces", ["u:1 > c:1 a:Approve?", "u:1 > c:1 r:1 a:A"], "u:1 c:1 r:1 a:A"],
])("turns with %s give each message once", (_, turns, expected) => {
  const { query, response } = joinTurns(turns.map((turn, i) => toTurn(turn, i)).reverse(), "c");
  expect([...query, ...response]).toEqual(toMessages(expected));
});

const joinWith = (...fields) =>
  joinTurns(
    fields.map((one, i) => toTurn(`u:${i} > a:A`, i, one)),
    "c",
  );

test.each([
  [[{}, {}, {}], undefined],
  [[{}, { failed: true }, {}], "agent_error"],
  [[{ damage: "truncated" }, { answer: "" }, {}], "no_answer"],
  [[{}, { userText: "" }, {}], "no_content"],
])("a conversation of %j is as broken as its worst turn", (fields, reason) => {
  expect(brokenReason(joinWith(...fields))).toBe(reason);
});

test("adds up time, tokens and cost, and takes the latest of each dimension", () => {
  const usage = { inputTokens: 10, outputTokens: 1 };
  const first = { latencyMs: 5, usage, cost: 1, dimensions: { tool: ["b"], tenant: "acme", model: "old" } };
  const second = { latencyMs: 7, usage, cost: 2, dimensions: { tool: ["a"], model: "new" } };
  expect(joinWith(first, second)).toMatchObject({
    latencyMs: 12,
    usage: { inputTokens: 20, outputTokens: 2 },
    cost: 3,
    dimensions: { tool: ["a", "b"], tenant: "acme", model: "new" },
  });
  expect(joinWith(first, { ...second, cost: undefined }).cost).toBeUndefined();
});

test("a check runs on each turn, in a series of its own", () => {
  const checks = [{ name: "no_apology", on: "answer", notMatches: "sorry" }];
  const checker = createChecker({ checks, unit: "conversation" });
  const toolCalls = [{ name: "find", arguments: {}, outcome: "succeeded" }];
  const { outcomes } = checker.run(joinWith({ toolCalls, answer: "sorry" }, { toolCalls }, { toolCalls }));
  expect(outcomes).toMatchObject({ no_apology: "failed", no_tool_loop: "passed" });
  const ofTurns = createChecker({ checks }).checks.map(({ series }) => series);
  expect(checker.checks.filter(({ series }) => ofTurns.includes(series))).toEqual([]);
});
