import { expect, onTestFinished, test } from "vitest";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { rig, rows } from "../cli/rig.ts";
import { at } from "../support/job-rig.ts";
import { CHROMIUM, findViolations, readAll, startBrowser } from "./browser.ts";

const rubric = (criteria) => ({ evaluators: [{ type: "rubric", name: "tone", criteria }] });

test.skipIf(!CHROMIUM)(
  "the page says what judged, and that a new series has no baseline until it is adopted",
  async () => {
    const browser = await startBrowser();
    onTestFinished(() => browser.close());
    const { spotcheck, file, configure, stores } = rig({ lookbackHours: 12, issues: false, ...rubric("Be kind.") });
    const start = at("2026-11-29T00:00");
    const traces = [file(rows(48, (n) => ({ timestamp: isoTime(start + (n - 0.5) * HOUR) })))];
    await spotcheck().backfill({ from: start, to: start + 36 * HOUR, traces });
    configure(rubric("Be <b>brief</b>."));
    await spotcheck().backfill({ from: start + 36 * HOUR, to: start + 48 * HOUR, traces });
    async function read() {
      const { page, problems } = await browser.open(stores.results, start + 49 * HOUR);
      await page.evaluate('location.hash = "agent=support"');
      await page.getByText("What judged this").click();
      expect([...problems, ...(await findViolations(page))]).toEqual([]);
      return (await readAll(page, "main")).join();
    }
    expect(await read()).toMatch(
      /tone: judge, defined in .*Be <b>brief<\/b>.*No baseline yet for tone.*rejudge .*--adopt/,
    );
    await spotcheck().rejudge({ from: start, to: start + 48 * HOUR, adopt: true });
    expect(await read()).not.toContain("No baseline");
  },
);
