import { join } from "node:path";
import { HOUR, isoTime } from "../src/util/time.ts";
import { startFoundry } from "../test/stand-ins/foundry.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import { BUILDS, loadCorpus, loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

const [WINDOWS, TRACES, START] = [288, 20, Date.parse("2026-01-01")];

/** `polls` is the poll at which Foundry's stand-in says that a run has ended. */
async function timeBackfill(traces: string, polls: number, cli: string) {
  const [tokens, foundry] = await Promise.all([startTokenServer(), startFoundry({ polls })]);
  const env = {
    ...tokens.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: JSON.stringify({ maxTracesPerDay: 10 * WINDOWS * TRACES }),
  };
  const period = ["--from", isoTime(START), "--to", isoTime(START + WINDOWS * HOUR)];
  const { stdout, wallSeconds, cpuSeconds } = await runCli(
    ["backfill", "--traces", traces, "--json", ...period],
    env,
    cli,
  ).finally(() => Promise.all([tokens.close(), foundry.close()]));
  const summaries = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const ends = summaries.filter(({ status }) => status === "completed").map(({ finishedAt }) => Date.parse(finishedAt));
  if (ends.length !== WINDOWS) throw new Error(`${ends.length} of ${WINDOWS} windows were completed.`);
  const pace = (from: number): number => Math.round((ends[from + 48]! - ends[from]!) / 48);
  return {
    seconds: wallSeconds.toFixed(1),
    "CPU seconds": cpuSeconds.toFixed(1),
    "ms a window, days 3 and 4": pace(48),
    "days 10 and 11": pace(216),
  };
}

export async function backfill(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const traffic = tool.drawTraffic(loadCorpus(tool, dataDir, "utterances/banking77"), WINDOWS * TRACES, 1);
  const rows = [];
  await withScratch(async (folder) => {
    const traces = join(folder, "traces.jsonl");
    tool.writeTraffic(traces, traffic, { start: isoTime(START), hours: WINDOWS });
    for (const polls of [1, 2]) {
      for (const [build, cli] of BUILDS)
        rows.push({ build, "ends at poll": polls, ...(await timeBackfill(traces, polls, cli)) });
    }
  });
  printTable(`A backfill of ${WINDOWS} windows of ${TRACES} traces into a folder`, rows);
}
