import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { assemble } from "./assemble.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { openTraceFiles } from "../../src/traces/sources/files/file-source.ts";
import { readSpanObject } from "../../src/traces/sources/files/otlp.ts";
import { anAgentSpan, keyValues, scanSource, startLogsSource } from "./logs/support.ts";
import {
  agentSpan,
  anEvent,
  ANSWER,
  answeredSpan,
  aSpan,
  call,
  chatSpan,
  otlpSpan,
  QUESTION,
  result,
  SUPPORT,
  text,
  toolSpan,
} from "./spans.ts";

const SAID = ANSWER.parts[0].content;
const asked = (output, rest = {}) => agentSpan({ input: [QUESTION], output, ...rest });
const errorType = (type) => ({ failed: true, attributes: { "error.type": type } });
const REFUND = call("c1", "refund", { order: 8 });

/** The drop reason, or else the answer. */
function outcome(spans, rules = {}) {
  const interaction = assemble([spans].flat(), SUPPORT, rules);
  return brokenReason(interaction) ?? interaction.answer;
}

describe("an exception", () => {
  test.each([
    errorType("langgraph.errors.GraphInterrupt"),
    errorType("<class 'pydantic_ai.exceptions.ApprovalRequired'>"),
    errorType("GeneratorExit"),
    errorType("workflows.runtime.types.results.WaitingForEvent"),
    errorType("HumanFeedbackPending"),
    errorType("agno.exceptions.StopAgentRun"),
    { failed: true, exceptions: ["agent_framework._middleware.MiddlewareTermination"] },
    { failed: true, statusMessage: "CallDeferred: later" },
    { ...errorType("Exception"), statusMessage: "GraphInterrupt((Interrupt(value='Go ahead?'),))" },
    { exceptions: ["ValueError"] },
    { failed: true, statusMessage: "(Interrupt(value='Go ahead?', id='1'),)" },
  ])("that is control flow is no crash: %j", (error) => {
    expect(outcome(answeredSpan(error))).toBe(SAID);
  });

  test.each([
    errorType("KeyboardInterrupt"),
    errorType("Exception"),
    errorType("GraphInterruptFailure"),
    errorType("asyncio.CancelledError"),
    { ...errorType("GraphInterrupt"), exceptions: ["ValueError"] },
    { ...errorType("ValueError"), statusMessage: "GraphInterrupt" },
    { failed: true, statusMessage: "Could not store GraphInterrupt" },
  ])("is otherwise a crash: %j", (error) => {
    expect(outcome(answeredSpan(error))).toBe("agent_error");
  });

  test("that is harmless hides no crash inside it, and a closed stream excuses no missing answer", () => {
    const inner = agentSpan({ n: 2, parent: 1, from: 5, ...errorType("Timeout") });
    expect(outcome([asked([REFUND], errorType("GraphInterrupt")), inner])).toBe("agent_error");
    expect(outcome(asked([REFUND], errorType("GeneratorExit")))).toBe("no_answer");
  });

  test("is told from a crash in a file and in Log Analytics, with the user's own list", async () => {
    const spans = ["langgraph.errors.GraphInterrupt", "shop.NeedsManager", "ValueError"].map((type, i) =>
      anAgentSpan({
        n: i + 1,
        status: { code: 2 },
        events: [{ name: "exception", attributes: keyValues({ "exception.type": type }) }],
      }),
    );
    const { api, source } = await startLogsSource();
    api.addSpans(spans);
    const folder = mkdtempSync(join(tmpdir(), "spotcheck-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, "spans.json"), JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] }));
    for (const one of [source, await openTraceFiles([join(folder, "spans.json")])]) {
      const failures = async (rules) => (await scanSource(one, { rules })).pool.map(({ failed }) => failed);
      expect(await failures({})).toEqual([false, true, true]);
      expect(await failures({ harmlessErrors: ["NeedsManager"] })).toEqual([false, false, true]);
    }
  });
});

describe("a pause without text", () => {
  const request = { type: "mcp_approval_request", name: "refund", arguments: '{"order":8}' };
  const WAITING = chatSpan({ input: [QUESTION], output: [REFUND] });
  const AFTER_TRACKING = chatSpan({
    from: 50,
    to: 60,
    input: [QUESTION, call("c0", "track", {}), result("c0", "left")],
    output: [REFUND],
  });

  test("may follow tools that ran", () => {
    expect(outcome([agentSpan(), toolSpan({ id: "c0", gave: "left" }), AFTER_TRACKING])).toMatch(/^\[The run stops/);
  });

  test("still excuses the harmless errors of earlier tools", () => {
    const spans = [agentSpan(), toolSpan({ id: "c0", gave: "left", ...errorType("Slow") }), AFTER_TRACKING];
    const { toolCalls } = assemble(spans, SUPPORT, { harmlessErrors: ["Slow"] });
    expect(toolCalls.map((one) => one.outcome)).toEqual(["succeeded", "unknown"]);
  });

  test.each([
    ["a crash", [agentSpan({ failed: true }), WAITING, toolSpan({ tool: "refund", failed: true })], "agent_error"],
    [
      "a tool's exception",
      [agentSpan(), WAITING, toolSpan({ tool: "refund", failed: true, exceptions: ["KeyError"] })],
      "no_answer",
    ],
    [
      "a tool's exception that keeps the next from running",
      [
        agentSpan(),
        chatSpan({ input: [QUESTION], output: [call("c0", "track", {}), REFUND] }),
        toolSpan({ id: "c0", failed: true, exceptions: ["KeyError"] }),
      ],
      "no_answer",
    ],
    ["an exception that the app caught", [agentSpan({ exceptions: ["KeyError"] }), WAITING], "no_answer"],
    ["a stream that was closed", [agentSpan({ attributes: { "error.type": "GeneratorExit" } }), WAITING], "no_answer"],
    ["a stop after the tool ran", [agentSpan(), WAITING, toolSpan({ tool: "refund", gave: "done" })], "no_answer"],
    ["a loop with no tool spans that gives up", [agentSpan(), AFTER_TRACKING], "no_answer"],
    ["a failed model call", [agentSpan(), WAITING, chatSpan({ n: 3, from: 50, to: 60, failed: true })], "no_answer"],
  ])("is not seen in %s", (_, spans, reason) => expect(outcome(spans)).toBe(reason));

  test.each(
    Object.entries({
      "an interrupt": [asked([REFUND], errorType("GraphInterrupt"))],
      "an interrupt under the status OK": [
        asked([REFUND]),
        readSpanObject({
          ...otlpSpan(aSpan({ n: 2, parent: 1, from: 5 })),
          events: [{ name: "exception", attributes: keyValues({ "exception.type": "GraphInterrupt" }) }],
        }).span,
      ],
      "Strands' interrupt": [
        agentSpan({ events: [anEvent("gen_ai.choice", 9, { message: "", finish_reason: "interrupt" })] }),
        chatSpan({ input: [QUESTION], output: [REFUND] }),
      ],
      "a deferred tool": [asked([REFUND]), toolSpan({ tool: "refund", ...errorType("ApprovalRequired") })],
      "an approval request": [asked([{ role: "assistant", parts: [request] }])],
      "a stored chat's approval": [
        asked([
          {
            role: "assistant",
            parts: [{ type: "tool-refund", toolCallId: "c1", state: "approval-requested", input: { order: 8 } }],
          },
        ]),
      ],
      "a call that nothing answers": [agentSpan(), WAITING],
      "a tool span with no result": [agentSpan(), WAITING, toolSpan({ tool: "refund" })],
      "a tool span with an error of no type": [agentSpan(), WAITING, toolSpan({ tool: "refund", failed: true })],
      "ADK's confirmation": [asked([REFUND, call("c2", "adk_request_confirmation", {})])],
    }),
  )("is judged, with the call that waits: %s", (_, spans) => {
    expect(outcome(spans)).toMatch(/^\[The run stops here on purpose/);
    const { response, toolCalls, obstacle } = assemble(spans, SUPPORT);
    expect(response[0].parts[0]).toMatchObject({ name: "refund", arguments: { order: 8 } });
    expect([obstacle, toolCalls.filter((one) => one.outcome !== "unknown")]).toEqual([expect.any(String), []]);
  });
});

describe("an output tool", () => {
  const output = (name, reply) => [call("o1", name, { due: "Monday" }), ...(reply ? [result("o1", reply)] : [])];

  test.each([
    ["final_result_Parcel", undefined, {}],
    ["set_model_response", "Response set successfully.", {}],
    ["Parcel", "Returning structured response: due='Monday'", {}],
    ["Parcel", [{ text: "Successfully validated Parcel structured output" }], {}],
    ["StructuredOutput", "Structured output provided successfully", {}],
    ["reply", undefined, { outputTools: ["reply"] }],
  ])("gives its arguments as the answer: %s", (name, reply, rules) => {
    expect(outcome(asked(output(name, reply)), rules)).toBe('{"due":"Monday"}');
  });

  test("gives its result if the user says so", () => {
    expect(outcome(asked(output("track", "Monday")), { returnDirectTools: ["track"] })).toBe("Monday");
  });

  test("gives no answer if it was rejected, was not the last step, or the run crashed", () => {
    expect(outcome(asked(output("final_result", "Bad date.\n\nFix the errors and try again.")))).toBe("no_answer");
    expect(outcome(asked([...output("final_result", "ok"), REFUND]))).toBe("no_answer");
    expect(outcome(asked(output("final_result"), { failed: true }))).toBe("agent_error");
  });

  test("answers for a retry that recovered from a crash", () => {
    const spans = [asked(undefined, { failed: true, to: 50 }), asked(output("final_result"), { n: 2, from: 60 })];
    expect(outcome(spans)).toBe('{"due":"Monday"}');
  });
});

describe("a hand-off", () => {
  const handTo = (name) => [call("h1", `transfer_to_${name}`, {})];
  const router = asked(handTo("depot"), { to: 50 });
  const receiver = (rest) => answeredSpan({ agent: "depot", n: 2, from: 60, ...rest });

  test("is judged by the answer that the user got, through any agents in between", () => {
    const bystander = answeredSpan({ agent: "audit", n: 4, from: 55, output: [text("assistant", "Logged.")] });
    expect(outcome([router, bystander, receiver()])).toBe(SAID);
    expect(outcome([router, receiver({ output: handTo("yard") }), receiver({ agent: "yard", n: 3, from: 99 })])).toBe(
      SAID,
    );
  });

  test("is known by its span where the tool has a name of the user's", () => {
    const attributes = { "gen_ai.operation.name": "agent_handoff", "gen_ai.handoff.to_agent": "depot" };
    expect(outcome([asked([REFUND]), aSpan({ n: 5, parent: 1, from: 9, attributes }), receiver()])).toBe(SAID);
  });

  test("gives no answer if the receiver crashed, and no blame if its answer cannot be read", () => {
    expect(outcome([router, receiver({ failed: true })])).toBe("no_answer");
    expect(outcome([router, receiver({ output: '[{"role":"assis' })])).toBe("truncated");
    expect(outcome([router, agentSpan({ agent: "depot", n: 2, from: 60 })])).toBe("no_content");
  });
});

describe("a span of another convention", () => {
  const named = (attributes) => aSpan({ attributes: { "gen_ai.agent.name": "support", ...attributes } });
  const chain = (output) =>
    named({ "openinference.span.kind": "CHAIN", "input.value": "When?", "output.value": output });

  test("answers with what it returned, if it made no model call", () => {
    expect(outcome(chain({ due: "Monday" }))).toBe('{"due":"Monday"}');
    expect(outcome(chain({ type: "ai", data: { content: SAID } }))).toBe(SAID);
    expect(outcome(chain({}))).toBe("no_answer");
  });

  test("answers with the provider's response of its model call", () => {
    const attributes = { "openinference.span.kind": "LLM", "output.value": { choices: [{ message: ANSWER }] } };
    expect(outcome([chain(undefined), aSpan({ n: 2, parent: 1, attributes })])).toBe(SAID);
  });

  test("does not take a method's object for the request", () => {
    const input = { args: ["<shop.Bot object at 0x7f3a2c1b9d50>", "When?"] };
    const span = named({ "traceloop.span.kind": "agent", "traceloop.entity.input": input });
    expect(assemble([span], SUPPORT).userText).toBe("When?");
  });

  test("has crashed if Vercel's stream ended in an error", () => {
    const stream = { "ai.operationId": "ai.streamText", "ai.prompt": { prompt: "When?" }, "ai.response.text": "On Mo" };
    expect(outcome(named({ ...stream, "ai.response.finishReason": "error" }))).toBe("agent_error");
  });
});
