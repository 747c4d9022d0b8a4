import { expect, test } from "vitest";
import { RUNS_QUEUE } from "../../../src/storage/store.ts";
import { isoTime, MINUTE } from "../../../src/util/time.ts";
import { traceId } from "../../support/builders.ts";
import { aCloud, aRequest, tickAndDrain } from "./cloud.ts";

const failsEveryFifth = ({ traceId }) => Number.parseInt(traceId, 16) % 5 !== 0;

test("the timer samples a window, the queue polls its run, and the blobs hold the estimate", async () => {
  const cloud = await aCloud({ traces: 300, foundry: { verdict: failsEveryFifth, polls: 4 } });
  const host = await cloud.startApp();
  await host.fireTimer();
  expect(cloud.foundry.runs).toHaveLength(1);
  expect(await cloud.summaries()).toEqual([]);

  const delays = (await host.drainQueues({ moveClock: true })).map(({ delayMs }) => delayMs);
  expect(delays).toEqual([20_000, 30_000, 45_000, 68_000]);
  const [summary, ...others] = await cloud.summaries();
  expect(others).toEqual([]);
  expect(summary).toMatchObject({
    format: 1,
    kind: "live",
    status: "completed",
    window: { from: isoTime(cloud.window.from), to: isoTime(cloud.window.to) },
    funnel: { found: 300, distinct: 300, picked: { diverse: 8, random: 42 } },
  });
  expect(JSON.parse((await cloud.results.read("latest/support.json")).text)).toEqual(summary);

  const items = await cloud.readItems(summary);
  const sumWeights = (some) => some.reduce((sum, { weight }) => sum + weight, 0);
  expect(items.map((item) => item.results.intent_resolution.outcome === "passed")).toEqual(items.map(failsEveryFifth));
  expect(sumWeights(items)).toBeCloseTo(300);
  expect(summary.evaluators.intent_resolution.passRate.estimate).toBeCloseTo(
    sumWeights(items.filter(failsEveryFifth)) / 300,
  );

  await host.fireTimer();
  expect((await cloud.results.read("report/index.html")).text).toContain("support");
  expect(cloud.foundry.runs).toHaveLength(1);
});

test.for([
  ["traces", "azure_ai_traces"],
  ["inline", "jsonl"],
  ["responses", "azure_ai_responses"],
  ["agent-filter", "azure_ai_traces"],
  ["smart-filter", "azure_ai_trace_data_source"],
])("mode %s sends %s and stores every verdict", async ([mode, type]) => {
  const traces = Array.from({ length: 12 }, (_, i) => traceId(i + 1));
  const cloud = await aCloud({ defaults: { mode }, env: { SPOTCHECK_AGENTS: "support:1" }, foundry: { traces } });
  await tickAndDrain(await cloud.startApp());
  expect(cloud.foundry.runs.map((run) => run.data_source.type)).toEqual([type]);
  expect(await cloud.summaries()).toMatchObject([
    { mode, status: "completed", evaluators: { intent_resolution: { passed: 12 } } },
  ]);
});

test("an agent whose project is wrong stops no other, and the tick says which", async () => {
  const cloud = await aCloud();
  cloud.logs.addSpans([aRequest(99, cloud.window.from + MINUTE, { agent: "billing" })]);
  const billing = { name: "billing", projectEndpoint: cloud.foundry.endpoint.replace(/test$/, "gone") };
  const host = await cloud.startApp({ SPOTCHECK_AGENTS: JSON.stringify([billing, "support"]) });
  await expect(host.fireTimer()).rejects.toThrow(/billing: /);
  await host.drainQueues({ moveClock: true });
  expect(await cloud.summaries()).toMatchObject([{ agent: "support", status: "completed" }]);
});

test.for([
  [{ SPOTCHECK_DEFAULTS: '{"maxTraces":0}' }, /SPOTCHECK_DEFAULTS.maxTraces is 0. Allowed: a whole number/],
  [{ SPOTCHECK_WEBHOOK_URL: "@Microsoft.KeyVault(SecretUri=x)" }, /SPOTCHECK_WEBHOOK_URL is an unresolved Key Vault/],
])("the bad setting %j is named before any call", async ([env, message]) => {
  const cloud = await aCloud({ env });
  await expect((await cloud.startApp()).fireTimer()).rejects.toThrow(message);
  expect([...cloud.logs.requests, ...cloud.foundry.requests]).toEqual([]);
});

test("a first delivery with dequeueCount 2, and one after the end, give one run and one result", async () => {
  const cloud = await aCloud({ foundry: { polls: 2 } });
  const host = await cloud.startApp();
  await host.fireTimer();
  const [{ body }] = await host.drainQueues({ limit: 1 });
  await host.deliver(RUNS_QUEUE, body, { dequeueCount: 2 });
  const finished = await cloud.summaries();
  expect(finished).toMatchObject([{ status: "completed" }]);

  await host.deliver(RUNS_QUEUE, body, { dequeueCount: 3 });
  await host.drainQueues();
  expect(await cloud.summaries()).toEqual(finished);
  expect(cloud.foundry.runs).toHaveLength(1);
});

test("a message that cannot be handled goes to the poison queue, and the next tick finishes its run", async () => {
  const cloud = await aCloud();
  const host = await cloud.startApp();
  await host.fireTimer();
  const [key] = await cloud.state.list("plans/");
  const { text } = await cloud.state.read(key);
  await cloud.state.write(key, "{");
  const outcomes = (await host.drainQueues({ limit: 5 })).map(({ outcome }) => outcome);
  expect(outcomes).toEqual(["failed", "failed", "failed", "failed", "poisoned"]);

  await cloud.state.write(key, text);
  expect(await host.drainQueues()).toMatchObject([{ queue: `${RUNS_QUEUE}-poison`, outcome: "done" }]);
  await tickAndDrain(host);
  expect(await cloud.summaries()).toMatchObject([{ status: "completed" }]);
  expect(cloud.foundry.runs).toHaveLength(1);
});
