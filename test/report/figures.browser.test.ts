// What the page shows, against what the commands print, for traces that went through the whole pipeline.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { count, money, percent, percentWithin, points, range, seconds } from "../../src/report/page/format.ts";
import { sumBy } from "../../src/util/collections.ts";
import { DAY, isoTime } from "../../src/util/time.ts";
import { cliWithReviews } from "../labels/support.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { START } from "../support/stored-runs.ts";
import { answeredSpan, call, otlpLines, result, T0, text } from "../traces/spans.ts";
import { CHROMIUM, findViolations, readAll, startBrowser } from "./browser.ts";

const TRACES = 600;
const ASKS = [
  "Where is my parcel",
  "Refund the double charge",
  "Change the delivery address",
  "Reset my password",
  "Cancel it",
];
const EVALUATOR = "intent_resolution";
const RANGE = ["--from", isoTime(START), "--to", isoTime(START + 3 * DAY)];

/** Version 2 runs on the last day, and fails one tenant. */
function aTrace(n) {
  const [version, tenant] = [n < 400 ? "1" : "2", n % 3 ? "acme" : "hooli"];
  const isBad = (version === "2" && tenant === "hooli") || n % 17 === 0;
  const from = START - T0 + (n * 3 * DAY) / TRACES;
  return answeredSpan({
    trace: n + 1,
    from,
    to: from + 300 + ((n * 37) % 4000),
    failed: n % 41 === 0,
    input: [text("user", `${ASKS[n % 5]} ${n % 90}?`)],
    output: [
      call("c", "look", {}),
      result("c", n % 13 ? "ok" : { error: "timeout" }),
      text("assistant", isBad ? "Go away." : "Done."),
    ],
    attributes: {
      "gen_ai.agent.version": version,
      "gen_ai.request.model": "m",
      "gen_ai.usage.input_tokens": 500 + n,
      "gen_ai.usage.output_tokens": 50,
      "app.tenant": tenant,
    },
  });
}

const rate = ({ estimate, low, high }) => `${percentWithin(estimate, low, high)} ${range(low, high)}`;

test.skipIf(!CHROMIUM)("every figure agrees with backfill, calibrate, explain and compare", async () => {
  const answer = ({ user }) =>
    user.includes("Go away") ? verdictText("fail", "Rude.", "rude refusal") : verdictText("pass");
  const group = ({ failures }) => [{ id: "", title: "Is rude", failures: failures.map(({ id }) => id) }];
  const [cli, chat, browser] = await Promise.all([cliWithReviews([]), startChat({ answer, group }), startBrowser()]);
  onTestFinished(() => Promise.all([chat.close(), browser.close()]));
  const keys = { lookbackHours: 12, maxTraces: 50, evaluators: [EVALUATOR], dimensions: { tenant: "app.tenant" } };
  Object.assign(cli.env, chat.env, {
    SPOTCHECK_DEFAULTS: JSON.stringify({ ...keys, prices: { m: { input: 2, output: 9 } } }),
  });
  cli.clock.at = START + 4 * DAY;
  const traces = join(cli.out, "traces.jsonl");
  writeFileSync(traces, otlpLines(Array.from({ length: TRACES }, (_, n) => aTrace(n))));
  const print = async (...args) => (await cli.spotcheck(...args, ...RANGE, "--json")).json;
  const runs = await print("backfill", "--traces", traces);
  await cli.label(await cli.review(80), (row, index) =>
    JSON.stringify(row).includes("Go away") || index % 20 === 0 ? "fail" : "pass",
  );
  const [[calibration], [explanation], [comparison]] = [
    await print("calibrate"),
    await print("explain"),
    await print("compare", "support:1", "support:2"),
  ];
  const [file] = (await cli.spotcheck("report")).lines;
  const { page, problems } = await browser.openFile(file, {}, cli.clock.at);
  const total = (read) => sumBy(runs, read);

  const rates = runs.map(({ evaluators }) => evaluators[EVALUATOR].successRate);
  const success = sumBy(rates, (one) => one.estimate * one.traffic) / sumBy(rates, (one) => one.traffic);
  const [passed, failed] = ["passed", "failed"].map((key) => total(({ evaluators }) => evaluators[EVALUATOR][key]));
  await page.click(".why summary");
  const [tile] = await readAll(page, ".tile");
  expect(tile).toContain(`${EVALUATOR} ${percent(success)} `);
  expect(tile).toContain(`passed ${passed} of ${passed + failed} picks`);
  expect(tile).toContain(`a pass rate of ${rate(calibration.passRate)}`);
  const checks = ["passed", "failed"].map((key) => total((run) => run.checks.tools_succeeded[key]));
  expect((await readAll(page, "tr:has-text('tools_succeeded')"))[0]).toMatch(new RegExp(`% ${checks.join(" ")}$`));
  expect((await readAll(page, ".agreement tbody tr"))[0]).toContain(
    `${rate(calibration.passRate)} ${rate(calibration.correctedRate)} ${percent(calibration.agreement)} of 80 labels ${calibration.kappa.toFixed(2)}`,
  );

  const listRows = async (list) =>
    (await readAll(page, `.${list} .what`)).map((row) => row.replace(/ · \d+ picks?$/, "")).sort();
  const describe = (title, one) => `${title} ${one.evaluator} ${percent(one.shareOfFailures)} of its failures`;
  expect(explanation.slices.map(({ value }) => value).sort()).toEqual(["2", "hooli"]);
  expect(await listRows("slices")).toEqual(
    explanation.slices
      .map(
        (one) =>
          `${describe(`${one.dimension} = ${one.value}`, one)} · ${percent(one.inside.estimate)} succeed, ${percent(one.outside.estimate)} elsewhere`,
      )
      .sort(),
  );
  expect(explanation.issues.map(({ source }) => source).sort()).toEqual(["check", "crash", "judge"]);
  expect((await readAll(page, ".issues .size")).slice(0, 3)).toEqual(
    explanation.issues.map(({ share }) => `${percent(share.estimate)} ${range(share.low, share.high)}`),
  );
  await page.click(".issues a:has-text('Is rude')");
  await page.waitForSelector("#examples:has-text('Is rude')");
  expect(await readAll(page, ".examples > li")).toHaveLength(6);
  await page.goBack();
  await page.waitForSelector("tr:has-text('tools_succeeded')");

  const changes = await readAll(page, ".changes tbody tr");
  const compared = [...comparison.evaluators, ...comparison.checks];
  expect(changes).toHaveLength(compared.length);
  for (const [index, { evaluator, a, b, difference, verdict }] of compared.entries()) {
    const gap = `${points(difference.estimate)} ${points(difference.low)} to ${points(difference.high)}`;
    expect(changes[index]).toContain(
      `${evaluator} 1 → 2 ${percent(a.successRate.estimate)} → ${percent(b.successRate.estimate)} ${gap}`,
    );
    expect(changes[index].endsWith(verdict)).toBe(true);
  }

  const picked = total(({ funnel }) => funnel.picked.diverse + funnel.picked.random);
  const funnel = (await readAll(page, ".funnel .count")).map((cell) => Number(cell.replace("−", "-")));
  expect(funnel).toEqual([
    TRACES,
    -total((run) => run.funnel.broken.agent_error),
    -total((run) => run.funnel.duplicates),
    picked - total((run) => run.funnel.distinct),
    picked,
    passed + failed,
  ]);
  expect(sumBy(funnel.slice(0, 4), Number)).toBe(picked);
  expect((await readAll(page, ".cost"))[0]).toMatch(`${count(total((run) => run.tokens))} tokens in all`);
  expect((await readAll(page, ".cost"))[0]).toMatch(`cost ${money(total((run) => run.cost.total))},`);
  expect(await findViolations(page)).toEqual([]);

  await page.getByLabel("Version").selectOption("2");
  await page.waitForSelector("#funnel + .scope");
  const { latencyMs, usage, cost } = comparison.performance.b;
  expect(await readAll(page, ".figure b")).toEqual([percent(comparison.evaluators[0].b.successRate.estimate)]);
  expect((await readAll(page, ".overall")).slice(1)).toEqual([
    `Overall: median ${seconds(latencyMs.p50)}; 95th percentile ${seconds(latencyMs.p95)}`,
    `Overall: ${count(usage.inputTokens + usage.outputTokens)} tokens, 50 of them output`,
    `Overall: ${money(cost.mean)} each; ${money(cost.total)} for all that has a price`,
  ]);
  expect(problems).toEqual([]);
});
