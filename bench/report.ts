import { groupBySimilarity } from "../src/report/failures.ts";
import { refreshReport } from "../src/report/report.ts";
import { REPORT_KEY } from "../src/results/repository.ts";
import { toExample } from "../src/results/rollups/examples.ts";
import { recordInRollups, recordRuns, type Run } from "../src/results/rollups/record.ts";
import type { Store } from "../src/storage/store.ts";
import { DAY } from "../src/util/time.ts";
import { counting, storeCrowd } from "../test/report/crowd.ts";
import { shopRuns } from "../test/report/shop.ts";
import { memoryStore } from "../test/stand-ins/memory-store.ts";
import { anItem, aRun, START } from "../test/support/stored-runs.ts";
import { loadCorpus, loadTrafficTool, printTable } from "./support.ts";

const AGENTS = 20;
const DAYS = 90;
const FAILURES = 300;
const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(2);

async function costs(examples: string, agents: number, results: Store, next: Run) {
  const [refresh, record] = [counting(results), counting(results)];
  await refreshReport(refresh.counted, START + DAYS * DAY);
  await recordInRollups(record.counted, next.summary, next.items);
  return {
    examples,
    agents,
    "page MB": megabytes(Buffer.byteLength((await results.read(REPORT_KEY))!.text)),
    "refresh: reads": refresh.seen.reads.length,
    "refresh: MB read": megabytes(refresh.seen.bytesRead),
    "a run: writes": record.seen.writes,
    "a run: MB written": megabytes(record.seen.bytesWritten),
  };
}

async function atWorst() {
  const results = memoryStore();
  const { nextRun } = await storeCrowd(results, { agents: AGENTS, days: DAYS });
  return costs("at worst", AGENTS, results, nextRun);
}

async function ordinary() {
  const results = memoryStore();
  const runs = [...shopRuns(DAYS * 24)];
  await recordRuns(results, runs.slice(0, -2));
  return costs("short", 2, results, runs.at(-2)!);
}

/** Groups requests alone, with no judge's reasons to help, and asks how often two of a group share their intent. */
async function grouping(dataDir: string, corpus: string) {
  const tool = await loadTrafficTool(dataDir);
  const exchanges = tool.drawTraffic(loadCorpus(tool, dataDir, `utterances/${corpus}`), FAILURES, 1);
  const { summary } = aRun();
  const groups = groupBySimilarity(
    exchanges.map(({ text }, n) => ({ example: toExample(summary, anItem({ n, userText: text })), traffic: 1 })),
  );
  const labels = groups.map((group) => group.map(({ example }) => exchanges[Number.parseInt(example.id, 16)]!.label));
  const alike = (lists: string[][]): string => {
    const pairs = lists.flatMap((list) => list.flatMap((a, index) => list.slice(index + 1).map((b) => a === b)));
    return `${((100 * pairs.filter(Boolean).length) / pairs.length).toFixed(0)}%`;
  };
  return { corpus, groups: groups.length, "within a group": alike(labels), "any two": alike([labels.flat()]) };
}

export async function report(dataDir: string): Promise<void> {
  printTable(`The report of ${DAYS} days of hourly runs`, [await ordinary(), await atWorst()]);
  const corpora = ["banking77", "clinc150", "hint3_curekart", "xsid_ja"];
  printTable(
    `Pairs that share an intent, among ${FAILURES} requests grouped as failures are`,
    await Promise.all(corpora.map((corpus) => grouping(dataDir, corpus))),
  );
}
