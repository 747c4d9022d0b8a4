import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { HOUR } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { agentSpans, anAgentSpan } from "../traces/logs/support.ts";
import { aDesk } from "./desk.ts";

const withResponseIds = (count) =>
  Array.from({ length: count }, (_, i) =>
    anAgentSpan({ n: i + 1, attributes: { "gen_ai.response.id": `resp_${i + 1}` } }),
  );

describe("run on files", () => {
  test("judges every agent in them inline, once, and leaves latest/ alone", async () => {
    const desk = await aDesk({ spans: [...agentSpans(3), anAgentSpan({ n: 9, agent: "billing" })] });
    const first = await desk.spotcheck("run", "--traces", desk.traces, "--json");
    const judged = (agent, passed) => ({
      agent,
      kind: "adhoc",
      mode: "inline",
      evaluators: { intent_resolution: { passed } },
    });
    expect(first).toMatchObject({ code: 0, json: [judged("billing", 1), judged("support", 3)] });

    const again = await desk.spotcheck("run", "--traces", desk.traces, "--json");
    expect(again.json).toEqual(first.json);
    expect(again.said).toContain("finished earlier");
    expect(desk.foundry.runs).toHaveLength(2);
    expect([await desk.results.list("latest/"), await desk.state.list("cursors/")]).toEqual([[], []]);
  });

  test("shows a person the funnel, the scores and the worst items, with users' text as text", async () => {
    const spans = [...agentSpans(3), anAgentSpan({ n: 4, ask: "Wipe\u001b[2J the\nscreen" })];
    const desk = await aDesk({ spans, foundry: { verdict: (row) => row.traceId !== traceId(4) } });
    const { printed } = await desk.spotcheck("run", "--traces", desk.traces);
    expect(printed).toMatch(/found +4.*intent_resolution +3 +1 +0 +0 +75%.*Wipe the screen.*Report: .*index.html/s);
    expect(printed).not.toContain("\u001b");
  });

  test("with no judge gives the sample and the checks and no score, and judges once there is one", async () => {
    const desk = await aDesk({ spans: agentSpans(3) });
    desk.env.AZURE_AI_PROJECT_ENDPOINT = "";
    const { code, json } = await desk.spotcheck("run", "--traces", desk.traces, "--json");
    expect([code, json[0].evaluators, json[0].checks.no_tool_loop.skipped]).toEqual([0, {}, 3]);
    expect(json[0].notes).toContainEqual(expect.stringContaining("No judge is configured"));

    desk.env.AZURE_AI_PROJECT_ENDPOINT = desk.foundry.endpoint;
    const judged = await desk.spotcheck("run", "--traces", desk.traces, "--json");
    expect(judged.json[0].evaluators.intent_resolution.passed).toBe(3);
  });

  test("leaves a long Retry-After to a later command, and keeps to it", async () => {
    const desk = await aDesk({ spans: agentSpans(2) });
    desk.foundry.inject({ on: "createRun", status: 429, headers: { "retry-after": "1800" } });
    const run = () => desk.spotcheck("run", "--traces", desk.traces);
    const told = { code: 1, said: expect.stringContaining("Repeat the command after 2026-12-01T11:50") };
    expect([await run(), await run(), desk.foundry.runs]).toMatchObject([told, told, []]);
    desk.clock.at += HOUR;
    expect((await run()).code).toBe(0);
  });

  test("that scores nothing exits with 1, and is judged again only when asked", async () => {
    const desk = await aDesk({ spans: agentSpans(2), foundry: { verdict: () => "rejected" } });
    const run = async (...flags) => (await desk.spotcheck("run", "--traces", desk.traces, ...flags)).code;
    expect(await run()).toBe(1);
    desk.foundry.options.verdict = () => "passed";
    expect([await run(), await run("--retry-failed"), desk.foundry.runs.length]).toEqual([1, 0, 2]);
  });
});

describe("run on Application Insights", () => {
  test("takes the windows that are due, and then none", async () => {
    const desk = await aDesk({ spans: agentSpans(3) });
    desk.env.AGENT_ID = "support";
    expect((await desk.spotcheck("run", "--json")).json).toMatchObject([{ kind: "live", funnel: { found: 3 } }]);
    expect(await desk.spotcheck("run", "--json")).toMatchObject({ code: 0, json: [] });
    desk.clock.at += 2 * HOUR;
    expect(await desk.spotcheck("run", "--json")).toMatchObject({
      code: 0,
      json: [{ status: "empty" }, { status: "empty" }],
    });
  });

  test("keeps a window that a missing role holds up, and finishes it the next time", async () => {
    const desk = await aDesk({ spans: agentSpans(3), foundry: { missingRole: true } });
    desk.env.AGENT_ID = "support";
    expect(await desk.spotcheck("run")).toMatchObject({ code: 1, said: expect.stringContaining("Foundry User") });
    desk.foundry.options.missingRole = false;
    expect(await desk.spotcheck("run", "--json")).toMatchObject({ code: 0, json: [{ status: "completed" }] });
  });

  test.for([
    ["traces", "azure_ai_traces"],
    ["inline", "jsonl"],
    ["responses", "azure_ai_responses"],
    ["agent-filter", "azure_ai_traces"],
    ["smart-filter", "azure_ai_trace_data_source_preview"],
  ])("--mode %s sends %s", async ([mode, type]) => {
    const desk = await aDesk({ spans: withResponseIds(2), foundry: { traces: [traceId(1), traceId(2)] } });
    desk.env.AGENT_ID = "support:1";
    const { json } = await desk.spotcheck("run", "--mode", mode, "--json");
    expect(json).toMatchObject([{ mode, kind: "adhoc", evaluators: { intent_resolution: { passed: 2 } } }]);
    expect(desk.foundry.runs.map((run) => run.data_source.type)).toEqual([type]);
  });
});

describe("a list of ids", () => {
  test.for([
    `${traceId(1)}\n${traceId(11)}\n${traceId(1)}`,
    `\uFEFFoperation_Id\r\n"${traceId(1)}"\r\n"${traceId(11).toUpperCase()}"\r\n\r\n`,
    JSON.stringify([traceId(1), traceId(11)], null, 2),
  ])("%j has exactly those traces judged, once, with no estimate", async (text) => {
    const desk = await aDesk({ spans: agentSpans(5) });
    desk.env.AGENT_ID = "support";
    const args = ["run", "--trace-ids", desk.file("ids.txt", text), "--json"];
    const { json } = await desk.spotcheck(...args);
    expect(json[0].evaluators.intent_resolution).toMatchObject({ passed: 2, passRate: null });
    desk.clock.at += 3 * HOUR;
    expect((await desk.spotcheck(...args)).json).toEqual(json);
    expect(desk.foundry.runs.map((run) => run.data_source.trace_ids)).toEqual([[traceId(1), traceId(11)]]);
  });

  test("of responses needs no agent, and goes in the request itself", async () => {
    const desk = await aDesk();
    const { json } = await desk.spotcheck("run", "--response-ids", desk.file("ids", "resp_a, resp_b"), "--json");
    expect((await desk.itemsOf(json[0])).map(({ responseId }) => responseId)).toEqual(["resp_a", "resp_b"]);
    expect(desk.foundry.runs[0].data_source.item_generation_params.source.type).toBe("file_content");
  });
});

test("sample gives the picks that run judges, and pays and stores nothing", async () => {
  const desk = await aDesk({ spans: agentSpans(30) });
  const flags = ["--traces", desk.traces, "--max-traces", "6", "--json"];
  const [sampled] = (await desk.spotcheck("sample", ...flags)).json;
  expect(sampled).toMatchObject({ status: "planned", funnel: { picked: { diverse: 3, random: 3 } } });
  expect([desk.foundry.requests, existsSync(desk.out)]).toEqual([[], false]);

  const items = await desk.itemsOf((await desk.spotcheck("run", ...flags)).json[0]);
  expect(items).toMatchObject(sampled.picks);
});

test.for([
  [["run"], /SPOTCHECK_AGENTS \(or AGENT_ID\) is not set/],
  [["run", "--max-traces", "many"], /--max-traces is "many". Allowed: a whole number/],
  [["run", "--traces", "absent.jsonl"], /absent.jsonl/],
  [["run", "--traces", "TRACES", "--mode", "smart-filter"], /Allowed with --traces/],
  [["run", "--trace-ids", "TRACES"], /line 1: .* is not a trace id/],
  [["sample", "--colour"], /unknown option/],
  [["backfill", "--from", "2026-02-30", "--to", "2026-03-05"], /Allowed: a date/],
  [["backfill", "--from", "2026-03-05", "--to", "2026-03-01"], /--from must be before --to/],
])("%j exits with 2 and says why, before any call", async ([args, message]) => {
  const desk = await aDesk({ spans: agentSpans(1) });
  const ended = await desk.spotcheck(...args.map((arg) => (arg === "TRACES" ? desk.traces : arg)));
  expect(ended).toMatchObject({ code: 2, printed: "", said: expect.stringMatching(message) });
  expect([...desk.foundry.requests, ...desk.logs.requests]).toEqual([]);
});
