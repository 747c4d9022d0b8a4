import { describe, expect, test } from "vitest";
import { assembleRequests } from "../../src/traces/requests.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices, toOtlpLines } from "../support/cli.ts";
import { openContents } from "./files/opened.ts";
import { anAgentSpan, scanSource, startLogsSource, TEN, WINDOW } from "./logs/support.ts";
import { agentSpan, ANSWER, answeredSpan, aSpan, call, chatSpan, QUESTION, SUPPORT, text, TRACKING } from "./spans.ts";

const OTHER = [text("user", "Cancel it.")];
const [SECOND, THIRD] = [2, 3].map((n) => ({ n, from: n * 1000 }));
const LATER = { n: 2, from: MINUTE };
const crashed = (rest = {}) => agentSpan({ input: [QUESTION], failed: true, ...rest });
const inConversation = (id) => ({ attributes: { "gen_ai.conversation.id": id } });

test.each([
  ["two questions", [answeredSpan(), answeredSpan({ ...SECOND, input: OTHER })], [false, false]],
  ["two questions at once", [answeredSpan(), answeredSpan({ n: 2, input: OTHER })], [false, false]],
  ["a question asked again", [answeredSpan(), answeredSpan(SECOND)], [false, false]],
  ["a crash, then another question", [agentSpan({ input: OTHER, failed: true }), answeredSpan(SECOND)], [true, false]],
  [
    "a crash with no content between two answers",
    [answeredSpan(), agentSpan({ ...SECOND, failed: true }), answeredSpan({ ...THIRD, input: OTHER })],
    [false, true, false],
  ],
  ["a retry", [agentSpan({ input: [QUESTION], failed: true }), answeredSpan(SECOND)], [false]],
  [
    "a tool approval",
    [agentSpan({ input: [QUESTION], output: [TRACKING[0]] }), answeredSpan({ ...SECOND, input: [TRACKING[1]] })],
    [false],
  ],
  [
    "a crash with no content during another request",
    [answeredSpan(), agentSpan({ n: 2, from: 5, to: 50, failed: true })],
    [true, false],
  ],
  ["a crash, and the same question at once", [crashed({ to: 99 }), answeredSpan({ n: 2, from: 5 })], [true, false]],
  ["a crash, and the same question a minute later", [crashed(), answeredSpan(LATER)], [true, false]],
  ["a retry after a rate limit", [crashed({ parent: 9 }), answeredSpan({ ...LATER, parent: 9 })], [false]],
  [
    "a crash, and the same question in another conversation",
    [crashed(inConversation("a")), answeredSpan({ ...SECOND, ...inConversation("b") })],
    [true, false],
  ],
  ["no answer yet, and the same question later", [agentSpan({ input: [QUESTION] }), answeredSpan(LATER)], [false]],
  ["a crash and a later request, with no content", [agentSpan({ failed: true }), agentSpan(LATER)], [true, false]],
  [
    "a pause, and the answer after it",
    [agentSpan(), chatSpan({ n: 7, input: [QUESTION], output: [TRACKING[0]] }), answeredSpan(LATER)],
    [false],
  ],
  [
    "a slow approval",
    [
      agentSpan({ input: [QUESTION], output: [TRACKING[0]] }),
      answeredSpan({ ...LATER, input: [QUESTION, ...TRACKING] }),
    ],
    [false],
  ],
  [
    "requests that are each the child of the one before",
    [answeredSpan(), crashed({ ...SECOND, parent: 1, input: OTHER }), answeredSpan({ ...THIRD, parent: 2 })],
    [false, true, false],
  ],
  ["a service's span on a clock that is ahead", [answeredSpan(), answeredSpan({ ...SECOND, parent: 1 })], [false]],
  ["a client's span over a service's", [answeredSpan(), answeredSpan({ n: 2, parent: 1, input: OTHER })], [false]],
])("%s are told apart or joined", (_, spans, failed) => {
  const requests = assembleRequests(spans, SUPPORT).map(({ interaction }) => interaction);
  expect(requests.map((one) => one.failed)).toEqual(failed);
  expect(requests.map(({ key }) => key !== undefined)).toEqual(failed.map((_one, place) => place > 0));
});

test("each request keeps the agent that it was handed to", () => {
  const handOff = [call("h", "transfer_to_depot", {})];
  const spans = [[QUESTION], OTHER].flatMap((input, i) => [
    agentSpan({ n: 10 + i, from: i * 2000, input, output: handOff }),
    agentSpan({ n: 20 + i, agent: "depot", from: i * 2000 + 1000, input, output: [text("assistant", `Answer ${i}`)] }),
  ]);
  expect(assembleRequests(spans, SUPPORT).map(({ interaction }) => interaction.answer)).toEqual([
    "Answer 0",
    "Answer 1",
  ]);
});

test("model calls under two request spans of one trace are two requests", () => {
  const spans = [[QUESTION], OTHER].flatMap((input, i) => [
    aSpan({ n: 10 + i, parent: 99, name: "POST /chat", from: i * 1000 }),
    chatSpan({ n: 20 + i, parent: 10 + i, from: i * 1000 + 10, to: i * 1000 + 20, input, output: [ANSWER] }),
  ]);
  expect(assembleRequests(spans, {}).map(({ interaction }) => interaction.query)).toMatchObject([
    [{ parts: [{ text: "Has parcel 7 left Malmö?" }] }],
    [{ parts: [{ text: "Cancel it." }] }],
  ]);
});

const request = (n, i, rest) => anAgentSpan({ n, id: `a${i}`, ask: `Question ${i}`, start: TEN + i * MINUTE, ...rest });

describe("a trace with several requests", () => {
  async function scanBoth(spans, overrides) {
    const { api, scan } = await startLogsSource();
    api.addSpans(spans);
    const fromLogs = await scan(overrides);
    expect(await scanSource(await openContents(toOtlpLines(spans)), overrides)).toEqual(fromLogs);
    return fromLogs;
  }

  test("gives each to the window in which it arrived, and none is late", async () => {
    const spans = [1, 2, 75].map((i) => request(1, i));
    const next = {
      window: { from: WINDOW.to, to: WINDOW.to + HOUR },
      earlierReads: [{ ...WINDOW, readAt: WINDOW.to }],
    };
    expect(await scanBoth(spans)).toMatchObject({ found: 2, traffic: 2, pool: { length: 2 } });
    expect(await scanBoth(spans, next)).toMatchObject({ found: 1, lateSpans: 0, pool: [{ userText: "Question 75" }] });
  });

  test("is thinned by request", async () => {
    const spans = [1, 2, 3, 4, 5, 6].flatMap((n) => [1, 2, 3].map((i) => request(n, i)));
    for (const maxPool of [4, 7]) {
      expect(await scanBoth(spans, { maxPool })).toMatchObject({ found: 18, traffic: 18, pool: { length: maxPool } });
    }
  });

  test.each([[[]], [["--trace-ids"]]])("has each judged inline and stored apart %j", async (flags) => {
    const cli = await cliWithServices({ spans: [request(1, 1), request(1, 2), request(2, 3)] });
    const ids = flags.flatMap((flag) => [flag, cli.file("ids.txt", `${traceId(1)}\n${traceId(2)}`)]);
    const { json } = await cli.spotcheck("run", "--agent", "support", "--json", ...ids);
    const items = (await cli.readItems(json[0])).toSorted((a, b) => a.userText.localeCompare(b.userText));
    expect(json[0].evaluators.intent_resolution.passed).toBe(3);
    expect(items.map(({ traceId: id, key, userText, sentAs }) => [id, key, userText, sentAs])).toEqual([
      [traceId(1), undefined, "Question 1", "inline"],
      [traceId(1), `${traceId(1)}#00000000000000a2`, "Question 2", "inline"],
      [traceId(2), undefined, "Question 3", "traces"],
    ]);
  });
});
