import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { computeChances, drawByPriority } from "../../src/sampling/priority.ts";
import { traceId } from "../support/builders.ts";
import { anItem, aRun, FAILED, someItems, withoutText } from "../support/stored-runs.ts";
import { cliWithReviews, lenientRun, numberOf } from "./support.ts";

const listIds = (rows) => rows.map((row) => row.traceId);

test("a review holds the conversation and an empty label, and hides the verdict", async () => {
  const { review } = await cliWithReviews([aRun({ items: [anItem({ results: { relevance: FAILED } })] })]);
  expect(await review(5)).toEqual([
    {
      traceId: traceId(1),
      evaluator: "relevance",
      label: "",
      note: "",
      agent: "support",
      userText: "Where is order 1?",
      answer: "On its way.",
      conversation: "user: Where is order 1?\nassistant: On its way.",
      run: aRun().summary.run,
    },
  ]);
});

test("reviews at once share no pick, and those without a label come back only on request or at the end", async () => {
  const { review, label } = await cliWithReviews();
  const [first, second] = await Promise.all([review(90), review(90)]);
  expect(new Set(listIds([...first, ...second])).size).toBe(180);
  await label([...first, ...second.slice(10)]);
  const open = listIds(second.slice(0, 10));
  expect(listIds(await review(100, "--pending")).toSorted()).toEqual(open.toSorted());
  const last = listIds(await review(100));
  expect(last).toHaveLength(30);
  expect(last).toEqual(expect.arrayContaining(open));
});

test("two draws from frames that overlap, one half answered, give each pick the chance that is computed for it", () => {
  const wide = new Map(Array.from({ length: 40 }, (_, i) => [`${i}`, i % 10 === 0 ? 30 : 1 + (i % 4)]));
  const narrow = new Map([...wide].slice(0, 20));
  const totals = new Map();
  const REPEATS = 1500;
  for (let seed = 0; seed < REPEATS; seed++) {
    const first = drawByPriority(narrow, new Set(), 8, `${seed}`);
    const second = drawByPriority(wide, new Set(first.picks), 20, `${seed}`);
    const chances = computeChances([
      { frame: narrow, threshold: first.threshold, answered: 1 },
      { frame: wide, threshold: second.threshold, answered: 0.5 },
    ]);
    for (const key of [...first.picks, ...second.picks.filter((_, i) => (i + seed) % 2)]) {
      totals.set(key, (totals.get(key) ?? 0) + 1 / chances.get(key) / REPEATS);
    }
  }
  expect(totals.size).toBe(40);
  for (const total of totals.values()) expect(Math.abs(total - 1)).toBeLessThan(0.17);
});

test("by default only the last week of results is drawn from, and only picks with a verdict", async () => {
  const unscored = anItem({ n: 2000, results: { relevance: { outcome: "errored", score: null } } });
  const recent = aRun({ hour: 240, items: [...someItems(3, 0, { first: 1001 }), unscored] });
  const { review } = await cliWithReviews([lenientRun(), recent]);
  expect(
    listIds(await review(50))
      .map(numberOf)
      .toSorted((a, b) => a - b),
  ).toEqual([1001, 1002, 1003]);
  expect(await review(50, "--to", "2026-11-03")).toHaveLength(50);
});

test("in a CSV, users' text is no formula and an id is no number", async () => {
  const items = [anItem({ n: 0x1e5, userText: "=1+1", answer: '@SUM(A1);"x"\n-2' })];
  const { spotcheck, newPath } = await cliWithReviews([aRun({ items })]);
  const path = newPath("csv");
  await spotcheck("review", "--file", path);
  const [row] = parse(readFileSync(path), { bom: true, columns: true });
  expect(row).toMatchObject({ traceId: `'${traceId(0x1e5)}`, userText: "'=1+1", answer: `'@SUM(A1);"x"\n-2` });
});

test("picks without text are written, with a word on where to find them", async () => {
  const { spotcheck, newPath } = await cliWithReviews([aRun({ items: someItems(2, 1).map(withoutText) })]);
  expect((await spotcheck("review", "--file", newPath("csv"))).stdout).toContain("Stored without their text: 3.");
});

test("a mistake is named before anything is drawn or overwritten", async () => {
  const { spotcheck, newPath, write, results } = await cliWithReviews([lenientRun(), lenientRun({ agent: "billing" })]);
  const filled = write(`traceId,evaluator,label\n${traceId(1)},relevance,pass\n`);
  for (const [message, ...flags] of [
    ["--agent is not set; it must be one of billing, support.", "--file", newPath("csv")],
    ["Did you mean support?", "--file", newPath("csv"), "--agent", "suport"],
    ["Did you mean relevance?", "--file", newPath("csv"), "--agent", "support", "--evaluator", "relevanse"],
    [".csv, .jsonl or .html", "--file", newPath("xlsx")],
    ["its folder does not exist", "--file", `${newPath("d")}/a.csv`],
    ["holds labels that are not stored", "--file", filled, "--agent", "support"],
  ]) {
    expect(await spotcheck("review", ...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  }
  expect(await results.list("reviews/")).toEqual([]);
});
