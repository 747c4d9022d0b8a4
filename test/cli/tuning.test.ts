// Improving a rubric: trying it on few picks, knowing the cost first, and adopting it.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { historyRollups, readSeries } from "../../src/results/repository.ts";
import { sumBy } from "../../src/util/collections.ts";
import { DAY, HOUR } from "../../src/util/time.ts";
import { chatRig } from "../judges/chat/rig.ts";
import { answerEach, startChat, verdictText } from "../stand-ins/chat.ts";
import { cliWithServices } from "../support/cli.ts";
import { at } from "../support/job-rig.ts";
import { rig, rows } from "./rig.ts";

const rubric = (criteria, examples = []) => ({ type: "rubric", name: "tone", criteria, examples });
const DAY_ONE = { from: "2026-12-01", to: "2026-12-02" };
const PRICES = { judge: { input: 2, output: 10 } };
/** Ten rows an hour, of which the even ones are rude. */
const traffic = (hours) =>
  rows(10 * hours, (n) => ({
    response: n % 2 ? "Fine." : "RUDE.",
    timestamp: new Date(at("00:10") + Math.floor((n - 1) / 10) * HOUR).toISOString(),
  }));
const judgeTone = ({ user }) => verdictText(/STRICT/.test(user) && /RUDE/.test(user) ? "fail" : "pass");

async function withThreeWindows() {
  const tools = rig({ evaluators: [rubric("Be lenient."), "relevance"], prices: PRICES, issues: false });
  tools.model.intercept = judgeTone;
  await tools.spotcheck().backfill({ from: at("00:00"), to: at("03:00"), traces: [tools.file(traffic(3))] });
  tools.configure({ evaluators: [rubric("Be STRICT.", ["A quokka: pass"]), "relevance"] });
  tools.calls.length = 0;
  return tools;
}

test("--labelled judges only the labelled picks, and ends with the agreement before and after", async () => {
  const { spotcheck, env, folder, clock } = await cliWithServices({ spans: [] });
  const chat = await startChat({ answer: judgeTone });
  onTestFinished(() => chat.close());
  const set = (criteria) => JSON.stringify({ judge: "chat", evaluators: [rubric(criteria), "relevance"] });
  Object.assign(env, chat.env, { AGENT_ID: "support", SPOTCHECK_DEFAULTS: set("Be lenient.") });
  const write = (name, lines) => (
    writeFileSync(join(folder, name), lines.map(JSON.stringify).join("\n")),
    join(folder, name)
  );
  await spotcheck(
    "backfill",
    "--from",
    "2026-12-01",
    "--to",
    "2026-12-01T03:00Z",
    "--traces",
    write("t.jsonl", traffic(3)),
  );
  expect(await spotcheck("rejudge", "--labelled")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no labelled"),
  });
  const labels = [1, 2, 13, 14].map((n) => ({
    traceId: `row-${n}`,
    evaluator: "tone",
    label: n % 2 ? "pass" : "fail",
  }));
  await spotcheck("label", "--file", write("labels.jsonl", labels));
  Object.assign(env, { SPOTCHECK_DEFAULTS: set("Be STRICT.") });
  clock.at += 1000;
  chat.requests.length = 0;

  const { code, stdout } = await spotcheck("rejudge", "--labelled");
  expect([code, chat.requests.length, stdout.split("\n").length < 20]).toEqual([0, 4, true]);
  expect(stdout).toMatch(/support +tone +4 +2 +0 +4 +50% → 100% +0\.00 → 1\.00/);
  const [calibration] = (await spotcheck("calibrate", "--evaluator", "tone", "--json")).json;
  expect(calibration).toMatchObject({ kappa: 0, otherSeries: [{ kappa: 1, passRate: null }] });
});

test("--limit takes the same picks each time, which a whole rejudge does not pay for again", async () => {
  const { spotcheck, calls } = await withThreeWindows();
  const summaries = await spotcheck().rejudge({ ...DAY_ONE, limit: 7 });
  await spotcheck().rejudge({ ...DAY_ONE, limit: 7 });
  expect([calls.length, summaries.filter(({ evaluators }) => evaluators.tone.passRate)]).toEqual([7, []]);
  await spotcheck().rejudge(DAY_ONE);
  expect(calls).toHaveLength(30);
  await expect(spotcheck().rejudge({ ...DAY_ONE, limit: 7, adopt: true })).rejects.toThrow(/whole sample/);
});

test("a dry run stores and pays nothing, and counts what the real one then sends", async () => {
  const { spotcheck, calls, notes, stored, file } = await withThreeWindows();
  await spotcheck().rejudge({ ...DAY_ONE, limit: 7 });
  const more = { from: at("03:00"), to: at("09:00"), traces: [file(traffic(5))] };
  for (const [command, options, picks] of [
    ["rejudge", DAY_ONE, 23],
    ["backfill", more, 20],
  ]) {
    const before = stored();
    calls.length = 0;
    await spotcheck()[command]({ ...options, dryRun: true });
    const { forecast } = notes.at(-1);
    expect([forecast.picks, forecast.calls, calls.length, stored() === before]).toEqual([picks, picks, 0, true]);
    expect(forecast.cost).toBeCloseTo((2 * forecast.inputTokens + 10 * forecast.outputTokens) / 1e6, 9);
    await spotcheck()[command](options);
    const charactersPerToken = sumBy(calls, ({ system, user }) => (system + user).length) / forecast.inputTokens;
    expect([calls.length, charactersPerToken > 2.5 && charactersPerToken < 5]).toEqual([picks, true]);
  }
});

test.for([
  [{}, 30 * 24 * 4],
  [{ maxTracesPerDay: 50 }, 30 * 50],
])("sample forecasts a month within %j", async ([caps, picks]) => {
  const { spotcheck, file } = rig({ maxTraces: 4, prices: PRICES, ...caps });
  const [{ forecast }] = await spotcheck().sample({ traces: [file(traffic(3))] });
  expect([forecast.run.picks, forecast.month.picks]).toEqual([4, picks]);
  expect(forecast.month.cost).toBeCloseTo((forecast.run.cost * picks) / 4, 9);
});

test("each series keeps its definition, without a rubric's examples", async () => {
  const { spotcheck, stores, stored } = await withThreeWindows();
  const [old] = await spotcheck().calibrate({ evaluator: ["tone"] });
  const [{ evaluators }] = await spotcheck().rejudge(DAY_ONE);
  const read = (series) => readSeries(stores.results, series);
  expect(await read(old.series)).toMatchObject({ criteria: "Be lenient.", model: "judge", promptVersion: 2 });
  expect(await read(evaluators.tone.series)).toMatchObject({ criteria: "Be STRICT.", settings: { examples: 1 } });
  expect((await read(evaluators.relevance.series)).criteria).toMatch(/about what the user asked/);
  expect(stored()).not.toContain("quokka");
});

test("--adopt reuses a trial's verdicts, and makes them count without counting the traffic twice", async () => {
  const { spotcheck, calls, stores } = await withThreeWindows();
  const latest = stores.results.documents.get("latest/support.json").text;
  await spotcheck().rejudge({ ...DAY_ONE, limit: 7 });
  const adopted = await spotcheck().rejudge({ ...DAY_ONE, evaluator: ["tone"], adopt: true });
  await spotcheck().rejudge({ ...DAY_ONE, adopt: true });
  expect(calls).toHaveLength(30);
  expect(adopted[0]).toMatchObject({
    purpose: "monitoring",
    evaluators: { tone: { failed: 5 }, relevance: { passed: 10 } },
  });
  expect(await spotcheck().calibrate()).toMatchObject([
    { evaluator: "relevance", passRate: { traffic: 30 } },
    { evaluator: "tone", adhoc: false, passRate: { estimate: 0.5, traffic: 30 } },
  ]);
  let exported = "";
  for await (const line of (await spotcheck().export({ format: "eval" })).lines) exported += line;
  expect(exported.match(/"failed":\[.*?\]/g).toSorted()).toEqual([
    ...Array(15).fill('"failed":["tone"]'),
    ...Array(15).fill('"failed":[]'),
  ]);
  for (const rebuild of [false, true]) {
    await spotcheck().report({ rebuild });
    const [{ tally }] = (await historyRollups.read(stores.results, "support")).days;
    const tone = tally.measures.filter(({ name }) => name === "tone");
    expect([tally.runs, tally.traffic, tone.map(({ rate }) => rate.estimate)]).toEqual([3, 30, [0.5, 1]]);
    expect(stores.results.documents.get("latest/support.json").text).toBe(latest);
  }
});

test.for([
  ["not adopted", false, 0, []],
  ["adopted", true, 0, ["regression"]],
  ["adopted a window before it is deployed", true, 1, ["regression"]],
])("a new rubric that is %s, and an agent that breaks at once", async ([, adopt, lateWindows, alerts]) => {
  const answer = ({ user }) => answerEach(user, () => verdictText(/RUDE/.test(user) ? "fail" : "pass"));
  const agent = { evaluators: [rubric("Be lenient.")], lookbackHours: 12, maxTraces: 20, issues: false };
  const tools = await chatRig(0, { agent, chat: { answer } });
  let from = at("00:00");
  async function nextWindow(traces, fields = {}) {
    tools.addTraces(traces, { from, ...fields });
    await tools.tickAndDrain((from += 12 * HOUR) + HOUR);
  }
  // The empty window cannot be judged again, and must not end the history.
  for (const traces of [20, 20, 20, 20, 0]) await nextWindow(traces);
  const evaluators = [rubric("Be STRICT.")];
  const env = { ...tools.chat.env, SPOTCHECK_DEFAULTS: JSON.stringify({ evaluators, issues: false }) };
  const { results, state, now } = tools.job;
  await createSpotcheck({ env, stores: { results, state }, now }).rejudge({ from: at("00:00"), to: from + DAY, adopt });
  if (lateWindows > 0) await nextWindow(20);
  tools.job.agents[0].evaluators = evaluators;
  await nextWindow(20, { answer: "RUDE." });
  expect(
    tools.logs
      .filter(({ event }) => event === "alert")
      .map(({ kind }) => kind)
      .filter((kind) => kind !== "silent"),
  ).toEqual(alerts);
});
