// Whatever was stored, every reader counts the same runs, in the same series, and so gives the same rate.
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { compareText, sumBy } from "../../src/util/collections.ts";
import { DAY, HOUR, isoTime } from "../../src/util/time.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { aRun, readReport, someItems, START, storeRuns } from "../support/stored-runs.ts";

const step = fc.record({
  does: fc.constantFrom("window", "window", "suite", "same suite again", "trial"),
  series: fc.constantFrom("a", "b"),
  failed: fc.integer({ min: 1, max: 5 }),
  size: fc.integer({ min: 6, max: 12 }),
});

/** Gives the runs, and those of them that the rule in docs/reference/results.md counts. */
function play(steps) {
  const runs = [];
  for (const [hour, { does, series, failed, size }] of steps.entries()) {
    const earlier = runs.findLast(({ summary }) => summary.purpose === (does === "trial" ? "monitoring" : "suite"));
    const base = does === "trial" || does === "same suite again" ? earlier : undefined;
    const first = base?.first ?? 100 * (hour + 1);
    const kind =
      does === "window"
        ? {}
        : { kind: "adhoc", run: `adhoc-${hour}`, finishedAt: isoTime(START + (hour + 1.25) * HOUR) };
    const rejudgeOf = does === "trial" && base ? base.summary.run : undefined;
    const run = aRun({ hour, series, items: someItems(size - failed, failed, { first }), rejudgeOf, ...kind });
    runs.push({ ...run, first, series });
  }
  const purpose = ["monitoring", "suite"].find((one) => runs.some(({ summary }) => summary.purpose === one));
  const own = runs.filter(({ summary }) => summary.purpose === purpose);
  const inSeries = own.filter(({ series }) => series === own.at(-1).series);
  const isBest = (run, index, all) =>
    !all.some((other, i) => other.first === run.first && (other.items.length - run.items.length || i - index) > 0);
  return { runs, purpose, newest: own.at(-1), counted: inSeries.filter(isBest), ofAnySeries: own.filter(isBest) };
}

test("the report, explain, compare, gate, calibrate and export agree on any history", async () => {
  async function agree(steps) {
    const { runs, purpose, newest, counted, ofAnySeries } = play(steps);
    const stores = memoryStores();
    await storeRuns(stores.results, [...runs, aRun({ agent: "other", series: newest.series })]);
    const spotcheck = createSpotcheck({ env: {}, stores, now: () => START + DAY });
    const picks = counted.flatMap(({ items }) => items);
    const listFailed = (some) =>
      some.filter(({ results }) => results.relevance.outcome === "failed").map(({ traceId }) => traceId);
    const failedIds = listFailed(picks);
    const rate = expect.closeTo(1 - failedIds.length / picks.length, 9);
    const agent = ["support"];

    const [calibration] = await spotcheck.calibrate({ agent });
    expect([calibration.series, calibration.passRate.estimate]).toEqual([newest.series, rate]);

    const { b, series } = (await spotcheck.compare("other", "support")).evaluators[0];
    expect([series, b.runs, b.successRate.estimate]).toEqual([newest.series, counted.length, rate]);

    // An issue is a behaviour of the agent, so it goes on from one series to the next.
    const [{ remainder }] = await spotcheck.explain({ agent });
    expect(remainder.traceIds.sort(compareText)).toEqual(
      listFailed(ofAnySeries.flatMap(({ items }) => items)).sort(compareText),
    );

    let csv = "";
    for await (const line of (await spotcheck.export({ agent, format: "csv" })).lines) csv += line;
    const seriesOf = (row) => runs.find(({ summary }) => summary.run === row.run).series;
    const rows = parse(csv, { bom: true, columns: true });
    const ofSeries = purpose === "monitoring" ? rows.filter((row) => seriesOf(row) === newest.series) : rows;
    expect(sumBy(ofSeries, (row) => Number(row.outcome === "passed")) / ofSeries.length).toEqual(rate);

    const [check] = (await spotcheck.gate({ agent, maxAge: "2d", kind: purpose === "suite" ? "adhoc" : "live" }))
      .checks;
    expect([check.run.run, check.scores[0].successRate]).toEqual([
      newest.summary.run,
      newest.summary.evaluators.relevance.successRate,
    ]);

    const report = await readReport(stores.results, START + DAY);
    const shown = report.agents.find(({ name }) => name === "support")?.past.week.tally.measures[0];
    if (purpose === "monitoring") expect([shown.series, shown.rate.estimate]).toEqual([newest.series, rate]);
    else expect([shown, report.adhoc[0].run]).toEqual([undefined, newest.summary.run]);
  }
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 7 }), agree), { seed: 1, numRuns: 60 });
});
