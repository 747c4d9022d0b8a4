import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createContext } from "../../src/commands/context.ts";
import { readLabels } from "../../src/labels/store.ts";
import { serve } from "../../src/server/serve.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { openShop, titleOf, withBug } from "../issues/shop.ts";
import { CHROMIUM, findViolations, findWide, isInView, readAll, startBrowser, tabTo } from "../report/browser.ts";
import { say, traceId } from "../support/builders.ts";
import { anItem, aRun, FAILED, PASSED, someItems, START } from "../support/stored-runs.ts";
import { serveRuns } from "./support.ts";

const SIZES = [
  [1280, "light"],
  [360, "dark"],
];

/** Nine days of one run each, with 20 picks of which 5 fail. */
const nineDays = () =>
  Array.from({ length: 9 }, (_, day) => {
    const item = (index) =>
      anItem({
        n: 100 * day + index + 1,
        userText: `${index === 0 ? "My wallet" : "Order"} ${day}.${index}`,
        startedAt: isoTime(START + 24 * day * HOUR + index),
        dimensions: { tool: [index % 2 ? "look" : "pay"] },
        results: { relevance: index < 5 ? FAILED : PASSED, coherence: PASSED },
      });
    return aRun({ hour: 24 * day, items: Array.from({ length: 20 }, (_, index) => item(index)) });
  });

describe.skipIf(!CHROMIUM)("the served app in a browser", () => {
  let browser;
  beforeAll(async () => {
    browser = await startBrowser();
  });
  afterAll(() => browser.close());

  async function open(url, [width, colorScheme] = SIZES[0]) {
    const { page, problems } = await browser.openUrl(url, { viewport: { width, height: 740 }, colorScheme });
    onTestFinished(() => page.close());
    const shown = (selector) => expect.poll(() => readAll(page, selector), { timeout: 20_000 });
    const audit = async () =>
      expect([...problems, ...(await findWide(page)), ...(await findViolations(page))]).toEqual([]);
    return { page, shown, audit };
  }

  test.for(SIZES)(
    "at %d pixels, the keyboard searches all picks, objects to a verdict and gets a link",
    async (size) => {
      const { url, results } = await serveRuns(nineDays());
      const { page, shown, audit } = await open(url, size);
      await shown("[role=status]").toEqual(["35 found"]);
      await tabTo(page, "[type=search]");
      await page.keyboard.type("wallet");
      await shown("[role=status]").toEqual(["7 found"]);
      await page.getByLabel("From", { exact: true }).fill("2026-11-01");
      await shown("[role=status]").toEqual(["9 found"]);
      await tabTo(page, ".examples li:last-child > button");
      await page.keyboard.press("Enter");
      await page.waitForSelector(".objection");
      await tabTo(page, ".objection summary");
      for (const key of ["Enter", "Tab"]) await page.keyboard.press(key);
      await page.keyboard.type("It did answer.\n");
      await shown(".label").toEqual([expect.stringMatching(/labelled it pass, .* UTC\. It did answer\.$/)]);
      expect(await readLabels(results, "support")).toMatchObject([{ traceId: traceId(1), drawn: false }]);
      await shown(".agreement tbody th").toEqual(["relevance"]);
      await audit();
      await tabTo(page, ".facts a");
      await page.keyboard.press("Enter");
      await shown("h1").toEqual(["A pick of support"]);
      await page.reload();
      await shown(".steps .user p").toEqual(["My wallet 0.0"]);
      await audit();
    },
  );

  test.for(SIZES)(
    "at %d pixels, a review takes all evaluators at once and ends on the corrected rates",
    async (size) => {
      const items = Array.from({ length: 4 }, (_, n) =>
        anItem({ n: n + 1, results: { relevance: FAILED, coherence: PASSED } }),
      );
      const { url, results } = await serveRuns([aRun({ items })]);
      const { page, shown, audit } = await open(url, size);
      await page.getByRole("link", { name: "Label picks" }).click();
      await page.getByRole("button", { name: "Draw 4 of 4 new picks" }).waitFor();
      await audit();
      await page.getByRole("button", { name: "Draw" }).click();
      const isAt = (text) => shown("[role=status]").toEqual([text]);
      await isAt("Pick 1 of 4. 0 labelled.");
      expect(await page.locator("main").textContent()).not.toContain(FAILED.reason);
      await audit();
      await page.getByRole("button", { name: "Pass all" }).dblclick();
      await isAt("Pick 2 of 4. 1 labelled.");
      await page.keyboard.press("Space");
      await page.keyboard.press("2");
      await page.getByRole("button", { name: "Pass the rest" }).waitFor();
      await page.keyboard.press("p");
      await isAt("Pick 3 of 4. 2 labelled.");
      expect(
        (await readLabels(results, "support")).map(({ evaluator, label, drawn }) => [evaluator, label, drawn]),
      ).toEqual([
        ["relevance", "pass", true],
        ["coherence", "pass", true],
        ["relevance", "pass", true],
        ["coherence", "fail", true],
      ]);

      await page.reload();
      await page.getByRole("button", { name: "Label 2 picks already drawn" }).click();
      for (const at of [1, 2]) {
        await isAt(`Pick ${at} of 2. ${at - 1} labelled.`);
        await page.keyboard.press("p");
      }
      await shown(".agreement tbody td:nth-child(3) b").toEqual(["75%", "100%"]);
      await audit();
    },
  );

  test("a label that cannot be stored keeps its pick on the screen, and says so", async () => {
    const { url, results } = await serveRuns([aRun()]);
    const { page, shown } = await open(`${url}#agent=support&review=`);
    await page.getByRole("button", { name: "Draw" }).click();
    await page.waitForSelector(".review");
    await results.write("labels/support.json", "{");
    await page.keyboard.press("f");
    await shown("[role=alert]").toEqual([expect.stringMatching(/^The label is not stored.*labels\/support\.json/)]);
    await shown("[role=status]").toEqual(["Pick 1 of 10. 0 labelled."]);
  });

  test("a notice's link leads to its period's failures, a slice has its trend, and Back keeps the place", async () => {
    const { url } = await serveRuns(nineDays());
    const period = `from=${isoTime(START)}&to=${isoTime(START + 5 * 24 * HOUR)}`;
    const { page, shown, audit } = await open(
      `${url}#agent=support&dimension=tool&value=pay&${period}&section=examples`,
    );
    await shown("[role=status]").toEqual(["15 found"]);
    await shown(".slice .figure b").toEqual(["70%", "100%"]);
    expect(await isInView(page, "#examples")).toBe(true);
    await page.waitForSelector(".slice .chart svg");
    await audit();
    const next = page.getByRole("link", { name: "Next" });
    await next.scrollIntoViewIfNeeded();
    const position = await page.evaluate("scrollY");
    await next.click();
    await shown(".request").toEqual(["Order 1.2", "My wallet 1.0", "Order 0.4", "Order 0.2", "My wallet 0.0"]);
    await page.goBack();
    await expect.poll(() => page.evaluate("scrollY")).toBe(position);
  });

  test("crashes that cause a regression are what its link shows", async () => {
    const alerts = [{ kind: "regression", evaluator: "relevance", message: "It fell.", since: isoTime(START + HOUR) }];
    const runs = [0, 1].map((hour) =>
      aRun({ hour, items: someItems(5, 0, { first: 1 + 10 * hour }), broken: 1 + 30 * hour, alerts }),
    );
    const { page, shown } = await open((await serveRuns(runs)).url);
    await page.click(".alerts a");
    await shown(".crashes summary b, .crashes li code").toEqual(["31 requests", traceId(0xbad001)]);
  });

  test.for(SIZES)(
    "at %d pixels, an issue shows its trend and examples, and is renamed, merged and ignored",
    async (size) => {
      const shop = await openShop();
      for (const [hour, version] of ["1", "1", "2"].entries()) {
        const query = (n) => [
          say("system", `Be brief.\nBe ${version === "1" ? "exact" : "kind"}.`),
          say("user", `Ask ${hour} ${n}`),
        ];
        const fields = (n) => ({ version, query: query(n), userText: `Ask ${hour} ${n}` });
        const trace = (n) =>
          n < 2 + 2 * hour ? withBug("date", fields(n)) : n < 8 ? withBug("day", fields(n)) : fields(n);
        await shop.live(
          Array.from({ length: 20 }, (_, n) => trace(n)),
          20,
        );
      }
      const { issues } = await shop.list();
      const [date, day] = ["date", "day"].map((bug) => issues.find(({ title }) => title === titleOf(bug)).id);
      const { url, close } = await serve(createContext({ env: {}, stores: shop, now: () => shop.clock.at }), {
        port: 0,
      });
      onTestFinished(close);
      const { page, shown, audit } = await open(`${url}#agent=support&issue=${date}`, size);
      await shown("h1, .figure b, [role=status]").toEqual([titleOf("date"), "20%", "12 found"]);
      await shown("tr:has-text('version = 2') b").toEqual(["30%"]);
      await page.click(".numbers summary");
      await shown(".numbers span:last-child:not(.unseen)").toEqual(
        ["30%", "20%", "10%"].map((share) => expect.stringContaining(`${share} (`)),
      );
      expect(await page.locator(".chart").textContent()).toContain("v2");
      await page.click(".diffs summary");
      await shown(".diffs :is(del, ins)").toEqual(["− Be exact.", "+ Be kind."]);
      await audit();

      await page.getByLabel("Title").fill("<b>Dates</b>");
      await page.keyboard.press("Enter");
      await shown("h1").toEqual(["<b>Dates</b>"]);
      await page.getByLabel("merge").selectOption(day);
      await page.getByRole("button", { name: "Merge" }).click();
      await shown(".figure b, [role=status]").toEqual(["40%", "24 found"]);
      await page.getByRole("button", { name: "Ignore" }).click();
      await shown(".title .badge").toEqual(["ignored"]);
      expect((await shop.list()).issues).toMatchObject([{ id: date, title: "<b>Dates</b>", state: "ignored" }]);
      await page.getByRole("link", { name: "← support" }).click();
      await shown(".issues b, .issues .badge").toEqual(["<b>Dates</b>", "ignored"]);
    },
  );
});
