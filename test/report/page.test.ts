import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DAY, HOUR } from "../../src/util/time.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { say, traceId } from "../support/builders.ts";
import {
  anItem,
  aRun,
  aSkippedRun,
  FAILED,
  PASSED,
  someItems,
  START,
  storeRuns,
  withoutText,
} from "../support/stored-runs.ts";
import { CHROMIUM, startBrowser } from "./browser.ts";
import { shopRuns } from "./shop.ts";

if (!CHROMIUM) process.stderr.write("Skipped the report's browser tests: there is no chromium on PATH.\n");

describe.skipIf(!CHROMIUM)("the report in a browser", () => {
  let browser;
  let shop;
  beforeAll(async () => {
    browser = await startBrowser();
    shop = await storeRuns(memoryStore(), shopRuns(48));
  });
  afterAll(() => browser.close());

  async function inBrowser(results, now, options, use) {
    const { page, problems } = await browser.open(results, now, options);
    await use(page);
    expect(problems).toEqual([]);
    await page.close();
  }
  const withShop = (options, use) => inBrowser(shop, START + 48.5 * HOUR, options, use);
  const withRuns = async (runs, use, now = START + 4 * HOUR) =>
    inBrowser(await storeRuns(memoryStore(), runs), now, {}, use);
  const readText = async (page, selector) => (await page.locator(selector).first().innerText()).replaceAll(/\s+/g, " ");

  test("the first screen gives each agent's state, rates, broken share, alerts and last run", () =>
    withShop({}, async (page) => {
      expect(await readText(page, "h1")).toBe("1 of 2 agents needs attention");
      const card = await readText(page, ".card");
      expect(card).toMatch(/^support Alerting Ran 15 minutes ago/);
      expect(card).toMatch(/intent_resolution \d\d% \d\d–\d\d% 2 days \d\d% \d\d–\d\d%/);
      expect(card).toMatch(/Broken traces [\d.]+%/);
      expect(card).toContain("The success rate of intent_resolution fell from 91% to about 77%.");
    }));

  test("the keyboard alone reaches a failure's conversation, reason, trace id and Foundry link", () =>
    withShop({}, async (page) => {
      await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      await page.waitForSelector("h1:focus");
      const onGroup = () => page.locator(".groups summary:focus").count();
      for (let presses = 0; presses < 20 && !(await onGroup()); presses++) await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      expect(await readText(page, "[open] > .example")).toMatch(
        /twice.*Tool call get_order.*a double charge.*[\da-f]{32}/,
      );
      expect(await page.locator("[open] > .example a").getAttribute("href")).toBe(
        "https://foundry.example/evaluations/1",
      );
    }));

  test("trends have a band and a mark at the new version, and follow the evaluator filter", () =>
    withShop({}, async (page) => {
      await page.click("text=support");
      const chart = page.getByRole("img", { name: "Pass rate of intent_resolution" });
      await chart.locator("[aria-label=area] path").waitFor();
      expect(await chart.textContent()).toContain("v8");
      await page.getByLabel("Period").selectOption("Last 90 days");
      await page.getByLabel("Evaluator").selectOption("task_adherence");
      await chart.waitFor({ state: "detached" });
      expect(await page.locator("figcaption h3").allInnerTexts()).toEqual(["task_adherence", "Broken traces"]);
    }));

  test("the filters narrow the failures", () => {
    const items = [
      anItem({ n: 1, userText: "Reset my password", results: { relevance: FAILED, coherence: PASSED } }),
      anItem({ n: 2, userText: "Cancel the order", results: { relevance: PASSED, coherence: FAILED }, weight: 30 }),
      anItem({
        n: 3,
        userText: "Opening hours?",
        results: { relevance: FAILED, coherence: PASSED },
        weight: 20,
        version: "2",
      }),
    ];
    return withRuns([aRun({ items })], async (page) => {
      const shown = () => expect.poll(() => page.locator(".groups .request").allInnerTexts());
      await shown().toEqual(["Cancel the order", "Opening hours?", "Reset my password"]);
      await page.getByLabel("Evaluator").selectOption("relevance");
      await shown().toEqual(["Opening hours?", "Reset my password"]);
      await page.getByLabel("Version").selectOption("1");
      await shown().toEqual(["Reset my password"]);
    });
  });

  test("on a phone in the dark nothing overflows and the page is dark", () =>
    withShop({ viewport: { width: 360, height: 740 }, colorScheme: "dark" }, async (page) => {
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
      await page.click("text=support");
      await page.click(".groups summary");
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
      expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(18, 20, 24)");
    }));

  test("users' and judges' text stays text, and only a web address becomes a link", () => {
    const text = `</script><!--<img src=x onerror=alert(1)> $& "'#%`;
    const item = anItem({
      userText: text,
      version: text,
      messages: [say("user", text), { role: "assistant", parts: [{ type: "tool_call", name: text, arguments: text }] }],
      results: { [text]: { ...FAILED, reason: text }, constructor: PASSED },
      reportUrl: "javascript:alert(1)",
    });
    const run = aRun({ agent: text, items: [item], notes: [text], alerts: [{ kind: "safety", message: text }] });
    return withRuns([run, aRun({ agent: "__proto__" })], async (page) => {
      expect(await page.locator("h3").allInnerTexts()).toEqual([text, "__proto__"]);
      await page.click("h3 a");
      await page.click(".groups summary");
      for (const place of ["h1", ".user p", ".call b", ".verdict dt", ".verdict p"]) {
        expect((await readText(page, place)).trim()).toBe(text);
      }
      expect(await page.locator("img, main a").count()).toBe(0);
    });
  });

  test("a run with no judge shows its funnel, checks, broken traces and sample, and no score", () => {
    const items = someItems(3, 0, { results: {}, pickedAs: "diverse", why: { distance: 0.9, signals: ["order"] } });
    return withRuns([aRun({ kind: "adhoc", items, broken: 2 })], async (page) => {
      expect(await page.locator("h2").allInnerTexts()).toEqual([
        "Where the traces went",
        "Free checks",
        "Broken traces",
        "What it gets wrong",
        "The sample",
      ]);
      expect(await readText(page, ".card")).toContain("Not judged");
      expect(await readText(page, ".broken")).toContain(traceId(0xbad000));
      await page.click("summary:has-text('Where is order 2?')");
      expect(await readText(page, "[open] .example")).toContain("rare signals: order");
    });
  });

  test("where Foundry samples and no text is stored, counts stand in for rates", () => {
    const items = someItems(9, 1, { weight: null, pickedAs: "foundry" }).map(withoutText);
    const run = aRun({ mode: "smart-filter", items, traffic: null, funnel: null, checks: null, versions: [] });
    return withRuns([run], async (page) => {
      expect(await readText(page, ".tiles")).toBe("relevance 9 of 10 picks no estimate 1 hour 9 of 10 picks");
      await page.locator("[aria-label=dot] circle").waitFor();
      expect(await readText(page, ".groups")).toContain(`Text not stored · ${traceId(10)}`);
      expect(await readText(page, "main")).not.toMatch(/NaN|undefined|null/);
    });
  });

  test("old and partial results say what they leave out", () => {
    const runs = [aSkippedRun({ traffic: 300 }), aSkippedRun({ hour: 1, traffic: null }), aRun({ hour: 4 })];
    const check = async (page) => {
      const card = await readText(page, ".card");
      expect(card).toContain("up to 2 Nov 2026, 05:00 UTC");
      expect(card).toContain("75% of traffic, which was skipped; 1 window that could not be read; 2 hours with no run");
    };
    return withRuns(runs, check, START + 30 * DAY);
  });

  test("a report with no results says how to get some", () =>
    withRuns([], async (page) => expect(await readText(page, "main")).toMatch(/No results yet.*spotcheck run/)));
});
