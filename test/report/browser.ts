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

/** Lists the elements that scroll sideways. */
export const findWide = (page) =>
  page
    .locator("html, main :not(svg, svg *, .unseen, select, input)")
    .evaluateAll((all) =>
      all
        .filter((one) => one.clientWidth > 0 && one.scrollWidth > one.clientWidth + 4)
        .map((one) => one.outerHTML.slice(0, 80)),
    );

export async function tabTo(page, selector) {
  for (let presses = 0; presses < 80; presses++) {
    await page.keyboard.press("Tab");
    if (await page.locator(`${selector}:focus`).count()) return;
  }
  throw new Error(`The keyboard does not reach ${selector}.`);
}

/** Whether the element's first line is on the screen, with nothing in front of it. */
export const isInView = (page, selector) =>
  page
    .locator(selector)
    .first()
    .evaluate((element) => {
      const { left, top } = element.getBoundingClientRect();
      return element.contains(element.ownerDocument.elementFromPoint(left + 8, top + 8));
    });

export const readAll = async (page, selector) =>
  (await page.locator(selector).allInnerTexts()).map((text) => text.replaceAll(/\s+/g, " ").trim());

/** A browser that can resolve no name, for reports opened from disk or from a server of the test. */
export async function startBrowser() {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-report-"));
  const browser = await chromium.launch({
    executablePath: CHROMIUM,
    args: [
      "--disable-background-networking",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  let pages = 0;
  /** `problems` collects every request for another place, and every error, dialog and breach of the page's policy. */
  async function openUrl(url, options = {}, now) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    const problems = [];
    page.on("request", (request) => !request.url().startsWith(url.split("#")[0]) && problems.push(request.url()));
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
    if (now !== undefined) await page.clock.setFixedTime(now);
    await page.goto(url);
    return { page, problems };
  }
  const openFile = (file, options, now) => openUrl(pathToFileURL(file).href, options, now);
  return {
    openUrl,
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
