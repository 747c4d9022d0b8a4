// Adds to a comparison the difference that people's labels give, since a judge can favour one side's style.
import { readLabels, readReviews } from "./store.ts";
import { dropText } from "../results/items.ts";
import { openRuns, type Selection } from "../results/query.ts";
import { skipUnreadable } from "../results/repository.ts";
import { allowForUnjudged, rateWithInterval } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { decideVerdict, type Row, type Side, type SideRates } from "../releases/compare.ts";
import { noteCorrection } from "./advice.ts";
import { correctPicks, joinLabels, listScoredPicks } from "./correction.ts";

/** Returns a function that corrects the side's rate in one series. */
async function readSideLabels(results: Store, side: Side, problems: string[]) {
  const labels = (await skipUnreadable(readLabels(results, side.agent), problems)) ?? [];
  const reviews = labels.length > 0 ? ((await skipUnreadable(readReviews(results, side.agent), problems)) ?? []) : [];
  if (reviews.length === 0) return () => undefined;
  const runs = await openRuns(
    results,
    side.runs.map(({ summary }) => summary),
    { picks: dropText },
    problems,
  );

  return ({ name, passRate, runs: counted }: Selection, { successRate }: SideRates) => {
    if (!passRate) return undefined;
    const own = runs.filter((run) => counted.some(({ summary }) => summary === run.summary));
    const labelling = joinLabels(name, labels, reviews, runs, own[0]?.summary.unit);
    const picks = own.flatMap((run) => listScoredPicks(side.narrow(run), name));
    // The side's own size already allows for turns that fail together.
    const effectiveSize = Math.min(passRate.effectiveSize, successRate.effectiveSize);
    const result = correctPicks({ ...passRate, effectiveSize }, picks, labelling);
    const corrected = result.correction?.rate;
    // Broken traces reach no reviewer, and must still count as failures.
    const unbroken = Math.min(1, passRate.traffic / successRate.traffic);
    const rate =
      corrected && rateWithInterval(corrected.estimate * unbroken, corrected.effectiveSize, successRate.traffic);
    return {
      correctedRate: rate && allowForUnjudged(rate, successRate.unjudged),
      labelled: result.drawn.length,
      notes: [...noteCorrection(picks, result)].map(({ message }) => message),
    };
  };
}

/** Each side is corrected by its own drawn labels alone. A row stays as it is unless both sides have some. */
export async function correctRows(results: Store, rows: Row[], sides: [Side, Side], notes: string[]): Promise<Row[]> {
  const problems: string[] = [];
  const correctors = [
    await readSideLabels(results, sides[0], problems),
    await readSideLabels(results, sides[1], problems),
  ];
  notes.push(...problems.map((problem) => `Left out of the corrected rates: ${problem}`));
  return rows.map((row) => {
    const { a, b, evaluator } = row.result;
    if (!a || !b || !row.shared || row.source !== "evaluator") return row;
    const both = [a, b].map((rates, i) => correctors[i]!(row.shared![i]!, rates));
    for (const [i, side] of both.entries()) {
      const lacksLabels = !side?.labelled && both.some((one) => one?.labelled);
      const own = [
        ...(side?.notes ?? []),
        ...(lacksLabels ? ["A corrected difference needs labels on this side too."] : []),
      ];
      notes.push(...own.map((note) => `${sides[i]!.label}, ${evaluator}: ${note}`));
    }
    const [ofA, ofB] = both;
    if (!ofA?.correctedRate || !ofB?.correctedRate) return row;
    const { difference, verdict } = decideVerdict(
      { ...a, successRate: ofA.correctedRate },
      { ...b, successRate: ofB.correctedRate },
    );
    const result = {
      ...row.result,
      a: { ...a, correctedRate: ofA.correctedRate, labelled: ofA.labelled },
      b: { ...b, correctedRate: ofB.correctedRate, labelled: ofB.labelled },
      correctedDifference: difference!,
      correctedVerdict: verdict,
    };
    return { ...row, result };
  });
}
