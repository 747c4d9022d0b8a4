// Runs the command line in this process, against a folder and stand-ins for the services.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { readItems } from "../../src/results/repository.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { startLogsApi } from "../stand-ins/logs-api.ts";
import { TEN } from "../traces/logs/support.ts";
import { scratchFolder } from "./scratch.ts";
import { START, storeRuns } from "./stored-runs.ts";

/** With --json, `json` holds the parsed lines of standard output. */
export async function runCli(args, { env = {}, now = Date.now } = {}) {
  const [lines, errors] = [[], []];
  const begun = [];
  const terminal = {
    env,
    now,
    progress() {},
    write: (text) => begun.push(text),
    print: (line) => lines.push(begun.splice(0).join("") + line),
    say: (line) => errors.push(line),
  };
  const code = await runProgram(args, terminal);
  const json = args.includes("--json") ? lines.map((line) => JSON.parse(line)) : undefined;
  return { code, json, lines, stdout: lines.join("\n"), stderr: errors.join("\n") };
}

/** The command line on a results folder that holds these runs. A test may change `env` and move `clock.at`. */
export async function cliWithResults(runs = [], at = START + DAY) {
  const out = scratchFolder();
  const stores = folderStores(out);
  await storeRuns(stores.results, runs);
  const [env, clock] = [{}, { at }];
  const spotcheck = (...args) => runCli([...args, "--out", out], { env, now: () => clock.at });
  return { ...stores, out, env, clock, spotcheck };
}

export const toOtlpLines = (spans) =>
  spans.map((span) => `${JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] })}\n`).join("");

/** The command line with a judge, and with `spans` both in a file and in Application Insights. By default it is 11:20. */
export async function cliWithServices({ spans = [], content, at = TEN + HOUR + 20 * MINUTE, ...options } = {}) {
  const folder = scratchFolder();
  const [clock, started] = [{ at }, Date.now()];
  const now = () => clock.at + Date.now() - started;
  const [foundry, logs] = await Promise.all([
    startFoundry({ now, ...options.foundry }),
    startLogsApi({ queriesPer30Seconds: Infinity, ...options.logs }),
  ]);
  onTestFinished(() => Promise.all([foundry.close(), logs.close()]));
  logs.addSpans(spans, { content });

  function file(name, text) {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  }
  const out = join(folder, "out");
  const stores = folderStores(out);
  const env = {
    ...process.env,
    ...logs.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: '{"evaluators": ["intent_resolution"]}',
  };
  return {
    ...stores,
    folder,
    out,
    foundry,
    logs,
    env,
    clock,
    now,
    file,
    traces: file("traces.jsonl", toOtlpLines(spans)),
    readItems: (summary) => readItems(stores.results, summary),
    spotcheck: (...args) => runCli([...args, "--out", out], { env, now }),
  };
}
