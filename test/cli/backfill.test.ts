import { expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices, toOtlpLines } from "../support/cli.ts";
import { anAgentSpan, TEN } from "../traces/logs/support.ts";

const RANGE = ["--from", "2026-12-01T07:00Z", "--to", "2026-12-01T11:00Z", "--json"];
const listHours = (summaries) => summaries.map(({ window, status }) => `${window.from.slice(11, 13)} ${status}`);

/** Three traces in each hour from 07:00 to 11:00. */
async function withMorningTraces(keys = {}) {
  const spans = Array.from({ length: 12 }, (_, i) => anAgentSpan({ n: i + 1, start: TEN - (i % 4) * HOUR + MINUTE }));
  const cli = await cliWithServices({ spans });
  cli.env.SPOTCHECK_AGENTS = JSON.stringify([{ name: "support", maxTraces: 3, ...keys }]);
  return cli;
}

test("says what it may judge, skips a window that has a result, and leaves the cursor and latest/ alone", async () => {
  const cli = await withMorningTraces();
  await cli.spotcheck("run");
  const kept = () => Promise.all([cli.state.read("cursors/support.json"), cli.results.read("latest/support.json")]);
  const before = await kept();
  expect((await cli.spotcheck("backfill", ...RANGE, "--dry-run")).stderr).toMatch(
    /3 windows have no result. It would judge 9 picks/,
  );
  expect(cli.foundry.runs).toHaveLength(1);

  const { json } = await cli.spotcheck("backfill", ...RANGE);
  expect(listHours(json)).toEqual(["07 completed", "08 completed", "09 completed"]);
  expect(await kept()).toEqual(before);
  expect(await cli.spotcheck("backfill", ...RANGE)).toMatchObject({ code: 0, json: [] });
  expect(cli.foundry.runs).toHaveLength(4);
});

test("keeps to the cap, and judges the skipped windows on a later day", async () => {
  const cli = await withMorningTraces({ maxTracesPerDay: 6 });
  const { json, stderr } = await cli.spotcheck("backfill", ...RANGE);
  expect(stderr).toContain("Up to 6 traces may be judged today");
  expect(listHours(json)).toEqual(["07 completed", "08 completed", "09 skipped", "10 skipped"]);
  cli.clock.at += DAY;
  expect(listHours((await cli.spotcheck("backfill", ...RANGE)).json)).toEqual(["09 completed", "10 completed"]);
  expect(cli.foundry.runs).toHaveLength(4);
});

test("cuts a file into the same windows", async () => {
  const cli = await withMorningTraces();
  const { json } = await cli.spotcheck("backfill", ...RANGE, "--traces", cli.traces);
  expect(json.map(({ kind, funnel }) => [kind, funnel.found])).toEqual(Array(4).fill(["backfill", 3]));
  expect(cli.logs.requests).toEqual([]);
});

test("a window that one file lacks is judged from another, or from Application Insights", async () => {
  const cli = await withMorningTraces();
  const writeHour = (hour) =>
    cli.file(`${hour}.jsonl`, toOtlpLines([anAgentSpan({ n: 100 + hour, start: TEN + (hour - 10) * HOUR })]));
  const backfill = async (...flags) => listHours((await cli.spotcheck("backfill", ...RANGE, ...flags)).json);
  expect(await backfill("--traces", writeHour(7))).toEqual(["07 completed", "08 empty", "09 empty", "10 empty"]);
  expect(await backfill("--traces", writeHour(7))).toEqual([]);
  expect(await backfill("--traces", writeHour(8))).toEqual(["08 completed", "09 empty", "10 empty"]);
  expect(listHours((await cli.spotcheck("run", "--json")).json)).toEqual(["10 completed"]);
  expect(await backfill()).toEqual(["09 completed"]);
});

test("a live window in which one evaluator only errored is judged again when asked", async () => {
  const cli = await withMorningTraces({ evaluators: ["intent_resolution", "violence"] });
  cli.foundry.options.verdict = ({ evaluator }) => (evaluator === "violence" ? "passed" : "rejected");
  expect((await cli.spotcheck("run")).stderr).toMatch(/an evaluator that scored nothing.*backfill --retry-failed/);
  cli.foundry.options.verdict = () => "passed";
  const lastHour = ["backfill", "--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z", "--json"];
  expect((await cli.spotcheck(...lastHour)).json).toEqual([]);
  const { json } = await cli.spotcheck(...lastHour, "--retry-failed");
  expect(json).toMatchObject([{ status: "completed", evaluators: { intent_resolution: { passed: 3 } } }]);
  expect(JSON.parse((await cli.results.read("latest/support.json")).text)).toEqual(json[0]);
});

test("a long one counts windows, has the judges' waits overlap, and ends with one table", async () => {
  const spans = Array.from({ length: 16 }, (_, i) => anAgentSpan({ n: i + 1, start: TEN - (i + 1) * HOUR + MINUTE }));
  const verdict = ({ traceId: id }) => id !== traceId(1);
  const cli = await cliWithServices({ spans, foundry: { polls: 2, verdict } });
  cli.env.SPOTCHECK_AGENTS = JSON.stringify([{ name: "support", evaluators: ["relevance"] }]);
  const range = { from: "2026-11-30T18:00Z", to: "2026-12-01T10:00Z" };
  const { code, stdout } = await cli.spotcheck("backfill", "--from", range.from, "--to", range.to);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^support: The lowest rate is 93.8% \(/);
  expect(
    stdout
      .split("\n")
      .slice(4, 10)
      .map((line) => line.trim().split(/ {2,}/).join()),
  ).toEqual([
    "Agent,Day (UTC),windows,found,picked,relevance",
    "support,2026-11-30,6,6,6,100%",
    "support,2026-12-01,10,10,10,90%",
    "support,all,16,16,16,93.8%",
    "",
    "Windows: 16 completed",
  ]);
  const calls = cli.foundry.requests.map(({ route }) => route);
  expect(calls.indexOf("getRun")).toBeLessThan(calls.lastIndexOf("createRun"));

  const steps = [];
  const library = createSpotcheck({
    env: cli.env,
    out: cli.out,
    now: cli.now,
    onProgress: (...step) => steps.push(step.join()),
  });
  await library.backfill({ from: "2026-11-30T12:00Z", to: range.from });
  expect(steps).toEqual([...[0, 1, 2, 3, 4, 5, 6].map((done) => `Windows,${done},6`), "Writing the report"]);
});
