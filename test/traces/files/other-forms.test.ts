import { describe, expect, test } from "vitest";
import { cliWithServices, runCli, toOtlpLines } from "../../support/cli.ts";
import { anAgentSpan, keyValues } from "../logs/support.ts";
import {
  agentSpan,
  answeredSpan,
  jsonLines,
  otlpLines,
  portalCsv,
  QUESTION,
  resourceRows,
  SOME_SPANS,
  T0,
  TRACK_TOOL,
} from "../spans.ts";
import { openContents, scanContents, scanFiles } from "./opened.ts";

const bag = ({ attributes }) => Object.fromEntries(attributes);
const tags = (fields) => Object.entries(fields).map(([key, value]) => ({ key, type: "string", value }));
const iso = (ms) => new Date(ms).toISOString();
const events = (span) =>
  span.events.map((event) => ({ name: event.name, time: iso(event.at), attributes: bag(event) }));
const NO_EVENTS = SOME_SPANS.filter(({ traceId }) => traceId !== SOME_SPANS[2].traceId);

const jaegerSpan = (span) => ({
  traceID: span.traceId,
  spanID: span.spanId,
  operationName: span.name,
  references: span.parentId ? [{ refType: "CHILD_OF", traceID: span.traceId, spanID: span.parentId }] : [],
  startTime: span.startedAt * 1000,
  duration: (span.endedAt - span.startedAt) * 1000,
  tags: tags({ ...bag(span), ...(span.failed && { error: true }) }),
  logs: span.events.map((event) => ({
    timestamp: event.at * 1000,
    fields: tags({ event: event.name, ...bag(event) }),
  })),
  processID: "p1",
});

const SPAN_FORMS = {
  "a flat span": (span) => ({
    trace_id: span.traceId,
    span_id: span.spanId,
    parent_span_id: span.parentId ?? null,
    name: span.name,
    start_time: span.startedAt,
    end_time: span.endedAt,
    status: span.failed ? "ERROR" : "OK",
    attributes: bag(span),
    events: events(span),
    resource: { "service.name": "shop" },
  }),
  "a parent that is an object": (span) => ({
    context: { trace_id: span.traceId, span_id: span.spanId },
    parent: { trace_id: span.traceId, span_id: span.parentId ?? null },
    name: span.name,
    start_time: iso(span.startedAt),
    end_time: iso(span.endedAt),
    status: { status_code: span.failed ? "error" : "ok" },
    attributes: bag(span),
    events: events(span),
    resource: { attributes: { "service.name": "shop" } },
  }),
  "a span of Jaeger's storage": (span) => ({ ...jaegerSpan(span), process: { serviceName: "shop" } }),
  "a span with a timestamp and a duration": (span) => ({
    ...SPAN_FORMS["a flat span"](span),
    start_time: undefined,
    end_time: undefined,
    timestamp: iso(span.startedAt),
    duration_ms: span.endedAt - span.startedAt,
  }),
  "a span with nested attributes": (span) => {
    const attributes = {};
    for (const [key, value] of span.attributes) {
      const path = key.split(".");
      path.slice(0, -1).reduce((outer, part) => (outer[part] ??= {}), attributes)[path.at(-1)] = value;
    }
    return { ...SPAN_FORMS["a flat span"](span), attributes };
  },
  "a row of ClickHouse with events": (span) => ({
    ...SPAN_FORMS.ClickHouse(span),
    "Events.Timestamp": span.events.map(({ at }) => iso(at)),
    "Events.Name": span.events.map(({ name }) => name),
    "Events.Attributes": span.events.map(bag),
  }),
  Zipkin: (span) => ({
    traceId: span.traceId,
    id: span.spanId,
    parentId: span.parentId,
    name: span.name,
    timestamp: span.startedAt * 1000,
    duration: (span.endedAt - span.startedAt) * 1000,
    localEndpoint: { serviceName: "shop" },
    tags: { ...bag(span), ...(span.failed && { error: "" }) },
  }),
  ClickHouse: (span) => ({
    Timestamp: iso(span.startedAt).replace("T", " ").replace("Z", ""),
    TraceId: span.traceId,
    SpanId: span.spanId,
    ParentSpanId: span.parentId ?? "",
    SpanName: span.name,
    ServiceName: "shop",
    Duration: String((span.endedAt - span.startedAt) * 1e6),
    StatusCode: span.failed ? "Error" : "Unset",
    SpanAttributes: bag(span),
  }),
};

async function expectSameAsOtlp(content, spans) {
  const read = await scanFiles(await openContents(content), { match: { name: "support", service: "shop" } });
  expect(read).toEqual(await scanContents(otlpLines(spans)));
}

test.each([0, 1])("Jaeger's JSON reads as OTLP does (indent %i)", async (indent) => {
  const trace = { spans: SOME_SPANS.map(jaegerSpan), processes: { p1: { serviceName: "shop", tags: [] } } };
  await expectSameAsOtlp(JSON.stringify({ data: [trace], total: 0, errors: null }, null, indent), SOME_SPANS);
  await expectSameAsOtlp(JSON.stringify(trace, null, indent), SOME_SPANS);
});

test.each(Object.entries(SPAN_FORMS))("%s reads as OTLP does", async (name, write) => {
  const spans = /^[A-Z]/.test(name) ? NO_EVENTS : SOME_SPANS;
  const list = spans.map(write);
  for (const content of [jsonLines(list), JSON.stringify(list, null, 1), JSON.stringify({ spans: list }, null, 1)]) {
    await expectSameAsOtlp(content, spans);
  }
});

test.each([{ otel_status_code: "ERROR" }, { "status.code": 2 }, { status: "failed" }, { error: true }])(
  "a listed span with %j has crashed",
  async (status) => {
    const span = { ...SPAN_FORMS["a flat span"](answeredSpan()), status: undefined, ...status };
    expect((await scanContents(jsonLines([span]))).pool).toMatchObject([{ failed: true }]);
  },
);

test("lines with Python's NaN are read", async () => {
  const lines = jsonLines(SOME_SPANS.map(SPAN_FORMS["a flat span"]));
  await expectSameAsOtlp(lines.replaceAll('"parent_span_id":null', '"parent_span_id": NaN'), SOME_SPANS);
});

describe("conversations with no spans", () => {
  const call = { id: "c1", type: "function", function: { name: "track", arguments: '{"parcel":7}' } };
  const CHAT = {
    messages: [
      { role: "system", content: "Be brief." },
      { role: "user", content: "Hello" },
      { role: "assistant", content: "Hello." },
      { role: "user", content: "Where is parcel 7?" },
      { role: "assistant", tool_calls: [call] },
      { role: "tool", tool_call_id: "c1", content: "left Monday" },
      { role: "assistant", content: "It left on Monday." },
    ],
    tools: [{ type: "function", function: TRACK_TOOL }],
  };

  test("give an interaction for each answered turn, and equal ones are duplicates", async () => {
    const cli = await cliWithServices();
    const traces = cli.file("chats.jsonl", jsonLines([CHAT, CHAT, { query: "Open?", response: "Until six." }]));
    const { json } = await cli.spotcheck("sample", "--traces", traces, "--agent", "shop", "--json");
    expect(json).toMatchObject([{ agent: "shop", funnel: { found: 5, duplicates: 2, distinct: 3 } }]);
    expect(json[0].picks.map(({ answer }) => answer).sort()).toEqual(["Hello.", "It left on Monday.", "Until six."]);
  });

  const [asked, reply] = [CHAT.messages.slice(0, -1), CHAT.messages.at(-1)];
  test.each(
    Object.entries({
      "the reply as text": { messages: asked, response: reply.content },
      "the reply as a message": { messages: asked, response: reply },
      "the reply as choices": { messages: asked, choices: [{ index: 0, message: reply }] },
      "a request and a response": { request: { messages: asked }, response: { choices: [{ message: reply }] } },
      "LangChain's messages": {
        messages: CHAT.messages.map(({ role, ...data }) => ({
          type: { user: "human", assistant: "ai" }[role] ?? role,
          data,
        })),
      },
      "a trace id and tags": { ...CHAT, trace_id: "t1", tags: ["prod"] },
    }),
  )("are read with %s, and a time in seconds", async (_, row) => {
    const files = await openContents(jsonLines([{ ...row, timestamp: T0 / 1000 }]));
    expect((await scanFiles(files, { match: { name: "transcripts" } })).pool.filter(({ key }) => !key)).toMatchObject([
      { userText: "Where is parcel 7?", answer: reply.content, toolCalls: [{ result: "left Monday" }], startedAt: T0 },
    ]);
  });

  test.each(["eval", "chat"])("read back from the %s export as they went in", async (format) => {
    const cli = await cliWithServices();
    const args = ["export", "--traces", cli.file("chat.jsonl", jsonLines([CHAT])), "--format", format];
    const read = async (content) => {
      const { pool } = await scanFiles(await openContents(content), { match: { name: "transcripts" } });
      return pool
        .map(({ query, response, toolDefinitions }) => ({ query, response, toolDefinitions }))
        .sort((a, b) => a.query.length - b.query.length);
    };
    const original = await read(jsonLines([CHAT]));
    expect(original).toMatchObject([
      { query: { length: 2 } },
      { query: { length: 4 }, response: { length: 3 }, toolDefinitions: [TRACK_TOOL] },
    ]);
    expect(await read((await cli.spotcheck(...args)).stdout)).toEqual(original);
  });
});

test("a resource's attributes select, also where it stands after its spans", async () => {
  const resourceSpans = ["prod", "test"].map((env, i) => ({
    scopeSpans: [{ spans: [anAgentSpan({ n: i + 1 })] }],
    resource: { attributes: keyValues({ "deployment.environment.name": env }) },
  }));
  const files = await openContents(JSON.stringify({ resourceSpans }, null, 1));
  const match = { name: "support", attributes: { "deployment.environment.name": "prod" } };
  expect(await scanFiles(files, { match })).toMatchObject({ found: 1, pool: [{ userText: "Where is order 1?" }] });
});

test("two spellings of an agent are listed once, unless each has traces of its own", async () => {
  const nested = [agentSpan({ agent: "helm-agent" }), answeredSpan({ agent: "helm_agent", n: 2, parent: 1 })];
  const apart = [agentSpan({ agent: "helm-agent" }), answeredSpan({ agent: "helm_agent", trace: 2 })];
  expect((await openContents(otlpLines(nested))).agents).toHaveLength(1);
  expect((await openContents(otlpLines(apart))).agents).toHaveLength(2);
});

describe("a duration in a spreadsheet's CSV", () => {
  function toCsv(durations, delimiter = ";") {
    const rows = durations.map((duration, i) => ({ ...resourceRows([answeredSpan({ trace: i + 1 })])[0], duration }));
    return portalCsv(rows, { delimiter });
  }

  test.each([
    [["2.500", "7.5"], ";", [2, 7]],
    [["2.500", "7,5"], ";", [7, 2500]],
    [["2.500", "1.000.000"], ";", [2500, 1_000_000]],
    [["2.501", "4000"], ";", [2, 4000]],
    [["2.501", "3.120", "900"], ";", [900, 2501, 3120]],
    [["2,500", "7.5"], ";", [7, 2500]],
    [["2,500", "900"], ";", [2, 900]],
    [["2,500", "7,5"], "\t", [2, 7]],
    [["2,500", "3.250"], ",", [3, 2500]],
  ])("of %j between %j is %j ms, in any order", async (durations, delimiter, expected) => {
    for (const order of [durations, durations.toReversed()]) {
      const { pool } = await scanContents(toCsv(order, delimiter));
      expect(pool.map(({ latencyMs }) => latencyMs).sort((a, b) => a - b)).toEqual(expected);
    }
  });

  test.each([
    [["900", "1.234"], "do not say"],
    [["7,5", "1.234", "7.5"], "disagree"],
  ])("of %j is refused, with the cause", async (durations, cause) => {
    const cli = await cliWithServices();
    const { code, stderr } = await cli.spotcheck("sample", "--traces", cli.file("spans.csv", toCsv(durations)));
    expect([code, stderr]).toEqual([2, expect.stringMatching(`"1.234" at line 3 could mark decimals or .*${cause}`)]);
  });
});

test.each([
  ["Content capture seems to be off", {}],
  ["cannot read as messages", { attributes: { "acme.input": "Where is it?" } }],
  ["no output", { input: [QUESTION] }],
  ["placeholders", { input: "[redacted]" }],
  ["no user message", { output: [{ ...QUESTION, role: "assistant" }] }],
])("a note names the cause that the spans show: %s", async (cause, content) => {
  expect((await scanContents(otlpLines([agentSpan(content)]))).notes).toEqual([expect.stringContaining(cause)]);
});

test("an empty file gives no agent, and a note names no folder", async () => {
  const cli = await cliWithServices();
  for (const command of ["sample", "run"]) {
    const empty = await runCli([command, "--traces", cli.file("empty.jsonl", ""), "--json", "--out", cli.out]);
    expect(empty).toMatchObject({ code: 0, json: [], stderr: expect.stringContaining("no spans") });
  }
  const { json } = await cli.spotcheck(
    "sample",
    "--traces",
    cli.file("cut.jsonl", `${toOtlpLines([anAgentSpan()])}{`),
    "--json",
  );
  expect(json[0].notes).toEqual([expect.stringContaining("The first is at cut.jsonl, line 2.")]);
});
