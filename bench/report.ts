import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { renewFindings } from "../src/pipeline/views.ts";
import { REFRESH_BYTES, refreshReport } from "../src/report/report.ts";
import { REPORT_KEY } from "../src/results/repository.ts";
import { recordInRollups, recordRuns, type StoredRun } from "../src/results/rollups/record.ts";
import type { Store } from "../src/storage/store.ts";
import { DAY } from "../src/util/time.ts";
import { CHROMIUM, findAll, startBrowser } from "../test/report/browser.ts";
import { counting, storeCrowd } from "../test/report/crowd.ts";
import { shopRuns } from "../test/report/shop.ts";
import { memoryStore } from "../test/stand-ins/memory-store.ts";
import { START, storeRuns } from "../test/support/stored-runs.ts";
import { printTable, range, withScratch } from "./support.ts";

const DAYS = 90;
const OPENINGS = 3;
const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(2);

/** The main thread's processor time until the first screen is drawn, and then until an agent's page is. */
const timePage = (html: string) =>
  withScratch(async (folder) => {
    const [file, blank] = [join(folder, "report.html"), join(folder, "blank.html")];
    writeFileSync(file, html);
    writeFileSync(blank, "");
    const browser = await startBrowser();
    const times: { open: number; agent: number }[] = [];
    for (const _ of range(OPENINGS)) {
      const { page } = await browser.openFile(blank);
      const session = await page.context().newCDPSession(page);
      await session.send("Performance.enable");
      async function readClock(): Promise<number> {
        await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
        const { metrics } = await session.send("Performance.getMetrics");
        return 1000 * metrics.find(({ name }) => name === "ThreadTime")!.value;
      }
      const start = await readClock();
      await page.goto(pathToFileURL(file).href);
      const opened = await readClock();
      await page.evaluate("document.querySelector('h2 a').click()");
      await page.waitForSelector(".chart svg");
      times.push({ open: opened - start, agent: (await readClock()) - opened });
      await page.close();
    }
    await browser.close();
    const least = (key: "open" | "agent") => Math.round(Math.min(...times.map((time) => time[key])));
    return { "opens, ms": least("open"), "an agent, ms": least("agent") };
  });

async function measure(examples: string, agents: number, results: Store, next: StoredRun) {
  const [refresh, renew] = [counting(results), counting(results)];
  const first = counting(results);
  await refreshReport(first.counted, START + DAYS * DAY, { maxBytes: REFRESH_BYTES });
  await refreshReport(results, START + DAYS * DAY);
  await refreshReport(refresh.counted, START + DAYS * DAY, { maxBytes: REFRESH_BYTES });
  const html = (await results.read(REPORT_KEY))!.text;
  await recordInRollups(results, [next]);
  await renewFindings({ results: renew.counted, state: memoryStore(), agents: [] }, [next.summary.agent], "due");
  return {
    examples,
    agents,
    "page MB": megabytes(Buffer.byteLength(html)),
    "first refresh: MB": megabytes(first.seen.bytesRead),
    "refresh: reads": refresh.seen.reads.length,
    "refresh: MB": megabytes(refresh.seen.bytesRead),
    "after a run: MB": megabytes(renew.seen.bytesRead),
    ...(CHROMIUM && (await timePage(html))),
  };
}

async function atWorst(agents: number) {
  const results = memoryStore();
  const { nextRun } = await storeCrowd(results, { agents, days: DAYS });
  return measure("at worst", agents, results, nextRun);
}

async function ordinary() {
  const results = memoryStore();
  const runs = [...shopRuns(DAYS * 24)];
  const lastWeek = -2 * (7 * 24 + 1);
  await recordRuns(results, runs.slice(0, lastWeek));
  await storeRuns(results, runs.slice(lastWeek, -2));
  const { counted, seen } = counting(results);
  await findAll(counted);
  console.log(`A week's findings read ${seen.reads.length / 2} files an agent, ${megabytes(seen.bytesRead / 2)} MB.`);
  return measure("short", 2, results, runs.at(-2)!);
}

export async function report(): Promise<void> {
  printTable(`The report of ${DAYS} days of hourly runs`, [await ordinary(), await atWorst(20), await atWorst(100)]);
}
