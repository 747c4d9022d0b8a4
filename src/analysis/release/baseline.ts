// `gate --baseline`: fails a run that is surely worse than another. Whatever the run lost counts against it, so that
// crashing, dropping a case or breaking the judge never serves better than a wrong answer.
import { UNTRUSTED_UNSCORED_SHARE } from "../../alerts/outage-detectors.ts";
import { getCheckScores } from "../../checks/scores.ts";
import type { Summary } from "../../model/results.ts";
import { readItems, skipUnreadable } from "../../results/repository.ts";
import { abridgeItem } from "../../results/rollups/examples.ts";
import { checkWhere, narrowRun } from "../../results/slices/narrow.ts";
import type { Where } from "../../results/where.ts";
import { correctForClustering } from "../../stats/clustering.ts";
import { ROUNDING, singleLookDifference } from "../../stats/difference.ts";
import { pairedDifference } from "../../stats/paired.ts";
import { rateWithInterval, unscoredShare } from "../../stats/rate.ts";
import type { Store } from "../../storage/store.ts";
import { percent } from "../../util/text.ts";
import type { BaselineRow, Failure, GateCheck } from "../gate-check.ts";
import {
  applies,
  type Case,
  type Cases,
  hasScore,
  INPUT,
  type Measure,
  readTrials,
  scoreAtWorst,
  tallyCases,
  type Trial,
} from "./cases.ts";
import { measureUnjudged, withListedRates } from "./floors.ts";
import { countPairs, describeVerdict, explainNoCases, listDifferences, subtractScores } from "./pairs.ts";

export interface BaselineRules {
  pairBy?: string | undefined;
  /** The checks that are compared besides the evaluators. */
  checks: string[];
  where?: Where | undefined;
}

interface ReadRun {
  summary: Summary;
  trials: Trial[];
}

/** Under this share of the baseline's cases, a verdict on those that pair says little about the suite. */
const LEAST_PAIRED_SHARE = 0.5;

const missing = (message: string, evaluator?: string): Failure => ({ kind: "missing", message, evaluator });

function findScore(summary: Summary, { name, isCheck }: Measure) {
  if (!isCheck) {
    const one = summary.evaluators[name];
    return one?.successRate && { series: one.series, rate: one.successRate, unscored: measureUnjudged(summary, name) };
  }
  const one = getCheckScores(summary)[name];
  const unscored = one ? unscoredShare({ scored: one.passed + one.failed, unscored: one.errored }) : 0;
  return one?.passRate && { series: one.series, rate: one.passRate, unscored };
}

function listChanges(a: Cases, b: Cases): Pick<BaselineRow, "newlyFailing" | "fixed" | "lost"> {
  const changes: ReturnType<typeof listChanges> = { newlyFailing: [], fixed: [], lost: [] };
  for (const [id, before] of a.byId) {
    if (!hasScore(before)) continue;
    const after = b.byId.get(id);
    const difference = subtractScores(before, after) ?? 0;
    // A crash has no request of its own to show.
    const shown = { case: id, ...after?.example, request: after?.example.request ?? before.example.request };
    if (difference < -ROUNDING) changes.newlyFailing.push(shown);
    else if (!after || after.unscored > before.unscored) changes.lost.push(shown);
    else if (difference > ROUNDING) changes.fixed.push({ ...shown, reason: undefined });
  }
  return changes;
}

function subtractAtWorst(before: Case, after: Case | undefined): number | undefined {
  if (!hasScore(before) || (after && !applies(after))) return undefined;
  return (after ? scoreAtWorst(after) : 0) - scoreAtWorst(before);
}

/** Why the cases that pair cannot stand for the suite, if they cannot. */
function findPairingGap(a: Cases, b: Cases, name: string): string | undefined {
  const scored = [...a.byId].filter(([, one]) => hasScore(one)).map(([id]) => b.byId.get(id));
  const paired = scored.filter(hasScore).length;
  const lost = scored.filter((after) => !after || (applies(after) && !hasScore(after))).length;
  if (paired === 0 || paired < LEAST_PAIRED_SHARE * scored.length || lost >= UNTRUSTED_UNSCORED_SHARE * scored.length) {
    return `${name} scored only ${paired} of the baseline's ${scored.length} cases in this run. Run the same suite with --all.`;
  }
  if (b.unplacedFaultShare <= a.unplacedFaultShare) return undefined;
  return `${percent(b.unplacedFaultShare)} of the run's traces crashed on cases that are not known, so ${name} cannot be paired.`;
}

function compareMeasure(baseline: ReadRun, run: ReadRun, measure: Measure, pairBy: string | undefined) {
  const { name } = measure;
  const [before, after] = [findScore(baseline.summary, measure), findScore(run.summary, measure)];
  // A new evaluator has nothing to be worse than.
  if (!before) return { failures: [] };
  if (!after) return { failures: [missing(`${name} has a rate in the baseline and none in this run.`, name)] };
  if (before.series !== after.series) {
    const why = "the evaluator, its threshold, the judge model, the check's rule or the unit differs";
    return { failures: [missing(`${name} is in another series than the baseline's: ${why}.`, name)] };
  }
  const [a, b] = [tallyCases(baseline.trials, measure), tallyCases(run.trials, measure)];
  const differences = pairBy === undefined ? [] : listDifferences(a, b, pairBy, subtractAtWorst);
  const { estimate, effectiveSize, traffic } = after.rate;
  const judged = Math.min(1, (1 - after.unscored) / (1 - before.unscored) || 0);
  const difference =
    differences.length > 0
      ? pairedDifference(differences)
      : singleLookDifference(before.rate, rateWithInterval(estimate * judged, effectiveSize, traffic));
  const row: BaselineRow = {
    evaluator: name,
    before: before.rate,
    after: after.rate,
    difference,
    verdict: describeVerdict(difference),
    ...listChanges(a, b),
    ...(pairBy === undefined ? { lost: [] } : { pairs: countPairs(a, b, pairBy) }),
  };
  const unscored = Math.max(before.unscored, after.unscored);
  const gaps = [
    unscored >= UNTRUSTED_UNSCORED_SHARE &&
      `${name} has no verdict on ${percent(unscored)} of the traces of ${unscored === after.unscored ? "this run" : "the baseline"}.`,
    pairBy !== undefined && findPairingGap(a, b, name),
  ];
  const failures = gaps.flatMap((gap) => (gap ? missing(gap, name) : []));
  if (row.verdict === "worse") {
    const points = (-100 * difference.estimate).toFixed(1);
    failures.unshift({ kind: "baseline", evaluator: name, message: `${name} is ${points} points under the baseline.` });
  }
  return { row, failures };
}

/** Why the two runs cannot stand for a before and an after, if they cannot. */
function findOverlap(baseline: Summary, run: Summary): string | undefined {
  if (baseline.agent === run.agent && (baseline.rejudgeOf ?? baseline.run) === (run.rejudgeOf ?? run.run)) {
    return `The baseline, ${baseline.run}, is the run that is being checked. Judge the new traces, and name their run with --run.`;
  }
  const isOld = ({ version }: Summary["versions"][number]) => baseline.versions.some((one) => one.version === version);
  if (run.kind !== "adhoc" || run.versions.every(isOld) || !run.versions.some(isOld)) return undefined;
  return "The run mixes the baseline's version with a new one, which could hide a drop. Judge the new version alone.";
}

async function readRun(results: Store, stored: Summary, { pairBy = INPUT, where }: BaselineRules): Promise<ReadRun> {
  const whole = { summary: stored, items: await readItems(results, stored, abridgeItem) };
  const { summary, items } = where ? narrowRun(whole, where) : whole;
  const trials = await readTrials(results, summary, { pairBy, where });
  return { summary: correctForClustering(withListedRates(summary), items), trials };
}

/** Adds to the `check` of a run how that run compares with the baseline. */
export async function holdToBaseline(
  results: Store,
  check: GateCheck,
  [baseline, run]: [Summary, Summary],
  rules: BaselineRules,
): Promise<GateCheck> {
  const { pairBy } = rules;
  const conclude = (added: Failure[], evaluators: BaselineRow[] = []): GateCheck => {
    const failures = [...added, ...check.failures];
    return { ...check, passed: failures.length === 0, failures, baseline: { run: baseline.run, pairBy, evaluators } };
  };
  const overlap = findOverlap(baseline, run);
  if (overlap) return conclude([missing(overlap)]);
  checkWhere(rules.where, [baseline]);
  const unread: string[] = [];
  const before = await skipUnreadable(readRun(results, baseline, rules), unread);
  const after = await skipUnreadable(readRun(results, run, rules), unread);
  if (!before || !after) return conclude(unread.map((message) => missing(message)));
  const noCases = pairBy && (explainNoCases(before.trials, pairBy) ?? explainNoCases(after.trials, pairBy));
  if (noCases) return conclude([missing(noCases)]);

  const measures = [
    ...Object.keys(baseline.evaluators).map((name) => ({ name, isCheck: false })),
    ...rules.checks
      .filter((name) => !Object.hasOwn(baseline.evaluators, name))
      .map((name) => ({ name, isCheck: true })),
  ];
  const compared = measures.map((measure) => compareMeasure(before, after, measure, pairBy));
  const [rows, failures] = [compared.flatMap(({ row }) => row ?? []), compared.flatMap((one) => one.failures)];
  for (const [name, { scored, errored, missing: absent }] of Object.entries(baseline.evaluators)) {
    if (scored === 0 && errored + absent > 0) failures.push(missing(`${name} scored nothing in the baseline.`, name));
  }
  if (rows.length + failures.length === 0) failures.push(missing("The baseline has no rate to compare with."));
  return conclude(failures, rows);
}
