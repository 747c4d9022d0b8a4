import { expect, test } from "vitest";
import { DAY, isoTime } from "../../src/util/time.ts";
import { say, traceId } from "../support/builders.ts";
import { anItem, aRun, FAILED, PASSED, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { serveRuns } from "./support.ts";

const at = (hour) => isoTime(START + hour * 3_600_000);
const listIds = ({ picks }) => picks.map((pick) => pick.traceId);

/** Ten days of one run each. Every run has one failure whose tool result alone has the word. */
const tenDays = () =>
  Array.from({ length: 10 }, (_, day) => {
    const result = { role: "tool", parts: [{ type: "tool_result", result: `${"x ".repeat(9000)} Wállet locked` }] };
    const messages = [say("system", "Mind the ledger."), say("user", "Pay"), result, say("assistant", "Paid.")];
    const rest = { version: day < 8 ? "1" : "2", startedAt: at(24 * day) };
    const failure = anItem({ n: 100 * day + 50, messages, results: { relevance: FAILED }, ...rest });
    return aRun({ hour: 24 * day, items: [failure, ...someItems(3, 1, { first: 100 * day + 1, ...rest })], broken: 2 });
  });

test("search and filters cover every stored pick of the period, paged, with the true total", async () => {
  const { get } = await serveRuns(tenDays());
  const count = async (query) => (await get(`picks?${query}`)).total;
  expect(await count("q=&outcome=&from=&to=&limit=")).toBe(7 * 5);
  expect(await count(`from=${at(0)}`)).toBe(50);
  expect(await count("q=LOCKED+wallet")).toBe(7);
  expect(await count("q=wallet+absent")).toBe(0);
  expect(await count("q=ledger")).toBe(0);
  expect(await count("q=does+not+answer")).toBe(14);
  expect(await count("outcome=passed&where=version=2")).toBe(6);
  expect(await count(`outcome=failed&from=2026-11-02&to=${at(48)}`)).toBe(4);
  expect(await count(`q=${traceId(950)}`)).toBe(1);
  const pages = await Promise.all([0, 3, 6].map((offset) => get(`picks?q=wallet&limit=3&offset=${offset}`)));
  expect(pages.flatMap(listIds)).toEqual([9, 8, 7, 6, 5, 4, 3].map((day) => traceId(100 * day + 50)));
  expect((await get("picks?where=version=2")).crashed).toEqual({
    total: 4,
    traceIds: [216, 192].map((hour) => traceId(0xbad000 + hour)),
  });
});

test("a pick's link lasts after the pick has left the week, and gives what show prints", async () => {
  const { get, ask, spotcheck } = await serveRuns(tenDays());
  expect(await get(`picks/${traceId(50)}`)).toEqual((await spotcheck("show", traceId(50), "--json")).json[0]);
  expect((await get(`picks/${traceId(50)}/page`)).steps[2].text).toMatch(/^(x ){9000} Wállet locked$/);
  for (const path of ["picks/abc", "picks/abc/page"]) expect((await ask(path)).status).toBe(404);
});

test("names and ids that mean something in a path are only names and ids", async () => {
  const [agent, key] = ["../a/b?c#%2F é", "t/1#x%20"];
  const { ask } = await serveRuns([aRun({ agent, items: [anItem({ traceId: "t/1", key })] })]);
  expect((await ask("picks", undefined, agent)).body.picks).toMatchObject([{ key }]);
  expect((await ask(`picks/${encodeURIComponent(key)}/page`, undefined, agent)).body).toMatchObject({ key });
  expect((await ask("picks", undefined, "../state")).status).toBe(404);
});

test("a trial's verdicts are listed only for that run, and a suite's picks are left out of monitoring", async () => {
  const live = aRun({ items: someItems(2, 0) });
  const trial = aRun({ kind: "adhoc", run: "adhoc-rejudge-1", rejudgeOf: live.summary.run, items: someItems(0, 2) });
  const suite = aRun({ kind: "adhoc", run: "adhoc-1", items: someItems(0, 3, { first: 10 }) });
  const { get } = await serveRuns([live, trial, suite]);
  const totals = ["", "purpose=monitoring", "run=adhoc-rejudge-1"].map((scope) => get(`picks?outcome=failed&${scope}`));
  expect((await Promise.all(totals)).map(({ total }) => total)).toEqual([3, 0, 2]);
  expect((await get(`picks/${traceId(1)}/page`)).failed).toEqual([]);
  expect((await get(`picks/${traceId(1)}/page?run=adhoc-rejudge-1`)).failed).toEqual(["relevance"]);
});

test.for([
  ["picks?limit=-1", "limit is"],
  ["picks?outcome=bad", "outcome is"],
  ["picks?from=2026-02-30", "from is"],
  ["picks?from=2026-11-03&to=2026-11-02", "from must be before to"],
  ["picks?where=tenat=a", 'where names "tenat"'],
  ["picks?outcom=failed", 'no option "outcom"'],
  ["trend?run=gone", 'no run "gone"'],
])("%s is refused with its cause", async ([path, cause]) => {
  const { ask } = await serveRuns([aRun()]);
  expect(await ask(path)).toEqual({ status: 400, body: { error: expect.stringContaining(cause) } });
});

test.for([true, false])(
  "a new run and an erasure show at once, though runs are kept in memory (report: %s)",
  async (hasReport) => {
    const { get, results, spotcheck } = await serveRuns([aRun({ items: [anItem({ userText: "Zebra marmalade" })] })]);
    if (hasReport) await spotcheck("report");
    expect((await get("picks?q=zebra")).total).toBe(1);
    await storeRuns(results, [aRun({ hour: 1, items: [anItem({ n: 2, userText: "Zebra crossing" })] })]);
    expect((await get("picks?q=zebra")).total).toBe(2);
    await spotcheck("erase", "--trace-id", traceId(1));
    expect(listIds(await get("picks?q=zebra"))).toEqual([traceId(2)]);
    expect(JSON.stringify([await get("picks"), await get(`picks/${traceId(1)}/page`)])).not.toContain("marmalade");
  },
);

test("a slice has its own rate and trend", async () => {
  const items = (day) => [
    ...someItems(4, 0, { first: 100 * day, dimensions: { tool: ["look"] } }),
    ...someItems(day < 2 ? 4 : 1, day < 2 ? 0 : 3, { first: 100 * day + 50, dimensions: { tool: ["pay"] } }),
  ];
  const { get } = await serveRuns([0, 1, 2].map((day) => aRun({ hour: 24 * day, items: items(day) })));
  const { period } = await get("trend?where=tool=pay");
  expect(period.trends[0].lines[0].points.map((point) => point[5])).toEqual([1, 1, 0.25]);
  expect([period.tally.measures[0].rate.estimate, period.tally.to]).toEqual([0.75, START + 2 * DAY + 3_600_000]);
});

const twoEvaluators = () =>
  Array.from({ length: 60 }, (_, n) =>
    anItem({
      n: n + 1,
      dimensions: { tool: [n % 3 ? "look" : "pay"] },
      results: { relevance: n % 5 ? PASSED : FAILED, coherence: n % 2 ? PASSED : { outcome: "skipped", score: null } },
    }),
  );
const labelAll = (ask, picks, label) =>
  ask(
    "labels",
    picks.flatMap(({ traceId: id, evaluators }) => evaluators.map((evaluator) => ({ traceId: id, evaluator, label }))),
  );

test("a review is drawn once for all evaluators, is blind, and corrects the rates as its labels come", async () => {
  const { ask, get, spotcheck } = await serveRuns([aRun({ items: twoEvaluators() })]);
  expect(await get("review")).toMatchObject({ picks: [], remaining: 60 });
  const { body: review } = await ask("review", { count: 30 });
  expect(JSON.stringify(review.picks)).not.toMatch(/passed|failed|answers the question|not answer/);
  for (const { traceId: id, evaluators } of review.picks) {
    expect(evaluators.toSorted()).toEqual(Number.parseInt(id, 16) % 2 ? ["relevance"] : ["coherence", "relevance"]);
  }
  await labelAll(ask, review.picks.slice(0, 20), "fail");
  expect(listIds(await get("review")).sort()).toEqual(listIds({ picks: review.picks.slice(20) }).sort());
  const calibrations = await get("calibration");
  expect(calibrations.map(({ correctedRate }) => correctedRate.estimate < 0.3)).toEqual([true, true]);
  expect(calibrations.map(({ correctedRate }) => correctedRate)).toEqual(
    (await spotcheck("calibrate", "--json")).json.map(({ correctedRate }) => correctedRate),
  );
});

test("a review within a slice corrects that slice, and does not pass its labels off as the whole traffic's", async () => {
  const { ask, get, spotcheck } = await serveRuns([aRun({ items: twoEvaluators() })]);
  const { body: review } = await ask("review", { where: "tool=pay" });
  expect(review.picks.map(({ traceId: id }) => Number.parseInt(id, 16) % 3)).toEqual(Array(20).fill(1));
  await labelAll(ask, review.picks, "fail");
  expect((await get("calibration?where=tool=pay"))[1]).toMatchObject({ correctedRate: { estimate: 0 } });
  const correctWhole = async () => (await spotcheck("calibrate", "--evaluator", "relevance", "--json")).json[0];
  expect(await correctWhole()).toMatchObject({ labelled: 20, correctedRate: null });
  await labelAll(ask, (await ask("review", { count: 10 })).body.picks, "pass");
  // The slice is a third of the traffic, although it has two thirds of the labels.
  const { low, high } = (await correctWhole()).correctedRate;
  expect([1 / 3 < low, low < 2 / 3, 2 / 3 < high]).toEqual([true, true, true]);
});

test("an objection to a verdict stays out of the corrected rate, even on a pick that a review drew", async () => {
  const { ask, get } = await serveRuns([aRun()]);
  await ask("review", {});
  const label = { traceId: traceId(1), evaluator: "relevance", label: "fail", note: "Wrong order." };
  expect((await ask("labels", { ...label, volunteered: true })).body).toMatchObject({ added: 1, volunteered: 1 });
  expect(await get("calibration")).toMatchObject([{ labelled: 1, agreement: 0, correctedRate: null }]);
  expect((await get(`picks/${traceId(1)}/page`)).labels).toMatchObject([
    { ...label, drawn: false, author: expect.any(String), at: isoTime(START + DAY) },
  ]);
  for (const wrong of [{ evaluator: "relevanse" }, { traceId: "abc" }, { label: "maybe" }]) {
    expect((await ask("labels", [label, { ...label, ...wrong }])).status).toBe(400);
  }
});
