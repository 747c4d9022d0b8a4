import { describe, expect, test } from "vitest";
import { tick } from "../../src/pipeline/tick.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { say, traceId } from "../support/builders.ts";
import { at, jobRig, sizeOf } from "../support/job-rig.ts";

const traceNumber = ({ traceId: id }) => Number.parseInt(id, 16);

async function judged(traces, options, fields = {}) {
  const rig = await jobRig(options);
  rig.addTraces(traces, fields);
  const messages = await rig.tickAndDrain();
  const [summary] = await rig.summaries();
  return { ...rig, messages, summary, scores: summary.evaluators.intent_resolution, items: await rig.itemsOf(summary) };
}

describe("polling", () => {
  test("each message polls once, and the next comes later", async () => {
    const { messages, foundry, summary } = await judged(3, { foundry: { polls: 4 } });
    expect(messages.map(({ delayMs }) => delayMs)).toEqual([20_000, 30_000, 45_000, 67_500]);
    expect(foundry.requests.filter(({ route }) => route === "getRun")).toHaveLength(4);
    expect(summary).toMatchObject({
      status: "completed",
      tokens: 300,
      foundryRuns: [{ runId: foundry.runs[0].id, status: "completed" }],
    });
    expect(summary.foundryRuns[0].reportUrl).toContain(foundry.runs[0].id);
  });

  test.for(["in_progress", "pondering"])(
    "a run that stays %s is cancelled at its deadline, and later windows go on",
    async (runningStatus) => {
      const rig = await judged(3, { agent: { runDeadlineHours: 0.5 }, foundry: { polls: Infinity, runningStatus } });
      expect(rig.foundry.runs.map(({ status }) => status)).toEqual(["canceled"]);
      expect(rig.summary).toMatchObject({
        status: "failed",
        notes: expect.arrayContaining([expect.stringMatching(/runDeadlineHours/)]),
      });
      expect(rig.scores).toMatchObject({ missing: 3, passRate: null });

      rig.foundry.options.polls = 1;
      rig.addTraces(2, { from: at("10:00") });
      await rig.tickAndDrain(at("11:15"));
      expect((await rig.summaries())[1].status).toBe("completed");
    },
  );

  test("a large sample goes in several runs and gives one summary", async () => {
    const { foundry, scores, items } = await judged(100, { agent: { maxTraces: 25, rowsPerRun: 10 } });
    expect(foundry.runs.map(sizeOf)).toEqual([10, 10, 5]);
    expect(scores).toMatchObject({ passed: 25, scored: 25 });
    expect(items.reduce((sum, { weight }) => sum + weight, 0)).toBeCloseTo(100);
  });
});

describe("the second try", () => {
  test("6 passes, 1 failure and 3 null scores: those 3 go once more", async () => {
    const verdict = (row) => (traceNumber(row) > 7 ? "unscored" : traceNumber(row) !== 7);
    const { foundry, scores, summary } = await judged(10, { foundry: { verdict } });
    expect(foundry.runs.map(sizeOf)).toEqual([10, 3]);
    expect(scores).toMatchObject({ passed: 6, failed: 1, errored: 3, missing: 0, samplePassRate: 6 / 7 });
    expect(summary.status).toBe("partial");
  });

  test("a row that Foundry cannot take, or cannot judge twice, is errored for its own content", async () => {
    const verdict = (row) =>
      ({
        1: "errored",
        2: { status: "error", sample: { error: { message: "Error code: 429 - Request too large for judge" } } },
        3: "throttled",
      })[traceNumber(row)];
    const rig = await jobRig({ agent: { mode: "inline" }, foundry: { verdict } });
    rig.addTraces(6);
    rig.traffic[3].interaction.response = [say("assistant", "So it goes. ".repeat(200_000))];
    await rig.tickAndDrain();
    const items = (await rig.itemsOf((await rig.summaries())[0])).sort((a, b) => traceNumber(a) - traceNumber(b));
    const results = items.map(({ results }) => results.intent_resolution);
    expect(results.map(({ outcome }) => outcome)).toEqual([...Array(4).fill("errored"), "passed", "passed"]);
    expect(results.slice(0, 4).map(({ serviceFault }) => serviceFault)).toEqual([
      undefined,
      undefined,
      true,
      undefined,
    ]);
    expect(rig.foundry.runs.map(sizeOf)).toEqual([5, 2]);
  });

  test("8 of 10 returned, shuffled over three pages: joined by id, and 2 missing", async () => {
    const foundry = {
      pageSize: 3,
      shuffles: true,
      dropsRow: (row) => traceNumber(row) > 8,
      verdict: (row) => traceNumber(row) % 2 === 0,
    };
    const { items } = await judged(10, { foundry });
    const expected = (n) => (n > 8 ? "missing" : n % 2 === 0 ? "passed" : "failed");
    expect(items.map((item) => item.results.intent_resolution.outcome)).toEqual(
      items.map((item) => expected(traceNumber(item))),
    );
  });

  test("ids that Foundry cannot find go inline, and the items say so", async () => {
    const { items, summary } = await judged(3, { foundry: { traces: [traceId(1), traceId(2)] } });
    expect(items.map(({ sentAs, inlineBecause }) => [sentAs, inlineBecause])).toEqual([
      ["traces", undefined],
      ["traces", undefined],
      ["inline", "retry"],
    ]);
    expect(summary.status).toBe("completed");
  });

  test("asks only the evaluator that gave no verdict", async () => {
    const verdict = ({ evaluator, run }) =>
      evaluator === "violence" && run.data_source.trace_ids ? "errored" : "passed";
    const agent = { evaluators: [{ name: "intent_resolution" }, { name: "violence" }] };
    const { foundry, summary } = await judged(2, { agent, foundry: { verdict } });
    expect(foundry.evals.map((one) => one.testing_criteria.map(({ name }) => name))).toEqual([
      ["intent_resolution", "violence"],
      ["violence"],
    ]);
    expect(summary.evaluators.violence).toMatchObject({ passed: 2, errored: 0 });
  });

  test.for(["completed", "failed", "silent"])(
    "a run that ends %s with nothing is never a success",
    async (whenNoTraces) => {
      const { foundry, summary } = await judged(3, { foundry: { whenNoTraces, dropsRow: () => true } });
      expect(foundry.runs).toHaveLength(2);
      expect(summary.status).toBe("failed");
      expect(summary.notes.join(" ")).toMatch(/no items|no trace/i);
    },
  );

  test("when every result errors there is no rate, and one alert that judging is broken", async () => {
    const { scores, summary } = await judged(10, { foundry: { verdict: () => "errored" } });
    expect(scores).toMatchObject({ errored: 10, passRate: null, successRate: null, meanScore: null });
    expect(summary.alerts.map(({ kind }) => kind)).toEqual(["judging_broken"]);
  });
});

describe("what is stored", () => {
  test("an agent that crashed on every trace has a success rate of 0, at no cost", async () => {
    const { foundry, scores, summary } = await judged(20, {}, { failed: true });
    expect(foundry.runs).toEqual([]);
    expect(summary.funnel.broken).toEqual({ agent_error: 20 });
    expect(scores).toMatchObject({ passRate: null, successRate: { estimate: 0 } });
  });

  test("with storeContent off, no write and no log line holds a user's text, an answer or a reason", async () => {
    const foundry = { verdict: () => ({ passed: false, score: 1, reason: "It said quokka." }) };
    const rig = await jobRig({ agent: { storeContent: false, mode: "inline", maxTraces: 4 }, foundry });
    const written = [];
    for (const store of [rig.job.state, rig.job.results]) {
      const write = store.write.bind(store);
      store.write = (key, text, version) => (written.push(text), write(key, text, version));
    }
    for (const word of ["red", "green", "blue", "pink", "grey", "teal"])
      rig.addTraces(1, { userText: `quokka quokka${word}`, answer: "A quokka." });
    await rig.tickAndDrain();
    expect(JSON.stringify(rig.foundry.runs)).toContain("quokka");
    expect((await rig.summaries())[0].evaluators.intent_resolution.failed).toBe(4);
    expect(JSON.stringify([written, rig.logs])).not.toContain("quokka");
  });

  test("a changed judge model starts a new series and leaves old results alone", async () => {
    const rig = await judged(2, {});
    rig.job.agents[0].judgeModel = "another";
    rig.addTraces(2, { from: at("10:00") });
    await rig.tickAndDrain(at("11:15"));
    const [old, fresh] = await rig.summaries();
    expect(old).toEqual(rig.summary);
    expect(fresh.evaluators.intent_resolution.series).not.toBe(rig.scores.series);
  });

  test("a backlog five hours old is found by its trace ids", async () => {
    const rig = await jobRig();
    await rig.tickAndDrain();
    rig.addTraces(2, { from: at("10:00") });
    rig.foundry.options.traces = rig.traffic.map(({ interaction }) => interaction);
    await rig.tickAndDrain(at("10:30") + 5 * HOUR);
    expect(rig.foundry.runs.map(({ data_source }) => data_source.type)).toEqual(["azure_ai_traces"]);
    expect((await rig.summaries())[1].evaluators.intent_resolution.passed).toBe(2);
  });
});

describe("every mode from the timer", () => {
  test("responses", async () => {
    const rig = await jobRig({ agent: { mode: "responses" } });
    rig.addTraces(1, { responseId: "resp_1" });
    rig.addTraces(1);
    await rig.tickAndDrain();
    const items = await rig.itemsOf((await rig.summaries())[0]);
    expect(items.map(({ sentAs, results }) => [sentAs, results.intent_resolution.outcome])).toEqual([
      ["responses", "passed"],
      ["inline", "passed"],
    ]);
  });

  test.for(["agent-filter", "smart-filter"])(
    "%s gives counts, and says why it gives no funnel or estimate",
    async (mode) => {
      const traces = [1, 2, 3].map((n) => ({
        traceId: traceId(n),
        agentId: "support:1",
        startedAt: at("09:20") + n * MINUTE,
        userText: "Hello",
      }));
      const rig = await jobRig({
        agent: { mode, match: { id: "support:1" } },
        foundry: { traces, verdict: (row) => traceNumber(row) > 1 },
      });
      rig.job.traceSource = undefined;
      await rig.tickAndDrain();
      const [summary] = await rig.summaries();
      expect(summary).toMatchObject({
        status: "completed",
        funnel: null,
        checks: null,
        traffic: null,
        notes: [expect.stringMatching(/Foundry chose/)],
      });
      expect(summary.evaluators.intent_resolution).toMatchObject({ passed: 2, failed: 1, passRate: null });
      expect((await rig.itemsOf(summary))[0]).toMatchObject({
        traceId: traceId(1),
        pickedAs: "foundry",
        weight: null,
        userText: "Hello",
      });
    },
  );

  test("where Foundry samples and finds nothing, the run is empty after one more try", async () => {
    const rig = await jobRig({ agent: { mode: "agent-filter" } });
    await tick(rig.job);
    await rig.drain();
    expect(rig.foundry.runs).toHaveLength(2);
    expect((await rig.summaries())[0].status).toBe("empty");
  });
});
