// Foundry's evaluators that give several scores in one call, and those that need a reference answer.
import { expect, test } from "vitest";
import { splitComposite } from "../../src/config/evaluators.ts";
import { mapValues } from "../../src/util/collections.ts";
import { rig as libraryRig, rows } from "../cli/rig.ts";
import { jobRig } from "../support/job-rig.ts";

const evaluators = ["output_quality", "tool_use_quality"].flatMap((name) => splitComposite({ name }));

async function judge(agent, verdict, addTraffic = (rig) => rig.addTraces(2, { context: ["A passage."] })) {
  const rig = await jobRig({ agent: { mode: "inline", ...agent }, foundry: { verdict } });
  addTraffic(rig);
  await rig.tickAndDrain();
  return { summary: (await rig.summaries())[0], foundry: rig.foundry };
}

test("a composite is one criterion, each part is a score, and a part that is left out is no pass", async () => {
  const allButTheLast = [false, true, true, true, false, "skipped"];
  const prices = { judge: { input: 1e6, output: 1e6 } };
  const { summary, foundry } = await judge({ evaluators, prices }, () => allButTheLast);
  expect(foundry.evals.flatMap(({ testing_criteria }) => testing_criteria.map((one) => one.evaluator_name))).toEqual([
    "builtin.output_quality",
    "builtin.tool_use_quality",
  ]);
  expect(summary.evaluators).toMatchObject({
    fluency: { passed: 2 },
    task_adherence: { failed: 2 },
    groundedness: { skipped: 2 },
    task_completion: { errored: 2 },
    tool_selection: { skipped: 2 },
  });
  expect([summary.tokens > 0, summary.judgeUsage.cost]).toEqual([true, summary.tokens]);
});

test("the settings split it for the chat judge too, and name a part that is there twice", async () => {
  const { spotcheck, file, configure, calls } = libraryRig({
    evaluators: [{ name: "q", evaluator: "output_quality" }],
  });
  const [summary] = await spotcheck().run({ traces: [file(rows(1))] });
  expect([calls.length, summary.evaluators.q_fluency.passed]).toEqual([1, 1]);
  configure({ evaluators: ["output_quality", "fluency"] });
  await expect(spotcheck().run({ traces: [file(rows(1))] })).rejects.toThrow(/fluency.*part of output_quality/);
});

test("Foundry gets the expected answer as ground truth, and no row that has none", async () => {
  const { summary, foundry } = await judge(
    { mode: "traces", evaluators: [{ name: "similarity" }] },
    undefined,
    (rig) => {
      rig.addTraces(1, { expected: "On Friday." });
      rig.addTraces(2);
    },
  );
  expect(summary.evaluators.similarity).toMatchObject({ passed: 1, skipped: 2 });
  expect(foundry.runs.flatMap((run) => run.data_source.source.content)).toMatchObject([
    { item: { ground_truth: "On Friday." } },
  ]);
});

test("a dataset's expected answer reaches the chat judge, redacted, also in a rejudge", async () => {
  const { spotcheck, file, configure, calls, stored } = libraryRig({ redact: true });
  await spotcheck().run({ traces: [file(rows(2, (n) => (n === 1 ? { ground_truth: "Ask ada@example.com." } : {})))] });
  configure({ evaluators: ["response_completeness"] });
  const [{ evaluators: scores }] = await spotcheck().rejudge({ from: "2000-01-01", to: "2001-01-01" });
  expect(mapValues(scores, ({ passed, skipped }) => [passed, skipped])).toEqual({ response_completeness: [1, 1] });
  expect(calls.filter(({ user }) => /<expected \w+>\nAsk <EMAIL_1>/.test(user))).toHaveLength(2);
  expect(stored()).not.toContain("ada@");
});
