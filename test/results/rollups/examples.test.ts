import { expect, test } from "vitest";
import { keepFailures, toExample, weighFailures } from "../../../src/results/rollups/examples.ts";
import { sumBy } from "../../../src/util/collections.ts";
import { say } from "../../support/builders.ts";
import { anItem, aRun } from "../../support/stored-runs.ts";

const { summary } = aRun();

test("a long conversation keeps its request and its answer, and says how much was left out", () => {
  const call = { role: "assistant", parts: [{ type: "tool_call", name: "look", arguments: "😀".repeat(5000) }] };
  const history = Array.from({ length: 20 }, () => say("assistant", "earlier"));
  const messages = [...history, say("user", "The request"), ...Array(30).fill(call), say("assistant", "The answer")];
  const { steps } = toExample(summary, anItem({ messages }));
  expect(steps.filter(({ kind }) => kind !== "call").map(({ text }) => text)).toEqual([
    "20",
    "The request",
    "18",
    "The answer",
  ]);
  expect(sumBy(steps, ({ text }) => text.length)).toBeLessThanOrEqual(2400);
  expect(steps.every(({ text }) => text.isWellFormed())).toBe(true);
});

const dayOfFailures = (run) =>
  Array.from({ length: 100 }, (_, n) => ({
    run,
    id: String(n),
    weight: n % 4 ? 2 : 40,
    failed: n === 1 ? ["violence"] : n % 3 ? ["relevance"] : ["relevance", "coherence"],
  }));

test("the few failures that are kept add up to the traffic of all, on average", () => {
  const days = Array.from({ length: 300 }, (_, day) => keepFailures(dayOfFailures(`day ${day}`), 15));
  const weighed = days.flatMap((kept) => weighFailures(kept, 15));
  expect(Math.max(...days.map((kept) => kept.length))).toBeLessThanOrEqual(33);
  for (const counts of [(one) => one.weight === 2, (one) => one.failed.includes("coherence"), () => true]) {
    const truth = 300 * sumBy(dayOfFailures("").filter(counts), (one) => one.weight);
    const estimate = sumBy(weighed, ({ example, traffic }) => (counts(example) ? traffic : 0));
    expect(estimate / truth).toBeCloseTo(1, 1);
  }
});

test("a rare safety failure is kept among heavier ones, at its own weight", () => {
  const weighed = weighFailures(keepFailures(dayOfFailures("a"), 15), 15);
  expect(weighed.find(({ example }) => example.failed.includes("violence")).traffic).toBe(2);
});
