import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { recordRequest } from "../../src/results/requested-runs.ts";
import { rateWithInterval } from "../../src/stats/rate.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { DAY } from "../../src/util/time.ts";
import { cliWithSuites, tasks } from "./suites.ts";

async function withBaseline(before = tasks({ pass: 20 })) {
  const cli = await cliWithSuites();
  const baseline = await cli.judge(1, before);
  const paired = (...flags) => cli.gate("--baseline", baseline, "--pair-by", "task", ...flags);
  return { ...cli, baseline, paired, unpaired: () => cli.gate("--baseline", baseline) };
}

const findFile = (out, end) =>
  join(
    out,
    readdirSync(out, { recursive: true }).find((path) => path.replaceAll("\\", "/").endsWith(end)),
  );
const listCases = (cases) => cases.map((one) => one.case).sort();

test("55% after 74% fails against its baseline with no floor, and the other way round passes", async () => {
  const { judge, unpaired, baseline, env, out } = await withBaseline(tasks({ pass: 74, fail: 26 }));
  const second = await judge(2, tasks({ pass: 55, fail: 45 }));
  const { code, kinds, row } = await unpaired();
  expect([code, kinds, row.newlyFailing.length]).toEqual([1, ["baseline"], 19]);
  const { passed, checks } = await createSpotcheck({ env, out }).gate({
    run: baseline,
    baseline: second,
    pairBy: "task",
  });
  expect([passed, checks[0].baseline.evaluators[0].verdict]).toEqual([true, "better"]);
});

test("a change that chance explains passes, and the summary lists what newly fails and what was fixed", async () => {
  const { judge, paired, spotcheck, baseline } = await withBaseline(tasks({ pass: 19, fail: 1 }));
  await judge(2, [{ task: 0, does: "fail", request: "Ask @team | now" }, ...tasks({ pass: 20 }).slice(1)]);
  const { code, row } = await paired();
  expect([code, listCases(row.newlyFailing), listCases(row.fixed)]).toEqual([0, ["t0"], ["t19"]]);
  const { stdout } = await spotcheck("gate", "--baseline", baseline, "--pair-by", "task");
  expect(stdout).toMatch(
    /Newly failing: 1\n[^#]*`t0` \| `relevance` \| `Ask @team \\\| now` \| `It is wrong.`[^#]*#### Fixed: 1\n[^#]*`t19`/,
  );
});

describe("the gate is not fooled by", () => {
  const withPasses = (bad) => tasks(bad, { pass: 12 });
  test.for([
    ["crashes", withPasses({ crash: 8 }), "baseline", "baseline"],
    ["an agent that only crashes", tasks({ crash: 20 }), "baseline", "baseline"],
    ["broken telemetry", withPasses({ cut: 8 }), "missing", "missing"],
    ["cases on which the judge erred", withPasses({ garble: 8 }), "missing", "missing"],
    ["a judge that only errs", tasks({ garble: 20 }), "missing", "missing"],
    ["an evaluator that no longer applies", tasks({ skip: 20 }), "missing", "missing"],
    ["an evaluator that seldom applies", tasks({ skip: 15, pass: 5 }), "missing"],
    ["dropped cases", tasks({ pass: 20 }).slice(3), "missing"],
    ["other cases, of which none pairs", tasks({ pass: 40 }).slice(20), "missing"],
    [
      "copies of a case that passes",
      [...withPasses({ fail: 8 }), ...Array(300).fill({ task: 19, does: "pass" })],
      "baseline",
    ],
    ["a crash after a turn that passed", [...tasks({ pass: 20 }), ...tasks({ crash: 12 })], "baseline", "baseline"],
    ["a crash that names no task", [...tasks({ pass: 20 }), { does: "crash" }], "missing"],
  ])("%s", async ([, after, whenPaired, whenUnpaired]) => {
    const { judge, paired, unpaired } = await withBaseline();
    await judge(2, after);
    expect(await paired()).toMatchObject({ code: 1, kinds: expect.arrayContaining([whenPaired]) });
    if (whenUnpaired)
      expect(await unpaired()).toMatchObject({ code: 1, kinds: expect.arrayContaining([whenUnpaired]) });
  });

  test("a few lost cases that would have tipped the verdict", async () => {
    const { judge, paired } = await withBaseline(tasks({ pass: 40 }));
    await judge(2, tasks({ pass: 1, garble: 1, fail: 4 }, { pass: 34 }).slice(1));
    const { kinds, row } = await paired();
    expect([kinds, listCases(row.lost), row.pairs]).toEqual([
      ["baseline"],
      ["t0", "t1"],
      { better: 0, worse: 4, same: 34, unpaired: 2 },
    ]);
  });

  test("a sample in place of the suite", async () => {
    const { judge, paired } = await withBaseline();
    await judge(2, tasks({ pass: 20 }), ["--max-traces", "12"]);
    expect(await paired()).toMatchObject({ code: 1, said: expect.stringContaining("--all") });
  });

  test.for([
    [
      "another rubric",
      ({ configure }) => configure({ evaluators: [{ name: "relevance", type: "rubric", criteria: "Anything goes." }] }),
      /another series/,
    ],
    [
      "another judge",
      ({ env, chat }) => (env.SPOTCHECK_JUDGE_MODEL = chat.options.model = "lenient"),
      /another series/,
    ],
    ["another evaluator", ({ configure }) => configure({ evaluators: ["coherence"] }), /none in this run/],
    [
      "no judge",
      ({ env }) => Object.assign(env, { SPOTCHECK_JUDGE_URL: "", SPOTCHECK_JUDGE_MODEL: "" }),
      /none in this run/,
    ],
  ])("%s", async ([, change, message]) => {
    const cli = await withBaseline();
    change(cli);
    await cli.judge(2, tasks({ pass: 20 }));
    expect(await cli.paired()).toMatchObject({ code: 1, said: expect.stringMatching(message) });
  });

  test("a baseline that is the run itself, is unknown, or has no scores", async () => {
    const { judge, gate, paired, baseline } = await withBaseline();
    for (const flags of [[], ["--run", baseline]]) {
      expect(await paired(...flags)).toMatchObject({
        code: 1,
        said: expect.stringContaining("is the run that is being checked"),
      });
    }
    expect((await gate("--baseline", "adhoc-0")).code).toBe(2);
    expect((await gate("--baseline", "")).code).toBe(2);
    expect((await paired("--run", "")).code).toBe(2);
    const unscored = await judge(2, tasks({ garble: 3 }));
    expect(await gate("--run", baseline, "--baseline", unscored)).toMatchObject({ code: 1, kinds: ["missing"] });
  });

  test("the baseline's traces mixed into the run", async () => {
    const { spotcheck, file, unpaired } = await withBaseline();
    await spotcheck("run", "--all", "--traces", file(1, tasks({ pass: 20 })), "--traces", file(2, tasks({ fail: 2 })));
    expect(await unpaired()).toMatchObject({ code: 1, said: expect.stringContaining("mixes") });
  });

  test("a baseline whose items are cut short", async () => {
    const { judge, paired, out, baseline } = await withBaseline();
    await judge(2, tasks({ pass: 20 }));
    const path = findFile(out, `${baseline}/items.jsonl`);
    writeFileSync(path, `${readFileSync(path, "utf8").split("\n")[0]}\n`);
    expect(await paired()).toMatchObject({ code: 1, said: expect.stringContaining("1 of its 20 picks") });
  });

  test("a bad run that is reused after good ones, however old it is", async () => {
    const { judge, gate, clock, chat, spotcheck } = await cliWithSuites();
    const bad = await judge(1, tasks({ fail: 10 }), []);
    for (const version of [2, 3, 4]) await judge(version, tasks({ pass: 2 }), []);
    expect((await gate("--floor", "0.9")).code).toBe(0);
    clock.at += DAY;
    await judge(1, tasks({ fail: 10 }), []);
    await spotcheck("report", "--rebuild");
    expect(await gate("--floor", "0.9")).toMatchObject({ code: 1, kinds: ["floor"], check: { run: { run: bad } } });
    expect(chat.requests).toHaveLength(16);
  });

  test("a run that left no result after a good one", async () => {
    const { judge, gate, configure, spotcheck, file } = await cliWithSuites();
    await judge(1, tasks({ pass: 2 }));
    configure({ maxTracesPerDay: 3 });
    await spotcheck("run", "--all", "--traces", file(2, tasks({ fail: 2 })));
    expect(await gate()).toMatchObject({ code: 1, said: expect.stringContaining("left no result") });
    configure();
    await judge(2, tasks({ fail: 2 }));
    expect((await gate("--floor", "0")).code).toBe(0);
  });
});

test("--run checks that run, and is stale only by --max-age", async () => {
  const { judge, gate, clock } = await cliWithSuites();
  const [bad, good] = [await judge(1, tasks({ fail: 10 })), await judge(2, tasks({ pass: 10 }))];
  clock.at += DAY;
  expect((await gate("--run", bad, "--floor", "0.9")).kinds).toEqual(["floor"]);
  expect((await gate("--run", good, "--floor", "0.9")).code).toBe(0);
  expect((await gate("--run", good, "--max-age", "1h")).kinds).toEqual(["stale"]);
  for (const flags of [["--exact"], ["--pair-by", "task"], ["--run", good, "--kind", "live"]])
    expect((await gate(...flags)).code).toBe(2);
});

test.for([
  [{ pass: 14, fail: 6 }, ["floor"]],
  [{ pass: 17, fail: 3 }, []],
  [{ pass: 16, crash: 4 }, ["floor"]],
  [{ pass: 16, garble: 4 }, ["missing"]],
  [{ pass: 16, cut: 4 }, ["missing"]],
  [{ pass: 18, garble: 2 }, []],
])("a whole suite with %j is held to a floor of 0.85 exactly, and fails as %j", async ([counts, kinds]) => {
  const { judge, gate } = await cliWithSuites();
  await judge(1, tasks(counts));
  expect([(await gate("--floor", "0.85")).kinds, (await gate("--floor", "0.85", "--exact")).kinds]).toEqual([
    kinds,
    kinds,
  ]);
});

test.for([
  [{ fail: 20 }, ["floor"], "0 of 20"],
  [{ pass: 20 }, [], "20 of 20"],
  [{ pass: 9, fail: 11 }, ["floor"], "9 of 20"],
  [{ pass: 2, garble: 18 }, ["missing"], "2 of 2"],
])("a list of ids with %j is held to a floor by its verdicts", async ([counts, kinds, shown]) => {
  const { spotcheck, gate, file, save } = await cliWithSuites();
  const traces = file(1, tasks(counts));
  const ids = save(
    readFileSync(traces, "utf8")
      .match(/\b[\da-f]{32}\b/g)
      .join("\n"),
  );
  await spotcheck("run", "--traces", traces, "--trace-ids", ids);
  expect((await gate("--floor", "0.5")).kinds).toEqual(kinds);
  expect((await spotcheck("gate")).stdout).toContain(shown);
});

test("a gate that passes a sample's rate under its floor says so, and fails it with --exact", async () => {
  const { judge, spotcheck } = await cliWithSuites();
  await judge(1, tasks({ pass: 15, fail: 6 }), ["--max-traces", "20"]);
  expect(await spotcheck("gate", "--floor", "0.85")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("`relevance` is under its floor"),
  });
  expect((await spotcheck("gate", "--floor", "0.85", "--exact")).code).toBe(1);
  expect((await spotcheck("gate", "--floor", "0.6")).stdout).not.toContain("under its floor");
});

test("an agent whose only run left no result fails the gate while that is recent, and is then forgotten", async () => {
  const { judge, spotcheck, clock, out } = await cliWithSuites();
  await recordRequest(folderStores(out).results, "gone", "adhoc-0", clock.at);
  await judge(1, tasks({ pass: 2 }));
  expect((await spotcheck("gate", "--floor", "0.5")).code).toBe(1);
  clock.at += DAY;
  await judge(1, tasks({ pass: 2 }));
  expect((await spotcheck("gate", "--floor", "0.5")).code).toBe(0);
});

test("--where holds one slice to the same slice of the baseline, with its own crashes", async () => {
  const { judge, gate, spotcheck } = await cliWithSuites({ dimensions: { task: "app.task", tenant: "app.tenant" } });
  const withTenants = (all) => all.map((one) => ({ ...one, tenant: one.task < 10 ? "acme" : "other" }));
  const baseline = await judge(1, withTenants(tasks({ pass: 10, fail: 10 })));
  const run = await judge(2, withTenants(tasks({ crash: 4, fail: 5, pass: 11 })));
  const paired = (...flags) => gate("--run", run, "--baseline", baseline, "--pair-by", "task", ...flags);
  expect((await paired()).code).toBe(0);
  const pairs = { better: 0, worse: 9, same: 1, unpaired: 0 };
  expect(await paired("--where", "tenant=acme")).toMatchObject({ kinds: ["baseline"], row: { pairs } });
  expect(await paired("--where", "tenant=other")).toMatchObject({ code: 0, row: { verdict: "better" } });
  expect((await gate("--baseline", baseline, "--where", "tenant=acme")).kinds).toEqual(["baseline"]);
  const { json } = await spotcheck(
    "compare",
    "support:1",
    "support:2",
    "--pair-by",
    "task",
    "--where",
    "tenant=acme",
    "--json",
  );
  expect(json[0].evaluators[0].pairs).toEqual(pairs);
});

test("a summary, the gate and compare give one interval for turns that fail together", async () => {
  const { judge, gate, spotcheck, out } = await cliWithSuites();
  const turns = tasks({ pass: 18, fail: 12 }).map((one) => ({ ...one, conversation: `c${Math.floor(one.task / 3)}` }));
  const [baseline, run] = [await judge(1, turns), await judge(2, turns)];
  const path = findFile(out, `${run}/summary.json`);
  const summary = JSON.parse(readFileSync(path, "utf8"));
  const { low, high, effectiveSize } = summary.evaluators.relevance.successRate;
  expect(effectiveSize).toBeLessThan(11);
  async function expectOneInterval() {
    const { check, row } = await gate("--run", run, "--baseline", baseline);
    const compared = (await spotcheck("compare", "support:1", "support:2", "--json")).json[0].evaluators[0];
    for (const rate of [
      (await gate()).check.scores[0].successRate,
      check.scores[0].successRate,
      row.after,
      compared.b.successRate,
    ]) {
      expect(rate).toMatchObject({ low: expect.closeTo(low, 9), high: expect.closeTo(high, 9) });
    }
  }
  await expectOneInterval();

  // The first release stored the interval of independent turns.
  for (const { evaluators } of [summary, ...summary.versions]) {
    const rate = rateWithInterval(0.6, 30, 30);
    Object.assign(evaluators.relevance, { passRate: rate, successRate: rate, designEffect: undefined });
  }
  writeFileSync(path, JSON.stringify({ ...summary, checkScores: undefined, purpose: undefined }));
  await expectOneInterval();
});
