import { createContext } from "../src/commands/context.ts";
import { report } from "../src/commands/report.ts";
import type { Message } from "../src/model/interaction.ts";
import { buildIndex } from "../src/results/pick-index.ts";
import { latestKey, serializeItems, summaryPrefix } from "../src/results/repository.ts";
import { recordRuns } from "../src/results/rollups/record.ts";
import { serve } from "../src/server/serve.ts";
import { blobStores } from "../src/storage/azure.ts";
import { folderStores } from "../src/storage/folder-store.ts";
import type { Stores } from "../src/storage/store.ts";
import { DAY, HOUR, isoTime } from "../src/util/time.ts";
import { startAzurite } from "../test/stand-ins/azurite.ts";
import { anItem, aRun, FAILED, PASSED, START } from "../test/support/stored-runs.ts";
import { type Exchange, loadCorpus, loadTrafficTool, printTable, range, withScratch } from "./support.ts";

const DAYS = 30;
const PICKS = 50;
const REPEATS = 3;
const EVALUATORS = ["intent_resolution", "task_adherence", "tool_call_accuracy"];
const CORPORA = { short: "conversations/llm_rubric", long: "agents/tau_airline_gpt-4o" };

const readCpuMs = (): number => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
const identify = (n: number): string => (n + 1).toString(16).padStart(32, "a");

const toMessages = ({ input, output }: Exchange): Message[] =>
  [...input, ...output].map(({ role, parts }: any) => ({
    role,
    parts: parts.map(({ content, response, ...part }: any) =>
      part.type === "tool_call_response"
        ? { ...part, type: "tool_result", result: response }
        : { ...part, text: content },
    ),
  }));

/** The verdicts are made up, since only the size of what is stored matters here. */
function makeRun(exchanges: Exchange[], hour: number) {
  const items = range(PICKS).map((index) => {
    const n = hour * PICKS + index;
    const exchange = exchanges[n % exchanges.length]!;
    return anItem({
      traceId: identify(n),
      startedAt: isoTime(START + hour * HOUR + index),
      userText: exchange.text,
      messages: toMessages(exchange),
      results: Object.fromEntries(EVALUATORS.map((name, place) => [name, (n + place) % 10 ? PASSED : FAILED])),
    } as object);
  });
  return aRun({ hour, items });
}

/** Returns the megabytes of the last week's items. */
async function storeMonth({ results }: Stores, exchanges: Exchange[]): Promise<number> {
  let bytes = 0;
  for (const day of range(DAYS)) {
    const runs = range(24).map((hour) => makeRun(exchanges, 24 * day + hour));
    await Promise.all(
      runs.map(async ({ summary, items }) => {
        const lines = serializeItems(items as any);
        if (day >= DAYS - 7) bytes += Buffer.byteLength(lines);
        await results.write(`${summaryPrefix(summary)}items.jsonl`, lines);
        await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
      }),
    );
    await recordRuns(results, runs as any);
    await results.write(latestKey("support"), JSON.stringify(runs.at(-1)!.summary));
  }
  await buildIndex(results, "support");
  return Math.round(bytes / 1e6);
}

async function measure(store: string, corpus: string, stores: Stores, exchanges: Exchange[]) {
  const megabytes = await storeMonth(stores, exchanges);
  const context = createContext({ env: {}, stores, now: () => START + DAYS * DAY });
  await report(context);
  async function time(url: string): Promise<number> {
    const started = performance.now();
    const response = await fetch(url);
    const text = await response.text();
    if (!response.ok || text.startsWith('{"total":0')) throw new Error(`${url} gave ${text}`);
    return performance.now() - started;
  }
  const rounds: Record<string, number>[] = [];
  // Each round has a new server, whose memory of runs is empty.
  for (const round of range(REPEATS)) {
    const { url, close } = await serve(context, { port: 0 });
    const picks = `${url}api/agents/support/picks`;
    const week = `${picks}?from=${isoTime(START + (DAYS - 7) * DAY)}&to=${isoTime(START + DAYS * DAY)}`;
    const opened = { page: await time(url), "old pick": await time(`${picks}/${identify(round * PICKS)}/page`) };
    const cpuMs = readCpuMs();
    rounds.push({
      ...opened,
      "first search": await time(`${week}&q=help`),
      "its CPU": readCpuMs() - cpuMs,
      "next search": await time(`${week}&q=please&outcome=failed`),
      "next page": await time(`${week}&outcome=failed&offset=50`),
    });
    await close();
  }
  const median = (key: string) => Math.round(rounds.map((one) => one[key]!).sort((a, b) => a - b)[(REPEATS - 1) / 2]!);
  const times = Object.keys(rounds[0]!).map((key) => [`${key}, ms`, median(key)]);
  return { store, picks: corpus, "a week, MB": megabytes, ...Object.fromEntries(times) };
}

/** Times the server's answers on a month of one agent's hourly runs. BENCH_CORPUS names one of the corpora. */
export async function served(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = [];
  for (const [name, corpus] of Object.entries(CORPORA)) {
    if (name !== (process.env.BENCH_CORPUS ?? name)) continue;
    const exchanges = loadCorpus(tool, dataDir, corpus);
    rows.push(await withScratch((folder) => measure("folder", name, folderStores(folder), exchanges)));
    const azurite = await startAzurite();
    // The connection string holds Azurite's key, so no credential is asked for a token.
    const stores = blobStores({ connectionString: await azurite.freshAccount() }, undefined!);
    rows.push(await measure("Azurite", name, stores, exchanges).finally(() => azurite.close()));
  }
  printTable(`The app on ${DAYS} days of ${PICKS} picks an hour, median of ${REPEATS}`, rows);
}
