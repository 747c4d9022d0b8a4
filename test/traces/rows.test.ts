import { describe, expect, test } from "vitest";
import { assemble } from "./assemble.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { spansFromRows } from "../../src/traces/sources/rows.ts";
import {
  agentSpan,
  anEvent,
  ANSWER,
  answeredSpan,
  QUESTION,
  resourceRows,
  SUPPORT,
  text,
  workspaceRows,
} from "./spans.ts";

const read = (rows) => assemble(spansFromRows(rows).spans, SUPPORT);
const { traceId, spanId } = agentSpan();
const [INPUT, OUTPUT] = [[QUESTION], [ANSWER]].map((messages) => JSON.stringify(messages));
const POINTERS = agentSpan({ input: "content:41", output: "content:41", attributes: { "_MS.GenAIContentId": "41" } });

describe("the GenAI content table", () => {
  const expected = assemble([answeredSpan()], SUPPORT);
  const content = { operation_Id: traceId, id: spanId, inputMessages: INPUT, outputMessages: OUTPUT };

  test.each([
    ["only on the span", resourceRows([answeredSpan()])],
    ["in both", [...resourceRows([answeredSpan()]), content]],
    ["only in the table", [content, ...resourceRows([POINTERS])]],
    ["cut on the span", [content, ...resourceRows([answeredSpan({ input: INPUT.slice(0, 30) })])]],
    ["cut in the table", [{ ...content, inputMessages: INPUT.slice(0, 30) }, ...resourceRows([answeredSpan()])]],
    [
      "in several rows of a workspace",
      [
        ...workspaceRows([POINTERS]),
        { TraceId: traceId, SpanId: spanId, Id: "41", InputMessages: INPUT, OutputMessages: "" },
        { TraceId: traceId, SpanId: spanId, Id: "42", InputMessages: "", OutputMessages: OUTPUT },
      ],
    ],
    [
      "joined by the content's id",
      [...workspaceRows([POINTERS]), { TraceId: traceId, Id: "41", InputMessages: INPUT, OutputMessages: OUTPUT }],
    ],
  ])("content %s gives the same interaction", (_, rows) => {
    expect(read(rows)).toEqual(expected);
  });

  test("pointers without rows are no content, and another trace's rows do not help", () => {
    const interaction = read([...resourceRows([POINTERS]), { ...content, operation_Id: "other" }]);
    expect([brokenReason(interaction), interaction.withheld]).toEqual(["no_content", "pointer"]);
  });
});

test("attributes cut as a whole are truncated, and the agent is still found by the span's name", () => {
  const [row] = resourceRows([answeredSpan({ input: [text("user", "parcel, ".repeat(9000))] })]);
  const cut = { ...row, customDimensions: row.customDimensions.slice(0, 65_532) };
  expect(brokenReason(read([cut]))).toBe("truncated");
  expect(
    read([cut, { operation_Id: traceId, id: spanId, inputMessages: INPUT, outputMessages: OUTPUT }]),
  ).toMatchObject({
    userText: QUESTION.parts[0].content,
    damage: undefined,
  });
});

test("the attributes before a cut are kept", () => {
  const [row] = resourceRows([agentSpan()]);
  const { spans } = spansFromRows([{ ...row, customDimensions: '{"a":"x\\",y","b":{"c":1,"d":2},"e":"lo' }]);
  expect(Object.fromEntries(spans[0].attributes)).toEqual({ a: 'x",y', b: { c: 1, d: 2 } });
});

test("the SDK's dates and parsed attributes read as their text does", () => {
  const [row] = resourceRows([answeredSpan()]);
  const parsed = {
    ...row,
    timestamp: new Date(row.timestamp),
    customDimensions: JSON.parse(row.customDimensions),
    itemType: "request",
  };
  expect(spansFromRows([parsed]).spans).toEqual([answeredSpan()]);
});

test("events that share a timestamp read the same in any row order, and a repeated one counts once", () => {
  const events = ["system", "user"].map((role) => anEvent(`gen_ai.${role}.message`, 5, { content: role }));
  const rows = resourceRows([agentSpan({ events })]);
  expect(read([...rows, rows[2]].toReversed()).query.map(({ role }) => role)).toEqual(["system", "user"]);
});

test("unreadable rows are counted by reason, and other telemetry is ignored", () => {
  const [row] = resourceRows([answeredSpan()]);
  const { spans, unreadable } = spansFromRows([
    { ...row, type: "Event" },
    { ...row, operation_Id: "" },
    { ...row, operation_Id: "1.23457E+31" },
    { ...row, timestamp: "yesterday" },
    { ...row, timestamp: null },
    { ...row, itemType: "customEvent", name: "gen_ai.evaluation.result" },
    { timestamp: row.timestamp, operation_Id: traceId, message: "Listening on port 80" },
  ]);
  expect(spans).toHaveLength(1);
  expect(Object.fromEntries(unreadable)).toEqual({
    "no trace id": 1,
    "a spreadsheet turned the trace id into a number": 1,
    "no readable time": 2,
  });
});
