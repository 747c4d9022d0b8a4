import { expect, test } from "vitest";
import { aRun, readReport, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { cliWithReviews, lenientRun } from "./support.ts";

test("after a trial with a good judge, production's is still the one that is graded, in the report too", async () => {
  const production = aRun({ items: someItems(200, 0) });
  const { review, label, calibrate, results, spotcheck } = await cliWithReviews([production]);
  await label(await review(200));
  const trial = {
    kind: "adhoc",
    run: "adhoc-rejudge-1",
    rejudgeOf: production.summary.run,
    finishedAt: "2026-11-03T00:00:00.000Z",
  };
  await storeRuns(results, [aRun({ items: someItems(120, 80), series: "good", ...trial })]);

  const untrusted = { kappa: 0, trust: { level: "untrusted" } };
  expect(await calibrate()).toMatchObject({ ...untrusted, otherSeries: [{ kappa: 1, trust: { level: "trusted" } }] });
  await spotcheck("report");
  expect((await readReport(results, START)).agents[0].findings.calibrations).toMatchObject([untrusted]);
});

test("a series has one grade, whichever range is asked for", async () => {
  const days = [0, 1, 2].map((day) => lenientRun({ hour: 24 * day, first: 1 + 1000 * day }));
  const { review, label, calibrate } = await cliWithReviews(days);
  const range = (day) => ["--from", `2026-11-0${2 + day}`, "--to", `2026-11-0${3 + day}`];
  await label(await review(100, ...range(0)));
  await label(await review(21, ...range(1)));
  const grades = [];
  for (const day of [0, 1, 2]) grades.push(await calibrate(...range(day)));
  expect(grades[0]).toMatchObject({ labelled: 121, trust: { level: "partly" } });
  for (const { labelled, kappa, trust } of grades) expect(grades[0]).toMatchObject({ labelled, kappa, trust });
});
