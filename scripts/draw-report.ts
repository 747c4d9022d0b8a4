// Draws docs/report.png from made-up data: `node scripts/build-page.mjs && npx tsx scripts/draw-report.ts`.
import { fileURLToPath } from "node:url";
import { createContext } from "../src/commands/context.ts";
import { groupIssues } from "../src/commands/issues.ts";
import { serve } from "../src/server/serve.ts";
import { HOUR } from "../src/util/time.ts";
import { startBrowser } from "../test/report/browser.ts";
import { groupByTopic, shopRuns } from "../test/report/shop.ts";
import { startChat } from "../test/stand-ins/chat.ts";
import { memoryStores } from "../test/stand-ins/memory-store.ts";
import { START, storeRuns } from "../test/support/stored-runs.ts";

const HOURS = 7 * 24;
const now = START + (HOURS + 0.5) * HOUR;

const [stores, chat] = [memoryStores(), await startChat({ group: groupByTopic })];
await storeRuns(stores.results, shopRuns(HOURS));
const context = createContext({ env: chat.env, stores, now: () => now });
await groupIssues(context, { agent: ["support"], from: START });
const [server, browser] = [await serve(context, { port: 0 }), await startBrowser()];
const { page } = await browser.openUrl(`${server.url}#agent=support`, { viewport: { width: 1200, height: 1500 } }, now);
await page.waitForSelector(".examples > li");
// The header names the account that runs this script.
await page.evaluate("document.querySelector('.top > span').remove()");
await page.screenshot({ path: fileURLToPath(new URL("../docs/report.png", import.meta.url)) });
await Promise.all([browser.close(), server.close(), chat.close()]);
