// Every capture must give the conversation of scenario.json, from OTLP and from the exporter's rows alike.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { brokenReason } from "../../src/traces/broken.ts";
import { parseJsonOrPython } from "../../src/traces/formats/python.ts";
import { openTraceFiles } from "../../src/traces/sources/files/file-source.ts";
import { HOUR } from "../../src/util/time.ts";
import { scanSource, startLogsSource } from "../traces/logs/support.ts";

const FOLDER = join(import.meta.dirname, "captures");
const SCENARIO = JSON.parse(readFileSync(join(import.meta.dirname, "scenario.json"), "utf8"));
const SUB_AGENT = SCENARIO.turns[1].steps[1];
const CAPTURES = readdirSync(FOLDER).flatMap((file) => /^(.*)\.otlp\.jsonl$/.exec(file)?.[1] ?? []);
const MAIN_CAPTURES = CAPTURES.filter((capture) => !/(handoff|retrieval|pause)$/.test(capture));

/** What a capture does not record. README.md gives the reasons. */
const LACKS = {
  instructions: ["openai-agents", "openai-agents-handoff"],
  history: ["agent-framework-responses", "crewai"],
  earlierCalls: ["openai-agents"],
  streamedTokens: ["openai-agents-chat"],
  conversationId: [
    "agent-framework",
    "openai-agents",
    "openai-agents-chat",
    "semantic-kernel",
    "openai-client-bare",
    "langgraph-mlflow",
  ],
  agentNames: [
    "openai-client",
    "openai-client-events",
    "openai-client-bare",
    "crewai",
    "llama-index",
    "langgraph-langfuse",
  ],
  subAgent: ["langgraph-openllmetry"],
  subAgentSpan: ["openai-client", "openai-client-events"],
};

const SOURCES = {
  async OTLP(capture) {
    const source = await openTraceFiles([join(FOLDER, `${capture}.otlp.jsonl`)]);
    onTestFinished(() => source.close());
    return { source, window: source.window };
  },
  async "Log Analytics"(capture) {
    const { api, source } = await startLogsSource();
    const lines = readFileSync(join(FOLDER, `${capture}.rows.jsonl`), "utf8");
    const rows = lines.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
    for (const { table, ...row } of rows) api.addRows(table, [row]);
    const from = Math.floor(rows[0].timestamp) - HOUR;
    return { source, window: { from, to: from + 2 * HOUR } };
  },
};

/** A result is kept as the model saw it: an object, JSON, or Python's print of one. ADK wraps text in `result`. */
function toValue(result) {
  const value = typeof result === "string" ? (parseJsonOrPython(result) ?? result.trim()) : result;
  return value?.result ?? value;
}

/** Lists messages as lines. Semantic Kernel prefixes tool names, and ADK renames the sub-agent's parameter. */
const transcribe = (messages) =>
  messages.flatMap(({ role, parts }) =>
    parts.map((part) => {
      if (part.type === "text") return { [role]: part.text.trim() };
      if (part.type === "tool_result") return { result: toValue(part.result) };
      const { request, ...rest } = part.arguments;
      return { call: part.name.replace(/^shop-/, ""), arguments: request ? { input: request } : rest };
    }),
  );

/** Each framework words the failed tool's result itself. */
const expectedSteps = (steps) =>
  steps.flatMap(({ tool, arguments: args, result, answer }) =>
    tool ? [{ call: tool, arguments: args }, { result: result ?? expect.anything() }] : [{ assistant: answer }],
  );

describe.each(Object.keys(SOURCES))("from %s", (from) => {
  async function open(capture) {
    const { source, window } = await SOURCES[from](capture);
    return async (name, rules) =>
      (await scanSource(source, { match: { name }, rules, window: { ...window, to: window.to + HOUR } })).pool.sort(
        (a, b) => a.startedAt - b.startedAt,
      );
  }

  test.each(MAIN_CAPTURES)("%s gives the scenario", async (capture) => {
    const lacks = (what) => LACKS[what].includes(capture);
    const read = await open(capture);
    const turns = await read(lacks("agentNames") ? SCENARIO.service : "support");
    // With no span around a request, the sub-agent's model call cannot be told from a request of its own.
    if (capture === "openai-client-bare")
      expect(turns.splice(2, 1)).toMatchObject([{ userText: SUB_AGENT.arguments.input }]);
    expect(turns.map(brokenReason)).toEqual([undefined, undefined, "agent_error"]);
    expect(turns.map(({ userText }) => userText)).toEqual(SCENARIO.turns.map(({ user }) => user));

    // ADK adds sentences of its own to the instructions.
    const instructions = lacks("instructions")
      ? []
      : [{ system: expect.stringContaining(SCENARIO.agent.instructions) }];
    const [first, second] = SCENARIO.turns;
    const earlier = expectedSteps(first.steps.slice(lacks("earlierCalls") ? -1 : 0));
    const history = lacks("history") ? [] : [{ user: first.user }, ...earlier];
    expect(turns.slice(0, 2).map(({ query, response }) => [transcribe(query), transcribe(response)])).toEqual([
      [[...instructions, { user: first.user }], expectedSteps(first.steps)],
      [[...instructions, ...history, { user: second.user }], expectedSteps(second.steps)],
    ]);
    expect(turns[1].toolCalls.map(({ outcome }) => outcome)).toEqual(["failed", "succeeded"]);

    expect(turns[1].dimensions).toMatchObject({
      model: expect.stringMatching(SCENARIO.model),
      tool: [expect.any(String), expect.any(String)],
    });

    const addUp = (steps, side) => steps.reduce((sum, { usage }) => sum + usage[side], 0);
    const toUsage = ({ steps }) => ({ inputTokens: addUp(steps, 0), outputTokens: addUp(steps, 1) });
    expect(turns[0].usage).toEqual(toUsage(first));
    if (lacks("streamedTokens")) return expect(turns[1].usage).toBeUndefined();
    const [inputTokens, outputTokens] = SUB_AGENT.subAgentUsage;
    const subAgentCalls = lacks("subAgentSpan") ? [{ usage: SUB_AGENT.subAgentUsage }] : [];
    expect(turns[1].usage).toEqual(toUsage({ steps: [...second.steps, ...subAgentCalls] }));
    if (lacks("agentNames") || lacks("subAgent")) return;
    expect((await read("policy")).map(({ usage }) => usage)).toEqual([{ inputTokens, outputTokens }]);
    const asked = (await read("policy")).map((one) => [brokenReason(one), one.userText, one.answer.trim()]);
    expect(asked).toEqual([[undefined, SUB_AGENT.arguments.input, SUB_AGENT.result]]);
  });

  test.each(MAIN_CAPTURES)("%s gives the whole conversation", async (capture) => {
    const read = await open(capture);
    const name = LACKS.agentNames.includes(capture) ? SCENARIO.service : "support";
    const conversations = await read(name, { unit: "conversation", idleMinutes: 15 });
    if (LACKS.conversationId.includes(capture))
      return expect(conversations.map(({ turns }) => turns.length)).toEqual((await read(name)).map(() => 1));
    expect(conversations.map(brokenReason)).toEqual(["agent_error"]);
    const [first, second, third] = SCENARIO.turns;
    expect(transcribe(conversations[0].query).filter((line) => !line.system)).toEqual([
      ...[first, second].flatMap(({ user, steps }) => [{ user }, ...expectedSteps(steps)]),
      { user: third.user },
    ]);
    expect(conversations[0].query.filter(({ role }) => role === "system")).toHaveLength(1);
  });

  test.each(CAPTURES.filter((capture) => capture.endsWith("retrieval")))(
    "%s gives the context, and not the title",
    async (capture) => {
      const read = await open(capture);
      const [{ user, documents, steps, title }] = SCENARIO.retrievalTurns;
      const turns = [...(await read("support")), ...(await read(SCENARIO.service))];
      expect(turns.map((one) => [brokenReason(one), one.userText, one.answer, one.toolCalls])).toEqual([
        [undefined, user, steps[0].answer, []],
      ]);
      const [{ context, query, usage }] = turns;
      for (const text of Object.values(documents)) expect(context.filter((one) => one.includes(text))).toHaveLength(1);
      expect(JSON.stringify([query, context])).not.toContain("title");
      expect(usage.inputTokens).toBe(steps[0].usage[0] + title.usage[0]);
    },
  );

  test.each(CAPTURES.filter((capture) => capture.endsWith("pause")))(
    "%s gives a pause, and no fault",
    async (capture) => {
      const read = await open(capture);
      const turns = await read("support");
      expect(turns.map((one) => [brokenReason(one), one.userText, one.answer])).toEqual([
        [undefined, SCENARIO.pauseTurns[0].user, expect.stringMatching(/^\[The run stops here on purpose/)],
      ]);
      expect(turns[0].toolCalls).toEqual([
        { name: "get_order", arguments: { order_id: "4471" }, outcome: expect.not.stringMatching("failed") },
      ]);
    },
  );

  test.each(CAPTURES.filter((capture) => capture.endsWith("handoff")))("%s gives the hand-off", async (capture) => {
    const read = await open(capture);
    const [{ user, steps }] = SCENARIO.handoffTurns;
    for (const name of ["support", "policy"]) {
      const turns = (await read(name)).map((one) => [brokenReason(one), one.userText, one.answer]);
      expect(turns).toEqual([[undefined, user, steps[1].answer]]);
    }
  });
});
