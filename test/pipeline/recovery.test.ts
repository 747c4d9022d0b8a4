import { describe, expect, test } from "vitest";
import { advance } from "../../src/pipeline/advance.ts";
import { planWindow } from "../../src/pipeline/planning.ts";
import { handlePoisonedPoll, handlePoll } from "../../src/pipeline/poll.ts";
import { dueTasks, handlePoisonedWindow, handleWindow, tick } from "../../src/pipeline/tick.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/util/time.ts";
import { at, jobRig } from "../support/job-rig.ts";

async function rigWithTraces(options = {}) {
  const rig = await jobRig(options);
  rig.addTraces(3);
  const posts = () => rig.foundry.requests.filter(({ route }) => route === "createRun");
  return { ...rig, posts, statuses: async () => (await rig.summaries()).map(({ status }) => status) };
}

describe("starting a paid run", () => {
  test("a run whose answer was lost is found and adopted, though the list lags and holds 120 runs", async () => {
    const rig = await rigWithTraces({ foundry: { listLagMs: 10 * SECOND, ignoresOrder: true } });
    rig.foundry.inject({ on: "createRun", answer: "lost" });
    await tick(rig.job);
    const [ours] = rig.foundry.runs;
    rig.foundry.runs.unshift(
      ...Array.from({ length: 119 }, (_, i) => ({ ...ours, id: `evalrun_${i}`, name: `other ${i}`, madeAt: 0 })),
    );
    await handlePoll(rig.job, rig.waiting[0].body);
    await rig.drain();
    expect(rig.posts()).toHaveLength(1);
    expect((await rig.summaries())[0].foundryRuns).toMatchObject([{ runId: ours.id }]);
  });

  test("after a 500 that made no run, it is posted again once the list has had time", async () => {
    const rig = await rigWithTraces();
    rig.foundry.inject({ on: "createRun", status: 500 });
    await tick(rig.job);
    await handlePoll(rig.job, rig.waiting[0].body);
    expect(rig.posts()).toHaveLength(1);
    await rig.drain();
    expect([rig.foundry.runs.length, await rig.statuses()]).toEqual([1, ["completed"]]);
  });

  test("Retry-After holds for the next message, and for a tick that comes sooner", async () => {
    const rig = await rigWithTraces();
    rig.foundry.inject({ on: "createRun", status: 429, headers: { "retry-after": "300" } });
    await tick(rig.job);
    expect(rig.waiting[0].delayMs).toBe(300 * SECOND);
    rig.setClock(at("10:19"));
    await tick(rig.job);
    await rig.drain(1);
    expect(rig.posts()).toHaveLength(1);
    await rig.drain();
    expect(await rig.statuses()).toEqual(["completed"]);
  });

  test("a request frozen on its way, which becomes a duplicate run after the window is done, is cancelled and reported", async () => {
    const [arrived, thaw] = [withResolvers(), withResolvers()];
    const rig = await rigWithTraces();
    rig.foundry.options.before = async ({ route }) => {
      if (route !== "createRun" || rig.posts().length > 1) return;
      arrived.resolve();
      await thaw.promise;
    };
    const frozen = tick(rig.job);
    await arrived.promise;
    await rig.tickAndDrain(at("10:30"));
    const before = await rig.summaries();
    thaw.resolve();
    await frozen;
    await rig.drain();
    expect(rig.foundry.runs.map(({ status }) => status)).toEqual(["completed", "canceled"]);
    expect(rig.logs.filter(({ twin }) => twin)).toMatchObject([{ twin: rig.foundry.runs[1].id, level: "warn" }]);
    expect(await rig.summaries()).toEqual(before);
  });

  test("a worker that wakes with an old copy of the plan does not end the search for duplicate runs", async () => {
    const rig = await rigWithTraces();
    const { stored: oldCopy } = await planWindow(rig.job, (await dueTasks(rig.job, rig.job.agents[0]))[0]);
    rig.foundry.inject({ on: "createRun", status: 500 });
    await rig.tickAndDrain();
    await advance(rig.job, oldCopy);
    expect([await rig.statuses(), rig.stateKeys("plans/").length]).toEqual([["completed"], 1]);

    rig.foundry.inject({ on: "listRuns", status: 503 });
    await rig.tickAndDrain(at("10:15") + 7 * HOUR);
    expect(rig.foundry.requests.at(-1)).toMatchObject({ route: "listRuns", status: 200 });
    expect(rig.stateKeys("plans/")).toEqual([]);
  });

  test("an eval that was deleted in the portal is made again", async () => {
    const rig = await rigWithTraces();
    await rig.tickAndDrain();
    rig.foundry.deleteEval(rig.foundry.evals[0].id);
    rig.addTraces(3, { from: at("10:00") });
    await rig.tickAndDrain(at("11:15"));
    expect([rig.foundry.evals.length, await rig.statuses()]).toEqual([2, ["completed", "completed"]]);
  });
});

function withResolvers() {
  const made = {};
  made.promise = new Promise((resolve) => (made.resolve = resolve));
  return made;
}

describe("a set-up fault", () => {
  test("names the role and keeps the window until it is granted", async () => {
    const rig = await rigWithTraces({ foundry: { missingRole: true } });
    await expect(tick(rig.job)).rejects.toThrow("Foundry User");
    await rig.tickAndDrain(at("10:30"));
    expect(await rig.statuses()).toEqual([]);
    expect(JSON.parse((await rig.job.results.read("status/support.json")).text).problem).toContain("Foundry User");
    expect(rig.logs.map(({ event }) => event)).not.toContain("tick_done");

    rig.foundry.options.missingRole = false;
    await rig.tickAndDrain(at("10:45"));
    expect([rig.foundry.runs.length, await rig.statuses()]).toEqual([1, ["completed"]]);
  });

  test("that was a wrong endpoint is fixed by correcting the setting", async () => {
    const rig = await rigWithTraces();
    const [agent] = rig.job.agents;
    rig.job.agents = [{ ...agent, projectEndpoint: agent.projectEndpoint.replace(/test$/, "tset") }];
    await expect(tick(rig.job)).rejects.toThrow("AZURE_AI_PROJECT_ENDPOINT");
    rig.job.agents = [agent];
    await rig.tickAndDrain(at("10:30"));
    expect(await rig.statuses()).toEqual(["completed"]);
  });

  test("that nobody fixes ends in a failed summary after seven days", async () => {
    const rig = await rigWithTraces({ agent: { lookbackHours: 1 }, foundry: { missingRole: true } });
    await expect(tick(rig.job)).rejects.toThrow("Foundry User");
    await rig.tickAndDrain(at("10:20") + 7 * DAY);
    const [first] = await rig.summaries();
    expect(first).toMatchObject({
      status: "failed",
      notes: expect.arrayContaining([expect.stringMatching(/7 days.*Foundry User/s)]),
    });
    expect(rig.stateKeys("plans/")).toEqual([]);
  });

  test("in the project's own access to the traces is got round by sending the picks inline", async () => {
    const failsRun = (run) => run.data_source.trace_ids && { code: "ApplicationInsightsAccessDenied", message: "No." };
    const rig = await rigWithTraces({ foundry: { failsRun } });
    await rig.tickAndDrain();
    expect(await rig.summaries()).toMatchObject([
      { status: "completed", notes: [expect.stringContaining("Log Analytics Reader")] },
    ]);
  });

  test("that fails a run keeps its window too, and is not tried again at every tick", async () => {
    const failsRun = () => ({ code: "ApplicationInsightsAccessDenied", message: "No." });
    const rig = await jobRig({ agent: { mode: "agent-filter", lookbackHours: 24 }, foundry: { failsRun } });
    for (let i = 0; i < 4; i++) await rig.tickAndDrain(at("10:15") + i * 15 * MINUTE);
    expect([rig.foundry.runs.length, await rig.summaries()]).toEqual([1, []]);
    await rig.tickAndDrain(at("10:30") + HOUR);
    expect(rig.foundry.runs).toHaveLength(2);
  });
});

describe("a started run", () => {
  test.for([404, 400])("is not given up for one %i on a poll", async (status) => {
    const rig = await rigWithTraces();
    rig.foundry.inject({ on: "getRun", status });
    await rig.tickAndDrain();
    expect([await rig.statuses(), rig.foundry.runs.length]).toEqual([["completed"], 1]);
  });

  test("that someone deleted ends as failed, and is not paid for again", async () => {
    const rig = await rigWithTraces();
    await tick(rig.job);
    rig.foundry.deleteRun(rig.foundry.runs[0].id);
    await rig.drain();
    expect([await rig.statuses(), rig.foundry.runs.length]).toEqual([["failed"], 1]);
  });

  test("that completes just as it is cancelled keeps its verdicts, though the next poll fails", async () => {
    const rig = await rigWithTraces({ agent: { runDeadlineHours: 0.1 }, foundry: { polls: Infinity } });
    rig.foundry.inject({ on: "cancelRun", status: 200, body: {}, times: Infinity });
    rig.foundry.options.after = async ({ route }) => {
      if (route !== "cancelRun") return;
      rig.foundry.options.polls = 1;
      rig.foundry.inject({ on: "getRun", status: 429, headers: { "retry-after": "60" } });
    };
    await rig.tickAndDrain();
    expect(await rig.statuses()).toEqual(["completed"]);
  });

  test("ends at its deadline though it cannot be cancelled, and says so", async () => {
    const rig = await rigWithTraces({ agent: { runDeadlineHours: 0.1 }, foundry: { polls: Infinity } });
    rig.foundry.inject({ on: "cancelRun", status: 500, times: Infinity });
    await rig.tickAndDrain();
    expect(await rig.summaries()).toMatchObject([
      { status: "failed", notes: expect.arrayContaining([expect.stringContaining("would not cancel it")]) },
    ]);
    expect(rig.job.now()).toBeLessThan(at("10:45"));
  });
});

describe("a waiting plan", () => {
  test("stores no text once storeContent is off, though some of its runs have ended", async () => {
    const verdict = () => ({ passed: false, score: 1, reason: "It quotes the order" });
    const rig = await rigWithTraces({ agent: { rowsPerRun: 2 }, foundry: { verdict } });
    await tick(rig.job);
    rig.foundry.options.after = async ({ route }) => {
      if (route === "listItems") rig.foundry.inject({ on: "getRun", status: 503 });
    };
    await rig.drain(1);
    const stored = (store) => [...store.documents.values()].map(({ text }) => text).join();
    expect(stored(rig.job.state)).toContain("It quotes the order");

    rig.job.agents[0].storeContent = false;
    await rig.drain();
    expect(await rig.statuses()).toEqual(["completed"]);
    expect(stored(rig.job.results) + stored(rig.job.state)).not.toMatch(/quotes the order|Where is|On its way/);
  });

  test("keeps to a cap that was lowered", async () => {
    const rig = await rigWithTraces({ foundry: { missingRole: true } });
    await expect(tick(rig.job)).rejects.toThrow("Foundry User");
    rig.foundry.options.missingRole = false;
    rig.job.agents[0].maxTracesPerDay = 0;
    await rig.tickAndDrain();
    expect([await rig.statuses(), rig.foundry.runs]).toEqual([["skipped"], []]);
  });

  test("of an adhoc run with a wrong setting does not make the job look failed", async () => {
    const rig = await rigWithTraces();
    const [task] = await dueTasks(rig.job, rig.job.agents[0]);
    const agent = { ...task.agent, projectEndpoint: rig.foundry.endpoint.replace(/test$/, "typo") };
    const { stored } = await planWindow(rig.job, { ...task, agent, kind: "adhoc", run: "adhoc-typo" });
    await expect(advance(rig.job, stored)).rejects.toMatchObject({ kind: "setup" });
    await tick(rig.job);
    expect(rig.logs.at(-1).event).toBe("tick_done");
    expect(JSON.parse((await rig.job.results.read("status/support.json")).text).problem).toBeNull();
  });
});

describe("messages", () => {
  test("one delivered again after the end starts no run and changes no result", async () => {
    const rig = await rigWithTraces();
    const [message] = await rig.tickAndDrain();
    const before = new Map(rig.job.results.documents);
    await handlePoll(rig.job, message.body);
    expect([rig.foundry.runs.length, rig.waiting, rig.job.results.documents]).toEqual([1, [], before]);
  });

  test("a lost one is made good by the next tick", async () => {
    const rig = await rigWithTraces();
    await tick(rig.job);
    rig.waiting.pop();
    await rig.tickAndDrain(at("10:30"));
    expect([rig.foundry.runs.length, await rig.statuses()]).toEqual([1, ["completed"]]);
  });

  test("ticks do not multiply the messages of a long run", async () => {
    const rig = await rigWithTraces({ foundry: { polls: Infinity } });
    for (const time of ["10:15", "10:30", "10:45"]) {
      rig.setClock(at(time));
      await tick(rig.job);
    }
    await rig.drain(3);
    expect(rig.waiting).toHaveLength(1);
  });

  test("a poisoned one is picked up again; the third ends the run as failed, with its reason", async () => {
    const rig = await rigWithTraces({ foundry: { polls: Infinity } });
    for (const time of ["10:15", "10:30", "10:45"]) {
      expect(await rig.statuses()).toEqual([]);
      rig.setClock(at(time));
      await tick(rig.job);
      await handlePoisonedPoll(rig.job, rig.waiting.pop().body);
    }
    expect(await rig.summaries()).toMatchObject([
      { status: "failed", notes: expect.arrayContaining([expect.stringContaining("poison queue")]) },
    ]);
    expect(rig.foundry.runs[0].status).toBe("canceled");
  });

  test.for([handlePoll, handlePoisonedPoll, handleWindow, handlePoisonedWindow])(
    "a newer or damaged one is refused (%#)",
    async (handle) => {
      const { job } = await jobRig();
      await expect(async () => handle(job, { format: 2, agent: "support" })).rejects.toThrow(/format 2.*upgrade/);
      for (const body of [123, "{bad", null]) await expect(async () => handle(job, body)).rejects.toThrow("damaged");
    },
  );
});

describe("state", () => {
  test("any document of a newer format is refused and left untouched", async () => {
    const probe = await rigWithTraces();
    await probe.tickAndDrain();
    // The eval's key follows from the stand-in's port, so it differs from rig to rig.
    const keys = [...probe.stateKeys("").filter((key) => !key.startsWith("evals/")), "plans/support/other.json"];
    expect(keys.map((key) => key.split("/")[0])).toEqual([
      "cursors",
      "privacy",
      "cuts",
      "spending",
      "memory",
      "alerts",
      "plans",
    ]);
    for (const key of keys) {
      const rig = await rigWithTraces();
      await rig.job.state.write(key, '{"format":99}');
      const stored = await rig.job.state.read(key);
      await expect(rig.tickAndDrain(), key).rejects.toThrow(/format 99/);
      expect(await rig.job.state.read(key)).toEqual(stored);
    }
  });
});
