import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { toCase } from "../../src/replay/case.ts";
import { parseCases } from "../../src/replay/case-file.ts";
import { readMessages } from "../../src/traces/formats/messages.ts";
import { sumBy } from "../../src/util/collections.ts";
import { rig, rows } from "../cli/rig.ts";
import { openShop, withBug } from "../issues/shop.ts";
import { aCase, calls, conversation, readLines, returns, says, user } from "./support.ts";

describe("where a case ends", () => {
  const FAILED = { relevance: { outcome: "failed", score: 0, reason: "Wrong." } };
  const mistake = (message, serious) => ({ what: "Wrong.", quote: "x", serious, message });
  function cut(fields, messages = conversation(1).messages) {
    const item = {
      traceId: "t",
      traceIds: ["t"],
      weight: 1,
      messages: readMessages(messages, "assistant", {}),
      ...fields,
    };
    return toCase({ summary: { agent: "support", window: { from: "2026-12-01T00:00:00Z" } }, item });
  }

  test.for([
    [
      "before the first serious mistake",
      { results: FAILED, mistakes: [mistake(8, true), mistake(6, true), mistake(2, false)] },
      "Where is order 1?",
    ],
    [
      "before a minor one if no serious one is quoted",
      { results: FAILED, mistakes: [mistake(undefined, true), mistake(2, false)] },
      "Hello, I am customer 1.",
    ],
    ["at the last turn with no quote", { results: FAILED }, "Thanks."],
    ["at the last turn of a pass", { mistakes: [mistake(2, false)] }, "Thanks."],
    [
      "at the last turn if only the instructions are quoted",
      { results: FAILED, mistakes: [mistake(0, true)] },
      "Thanks.",
    ],
  ])("%s", ([, fields, request]) => {
    expect(cut(fields).messages.at(-1)).toEqual(user(request));
  });

  test("with no quote, at the turn whose tool failed", () => {
    const messages = conversation(1).messages.with(5, returns("Error: no such order"));
    expect(cut({ checks: { tools_succeeded: "failed" } }, messages).messages.at(-1)).toEqual(user("Where is order 1?"));
  });

  test("it holds neither the failure nor the instructions among its messages, and keeps later turns' results", () => {
    expect(cut({ results: FAILED, mistakes: [mistake(2, true)] })).toMatchObject({
      instructions: "Help with orders.",
      messages: [user("Hello, I am customer 1.")],
      tools: [{ type: "function", function: { name: "find_order" } }],
      tool_results: [
        { name: "find_order", arguments: { order: 1, detail: true }, result: "Order 1 is shipped.", later: true },
      ],
    });
  });

  test("each call of its history is followed by a result", () => {
    const history = [
      user("A"),
      calls("wait", {}),
      user("B"),
      calls("look", {}),
      says("Looking."),
      returns("found"),
      user("C"),
      says("D"),
    ];
    expect(cut({}, history).messages.map(({ role, content }) => (role === "tool" ? content : role))).toEqual([
      "user",
      "assistant",
      "[Not recorded]",
      "user",
      "assistant",
      "found",
      "assistant",
      "user",
    ]);
  });
});

test("an export adds to a suite, and leaves what people wrote as it is", async () => {
  const { spotcheck, file } = rig();
  await spotcheck().run({ traces: [file(rows(6, (n) => ({ response: n <= 2 ? "BAD" : "Fine." })))] });
  const suite = file([]);
  await spotcheck().export({ format: "case", outcome: ["failed"], file: suite });
  const [first, second] = readLines(suite);
  const edited = `${JSON.stringify({ ...first, expected: "Good.", owner: "us" }, null, 2)}\r\n${JSON.stringify(second)}`;
  writeFileSync(suite, `\uFEFF${edited}`);
  expect(await spotcheck().export({ format: "case", file: suite })).toMatchObject({
    size: 4,
    omitted: { in_suite: 2 },
  });
  const text = readFileSync(suite, "utf8");
  expect([text.startsWith(edited), parseCases(text, suite).length]).toEqual([true, 6]);

  writeFileSync(suite, "id,query\n");
  await expect(spotcheck().export({ format: "case", file: suite })).rejects.toThrow("line 1: this is not valid JSON");
  expect(readFileSync(suite, "utf8")).toBe("id,query\n");
});

test("the weights of a limited suite still add up to the traffic, equal cases included", async () => {
  const { spotcheck, file } = rig({ maxTraces: 40 });
  const traffic = rows(300, (n) => ({ query: `Question ${n % 150}?`, response: n % 5 ? `Fine ${n}.` : "BAD" }));
  await spotcheck().run({ traces: [file(traffic)] });
  const suite = file([]);
  await spotcheck().export({ format: "case", outcome: ["failed"], file: suite });
  await spotcheck().export({ format: "case", outcome: ["passed"], limit: 10, file: suite });
  const cases = readLines(suite);
  expect(cases.filter(({ failed }) => failed.length === 0)).toHaveLength(10);
  expect(sumBy(cases, ({ weight }) => weight)).toBeCloseTo(cases[0].sample.traffic);
  expect(cases[0].sample.traffic).toBeCloseTo(300, -1);
});

test.for([
  [`${JSON.stringify(aCase(1))}\n<<<<<<< ours\n`, "line 2: a merge conflict is still open"],
  [`${JSON.stringify(aCase(1))}\n{"messages": [`, "line 2: the last case is cut short"],
  [JSON.stringify({ messages: [user("A"), says("B")] }), "messages: the last message must be the user's"],
  [JSON.stringify({ query: "A" }), "is not a case"],
])("a bad suite is refused with its line and cause: %#", ([text, message]) => {
  expect(() => parseCases(text, "suite.jsonl")).toThrow(message);
});

test("an issue's suite has its cases, and replaying them makes no issue", async () => {
  const shop = await openShop();
  await shop.live([...[1, 2, 3].map(() => withBug("refund")), withBug("price"), withBug("price")]);
  const { id, title, traceIds } = (await shop.list()).issues[0];
  const cases = rig().file([]);
  await shop.spotcheck.export({ format: "case", where: `issue=${id}`, file: cases });
  expect(readLines(cases).map(({ issues }) => issues)).toEqual(Array(3).fill([{ id, title }]));
  expect(await shop.spotcheck.show(traceIds[0])).toMatchObject({ issues: [id], issueTitles: { [id]: title } });
  const [before, groupings] = [await shop.list(), shop.chat.groupings.length];
  const { evaluators } = await shop.spotcheck.replay({
    cases,
    command: `"${process.execPath}" -p "JSON.stringify('bug-other')"`,
  });
  expect([evaluators.task_adherence.failed, await shop.list(), shop.chat.groupings.length]).toEqual([
    3,
    before,
    groupings,
  ]);
});
