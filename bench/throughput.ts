import { join } from "node:path";
import { startChat } from "../test/stand-ins/chat.ts";
import { loadCorpus, loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

const [CALLS, CONCURRENCY, CALL_MS] = [200, 8, 200];

/** How close the built command comes to the time that the chat judge's calls must take. */
export async function throughput(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const chat = await startChat({ delayMs: CALL_MS });
  const keys = { evaluators: ["relevance"], maxTraces: CALLS, judgeConcurrency: CONCURRENCY };
  await withScratch(async (folder) => {
    const traces = join(folder, "traces.jsonl");
    tool.writeTraffic(traces, tool.drawTraffic(loadCorpus(tool, dataDir, "utterances/banking77"), 2 * CALLS, 1));
    const run = (env) => runCli(["run", "--traces", traces], { ...env, SPOTCHECK_DEFAULTS: JSON.stringify(keys) });
    const startUp = (await run({})).wallSeconds;
    const { wallSeconds } = await run(chat.env);
    const ideal = (CALLS * CALL_MS) / CONCURRENCY / 1000;
    printTable(`A judge that takes ${CALL_MS} ms a call, at concurrency ${CONCURRENCY}`, [
      {
        calls: chat.requests.length,
        "most in flight": chat.load.peak,
        seconds: wallSeconds.toFixed(2),
        "with no judge": startUp.toFixed(2),
        "times the ideal": ((wallSeconds - startUp) / ideal).toFixed(2),
      },
    ]);
  }).finally(() => chat.close());
}
