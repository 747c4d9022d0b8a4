// Cases in which the pages once misled their reader, in the stored file and served.
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { linkToIncident } from "../../src/alerts/link.ts";
import { isoTime } from "../../src/util/time.ts";
import { serveRuns } from "../server/support.ts";
import { say, traceId } from "../support/builders.ts";
import { runCli } from "../support/cli.ts";
import { anItem, aRun, aSkippedRun, FAILED, PASSED, someItems, START } from "../support/stored-runs.ts";
import { CHROMIUM, isInView, readAll, startBrowser } from "./browser.ts";

const funnelOf = (found, rest) => ({
  found,
  thinned: 0,
  broken: {},
  duplicates: 0,
  distinct: found,
  picked: { diverse: 0, random: 0 },
  ...rest,
});
const unjudged = (count) => someItems(count, 0, { results: {}, weight: 1 });

describe.skipIf(!CHROMIUM).for(["file", "served"])("the %s page", (form) => {
  let browser;
  beforeAll(async () => {
    browser = await startBrowser();
  });
  afterAll(() => browser.close());

  async function open(runs, hash = "", options = {}) {
    const now = Math.max(...runs.map(({ summary }) => Date.parse(summary.finishedAt)));
    const cli = await serveRuns(runs, now);
    const [file] = (await cli.spotcheck("report")).lines;
    const { page } = await browser.openUrl(
      `${form === "file" ? pathToFileURL(file).href : cli.url}#${hash}`,
      options,
      now,
    );
    onTestFinished(() => page.close());
    return { page, shown: (selector) => expect.poll(() => readAll(page, selector), { timeout: 20_000 }) };
  }

  test("with no judge, the agent that crashes comes first, and one that records no messages says so", async () => {
    const mute = {
      items: [],
      status: "completed",
      traffic: 40,
      funnel: funnelOf(40, { broken: { no_content: 40 }, distinct: 0 }),
    };
    const { shown } = await open([
      aRun({ agent: "a", items: unjudged(10) }),
      aRun({ agent: "mute", ...mute }),
      aRun({ agent: "z", items: unjudged(38), broken: 62 }),
    ]);
    await shown("h1, .card h2, .card .badge").toEqual([
      "2 of 3 agents need attention",
      "z",
      "Often crashes",
      "mute",
      "Traces cannot be judged",
      "a",
      "Not judged",
    ]);
    await shown(".card .caveat").toEqual([
      expect.stringContaining("62%"),
      expect.stringContaining("holds no messages"),
    ]);
    await shown(".notice").toEqual([expect.stringContaining("No judge")]);
  });

  test.for(["live", "adhoc"])("of %s runs the worst comes first, and no trial", async (kind) => {
    const runs = [
      aRun({ agent: "a", kind, items: someItems(39, 11) }),
      aRun({ agent: "b", kind, items: someItems(25, 25) }),
      aRun({ agent: "c", kind, items: someItems(2, 48) }),
    ];
    const trial = aRun({ agent: "a", kind: "adhoc", run: "adhoc-rejudge-1", rejudgeOf: runs[0].summary.run });
    const { page, shown } = await open([...runs, trial]);
    await shown(".card h2").toEqual(["c", "b", "a"]);
    await page.getByRole("link", { name: "a", exact: true }).click();
    await page.getByRole("link", { name: "adhoc-rejudge-1" }).click();
    await shown(".figure b").toEqual(["90%"]);
  });

  test("each of twelve versions can be chosen, and the newest has its rate", async () => {
    const runAt = (hour) =>
      aRun({ hour, items: someItems(hour < 11 ? 9 + hour : 1, 1, { first: 100 * hour, version: String(hour + 1) }) });
    const { page, shown } = await open(
      Array.from({ length: 12 }, (_, hour) => runAt(hour)),
      "agent=support&version=12",
    );
    await shown(".figure b, [role=alert]").toEqual(["50%"]);
    await page.getByLabel("Version").selectOption({ label: "1" });
    await shown(".request").toEqual(["Where is order 9?"]);
    await shown(".figure b, section:has(#quality) > .caveat").toEqual([
      form === "served" ? "90%" : expect.stringContaining("no rates of that version"),
    ]);
  });

  test("evaluators that fell together are one incident, and a notice's link leads to its failures", async () => {
    const fell = (evaluator): any => ({
      kind: "regression",
      evaluator,
      since: isoTime(START),
      message: `The success rate of ${evaluator} fell from 90.5% to about 60%. The instructions changed.`,
    });
    const link = linkToIncident("https://spotcheck.example", "support", fell("relevance"));
    const run = aRun({ items: someItems(5, 2), alerts: [fell("relevance"), fell("tone")] });
    const { shown, page } = await open([run], new URL(link).hash.slice(1));
    await shown(".alerts li").toEqual([
      expect.stringContaining("With it: The success rate of tone fell from 90.5% to about 60%."),
    ]);
    await expect.poll(() => isInView(page, "#examples")).toBe(true);
  });

  test("an alert that crashes caused leads to the crashed traces", async () => {
    const alerts = [{ kind: "regression", evaluator: "relevance", message: "It fell.", since: isoTime(START) }];
    const { page, shown } = await open([aRun({ items: someItems(5, 0), broken: 9, alerts })]);
    await page.click(".alerts a");
    await shown(".crashes li code").toEqual([traceId(0xbad000)]);
  });

  test("an evaluator that applies to no pick says so, and is not shown as failing for the crashes", async () => {
    const items = someItems(30, 0, { results: { relevance: PASSED, tools: { outcome: "skipped", score: null } } });
    const { shown } = await open([aRun({ items, broken: 20 })]);
    await shown(".tile:has-text('tools'), .title .badge").toEqual([
      "No alerts",
      "tools applies to no pick This evaluator applies to none of the 30 picks.",
    ]);
  });

  test.for([
    ["ended over a week ago", 24 * 9, "a", /^relevance 1 → 2 90% → 20% −70\.0 .* worse$/, "compare"],
    ["had another judge", 1, "b", /^relevance 1 → 2 90% → 20% cannot be compared/, "share no series"],
  ])("a version that %s is compared, or the page says why not", async ([, hour, series, row, note]) => {
    const items = someItems(10, 40, { first: 100, version: "2" });
    const { shown } = await open([aRun({ items: someItems(45, 5) }), aRun({ items, hour, series })]);
    await shown(".changes tbody tr:first-child, .changes .hint").toEqual([
      expect.stringMatching(row),
      expect.stringContaining(note),
    ]);
  });

  test("windows that the cap skipped or the judge failed have their own rows in the funnel", async () => {
    const errored = someItems(10, 0, { first: 50, results: { relevance: { outcome: "errored", score: null } } });
    const { shown } = await open([
      aRun(),
      aSkippedRun({ hour: 1, traffic: 300, funnel: funnelOf(300) }),
      aRun({ hour: 2, items: errored, status: "failed" }),
    ]);
    await shown(".funnel li:not(.total)").toEqual(
      [
        /^Duplicates.*−60$/,
        /^In skipped windows.*−300$/,
        /^In failed windows.*−60$/,
        /^Left out by the budget.*−60$/,
        /^No verdict.*−10$/,
      ].map((row) => expect.stringMatching(row)),
    );
  });

  test("a check's exact count is not contradicted by an estimate", async () => {
    const items = someItems(10, 0, { weight: 50 }).map((item, n) =>
      n < 3 ? { ...item, checks: { tools_succeeded: "failed" } } : item,
    );
    const { page, shown } = await open([aRun({ items })], "agent=support&evaluator=tools_succeeded");
    await shown(".tile .muted:last-child").toContain("Free check: 15 of 500 failed");
    await shown(".request").toHaveLength(3);
    expect(await page.locator("main").innerText()).not.toContain("≈");
  });

  test.for([1280, 360])(
    "at %d pixels a long pick opens on its verdict, with the judged turn and the quote marked",
    async (width) => {
      const history = Array.from({ length: 60 }, (_, n) => say(n % 2 ? "assistant" : "user", "Earlier. ".repeat(30)));
      const messages = [...history, say("user", "Refund me"), say("assistant", "Sure. It is refunded.")];
      const mistakes = [{ what: "Claimed a refund.", quote: "It is refunded", serious: true, message: 61 }];
      const run = aRun({ items: [anItem({ messages, mistakes, results: { relevance: FAILED } })] });
      const { page, shown } = await open([run], `agent=support&pick=${traceId(1)}`, {
        viewport: { width, height: 800 },
      });
      await shown(".judged .steps p, mark").toEqual(["Refund me", "Sure. It is refunded.", "It is refunded"]);
      expect([await isInView(page, ".verdict"), await isInView(page, ".judged")]).toEqual([true, true]);
    },
  );

  test("a link to a section, Back and Forward each come to their own place", async () => {
    const runs = ["a", "b"].flatMap((agent) =>
      [0, 1].map((hour) => aRun({ agent, hour, items: someItems(9, 3, { first: 20 * hour }) })),
    );
    const { page, shown } = await open(runs, "agent=a&section=trends");
    await shown(".request").toHaveLength(6);
    expect(await isInView(page, "#trends")).toBe(true);
    const read = () => page.evaluate("scrollY");
    const atTrends = await read();
    // Playwright's own click would first scroll the sticky bar to the middle of the screen.
    const { x, y } = await page.getByRole("link", { name: "Funnel" }).boundingBox();
    await page.mouse.click(x + 10, y + 10);
    await page.waitForSelector("#funnel:focus");
    const atFunnel = await read();
    await page.evaluate("new Promise(requestAnimationFrame).then(() => (location.hash = ''))");
    await page.waitForSelector(".card");
    for (const [step, position] of [
      ["goBack", atFunnel],
      ["goBack", atTrends],
      ["goForward", atFunnel],
    ]) {
      await page[step]();
      await expect.poll(read).toBe(position);
    }
    expect(atFunnel).toBeGreaterThan(atTrends);
  });

  test("the offered command gives the picks that the page lists", async () => {
    const same = { userText: "Hello", dimensions: { tool: ["pay"] } };
    const items = [
      ...someItems(1, 3, same),
      anItem({ n: 5, ...same, checks: { tools_succeeded: "failed" } }),
      ...someItems(0, 2, { first: 6 }),
    ];
    const old = aRun({ hour: -200, items: someItems(0, 1, { first: 9, ...same }) });
    const { page, shown } = await open([old, aRun({ items })], "agent=support&dimension=tool&value=pay");
    await shown(".request").toHaveLength(4);
    const [command] = await readAll(page, ".export code");
    const { stdout } = await runCli(command.split(" ").slice(1));
    expect(stdout.match(/\b0{31}\d\b/g)).toEqual([2, 3, 4, 5].map(traceId));
  });

  test("the page says how many picks it searched", async () => {
    const { shown } = await open([aRun({ items: someItems(5, 2) })], "agent=support&q=wallet");
    await shown("[role=status], .snapshot").toEqual(
      form === "served"
        ? ["0 found"]
        : [
            "0 found in this file",
            expect.stringMatching(/2 examples.*7 picks, of which 2 failed.*spotcheck serve --out/),
          ],
    );
  });
});
