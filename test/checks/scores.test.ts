// Checks from the settings to the alerts, `compare`, `gate` and the report, through the command line.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DAY, HOUR, isoTime } from "../../src/util/time.ts";
import { cliWithResults } from "../support/cli.ts";
import { readReport, aRun } from "../support/stored-runs.ts";
import { answeredSpan, otlpLines, T0, text } from "../traces/spans.ts";

const START = T0 - 10 * HOUR;
const NO_APOLOGY = { name: "no_apology", on: "answer", notMatches: "(?i)sorry" };

/** Six windows of 12 hours with 40 traces each. Version 2 runs in the last two, and apologises half the time. */
async function aShop() {
  const cli = await cliWithResults([], START + 3 * DAY + HOUR);
  const spans = Array.from({ length: 240 }, (_, n) => {
    const version = n < 160 ? "1" : "2";
    const output = [text("assistant", version === "2" && n % 2 ? "Sorry, no." : "Yes.")];
    const from = START - T0 + (n * 12 * HOUR) / 40;
    return answeredSpan({ trace: n + 1, from, output, attributes: { "gen_ai.agent.version": version } });
  });
  const traces = join(cli.out, "traces.jsonl");
  writeFileSync(traces, otlpLines(spans));
  const set = (keys) =>
    (cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ lookbackHours: 12, maxTraces: 2, checks: [NO_APOLOGY], ...keys }));
  set({});
  const backfill = async (from, to) =>
    (
      await cli.spotcheck(
        "backfill",
        "--traces",
        traces,
        "--json",
        "--from",
        isoTime(START + from * DAY),
        "--to",
        isoTime(START + to * DAY),
      )
    ).json;
  const gate = async (...args) =>
    (await cli.spotcheck("gate", "--json", ...args)).json[0].checks[0].failures.map(({ kind }) => kind);
  return { ...cli, traces, set, backfill, gate };
}

test("a version that breaks a check shows in the alerts, compare and the trend, and fails the gate unless another is named", async () => {
  const shop = await aShop();
  const summaries = await shop.backfill(0, 3);
  expect(summaries.map(({ alerts }) => alerts.length)).toEqual([0, 0, 0, 0, 1, 1]);
  expect(summaries[5].alerts[0]).toMatchObject({ kind: "check_regression", evaluator: "no_apology" });

  const [comparison] = (await shop.spotcheck("compare", "support:1", "support:2", "--json")).json;
  expect(comparison).toMatchObject({
    evaluators: [],
    checks: [{ evaluator: "no_apology", verdict: "worse", difference: { estimate: -0.5 } }],
  });
  const [
    {
      checks: [line],
    },
  ] = (await readReport(shop.results, shop.clock.at)).agents[0].past.week.trends;
  expect(line.points.map((point) => point[5])).toEqual([1, 1, 1, 1, 0.5, 0.5]);

  expect(await shop.gate()).toEqual(["check_regression"]);
  expect(await shop.gate("--floor", "0.9")).toEqual(["missing"]);
  expect(await shop.gate("--fail-on", "no_tool_loop")).toEqual([]);
  expect(await shop.gate("--fail-on", "no_apology")).toEqual(["check_regression"]);
  expect(await shop.gate("--fail-on", "check_regression")).toEqual(["check_regression"]);
  expect(await shop.spotcheck("gate", "--fail-on", "no_apolgy")).toMatchObject({ code: 2 });
  shop.set({ floor: { no_apology: 0.9 } });
  expect(await shop.gate()).toEqual(["floor"]);
  shop.set({ floor: { no_apology: 0.4 } });
  expect(await shop.gate()).toEqual([]);
});

test("a changed rule starts a new trend", async () => {
  const shop = await aShop();
  await shop.backfill(0, 2);
  shop.set({ checks: [{ ...NO_APOLOGY, notMatches: "." }] });
  expect((await shop.backfill(2, 3)).flatMap(({ alerts }) => alerts)).toEqual([]);
  expect((await shop.spotcheck("compare", "support:1", "support:2", "--json")).json[0].checks[0].difference).toBeNull();
  const { tally, trends } = (await readReport(shop.results, shop.clock.at)).agents[0].past.week;
  expect([
    tally.measures.find(({ source }) => source === "check").rate.estimate,
    trends[0].checks[0].seriesChanges,
  ]).toEqual([0, [START + 2 * DAY]]);
});

test("an adhoc run follows its module, and a named check fails the gate by failing or by erroring", async () => {
  const shop = await aShop();
  const module = join(shop.out, "mine.mjs");
  shop.set({ checks: [{ name: "mine", module }] });
  for (const [body, failures] of [
    ["true", []],
    ["answer === 'Yes.'", ["check"]],
    ["answer.no.such", ["missing"]],
  ]) {
    writeFileSync(module, `export default ({ answer }) => ${String(body)};`);
    shop.clock.at++;
    expect((await shop.spotcheck("run", "--traces", shop.traces)).code).toBe(0);
    expect([await shop.gate(), await shop.gate("--fail-on", "mine")]).toEqual([["missing"], failures]);
  }
});

test("runs that have only the checks' counts are compared by them", async () => {
  const counts = (failed) => ({ tools_succeeded: { passed: 200 - failed, failed, skipped: 0 } });
  const { spotcheck } = await cliWithResults([
    aRun({ checks: counts(0) }),
    aRun({ agent: "other", checks: counts(80) }),
  ]);
  expect((await spotcheck("compare", "support", "other", "--json")).json[0].checks).toMatchObject([
    { verdict: "worse" },
  ]);
});
