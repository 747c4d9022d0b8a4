import { expect, test } from "vitest";
import { readLabels, takeMajority } from "../../src/labels/store.ts";
import { measureMutualAgreement } from "../../src/stats/agreement.ts";
import { isoTime } from "../../src/util/time.ts";
import { cliWithReviews } from "./support.ts";

const toCsv = (rows) => ["traceId,evaluator,label,Reviewer", ...rows.map((row) => row.join())].join("\n");

test("a second person's labels stand beside the first's, and calibrate says how far they agree", async () => {
  const { review, spotcheck, write, results, clock } = await cliWithReviews();
  const ids = (await review(20)).map(({ traceId }) => traceId);
  const label = async (reviewer, passes, ...flags) => {
    const file = write(toCsv(ids.map((id, n) => [id, "relevance", n < passes ? "pass" : "fail", reviewer])));
    return (await spotcheck("label", "--file", file, "--json", ...flags)).json[0];
  };
  const calibrate = async () => (await spotcheck("calibrate", "--json")).json[0];

  await label("Ann", 12);
  const [alone, firstAt] = [await calibrate(), isoTime(clock.at)];
  expect(alone.people).toBeNull();
  clock.at += 1000;
  expect(await label("", 7, "--reviewer", "Bo")).toMatchObject({ added: 20, changed: 0 });
  expect(await label("ann", 12)).toMatchObject({ unchanged: 20 });
  expect((await readLabels(results, "support")).filter(({ traceId }) => traceId === ids[10])).toMatchObject([
    { author: "Ann", label: "pass", at: firstAt, drawn: true },
    { author: "Bo", label: "fail", at: isoTime(clock.at), drawn: true },
  ]);

  const both = await calibrate();
  expect(both).toMatchObject({ labelled: 20, correctedRate: alone.correctedRate });
  expect(both.people).toMatchObject({ picks: 20, reviewers: 2, agreement: 0.75, disputed: ids.slice(7, 12) });
  expect((await spotcheck("calibrate")).stdout).toMatch(/2 people agree with each other 75% .*kappa 0.50.* Settle/);

  await label("Cy", 7);
  expect((await calibrate()).correctedRate.estimate).toBeLessThan(alone.correctedRate.estimate);
});

test("one file may hold opposite labels, if they are by different people", async () => {
  const { review, spotcheck, write } = await cliWithReviews();
  const [{ traceId }] = await review(1);
  const label = (second) =>
    spotcheck(
      "label",
      "--file",
      write(
        toCsv([
          [traceId, "relevance", "pass", "Ann"],
          [traceId, "relevance", "fail", second],
        ]),
      ),
    );
  expect(await label("ANN")).toMatchObject({ code: 2, stderr: expect.stringContaining("opposite label") });
  expect(await label("Bo")).toMatchObject({ code: 0, stdout: expect.stringContaining("2 new") });
});

test.each([
  ["the first person's, in a tie", ["Ann pass drawn", "Bo fail drawn"], "pass"],
  ["the first person's newest", ["Ann pass drawn", "Bo pass drawn", "Ann fail"], "fail"],
  ["the majority's", ["Ann pass", "Bo fail", "Cy fail"], "fail"],
  ["that of a review, over those who saw the verdict", ["Ann fail", "Bo fail", "Cy pass drawn"], "pass"],
])("the label that counts is %s", (_, given, expected) => {
  const labels = given.map((text, n): any => {
    const [author, label, drawn] = text.split(" ");
    return { traceId: "a", evaluator: "relevance", at: isoTime(n), author, label, drawn: !!drawn };
  });
  expect(takeMajority(labels)).toMatchObject([{ label: expected }]);
});

test("Fleiss' kappa of three people", () => {
  // The pairs agree in 1, 1/3, 1/3 and 1 of cases, and half of all labels pass, so chance agrees in half.
  const subjects = ["111", "110", "100", "000"].map((labels) => labels.split("").map((one) => one === "1"));
  expect(measureMutualAgreement(subjects)).toEqual({ agreement: expect.closeTo(2 / 3), kappa: expect.closeTo(1 / 3) });
  expect(measureMutualAgreement([[true, true]])).toEqual({ agreement: 1, kappa: null });
});
