import { statSync } from "node:fs";
import { join } from "node:path";
import { HOUR } from "../src/util/time.ts";
import { withLoggedTraffic } from "./logged-traffic.ts";
import {
  type Exchange,
  loadCorpus,
  loadTrafficTool,
  type Measured,
  printTable,
  runCli,
  type TrafficTool,
  withScratch,
} from "./support.ts";

const TRACES = 20_000;
const SAMPLE = ["sample", "--json", "--max-pool", `${TRACES}`];

function toTableRow(source: string, bytes: number, { stdout, cpuSeconds, peakMegabytes }: Measured) {
  const { funnel, picks } = JSON.parse(stdout);
  if (funnel.found !== TRACES || funnel.thinned > 0) throw new Error(`Not all of ${TRACES} traces were read.`);
  return {
    source,
    "MB read": Math.round(bytes / 1e6),
    distinct: funnel.distinct,
    picks: picks.length,
    "CPU seconds": cpuSeconds.toFixed(1),
    "peak resident MiB": Math.round(peakMegabytes),
  };
}

const measureFile = (tool: TrafficTool, traffic: Exchange[]) =>
  withScratch(async (folder) => {
    const path = join(folder, "traces.jsonl");
    tool.writeTraffic(path, traffic);
    return toTableRow("file", statSync(path).size, await runCli([...SAMPLE, "--traces", path]));
  });

function measureLogsApi(tool: TrafficTool, traffic: Exchange[]) {
  // The command reads the last hour that has settled. With this delay it stays the same one for the next half hour.
  const settleMinutes = new Date().getUTCMinutes() < 30 ? 0 : 30;
  const from = Math.floor(Date.now() / HOUR) * HOUR - HOUR;
  return withLoggedTraffic({ tool, traffic, from }, async (api, env) => {
    const settings = { AGENT_ID: "support:1", SPOTCHECK_DEFAULTS: JSON.stringify({ settleMinutes }) };
    const measured = await runCli(SAMPLE, { ...env, ...settings });
    const { queries, bytes } = api.usage();
    return toTableRow(`Logs API, ${queries} queries`, bytes, measured);
  });
}

export async function memory(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const traffic = tool.drawTraffic(loadCorpus(tool, dataDir, "agents/tau2_gpt-4.1"), TRACES, 1);
  const rows = [await measureFile(tool, traffic), await measureLogsApi(tool, traffic)];
  printTable(`spotcheck sample on ${TRACES} traces of tau2_gpt-4.1, with maxPool ${TRACES}`, rows);
}
