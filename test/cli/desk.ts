import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { readItems } from "../../src/results/repository.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { startLogsApi } from "../stand-ins/logs-api.ts";
import { scratchFolder } from "../support/scratch.ts";
import { TEN } from "../traces/logs/support.ts";

export const otlpLines = (spans) =>
  spans.map((span) => `${JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] })}\n`).join("");

/** A person's machine at 11:20: a folder, a judge, and `spans` both in a file and in Application Insights. */
export async function aDesk({ spans = [], foundry: foundryOptions = {} } = {}) {
  const folder = scratchFolder();
  const clock = { at: TEN + HOUR + 20 * MINUTE };
  const started = Date.now();
  const now = () => clock.at + Date.now() - started;
  const [foundry, logs] = await Promise.all([
    startFoundry({ now, ...foundryOptions }),
    startLogsApi({ queriesPer30Seconds: Infinity }),
  ]);
  onTestFinished(() => Promise.all([foundry.close(), logs.close()]));
  logs.addSpans(spans);

  function file(name, text) {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  }
  const out = join(folder, "out");
  const env = {
    ...process.env,
    ...logs.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: '{"evaluators": ["intent_resolution"]}',
  };

  async function spotcheck(...args) {
    const [printed, said] = [[], []];
    const terminal = { env, now, progress() {}, print: (line) => printed.push(line), say: (line) => said.push(line) };
    const code = await runProgram([...args, "--out", out], terminal);
    const json = args.includes("--json") ? printed.map((line) => JSON.parse(line)) : undefined;
    return { code, json, printed: printed.join("\n"), said: said.join("\n") };
  }
  const stores = folderStores(out);
  const itemsOf = (summary) => readItems(stores.results, summary);
  return {
    ...stores,
    folder,
    foundry,
    logs,
    env,
    clock,
    out,
    file,
    itemsOf,
    spotcheck,
    traces: file("traces.jsonl", otlpLines(spans)),
  };
}
