// The risk models in the timer's flow: what they learn, when they are used, and what becomes of their document.
import { describe, expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { previewSample } from "../../src/pipeline/planning.ts";
import { riskModelsKey } from "../../src/pipeline/risk-models.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { sumBy } from "../../src/util/collections.ts";
import { HOUR } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { at, jobRig } from "../support/job-rig.ts";

const KEY = riskModelsKey("support");
const PER_HOUR = 400;
const subjectOf = (n) => ["refund quokka", "parcel wombat", "invoice", "address"][n % 4];

/** One evaluator fails refunds, and the other parcels. Two windows teach enough to stratify the third. */
async function setUp(agent = {}) {
  const verdict = ({ traceId: id, evaluator }) => {
    const passed = Number.parseInt(id, 16) % 4 !== (evaluator === "coherence" ? 1 : 0);
    return { passed, score: passed ? 5 : 1 };
  };
  const evaluators = [{ name: "intent_resolution" }, { name: "coherence" }];
  const rig = await jobRig({
    agent: { maxTraces: 150, maxTracesPerDay: 10_000, evaluators, ...agent },
    foundry: { verdict },
  });
  let hour = 0;
  function arrive() {
    for (let i = 0; i < PER_HOUR; i++) {
      const n = rig.traffic.length + 1;
      rig.addTraces(1, { from: at("09:00") + hour * HOUR, userText: `My ${subjectOf(n)}, order ${n}` });
    }
    rig.setClock(at("10:15") + hour++ * HOUR);
  }
  async function judgeWindows(count = 1) {
    for (let i = 0; i < count; i++) {
      arrive();
      await rig.tickAndDrain();
    }
    const summary = (await rig.summaries()).at(-1);
    return { summary, items: await rig.itemsOf(summary) };
  }
  const readText = async () => (await rig.job.state.read(KEY))?.text;
  const countVerdicts = async () => JSON.parse(await readText()).models.map(({ verdicts }) => verdicts);
  const erase = (options) => createSpotcheck({ env: {}, stores: rig.job, now: rig.job.now }).erase(options);
  return { ...rig, arrive, judgeWindows, readText, countVerdicts, erase };
}

const isStratified = (items) => items.some(({ stratum }) => stratum !== undefined);

test("earlier verdicts narrow each evaluator's interval, and the weights still give the rate", async () => {
  const rig = await setUp();
  const early = await rig.judgeWindows(2);
  expect(isStratified(early.items)).toBe(false);
  const { summary, items } = await rig.judgeWindows();
  expect(sumBy(items, ({ weight }) => weight)).toBeCloseTo(PER_HOUR, 6);
  for (const [name, { passRate, varianceRatio }] of Object.entries(summary.evaluators)) {
    const passed = sumBy(items, ({ weight, results }) => (results[name].outcome === "passed" ? weight : 0));
    expect(passRate.estimate).toBeCloseTo(passed / PER_HOUR, 9);
    expect(Math.abs(passRate.estimate - 0.75)).toBeLessThan(0.02);
    expect(passRate.effectiveSize).toBeGreaterThan(2 * early.summary.evaluators[name].passRate.effectiveSize);
    expect(varianceRatio).toBeLessThan(0.5);
    expect(summary.versions[0].evaluators[name].passRate).toEqual(passRate);
  }
  expect(await rig.readText()).not.toMatch(/quokka|wombat/);
  expect((await rig.readText()).length).toBeLessThan(2 * 45_000);
});

test("they are not used by an adhoc sample, by another series, or with stratify off", async () => {
  const rig = await setUp();
  await rig.judgeWindows(2);
  const preview = async (changes, useMemory = true) => {
    const agent = { ...rig.job.agents[0], ...changes };
    const task = { agent, window: { from: at("10:00"), to: at("11:00") }, kind: "live", run: "preview" };
    return isStratified((await previewSample(rig.job, task, { useMemory })).picks);
  };
  expect(await preview({})).toBe(true);
  expect(await preview({}, false)).toBe(false);
  expect(await preview({ judgeModel: "another" })).toBe(false);
  expect(await preview({ stratify: false })).toBe(false);

  const off = await setUp({ stratify: false });
  await off.judgeWindows();
  expect(await off.readText()).toBeUndefined();
});

/** Runs `act` once, just before or after the models are next written. */
function aroundWrite({ job: { state } }, when, act) {
  const { write } = state;
  state.write = async (key, ...rest) => {
    if (key !== KEY) return write(key, ...rest);
    state.write = write;
    if (when === "before") await act();
    const version = await write(key, ...rest);
    if (when === "after") await act();
    return version;
  };
}

test.each(["before", "after"])("a window is learnt once if its worker dies %s the write", async (when) => {
  const rig = await setUp();
  aroundWrite(rig, when, () => Promise.reject(new Error("killed")));
  await expect(rig.judgeWindows()).rejects.toThrow("killed");
  await rig.judgeWindows();
  expect(rig.stateKeys("plans/")).toEqual([]);
  expect(await rig.countVerdicts()).toEqual([300, 300]);
});

test.each([
  ["is not JSON", "{"],
  ["is cut short", JSON.stringify({ format: 1, runs: [], models: [{ series: "a", verdicts: 1, coefficients: "AA" }] })],
])("a document that %s stops no window", async (_, text) => {
  const rig = await setUp();
  await rig.job.state.write(KEY, text);
  expect((await rig.judgeWindows()).summary.status).toBe("completed");
  expect(rig.logs.filter(({ event }) => event === "model_damaged")).toHaveLength(1);
  expect(await rig.countVerdicts()).toEqual([150, 150]);
});

describe("erase", () => {
  const readPlan = async (rig) => JSON.parse((await rig.job.state.read(rig.stateKeys("plans/")[0])).text);

  test("removes the models that learnt from the subject, and no others", async () => {
    const rig = await setUp();
    const { items } = await rig.judgeWindows();
    await rig.erase({ traceId: [traceId(9999)] });
    expect((await rig.erase({ traceId: [items[0].traceId], dryRun: true })).places).toContain(`state/${KEY}`);
    expect(await rig.countVerdicts()).toEqual([150, 150]);
    await rig.erase({ traceId: [items[0].traceId] });
    expect(await rig.readText()).toBeUndefined();
    await rig.judgeWindows();
    expect(await rig.countVerdicts()).toEqual([150, 150]);
  });

  test("clears the subject's features from an open plan", async () => {
    const rig = await setUp();
    rig.arrive();
    await tick(rig.job);
    const [first, second] = (await readPlan(rig)).picks.map((pick) => pick.traceId);
    await rig.erase({ traceId: [first] });
    expect((await readPlan(rig)).features).toMatchObject({ [first]: "", [second]: expect.stringMatching(/.{8}/) });
  });

  test("also holds when it comes while the window is being learnt", async () => {
    const rig = await setUp();
    aroundWrite(rig, "before", async () => rig.erase({ traceId: [(await readPlan(rig)).picks[0].traceId] }));
    await rig.judgeWindows();
    expect(await rig.readText()).toBeUndefined();
  });
});
