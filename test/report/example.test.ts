import { expect, test } from "vitest";
import { toExample } from "../../src/report/example.ts";
import { keepFailures } from "../../src/results/rollups/record.ts";
import { sumBy } from "../../src/util/collections.ts";
import { say } from "../support/builders.ts";
import { anItem, aRun } from "../support/stored-runs.ts";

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

test("a day keeps a few failures of each name, the heavy ones mostly, in whatever order they arrive", () => {
  const kept = keepFailures(dayOfFailures("a"), 15);
  expect(kept.length).toBeLessThanOrEqual(31);
  expect(kept.filter(({ failed }) => failed.includes("coherence")).length).toBeGreaterThanOrEqual(15);
  expect(kept.slice(0, 15).filter(({ weight }) => weight === 40).length).toBeGreaterThan(10);
  expect(kept.some(({ failed }) => failed.includes("violence"))).toBe(true);
  const [early, late] = [dayOfFailures("a").slice(0, 40), dayOfFailures("a").slice(40)];
  expect(keepFailures([...keepFailures(late, 15), ...early], 15)).toEqual(kept);
});

test("long tool results are cut before the answer is, and one that failed is marked", () => {
  const answer = "a".repeat(1500);
  const step = (result) => [
    { role: "assistant", parts: [{ type: "tool_call", name: "look", arguments: {} }] },
    { role: "tool", parts: [{ type: "tool_result", result }] },
  ];
  const messages = [
    say("user", "Hi"),
    ...step("r".repeat(9000)),
    ...step({ error: "timeout" }),
    say("assistant", answer),
  ];
  const { steps } = toExample(summary, anItem({ messages }));
  expect(steps.at(-1)).toEqual({ kind: "assistant", text: answer });
  expect(steps.filter(({ kind }) => kind === "result").map(({ cut, failed }) => [cut, failed])).toEqual([
    [true, undefined],
    [undefined, true],
  ]);
});
