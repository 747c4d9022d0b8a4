import { WINDOWS_QUEUE } from "../src/storage/store.ts";
import { tickOfApp } from "./app.ts";
import { loadCorpus, loadTrafficTool, printTable, range } from "./support.ts";

/** The Logs stand-in scans every row for each query, so many agents get few traces each. */
const CASES = [
  [10, 1000],
  [1000, 5],
] as const;

export async function agents(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const requests = loadCorpus(tool, dataDir, "utterances/banking77");
  const rows = [];
  for (const [count, traces] of CASES) {
    const traffic = new Map(range(count).map((n) => [`agent-${n}`, tool.drawTraffic(requests, traces, n)]));
    const { summaries, deliveries, tickSeconds, allSeconds, usage, logs, paidRuns } = await tickOfApp(tool, traffic);
    rows.push({
      agents: count,
      "traces each": traces,
      completed: summaries.filter(({ status, funnel }) => status === "completed" && funnel?.found === traces).length,
      "paid runs": paidRuns,
      "sent to the queue": deliveries.filter(({ queue }) => queue === WINDOWS_QUEUE).length,
      "tick, s": tickSeconds.toFixed(0),
      "last result, s": allSeconds.toFixed(0),
      "app's CPU, s": ((usage.userCPUTime + usage.systemCPUTime) / 1e6).toFixed(1),
      "peak MiB": Math.round(usage.maxRSS / 1024),
      queries: logs.queries,
    });
  }
  printTable("One tick and its queues (banking77)", rows);
}
