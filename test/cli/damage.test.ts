// Results as users leave them: copied, cut short, and among files that are not ours.
import { cpSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { summaryPrefix, updateLatest, writeStatus } from "../../src/results/repository.ts";
import { recordInRollups } from "../../src/results/rollups/record.ts";
import { HOUR } from "../../src/util/time.ts";
import { cliWithResults, cliWithServices, toOtlpLines } from "../support/cli.ts";
import { aRun, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { agentSpans } from "../traces/logs/support.ts";

const hourly = (hour, more = {}) =>
  aRun({ hour, items: someItems(9, 1, { first: hour * 10 + 1, version: hour < 2 ? "1" : "2" }), ...more });
const ADHOC = aRun({ kind: "adhoc", run: "adhoc-a", items: someItems(3, 0, { first: 500 }) });

async function withRuns(runs = [0, 1, 2, 3].map((hour) => hourly(hour))) {
  const cli = await cliWithResults(runs, START + 5 * HOUR);
  const path = (run, file = "") => join(cli.out, summaryPrefix(run.summary), file);
  const write = (key, text) => writeFileSync(join(cli.out, key), text);
  const read = (key) => JSON.parse(readFileSync(join(cli.out, key), "utf8"));
  const compare = async () => (await cli.spotcheck("compare", "support:1", "support:2", "--json")).json[0];
  return { ...cli, runs, path, write, read, compare };
}

test("copies and files that are not ours change no answer", async () => {
  const { spotcheck, runs, path, write, read, out } = await withRuns();
  const commands = [
    ["compare", "support:1", "support:2"],
    ["gate"],
    ["export", "--format", "csv"],
    ["report", "--rebuild"],
  ];
  async function answers() {
    const all = [];
    for (const args of commands) all.push(await spotcheck(...args));
    return [all, read("rollups/history/support.json")];
  }
  const before = await answers();
  for (const suffix of [" copy", "-old"])
    cpSync(path(runs[0]), path(runs[0]).slice(0, -1) + suffix, { recursive: true });
  cpSync(join(out, "runs/agent=support"), join(out, "runs/agent=support-old"), { recursive: true });
  write(
    "latest/support-old.json",
    JSON.stringify({ ...runs[0].summary, alerts: [{ kind: "regression", message: "" }] }),
  );
  for (const key of ["latest/._support.json", "rollups/history/._support.json", "latest/support (1).json"])
    write(key, "\0\x05");
  expect(await answers()).toEqual(before);
  expect(before[0].map(({ code }) => code)).toEqual([0, 0, 0, 0]);
});

test("a run that was moved is named, with where it belongs", async () => {
  const { runs, path, compare } = await withRuns();
  renameSync(path(runs[0]), `${path(runs[0]).slice(0, -1)}-moved`);
  expect((await compare()).notes).toEqual([expect.stringContaining("Move its folder")]);
});

test.for([3, 0])("items that end after %i whole lines are noticed, and cost only their run", async (lines) => {
  const { spotcheck, runs, path, compare } = await withRuns();
  const file = path(runs[0], "items.jsonl");
  writeFileSync(
    file,
    readFileSync(file, "utf8")
      .split(/(?<=\n)/)
      .slice(0, lines)
      .join(""),
  );
  const told = expect.stringMatching(`items.jsonl has ${lines} of its 10 picks. Restore it`);
  expect(await spotcheck("export")).toMatchObject({ code: 1, lines: { length: 30 }, stderr: told });
  expect(await spotcheck("report", "--rebuild")).toMatchObject({ code: 1, stderr: told });
  expect((await spotcheck("explain", "--json")).json[0]).toMatchObject({ notes: [told], runs: 3 });
  expect(await compare()).toMatchObject({ evaluators: [{ a: { runs: 2 } }] });
});

test("a damaged adhoc summary stops nothing that does not depend on it", async () => {
  const { spotcheck, path, compare, env, out } = await withRuns([ADHOC, ...[0, 1, 2, 3].map((hour) => hourly(hour))]);
  writeFileSync(path(ADHOC, "summary.json"), '{"format":1,');
  const told = expect.stringMatching(/adhoc-a\/summary.json.* delete the run's folder/);
  expect((await spotcheck("gate", "--floor", "0.5")).code).toBe(0);
  expect(await compare()).toMatchObject({ notes: [told], evaluators: [{ a: { runs: 2 } }] });
  expect(await spotcheck("export")).toMatchObject({ lines: { length: 40 }, stderr: told });
  env.AGENT_ID = "support";
  writeFileSync(join(out, "t.jsonl"), toOtlpLines(agentSpans(1)));
  const range = ["--from", "2026-11-02", "--to", "2026-11-02T04:00Z", "--traces", join(out, "t.jsonl")];
  expect(await spotcheck("backfill", ...range)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("has a result"),
  });
});

test("a gate fails, for that agent alone, if a run that might decide it cannot be read", async () => {
  const other = aRun({ agent: "billing", kind: "adhoc", run: "adhoc-b" });
  const { spotcheck, path } = await withRuns([ADHOC, aRun({ kind: "adhoc", run: "adhoc-older" }), other]);
  writeFileSync(path(ADHOC, "summary.json"), "");
  expect((await spotcheck("gate", "--json", "--floor", "0.5")).json[0].checks).toMatchObject([
    { agent: "billing", passed: true },
    { agent: "support", passed: false, failures: [{ kind: "missing", message: expect.stringContaining("adhoc-a") }] },
  ]);
});

test("a damaged earlier window fails a gate only if a floor is held against it", async () => {
  const { spotcheck, runs, path } = await withRuns();
  writeFileSync(path(runs[1], "summary.json"), "");
  expect([(await spotcheck("gate")).code, (await spotcheck("gate", "--floor", "0.1")).code]).toEqual([0, 1]);
});

test.for(["damaged", "deleted"])("a %s latest/ hides no regression, and a rebuild restores it", async (how) => {
  const runs = [hourly(0), hourly(1, { alerts: [{ kind: "regression", message: "It fell." }] }), ADHOC];
  const { spotcheck, write, read, out } = await withRuns(runs);
  if (how === "damaged") write("latest/support.json", "{");
  else rmSync(join(out, "latest"), { recursive: true });
  expect(await spotcheck("gate")).toMatchObject({ code: 1, stdout: expect.stringContaining("It fell.") });
  expect((await spotcheck("report", "--rebuild")).code).toBe(0);
  expect(read("latest/support.json")).toEqual(runs[1].summary);
});

test("the job derives a damaged latest/, status or rollup again, and goes on", async () => {
  const { results, runs, write, read } = await withRuns();
  await storeRuns(results, [ADHOC, hourly(30)]);
  const keys = [
    "latest/support.json",
    "rollups/history/support.json",
    "rollups/days/support/2026-11-02.json",
    "rollups/adhoc/support.json",
  ];
  const before = keys.map(read);
  for (const key of keys) write(key, "{");
  await updateLatest(results, runs[0].summary);
  await recordInRollups(results, [runs[0]]);
  expect(keys.map(read)).toEqual(before);
  await results.write("status/support.json", "{");
  await writeStatus(results, "support", START, null);
  expect(read("status/support.json").problem).toBeNull();
});

test.for([1, Date.UTC(2099, 0) / 1000])("a span dated %i s is warned of, and hides no run", async (seconds) => {
  const spans = agentSpans(24);
  const cli = await cliWithServices({ spans });
  const time = (offset) => `${seconds + offset}000000000`;
  const stray = { ...spans[0], startTimeUnixNano: time(0), endTimeUnixNano: time(1) };
  const run = async (name, some) =>
    (await cli.spotcheck("run", "--traces", cli.file(name, toOtlpLines(some)), "--json")).json[0];
  const stretched = await run("a", [stray, ...spans.slice(1, 12)]);
  expect(stretched.notes).toContainEqual(expect.stringContaining("1 of 12 spans are dated"));
  expect((await run("b", spans.slice(12, 18))).notes).toEqual([]);
  await run("c", spans.slice(18));
  await run("d", spans.slice(20));
  await storeRuns(cli.results, [aRun({ agent: "billing" })]);

  const { evaluators, notes } = (await cli.spotcheck("compare", "billing", "support", "--json")).json[0];
  expect(evaluators[0].b).toMatchObject({ runs: 3, successRate: { traffic: 24 } });
  expect(notes).toContainEqual(expect.stringContaining("left out 1"));
  const exported = await cli.spotcheck("export", "--agent", "support", "--format", "csv", "--from", "2026-12-01");
  expect(exported.lines).toHaveLength(1 + 24);
});
