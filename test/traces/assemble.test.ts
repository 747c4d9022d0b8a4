import { describe, expect, test } from "vitest";
import { assembleRequests } from "../../src/traces/requests.ts";
import { assemble } from "./assemble.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { MAX_SPANS_PER_TRACE } from "../../src/traces/span.ts";
import { say } from "../support/builders.ts";
import {
  agentSpan,
  anEvent,
  ANSWER,
  answeredSpan,
  aSpan,
  call,
  chatSpan,
  QUESTION,
  result,
  SUPPORT,
  text,
  toolSpan,
  TRACK_TOOL,
  TRACKING,
} from "./spans.ts";

const read = (...spans) => assemble(spans, SUPPORT);
const readBrokenReason = (...spans) => brokenReason(read(...spans));
const ASKED = QUESTION.parts[0].content;
const SAID = ANSWER.parts[0].content;
const RULES = text("system", "Be brief.");

const STANDARD = {
  query: [say("system", "Be brief."), say("user", ASKED)],
  response: [
    { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "track", arguments: { parcel: 7 } }] },
    { role: "tool", parts: [{ type: "tool_result", id: "c1", result: "left Monday" }] },
    say("assistant", SAID),
  ],
  userText: ASKED,
  answer: SAID,
  toolCalls: [{ name: "track", arguments: { parcel: 7 }, result: "left Monday", outcome: "succeeded" }],
  failed: false,
  damage: undefined,
  withheld: undefined,
};

const withOutput = (...output) => [agentSpan({ input: [RULES, QUESTION], output })];
const underAgent = (...children) => [agentSpan(), ...children];
const OPENAI_CALL = { id: "c1", type: "function", function: { name: "track", arguments: '{"parcel":7}' } };
const [CALL, RESULT] = TRACKING;
const resultAs = (role, part) => ({ role, parts: [{ type: "tool_call_response", id: "c1", ...part }] });

describe("every format gives the same interaction", () => {
  test.each(
    Object.entries({
      "the convention": withOutput(...TRACKING, ANSWER),
      "a result under `result`": withOutput(CALL, resultAs("tool", { result: "left Monday" }), ANSWER),
      "a result under role user": withOutput(CALL, resultAs("user", { response: "left Monday" }), ANSWER),
      "a tool_result part": withOutput(CALL, resultAs("tool", { type: "tool_result", content: "left Monday" }), ANSWER),
      "a call id that is an array": withOutput(
        call(["run", "c1"], "track", { parcel: 7 }),
        result(["run", "c1"], "left Monday"),
        ANSWER,
      ),
      "arguments as text": withOutput(call("c1", "track", '{"parcel": 7}'), RESULT, ANSWER),
      "reasoning and unknown parts": withOutput(...TRACKING, {
        role: "assistant",
        parts: [{ type: "reasoning", content: "Hm." }, { type: "hologram" }, null, ...ANSWER.parts],
      }),
      "instructions apart": [
        answeredSpan({ output: [...TRACKING, ANSWER], attributes: { "gen_ai.system_instructions": RULES.parts } }),
      ],
      "instructions twice": [
        agentSpan({
          input: [RULES, QUESTION],
          output: [...TRACKING, ANSWER],
          attributes: { "gen_ai.system_instructions": "Be brief." },
        }),
      ],
      "a client's and a service's span": [
        ...withOutput(...TRACKING, ANSWER),
        { ...withOutput(...TRACKING, ANSWER)[0], spanId: "inner", parentId: agentSpan().spanId },
      ],
    }),
  )("%s, which Foundry can read", (_, spans) => {
    expect(read(...spans)).toMatchObject({ ...STANDARD, obstacle: undefined });
  });

  const firstChat = chatSpan({ input: [RULES, QUESTION], output: [CALL] });
  const lastChat = (input) => chatSpan({ n: 3, from: 50, to: 60, input, output: [ANSWER] });
  const adk = (n, contents, parts) =>
    aSpan({
      n,
      parent: 1,
      from: n,
      attributes: {
        "gcp.vertex.agent.llm_request": { config: { system_instruction: "Be brief." }, contents },
        "gcp.vertex.agent.llm_response": { content: { role: "model", parts } },
      },
    });
  const geminiAsk = { role: "user", parts: [{ text: ASKED }] };
  const geminiCall = { function_call: { id: "c1", name: "track", args: { parcel: 7 } } };
  const geminiResult = { function_response: { id: "c1", response: "left Monday" } };

  test.each(
    Object.entries({
      "chat children": underAgent(firstChat, lastChat([RULES, QUESTION, ...TRACKING])),
      "chat children that replay a call under another id": underAgent(
        firstChat,
        lastChat([RULES, QUESTION, call("fc_9", "track", { parcel: 7 }), RESULT]),
      ),
      "chat children that send only what is new": underAgent(firstChat, lastChat([RESULT])),
      "chat children whose parent is missing": underAgent(
        { ...firstChat, parentId: "gone" },
        { ...lastChat([RESULT]), parentId: "gone" },
      ),
      "a model call instrumented twice": underAgent(
        firstChat,
        { ...firstChat, spanId: "again", parentId: firstChat.spanId },
        lastChat([RESULT]),
      ),
      "a result only on the tool's span": [...withOutput(CALL, ANSWER), toolSpan({ gave: "left Monday" })],
      "a call only on the tool's span": [...withOutput(ANSWER), toolSpan({ gave: "left Monday" })],
      "a cut agent span with whole children": [
        agentSpan({ input: '[{"role":"sys', output: [ANSWER] }),
        firstChat,
        lastChat([RESULT]),
      ],
      "the details event": underAgent(
        chatSpan({
          events: [
            anEvent("gen_ai.client.inference.operation.details", 10, {
              "gen_ai.input.messages": [RULES, QUESTION, ...TRACKING],
              "gen_ai.output.messages": [ANSWER],
            }),
          ],
        }),
      ),
      "message events": underAgent(
        chatSpan({
          events: [
            anEvent("gen_ai.system.message", 10, { content: "Be brief." }),
            anEvent("gen_ai.user.message", 10, { "gen_ai.event.content": JSON.stringify({ content: ASKED }) }),
            anEvent("gen_ai.assistant.message", 10, { tool_calls: JSON.stringify([OPENAI_CALL]) }),
            anEvent("gen_ai.tool.message", 10, { id: "c1", content: "left Monday" }),
            anEvent("gen_ai.choice", 20, { "gen_ai.event.content": JSON.stringify({ message: { content: SAID } }) }),
          ],
        }),
      ),
      "flattened attributes": underAgent(
        chatSpan({
          attributes: {
            "gen_ai.prompt.10.role": "tool",
            "gen_ai.prompt.10.tool_call_id": "c1",
            "gen_ai.prompt.10.content": "left Monday",
            "gen_ai.prompt.0.role": "system",
            "gen_ai.prompt.0.content": "Be brief.",
            "gen_ai.prompt.1.role": "user",
            "gen_ai.prompt.1.content": ASKED,
            "gen_ai.prompt.2.role": "assistant",
            "gen_ai.prompt.2.tool_calls.0.id": "c1",
            "gen_ai.prompt.2.tool_calls.0.name": "track",
            "gen_ai.prompt.2.tool_calls.0.arguments": '{"parcel":7}',
            "gen_ai.completion.0.content": SAID,
          },
        }),
      ),
      "Google ADK": underAgent(
        adk(2, [geminiAsk], [geminiCall]),
        adk(
          3,
          [geminiAsk, { role: "model", parts: [geminiCall] }, { role: "user", parts: [geminiResult] }],
          [{ text: "Hm.", thought: true }, { text: SAID }],
        ),
      ),
      "Pydantic AI": [
        agentSpan({
          attributes: { "pydantic_ai.all_messages": [RULES, QUESTION, ...TRACKING, ANSWER], final_result: SAID },
        }),
      ],
      "Semantic Kernel": [
        agentSpan({
          attributes: {
            "gen_ai.agent.invocation_input": [RULES, QUESTION],
            "gen_ai.agent.invocation_output": [...TRACKING, ANSWER],
          },
        }),
      ],
      "a host around the agent that does the work": underAgent(
        agentSpan({ agent: "worker", n: 2, parent: 1, input: [RULES, QUESTION], output: [...TRACKING, ANSWER] }),
      ),
    }),
  )("%s, which must go inline", (_, spans) => {
    expect(read(...spans)).toMatchObject({ ...STANDARD, obstacle: "content_not_on_agent_span" });
  });

  test("{role, content} messages, which Foundry rejects", () => {
    const input = [
      { role: "developer", content: "Be brief." },
      { role: "user", content: [{ type: "text", text: ASKED }] },
    ];
    const output = [
      { role: "assistant", content: null, tool_calls: [OPENAI_CALL] },
      { role: "tool", tool_call_id: "c1", content: "left Monday" },
      { role: "assistant", content: SAID },
    ];
    expect(read(agentSpan({ input, output }))).toMatchObject({ ...STANDARD, obstacle: "not_parts_form" });
  });

  test("one message that holds the answer, the calls and the results", () => {
    const parts = [ANSWER, ...TRACKING].flatMap((message) => message.parts);
    expect(read(...withOutput({ role: "assistant", parts }))).toMatchObject(STANDARD);
  });

  test("an output that repeats the whole state", () => {
    expect(read(...withOutput(QUESTION, ...TRACKING, ANSWER))).toMatchObject({
      ...STANDARD,
      obstacle: expect.any(String),
    });
  });

  test("a run that each tool approval splits", () => {
    const approval = { role: "user", parts: [{ type: "mcp_approval_response", approve: true }] };
    const spans = underAgent(
      agentSpan({ n: 2, parent: 1, from: 10, to: 20, input: [RULES, QUESTION], output: [CALL] }),
      agentSpan({ n: 3, parent: 1, from: 25, to: 60, input: [approval], output: [ANSWER] }),
      toolSpan({ parent: 3, gave: "left Monday" }),
    );
    expect(read(...spans)).toMatchObject({ ...STANDARD, spanIds: spans.slice(0, 3).map(({ spanId }) => spanId) });
  });
});

describe("the turn", () => {
  test("user text is the last user message, and earlier turns stay in the query", () => {
    const input = [text("user", "Hello"), ...TRACKING, text("assistant", "Hi"), QUESTION, RULES];
    const interaction = read(answeredSpan({ input }));
    expect(interaction).toMatchObject({
      userText: ASKED,
      toolCalls: [],
      response: [say("assistant", SAID)],
      obstacle: "earlier_turns",
    });
    expect(interaction.query.map(({ role }) => role)).toEqual([
      "user",
      "assistant",
      "tool",
      "assistant",
      "user",
      "system",
    ]);
  });

  test("of two requests in one trace, the second has none of the first one's tools", () => {
    const spans = [
      answeredSpan({ input: [text("user", "Hello")], to: 50 }),
      toolSpan({}),
      answeredSpan({ n: 2, from: 100 }),
    ];
    expect(assembleRequests(spans, SUPPORT).map(({ interaction }) => interaction)).toMatchObject([
      { userText: "Hello", toolCalls: [{ name: "track" }] },
      { userText: ASKED, answer: SAID, toolCalls: [], obstacle: "shared_trace" },
    ]);
  });

  test("media become placeholders", () => {
    const parts = [
      { type: "blob", modality: "image", content: "AAAA" },
      { type: "uri", mime_type: "audio/wav", uri: "x" },
    ];
    expect(read(answeredSpan({ input: [{ role: "user", parts }] })).userText).toBe("[image]\n[audio]");
  });

  test("a call that is repeated is kept each time", () => {
    const output = [1, 2, 3].flatMap(() => TRACKING);
    expect(read(answeredSpan({ output: [...output, ANSWER] })).toolCalls).toHaveLength(3);
  });

  test("a sub-agent keeps its own spans", () => {
    const spans = [
      answeredSpan(),
      toolSpan({ tool: "ask_depot", gave: "Monday", to: 500 }),
      agentSpan({ agent: "depot", n: 3, parent: 9, from: 31, to: 400 }),
      chatSpan({ n: 4, parent: 3, input: [text("user", "Parcel 7?")], output: [text("assistant", "Monday")] }),
      toolSpan({ n: 5, parent: 3, tool: "scan_shelf", gave: "empty" }),
    ];
    expect(read(...spans)).toMatchObject({ userText: ASKED, toolCalls: [{ name: "ask_depot" }] });
    expect(assemble(spans, { name: "depot" })).toMatchObject({
      userText: "Parcel 7?",
      answer: "Monday",
      toolCalls: [{ name: "scan_shelf" }],
    });
  });

  test("another agent in the trace is a reason to judge inline", () => {
    expect(read(answeredSpan(), answeredSpan({ agent: "depot", n: 2 })).obstacle).toBe("other_agents");
  });

  test("the version, the conversation and the last response reach the interaction", () => {
    const chat = (n) =>
      chatSpan({
        n,
        from: n,
        to: n + 1,
        attributes: { "gen_ai.response.id": `resp_${n}`, "gen_ai.conversation.id": "conv" },
      });
    const agent = answeredSpan({ itemCount: 5, attributes: { "gen_ai.agent.id": "support:3" } });
    expect(read(chat(3), agent, chat(2))).toMatchObject({
      agentName: "support",
      agentId: "support:3",
      version: "3",
      conversationId: "conv",
      responseId: "resp_3",
      itemCount: 5,
    });
  });

  test.each([[TRACK_TOOL], [{ type: "function", function: TRACK_TOOL }], [{ function_declarations: [TRACK_TOOL] }]])(
    "tool definitions are read flat or nested (%#)",
    (tool) => {
      expect(read(answeredSpan({ attributes: { "gen_ai.tool.definitions": [tool] } })).toolDefinitions).toEqual([
        TRACK_TOOL,
      ]);
    },
  );
});

describe("broken traces", () => {
  const cut = JSON.stringify([text("user", "parcel ".repeat(2000))]).slice(0, 8192);
  const handOff =
    "ResponseFunctionToolCall(arguments='{}', call_id='c1', name='transfer_to_depot', type='function_call')";
  const deep = `[{"role":"user","parts":${"[".repeat(50_000)}${"]".repeat(50_000)}}]`;

  test.each([
    ["no messages", "no_content", agentSpan()],
    [
      "redacted text",
      "no_content",
      agentSpan({ input: [text("user", "[redacted]")], output: [text("assistant", "[redacted]")] }),
    ],
    ["a misspelt redaction", "no_content", answeredSpan({ input: [text("user", "readacted")] })],
    ["a redacted answer", "no_content", answeredSpan({ output: [text("assistant", "[redacted]")] })],
    ["a pointer for an answer", "no_content", answeredSpan({ output: "[moved to AppGenAIContent]" })],
    ["only a system prompt", "no_content", answeredSpan({ input: [RULES] })],
    ["an output that was not recorded", "no_content", agentSpan({ input: [QUESTION] })],
    ["an empty output", "no_answer", agentSpan({ input: [QUESTION], output: [] })],
    ["a blank answer", "no_answer", answeredSpan({ output: [text("assistant", " \n")] })],
    [
      "an end on a tool result",
      "no_answer",
      answeredSpan({ output: [text("assistant", "Let me look."), ...TRACKING] }),
    ],
    ["a hand-off printed as text", "no_answer", answeredSpan({ output: [text("assistant", handOff)] })],
    ["a crash with no content", "agent_error", agentSpan({ failed: true })],
    ["a crash with cut content", "agent_error", agentSpan({ failed: true, input: cut })],
    ["an error type", "agent_error", answeredSpan({ attributes: { "error.type": "Timeout" } })],
    ["a cut request", "truncated", answeredSpan({ input: cut })],
    ["a cut answer", "truncated", answeredSpan({ output: cut })],
    [
      "cut flattened text",
      "truncated",
      agentSpan({ output: [ANSWER], attributes: { "gen_ai.prompt.0.content": "a".repeat(8192) } }),
    ],
    [
      "arguments that are not JSON",
      "malformed_tool_call",
      answeredSpan({ output: [call("c1", "track", '{"parcel":'), ANSWER] }),
    ],
    ["a call with no name", "malformed_tool_call", answeredSpan({ output: [call("c1", "", {})] })],
    ["more than a judge takes", "too_large", answeredSpan({ input: [text("user", "é".repeat(1_000_000))] })],
    ["bottomless nesting", "too_large", answeredSpan({ input: deep })],
  ])("%s is %s", (_, reason, span) => {
    expect(readBrokenReason(span)).toBe(reason);
  });

  test("a failed tool call in a conversation that went on is judged", () => {
    const interaction = read(answeredSpan(), toolSpan({ failed: true }));
    expect(brokenReason(interaction)).toBeUndefined();
    expect(interaction.toolCalls).toMatchObject([{ outcome: "failed" }]);
  });

  test("a tool that takes free text is not malformed", () => {
    expect(readBrokenReason(answeredSpan({ output: [call("c1", "shell", "ls -l"), ANSWER] }))).toBeUndefined();
  });

  test("a large image does not make a trace too large", () => {
    const parts = [{ type: "blob", modality: "image", content: "A".repeat(3_000_000) }];
    expect(readBrokenReason(answeredSpan({ input: [{ role: "user", parts }] }))).toBeUndefined();
  });

  test("a crash that a retry recovered from is judged, but one in any copy of the span is not", () => {
    expect(
      readBrokenReason(agentSpan({ input: [QUESTION], failed: true, to: 50 }), answeredSpan({ n: 2, from: 60 })),
    ).toBeUndefined();
    expect(readBrokenReason(answeredSpan(), answeredSpan({ failed: true }))).toBe("agent_error");
  });

  test("a crash of the service's span shows through the client's", () => {
    expect(readBrokenReason(agentSpan(), agentSpan({ n: 2, parent: 1, failed: true }))).toBe("agent_error");
  });
});

describe("odd shapes are harmless", () => {
  const chain = (length) =>
    Array.from({ length }, (_, i) => aSpan({ spanId: `s${i}`, parentId: i ? `s${i - 1}` : agentSpan().spanId }));

  test("a cycle of parents", () => {
    expect(read(agentSpan({ parent: 2 }), chatSpan({ input: [QUESTION], output: [ANSWER] })).answer).toBe(SAID);
    expect(read(answeredSpan({ parent: 1 })).answer).toBe(SAID);
  });

  test("a very deep chain of parents", () => {
    const chat = chatSpan({ input: [QUESTION], output: [ANSWER], parentId: "s19999" });
    expect(assemble([agentSpan(), ...chain(20_000), chat], SUPPORT).answer).toBe(SAID);
  });

  test("many copies of one span, each with an attribute of its own", () => {
    const copies = Array.from({ length: 30_000 }, (_, i) => answeredSpan({ attributes: { [`try ${i}`]: "1" } }));
    expect(assemble(copies, SUPPORT)).toEqual(read(answeredSpan()));
  });

  test("too many spans", () => {
    expect(assemble([answeredSpan(), ...chain(MAX_SPANS_PER_TRACE - 1)], SUPPORT).damage).toBeUndefined();
    expect(assemble([answeredSpan(), ...chain(MAX_SPANS_PER_TRACE)], SUPPORT).damage).toBe("too_large");
  });

  test("names that objects inherit", () => {
    const output = [call("__proto__", "constructor", '{"__proto__":{"polluted":1}}'), text("toString", SAID)];
    const { toolCalls, answer } = read(answeredSpan({ output }));
    expect([JSON.stringify(toolCalls[0].arguments), answer, {}.polluted]).toEqual([
      '{"__proto__":{"polluted":1}}',
      SAID,
      undefined,
    ]);
  });
});
