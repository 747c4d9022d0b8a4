import { join } from "node:path";
import { startChat, verdictText } from "../test/stand-ins/chat.ts";
import { BUILDS, loadCorpus, loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

const REASON = "The agent answers the question that was asked, and names the next step. ".repeat(3);

/** Whether the CPU time of the chat judge grows in proportion to the picks, though each save writes the whole plan. */
export async function saving(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const chat = await startChat({ answer: () => verdictText("pass", REASON) });
  const corpus = loadCorpus(tool, dataDir, "utterances/banking77");
  await withScratch(async (folder) => {
    const rows = [];
    for (const [build, cli] of BUILDS) {
      const measure = async (picks: number) => {
        const traces = join(folder, "traces.jsonl");
        tool.writeTraffic(traces, tool.drawTraffic(corpus, 2 * picks, 1));
        const args = ["run", "--traces", traces, "--max-traces", String(picks)];
        const before = chat.requests.length;
        const { cpuSeconds } = await runCli(args, chat.env, cli);
        const calls = chat.requests.length - before;
        return { calls, whole: cpuSeconds, judging: cpuSeconds - (await runCli(args, {}, cli)).cpuSeconds };
      };
      const [few, many] = [await measure(100), await measure(1000)];
      rows.push({
        build,
        calls: `${few.calls}, ${many.calls}`,
        "CPU seconds": `${few.whole.toFixed(1)}, ${many.whole.toFixed(1)}`,
        ratio: (many.whole / few.whole).toFixed(1),
        "ratio, less a run with no judge": (many.judging / few.judging).toFixed(1),
      });
    }
    printTable("100 and 1,000 picks on the default evaluators, with a judge that answers at once", rows);
  }).finally(() => chat.close());
}
