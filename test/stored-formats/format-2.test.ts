// Holds the promises about what format 2 stored: it opens, open work ends with nothing lost or paid for twice, and every
// command finds what is there. All of it goes through the library, so private documents and keys are free to change.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startIngestion } from "../stand-ins/ingestion.ts";
import { joinPieces } from "../stand-ins/memory-store.ts";
import { jsonLines, otlpLines } from "../traces/spans.ts";
import { carryOn, readJson, startDeployment, traceId } from "./deployment.ts";
import { anOrder, EARLIER_REASON, finishAndListPayments, PERIOD, topicOf } from "./format-2-scenarios.ts";

const FIXTURE = "test/fixtures/format-2";

const compareText = (a, b) => a.localeCompare(b);

async function restore(scenario) {
  const deployment = await startDeployment();
  onTestFinished(() => deployment.close());
  deployment.restore(join(FIXTURE, scenario));
  return { deployment, spotcheck: await deployment.library() };
}

const readEveryFile = ({ out }) =>
  readdirSync(out, { recursive: true })
    .filter((path) => /\.(jsonl?|html)$/.test(path))
    .map((path) => readFileSync(join(out, path), "utf8"))
    .join("\n");

const listSummaries = (deployment) =>
  Object.entries(deployment.documents()).flatMap(([path, stored]) => (path.endsWith("/summary.json") ? stored : []));

async function exportText(spotcheck, options = {}) {
  const { lines, problems } = await spotcheck.export(options);
  expect(problems).toEqual([]);
  return joinPieces(lines);
}

describe.for(readdirSync(FIXTURE))("%s", (scenario) => {
  test("ends as its own release ended it, and can then be reported, exported and erased", async () => {
    const { deployment, spotcheck } = await restore(scenario);
    const expected = readJson(join(FIXTURE, scenario, "finished.json"));

    expect(await finishAndListPayments(deployment)).toMatchObject(expected);
    expect(deployment.messages).toEqual([]);
    expect(Object.keys(deployment.documents()).filter((path) => /^state\/(plans|content)\//.test(path))).toEqual([]);
    expect(deployment.logged.filter(({ message }) => /damaged|newer release/.test(message))).toEqual([]);

    expect((await spotcheck.report()).problems).toEqual([]);
    const withText = expected.runs.flatMap(({ run, picks }) =>
      picks.filter(({ userText }) => userText?.includes("of May")).map((pick) => ({ run, ...pick })),
    );
    for (const { run, userText } of withText) {
      expect(await exportText(spotcheck, { run: [run] })).toContain(userText.split("\n")[0]);
    }
    const erased = await spotcheck.erase({
      traceId: expected.runs.flatMap(({ picks }) => picks.map((p) => p.traceId)),
    });
    expect(erased.problems).toEqual([]);
    expect(readEveryFile(deployment)).not.toMatch(/order \d+ of May/);
  });
});

test.for(["two-days-of-use", "suites-and-a-trial"])("%s gives back every pick whole", async (scenario) => {
  const { deployment, spotcheck } = await restore(scenario);
  const runs = Object.entries(deployment.documents()).filter(([path]) => path.endsWith("/items.jsonl"));
  expect(runs).toHaveLength(3);
  for (const [path, items] of runs) {
    // A verdict's `kind` is a hint for grouping failures, which a later release need not keep.
    for (const { results } of items) for (const result of Object.values(results)) delete result.kind;
    const summary = readJson(join(deployment.out, path.replace("items.jsonl", "summary.json")));
    expect(await spotcheck.items(summary)).toMatchObject(items);
  }
});

test("scores that were still to be sent arrive once, under the ids that they had", async () => {
  const { deployment } = await restore("scores-unsent");
  const [[{ unsent }]] = Object.entries(deployment.documents()).flatMap(([path, stored]) =>
    path.startsWith("state/scores/") ? [stored] : [],
  );
  const ingestion = await startIngestion();
  Object.assign(deployment.env, ingestion.env);
  await carryOn(deployment);

  const rows = [...ingestion.customEvents, ...ingestion.customMetrics];
  expect(ingestion.customEvents).toHaveLength(8);
  expect(rows.map(({ customDimensions }) => customDimensions["spotcheck.id"]).sort(compareText)).toEqual(
    unsent.sort(compareText),
  );
});

describe("two days of use", () => {
  const restoreDays = () => restore("two-days-of-use");
  const HALF = { successRate: { estimate: 0.5 } };

  test("the report shows the failures, and neither redacted nor erased text", async () => {
    const { html, problems } = await (await restoreDays()).spotcheck.report();
    expect(problems).toEqual([]);
    for (const stored of [topicOf(2), topicOf(4), topicOf(6), EARLIER_REASON]) expect(html).toContain(stored);
    for (const removed of ["ann@example.com", topicOf(8)]) expect(html).not.toContain(removed);
  });

  test("gate holds the last day against a floor", async () => {
    const { spotcheck } = await restoreDays();
    const { passed, checks } = await spotcheck.gate({ kind: "live", floor: 0.9, exact: true });
    expect(passed).toBe(false);
    expect(checks).toMatchObject([
      { run: { run: "20261202T000000Z-20261203T000000Z" }, scores: [{ evaluator: "helpful", ...HALF }] },
    ]);
  });

  test("compare and explain find both days", async () => {
    const { spotcheck } = await restoreDays();
    const { evaluators } = await spotcheck.compare("support:1", "support:2");
    expect(evaluators.find(({ evaluator }) => evaluator === "helpful")).toMatchObject({ a: HALF, b: HALF });
    const window = { from: "2026-12-01T00:00:00.000Z", to: "2026-12-03T00:00:00.000Z" };
    expect(await spotcheck.explain(PERIOD)).toMatchObject([
      { agent: "support", window, notes: expect.not.arrayContaining([expect.stringMatching(/Left out/)]) },
    ]);
  });

  test("calibrate counts the reviewers' labels and the portal's annotation", async () => {
    const [calibration] = await (await restoreDays()).spotcheck.calibrate({ ...PERIOD, evaluator: ["helpful"] });
    expect(calibration).toMatchObject({ labelled: 4, drawn: 3 });
    expect(Object.fromEntries(calibration.disagreements.map((one) => [one.traceId, one.note]))).toEqual({
      [traceId(2)]: `It does answer on ${topicOf(2)}.`,
      [traceId(3)]: "It names no date.",
    });
  });

  test("the review goes on with the picks that have no label yet", async () => {
    const { deployment, spotcheck } = await restoreDays();
    const file = deployment.pathOf("pending.csv");
    const { picks } = await spotcheck.review({ ...PERIOD, evaluator: "helpful", pending: true, file });
    expect(picks.flatMap((pick) => (pick.userText ? pick.traceId : [])).sort(compareText)).toEqual(
      [3, 4, 5, 7].map(traceId),
    );

    deployment.addFile("labels.jsonl", jsonLines([{ traceId: traceId(5), evaluator: "helpful", label: "pass" }]));
    expect(await spotcheck.label({ file: deployment.pathOf("labels.jsonl") })).toMatchObject({
      added: 1,
      volunteered: 0,
    });
  });

  test("rejudge judges the stored conversations, but for the erased one", async () => {
    const { deployment } = await restoreDays();
    deployment.agent.evaluators = [{ type: "rubric", name: "clear", criteria: "The answer is clear." }];
    const summaries = await (await deployment.library()).rejudge(PERIOD);
    expect(summaries.map(({ evaluators }) => evaluators.clear.passed)).toEqual([4, 3]);
    expect(deployment.chat.requests).toHaveLength(7);
  });

  test("erase finds a user by the stored hash, in the run, its rejudge and a label's note", async () => {
    const { deployment, spotcheck } = await restoreDays();
    expect(await spotcheck.erase({ user: ["user-2"] })).toMatchObject({ traceIds: [traceId(2)], problems: [] });
    expect(readEveryFile(deployment)).not.toContain(topicOf(2));
    expect(await exportText(spotcheck)).toContain(topicOf(1));
  });

  test("a user who was erased stays erased", async () => {
    const { deployment, spotcheck } = await restoreDays();
    deployment.addFile("new.jsonl", otlpLines([anOrder(50, { attributes: { "user.id": "user-8" } }), anOrder(51)]));
    await spotcheck.run({ traces: [deployment.pathOf("new.jsonl")] });
    const sentAndStored = JSON.stringify(deployment.chat.requests) + readEveryFile(deployment);
    expect(sentAndStored).toContain(topicOf(51));
    expect(sentAndStored).not.toContain(topicOf(50));
  });
});

describe("suites and a trial", () => {
  async function restoreSuites() {
    const restored = await restore("suites-and-a-trial");
    const inOrder = listSummaries(restored.deployment).sort((a, b) => a.finishedAt.localeCompare(b.finishedAt));
    return { ...restored, runs: inOrder.map(({ run }) => run) };
  }

  test("gate counts a suite's duplicate and its crash, and finds the task that broke", async () => {
    const { spotcheck, runs } = await restoreSuites();
    const { passed, checks } = await spotcheck.gate({
      run: runs[1],
      baseline: runs[0],
      pairBy: "input",
      floor: 0.5,
      exact: true,
    });
    expect(passed).toBe(false);
    expect(checks[0].scores).toMatchObject([{ successRate: { estimate: 0.4 } }]);
    expect(checks[0].baseline.evaluators.find(({ evaluator }) => evaluator === "helpful")).toMatchObject({
      before: { estimate: 0.6 },
      newlyFailing: [expect.anything()],
      fixed: [],
    });
  });

  test("a plain gate checks the run that was asked for last", async () => {
    const { spotcheck, runs } = await restoreSuites();
    expect((await spotcheck.gate({ floor: 0.1 })).checks).toMatchObject([{ run: { run: runs[2] } }]);
  });
});
