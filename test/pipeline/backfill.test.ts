import { expect, test } from "vitest";
import * as z from "zod";
import { createSpotcheck } from "../../src/index.ts";
import { defineDocument } from "../../src/model/document.ts";
import { backfillTasks, finishInBatches } from "../../src/pipeline/backfill.ts";
import { finishTasks } from "../../src/pipeline/run-tasks.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { deferUpdates, readDocument, updateDocument } from "../../src/storage/documents.ts";
import { HOUR } from "../../src/util/time.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { at, jobRig } from "../support/job-rig.ts";

const RANGE = { from: at("10:00") - 30 * HOUR, to: at("10:00") };

/** Backfills 30 windows, and gives the shared documents. Each of `attempts` is a flow, and when it is abandoned. */
async function backfill(...attempts) {
  const rig = await jobRig({ foundry: { verdict: ({ traceId }) => !traceId.endsWith("1") } });
  rig.addTraces(2, { from: RANGE.from, hours: 30 });
  for (const [finish, stopAfter] of attempts) {
    let done = 0;
    for await (const { error } of finish(rig.job, await backfillTasks(rig.job, rig.job.agents[0], RANGE, false))) {
      expect(error).toBeUndefined();
      if (++done === stopAfter) break;
    }
  }
  expect([rig.foundry.runs.length, await rig.job.state.list("plans/")]).toEqual([30, []]);
  const read = async (store, key) => JSON.parse((await store.read(key)).text);
  const keys = ["alerts/support/backfill.json", "alerts/support/live.json", "models/support.json"];
  return {
    state: await Promise.all(keys.map((key) => read(rig.job.state, key))),
    history: await read(rig.job.results, "rollups/history/support.json"),
    latest: (await read(rig.job.results, "latest/support.json")).run,
  };
}

test("storing shared documents in batches gives what storing them each time gives, also after a kill", async () => {
  const expected = await backfill([finishTasks]);
  expect(await backfill([finishInBatches])).toEqual(expected);
  expect(await backfill([finishInBatches, 10], [finishInBatches, 27], [finishInBatches])).toEqual(expected);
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

test("deferred changes are made again on top of another writer's", async () => {
  const kind = defineDocument(z.object({ format: z.literal(1), words: z.array(z.string()) }));
  const add = (store, word) =>
    updateDocument(store, "a/b.json", kind, (old) => ({ format: 1, words: [...(old?.words ?? []), word] }));
  const read = async (store) => (await readDocument(store, "a/b.json", kind))?.value.words;
  const store = memoryStore();
  const deferred = deferUpdates(store, ["a/"]);
  await add(deferred.store, "one");
  await add(store, "other");
  await add(deferred.store, "two");
  expect([await read(deferred.store), await read(store)]).toEqual([["one", "two"], ["other"]]);
  await deferred.flush();
  expect(await read(store)).toEqual(["other", "one", "two"]);
});
