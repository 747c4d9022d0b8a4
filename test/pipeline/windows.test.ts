import { describe, expect, test } from "vitest";
import { planBackfill } from "../../src/pipeline/backfill.ts";
import { readCursor } from "../../src/pipeline/cursor.ts";
import { planWindow } from "../../src/pipeline/planning.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { newestWindow, readGridHistory, uncovered } from "../../src/pipeline/windows.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { anAgent } from "../support/builders.ts";
import { at, jobRig } from "../support/job-rig.ts";

const listStarts = (summaries) => summaries.map(({ window }) => window.from.slice(11, 16));

describe("the grid", () => {
  test.for([
    ["10:09:59.990", 1, "08:00", "09:00"],
    ["10:10:00", 1, "09:00", "10:00"],
    ["10:31", 1 / 3, "10:00", "10:20"],
    ["10:31", 0.3333333, "10:00", "10:20"],
    ["13:00", 6, "06:00", "12:00"],
  ])("at %s with cells of %f hours, the newest is %s to %s", ([now, lookbackHours, from, to]) => {
    expect(newestWindow(anAgent({ lookbackHours }), at(now))).toEqual({ from: at(from), to: at(to) });
  });

  test("what ranges leave of another, whatever their order and overlap", () => {
    const covers = [
      [8, 12],
      [-5, 1],
      [3, 5],
      [4, 6],
      [20, 30],
    ].map(([from, to]) => ({ from, to }));
    expect(uncovered({ from: 0, to: 10 }, covers)).toEqual([
      { from: 1, to: 3 },
      { from: 6, to: 8 },
    ]);
  });
});

describe("ticks", () => {
  test("the first takes only the last complete window", async () => {
    const rig = await jobRig();
    rig.addTraces(4, { from: at("07:00"), hours: 4 });
    await rig.tickAndDrain();
    expect(await rig.summaries()).toMatchObject([
      { run: "20261201T090000Z-20261201T100000Z", kind: "live", status: "completed", funnel: { found: 4 } },
    ]);
    expect(rig.logs.filter(({ event }) => event === "tick_done")).toHaveLength(1);
  });

  test("two at once, then sixty in a minute, judge a window once", async () => {
    const rig = await jobRig();
    rig.addTraces(4);
    await Promise.all([tick(rig.job), tick(rig.job)]);
    for (let second = 0; second < 60; second++) {
      rig.setClock(at("10:15") + second * 1000);
      await tick(rig.job);
    }
    await rig.drain();
    expect(rig.foundry.runs).toHaveLength(1);
    expect(await rig.summaries()).toHaveLength(1);
  });

  test("one that comes 10 ms early skips nothing", async () => {
    const rig = await jobRig();
    for (const time of ["10:15", "11:09:59.990", "12:10"]) await rig.tickAndDrain(at(time));
    expect(listStarts(await rig.summaries())).toEqual(["09:00", "10:00", "11:00"]);
  });

  test("after three days without one, the present window goes first and the rest oldest first", async () => {
    const rig = await jobRig();
    await rig.tickAndDrain();
    rig.setClock(at("10:15") + 3 * DAY);
    await tick(rig.job);
    expect((await rig.summaries()).at(-1).window.to).toBe("2026-12-04T10:00:00.000Z");
    const queued = rig.waiting.map(({ body }) => body.window.from);
    expect(queued).toEqual(Array.from({ length: 71 }, (_, i) => at("10:00") + i * HOUR));
    await rig.drain();
    expect(await readCursor(rig.job.state, rig.job.agents[0])).toMatchObject({ at: at("10:00") + 3 * DAY, ahead: [] });
    expect(JSON.parse((await rig.job.results.read("latest/support.json")).text).window.to).toBe(
      "2026-12-04T10:00:00.000Z",
    );
  });

  test("windows more than seven days back are recorded as skipped", async () => {
    const rig = await jobRig({ agent: { lookbackHours: 24 } });
    await rig.tickAndDrain();
    await rig.tickAndDrain(at("10:15") + 10 * DAY);
    const summaries = await rig.summaries();
    expect(summaries.map(({ status }) => status)).toEqual([
      "empty",
      ...Array(3).fill("skipped"),
      ...Array(7).fill("empty"),
    ]);
    expect(summaries[1].notes[0]).toMatch(/7 days.*backfill/);
  });

  test("a change of lookbackHours leaves neither a gap nor an overlap", async () => {
    const rig = await jobRig();
    await rig.tickAndDrain();
    rig.job.agents[0].lookbackHours = 6;
    await rig.tickAndDrain(at("18:15"));
    expect(listStarts(await rig.summaries())).toEqual(["09:00", "10:00", "12:00"]);
  });

  test("windows that a backfill made on another grid are kept whole, and no trace is judged twice", async () => {
    const rig = await jobRig();
    rig.addTraces(1, { hours: 10 });
    await rig.tickAndDrain();
    rig.setClock(at("19:15"));
    const coarse = { ...rig.job.agents[0], lookbackHours: 3 };
    const [first, stale] = (await planBackfill(rig.job, coarse, { from: at("12:00"), to: at("18:00") })).tasks;
    await planWindow(rig.job, first);
    await rig.tickAndDrain();
    await expect(planWindow(rig.job, stale)).rejects.toThrow(/overlaps a window of another lookbackHours/);

    const hours = ["09", "10", "11", "12", "15", "16", "17", "18"];
    expect(listStarts(await rig.summaries())).toEqual(hours.map((hour) => `${hour}:00`));
    const judged = rig.foundry.runs.flatMap((run) => run.data_source.trace_ids);
    expect([judged.length, new Set(judged).size]).toEqual([10, 10]);
    expect((await readGridHistory(rig.job.state, coarse)).map(({ step }) => step / HOUR)).toEqual([1, 3, 1]);
  });

  test("the first takes up a backfilled window that its own cell lies in", async () => {
    const rig = await jobRig({ start: at("12:15") });
    const coarse = { ...rig.job.agents[0], lookbackHours: 6 };
    await planWindow(rig.job, (await planBackfill(rig.job, coarse, { from: at("06:00"), to: at("12:00") })).tasks[0]);
    await rig.tickAndDrain();
    await rig.tickAndDrain(at("13:15"));
    expect(listStarts(await rig.summaries())).toEqual(["06:00", "12:00"]);
  });

  test("a window that cannot be read keeps the cursor, shows in the status, and holds up no later one", async () => {
    const rig = await jobRig();
    const scan = rig.source.scan.bind(rig.source);
    rig.source.scan = (request, take) => {
      if (request.window.from === at("09:00")) throw new ServiceError("transient", "A partial result.");
      return scan(request, take);
    };
    await expect(tick(rig.job)).rejects.toThrow("support: A partial result.");
    expect(JSON.parse((await rig.job.results.read("status/support.json")).text).problem).toBe("A partial result.");
    await rig.tickAndDrain(at("11:15"));
    expect(listStarts(await rig.summaries())).toEqual(["10:00"]);
    expect((await readCursor(rig.job.state, rig.job.agents[0])).at).toBe(at("09:00"));

    rig.source.scan = scan;
    await rig.tickAndDrain(at("11:30"));
    expect(listStarts(await rig.summaries())).toEqual(["09:00", "10:00"]);
  });

  test("a span that comes after its interaction was read is counted in the next window's notes", async () => {
    const rig = await jobRig();
    rig.addTraces(2);
    rig.traffic[0].lateSpanAt = at("10:12");
    rig.traffic[1].lateSpanAt = at("10:20");
    await rig.tickAndDrain();
    await rig.tickAndDrain(at("11:15"));
    expect((await rig.summaries())[1].notes).toEqual([expect.stringMatching(/^1 of the agent's spans arrived/)]);
  });
});

describe("many agents", () => {
  const agents = Array.from({ length: 12 }, (_, i) => ({ name: `agent-${i}` }));

  test("one's failure stops no other, and the tick is not reported as done", async () => {
    const rig = await jobRig({ agents });
    rig.job.traceSource = ({ name }) =>
      name === "agent-0" ? { scan: () => Promise.reject(new Error("Broken.")) } : rig.source;
    await expect(tick(rig.job)).rejects.toThrow("agent-0: Broken.");
    expect(await rig.summaries()).toHaveLength(11);
    expect(rig.logs.map(({ event }) => event)).not.toContain("tick_done");
  });

  test("those that slow ones leave no time for go onto the queue", async () => {
    const rig = await jobRig({ agents });
    const scan = rig.source.scan.bind(rig.source);
    rig.source.scan = (request, take) => {
      rig.setClock(rig.job.now() + MINUTE);
      return scan(request, take);
    };
    await tick(rig.job);
    expect(rig.waiting).toHaveLength(8);
    await rig.drain();
    expect(await rig.summaries()).toHaveLength(12);
  });
});

test("the timer takes 32 agents itself, and the queue takes the others", async () => {
  const agents = Array.from({ length: 40 }, (_, n) => ({ name: `agent-${n}` }));
  const rig = await jobRig({ agents });
  await tick(rig.job);
  expect(rig.waiting.map(({ body }) => body.agent)).toEqual(agents.slice(32).map(({ name }) => name));
  expect(await rig.summaries()).toHaveLength(32);
  await rig.drain();
  expect(await rig.summaries()).toHaveLength(40);
});
