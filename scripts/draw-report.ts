// Draws docs/report.png from made-up data: `node scripts/build-page.mjs && npx tsx scripts/draw-report.ts`.
import { fileURLToPath } from "node:url";
import { HOUR } from "../src/util/time.ts";
import { startBrowser } from "../test/report/browser.ts";
import { shopRuns } from "../test/report/shop.ts";
import { memoryStore } from "../test/stand-ins/memory-store.ts";
import { START, storeRuns } from "../test/support/stored-runs.ts";

const HOURS = 7 * 24;

const results = await storeRuns(memoryStore(), shopRuns(HOURS));
const browser = await startBrowser();
const { page } = await browser.open(results, START + (HOURS + 0.5) * HOUR, { viewport: { width: 1200, height: 1454 } });
await page.click("h2 a");
await page.waitForSelector(".chart svg");
await page.screenshot({ path: fileURLToPath(new URL("../docs/report.png", import.meta.url)) });
await browser.close();
