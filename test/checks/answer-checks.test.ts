import { expect, test } from "vitest";
import { findIds } from "../../src/checks/answer-checks.ts";
import { createChecker } from "../../src/checks/checker.ts";
import { anInteraction, say } from "../support/builders.ts";

const check = (fields) => createChecker().run(anInteraction(fields)).outcomes;
const found = (result) => ({
  toolCalls: [{ name: "track", arguments: { order: "ZZ-9999" }, result, outcome: "succeeded" }],
});

test("ids are told from quantities, dates and times", () => {
  expect(findIds("Order #W123456, seat code ZFA04Y, card gift_card_77 or 12345678.")).toEqual([
    "w123456",
    "zfa04y",
    "gift_card_77",
    "12345678",
  ]);
  expect(
    findIds(
      "A 24-hour 250Mbps 1920x1080 COVID-19 9am-5pm 2026-12-01T09:00 15-May-2026 3.14159265 12900 v1.2.3 555-0100",
    ),
  ).toEqual([]);
});

test.for([
  ["an id from a tool", { answer: "It is PK-48213.", ...found({ parcel: "pk-48213" }) }, "passed"],
  ["an id with a prefix added", { answer: "It is PK-48213.", ...found({ parcel: 48213 }) }, "passed"],
  ["an id from the user", { userText: "Where is AB12CD?", answer: "AB12CD is here.", ...found("here") }, "passed"],
  ["an invented id", { answer: "It is PK-48214.", ...found({ parcel: "PK-48213" }) }, "failed"],
  ["an id that only the agent's own call holds", { answer: "It is ZZ-9999.", ...found("none") }, "failed"],
  ["an id given without a look-up", { answer: "It is PK-48214.", toolDefinitions: [{ name: "track" }] }, "failed"],
  ["a result that was not recorded", { answer: "It is PK-48214.", ...found(undefined) }, "skipped"],
  ["truncated content", { answer: "It is PK-48214.", ...found("x"), damage: "truncated" }, "skipped"],
  ["an agent without tools", { answer: "Use SHA256." }, "skipped"],
  ["no id", found("x"), "skipped"],
])("ids_grounded: %s", ([, fields, outcome]) => {
  expect(check(fields).ids_grounded).toBe(outcome);
});

test.for([
  [[say("assistant", "On its way.")], "failed"],
  [[say("assistant", "On its way."), say("user", "And?"), say("assistant", "Let me look.")], "passed"],
  [[], "skipped"],
])("no_repeated_answer, case %#", ([history, outcome]) => {
  expect(check({ query: [history, say("user", "When?")].flat() }).no_repeated_answer).toBe(outcome);
});
