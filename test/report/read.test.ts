import { expect, test } from "vitest";
import { REFRESH_BYTES, refreshReport } from "../../src/report/report.ts";
import { ofSource } from "../../src/results/measure.ts";
import { REPORT_KEY } from "../../src/results/repository.ts";
import { DAY, HOUR, isoTime } from "../../src/util/time.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { readReport, aRun, aSkippedRun, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { counting, storeCrowd } from "./crowd.ts";

const buildReport = async (runs, now = START + 2 * HOUR) => readReport(await storeRuns(memoryStore(), runs), now);
const buildAgentView = async (runs, now) => (await buildReport(runs, now)).agents[0];
const hourly = (count, of) => Array.from({ length: count }, (_, hour) => aRun({ hour, ...of(hour) }));

test("windows are pooled by their traffic, and the day and week end at the newest window however old it is", async () => {
  const runs = [
    aRun({ hour: 0, items: someItems(0, 10) }),
    aRun({ hour: 100, items: someItems(2, 8) }),
    aRun({ hour: 199, items: someItems(5, 5) }),
    aRun({ hour: 200, items: someItems(10, 0, { weight: 30 }) }),
  ];
  const { past, state } = await buildAgentView(runs, START + 60 * DAY);
  const rates = [past.day, past.week.tally, past.quarter.tally].map((tally) => tally.measures[0].passRate.estimate);
  expect(rates).toEqual([350 / 400, 370 / 500, 370 / 600].map((rate) => expect.closeTo(rate, 6)));
  expect(state).toBe("stale");
});

test("no rate and no line crosses a series", async () => {
  const { past } = await buildAgentView(
    hourly(10, (hour) => (hour < 7 ? { items: someItems(10, 0) } : { series: "b", items: someItems(5, 5) })),
  );
  expect(ofSource(past.week.tally.measures, "evaluator")).toMatchObject([
    { series: "b", passRate: { estimate: expect.closeTo(0.5) } },
  ]);
  for (const { trends } of [past.week, past.quarter]) {
    const [{ points, seriesChanges }] = trends[0].lines;
    expect(seriesChanges).toEqual([START + 7 * HOUR]);
    expect(new Set(points.map((point) => `segment ${point[2]}: ${point[5]}`))).toEqual(
      new Set(["segment 0: 1", "segment 1: 0.5"]),
    );
  }
});

test("noisy windows are pooled until they can be read, and precise ones are not", async () => {
  const chooseStep = async (passed, failed) =>
    (await buildAgentView(hourly(48, () => ({ items: someItems(passed, failed) })))).past.week.trends[0].lines[0]
      .stepMs;
  expect(await chooseStep(18, 2)).toBe(6 * HOUR);
  expect(await chooseStep(135, 15)).toBe(HOUR);
});

test("a release and a rollback are marked, and each version has its own trend", async () => {
  const { past } = await buildAgentView(
    hourly(9, (hour) => ({ items: hour >= 3 && hour < 6 ? someItems(5, 5, { version: "2" }) : someItems(9, 1) })),
  );
  expect(past.week.versionChanges).toEqual([
    { at: START + 3 * HOUR, version: "2" },
    { at: START + 6 * HOUR, version: "1" },
  ]);
  const ofTwo = past.week.trends.find(({ version }) => version === "2");
  expect(ofTwo.lines[0].points.map((point) => point[5])).toEqual([0.5, 0.5, 0.5]);
});

test("agents come most urgent first, with those that have never run", async () => {
  const alerts = [{ kind: "floor", message: "Under the floor." }];
  const results = await storeRuns(memoryStore(), [
    aRun({ agent: "a" }),
    aRun({ agent: "b", items: [] }),
    aRun({ agent: "c", alerts }),
    aRun({ agent: "d", hour: -1, alerts }),
    aRun({ agent: "d" }),
  ]);
  for (const [agent, problem] of [
    ["e", "No role."],
    ["f", null],
  ]) {
    await results.write(
      `status/${agent}.json`,
      JSON.stringify({ format: 1, agent, checkedAt: isoTime(START), problem }),
    );
  }
  const { agents } = await readReport(results, START + 2 * HOUR);
  expect(agents.map(({ name, state }) => `${name} ${state}`)).toEqual([
    "c alerting",
    "e failing",
    "b quiet",
    "f waiting",
    "a ok",
    "d ok",
  ]);
});

test("skipped traffic and unread windows are counted apart", async () => {
  const { past } = await buildAgentView([
    aSkippedRun({ traffic: null }),
    aSkippedRun({ hour: 1, traffic: 300 }),
    aRun({ hour: 2 }),
  ]);
  expect(past.day).toMatchObject({ traffic: 400, skippedTraffic: 300, uncountedRuns: 1 });
});

test("feedback, latency, tokens and cost are pooled into trends", async () => {
  const given = (positive, negative, p50) => ({
    feedback: { positive, negative, toPositive: 0, toNegative: 0, positiveRate: null, disliked: [] },
    latencyMs: { p50, p95: p50, histogram: `${16 * Math.log2(p50)}:${p50}` },
    usage: { inputTokens: p50, outputTokens: 10, traffic: 100 },
    cost: { mean: 0.5, total: 50, traffic: 100 },
  });
  const { past } = await buildAgentView([
    aRun(given(9, 1, 256)),
    aRun({ hour: 1, ...given(21, 9, 1024) }),
    aRun({ hour: 2 }),
  ]);
  const measures = Object.fromEntries(past.week.trends[0].figures.map((one) => [one.kind, one]));
  expect(measures).toMatchObject({
    feedback: {
      points: [
        [180, 120, 0.1, 10],
        [120, 60, 0.3, 30],
      ],
      overall: [0.25, 40],
    },
    latency: { overall: [1024, 1024] },
    tokens: { overall: [650, 10] },
    cost: { overall: [0.5, 100] },
  });
});

test("a damaged document is named, and costs no other agent its report", async () => {
  const results = await storeRuns(memoryStore(), [aRun({ agent: "a" }), aRun({ agent: "b" })]);
  await results.write("rollups/history/a.json", "{");
  const { agents, problems } = await readReport(results, START);
  expect(problems).toEqual([expect.stringContaining("rollups/history/a.json")]);
  expect(agents.map(({ past }) => past?.day.runs)).toEqual([undefined, 1]);
});

test("a refresh of 20 agents' costliest runs reads under 15 MB, and no run once it has their examples, and the page stays under 5 MB", async () => {
  const results = memoryStore();
  const { end } = await storeCrowd(results, { agents: 20, days: 9 });
  async function refresh() {
    const { counted, seen } = counting(results);
    expect((await refreshReport(counted, end, { maxBytes: REFRESH_BYTES })).due).toEqual([]);
    expect(seen.bytesRead).toBeLessThan(15_000_000);
    return seen;
  }
  expect((await refresh()).reads.filter((key) => key.startsWith("runs/"))).not.toEqual([]);
  await refreshReport(results, end);
  const seen = await refresh();
  expect(seen.reads.filter((key) => !/^(report|rollups\/views|latest|status)\//.test(key))).toEqual([]);
  expect(seen.writes).toBe(1);
  const { text } = await results.read(REPORT_KEY);
  expect(Buffer.byteLength(text)).toBeLessThan(5_000_000);
  const { agents } = JSON.parse(/id="report">(.*?)<\/script>/s.exec(text)[1]);
  expect(agents.map(({ past }) => past.quarter.tally.runs)).toEqual(Array(20).fill(216));
  expect(Math.min(...agents.map(({ examples }) => examples.failures.length))).toBeGreaterThanOrEqual(4);
});

test("ratings that are changed an hour later count as what they became", async () => {
  const feedback = (counts) => ({
    positive: 0,
    negative: 0,
    toPositive: 0,
    toNegative: 0,
    positiveRate: null,
    disliked: [],
    ...counts,
  });
  const { past } = await buildAgentView([
    aRun({ feedback: feedback({ positive: 10 }) }),
    aRun({ hour: 1, feedback: feedback({ toNegative: 10 }) }),
  ]);
  for (const { tally, trends } of [past.week, past.quarter]) {
    expect(ofSource(tally.measures, "feedback")).toMatchObject([{ passed: 0, failed: 10 }]);
    expect(trends[0].figures.find(({ kind }) => kind === "feedback").overall).toEqual([1, 10]);
  }
});

test("windows in which nothing could be judged widen the week's interval", async () => {
  const tooLong = (hour) =>
    aRun({ hour, items: someItems(1, 0, { results: { relevance: { outcome: "errored", score: null } } }) });
  const { past } = await buildAgentView([
    ...hourly(70, () => ({ items: someItems(1, 0) })),
    ...Array.from({ length: 30 }, (_, n) => tooLong(70 + n)),
  ]);
  const { rate } = past.week.tally.measures[0];
  expect([rate.estimate, rate.low < 0.7, rate.unjudged.share]).toEqual([1, true, expect.closeTo(0.3, 9)]);
});
