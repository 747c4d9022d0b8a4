import { expect, test } from "vitest";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { anAgentSpan, TEN } from "../traces/logs/support.ts";
import { aDesk, otlpLines } from "./desk.ts";

const RANGE = ["--from", "2026-12-01T07:00Z", "--to", "2026-12-01T11:00Z", "--json"];
const hoursOf = (summaries) => summaries.map(({ window, status }) => `${window.from.slice(11, 13)} ${status}`);

/** Three traces in each hour from 07:00 to 11:00. */
async function aMorning(keys = {}) {
  const spans = Array.from({ length: 12 }, (_, i) => anAgentSpan({ n: i + 1, start: TEN - (i % 4) * HOUR + MINUTE }));
  const desk = await aDesk({ spans });
  desk.env.SPOTCHECK_AGENTS = JSON.stringify([{ name: "support", maxTraces: 3, ...keys }]);
  return desk;
}

test("says what it may judge, skips a window that has a result, and leaves the cursor and latest/ alone", async () => {
  const desk = await aMorning();
  await desk.spotcheck("run");
  const kept = () => Promise.all([desk.state.read("cursors/support.json"), desk.results.read("latest/support.json")]);
  const before = await kept();
  expect((await desk.spotcheck("backfill", ...RANGE, "--dry-run")).said).toMatch(
    /3 windows have no result. Up to 9 traces/,
  );
  expect(desk.foundry.runs).toHaveLength(1);

  const { json } = await desk.spotcheck("backfill", ...RANGE);
  expect(hoursOf(json)).toEqual(["07 completed", "08 completed", "09 completed"]);
  expect(await kept()).toEqual(before);
  expect(await desk.spotcheck("backfill", ...RANGE)).toMatchObject({ code: 0, json: [] });
  expect(desk.foundry.runs).toHaveLength(4);
});

test("keeps to the cap, and judges the skipped windows on a later day", async () => {
  const desk = await aMorning({ maxTracesPerDay: 6 });
  const { json, said } = await desk.spotcheck("backfill", ...RANGE);
  expect(said).toContain("Up to 6 traces may be judged today");
  expect(hoursOf(json)).toEqual(["07 completed", "08 completed", "09 skipped", "10 skipped"]);
  desk.clock.at += DAY;
  expect(hoursOf((await desk.spotcheck("backfill", ...RANGE)).json)).toEqual(["09 completed", "10 completed"]);
  expect(desk.foundry.runs).toHaveLength(4);
});

test("cuts a file into the same windows", async () => {
  const desk = await aMorning();
  const { json } = await desk.spotcheck("backfill", ...RANGE, "--traces", desk.traces);
  expect(json.map(({ kind, funnel }) => [kind, funnel.found])).toEqual(Array(4).fill(["backfill", 3]));
  expect(desk.logs.requests).toEqual([]);
});

test("a window that one file lacks is judged from another, or from Application Insights", async () => {
  const desk = await aMorning();
  const fileOf = (hour) =>
    desk.file(`${hour}.jsonl`, otlpLines([anAgentSpan({ n: 100 + hour, start: TEN + (hour - 10) * HOUR })]));
  const backfill = async (...flags) => hoursOf((await desk.spotcheck("backfill", ...RANGE, ...flags)).json);
  expect(await backfill("--traces", fileOf(7))).toEqual(["07 completed", "08 empty", "09 empty", "10 empty"]);
  expect(await backfill("--traces", fileOf(7))).toEqual([]);
  expect(await backfill("--traces", fileOf(8))).toEqual(["08 completed", "09 empty", "10 empty"]);
  expect(hoursOf((await desk.spotcheck("run", "--json")).json)).toEqual(["10 completed"]);
  expect(await backfill()).toEqual(["09 completed"]);
});

test("a live window in which one evaluator only errored is judged again when asked", async () => {
  const desk = await aMorning({ evaluators: ["intent_resolution", "violence"] });
  desk.foundry.options.verdict = ({ evaluator }) => (evaluator === "violence" ? "passed" : "rejected");
  expect((await desk.spotcheck("run")).said).toMatch(/an evaluator that scored nothing.*backfill --retry-failed/);
  desk.foundry.options.verdict = () => "passed";
  const lastHour = ["backfill", "--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z", "--json"];
  expect((await desk.spotcheck(...lastHour)).json).toEqual([]);
  const { json } = await desk.spotcheck(...lastHour, "--retry-failed");
  expect(json).toMatchObject([{ status: "completed", evaluators: { intent_resolution: { passed: 3 } } }]);
  expect(JSON.parse((await desk.results.read("latest/support.json")).text)).toEqual(json[0]);
});
