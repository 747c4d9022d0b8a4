// The traces that a team already has: chat logs, datasets, and the exports of Langfuse and MLflow.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { describe, expect, onTestFinished, test } from "vitest";
import { brokenReason } from "../../../src/traces/broken.ts";
import { openTraceFiles } from "../../../src/traces/sources/files/file-source.ts";
import { HOUR } from "../../../src/util/time.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { jsonLines } from "../spans.ts";
import { openContents, scanFiles } from "./opened.ts";

async function readAll(content, overrides = {}) {
  const files = await openContents(content);
  const scans = files.agents.map(({ match }) => scanFiles(files, { match, ...overrides }));
  return (await Promise.all(scans)).flatMap(({ pool }) => pool);
}
const outline = (pool) => pool.map((one) => brokenReason(one) ?? `${one.userText} > ${one.answer}`).sort();
const chat = (...texts) => texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content }));

describe("a chat log", () => {
  const LOG = { id: "log1", messages: chat("Open?", "Until six.", "Sunday?", "No.", "Thanks, bye") };

  test("gives each answered turn, and the last has its id", async () => {
    const pool = await readAll(jsonLines([LOG]));
    expect(outline(pool)).toEqual(["Open? > Until six.", "Sunday? > No."]);
    expect(pool.map(({ traceId, key, conversationId }) => [traceId, key === undefined, conversationId])).toEqual([
      ["log1", false, "log1"],
      ["log1", true, "log1"],
    ]);
  });

  test("is one conversation under its id", async () => {
    const files = await openContents(jsonLines([LOG]));
    const window = { from: files.window.from, to: files.window.to + HOUR };
    const rules = { unit: "conversation", idleMinutes: 15 };
    const { pool } = await scanFiles(files, { match: { name: "transcripts" }, rules, window });
    expect([outline(pool), pool[0].key, pool[0].query.length]).toEqual([["Open?\nSunday? > No."], undefined, 3]);
  });

  test("counts a turn once where each line repeats the one before", async () => {
    const lines = [2, 4].map((length) => ({ messages: LOG.messages.slice(0, length) }));
    expect(outline(await readAll(jsonLines(lines)))).toEqual(["Open? > Until six.", "Sunday? > No."]);
  });

  test("shows a blank answer, and blames nobody for a request alone", async () => {
    const lines = [{ messages: chat("Open?", "", "Hello?", "Yes.") }, { messages: chat("Anyone?") }];
    expect(outline(await readAll(jsonLines(lines)))).toEqual(["Hello? > Yes.", "no_answer", "no_content"]);
  });

  test("is not split at a tool's result in the user's name", async () => {
    const use = [{ type: "tool_use", id: "t", name: "hours", input: {} }];
    const messages = chat("Open?", use, [{ type: "tool_result", tool_use_id: "t", content: "9-6" }], "Until six.");
    expect(await readAll(jsonLines([{ messages }]))).toMatchObject([
      { userText: "Open?", toolCalls: [{ result: "9-6" }] },
    ]);
  });

  test("is thinned evenly, wherever a turn stands in the file", async () => {
    const lines = Array.from({ length: 40 }, (_, i) => ({ messages: chat(`${i}`, "A.", `${i}`, "B.", `${i}`, "C.") }));
    const pool = await readAll(jsonLines(lines), { maxPool: 45 });
    expect([pool.length, pool.some(({ userText }) => Number(userText) > 20)]).toEqual([45, true]);
  });

  test("may be in ShareGPT's form", async () => {
    const turns = {
      system: "Be brief.",
      human: "Open?",
      function_call: '{"name":"hours","arguments":{}}',
      observation: "9-6",
      gpt: "Until six.",
    };
    const conversations = Object.entries(turns).map(([from, value]) => ({ from, value }));
    expect(await readAll(JSON.stringify([{ conversations, tools: '[{"name":"hours"}]' }], null, 1))).toMatchObject([
      {
        userText: "Open?",
        answer: "Until six.",
        toolCalls: [{ name: "hours", result: "9-6" }],
        toolDefinitions: [{ name: "hours" }],
      },
    ]);
  });
});

test.each([
  jsonLines([{ query: "Open?", response: "Until six.", context: "Hours: 9-6" }]),
  jsonLines([{ user_input: "Open?", response: "Until six.", retrieved_contexts: ["Hours: 9-6"] }]),
  jsonLines([{ input: "Open?", actual_output: "Until six.", retrieval_context: ["Hours: 9-6"] }]),
  jsonLines([{ messages: [...chat("Open?"), { role: "assistant", content: "Until six.", context: "Hours: 9-6" }] }]),
  "query,response,context\nOpen?,Until six.,Hours: 9-6\n",
])("a dataset's context is read from %s", async (content) => {
  expect(await readAll(content)).toMatchObject([{ userText: "Open?", answer: "Until six.", context: ["Hours: 9-6"] }]);
});

const AT = "2026-12-14T10:00:00.000Z";
const EXPECTED = { agentName: "desk", userText: "Open?", answer: "Until six.", conversationId: "s1" };
const DETAILS = { context: ["Hours: 9-6"], usage: { inputTokens: 40, outputTokens: 3 }, dimensions: { model: "m" } };
const PROMPT = [{ role: "user", content: "Open?" }];

async function readRatings(content) {
  const files = await openContents(content);
  const { events, traceStarts } = await files.readFeedback({
    match: { name: "desk" },
    window: files.window,
    horizonMs: HOUR,
    names: ["toxicity"],
  });
  return events.map(({ traceId, positive }) => [traceStarts.has(traceId), positive]);
}

describe("Langfuse", () => {
  const traceId = "0b9d6c1e-52aa-4f0e-9c3d-7e1f2a3b4c5d";
  const trace = {
    id: traceId,
    projectId: "p",
    name: "desk",
    timestamp: AT,
    sessionId: "s1",
    input: { question: "Open?" },
    output: "Until six.",
  };
  const observe = (id, type, fields) => ({
    id,
    traceId,
    type,
    name: id,
    startTime: AT,
    endTime: AT,
    level: "DEFAULT",
    ...fields,
  });
  const steps = (parentObservationId?) => [
    observe("search", "RETRIEVER", { parentObservationId, output: [{ page_content: "Hours: 9-6" }] }),
    observe("reply", "GENERATION", {
      parentObservationId,
      input: PROMPT,
      output: { role: "assistant", content: "Until six." },
      model: "m",
      usageDetails: { input: 40, output: 3 },
    }),
  ];
  const rows = (root = {}) => [
    observe("root", "SPAN", { traceName: "desk", sessionId: "s1", input: '"Open?"', output: '"Until six."', ...root }),
    ...steps("root"),
  ];
  const toSnakeCase = (row) =>
    Object.fromEntries(
      Object.entries(row).map(([key, value]) => [
        key.replace(/[A-Z]/g, (c) => `_${c.toLowerCase()}`),
        value === AT ? "2026-12-14 10:00:00.000000" : value,
      ]),
    );

  test.each(
    Object.entries({
      "a downloaded trace": JSON.stringify({ trace, observations: steps() }, null, 1),
      "a session": JSON.stringify({ id: "s1", traces: [{ ...trace, observations: steps() }] }, null, 1),
      "a page of observations": JSON.stringify({ data: rows(), meta: {} }, null, 1),
      "the export to blob storage": jsonLines(rows().map(toSnakeCase)),
      "traces apart from their observations": jsonLines([...steps(), trace].map(toSnakeCase)),
      "a table as CSV": stringify(rows(), { header: true, columns: [...new Set(rows().flatMap(Object.keys))] }),
    }),
  )("is read from %s", async (_, content) => {
    expect(await readAll(content)).toMatchObject([{ ...EXPECTED, ...DETAILS }]);
  });

  test("shows a crash, and a user's rating", async () => {
    const observations = rows({ level: "ERROR", output: null, traceName: undefined }).slice(0, 1);
    expect(outline(await readAll(jsonLines([{ ...trace, output: null, observations }])))).toEqual(["agent_error"]);
    const score = { id: "r", traceId, value: 0, dataType: "BOOLEAN", timestamp: AT };
    const scores = [
      { ...score, name: "user-feedback", source: "API" },
      { ...score, name: "user_rating", source: "API", value: 1 },
      { ...score, name: "user_frustration", source: "API" },
      { ...score, name: "toxicity", source: "EVAL" },
    ];
    expect(await readRatings(jsonLines([{ ...trace, scores }]))).toEqual([
      [true, false],
      [true, true],
    ]);
  });
});

describe("MLflow", () => {
  const id = (n, bytes) => Buffer.alloc(bytes, n).toString("base64");
  const span = (n, name, attributes) => ({
    trace_id: id(1, 16),
    span_id: id(n, 8),
    parent_span_id: n > 1 ? id(1, 8) : null,
    name,
    start_time_unix_nano: Date.parse(AT) * 1e6,
    end_time_unix_nano: Date.parse(AT) * 1e6,
    status: { code: "STATUS_CODE_OK" },
    attributes: Object.fromEntries(
      Object.entries(attributes).map(([key, value]) => [`mlflow.${key}`, JSON.stringify(value)]),
    ),
  });
  const trace = {
    info: {
      trace_id: `tr-${"01".repeat(16)}`,
      trace_metadata: { "mlflow.trace.session": "s1" },
      assessments: [
        { assessment_name: "helpful", source: { source_type: "HUMAN" }, feedback: { value: false }, create_time: AT },
        { assessment_name: "toxicity", source: { source_type: "LLM_JUDGE" }, feedback: { value: 0 }, create_time: AT },
      ],
    },
    data: {
      spans: [
        span(1, "desk", { spanType: "UNKNOWN", spanInputs: { question: "Open?" }, spanOutputs: "Until six." }),
        span(2, "search", { spanType: "RETRIEVER", spanOutputs: [{ page_content: "Hours: 9-6" }] }),
        span(3, "Completions", {
          spanType: "CHAT_MODEL",
          spanInputs: { messages: PROMPT },
          spanOutputs: { choices: [{ message: { role: "assistant", content: "Until six." } }] },
          "llm.model": "m",
          "chat.tokenUsage": { input_tokens: 40, output_tokens: 3 },
        }),
      ],
    },
  };
  const row = { trace_id: trace.info.trace_id, trace: JSON.stringify(trace), response: "Until six." };

  test.each(
    Object.entries({
      "a trace": JSON.stringify(trace, null, 1),
      "a search's rows": JSON.stringify([row]),
      "a search's CSV": stringify([row], { header: true }),
    }),
  )("is read from %s", async (_, content) => {
    expect(await readAll(content)).toMatchObject([{ ...EXPECTED, ...DETAILS }]);
    expect(await readRatings(content)).toEqual([[true, false]]);
  });
});

test("a folder or a glob gives its files once each, and a note counts what is no trace file", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, "day [2]"));
  const files = { "a.jsonl": "A?", "day [2]/b.jsonl": "B?", ".hidden.jsonl": "C?" };
  for (const [name, query] of Object.entries(files))
    writeFileSync(join(folder, name), jsonLines([{ query, response: "Yes." }]));
  writeFileSync(join(folder, "README.md"), "Our logs");
  async function read(...paths) {
    const source = await openTraceFiles(paths);
    onTestFinished(() => source.close());
    const { pool, notes } = await scanFiles(source, { match: { name: "transcripts" } });
    return [pool.map(({ userText }) => userText).sort(), notes];
  }
  expect(await read(folder, join(folder, "a.jsonl"))).toEqual([
    ["A?", "B?"],
    [expect.stringMatching(/no known form.*README/)],
  ]);
  expect(await read(join(folder, "**/*.jsonl"))).toEqual([["A?", "B?"], []]);
  expect(await read(join(folder, "day [2]"))).toEqual([["B?"], []]);
  await expect(openTraceFiles([join(folder, "*.csv")])).rejects.toThrow("no file matches");
});
