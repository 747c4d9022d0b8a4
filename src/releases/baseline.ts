// `gate --baseline`: holds a run to an earlier one, and lists the cases that changed.
import { UNTRUSTED_UNSCORED_SHARE } from "../alerts/outage-detectors.ts";
import type { Summary } from "../model/results.ts";
import { withoutWords } from "../model/verdict.ts";
import { findMeasure, type Measure } from "../results/measure.ts";
import { dropText } from "../results/items.ts";
import { checkWhere, openRuns } from "../results/query.ts";
import { skipUnreadable } from "../results/repository.ts";
import { measureTraffic, type Run } from "../results/run.ts";
import { ROUNDING, singleLookDifference } from "../stats/difference.ts";
import { rateWithInterval } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { mapValues } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import { describeVerdict } from "./compare.ts";
import type { BaselineRow, Failure, GateCheck, Rules } from "./gate-check.ts";
import { applies, type Cases, findInputKey, hasScore, INPUT, readTrials, tallyCases, type Trial } from "./cases.ts";
import { findPairedDrop, findUnpairedDrop } from "./drop.ts";
import { findFloorOf, isWhole, measureUnjudged, withListedRates } from "./floors.ts";
import { countPairs, explainNoCases, subtractScores } from "./pairs.ts";

type RunWithTrials = Run & { trials: Trial[] };

/** Under this share of the baseline's cases, a verdict on those that pair says little about the suite. */
const LEAST_PAIRED_SHARE = 0.5;

const missing = (message: string, evaluator?: string): Failure => ({ kind: "missing", message, evaluator });

/** More people may read CI's output than production's traces, so it quotes only the files that CI was given. */
const dropQuotes = (trial: Trial): Trial => ({
  ...trial,
  request: undefined,
  results: trial.results && mapValues(trial.results, withoutWords),
});

function listChanges(a: Cases, b: Cases): Pick<BaselineRow, "newlyFailing" | "fixed" | "lost"> {
  const changes: ReturnType<typeof listChanges> = { newlyFailing: [], fixed: [], lost: [] };
  for (const [id, before] of a.byId) {
    if (!hasScore(before)) continue;
    const after = b.byId.get(id);
    const difference = subtractScores(before, after) ?? 0;
    // A crash has no request of its own to show.
    const shown = { case: id, ...after?.example, request: after?.example.request ?? before.example.request };
    if (difference < -ROUNDING) changes.newlyFailing.push(shown);
    else if (!hasScore(after) || after.unscored > before.unscored) changes.lost.push(shown);
    else if (difference > ROUNDING) changes.fixed.push({ ...shown, reason: undefined });
  }
  return changes;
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

/** The share of the traffic that a measure applies to. An agent that stops calling tools has no wrong tool call. */
function measureApplicable(run: Run, { rate, passed, failed, skipped }: Measure) {
  const readable = measureTraffic(run) * (1 - measureUnjudged(run, 0));
  const share = readable > 0 ? Math.min(1, rate!.traffic / readable) : (passed + failed) / (passed + failed + skipped);
  return rateWithInterval(share, rate!.effectiveSize / share, readable);
}

function compareMeasure(baseline: RunWithTrials, run: RunWithTrials, before: Measure, rules: Rules) {
  const [{ name }, { pairBy }] = [before, rules];
  const after = findMeasure(run.measures, before);
  if (!before.rate) {
    // An evaluator that applied to nothing has nothing to be worse than.
    return { failures: before.lost > 0 ? [missing(`${name} scored nothing in the baseline.`, name)] : [] };
  }
  if (!after?.rate) return { failures: [missing(`${name} has a rate in the baseline and none in this run.`, name)] };
  if (before.series !== after.series) {
    const why = "the evaluator, its threshold, the judge model, the check's rule or the unit differs";
    return { failures: [missing(`${name} is in another series than the baseline's: ${why}.`, name)] };
  }

  const [a, b] = [tallyCases(baseline.trials, before), tallyCases(run.trials, before)];
  const [unjudgedBefore, unjudged] = [
    measureUnjudged(baseline, before.unscoredShare),
    measureUnjudged(run, after.unscoredShare),
  ];
  const judged = Math.min(1, (1 - unjudged) / (1 - unjudgedBefore) || 0);
  const drop =
    (pairBy === undefined ? undefined : findPairedDrop(a, b, pairBy)) ??
    findUnpairedDrop(before.rate, after.rate, judged);
  const row: BaselineRow = {
    evaluator: name,
    before: before.rate,
    after: after.rate,
    difference: drop.difference,
    verdict: drop.isWorse ? "worse" : describeVerdict(drop.difference),
    ...listChanges(a, b),
    ...(pairBy === undefined ? { lost: [] } : { pairs: countPairs(a, b, pairBy) }),
  };

  const applied = [measureApplicable(baseline, before), measureApplicable(run, after)] as const;
  const kept = Math.min(1, applied[1].estimate / applied[0].estimate);
  const isSure = singleLookDifference(...applied).high < 0;
  const floor = findFloorOf(rules.floor, after, run) ?? 0;
  const atWorst = after.rate.estimate * (1 - unjudged);
  const tipsFloor = (rules.exact || isWhole(run)) && atWorst >= floor - ROUNDING && atWorst * kept < floor - ROUNDING;
  const mostUnjudged = Math.max(unjudgedBefore, unjudged);
  const gaps = [
    mostUnjudged >= UNTRUSTED_UNSCORED_SHARE &&
      `${name} has no verdict on ${percent(mostUnjudged)} of the traces of ${mostUnjudged === unjudged ? "this run" : "the baseline"}.`,
    pairBy !== undefined && findPairingGap(a, b, name),
    (tipsFloor || (kept <= 1 - UNTRUSTED_UNSCORED_SHARE && (isSure || kept <= LEAST_PAIRED_SHARE))) &&
      `${name} applied to ${percent(applied[0].estimate)} of the baseline's traces, and to only ${percent(applied[1].estimate)} of this run's.`,
  ];
  const failures = gaps.flatMap((gap) => (gap ? missing(gap, name) : []));
  if (drop.isWorse) {
    const why = drop.isExact ? " These are too few cases to tell a drop from chance, so any drop fails." : "";
    const message = `${name} is ${(-100 * drop.difference.estimate).toFixed(1)} points under the baseline.${why}`;
    failures.unshift({ kind: "baseline", evaluator: name, message });
  }
  const hadPassed = row.lost.filter((one) => a.byId.get(one.case)!.passed > 0);
  return { row, failures, broken: [...row.newlyFailing, ...hadPassed].map((one) => one.case) };
}

/** Why the two runs cannot stand for a before and an after, if they cannot. */
function findOverlap(baseline: Summary, run: Summary): string | undefined {
  if (baseline.agent === run.agent && (baseline.rejudgeOf ?? baseline.run) === (run.rejudgeOf ?? run.run)) {
    return `The baseline, ${baseline.run}, is the run that is being checked. Judge the new traces, and name their run with --run.`;
  }
  const isOld = ({ version }: Summary["versions"][number]) => baseline.versions.some((one) => one.version === version);
  if (run.purpose === "monitoring" || run.versions.every(isOld) || !run.versions.some(isOld)) return undefined;
  return "The run mixes the baseline's version with a new one, which could hide a drop. Judge the new version alone.";
}

/** Adds to the `check` of a run how that run compares with the baseline. */
export async function holdToBaseline(
  results: Store,
  check: GateCheck,
  summaries: [baseline: Summary, run: Summary],
  rules: Rules,
): Promise<GateCheck> {
  const { pairBy, where, floor, failOnChecks = [] } = rules;
  const conclude = (added: Failure[], evaluators: BaselineRow[] = []): GateCheck => {
    const failures = [...added, ...check.failures];
    return {
      ...check,
      passed: failures.length === 0,
      failures,
      baseline: { run: summaries[0].run, pairBy, evaluators },
    };
  };
  const overlap = findOverlap(...summaries);
  if (overlap) return conclude([missing(overlap)]);

  const unread: string[] = [];
  const runs: RunWithTrials[] = [];
  const key = pairBy === undefined || pairBy === INPUT ? findInputKey(summaries) : pairBy;
  for (const run of await openRuns(results, summaries, { where, picks: dropText }, unread)) {
    const trials = await skipUnreadable(readTrials(results, run, key), unread);
    if (trials) runs.push({ ...withListedRates(run), trials: run.summary.fromFiles ? trials : trials.map(dropQuotes) });
  }
  const [before, after] = runs;
  if (!before || !after) return conclude(unread.map((message) => missing(message)));
  checkWhere(where, [before]);
  const noCases = pairBy && (explainNoCases(before.trials, pairBy) ?? explainNoCases(after.trials, pairBy));
  if (noCases) return conclude([missing(noCases)]);

  const isHeld = (one: Measure): boolean =>
    one.source === "evaluator" ||
    (one.source === "check" && (failOnChecks.includes(one.name) || findFloorOf(floor, one, before) !== undefined));
  const compared = before.measures.filter(isHeld).map((measure) => compareMeasure(before, after, measure, rules));
  const [rows, failures] = [compared.flatMap(({ row }) => row ?? []), compared.flatMap((one) => one.failures)];
  if (rows.length + failures.length === 0) failures.push(missing("The baseline has no rate to compare with."));
  else if (
    floor === undefined &&
    rows.length > 0 &&
    rows.every((row) => row.before.estimate + row.after.estimate === 0)
  ) {
    failures.push(missing("Every case fails in both runs, so this run could not have been worse."));
  }
  const broken = new Set(compared.flatMap((one) => one.broken ?? [])).size;
  if (broken > (rules.maxNewlyFailing ?? Infinity)) {
    const message = `Cases that passed in the baseline and no longer do: ${broken}. The limit is ${rules.maxNewlyFailing}.`;
    failures.unshift({ kind: "baseline", message });
  }
  return conclude(failures, rows);
}
