import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { startAzurite } from "../test/stand-ins/azurite.ts";
import { startFoundry } from "../test/stand-ins/foundry.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import { agentSpan, ANSWER, call, otlpLines, result, text } from "../test/traces/spans.ts";
import { printTable, range, runCli, withScratch } from "./support.ts";

const PICKS = 100;
const RESULT_CHARS = 1_300_000;

function writeTraces(path: string): void {
  for (const n of range(PICKS)) {
    const rows = `parcel ${n} was scanned at a depot; `.repeat(RESULT_CHARS / 30).slice(0, RESULT_CHARS);
    const output = [call("c1", "track", { parcel: n }), result("c1", rows), ANSWER];
    appendFileSync(
      path,
      otlpLines([agentSpan({ trace: n + 1, input: [text("user", `Where is parcel ${n}?`)], output })]),
    );
  }
}

/** Needs the built command line (`npm run build`). */
export async function large(): Promise<void> {
  const services = await Promise.all([startTokenServer(), startAzurite(), startFoundry()]);
  const [tokens, azurite, foundry] = services;
  const rows = await withScratch(async (folder) => {
    const traces = join(folder, "traces.jsonl");
    writeTraces(traces);
    const env = {
      ...tokens.env,
      AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
      AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
      SPOTCHECK_DEFAULTS: JSON.stringify({ maxTraces: PICKS, mode: "inline", evaluators: ["relevance"] }),
    };
    const cases = [
      ["run, folder", ["run", "--out", join(folder, "out")], {}],
      ["run, Blob Storage", ["run"], { AzureWebJobsStorage: await azurite.freshAccount() }],
      ["sample --json", ["sample", "--json"], {}],
    ] as const;
    const measured = [];
    for (const [name, args, settings] of cases) {
      const { stdout, cpuSeconds, peakMegabytes } = await runCli([...args, "--traces", traces], {
        ...env,
        ...settings,
      });
      const judgedAll = new RegExp(`relevance +${PICKS} `).test(stdout);
      if (args[0] === "run" ? !judgedAll : JSON.parse(stdout).picks.length !== PICKS)
        throw new Error(`${name} did not take all ${PICKS} picks.`);
      if (name.includes("Blob") && !stdout.includes("the container")) throw new Error("Blob Storage was not used.");
      measured.push({
        command: name,
        "paid runs": foundry.runs.splice(0).length,
        "CPU seconds": cpuSeconds.toFixed(1),
        "peak resident MiB": Math.round(peakMegabytes),
      });
      foundry.requests.length = 0;
    }
    return measured;
  }).finally(() => Promise.all(services.map((one) => one.close())));
  printTable(`${PICKS} picks with a tool result of ${RESULT_CHARS / 1e6} MB each, sent inline`, rows);
}
