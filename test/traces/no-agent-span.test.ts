import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { surveyTraces } from "../../src/traces/sources/logs/logs-source.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { openContents, scanFiles } from "./files/opened.ts";
import {
  aChild,
  anAgentSpan,
  aSpan,
  keyValues,
  messages,
  scanSource,
  startLogsSource,
  TEN,
  WINDOW,
} from "./logs/support.ts";

const readCapture = (name) => readFileSync(new URL(`../emitters/captures/${name}`, import.meta.url), "utf8");
const outline = ({ pool }) =>
  pool
    .toSorted((a, b) => a.startedAt - b.startedAt)
    .map(({ userText, answer, failed, toolCalls }) => ({
      userText,
      answer,
      failed,
      tools: toolCalls.map(({ name }) => name),
    }));

test.each([
  ["langgraph-openinference", ["policy", "support"]],
  ["openllmetry", ["policy", "support"]],
  ["vercel-ai-6", ["policy", "support"]],
  ["vercel-ai-legacy", ["policy", "support"]],
  ["openai-client", ["shop"]],
])("%s is found in a file and in Log Analytics alike", async (capture, names) => {
  const files = await openContents(readCapture(`${capture}.otlp.jsonl`));
  const { api, scan, options } = await startLogsSource();
  for (const line of readCapture(`${capture}.rows.jsonl`).trim().split("\n")) {
    const { table, ...row } = JSON.parse(line);
    api.addRows(table, [row]);
  }
  const window = { from: files.window.from - HOUR, to: files.window.to + HOUR };
  const match = { name: names.at(-1) };
  const fromFile = await scanFiles(files, { match });
  expect(files.agents.map(({ name }) => name)).toEqual(names);
  expect((await surveyTraces(options, window)).agents.map(({ name }) => name).sort()).toEqual(names);
  expect(outline(fromFile)).toMatchObject([
    { userText: "Where is order 4471?", answer: "Order 4471 is on its way to Zürich.", tools: ["get_order"] },
    { answer: expect.stringMatching(/^I couldn't reach/), failed: false, tools: ["track_parcel", "policy"] },
    { failed: true },
  ]);
  expect(fromFile.pool.every(({ obstacle }) => obstacle)).toBe(true);
  expect(outline(await scan({ match, window }))).toEqual(outline(fromFile));
  expect(await scan({ match, window, maxPool: 2 })).toMatchObject({ found: 3, pool: { length: 2 } });
});

test("a lone model call that ends on a tool call is a step, and no interaction", async () => {
  const files = await openContents(readCapture("openai-client-bare.otlp.jsonl"));
  const turns = outline(await scanFiles(files, { match: { service: "shop" } }));
  expect(turns.map(({ answer, failed }) => failed || !!answer)).toEqual([true, true, true, true]);
});

const chat = (ask) => ({
  "gen_ai.operation.name": "chat",
  "gen_ai.input.messages": messages("user", ask),
  "gen_ai.output.messages": messages("assistant", "Yes."),
});
const chain = (ask) => ({ "openinference.span.kind": "CHAIN", "input.value": ask, "output.value": "Yes." });
const SPANS = [
  aSpan({ n: 1, name: "chat model", attributes: chat("plain") }),
  aSpan({ n: 2, name: "RunnableSequence", attributes: chain("chained") }),
  aChild({ n: 2, attributes: chain("inner step") }),
  anAgentSpan({ n: 3, ask: "own name" }),
  aChild({ n: 3, attributes: chat("own name") }),
  // This agent's span ends in the next window, after its model call.
  anAgentSpan({ n: 4, end: TEN + 62 * MINUTE }),
  aChild({ n: 4, attributes: chat("still running") }),
];

test.each([
  [{ name: "shop" }, ["plain", "chained"]],
  [{ service: "shop" }, ["plain", "chained", "own name"]],
  [{ name: "support", service: "shop" }, ["own name"]],
  [{ name: "support", service: "depot" }, []],
])("%j selects %j", async (match, requests) => {
  const { api, source } = await startLogsSource();
  api.addSpans(SPANS, { service: "shop" });
  const resource = { attributes: keyValues({ "service.name": "shop" }) };
  const files = await openContents(
    JSON.stringify({ resourceSpans: [{ resource, scopeSpans: [{ spans: SPANS }] }] }, null, 1),
  );
  for (const one of [source, files]) {
    const { found, pool } = await scanSource(one, { match, window: WINDOW });
    expect([found, pool.map(({ userText }) => userText)]).toEqual([requests.length, requests]);
  }
});
