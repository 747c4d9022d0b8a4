import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { HOUR } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { agentSpans, anAgentSpan } from "../traces/logs/support.ts";

const withResponseIds = (count) =>
  Array.from({ length: count }, (_, i) =>
    anAgentSpan({ n: i + 1, attributes: { "gen_ai.response.id": `resp_${i + 1}` } }),
  );

describe("run on files", () => {
  test("judges every agent in them inline, once, and leaves latest/ alone", async () => {
    const cli = await cliWithServices({ spans: [...agentSpans(3), anAgentSpan({ n: 9, agent: "billing" })] });
    const first = await cli.spotcheck("run", "--traces", cli.traces, "--json");
    const judged = (agent, passed) => ({
      agent,
      kind: "adhoc",
      mode: "inline",
      evaluators: { intent_resolution: { passed } },
    });
    expect(first).toMatchObject({ code: 0, json: [judged("billing", 1), judged("support", 3)] });

    const again = await cli.spotcheck("run", "--traces", cli.traces, "--json");
    expect(again.json).toEqual(first.json);
    expect(again.stderr).toContain("finished earlier");
    expect(cli.foundry.runs).toHaveLength(2);
    expect([await cli.results.list("latest/"), await cli.state.list("cursors/")]).toEqual([[], []]);
  });

  test("shows a person the funnel, the scores and the worst items, with users' text as text", async () => {
    const spans = [...agentSpans(3), anAgentSpan({ n: 4, ask: "Wipe\u001b[2J the\nscreen" })];
    const cli = await cliWithServices({ spans, foundry: { verdict: (row) => row.traceId !== traceId(4) } });
    const { stdout } = await cli.spotcheck("run", "--traces", cli.traces);
    expect(stdout).toMatch(/found +4.*intent_resolution +3 +1 +0 +0 +75%.*Wipe the screen.*Report: .*index.html/s);
    expect(stdout).not.toContain("\u001b");
  });

  test("with no judge gives the sample and the checks and no score, and judges once there is one", async () => {
    const cli = await cliWithServices({ spans: agentSpans(3) });
    cli.env.AZURE_AI_PROJECT_ENDPOINT = "";
    const { code, json } = await cli.spotcheck("run", "--traces", cli.traces, "--json");
    expect([code, json[0].evaluators, json[0].checks.no_tool_loop.skipped]).toEqual([0, {}, 3]);
    expect(json[0].notes).toContainEqual(expect.stringContaining("No judge is configured"));

    cli.env.AZURE_AI_PROJECT_ENDPOINT = cli.foundry.endpoint;
    const judged = await cli.spotcheck("run", "--traces", cli.traces, "--json");
    expect(judged.json[0].evaluators.intent_resolution.passed).toBe(3);
  });

  test("leaves a long Retry-After to a later command, and keeps to it", async () => {
    const cli = await cliWithServices({ spans: agentSpans(2) });
    cli.foundry.inject({ on: "createRun", status: 429, headers: { "retry-after": "1800" } });
    const run = () => cli.spotcheck("run", "--traces", cli.traces);
    const told = { code: 1, stderr: expect.stringContaining("Repeat the command after 2026-12-01T11:50") };
    expect([await run(), await run(), cli.foundry.runs]).toMatchObject([told, told, []]);
    cli.clock.at += HOUR;
    expect((await run()).code).toBe(0);
  });

  test("that scores nothing exits with 1, and is judged again only when asked", async () => {
    const cli = await cliWithServices({ spans: agentSpans(2), foundry: { verdict: () => "rejected" } });
    const run = async (...flags) => (await cli.spotcheck("run", "--traces", cli.traces, ...flags)).code;
    expect(await run()).toBe(1);
    cli.foundry.options.verdict = () => "passed";
    expect([await run(), await run("--retry-failed"), cli.foundry.runs.length]).toEqual([1, 0, 2]);
  });
});

describe("run on Application Insights", () => {
  test("takes the windows that are due, and then none", async () => {
    const cli = await cliWithServices({ spans: agentSpans(3) });
    cli.env.AGENT_ID = "support";
    expect((await cli.spotcheck("run", "--json")).json).toMatchObject([{ kind: "live", funnel: { found: 3 } }]);
    expect(await cli.spotcheck("run", "--json")).toMatchObject({ code: 0, json: [] });
    cli.clock.at += 2 * HOUR;
    expect(await cli.spotcheck("run", "--json")).toMatchObject({
      code: 0,
      json: [{ status: "empty" }, { status: "empty" }],
    });
  });

  test("keeps a window that a missing role holds up, and finishes it the next time", async () => {
    const cli = await cliWithServices({ spans: agentSpans(3), foundry: { missingRole: true } });
    cli.env.AGENT_ID = "support";
    expect(await cli.spotcheck("run")).toMatchObject({ code: 1, stderr: expect.stringContaining("Foundry User") });
    cli.foundry.options.missingRole = false;
    expect(await cli.spotcheck("run", "--json")).toMatchObject({ code: 0, json: [{ status: "completed" }] });
  });

  test.for([
    ["traces", "azure_ai_traces"],
    ["inline", "jsonl"],
    ["responses", "azure_ai_responses"],
    ["agent-filter", "azure_ai_traces"],
    ["smart-filter", "azure_ai_trace_data_source"],
  ])("--mode %s sends %s", async ([mode, type]) => {
    const cli = await cliWithServices({ spans: withResponseIds(2), foundry: { traces: [traceId(1), traceId(2)] } });
    cli.env.AGENT_ID = "support:1";
    const { json } = await cli.spotcheck("run", "--mode", mode, "--json");
    expect(json).toMatchObject([{ mode, kind: "adhoc", evaluators: { intent_resolution: { passed: 2 } } }]);
    expect(cli.foundry.runs.map((run) => run.data_source.type)).toEqual([type]);
  });
});

describe("a list of ids", () => {
  test.for([
    `${traceId(1)}\n${traceId(11)}\n${traceId(1)}`,
    `\uFEFFoperation_Id\r\n"${traceId(1)}"\r\n"${traceId(11).toUpperCase()}"\r\n\r\n`,
    JSON.stringify([traceId(1), traceId(11)], null, 2),
  ])("%j has exactly those traces judged, once, with no estimate", async (text) => {
    const cli = await cliWithServices({ spans: agentSpans(5) });
    cli.env.AGENT_ID = "support";
    const args = ["run", "--trace-ids", cli.file("ids.txt", text), "--json"];
    const { json } = await cli.spotcheck(...args);
    expect(json[0].evaluators.intent_resolution).toMatchObject({ passed: 2, passRate: null });
    cli.clock.at += 3 * HOUR;
    expect((await cli.spotcheck(...args)).json).toEqual(json);
    expect(cli.foundry.runs.map((run) => run.data_source.trace_ids)).toEqual([[traceId(1), traceId(11)]]);
  });

  test("of responses needs no agent, and goes in the request itself", async () => {
    const cli = await cliWithServices();
    const { json } = await cli.spotcheck("run", "--response-ids", cli.file("ids", "resp_a, resp_b"), "--json");
    expect((await cli.readItems(json[0])).map(({ responseId }) => responseId)).toEqual(["resp_a", "resp_b"]);
    expect(cli.foundry.runs[0].data_source.item_generation_params.source.type).toBe("file_content");
  });
});

test("sample gives the picks that run judges, and pays and stores nothing", async () => {
  const cli = await cliWithServices({ spans: agentSpans(30) });
  const flags = ["--traces", cli.traces, "--max-traces", "6", "--json"];
  const [sampled] = (await cli.spotcheck("sample", ...flags)).json;
  expect(sampled).toMatchObject({ status: "planned", funnel: { picked: { diverse: 1, random: 5 } } });
  expect([cli.foundry.requests, existsSync(cli.out)]).toEqual([[], false]);

  const items = await cli.readItems((await cli.spotcheck("run", ...flags)).json[0]);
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
  const cli = await cliWithServices({ spans: agentSpans(1) });
  const ended = await cli.spotcheck(...args.map((arg) => (arg === "TRACES" ? cli.traces : arg)));
  expect(ended).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
  expect([...cli.foundry.requests, ...cli.logs.requests]).toEqual([]);
});

test.for([
  "quality_grader",
  { name: "good", evaluator: "builtin.quality_grader" },
  { type: "azure_ai_evaluator", name: "good", evaluator_name: "builtin.quality_grader" },
])("%j, which Foundry has retired, is refused before any call", async (evaluator) => {
  const cli = await cliWithServices({ spans: agentSpans(2) });
  cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ evaluators: ["coherence", evaluator] });
  const { code, stderr } = await cli.spotcheck("run", "--traces", cli.traces);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/retired.*"judge": "chat"/)]);
  expect(cli.foundry.evals).toEqual([]);
});
