// Builders for spans, and the same spans in each form that users export.
import { stringify } from "csv-stringify/sync";
import { traceId } from "../support/builders.ts";

export const T0 = Date.parse("2026-12-14T10:00:00Z");
export const SUPPORT = { name: "support" };

export const text = (role, content) => ({ role, parts: [{ type: "text", content }] });
export const call = (id, name, args) => ({
  role: "assistant",
  parts: [{ type: "tool_call", id, name, arguments: args }],
});
export const result = (id, response) => ({ role: "tool", parts: [{ type: "tool_call_response", id, response }] });

export const QUESTION = text("user", "Has parcel 7 left Malmö?");
export const ANSWER = text("assistant", "Yes, it left on Monday.");
export const TRACKING = [call("c1", "track", { parcel: 7 }), result("c1", "left Monday")];
export const TRACK_TOOL = {
  name: "track",
  description: "Finds a parcel",
  parameters: { type: "object", properties: { parcel: { type: "integer" } }, required: ["parcel"] },
};

export const spanId = (n) => n.toString(16).padStart(16, "a");
const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** `from` and `to` are milliseconds after T0. Attributes become text, as exporters write them. */
export function aSpan({ n = 1, trace = 1, parent, name = "work", from = 0, to = from + 900, input, output, ...rest }) {
  const all = { "gen_ai.input.messages": input, "gen_ai.output.messages": output, ...rest.attributes };
  const present = Object.entries(all).filter(([, value]) => value !== undefined);
  return {
    traceId: traceId(trace).replace("0", "b"),
    spanId: spanId(n),
    parentId: parent && spanId(parent),
    name,
    startedAt: T0 + from,
    endedAt: T0 + to,
    failed: false,
    itemCount: 1,
    events: [],
    ...rest,
    attributes: new Map(present.map(([key, value]) => [key, written(value)])),
  };
}

const ofOperation = (operation, defaults, { attributes, ...rest }) =>
  aSpan({
    ...defaults,
    ...rest,
    attributes: { "gen_ai.operation.name": operation, ...defaults.attributes, ...attributes },
  });

export const agentSpan = ({ agent = "support", ...rest } = {}) =>
  ofOperation("invoke_agent", { name: `invoke_agent ${agent}`, attributes: { "gen_ai.agent.name": agent } }, rest);

export const answeredSpan = (rest = {}) => agentSpan({ input: [QUESTION], output: [ANSWER], ...rest });

export const chatSpan = (rest) => ofOperation("chat", { name: "chat model", n: 2, parent: 1, from: 10, to: 20 }, rest);

export function toolSpan({ id = "c1", tool = "track", args = { parcel: 7 }, gave, ...rest }) {
  const attributes = {
    "gen_ai.tool.name": tool,
    "gen_ai.tool.call.id": id,
    "gen_ai.tool.call.arguments": args,
    "gen_ai.tool.call.result": gave,
  };
  return ofOperation(
    "execute_tool",
    { name: `execute_tool ${tool}`, n: 9, parent: 1, from: 30, to: 40, attributes },
    rest,
  );
}

export const anEvent = (name, at, attributes) => ({
  name,
  at: T0 + at,
  attributes: new Map(Object.entries(attributes)),
});

const keyValues = (attributes) => [...attributes].map(([key, stringValue]) => ({ key, value: { stringValue } }));

export const otlpSpan = (span) => ({
  traceId: span.traceId,
  spanId: span.spanId,
  parentSpanId: span.parentId,
  name: span.name,
  startTimeUnixNano: `${span.startedAt}000000`,
  endTimeUnixNano: `${span.endedAt}000000`,
  attributes: keyValues(span.attributes),
  events: span.events.map(({ name, at, attributes }) => ({
    name,
    timeUnixNano: `${at}000000`,
    attributes: keyValues(attributes),
  })),
  status: span.failed ? { code: 2 } : {},
});

export const otlp = (spans) => ({ resourceSpans: [{ scopeSpans: [{ spans: spans.map(otlpSpan) }] }] });
export const jsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
export const otlpLines = (spans) => jsonLines(spans.map((span) => otlp([span])));

const iso = (ms) => new Date(ms).toISOString();

/** Rows under a resource query's column names: one for each span, and one in `traces` for each event. */
export function resourceRows(spans) {
  const row = (span, at, attributes, cells) => ({
    timestamp: iso(at),
    id: null,
    name: null,
    success: null,
    duration: null,
    message: null,
    operation_Id: span.traceId,
    customDimensions: JSON.stringify(Object.fromEntries(attributes)),
    itemCount: span.itemCount,
    ...cells,
  });
  return spans.flatMap((span) => [
    row(span, span.startedAt, span.attributes, {
      id: span.spanId,
      name: span.name,
      success: span.failed ? "False" : "True",
      duration: span.endedAt - span.startedAt,
      operation_ParentId: span.parentId ?? span.traceId,
      itemType: "dependency",
    }),
    ...span.events.map(({ name, at, attributes }) =>
      row(span, at, attributes, { message: name, operation_ParentId: span.spanId, itemType: "trace" }),
    ),
  ]);
}

export const workspaceRows = (spans) =>
  resourceRows(spans).map((row) => ({
    TimeGenerated: row.timestamp,
    Id: row.id,
    Name: row.name,
    Success: row.success && row.success === "True",
    DurationMs: row.duration,
    Message: row.message,
    OperationId: row.operation_Id,
    ParentId: row.operation_ParentId,
    Properties: row.customDimensions,
    ItemCount: row.itemCount,
    Type: row.id ? "AppDependencies" : "AppTraces",
  }));

const PORTAL_TIME = new Intl.DateTimeFormat("en-US", {
  timeZone: "UTC",
  ...Object.fromEntries(["year", "month", "day", "hour", "minute", "second"].map((field) => [field, "numeric"])),
  fractionalSecondDigits: 3,
});

export function portalCsv(rows, { writeTime = (date) => PORTAL_TIME.format(date), ...options } = {}) {
  const [time, ...others] = Object.keys(rows[0]);
  const records = rows.map((row) => [writeTime(new Date(row[time])), ...others.map((key) => row[key])]);
  return stringify([[`${time} [UTC]`, ...others], ...records], { bom: true, cast: { boolean: String }, ...options });
}

export function azTables(rows) {
  const names = Object.keys(rows[0]);
  const columns = names.map((name) => ({ name, type: "string" }));
  return { tables: [{ columns, name: "PrimaryResult", rows: rows.map((row) => names.map((name) => row[name])) }] };
}

const PYTHON = new Map([
  [null, "None"],
  [true, "True"],
  [false, "False"],
]);

export const azFlat = (rows) =>
  rows.map((row) => ({
    ...Object.fromEntries(Object.entries(row).map(([key, value]) => [key, PYTHON.get(value) ?? String(value)])),
    TableName: "PrimaryResult",
  }));

export const foundryJson = (spans) =>
  spans.map((span) => ({
    name: span.name,
    context: { trace_id: `0x${span.traceId}`, span_id: `0x${span.spanId}` },
    parent_id: span.parentId ? `0x${span.parentId}` : null,
    start_time: iso(span.startedAt),
    end_time: iso(span.endedAt),
    status: { status_code: span.failed ? "ERROR" : "OK" },
    attributes: Object.fromEntries(
      [...span.attributes].map(([key, value]) => [key, key.endsWith(".messages") ? JSON.parse(value) : value]),
    ),
    events: span.events.map(({ name, at, attributes }) => ({
      name,
      timestamp: iso(at),
      attributes: Object.fromEntries(attributes),
    })),
  }));

/** Four traces: one with a tool, one with its messages in events, one that crashed, and one with awkward text. */
export const SOME_SPANS = [
  answeredSpan({ to: 1500, attributes: { "gen_ai.agent.id": "support:3", "gen_ai.tool.definitions": [TRACK_TOOL] } }),
  toolSpan({ gave: "left Monday" }),
  agentSpan({ trace: 2, from: 60_000 }),
  chatSpan({
    trace: 2,
    from: 60_010,
    to: 60_500,
    events: [
      anEvent("gen_ai.user.message", 60_010, { content: "Cancel my order" }),
      anEvent("gen_ai.choice", 60_500, { message: '{"content":"Cancelled."}' }),
    ],
  }),
  agentSpan({ trace: 3, from: 7_300_000, input: [QUESTION], failed: true }),
  answeredSpan({ trace: 4, from: 7_400_250, input: [text("user", '=1+1; "我的包裹"\nis late, 🙂')] }),
];
