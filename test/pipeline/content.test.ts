import { expect, test, vi } from "vitest";
import { MAX_REASON_CHARS } from "../../src/model/verdict.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { MINUTE } from "../../src/util/time.ts";
import { at, jobRig } from "../support/job-rig.ts";

const sentRows = ({ runs }) => runs.flatMap(({ data_source }) => data_source.source.content.map(({ item }) => item));

/** Seven picks, of which two fit in a part. */
async function largeSample(agent = {}) {
  const rig = await jobRig({ agent: { mode: "inline", ...agent } });
  rig.addTraces(7, { toolDefinitions: [{ name: "track", description: "x".repeat(1_500_000) }] });
  return Object.assign(rig, { reads: vi.spyOn(rig.source, "read") });
}

test("a large sample is stored in parts, and every pick reaches the judge and the items whole", async () => {
  const rig = await largeSample();
  await tick(rig.job);
  expect(rig.stateKeys("content/")).toHaveLength(4);
  await rig.drain();

  expect(rig.reads.mock.calls.map(([, traceIds]) => traceIds.length)).toEqual([7, 2, 2, 2, 1]);
  const lengths = Array(7).fill(1_500_000);
  expect(sentRows(rig.foundry).map((row) => row.tool_definitions[0].description.length)).toEqual(lengths);
  const items = await rig.itemsOf((await rig.summaries())[0]);
  expect(items.map((item) => item.toolDefinitions[0].description.length)).toEqual(lengths);
  expect(rig.stateKeys("content/")).toEqual([]);
});

test("with storeContent off, a large sample is read again a part at a time", async () => {
  const rig = await largeSample({ storeContent: false });
  await tick(rig.job);
  expect(rig.stateKeys("content/")).toEqual([]);
  expect(Math.max(...rig.reads.mock.calls.slice(1).map(([, traceIds]) => traceIds.length))).toBe(2);
  await rig.drain();
  expect(await rig.summaries()).toMatchObject([{ evaluators: { intent_resolution: { passed: 7 } } }]);
});

test("a tick removes the parts of a plan that is gone, and no others", async () => {
  const rig = await largeSample();
  await tick(rig.job);
  const open = rig.stateKeys("content/");
  await rig.job.state.write("content/support/gone@3.json", "{}");
  await tick(rig.job);
  expect(rig.stateKeys("content/")).toEqual(open);
});

test("a small sample is read once", async () => {
  const rig = await jobRig({ agent: { mode: "inline" } });
  rig.addTraces(7);
  const reads = vi.spyOn(rig.source, "read");
  await rig.tickAndDrain();
  expect(reads).toHaveBeenCalledTimes(1);
});

test("half of a surrogate pair reaches no judge, and text that only looks like one is kept", async () => {
  const rig = await jobRig({ agent: { mode: "inline" } });
  rig.addTraces(1, { userText: "cut \ud83d, \ude00 whole 😀 \\ud83d \\\ud83d \u2028" });
  await rig.tickAndDrain();
  const expected = "cut \ufffd, \ufffd whole 😀 \\ud83d \\\ufffd \u2028";
  expect(sentRows(rig.foundry)[0].query.at(-1).content).toEqual([{ type: "text", text: expected }]);
  expect(await rig.itemsOf((await rig.summaries())[0])).toMatchObject([{ userText: expected }]);
});

test("a judge's reason is cut at the stated length", async () => {
  const rig = await jobRig({ foundry: { verdict: () => ({ passed: false, reason: "why ".repeat(10_000) }) } });
  rig.addTraces(1);
  await rig.tickAndDrain();
  const [{ results }] = await rig.itemsOf((await rig.summaries())[0]);
  expect(results.intent_resolution.reason).toHaveLength(MAX_REASON_CHARS);
  expect(results.intent_resolution.reason).toMatch(/^why .*…$/);
});

test("a plan that is being held gives up its text at the first tick after storeContent is turned off", async () => {
  const failsRun = () => ({ code: "DeploymentNotFound", message: "The deployment does not exist." });
  const rig = await jobRig({ agent: { mode: "inline" }, foundry: { failsRun } });
  rig.addTraces(3, { userText: "My PIN is 4711" });
  await rig.tickAndDrain();
  const stored = () => JSON.stringify([...rig.job.state.documents]);
  expect(stored()).toContain("My PIN");

  rig.job.agents = rig.job.agents.map((agent) => ({ ...agent, storeContent: false }));
  expect(await rig.tickAndDrain(at("10:15") + 15 * MINUTE)).toEqual([]);
  expect(rig.stateKeys("plans/")).toHaveLength(1);
  expect(stored()).not.toContain("My PIN");
});

test("in mode inline, a pick that is missing on the second read is never sent by its trace id", async () => {
  const rig = await jobRig({ agent: { mode: "inline" } });
  rig.addTraces(3);
  const { read } = rig.source;
  rig.source.read = (scope, traceIds, take) => read(scope, traceIds.slice(1), take);
  await rig.tickAndDrain();
  expect(rig.foundry.runs.map(({ data_source }) => data_source.type)).toEqual(["jsonl"]);
  expect(await rig.summaries()).toMatchObject([{ evaluators: { intent_resolution: { passed: 2, missing: 1 } } }]);
});
