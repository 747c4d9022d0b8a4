// A request whose spans arrive over hours counts once, and whole. Each hour is read ten minutes after its end.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { brokenReason } from "../../../src/traces/broken.ts";
import { HOUR, MINUTE } from "../../../src/util/time.ts";
import { toOtlpLines } from "../../support/cli.ts";
import { openContents } from "../files/opened.ts";
import { ANSWER, call, QUESTION, result, text } from "../spans.ts";
import { aChild, anAgentSpan, aSpan, NO_MESSAGES, scanSource, startLogsSource, TEN } from "./support.ts";

const MATCH = { service: "unknown_service" };
const SAID = ANSWER.parts[0].content;
const at = (minute) => TEN + minute * MINUTE;
const chat = (minute, input, output, n = 1) =>
  aChild({
    n,
    id: `c${minute}`,
    start: at(minute),
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.input.messages": JSON.stringify(input),
      "gen_ai.output.messages": JSON.stringify([output]),
    },
  });
const TRACK = call("c1", "track", { parcel: 7 });
const asks = (minute, n?) => chat(minute, [QUESTION], TRACK, n);
const answers = (minute, n?) => chat(minute, [QUESTION, TRACK, result("c1", "left")], ANSWER, n);
const plans = (minute) => chat(minute, [text("system", "Make a plan."), QUESTION], text("assistant", "track it"));
const agent = (to, rest = {}) => anAgentSpan({ start: at(49), end: at(to), attributes: NO_MESSAGES, ...rest });
const request = (to) => aSpan({ name: "POST /chat", start: at(49), end: at(to) });
const outline = ({ found, pool }) => {
  expect(found).toBe(pool.length);
  return pool.map((one) => brokenReason(one) ?? one.answer);
};

async function readHours(spans, hours = 3) {
  let now = TEN;
  const { api, scan } = await startLogsSource({ now: () => now });
  for (const span of spans) api.addSpans([span], { ingestedAt: Number(span.endTimeUnixNano.slice(0, -6)) });
  const [earlierReads, scans] = [[], []];
  for (let hour = 0; hour < hours; hour++) {
    const window = { from: TEN + hour * HOUR, to: TEN + (hour + 1) * HOUR };
    now = window.to + 10 * MINUTE;
    scans.push(await scan({ match: MATCH, window, earlierReads }));
    earlierReads.push({ ...window, readAt: now });
  }
  return scans;
}

test.each(
  Object.entries({
    "an agent in a long tool": [
      [asks(50), answers(68), agent(69)],
      [[], [SAID], []],
    ],
    "an agent that goes on after a plan": [
      [plans(50), asks(62), answers(68), agent(69)],
      [[], [SAID], []],
    ],
    "an agent that crashes in a long tool": [
      [asks(50), agent(69, { status: { code: 2 } })],
      [[], ["agent_error"], []],
    ],
    "an app with no agent span": [
      [asks(50), answers(68), request(69)],
      [[], [SAID], []],
    ],
    "an app that exports no parent": [
      [asks(50), answers(68)],
      [[], [SAID], []],
    ],
    "such an app's quick request": [
      [asks(50), answers(51)],
      [[SAID], [], []],
    ],
    "such an app's request that broke off": [
      [asks(50), asks(20, 2), answers(21, 2)],
      [["no_answer", SAID], [], []],
    ],
    "a request whose process died in a tool": [[asks(50)], [["no_answer"], [], []]],
    "a request that ended without an answer": [
      [asks(50), request(51)],
      [["no_answer"], [], []],
    ],
    "two requests on one connection": [
      [chat(50, [QUESTION], ANSWER), chat(90, [text("user", "Open today?")], text("assistant", "Until six."))],
      [[SAID], ["Until six."], []],
    ],
  }),
)("%s counts once, as it does in a file", async (_, [spans, expected]) => {
  expect((await readHours(spans)).map(outline)).toEqual(expected);
  const files = await openContents(toOtlpLines(spans));
  for (const [hour, outcomes] of expected.entries()) {
    const window = { from: TEN + hour * HOUR, to: TEN + (hour + 1) * HOUR };
    expect(outline(await scanSource(files, { match: MATCH, window }))).toEqual(outcomes);
  }
});

test("a request that falls silent after some text is not counted again, unless it crashes", async () => {
  const count = async (...spans) => (await readHours([plans(50), ...spans], 2)).map(({ found }) => found);
  expect(await count(asks(80), answers(81), agent(82))).toEqual([1, 0]);
  expect(await count(asks(80), answers(81))).toEqual([1, 0]);
  expect(await count(agent(82, { status: { code: 2 } }))).toEqual([1, 1]);
});

test.for([
  { ending: "answers", rest: [answers(90), agent(91)] },
  { ending: "answers, with no parent", rest: [answers(90)] },
  { ending: "crashes", rest: [agent(91, { status: { code: 2 } })] },
])("a request that is in a tool when its window is read is not counted again when it $ending", async ({ rest }) => {
  expect((await readHours([asks(50), ...rest])).map(outline)).toEqual([["no_answer"], [], []]);
});

test("a span that is later than the horizon is new only if none of its request came before", async () => {
  const { api, scan } = await startLogsSource();
  api.addSpans([anAgentSpan({ n: 1 }), anAgentSpan({ n: 2 })]);
  const late = [anAgentSpan({ n: 1 }), anAgentSpan({ n: 2, id: "a2" }), anAgentSpan({ n: 3 })];
  api.addSpans(late, { ingestedAt: TEN + 30 * HOUR });
  const { found, pool } = await scan({ window: { from: TEN + 30 * HOUR, to: TEN + 31 * HOUR } });
  expect([found, pool.map(({ userText }) => userText)]).toEqual([1, ["Where is order 3?"]]);
});

test("an agent that runs for longer than the horizon is read whole", async () => {
  const spans = [asks(50), answers(51), agent(130)];
  const { api, source } = await startLogsSource();
  api.addSpans(spans);
  const scope = { window: { from: at(120), to: at(180) }, horizonMs: HOUR };
  for (const one of [source, await openContents(toOtlpLines(spans))])
    expect(outline(await scanSource(one, scope))).toEqual([SAID]);
});

test("the steps of a real LlamaIndex agent are one request while it waits in a tool", async () => {
  const capture = join(import.meta.dirname, "../../emitters/captures/llama-index.otlp.jsonl");
  const all = readFileSync(capture, "utf8")
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans[0].spans));
  const tool = all.find(({ name }) => name.startsWith("FunctionTool"));
  // The tool starts at 10:50, and takes 40 minutes.
  const move = (time) =>
    at(BigInt(time) > BigInt(tool.startTimeUnixNano) ? 90 : 50) + Math.floor((time - tool.startTimeUnixNano) / 1e6);
  const spans = all
    .filter(({ traceId }) => traceId === tool.traceId)
    .map((span) => ({
      ...span,
      startTimeUnixNano: `${move(span.startTimeUnixNano)}000000`,
      endTimeUnixNano: `${move(span.endTimeUnixNano)}000000`,
    }));
  expect((await readHours(spans, 2)).map(outline)).toEqual([["no_answer"], []]);
});
