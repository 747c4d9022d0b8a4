// Adds to a comparison the difference that people's labels give, since a judge can favour one side's style.
import type { Rate } from "../../model/results.ts";
import { readLabels, readReviews } from "../../results/labels.ts";
import { skipUnreadable } from "../../results/repository.ts";
import { poolRates, rateWithInterval } from "../../stats/rate.ts";
import type { Store } from "../../storage/store.ts";
import {
  collectRates,
  type Comparison,
  decideVerdict,
  type EvaluatorComparison,
  selectVersions,
  type SideRates,
  type SideRuns,
} from "../compare.ts";
import { noteCorrection } from "./advice.ts";
import { correctPicks, joinLabels, listScoredPicks } from "./correction.ts";
import { readJudgedRuns } from "./judged-runs.ts";

/** Returns a function that corrects the side's rate for one row of the comparison. */
async function readSideLabels(results: Store, side: SideRuns, other: SideRuns, problems: string[]) {
  const labels = (await skipUnreadable(readLabels(results, side.agent), problems)) ?? [];
  const reviews = labels.length > 0 ? ((await skipUnreadable(readReviews(results, side.agent), problems)) ?? []) : [];
  if (reviews.length === 0) return () => undefined;
  const { rates } = collectRates(side, other, side.summaries);
  const needed = new Set([...rates.map(({ run }) => run), ...reviews.flatMap(({ runs }) => runs)]);
  const summaries = side.summaries.filter(({ run }) => needed.has(run));
  const runs = await readJudgedRuns(results, summaries, problems);

  return ({ evaluator, series }: EvaluatorComparison, { successRate }: SideRates) => {
    const used = new Set(rates.flatMap((one) => (one.evaluator === evaluator && one.series === series ? one.run : [])));
    const parts = runs
      .filter(({ summary }) => used.has(summary.run))
      .flatMap((run) => selectVersions(run.summary, side, other).map((part) => ({ run, part })));
    const labelling = joinLabels(evaluator, labels, reviews, runs, parts[0]?.run.summary.unit);
    const picks = parts.flatMap(({ run, part }) =>
      listScoredPicks(run, evaluator, labelling).filter(
        ({ version = null }) => !("version" in part) || version === part.version,
      ),
    );
    const pool = (name: "passRate" | "successRate") =>
      poolRates(parts.flatMap(({ part }) => part.evaluators[evaluator]?.[name] ?? []));
    const passRate = pool("passRate");
    if (!passRate) return undefined;
    // The side's own size already allows for turns that fail together.
    const effectiveSize = Math.min(passRate.effectiveSize, successRate.effectiveSize);
    const result = correctPicks({ ...passRate, effectiveSize }, picks, labelling);
    // Broken traces reach no reviewer, and must still count as failures.
    const withFaults = ({ estimate, effectiveSize: size }: Rate): Rate =>
      rateWithInterval(
        estimate * Math.min(1, passRate.traffic / pool("successRate")!.traffic),
        size,
        successRate.traffic,
      );
    return {
      correctedRate: result.correction && withFaults(result.correction.rate),
      labelled: result.drawn.length,
      notes: [...noteCorrection(picks, result)].map(({ message }) => message),
    };
  };
}

/** Each side is corrected by its own drawn labels alone. A row stays as it is unless both sides have some. */
export async function correctComparison(
  results: Store,
  comparison: Comparison,
  [a, b]: [SideRuns, SideRuns],
): Promise<Comparison> {
  const problems: string[] = [];
  const [correctA, correctB] = [
    await readSideLabels(results, a, b, problems),
    await readSideLabels(results, b, a, problems),
  ];
  const notes = [
    ...comparison.notes,
    ...new Set(problems.map((problem) => `Left out of the corrected rates: ${problem}`)),
  ];
  const evaluators = comparison.evaluators.map((row): EvaluatorComparison => {
    if (!row.a || !row.b || row.series === null) return row;
    const [ofA, ofB] = [correctA(row, row.a), correctB(row, row.b)];
    for (const [name, side] of [
      [comparison.a, ofA],
      [comparison.b, ofB],
    ] as const) {
      notes.push(...(side?.notes ?? []).map((note) => `${name}, ${row.evaluator}: ${note}`));
      if (!side?.labelled && (ofA?.labelled || ofB?.labelled)) {
        notes.push(`${name}, ${row.evaluator}: A corrected difference needs labels on this side too.`);
      }
    }
    if (!ofA?.correctedRate || !ofB?.correctedRate) return row;
    const { difference, verdict } = decideVerdict(
      { ...row.a, successRate: ofA.correctedRate },
      { ...row.b, successRate: ofB.correctedRate },
    );
    return {
      ...row,
      a: { ...row.a, correctedRate: ofA.correctedRate, labelled: ofA.labelled },
      b: { ...row.b, correctedRate: ofB.correctedRate, labelled: ofB.labelled },
      correctedDifference: difference!,
      correctedVerdict: verdict,
    };
  });
  return { ...comparison, evaluators, notes };
}
