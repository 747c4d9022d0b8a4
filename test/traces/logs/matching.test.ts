import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { matchesAgent } from "../../../src/traces/match.ts";
import { genAiSpansKql } from "../../../src/traces/sources/logs/kql.ts";
import { spansFromRows } from "../../../src/traces/sources/rows.ts";
import { INGESTED_AT, runKusto } from "../../stand-ins/kusto/run-kusto.ts";
import { SCHEMAS } from "../../stand-ins/kusto/schemas.ts";
import { traceId } from "../../support/builders.ts";
import { aChild, anAgentSpan, startLogsSource, TEN, WINDOW } from "./support.ts";

function matchedByKql(match, rows) {
  const tables = {
    requests: { schema: SCHEMAS.requests, rows: [] },
    dependencies: { schema: SCHEMAS.dependencies, rows: rows.map((row) => ({ ...row, [INGESTED_AT]: TEN })) },
  };
  return runKusto(`${genAiSpansKql(match, WINDOW.from)} | where matched | project id`, tables).rows.map(
    (row) => row.id,
  );
}

const aRow = (i, name, customDimensions) => ({ timestamp: TEN, operation_Id: "t", id: `${i}`, name, customDimensions });
const toSpan = (row) => spansFromRows([{ ...row, timestamp: new Date(row.timestamp) }]).spans[0];

describe("the matching rule in KQL", () => {
  const optional = (...values) => fc.constantFrom(undefined, ...values);
  const bags = fc.record({
    "gen_ai.operation.name": optional("invoke_agent", "invoke_agent", "chat"),
    "gen_ai.agent.id": optional("support", "support:3", "support:30", "Support:3", "supporter:3"),
    "gen_ai.agent.name": optional("support", "Support", "billing"),
    "gen_ai.evaluation.name": optional(undefined, undefined, undefined, "violence"),
    "gen_ai.evaluator.name": optional(undefined, undefined, undefined, "violence"),
    env: optional("prod", "production"),
  });
  const labels = ["support", "support:3", "support(support:3)", "supporter", "Support", "billing"];
  const names = fc.constantFrom("support run", "support.agent", ...labels.map((label) => `invoke_agent ${label}`));
  const spans = fc.sample(fc.tuple(names, bags), { seed: 1, numRuns: 3000 });
  const matches = [
    {},
    { name: "support" },
    { id: "support:3" },
    { name: "support", id: "support:3", attributes: { env: "prod" } },
  ];

  it.each(matches)("finds the spans that the rule for files finds, for %j", (match) => {
    const rows = spans.map(([name, bag], i) => aRow(i, name, JSON.parse(JSON.stringify(bag))));
    const expected = rows.filter((row) => matchesAgent(toSpan(row), match)).map((row) => row.id);
    expect(expected.length).toBeGreaterThan(20);
    expect(matchedByKql(match, rows)).toEqual(expected);
  });

  it.each(matches)("finds invoke_agent spans whose attributes were cut, for %j", (match) => {
    const rows = spans
      .filter(([name, bag]) => name.startsWith("invoke_agent") && bag["gen_ai.operation.name"] !== "chat")
      .map(([name, bag], i) => aRow(i, name, JSON.stringify({ ...bag, big: "cut here" }).slice(0, -5)));
    const expected = rows.filter((row) => matchesAgent(toSpan(row), match)).map((row) => row.id);
    expect(expected.length).toBeGreaterThan(20);
    expect(matchedByKql(match, rows)).toEqual(expected);
  });

  const rarely = (...values) => optional(undefined, undefined, undefined, ...values);
  const otherBags = fc.oneof(
    fc.record({
      "openinference.span.kind": fc.constantFrom("AGENT", "CHAIN", "LLM", "TOOL"),
      "agent.name": rarely("support"),
      "graph.node.id": rarely("support"),
      metadata: optional('{"lc_agent_name": "support"}', '{"langgraph_node": "model"}', "cut {"),
      "llm.finish_reason": optional("stop", "tool_calls"),
    }),
    fc.record({
      "traceloop.span.kind": fc.constantFrom("workflow", "agent", "task", "tool"),
      "traceloop.entity.name": optional("support", "billing"),
    }),
    fc.record({
      "langfuse.observation.type": fc.constantFrom("agent", "chain", "span", "generation", "tool"),
      "langfuse.observation.metadata.langgraph_node": rarely('"agent"'),
      "langfuse.observation.output": optional('{"tool_calls": [{}]}', '{"tool_calls": null}'),
    }),
    fc.record({
      "mlflow.spanType": fc.constantFrom('"AGENT"', "AGENT", '"UNKNOWN"', '"CHAT_MODEL"', '"RETRIEVER"'),
      metadata: rarely('{"langgraph_node": "model"}'),
    }),
    fc.record({
      "ai.operationId": fc.constantFrom("ai.streamText", "ai.streamText.doStream", "ai.toolCall"),
      "ai.telemetry.functionId": optional("support"),
    }),
    fc.record({
      "gen_ai.operation.name": optional("chat", "embeddings"),
      "llm.request.type": rarely("chat"),
      "gen_ai.response.finish_reasons": optional("('stop',)", "('tool_calls',)"),
      "gen_ai.agent.name": rarely("support"),
      "gen_ai.evaluation.name": rarely("violence"),
    }),
  );
  const others = fc.tuple(fc.constantFrom("support", "model"), otherBags, optional("shop", "support"), optional("p"));

  it.each([{}, { name: "support" }, { name: "shop" }, { service: "shop" }, { attributes: { "service.name": "shop" } }])(
    "agrees with the rule for files on other conventions, for %j",
    (match) => {
      const rows = fc.sample(others, { seed: 1, numRuns: 1500 }).map(([name, bag, role, parent], i) => ({
        ...aRow(i, name, JSON.parse(JSON.stringify(bag))),
        cloud_RoleName: role,
        operation_ParentId: parent,
      }));
      const expected = rows.filter((row) => matchesAgent(toSpan(row), match)).map((row) => row.id);
      expect(expected.length).toBeGreaterThan(20);
      expect(matchedByKql(match, rows)).toEqual(expected);
    },
  );

  it("keeps names and attributes as text, whatever they hold", () => {
    const awkward = [
      'x" or true or "',
      "it's",
      "back\\",
      "a\nb\r\tc",
      "\u2028\u2029\u0085",
      "// ```",
      "__proto__",
      "客服🙂",
      "\0\b\f",
    ];
    for (const value of [...awkward, awkward.join("")]) {
      const bag = (name) => ({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, [value]: name });
      const rows = [aRow(1, "agent", bag(value)), aRow(2, "agent", bag("other"))];
      expect(matchedByKql({ name: value, attributes: { [value]: value } }, rows)).toEqual(["1"]);
    }
  });
});

describe("finding an agent through the Logs API", () => {
  it("finds a span in requests, one with no agent id and one whose id has no version", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans([
      anAgentSpan({ n: 1, kind: 2 }),
      anAgentSpan({ n: 2, attributes: { "gen_ai.agent.id": undefined } }),
      anAgentSpan({ n: 3, attributes: { "gen_ai.agent.id": "support", "gen_ai.agent.name": undefined } }),
      anAgentSpan({ n: 4, agent: "billing" }),
    ]);
    expect((await scan()).pool.map((one) => one.userText)).toEqual([1, 2, 3].map((n) => `Where is order ${n}?`));
  });

  it("never selects a judge's telemetry or its own", async () => {
    const { api, scan } = await startLogsSource();
    const about = { "gen_ai.agent.name": "support", "gen_ai.agent.id": "support:1" };
    api.addSpans([
      anAgentSpan({ n: 1, attributes: { "gen_ai.evaluator.name": "intent_resolution" } }),
      aChild({ n: 2, attributes: { "gen_ai.operation.name": "chat", ...about } }),
      aChild({ n: 3, name: "tick", kind: 2 }),
    ]);
    const result = {
      timestamp: TEN,
      operation_Id: traceId(4),
      name: "gen_ai.evaluation.result",
      customDimensions: about,
    };
    api.addRows("customEvents", [result]);
    expect(await scan()).toMatchObject({ found: 0, pool: [] });
  });

  it("lists the agents seen when a name is misspelt", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans([anAgentSpan(), anAgentSpan({ n: 2, agent: "billing" })]);
    const { found, notes } = await scan({ match: { name: "suport" } });
    expect(found).toBe(0);
    expect(notes).toEqual([expect.stringMatching(/"suport".*"billing" \(id "billing:1"\), "support"/)]);
    expect(api.requests).toHaveLength(2);
  });

  it("matches the resource attributes that rows hold, and says that the others are not there", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans([anAgentSpan()], { service: "shop" });
    expect(await scan({ match: { attributes: { "service.name": "shop" } } })).toMatchObject({ found: 1, notes: [] });
    const { notes } = await scan({
      match: { service: "depot", attributes: { "deployment.environment.name": "prod" } },
    });
    expect(notes).toEqual([
      expect.stringContaining('Their services: "shop"'),
      expect.stringMatching(/keeps only service.name.*deployment.environment.name, set it on the agent's span/),
    ]);
  });

  it("counts a model call and a tool span that came after their interaction was read", async () => {
    const { api, scan } = await startLogsSource();
    const earlier = { from: TEN - 3_600_000, to: TEN };
    api.addSpans([anAgentSpan({ start: earlier.from })]);
    api.addSpans(
      ["chat", "execute_tool"].map((one, i) => aChild({ id: `c${i}`, attributes: { "gen_ai.operation.name": one } })),
    );
    expect(await scan({ earlierReads: [{ ...earlier, readAt: TEN }] })).toMatchObject({ found: 0, lateSpans: 2 });
  });

  it("tells a window whose agent spans have vanished from one with no spans at all", async () => {
    const { api, scan } = await startLogsSource();
    expect((await scan()).notes).toEqual([expect.stringContaining("no spans at all")]);
    api.addSpans([aChild({ n: 1 }), aChild({ n: 2, kind: 2 })]);
    expect((await scan()).notes).toEqual([expect.stringContaining("2 spans but no invoke_agent span")]);
  });
});
