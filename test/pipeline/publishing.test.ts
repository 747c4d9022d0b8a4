// Two workers publish one plan while a third, which was paused, saves a verdict.
import { expect, test } from "vitest";
import { advance } from "../../src/pipeline/advance.ts";
import { planKey, StoredPlan } from "../../src/pipeline/plan.ts";
import { planWindow } from "../../src/pipeline/planning.ts";
import { readItems } from "../../src/results/repository.ts";
import { at, jobRig } from "../support/job-rig.ts";

/** Holds the first call of a store's method on such a key, until it is released. */
function hold(store, method, ending) {
  const original = store[method].bind(store);
  return new Promise((reached) => {
    store[method] = async (key, ...rest) => {
      if (!key.endsWith(ending)) return original(key, ...rest);
      store[method] = original;
      await new Promise((release) => reached(release));
      return original(key, ...rest);
    };
  });
}

async function withPlan() {
  const timer = await jobRig({ agent: { evaluators: [{ name: "relevance" }] } });
  const { job } = timer;
  timer.addTraces(1);
  let saveLate;
  const hooks = { onDone: async () => {} };
  job.judges.foundry = {
    async step({ subjects: [{ key }] }, checkpoint) {
      const judged = [{ key, verdicts: { relevance: { outcome: "passed", score: 5 } } }];
      await checkpoint.update((stored) => (stored ? undefined : { judged: [], state: {} }));
      saveLate ??= () => checkpoint.update((stored) => ({ ...stored, judged }));
      const done = { done: true, judged: checkpoint.current.judged, tokens: 0, notes: [], runs: [] };
      await hooks.onDone();
      return done;
    },
  };
  const [agent] = job.agents;
  await planWindow(job, { agent, window: { from: at("09:00"), to: at("10:00") }, kind: "backfill", run: "r" });
  async function countPassed() {
    const [summary] = await timer.summaries();
    const items = await readItems(job.results, summary);
    return [
      summary.evaluators.relevance.passed,
      items.filter((one) => one.results.relevance.outcome === "passed").length,
    ];
  }
  const work = async () => advance(job, await StoredPlan.read(job.state, planKey(agent.name, "r")));
  return { results: job.results, hooks, work, saveLate: () => saveLate(), countPassed };
}

test("a summary agrees with the items, whichever worker wrote them", async () => {
  const { results, work, saveLate, countPassed } = await withPlan();
  const beforeItems = hold(results, "version", "items.jsonl");
  const first = work();
  const resumeFirst = await beforeItems;
  await saveLate();
  const beforeSummary = hold(results, "write", "summary.json");
  const second = work();
  const resumeSecond = await beforeSummary;
  const afterItems = hold(results, "write", "summary.json");
  resumeFirst();
  const endFirst = await afterItems;
  resumeSecond();
  await second;
  endFirst();
  await first;
  const [inSummary, inItems] = await countPassed();
  expect(inItems).toBe(inSummary);
});

test("a verdict that is saved just after the judge was done is in the results", async () => {
  const { hooks, work, saveLate, countPassed } = await withPlan();
  hooks.onDone = saveLate;
  while (!(await work()).done);
  expect(await countPassed()).toEqual([1, 1]);
});
