import { expect, test } from "vitest";
import { charge } from "../../src/pipeline/budget.ts";
import { groupBy, sumBy } from "../../src/util/collections.ts";
import { DAY, HOUR, utcDate } from "../../src/util/time.ts";
import { at, jobRig, sizeOf } from "../support/job-rig.ts";

const pickedIn = ({ funnel }) => sumBy(Object.values(funnel.picked), Number);
const sentByDay = ({ runs }) =>
  [...groupBy(runs, (run) => utcDate(run.madeAt)).values()].map((ofDay) => sumBy(ofDay, sizeOf));

async function aDayOfTicks(maxTracesPerDay) {
  const rig = await jobRig({ agent: { maxTracesPerDay, maxTraces: 10 } });
  rig.addTraces(12, { from: at("00:00") - HOUR, hours: 24 });
  for (let hour = 0; hour < 24; hour++) await rig.tickAndDrain(at("00:15") + hour * HOUR);
  return rig.summaries();
}

test("a cap too small for full samples is spread over the day's windows, which say so", async () => {
  const summaries = await aDayOfTicks(72);
  expect(summaries.map(pickedIn)).toEqual(Array(24).fill(3));
  expect(summaries[0].notes).toEqual(["maxTracesPerDay (72) left room for 3 of 10 picks."]);
});

test("a cap smaller than the number of windows is spent evenly, and the others are recorded as skipped", async () => {
  const summaries = await aDayOfTicks(6);
  expect(summaries.flatMap((summary, hour) => (pickedIn(summary) > 0 ? hour : []))).toEqual([0, 4, 8, 12, 16, 20]);
  expect(summaries[1]).toMatchObject({
    status: "skipped",
    funnel: { found: 12 },
    notes: [expect.stringContaining("maxTracesPerDay")],
  });
});

test("catch-up shares what the day's live windows leave, and they keep their full samples", async () => {
  const rig = await jobRig({ agent: { maxTracesPerDay: 300, maxTraces: 10 }, start: at("00:15") });
  await rig.tickAndDrain();
  rig.addTraces(12, { from: at("00:00"), hours: 71 });
  for (let hour = 0; hour < 24; hour++) await rig.tickAndDrain(at("00:15") + 2 * DAY + hour * HOUR);
  const picked = (await rig.summaries()).slice(1).map(pickedIn);
  expect(picked.slice(47)).toEqual(Array(24).fill(10));
  expect(new Set(picked.slice(0, 47))).toEqual(new Set([1, 2]));
  expect(sentByDay(rig.foundry)).toEqual([300]);
});

test("a second try counts against the cap", async () => {
  const rig = await jobRig({
    agent: { maxTracesPerDay: 15, lookbackHours: 24 },
    foundry: { verdict: () => "errored" },
  });
  rig.addTraces(10, { from: at("00:00") - DAY });
  await rig.tickAndDrain();
  expect(sentByDay(rig.foundry)).toEqual([10]);
  expect((await rig.summaries())[0].notes.join(" ")).toContain("maxTracesPerDay (15) left no room for a run of 10");
});

test("twenty workers at once take no more than the cap, and asking again costs nothing", async () => {
  const { job } = await jobRig({ agent: { maxTracesPerDay: 100 } });
  const ask = (key) =>
    charge(job, job.agents[0], { key, wanted: 7, least: 1, window: { from: 0, to: 1 }, scheduled: false });
  const keys = Array.from({ length: 20 }, (_, i) => `run ${i}`);
  const grants = await Promise.all(keys.map(ask));
  expect(sumBy(grants, ({ traces }) => traces)).toBe(100);
  expect(await Promise.all(keys.map(ask))).toEqual(grants);
});
