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
import { CHROMIUM, findAll, findViolations, findWide, readAll, startBrowser, tabTo } from "./browser.ts";
import { shopRuns } from "./shop.ts";

const RESOURCE = "/subscriptions/1/resourceGroups/shop/providers/Microsoft.Insights/components/traces";

if (!CHROMIUM) process.stderr.write("Skipped the report's browser tests: there is no chromium on PATH.\n");

describe.skipIf(!CHROMIUM)("the report in a browser", () => {
  let browser;
  let shop;
  beforeAll(async () => {
    browser = await startBrowser();
    shop = await storeRuns(memoryStore(), shopRuns(48));
    await findAll(shop, [{ name: "support", appInsightsResourceId: RESOURCE }]);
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
  const readText = async (page, selector) => (await readAll(page, selector))[0];
  const shown = (page, selector) => expect.poll(() => readAll(page, selector), { timeout: 10_000 });
  const visit = (page, hash) => page.goto(`${page.url().split("#")[0]}#${hash}`);

  test("the first screen gives each agent's state and rates, and an alert's version with the size of the drop", () =>
    withShop({}, async (page) => {
      expect(await readText(page, "h1")).toBe("1 of 2 agents needs attention");
      const card = await readText(page, ".card");
      expect(card).toMatch(/^support Alerting Ran 15 minutes ago/);
      expect(card).toMatch(/intent_resolution \d\d% \d\d–\d\d% Last 24 hours \d\d% \d\d–\d\d%/);
      expect(card).toContain("The success rate of intent_resolution fell from 91% to about 77%.");
      expect(card).toMatch(/Version 8 against 7: −1\d\.\d points \(−\d+\.\d to −\d+\.\d\)/);
    }));

  test("the keyboard alone goes from an alert to a failure, copies its trace id, and reaches the portal's link", () =>
    withShop({ permissions: ["clipboard-read", "clipboard-write"] }, async (page) => {
      await tabTo(page, ".alerts a");
      await page.keyboard.press("Enter");
      await page.waitForSelector("#examples:focus");
      expect(await readText(page, "#examples")).toBe("Examples of “version = 8”");
      await tabTo(page, "input");
      await page.keyboard.type("ADDRESS office");
      await tabTo(page, ".examples > li > button");
      await page.keyboard.press("Enter");
      await tabTo(page, ".facts button");
      await page.keyboard.press("Enter");
      await page.getByText("Copied").waitFor();
      const id = await page.evaluate("navigator.clipboard.readText()");
      expect(id).toMatch(/^[\da-f]{32}$/);
      expect(await readText(page, ".example")).toMatch(
        new RegExp(
          `already shipped.*${id}.*version 8.*my office.*Tool call update_address.*Tool failed.*has been changed`,
        ),
      );
      await tabTo(page, ".facts a");
      const links = await page
        .locator(".facts a")
        .evaluateAll((all) => all.map(({ href }) => decodeURIComponent(href)));
      expect(links).toEqual([
        expect.stringContaining(`${RESOURCE}"}/OperationId/${id}`),
        "https://foundry.example/evaluations/1",
      ]);
    }));

  test("the address holds all that was chosen, and Back undoes each step", () =>
    withShop({}, async (page) => {
      await page.click("h2 a");
      await page.getByLabel("Last").selectOption("90 days");
      await page.getByLabel("Version").selectOption("8");
      await page.click(".issues a");
      await page.getByLabel("Search").fill("order");
      await page.click(".examples button");
      await page.waitForSelector(".example");
      const read = async () => [
        await readAll(page, ".tiles, #examples, .examples"),
        await page.locator("select, input").evaluateAll((all) => all.map(({ value }) => value)),
      ];
      const seen = await read();
      await page.reload();
      await page.waitForSelector(".examples [aria-expanded=true]:focus");
      expect(await read()).toEqual(seen);
      await page.goBack();
      await shown(page, ".example").toEqual([]);
      await page.goBack();
      await shown(page, "#examples").toEqual(["Examples 7 days"]);
      for (let steps = 0; steps < 3; steps++) await page.goBack();
      await shown(page, "h1").toEqual(["1 of 2 agents needs attention"]);
    }));

  test("a link to what the page does not have says so", () =>
    withShop({}, async (page) => {
      for (const [hash, text] of [
        ["agent=nobody", "no agent “nobody”"],
        ["agent=support&run=gone", "no run “gone”"],
        ["agent=support&version=9", "no version “9”"],
        ["agent=support&example=abc", "abc is not in this file"],
        ["agent=support&issue=i99", "no such issue"],
      ]) {
        await visit(page, hash);
        await shown(page, "[role=alert]").toEqual([expect.stringContaining(text)]);
      }
    }));

  test("trends have a band and a mark at the new version, and follow the evaluator filter", () =>
    withShop({}, async (page) => {
      await page.click("h2 a");
      const chart = page.getByRole("img", { name: "Success rate of intent_resolution" });
      await chart.locator("[aria-label=area] path").waitFor();
      expect(await chart.textContent()).toContain("v8");
      await page.getByLabel("Evaluator").selectOption("tools_succeeded");
      await shown(page, "figcaption h4").toEqual([
        "tools_succeeded",
        "Broken traces",
        "Users’ feedback",
        "Latency",
        "The agent’s tokens",
        "The agent’s cost",
      ]);
    }));

  test("every figure follows the version and evaluator, or says that it does not", () => {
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
      await shown(page, ".issues b").toEqual(["Failures in no issue"]);
      await page.getByLabel("Evaluator").selectOption("relevance");
      await shown(page, ".request").toEqual(["Opening hours?", "Reset my password"]);
      await shown(page, ".figure b, .scope").toEqual(["50%"]);
      await page.getByLabel("Version").selectOption("1");
      await shown(page, ".request").toEqual(["Reset my password"]);
      await shown(page, ".issues .scope").toEqual(["all versions"]);
      await shown(page, ".figure b, #funnel + .scope").toEqual(["75%", "all versions"]);
    });
  });

  test("an agent that is steadily bad does not look healthy", () =>
    withRuns([aRun({ hour: 2, items: someItems(49, 51), tokens: 0 })], async (page) => {
      expect(await readText(page, ".title")).toContain("Low success rate");
      expect(await readAll(page, ".tile.warn .figure b, .good")).toEqual(["49%"]);
      expect(await readText(page, ".cost")).toContain("100 verdicts. The judge reported no tokens");
    }));

  test("an alert's cause leads to the failures of that slice", () => {
    const items = ["acme", "hooli"].flatMap((tenant, n) =>
      someItems(5, 2, { first: 10 * n + 1, dimensions: { tenant } }),
    );
    const rate = { estimate: 0.5, low: 0.4, high: 0.6, effectiveSize: 99, traffic: 70 };
    const slice = { evaluator: "relevance", dimension: "tenant", value: "acme", inside: rate, outside: rate };
    const cause = {
      ...slice,
      change: "drop",
      shareOfFailures: 0.8,
      shareOfTraffic: 0.3,
      before: { inside: null, shareOfTraffic: 0.3 },
    };
    const alerts = [{ kind: "regression", evaluator: "relevance", message: "It fell.", cause }];
    return withRuns([aRun({ items, alerts })], async (page) => {
      expect(await readText(page, ".alerts")).toContain("tenant acme has 30% of the traffic and 80% of the failures");
      await page.click(".alerts a");
      await shown(page, ".request").toEqual(["Where is order 7?", "Where is order 6?"]);
    });
  });

  test("each of the requests that share a trace opens its own exchange", () => {
    const items = ["Refund me", "Close it"].map((userText, n) =>
      anItem({ userText, key: n ? `${traceId(1)}#b` : undefined, results: { relevance: FAILED } }),
    );
    return withRuns([aRun({ items })], async (page) => {
      for (const { userText } of items) {
        await page.locator(".examples").getByRole("button", { name: userText }).click();
        await shown(page, ".steps .user p").toEqual([userText]);
      }
    });
  });

  test("a conversation is shown whole, with the ids of its traces", () => {
    const messages = Array.from({ length: 40 }, (_, n) =>
      say(n % 2 ? "assistant" : "user", `Turn ${n}. ${"word ".repeat(60)}End.`),
    );
    const item = anItem({ messages, traceIds: [traceId(1), traceId(2)], results: { relevance: FAILED } });
    return withRuns([aRun({ items: [item], unit: "conversation" })], async (page) => {
      await page.getByLabel("Search").fill(traceId(2));
      await page.click(".examples button");
      await shown(page, ".steps p").toEqual(messages.map(({ parts }) => parts[0].text));
      expect(await page.locator(".facts details code").allTextContents()).toEqual(item.traceIds);
      expect(await readText(page, "#funnel")).toBe("Where the conversations went");
    });
  });

  test.for([
    [1280, "light"],
    [360, "dark"],
  ])("at %d pixels in the %s nothing scrolls sideways, and axe finds nothing", ([width, colorScheme]) =>
    withShop({ viewport: { width, height: 740 }, colorScheme }, async (page) => {
      expect([...(await findWide(page)), ...(await findViolations(page))]).toEqual([]);
      await page.click("h2 a");
      await page.getByLabel("Version").selectOption("8");
      await page.getByLabel("Search").fill("address");
      await page.click(".examples button");
      await page.click(".numbers summary");
      await page.waitForSelector(".chart svg");
      expect([...(await findWide(page)), ...(await findViolations(page))]).toEqual([]);
    }),
  );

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
      expect(await page.locator("h2").allInnerTexts()).toEqual([text, "__proto__"]);
      await page.click("h2 a");
      await page.click(".examples button");
      await page.waitForSelector(".example");
      for (const place of ["h1", ".user p", ".call b", ".verdict dt", ".verdict p"]) {
        expect(await readText(page, place)).toBe(text);
      }
      expect(await page.locator("img, .example a").count()).toBe(0);
    });
  });

  test("a run with no judge leads with its checks and how to add one, and draws no chart", () => {
    const items = someItems(3, 0, { results: {}, pickedAs: "diverse", why: { distance: 0.9, signals: ["order"] } });
    return withRuns([aRun({ kind: "adhoc", items, broken: 2 })], async (page) => {
      expect(await readText(page, ".title")).toContain("Not judged");
      expect(await readAll(page, ".tile .name")).toEqual(["tool_arguments_valid", "tools_succeeded"]);
      expect(await readText(page, ".tiles ~ .notice")).toContain("SPOTCHECK_JUDGE_URL");
      expect(await page.locator("figure").count()).toBe(0);
      expect(await page.locator(".funnel").textContent()).toContain(traceId(0xbad000));
      await page.click("button:has-text('Where is order 2?')");
      await shown(page, ".example").toEqual([expect.stringContaining("rare signals: order")]);
      expect(await findViolations(page)).toEqual([]);
    });
  });

  test("where Foundry samples and no text is stored, counts stand in for rates", () => {
    const items = someItems(9, 1, { weight: null, pickedAs: "foundry" }).map(withoutText);
    const run = aRun({ mode: "smart-filter", items, traffic: null, funnel: null, checks: null, versions: [] });
    return withRuns([run], async (page) => {
      expect(await readText(page, ".tiles")).toMatch(/^relevance 9 of 10 picks no estimate These picks were not drawn/);
      await page.locator("[aria-label=dot] circle").waitFor();
      expect(await readText(page, ".examples")).toContain(`Text not stored · ${traceId(10)}`);
      expect(await readText(page, ".issues li")).toBe("Failures in no issue 1 pick");
      expect(await readText(page, "main")).not.toMatch(/NaN|undefined|null/);
    });
  });

  test("old and partial results say what they leave out", () => {
    const runs = [aSkippedRun({ traffic: 300 }), aSkippedRun({ hour: 1, traffic: null }), aRun({ hour: 4 })];
    const check = async (page) => {
      const card = await readText(page, "section");
      expect(card).toContain("end on 2 Nov 2026, 05:00 UTC");
      expect(card).toContain("75% of traffic, which was skipped; 1 window that could not be read; 2 hours with no run");
    };
    return withRuns(runs, check, START + 30 * DAY);
  });

  test("a report with no results says how to get some", () =>
    withRuns([], async (page) => expect(await readText(page, "main")).toMatch(/No results yet.*spotcheck run/)));
});
