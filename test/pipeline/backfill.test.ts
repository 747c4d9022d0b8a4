import { expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { planBackfill } from "../../src/pipeline/backfill.ts";
import { finishTasks } from "../../src/pipeline/run-tasks.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { HOUR } from "../../src/util/time.ts";
import { at, jobRig } from "../support/job-rig.ts";

const RANGE = { from: at("10:00") - 30 * HOUR, to: at("10:00") };

/** Backfills 30 windows, and gives the shared documents. Each attempt is abandoned after that many windows. */
async function backfill(...attempts) {
  const rig = await jobRig({ foundry: { verdict: ({ traceId }) => !traceId.endsWith("1") } });
  rig.addTraces(2, { from: RANGE.from, hours: 30 });
  for (const stopAfter of attempts) {
    let done = 0;
    for await (const { error } of finishTasks(rig.job, (await planBackfill(rig.job, rig.job.agents[0], RANGE)).tasks)) {
      expect(error).toBeUndefined();
      if (++done === stopAfter) break;
    }
  }
  expect([rig.foundry.runs.length, await rig.job.state.list("plans/")]).toEqual([30, []]);
  const read = async (store, key) => JSON.parse((await store.read(key)).text);
  const keys = ["alerts/support/backfill.json", "alerts/support/live.json"];
  return {
    state: await Promise.all(keys.map((key) => read(rig.job.state, key))),
    history: await read(rig.job.results, "rollups/history/support.json"),
    latest: (await read(rig.job.results, "latest/support.json")).run,
  };
}

test("a backfill that is stopped and repeated leaves the same shared documents as one that is not", async () => {
  expect(await backfill(10, 27, Infinity)).toEqual(await backfill(Infinity));
});

test("a backfill that finishes the timer's open window leaves its alert for the timer to announce", async () => {
  const rig = await jobRig({ agent: { floor: 0.9 }, foundry: { verdict: () => "failed" } });
  const posted = [];
  rig.job.webhook = async ({ kind }) => void posted.push(kind);
  rig.addTraces(20);
  await tick(rig.job);

  const { state, results, now, traceSource, judges } = rig.job;
  const env = { SPOTCHECK_AGENTS: "support" };
  const spotcheck = createSpotcheck({ env, stores: { state, results }, now, traceSource, judges });
  const summaries = await spotcheck.backfill({ from: "2026-12-01T09:00Z", to: "2026-12-01T10:00Z" });
  expect(summaries).toMatchObject([{ kind: "live", alerts: [{ kind: "floor" }] }]);

  await rig.tickAndDrain();
  expect(posted).toEqual(["floor"]);
  expect(rig.logs.filter(({ event }) => event === "alert")).toHaveLength(1);
});
