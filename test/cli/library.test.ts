import { expect, test, vi } from "vitest";
import { createSpotcheck, UsageError } from "../../src/index.ts";
import { openTraceFiles } from "../../src/traces/sources/files/file-source.ts";
import { HOUR } from "../../src/util/time.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { agentSpans, TEN } from "../traces/logs/support.ts";

async function withLibrary(options = {}) {
  const cli = await cliWithServices({ spans: agentSpans(8) });
  cli.env.AGENT_ID = "support";
  return { cli, spotcheck: createSpotcheck({ env: cli.env, out: cli.out, now: cli.now, ...options }) };
}

test("returns what --json prints, under the same run name, and prints nothing", async () => {
  const { cli, spotcheck } = await withLibrary();
  const writes = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, "write"));
  const onResult = vi.fn();
  const summaries = await spotcheck.run({ traces: [cli.traces], maxTraces: 4, seed: 7, mode: undefined }, { onResult });
  expect(writes.flatMap((write) => write.mock.calls)).toEqual([]);
  vi.restoreAllMocks();
  expect(onResult.mock.calls).toEqual([[{ summary: summaries[0], reused: false, scoredNothing: false }]]);
  expect(await spotcheck.items(summaries[0])).toHaveLength(4);

  const again = await cli.spotcheck("run", "--traces", cli.traces, "--max-traces", "4", "--seed", "7", "--json");
  expect([again.json, cli.foundry.runs.length]).toEqual([summaries, 1]);
  expect([await spotcheck.gate({ floor: 0.1, maxAge: 2 })]).toEqual(
    (await cli.spotcheck("gate", "--floor", "0.1", "--json")).json,
  );
});

test.for([new Date(TEN), TEN, "2026-12-01T11:00+01:00"])("takes the time %j", async (from) => {
  const onNote = vi.fn();
  const { spotcheck } = await withLibrary({ onNote });
  expect(await spotcheck.backfill({ from, to: TEN + HOUR, dryRun: true })).toEqual([]);
  expect(onNote.mock.calls).toEqual([
    [
      {
        code: "backfill_planned",
        agent: "support",
        message: expect.stringContaining("1 window has"),
        forecast: expect.objectContaining({ picks: 8 }),
      },
    ],
  ]);
});

test("takes ids as an array", async () => {
  const { cli, spotcheck } = await withLibrary();
  await spotcheck.run({ traceIds: [traceId(2), traceId(2)] });
  expect(cli.foundry.runs.map((run) => run.data_source.trace_ids)).toEqual([[traceId(2)]]);
});

test.for([
  ["run", { maxTrace: 4 }, /no option "maxTrace". Did you mean maxTraces/],
  ["run", { maxTraces: "4" }, /--max-traces is "4". Allowed: a whole number/],
  ["run", { traces: "traces.jsonl" }, /--traces is "traces.jsonl". Allowed: a list/],
  ["run", { traceIds: [traceId(1), "x"] }, /entry 2: "x" is not a trace id/],
  ["run", { traceIds: [traceId(1)], responseIds: ["resp_a"] }, /cannot be used with/],
  ["sample", null, /must be an object/],
  ["backfill", { from: new Date(Number.NaN) }, /--from is .*Allowed: a date.*\n--to is missing/],
  ["gate", { floor: 85, failOn: ["all"] }, /--floor is 85.*\n--fail-on\[0\] is "all"/],
  ["export", { live: true, traces: ["traces.jsonl"] }, /cannot be used with/],
  ["compare", { a: "support" }, /two sides as text/],
  ["doctor", { hours: 0 }, /--hours is 0/],
])("%s(%j) is refused before any call", async ([method, options, message]) => {
  const { cli, spotcheck } = await withLibrary();
  const error = await spotcheck[method](options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect([...cli.foundry.requests, ...cli.logs.requests]).toEqual([]);
});

test("an agent that has no summary to show its error makes run throw, after the others are done", async () => {
  const { cli, spotcheck } = await withLibrary();
  Object.assign(cli.env, { AGENT_ID: "", SPOTCHECK_AGENTS: "billing, support" });
  await cli.state.write("cursors/billing.json", "{");
  await expect(spotcheck.run()).rejects.toThrow("billing: cursors/billing.json is not JSON");
  expect(await cli.results.list("latest/")).toEqual(["latest/support.json"]);
  expect(await cli.spotcheck("run")).toMatchObject({ code: 1, stderr: expect.stringContaining("billing: cursors/") });
});

test.for(["chat", "foundry"])(
  "a judge passed as %s needs no setting, and is no service to the doctor",
  async (name) => {
    const cli = await cliWithServices({ spans: agentSpans(3) });
    const verdicts = { relevance: { outcome: "passed", score: 1 } };
    const step = async ({ subjects }) => {
      return { done: true, judged: subjects.map(({ key }) => ({ key, verdicts })), tokens: 0, notes: [], runs: [] };
    };
    const env = { SPOTCHECK_DEFAULTS: '{"evaluators": ["relevance"]}' };
    const spotcheck = createSpotcheck({ env, out: cli.out, judges: { [name]: { step } } });
    expect(await spotcheck.run({ traces: [cli.traces] })).toMatchObject([{ evaluators: { relevance: { passed: 3 } } }]);
    expect((await spotcheck.doctor()).checks.map(({ check }) => check).join()).not.toMatch(/chat_judge|project/);
  },
);

test("a plan that a program's own judge left is not sent anywhere by the built-in judge", async () => {
  const cli = await cliWithServices({ spans: agentSpans(3) });
  const env = { ...cli.env, AGENT_ID: "support", AZURE_AI_PROJECT_ENDPOINT: "" };
  const step = () => Promise.reject(new Error("Stopped."));
  await createSpotcheck({ env, out: cli.out, now: cli.now, judges: { chat: { step } } }).run();
  const [summary] = await createSpotcheck({ env, out: cli.out, now: cli.now }).run();
  expect(summary.notes.join()).toContain("brings its own judge");
});

test("the handlers run on the caller's ports, without the settings of the services that those replace", async () => {
  const cli = await cliWithServices({ spans: agentSpans(3) });
  const files = await openTraceFiles([cli.traces]);
  const stores = memoryStores();
  const [sent, log] = [[], vi.fn()];
  const queue = { send: async (message) => void sent.push(message) };
  const step = vi.fn(async ({ subjects }) => {
    if (sent.length === 0) return { done: false, status: "Judging" };
    const verdicts = { intent_resolution: { outcome: "passed", score: 5 } };
    return { done: true, judged: subjects.map(({ key }) => ({ key, verdicts })), tokens: 0, notes: [], runs: [] };
  });
  const { handlers, folder } = createSpotcheck({
    env: { ...cli.env, AGENT_ID: "support", APPINSIGHTS_RESOURCE_ID: "" },
    stores,
    traceSource: () => files,
    judges: { foundry: { step } },
    queues: { polls: queue, windows: queue },
    now: cli.now,
  });
  await handlers.tick(log);
  await handlers.poll(sent[0]);
  await files.close();
  expect(JSON.parse((await stores.results.read("latest/support.json")).text).evaluators).toMatchObject({
    intent_resolution: { passed: 3 },
  });
  expect(log).toHaveBeenCalledWith("info", expect.objectContaining({ event: "tick_done" }));
  expect([cli.foundry.requests, cli.logs.requests, folder()]).toEqual([[], [], undefined]);
});
