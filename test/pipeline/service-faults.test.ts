import { describe, expect, test, vi } from "vitest";
import { finishTasks } from "../../src/pipeline/run-tasks.ts";
import { dueTasks, handleWindow, tick, windowMessage } from "../../src/pipeline/tick.ts";
import { readStatus } from "../../src/results/repository.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { at, jobRig } from "../support/job-rig.ts";

const named = (...names) => names.map((name) => ({ name }));

describe("a safety evaluator that the region does not offer", () => {
  const listSent = ({ runs, evals }) =>
    runs.map((run) => evals.find(({ id }) => id === run.eval_id).testing_criteria.map(({ name }) => name));
  const expected = {
    status: "partial",
    evaluators: {
      relevance: { passed: 2 },
      violence: { scored: 0, cause: expect.stringContaining("project's region") },
    },
  };

  test("is named, left out for a day for every agent of the project, and then tried again", async () => {
    const rig = await jobRig({ agent: { evaluators: named("relevance", "violence") }, foundry: { capabilities: [] } });
    rig.addTraces(2, { hours: 2 });
    await rig.tickAndDrain();
    rig.job.agents[0] = { ...rig.job.agents[0], name: "billing" };
    await rig.tickAndDrain(at("11:15"));
    expect(await rig.summaries()).toMatchObject([expected, expected]);
    expect(listSent(rig.foundry)).toEqual([["relevance", "violence"], ["relevance"]]);

    rig.foundry.options.capabilities = ["content harm"];
    rig.addTraces(2, { from: at("10:00") + DAY });
    await rig.tickAndDrain(at("11:15") + DAY);
    expect((await rig.summaries()).filter(({ evaluators }) => evaluators.violence?.passed === 2)).toHaveLength(1);
  });

  test("lets the others go on if it fails the whole run", async () => {
    const rig = await jobRig({ agent: { evaluators: named("relevance", "violence") } });
    const error = { code: "UserError", message: "The capability is not supported by the RAI service in this region." };
    rig.foundry.options.failsRun = () => listSent(rig.foundry).at(-1).includes("violence") && error;
    rig.addTraces(2, { hours: 2 });
    await rig.tickAndDrain();
    await rig.tickAndDrain(at("11:15"));
    expect(await rig.summaries()).toMatchObject([expected, expected]);
    expect(listSent(rig.foundry)).toEqual([["relevance", "violence"], ["relevance"], ["relevance"]]);
  });

  test("costs no run if it is the only evaluator, and the window says why it failed", async () => {
    const rig = await jobRig({ agent: { evaluators: named("violence") }, foundry: { capabilities: [] } });
    rig.addTraces(2, { hours: 2 });
    await rig.tickAndDrain();
    await rig.tickAndDrain(at("11:15"));
    expect(rig.foundry.runs).toHaveLength(1);
    expect((await rig.summaries())[1]).toMatchObject({ status: "failed", evaluators: { violence: { errored: 2 } } });
  });
});

describe("reading a run's results", () => {
  async function started(foundry, traces = 5) {
    const rig = await jobRig({ foundry: { pageSize: 2, ...foundry } });
    rig.addTraces(traces);
    await tick(rig.job);
    const outcome = async () => ({
      ...(await rig.summaries())[0].evaluators.intent_resolution,
      runs: rig.foundry.runs.length,
    });
    return { ...rig, outcome };
  }

  test.for(["repeatsPage", "emptiesPages"])(
    "a short list (%s) is read again, and not paid for again",
    async (fault) => {
      const rig = await started({ [fault]: true });
      await rig.drain(3);
      expect(await rig.summaries()).toEqual([]);
      rig.foundry.options[fault] = false;
      await rig.drain();
      expect(await rig.outcome()).toMatchObject({ passed: 5, runs: 1 });
    },
  );

  test("a list that stays short gives what it has, and says so", async () => {
    const rig = await started({ repeatsPage: true });
    await rig.drain();
    expect(await rig.outcome()).toMatchObject({
      passed: 2,
      missing: 3,
      runs: 1,
      cause: expect.stringContaining("fewer results"),
    });
    expect(rig.job.now()).toBeLessThan(at("11:00"));
  });

  test.for(["0", "60"])("with a 429 on every third page and a wait of %s s, each page is read once", async (wait) => {
    const rig = await started({}, 20);
    let pages = 0;
    rig.foundry.options.before = async ({ route }) => {
      if (route === "listItems" && ++pages % 3 === 0)
        rig.foundry.inject({ on: route, status: 429, headers: { "retry-after": wait } });
    };
    await rig.drain(20);
    expect(await rig.outcome()).toMatchObject({ passed: 20, runs: 1 });
    expect(rig.foundry.requests.filter(({ route, status }) => route === "listItems" && status === 200)).toHaveLength(
      10,
    );
  });

  test.for(["getRun", "listItems"])("a gateway's 404 on %s is not taken for a deleted run", async (on) => {
    const rig = await started({});
    rig.foundry.inject({ on, status: 404, answer: "html", times: 4 });
    await rig.drain();
    expect(await rig.outcome()).toMatchObject({ passed: 5, runs: 1 });
  });

  test("a gateway's 404 on the list of runs does not prove that an unanswered request made none", async () => {
    const rig = await jobRig();
    rig.addTraces(5);
    rig.foundry.inject({ on: "createRun", answer: "lost" });
    rig.foundry.inject({ on: "listRuns", status: 404, answer: "html", times: 4 });
    await rig.tickAndDrain();
    expect([(await rig.summaries())[0].status, rig.foundry.runs.length]).toEqual(["completed", 1]);
  });
});

describe("a run at its deadline", () => {
  async function overdue() {
    const rig = await jobRig({ agent: { runDeadlineHours: 0.1 }, foundry: { polls: Infinity } });
    rig.addTraces(3);
    return rig;
  }

  test.for([400, 404, 409])("is not said to be cancelled if Foundry answered %i and it goes on", async (status) => {
    const rig = await overdue();
    rig.foundry.inject({ on: "cancelRun", status, times: Infinity });
    await rig.tickAndDrain();
    const [{ notes }] = await rig.summaries();
    expect(notes.join()).toContain("would not cancel it");
    expect(notes.join()).not.toContain("was cancelled");
  });

  test("keeps its results if it completes as it is being cancelled", async () => {
    const rig = await overdue();
    rig.foundry.inject({ on: "cancelRun", status: 409, times: 2 });
    rig.foundry.options.after = async ({ route }) => {
      if (route === "cancelRun") rig.foundry.options.polls = 0;
    };
    await rig.tickAndDrain();
    expect(await rig.summaries()).toMatchObject([{ status: "completed" }]);
  });
});

test("an agent whose turn went onto the queue keeps its waiting plan's fault in its status", async () => {
  const rig = await jobRig({ foundry: { missingRole: true } });
  rig.addTraces(3);
  await tick(rig.job).catch(() => {});
  await handleWindow(rig.job, windowMessage(rig.job.agents[0]));
  expect((await readStatus(rig.job.results, "support")).problem).toContain("Foundry User");
});

test("a notice that the webhook refused is sent again while the traces cannot be read", async () => {
  const rig = await jobRig({ foundry: { verdict: () => "errored" } });
  rig.job.webhook = () => Promise.reject(new ServiceError("transient", "The webhook answered HTTP 503."));
  rig.addTraces(5);
  await rig.tickAndDrain();

  rig.job.webhook = vi.fn();
  rig.source.scan = () => Promise.reject(new ServiceError("setup", "A role is missing."));
  await expect(rig.tickAndDrain(at("10:15") + HOUR)).rejects.toThrow("A role is missing.");
  expect(rig.job.webhook).toHaveBeenCalledWith(expect.objectContaining({ kind: "judging_broken" }));
});

test("a command that waits out the lease of a request that got no answer says why", async () => {
  const rig = await jobRig();
  rig.addTraces(3);
  rig.foundry.inject({ on: "createRun", status: 500 });
  const said = [];
  rig.job.progress = (step) => {
    said.push(step);
    if (step.includes("unanswered request")) rig.setClock(rig.job.now() + MINUTE);
  };
  for await (const { summary } of finishTasks(rig.job, await dueTasks(rig.job, rig.job.agents[0])))
    said.push(summary.status);
  expect(said).toContainEqual(expect.stringMatching(/started no run.*under a minute/));
  expect(said.at(-1)).toBe("completed");
});
