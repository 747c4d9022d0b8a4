// Compares two sides task by task. How hard a task is then cancels out, so far fewer tasks decide.
import { listDimensionNames } from "../model/dimensions.ts";
import type { Selection } from "../results/query.ts";
import type { Run } from "../results/run.ts";
import { type Difference, ROUNDING } from "../stats/difference.ts";
import { pairedDifference } from "../stats/paired.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { percent } from "../util/text.ts";
import { describeVerdict, type EvaluatorComparison, NEGLIGIBLE_UNSCORED, type Pairs, type Row } from "./compare.ts";
import {
  applies,
  type Case,
  type Cases,
  hasScore,
  INPUT,
  readTrials,
  scoreAtBest,
  scoreAtWorst,
  scoreCase,
  tallyCases,
  type Trial,
} from "./cases.ts";

/**
 * Each task's mean of `differ`, which leaves a case out by giving `undefined`. Paired by request, the turns of one
 * conversation are several cases, which pass or fail together and so make one task.
 */
export function listDifferences(
  a: Cases,
  b: Cases,
  pairBy: string,
  differ: (before: Case, after: Case | undefined) => number | undefined,
): number[] {
  const cases = [...a.byId].flatMap(([id, before]) => {
    const after = b.byId.get(id);
    const difference = differ(before, after);
    const conversation = pairBy === INPUT ? (before.conversationId ?? after?.conversationId) : undefined;
    return difference === undefined ? [] : { task: conversation ?? before, difference };
  });
  const tasks = [...groupBy(cases, ({ task }) => task).values()];
  return tasks.map((own) => sumBy(own, ({ difference }) => difference) / own.length);
}

export const subtractScores = (before: Case, after: Case | undefined): number | undefined =>
  hasScore(before) && hasScore(after) ? scoreCase(after) - scoreCase(before) : undefined;

export function countPairs(a: Cases, b: Cases, pairBy: string): Pairs {
  const differences = listDifferences(a, b, pairBy, subtractScores);
  const better = differences.filter((one) => one > ROUNDING).length;
  const worse = differences.filter((one) => one < -ROUNDING).length;
  const ids = new Set([...a.byId, ...b.byId].flatMap(([id, one]) => (applies(one) ? id : [])));
  const lone = [...ids].filter((id) => !hasScore(a.byId.get(id)) || !hasScore(b.byId.get(id)));
  return { better, worse, same: differences.length - better - worse, unpaired: lone.length + a.unplaced + b.unplaced };
}

function measureUnscored({ byId }: Cases): number {
  const cases = [...byId.values()].filter(applies);
  return sumBy(cases, (one) => scoreAtBest(one) - scoreAtWorst(one)) / Math.max(1, cases.length);
}

export function comparePairs(
  a: Cases,
  b: Cases,
  pairBy: string,
): Pick<EvaluatorComparison, "pairs" | "difference" | "verdict" | "note"> {
  const pairs = countPairs(a, b, pairBy);
  const differences = listDifferences(a, b, pairBy, subtractScores);
  if (differences.length === 0) {
    return { pairs, difference: null, verdict: "cannot tell yet", note: `No ${pairBy} has a score on both sides.` };
  }
  const plain = pairedDifference(differences);
  const unscored = Math.max(measureUnscored(a), measureUnscored(b));
  const bound = (scoreA: typeof scoreCase, scoreB: typeof scoreCase): Difference =>
    unscored <= NEGLIGIBLE_UNSCORED
      ? plain
      : pairedDifference(
          listDifferences(a, b, pairBy, (before, after) =>
            after && applies(before) && applies(after) ? scoreB(after) - scoreA(before) : undefined,
          ),
        );
  const low = Math.min(plain.low, bound(scoreAtBest, scoreAtWorst).low);
  const high = Math.max(plain.high, bound(scoreAtWorst, scoreAtBest).high);
  // A crash on an unknown task may be a task that the other side passed, and the pairs speak only for the rest.
  const rest = Math.max(0, 1 - a.unplacedFaultShare - b.unplacedFaultShare);
  const difference = {
    estimate: plain.estimate,
    low: Math.max(-1, Math.min(low, low * rest) - b.unplacedFaultShare),
    high: Math.min(1, Math.max(high, high * rest) + a.unplacedFaultShare),
  };
  const crashed = Math.max(a.unplacedFaultShare, b.unplacedFaultShare);
  const notes = [
    unscored > NEGLIGIBLE_UNSCORED && `${percent(unscored)} of one side's trials got no score`,
    crashed > 0 && `${percent(crashed)} of one side's traces crashed on tasks that are not known`,
  ].filter((note) => note !== false);
  const note = notes.length > 0 ? `${notes.join(" and ")}, and the interval is wider for it.` : undefined;
  return { pairs, difference, verdict: describeVerdict(difference), note };
}

/** Says why nothing can be paired, if no trial has a value to pair by. */
export function explainNoCases(trials: Trial[], pairBy: string): string | undefined {
  if (trials.length === 0 || trials.some(({ caseId }) => caseId !== undefined)) return undefined;
  if (pairBy === INPUT) return "--pair-by input needs the requests, which were not stored. Pair by a dimension.";
  const known = new Set([INPUT, ...trials.flatMap(({ dimensions }) => Object.keys(dimensions ?? {}))]);
  for (const name of listDimensionNames([])) known.delete(name);
  return `--pair-by is "${pairBy}", which no pick has. Name it in dimensions before the run. Allowed: ${[...known].join(", ")}.`;
}

/** Replaces each difference and verdict with the paired ones, from the runs that the rates came from. */
export async function pairRows(results: Store, rows: Row[], pairBy: string): Promise<Row[]> {
  const trialsByRun = new Map<Run, Trial[]>();
  for (const run of new Set(rows.flatMap(({ shared = [] }) => shared.flatMap(({ runs }) => runs)))) {
    trialsByRun.set(run, await readTrials(results, run, pairBy));
  }
  const problem = explainNoCases([...trialsByRun.values()].flat(), pairBy);
  if (problem) throw new UsageError(problem);
  const tally = (side: Selection): Cases =>
    tallyCases(
      side.runs.flatMap((run) => trialsByRun.get(run)!),
      side,
    );
  return rows.map((row) =>
    row.shared
      ? { ...row, result: { ...row.result, ...comparePairs(tally(row.shared[0]), tally(row.shared[1]), pairBy) } }
      : row,
  );
}
