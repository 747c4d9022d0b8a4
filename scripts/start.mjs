// `npm start`: backfills five made-up days with the built command line, and prints what it stored. With arguments, it
// passes them to `spotcheck run` on examples/traces.jsonl instead.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { DAYS, SETTINGS, writeDays } from "../examples/five-days.mjs";

const DAY = 86_400_000;
const OUT = resolve("spotcheck-out", "example");
const JUDGE_SETTINGS = /^(SPOTCHECK_(JUDGE_URL|JUDGE_MODEL|DEFAULTS)|AZURE_AI_.*)$/;
const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** The user's own agents are not in the examples, but their judge and defaults still apply. */
function spotcheck(args, { agents = "", stdout = "inherit" }) {
  const env = { ...process.env, SPOTCHECK_AGENTS: agents, AGENT_ID: "" };
  const child = spawnSync(process.execPath, [inProject("dist/cli.js"), ...args], {
    env,
    stdio: ["inherit", stdout, "inherit"],
  });
  if (child.status !== 0) process.exit(child.status ?? 1);
}

/** Keeps the results of an earlier start on the same traces and settings, so that a judge is not paid twice. */
function prepareTraces(start) {
  const traces = writeDays(start);
  const settings = Object.entries(process.env)
    .filter(([name]) => JUDGE_SETTINGS.test(name))
    .sort(([a], [b]) => a.localeCompare(b));
  const digest = createHash("sha256")
    .update(JSON.stringify([SETTINGS, settings]))
    .update(traces)
    .digest("hex");
  const file = join(OUT, `traces-${digest.slice(0, 8)}.jsonl`);
  if (!existsSync(file)) rmSync(OUT, { recursive: true, force: true });
  mkdirSync(OUT, { recursive: true });
  writeFileSync(file, traces);
  return file;
}

const readSummaries = () =>
  readdirSync(join(OUT, "runs"), { recursive: true })
    .filter((path) => path.endsWith("summary.json"))
    .map((path) => JSON.parse(readFileSync(join(OUT, "runs", path), "utf8")))
    .sort((a, b) => a.window.from.localeCompare(b.window.from));

/** Windows are weighted by their traffic. */
function formatRate(rates) {
  const sum = (amount) => rates.reduce((total, rate) => total + (rate ? amount(rate) : 0), 0);
  const traffic = sum((rate) => rate.traffic);
  return traffic > 0 ? `${((100 * sum((rate) => rate.estimate * rate.traffic)) / traffic).toFixed(0)}%` : "-";
}

function printTrend(summaries) {
  const dates = [...new Set(summaries.map(({ window }) => window.from.slice(0, 10)))];
  const days = dates.map((date) => summaries.filter(({ window }) => window.from.startsWith(date)));
  const listVersions = (day) =>
    [...new Set(day.flatMap(({ versions }) => versions.map(({ version }) => version)))].join(", ");
  const listRates = (key) =>
    Object.keys(summaries.at(-1)[key]).map((name) => [
      name,
      ...days.map((day) => formatRate(day.map((run) => run[key][name]?.passRate))),
    ]);
  const rates = [...listRates("checkScores"), ...listRates("evaluators")].filter((row) =>
    row.slice(1).some((cell) => cell !== "-"),
  );
  for (const [name, ...cells] of [
    ["Pass rate", ...dates.map((date) => date.slice(5))],
    ["version", ...days.map(listVersions)],
    ...rates,
  ]) {
    console.log(`  ${name.padEnd(22)}${cells.map((cell) => cell.padStart(7)).join("")}`);
  }
}

function showDays() {
  const to = Math.floor(Date.now() / DAY) * DAY;
  const [first, last] = [to - DAYS * DAY, to].map((time) => new Date(time).toISOString());
  console.log(`${DAYS} made-up days of a shop's agent, whose version 4 invents parcel numbers.\n`);
  const args = [
    "backfill",
    "--traces",
    prepareTraces(to - DAYS * DAY),
    "--from",
    first,
    "--to",
    last,
    "--out",
    OUT,
    "--json",
  ];
  spotcheck(args, { agents: JSON.stringify([SETTINGS]), stdout: "ignore" });

  const summaries = readSummaries();
  const { alerts, evaluators } = summaries.at(-1);
  console.log();
  printTrend(summaries);
  console.log();
  for (const { since, message } of alerts)
    console.log(`Alert since ${since.slice(5, 16).replace("T", " ")} UTC: ${message}`);
  console.log();
  spotcheck(["issues", "--out", OUT], {});
  console.log(`Report: ${join(OUT, "report", "index.html")}`);
  if (Object.keys(evaluators).length > 0) return;
  console.log("\nThese are the free checks, run on every trace. No model has judged anything.");
  console.log("To add a judge, set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL, and start again.");
}

function runHour(args) {
  console.error("The traces in examples/ are made up.\n");
  spotcheck(
    ["run", "--traces", inProject("examples/traces.jsonl"), "--out", "spotcheck-out", "--max-traces", "16", ...args],
    {},
  );
}

if (process.argv.length > 2) runHour(process.argv.slice(2));
else showDays();
