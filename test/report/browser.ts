import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { renewFindings } from "../../src/pipeline/views.ts";
import { refreshReport } from "../../src/report/report.ts";
import { listViewedAgents } from "../../src/report/views.ts";
import { REPORT_KEY } from "../../src/results/repository.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";

export const CHROMIUM = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)))
  .find((path) => existsSync(path));

/** Works out every agent's findings, as a command does before it writes the page. */
export const findAll = async (results, agents = []) =>
  renewFindings({ results, state: memoryStore(), agents }, await listViewedAgents(results), "changed");

/** Lists what axe-core finds in the page as it stands, however slight. */
export async function findViolations(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate("axe.run({ preload: false })");
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

export const readAll = async (page, selector) =>
  (await page.locator(selector).allInnerTexts()).map((text) => text.replaceAll(/\s+/g, " ").trim());

/** A browser that can resolve no name, for reports opened from disk. */
export async function startBrowser() {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-report-"));
  const browser = await chromium.launch({
    executablePath: CHROMIUM,
    args: ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"],
  });
  let pages = 0;
  /** `problems` collects every request, error, dialog and breach of the page's policy. */
  async function openFile(file, options = {}, now) {
    const url = pathToFileURL(file).href;
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    const problems = [];
    page.on("request", (request) => request.url().split("#")[0] !== url && problems.push(request.url()));
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
    if (now !== undefined) await page.clock.setFixedTime(now);
    await page.goto(url);
    return { page, problems };
  }
  return {
    openFile,
    async open(results, now, options = {}) {
      await findAll(results);
      await refreshReport(results, now);
      const file = join(folder, `${++pages}.html`);
      writeFileSync(file, (await results.read(REPORT_KEY)).text);
      return openFile(file, options, now);
    },
    async close() {
      await browser.close();
      rmSync(folder, { recursive: true });
    },
  };
}
