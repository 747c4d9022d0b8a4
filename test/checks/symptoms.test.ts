import { expect, test } from "vitest";
import { createSymptomCounter, describeError } from "../../src/checks/symptoms.ts";
import { readError } from "../../src/traces/errors.ts";
import { anInteraction } from "../support/builders.ts";

test.each([
  ["Error: payment of $1,204.50 failed for card_8841.", {}, "payment of … failed for …"],
  ["Error: no account for lee@example.com", {}, "no account for …"],
  ["Error: no account for <EMAIL_1>", {}, "no account for …"],
  ["Error: customer Noor Haddad is blocked", {}, "customer … is blocked"],
  ["Error: Noor is blocked", { name: "Noor Haddad" }, "… is blocked"],
  ["Error: can't find 'red kettle' in stock", {}, "can't find … in stock"],
  ["Error: no stock of kettle", { item: "kettle", note: "no stock of it" }, "no stock of …"],
  ['{"error": "sold out", "user": "Noor"}', {}, "sold out"],
  [{ error: { message: "Request failed with status code 503" } }, {}, "HTTP 503 Service Unavailable"],
  [{ isError: true, content: [{ type: "text", text: "Timed out\n  at line 3" }] }, {}, "Timed out"],
  [{ status: "error" }, {}, ""],
])("the kind of the error %j has nothing of its call", (result, args, kind) => {
  expect(describeError({ name: "tool", arguments: args, result, outcome: "failed" })).toBe(kind);
});

test.each([
  ["openai.RateLimitError", "", "RateLimitError"],
  ["<class 'KeyError'>", "", "KeyError"],
  ["Exception", "ValueError: Noor is unknown", "ValueError"],
  ["_OTHER", "Noor is unknown", undefined],
  ["no user named Noor", "", undefined],
])("a crash of type %j and message %j is known by its exception's class alone", (type, statusMessage, exception) => {
  const span = { attributes: new Map([["error.type", type]]), failed: true, statusMessage };
  expect(readError(span).exception).toBe(exception);
});

test("a summary lists the commonest symptoms, and pools the rest", () => {
  const counter = createSymptomCounter();
  for (let n = 0; n < 50; n++)
    counter.add(anInteraction({ n, failed: true, exception: `E${Math.max(0, n - 9)}` }), {}, "agent_error");
  const symptoms = Object.entries(counter.addTo({ version: "1" }, 2).symptoms);
  expect(symptoms).toHaveLength(31);
  expect(symptoms[0][1]).toMatchObject({ exception: "E0", traffic: 20, conversations: 10 });
  expect(symptoms.at(-1)).toMatchObject(["(other)", { traffic: 22 }]);
});
