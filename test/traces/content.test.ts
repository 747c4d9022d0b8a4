import { describe, expect, test } from "vitest";
import { assemble } from "./assemble.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { parsePython } from "../../src/traces/formats/python.ts";
import { readSpanObject } from "../../src/traces/sources/files/otlp.ts";
import { spansFromRows } from "../../src/traces/sources/rows.ts";
import {
  agentSpan,
  anEvent,
  ANSWER,
  answeredSpan,
  call,
  chatSpan,
  otlpSpan,
  QUESTION,
  resourceRows,
  result,
  SUPPORT,
  text,
  toolSpan,
  TRACKING,
} from "./spans.ts";

const ASKED = QUESTION.parts[0].content;
const SAID = ANSWER.parts[0].content;
const read = (rest, ...others) => assemble([answeredSpan(rest), ...others], SUPPORT);
const blocks = (role, ...parts) => ({ role, parts });

describe("Python's print of a value", () => {
  test.each([
    [
      String.raw`{'a': "it's", 'b': ('x\n\xe9',), 'c': [True, None, -1.5e3]}`,
      { a: "it's", b: ["x\né"], c: [true, null, -1500] },
    ],
    ['{"mean": NaN, "most": Infinity, "text": "NaN"}', { mean: null, most: null, text: "NaN" }],
    [
      "Item(role=<Role.USER: 'user'>, price=Decimal('1.5'), tags=[])",
      { role: "user", price: "Decimal('1.5')", tags: [] },
    ],
    ["{'a': 1", undefined],
    ["{'a': 1,}", undefined],
    ["{a: 1}", undefined],
    ["[1] and more", undefined],
    ["[".repeat(200) + "]".repeat(200), undefined],
  ])("is parsed, or refused (%#)", (printed, value) => expect(parsePython(printed)).toEqual(value));

  test("is read as messages, arguments and a failed result, and is truncated if it ends early", () => {
    const input = `({'role': 'user', 'content': '${ASKED}', 'name': None},)`;
    const output = [call("c1", "track", "{'late': True}"), result("c1", "{'error': 'down'}"), ANSWER];
    const toolCalls = [{ arguments: { late: true }, outcome: "failed" }];
    expect(read({ input, output })).toMatchObject({ userText: ASKED, toolCalls, damage: undefined });
    expect(brokenReason(read({ input: input.slice(0, 30) }))).toBe("truncated");
  });

  test("stays text where it is what was said", () => {
    expect(read({ output: [text("assistant", "{'type': 'box'}")] }).answer).toBe("{'type': 'box'}");
  });
});

test.each([
  [{ version: 1, messages: [QUESTION] }, { messages: [ANSWER] }],
  [{ model: "m", input: [{ role: "user", content: ASKED }] }, { choices: [{ message: { content: SAID } }] }],
  [{ instructions: "Be brief.", input: ASKED }, { output: { message: { content: [{ text: SAID }] } } }],
  [{ messages: JSON.stringify([QUESTION]) }, { data: { messages: [ANSWER] } }],
  [{ contents: [blocks("user", { text: ASKED })] }, { candidates: [{ content: blocks("model", { text: SAID }) }] }],
  [
    [[{ lc: 1, id: ["messages", "HumanMessage"], kwargs: { content: ASKED } }]],
    [{ type: "ai", data: { content: SAID } }],
  ],
])("messages are read out of an envelope, and go inline (%#)", (input, output) => {
  expect(read({ input, output })).toMatchObject({ userText: ASKED, answer: SAID, obstacle: "not_parts_form" });
});

describe("content blocks", () => {
  test.each([
    [{ type: "binary", media_type: "application/pdf", content: "AAAA" }, "[file]"],
    [{ type: "file", mediaType: "image/png", data: "AAAA" }, "[image]"],
    [{ type: "image_file", image_file: { file_id: "f" } }, "[image]"],
    [{ type: "hosted_file", file_id: "f" }, "[file]"],
    [{ document: { format: "pdf", source: { bytes: "<replaced>" } } }, "[file]"],
    [{ inlineData: { mimeType: "audio/wav" } }, "[audio]"],
    [{ type: "text", text: { value: "Hello", annotations: [] } }, "Hello"],
    [{ guardContent: { text: { text: "Hello" } } }, "Hello"],
  ])("%j is %s", (block, userText) => expect(read({ input: [blocks("user", block)] }).userText).toBe(userText));

  const input = { parcel: 7 };
  test.each(
    Object.entries({
      Bedrock: [
        { toolUse: { toolUseId: "c1", name: "track", input } },
        { toolResult: { toolUseId: "c1", content: [{ text: "left" }] } },
      ],
      Anthropic: [
        { type: "mcp_tool_use", id: "c1", name: "track", input },
        { type: "mcp_tool_result", tool_use_id: "c1", content: [{ type: "text", text: "left" }] },
      ],
      OpenAI: [{ type: "mcp_call", id: "c1", name: "track", arguments: '{"parcel":7}', output: "left" }],
      "Agent Framework": [
        { type: "mcp_server_tool_call", call_id: "c1", tool_name: "track", arguments: input },
        { type: "mcp_server_tool_result", call_id: "c1", output: "left" },
      ],
      "Agent Framework's functions": [
        { type: "function_call", call_id: "c1", name: "track", arguments: input },
        { type: "function_result", call_id: "c1", result: "left" },
      ],
      "Vercel's model messages": [
        { type: "tool-call", toolCallId: "c1", toolName: "track", input },
        { type: "tool-result", toolCallId: "c1", output: { type: "text", value: "left" } },
      ],
      "Vercel's stored chats": [
        { type: "tool-track", toolCallId: "c1", state: "output-available", input, output: "left" },
      ],
      "the convention": [
        { type: "tool_call", id: "c1", name: "track", arguments: input },
        { type: "tool_call_response", id: "c1", response: [{ type: "text", content: "left" }] },
      ],
      "a stream": [
        { type: "tool_call", id: "c1", name: "track", arguments: '{"par' },
        { type: "tool_call", name: "", arguments: 'cel":7}' },
        { type: "tool_call_response", id: "c1", response: "left" },
      ],
    }),
  )("of %s give a call and its result", (_, parts) => {
    expect(read({ output: [blocks("assistant", ...parts, ...ANSWER.parts)] })).toMatchObject({
      answer: SAID,
      toolCalls: [{ name: "track", arguments: input, result: "left", outcome: "succeeded" }],
    });
  });

  test("a result loses its image's bytes and Python's escapes", () => {
    const results = [[{ type: "image", source: { data: "AAAA" } }], String.raw`{"city": "Malm\u00f6 \\u00f6"}`];
    const output = [...results.flatMap((one) => [TRACKING[0], result("c1", one)]), ANSWER];
    expect(read({ output }).toolCalls.map((one) => one.result)).toEqual([
      "[image]",
      String.raw`{"city": "Malmö \\u00f6"}`,
    ]);
  });

  test("an object in place of a message is the answer, unless it is empty", () => {
    const answer = (message) => read({ output: undefined, events: [anEvent("gen_ai.choice", 5, { message })] }).answer;
    expect([answer('{"due":"Monday"}'), answer("{}")]).toEqual(['{"due":"Monday"}', ""]);
  });

  test("a refusal is an answer", () => {
    expect(read({ output: [{ role: "assistant", content: null, refusal: "No." }] }).answer).toBe("No.");
    expect(read({ output: [{ role: "assistant", content: "", refusal: "No." }] }).answer).toBe("No.");
  });

  test("Strands' tool status marks a failed call", () => {
    const span = toolSpan({ gave: "No such parcel", attributes: { "gen_ai.tool.status": "error" } });
    expect(read({}, span).toolCalls).toMatchObject([{ result: "No such parcel", outcome: "failed" }]);
  });

  test("Vercel's errors are failed calls", () => {
    const output = [
      TRACKING[0],
      result("c1", { type: "error-text", value: "down" }),
      blocks("assistant", { type: "dynamic-tool", toolName: "ping", toolCallId: "c2", state: "output-error" }),
      ANSWER,
    ];
    expect(read({ output }).toolCalls).toMatchObject([
      { name: "track", outcome: "failed" },
      { name: "ping", outcome: "failed" },
    ]);
  });

  test("a call of a free-text tool is well formed, and roles are read in each spelling", () => {
    const output = [
      { role: "assistant", tool_calls: [{ id: "c1", type: "custom", custom: { name: "sql", input: "select 1" } }] },
      { role: "ipython", content: "1" },
      ANSWER,
    ];
    const input = [{ role: { value: "system" }, content: "Be brief." }, QUESTION];
    expect(read({ input, output })).toMatchObject({
      query: [{ role: "system" }, { role: "user" }],
      toolCalls: [{ name: "sql", arguments: "select 1", result: "1" }],
      answer: SAID,
      damage: undefined,
    });
  });
});

describe("chunks", () => {
  test.each([
    [["Yes", ",", " ", "it le", "ft."]],
    [["周", "一到", "。"]],
    [["44", "71"]],
    [["It left our northern depot on Mon", "day morning and should rea", "ch you by the weekend."]],
  ])("are joined: %j", (chunks) => {
    for (const output of [[blocks("assistant", ...chunks)], chunks.map((chunk) => text("assistant", chunk))]) {
      expect(read({ output })).toMatchObject({ answer: chunks.join(""), obstacle: "not_parts_form" });
    }
  });

  test("but paragraphs stay apart", () => {
    const output = [blocks("assistant", "It left.", "Anything else?")];
    expect(read({ output })).toMatchObject({ answer: "It left.\nAnything else?", obstacle: undefined });
  });
});

describe("a placeholder", () => {
  test.each([
    "<not serializable>",
    "<non-serializable: Parcel>",
    "non-serializable result",
    "[Scrubbed due to 'session']",
    "__REDACTED__",
    "<elided>",
    "<replaced>",
    "REDACTED",
    "redacted-by-litellm",
    "<shop.Parcel object at 0x7f3a2c1b9d50>",
    "<async_generator object Agent.run at 0x7f3a2c1b9d50>",
  ])("is no content: %s", (hidden) => {
    const output = [call("c1", "track", hidden), result("c1", hidden), ANSWER];
    for (const one of [read({ output }), read({}, toolSpan({ args: hidden, gave: hidden }))]) {
      expect(one).toMatchObject({ answer: SAID, toolCalls: [{ arguments: null }], obstacle: expect.any(String) });
      expect(JSON.stringify(one)).not.toContain(hidden);
    }
    expect(read({ input: [QUESTION, ANSWER, text("user", hidden)] }).withheld).toBe("redacted");
    const history = { "pydantic_ai.all_messages": [QUESTION, text("assistant", hidden)] };
    expect(assemble([agentSpan({ attributes: history })], SUPPORT).withheld).toBe("redacted");
    expect(read({ output: hidden }).withheld).toBe("redacted");
    expect(read({ input: [text("system", hidden), QUESTION] }).query).toHaveLength(1);
  });

  test("gives way to the tool's span, and is content within other text", () => {
    const output = [TRACKING[0], result("c1", "[redacted]"), text("assistant", "[redacted] has it.")];
    expect(read({ output }, toolSpan({ gave: "left" }))).toMatchObject({
      answer: "[redacted] has it.",
      toolCalls: [{ result: "left" }],
    });
  });
});

test("the request is not what a framework says in the user's name", () => {
  const context = blocks("user", "For context:", "[triage] said: Ask the depot.");
  const retry = [
    text("assistant", "Soon"),
    text("user", "Validation feedback:\nNo date.\n\nFix the errors and try again."),
  ];
  const interaction = read({ input: [QUESTION, context, ...retry] });
  expect(interaction).toMatchObject({ userText: ASKED, answer: SAID, obstacle: expect.any(String) });
  const notice = text("user", "Transferred to depot");
  const feedback = text("user", "Your previous response failed the application's validation (automated):\nNo date.");
  expect(read({ input: [QUESTION, notice, feedback] }).userText).toBe(ASKED);
  expect(interaction.query.at(-1).parts[0].text).toBe("For context: [triage] said: Ask the depot.");
  expect(read({ input: [QUESTION, ANSWER, text("user", "For context: I moved.")] }).userText).toBe(
    "For context: I moved.",
  );
});

test.each([
  [["Transferred to depot, adopt the persona immediately."]],
  [["User did not respond. Continue assisting autonomously."]],
  [["Continue processing previous requests as instructed. Exit or provide a summary if no more outputs are needed."]],
  [["For context:"]],
  [["Artifact label.pdf is:", { file_data: {} }]],
  [["```tool_output\n7\n```"]],
  [["This is file 1c8566:", { type: "binary", media_type: "image/png" }]],
])("the request is not the notice %j", (parts) => {
  const interaction = read({ input: [QUESTION, ...TRACKING, blocks("user", ...parts)] });
  expect(interaction).toMatchObject({ userText: ASKED, toolCalls: [{ name: "track" }] });
});

test("reminders beside a tool result are no request, unless the user wrote between them", () => {
  const reminder = "<system-reminder>\nThe list of tasks is empty.\n</system-reminder>\n";
  const withLast = (last) => read({ input: [QUESTION, ...TRACKING, text("user", last)] });
  expect(withLast(reminder + reminder)).toMatchObject({ userText: ASKED, toolCalls: [{ name: "track" }] });
  expect(withLast(`${reminder}Cancel it.${reminder}`).userText).toContain("Cancel it.");
});

describe("Google ADK's tool spans", () => {
  test("include one for parallel calls together, which is no call", () => {
    const merged = toolSpan({ n: 8, id: "event", tool: "(merged tools)", args: "N/A" });
    expect(read({}, toolSpan({ gave: "left" }), merged).toolCalls).toMatchObject([{ name: "track" }]);
  });

  test("hold empty objects where content capture is off", () => {
    const attributes = { "gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}" };
    const span = toolSpan({ attributes: { ...attributes, "gen_ai.tool.call.arguments": undefined } });
    expect(read({}, span).toolCalls).toEqual([{ name: "track", arguments: null, outcome: "succeeded" }]);
  });
});

describe("a span past the SDK's limit of attributes", () => {
  const flattened = (from, to) => {
    const attributes = { "gen_ai.completion.0.content": SAID };
    for (let i = from; i < to; i++) {
      attributes[`gen_ai.prompt.${i}.role`] = i % 2 ? "assistant" : "user";
      attributes[`gen_ai.prompt.${i}.content`] = `Message ${i}`;
    }
    return chatSpan({ attributes });
  };
  const dropping = (span) => readSpanObject({ ...otlpSpan(span), droppedAttributesCount: 2 }).span;
  const fromRows = (span) => spansFromRows(resourceRows([span])).spans[0];
  const reason = (span) => brokenReason(assemble([agentSpan(), span], SUPPORT));

  test("is truncated where messages may be among those dropped", () => {
    const spans = [dropping(flattened(0, 3)), fromRows(flattened(0, 63)), fromRows(flattened(9, 69))];
    expect(spans.map(reason)).toEqual(["truncated", "truncated", "truncated"]);
  });

  test("is read if its messages are whole", () => {
    const spans = [dropping(chatSpan({ input: [QUESTION], output: [ANSWER] })), fromRows(flattened(0, 61))];
    expect(spans.map(reason)).toEqual([undefined, undefined]);
  });
});
