import { logsSource } from "../src/traces/sources/logs/logs-source.ts";
import { lazyCredential } from "../src/util/credential.ts";
import { DAY, HOUR, MINUTE } from "../src/util/time.ts";
import { withLoggedTraffic } from "./logged-traffic.ts";
import { type Exchange, loadCorpus, loadTrafficTool, printTable, type TrafficTool } from "./support.ts";

const MAX_POOL = 5000;
const FROM = Date.parse("2026-12-01T00:00:00Z");
const SCOPE = { match: { name: "support" }, window: { from: FROM, to: FROM + HOUR }, horizonMs: DAY };

function measureWindow(traffic: Exchange[], tool: TrafficTool) {
  return withLoggedTraffic({ tool, traffic, from: FROM }, async (api, env) => {
    // The credential reads the process's own environment.
    Object.assign(process.env, env);
    const credential = lazyCredential(env);
    const source = logsSource({ resourceId: api.resourceId, endpoint: api.url, credential, deadlineMs: 10 * MINUTE });
    let pool = 0;
    const { found } = await source.scan({ ...SCOPE, maxPool: MAX_POOL, earlierReads: [] }, () => pool++);
    const { queries, bytes } = api.usage();
    return { "times maxPool": found / MAX_POOL, found, pool, queries, "MB received": (bytes / 1e6).toFixed(2) };
  });
}

export async function logs(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const requests = loadCorpus(tool, dataDir, "utterances/banking77");
  const costs = [];
  for (const times of [1, 10, 100])
    costs.push(await measureWindow(tool.drawTraffic(requests, times * MAX_POOL, 1), tool));
  printTable(`One window from the Logs API, with maxPool ${MAX_POOL} (banking77)`, costs);
}
