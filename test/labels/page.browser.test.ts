import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readLabels } from "../../src/labels/store.ts";
import { CHROMIUM, findViolations, isInView, startBrowser } from "../report/browser.ts";
import { say } from "../support/builders.ts";
import { aRun, FAILED, someItems } from "../support/stored-runs.ts";
import { cliWithReviews } from "./support.ts";

if (!CHROMIUM) process.stderr.write("Skipped the review page's browser tests: there is no chromium on PATH.\n");

describe.skipIf(!CHROMIUM)("the page to label in", () => {
  let browser;
  beforeAll(async () => {
    browser = await startBrowser();
  });
  afterAll(() => browser.close());

  async function openReview(items, options, unit) {
    const cli = await cliWithReviews([aRun({ items, unit })]);
    const file = cli.newPath("html");
    const { json } = await cli.spotcheck("review", "--file", file, "--json");
    return { ...cli, file, picks: json[0].picks, ...(await browser.openFile(file, options)) };
  }

  test("labels by keyboard, keeps progress over a reload, and saves the file that label reads", async () => {
    const { page, problems, picks, file, spotcheck, results } = await openReview(someItems(2, 2));
    expect(readFileSync(file, "utf8")).not.toContain(FAILED.reason);
    await page.keyboard.press("p");
    await page.getByLabel("Note").pressSequentially("far off");
    for (const key of ["Escape", "f", "n"]) await page.keyboard.press(key);
    await page.reload();
    expect(await page.getByRole("status").innerText()).toBe("Pick 4 of 4. 2 labelled.");
    for (const key of ["p", "ArrowLeft"]) await page.keyboard.press(key);
    expect(await page.getByRole("button", { name: "Pass" }).getAttribute("aria-pressed")).toBe("true");
    expect(await findViolations(page)).toEqual([]);
    await page.keyboard.press("c");

    const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("s")]);
    const { json } = await spotcheck("label", "--file", await download.path(), "--json");
    expect(json).toMatchObject([{ added: 2, blank: 2, volunteered: 0 }]);
    expect(await readLabels(results, "support")).toMatchObject([
      { ...picks[0], label: "pass" },
      { ...picks[1], label: "fail", note: "far off" },
    ]);
    expect(problems).toEqual([]);
  });

  test("a double click, or Space after a click, gives one label", async () => {
    const { page } = await openReview(someItems(2, 2));
    await page.getByRole("button", { name: "Pass" }).dblclick();
    await page.getByRole("button", { name: "Fail" }).click();
    for (const key of ["Space", "Enter"]) await page.keyboard.press(key);
    expect(await page.getByRole("status").innerText()).toBe("Pick 3 of 4. 2 labelled.");
  });

  test("a new review under the same file name keeps the labels that the last one left unsaved", async () => {
    const cli = await cliWithReviews([aRun({ items: someItems(4, 4) })]);
    const file = cli.newPath("html");
    const review = async () => (await cli.spotcheck("review", "--file", file, "--count", "2", "--json")).json[0].picks;
    const [first] = await review();
    const { page } = await browser.openFile(file);
    await page.keyboard.press("f");
    const [second] = await review();
    await page.reload();
    await page.keyboard.press("p");
    expect(await page.getByRole("status").innerText()).toContain("1 more from the last review");
    const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("s")]);
    expect(download.suggestedFilename()).toBe("labels.jsonl");
    await cli.spotcheck("label", "--file", await download.path());
    expect(await readLabels(cli.results, "support")).toMatchObject([
      { ...second, label: "pass", drawn: true },
      { ...first, label: "fail", drawn: true },
    ]);
    await review();
    await page.reload();
    expect(await page.getByRole("status").innerText()).toBe("Pick 1 of 2. 0 labelled.");
  });

  test("a long pick opens with its judged turn, the note and the buttons in view", async () => {
    const history = Array.from({ length: 80 }, (_, n) => say(n % 2 ? "assistant" : "user", "Earlier. ".repeat(50)));
    const messages = [...history, say("user", "The request"), say("assistant", "The answer. ".repeat(900))];
    const { page } = await openReview(someItems(1, 0, { messages }), { viewport: { width: 360, height: 640 } });
    for (const selector of [".judged .user p", "textarea", ".actions .fail"]) {
      expect(await isInView(page, selector)).toBe(true);
    }
  });

  test.for([
    [undefined, "last message"],
    ["conversation", "whole conversation"],
  ])("with the unit %s, asks for a label of what the judge judged", async ([unit, expected]) => {
    const messages = ["user", "assistant", "user", "assistant"].map((role) => say(role, "Hello."));
    const { page } = await openReview(someItems(1, 0, { messages }), {}, unit);
    expect(await page.locator("main").innerText()).toContain(expected);
  });

  test("shows users' text as text, and fits a phone", async () => {
    const answer = `</script><img src=x onerror=alert(1)> ${"long".repeat(200)}`;
    const { page, problems } = await openReview(someItems(1, 0, { answer }), { viewport: { width: 360, height: 640 } });
    expect(await page.locator(".assistant p").innerText()).toBe(answer);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(await findViolations(page)).toEqual([]);
    await page.getByRole("button", { name: "Fail" }).click();
    expect(await page.locator("main").innerText()).toContain("Every pick has a label");
    expect(problems).toEqual([]);
  });
});
