import { expect, test } from "vitest";
import { findFailureTopics } from "../../src/issues/topics.ts";
import { sumBy } from "../../src/util/collections.ts";

const OPENINGS = ["", "Hi,", "Hello there,", "Please help:", "Sorry, but", "Quick question,"];
const ASKS = {
  delivery: [
    "my card delivery is late",
    "when is the card delivery",
    "still waiting for card delivery",
    "track delivery of my card",
  ],
  refund: ["I want a refund", "where is the refund", "refund my order", "the refund has not come"],
  password: ["reset my password", "I forgot the password", "password does not work", "change password"],
};

/** 24 wordings of each subject, with these fields. */
const picksOn = (subject, fields) =>
  OPENINGS.flatMap((opening) => ASKS[subject].map((ask) => `${opening} ${ask}`)).map((text, n) => ({
    id: `${subject} ${n}`,
    text,
    ...fields,
  }));
const failed = (weight, kind?) => ({ weight, results: { relevance: { outcome: "failed", kind } } });
const PASSED = { weight: 50, results: { relevance: { outcome: "passed" } } };

test("each subject is one topic, titled by its own words, with its share of the failed traffic", () => {
  const { topics, kinds } = findFailureTopics([
    ...picksOn("refund", failed(1)),
    ...picksOn("delivery", failed(3)),
    ...picksOn("password", PASSED),
  ]);
  expect(topics).toMatchObject([
    { evaluator: "relevance", title: "card delivery", shareOfFailures: 0.75 },
    { evaluator: "relevance", title: expect.stringContaining("refund"), shareOfFailures: 0.25 },
  ]);
  expect(topics.map(({ traceIds }) => traceIds.filter((id) => id.startsWith("delivery")).length)).toEqual([24, 0]);
  expect(kinds).toEqual([]);
});

test("every failed pick is in one topic of each evaluator and check, even without text, and shares add up", () => {
  const checks = { no_apology: "failed", tools_succeeded: "passed" };
  const picks = [
    ...picksOn("refund", { ...failed(2), checks }),
    { id: "bare", text: "", ...failed(12) },
    { id: "listed", text: "12 34", ...failed(null) },
  ];
  const { topics } = findFailureTopics(picks);
  for (const [evaluator, count] of [
    ["relevance", 26],
    ["no_apology", 24],
  ]) {
    const own = topics.filter((topic) => topic.evaluator === evaluator);
    expect(new Set(own.flatMap(({ traceIds }) => traceIds)).size).toBe(count);
    expect(sumBy(own, ({ traceIds }) => traceIds.length)).toBe(count);
    expect(sumBy(own, ({ shareOfFailures }) => shareOfFailures)).toBeCloseTo(1);
  }
  expect(topics.find(({ title }) => title === "(no text)")).toMatchObject({
    shareOfFailures: 0.2,
    traceIds: ["bare", "listed"],
  });
});

test("the judge's kinds are grouped however it words them", () => {
  const picks = [
    ...picksOn("refund", failed(1, "invented policy")),
    ...picksOn("password", failed(1, "Invented a policy")).slice(0, 6),
    ...picksOn("delivery", failed(1, "ignored question")).slice(0, 10),
  ];
  expect(findFailureTopics(picks).kinds.map(({ title, shareOfFailures }) => [title, shareOfFailures])).toEqual([
    ["invented policy", 0.75],
    ["ignored question", 0.25],
  ]);
});

test("no failure gives no topic, and one gives one", () => {
  expect(findFailureTopics(picksOn("refund", PASSED)).topics).toEqual([]);
  expect(findFailureTopics([{ id: "a", text: "退款在哪里", ...failed(null) }]).topics).toMatchObject([
    { shareOfFailures: 1 },
  ]);
});
