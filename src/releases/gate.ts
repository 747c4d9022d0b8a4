// The release gate: decides from an agent's newest runs whether CI should pass. It is pure.
import { findFloor } from "../alerts/figures.ts";
import { UNTRUSTED_UNSCORED_SHARE } from "../alerts/outage-detectors.ts";
import type { Alert, Rate, Summary } from "../model/results.ts";
import { findMeasure, type Measure, ofSource } from "../results/measure.ts";
import { selectMeasures } from "../results/query.ts";
import { summaryWindow } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { describeWhere } from "../results/where.ts";
import { HOUR } from "../util/time.ts";
import { listGateAlerts } from "./gate-alerts.ts";
import type { Failure, GateCheck, Rules } from "./gate-check.ts";
import { holdToFloor, withListedRates } from "./floors.ts";

export const DEFAULT_MAX_AGE = 6 * HOUR;
const DEFAULT_MAX_AGE_WINDOWS = 3;
/** An agent that has always crashed never regresses. The last two mean that results are missing. */
const ALWAYS_FAILING: Alert["kind"][] = ["regression", "floor", "crashing", "judging_broken", "unjudged"];
/** With no judge, and nothing named to hold, only these can show that an agent got worse. */
const FAILING_WITHOUT_JUDGE: Alert["kind"][] = ["check_regression", "broken_traces"];

export const namesCriterion = ({ floor = {}, hasBaseline = false, failOnChecks = [], failOn = [] }: Rules): boolean =>
  typeof floor === "number" || Object.keys(floor).length + failOnChecks.length + failOn.length > 0 || hasBaseline;

const isJudged = ({ status }: Summary): boolean => status === "completed" || status === "partial";

/** A run that has none of the slice's traffic counts as empty. */
const findStatus = ({ summary, where, parts, picks }: Run): Summary["status"] =>
  where && isJudged(summary) && parts.length + picks.length === 0 ? "empty" : summary.status;

const hasRate = ({ measures }: Run): boolean => ofSource(measures, "evaluator").some(({ rate }) => rate);
const formatHours = (ms: number): string => `${Number((ms / HOUR).toFixed(1))} hours`;

function* findMissingOrStale(runs: Run[], { now, maxAgeMs }: Rules): Generator<Failure> {
  const newest = runs.at(-1)!;
  if (!runs.some((run) => isJudged({ ...run.summary, status: findStatus(run) }))) {
    const isAbsent = findStatus(newest) !== newest.summary.status;
    const notes = isAbsent ? [`None of its traffic has ${describeWhere(newest.where!)}.`] : newest.summary.notes;
    yield {
      kind: "missing",
      message: [`No traces were judged: the last run is ${findStatus(newest)}.`, ...notes].join(" "),
    };
  }
  const read = runs.findLast(({ summary }) => isJudged(summary) || summary.status === "empty")?.summary;
  if (!read) return;
  const { from, to } = summaryWindow(read);
  // A suite's traces may be of any age. What matters is that they were judged for this change.
  const [end, windows] =
    read.purpose === "monitoring" ? [to, DEFAULT_MAX_AGE_WINDOWS] : [Date.parse(read.finishedAt), 0];
  const allowed = maxAgeMs ?? Math.max(DEFAULT_MAX_AGE, windows * (to - from));
  if (now - end > allowed) {
    yield {
      kind: "stale",
      message: `The results are ${formatHours(now - end)} old; the limit is ${formatHours(allowed)}.`,
    };
  }
}

/** An agent that passes nothing can never regress. A few picks that all failed may be chance, so the interval counts. */
function findTotalFailure({ source, name }: Measure, { estimate, high }: Rate): Failure[] {
  if (source !== "evaluator" || estimate > 0 || high >= 0.5) return [];
  const message = `Nothing passes ${name}, so it could not get worse. If that is acceptable, set its floor to 0.`;
  return [{ kind: "missing", evaluator: name, message }];
}

/** A floor with no rate to test fails the gate. */
function* findUnmeasuredFloors(floor: Rules["floor"], rated: Measure[]): Generator<Failure> {
  if (typeof floor === "number" && ofSource(rated, "evaluator").length === 0) {
    yield { kind: "missing", message: "A floor is set, but there is no success rate to hold against it." };
  }
  for (const evaluator of typeof floor === "object" ? Object.keys(floor) : []) {
    if (rated.some(({ name }) => name === evaluator)) continue;
    yield { kind: "missing", evaluator, message: `${evaluator} has a floor, but no success rate to hold against it.` };
  }
}

/** A suite has no history to regress from. A check that guards the gate must not pass it by erroring, either. */
function* findFailedChecks({ summary, measures }: Run, { floor, failOnChecks = [] }: Rules): Generator<Failure> {
  const checks = ofSource(measures, "check");
  for (const evaluator of failOnChecks.filter((name) => !checks.some((check) => check.name === name))) {
    yield { kind: "missing", evaluator, message: `The check ${evaluator} did not run.` };
  }
  for (const check of checks) {
    const { name: evaluator, passed, failed, lost, unscoredShare } = check;
    const isNamed = failOnChecks.includes(evaluator);
    if (isNamed && summary.purpose !== "monitoring" && failed > 0) {
      yield {
        kind: "check",
        evaluator,
        message: `${failed} of ${passed + failed} traces failed the check ${evaluator}.`,
      };
    }
    if ((isNamed || findFloor(floor, check, measures) !== undefined) && unscoredShare >= UNTRUSTED_UNSCORED_SHARE) {
      yield { kind: "missing", evaluator, message: `The check ${evaluator} errored on ${lost} of the traces.` };
    }
  }
}

/** Checks one suite, or an agent's recent windows, oldest first. */
export function checkRuns(stored: Run[], rules: Rules): GateCheck {
  const runs = stored.map(withListedRates);
  const newest = runs.at(-1)!;
  const withTraces = runs.findLast(({ parts }) => parts.length > 0) ?? newest;
  const rated = runs.findLast(hasRate) ?? withTraces;
  const floorOf = (measure: Measure) => findFloor(rules.floor, measure, withTraces.measures);

  // An evaluator or a check that the newest runs no longer have is left out, and so is an earlier series of one.
  const current = [...ofSource(rated.measures, "evaluator"), ...ofSource(withTraces.measures, "check")];
  const rates = selectMeasures(runs).flatMap((selection) => {
    const run = selection.runs.findLast(({ measures }) => findMeasure(measures, selection)!.rate);
    const measure = run && findMeasure(run.measures, selection)!;
    const isCurrent = findMeasure(current, selection)?.series === selection.series;
    return measure && isCurrent ? { run, measure, pooled: selection.rate ?? measure.rate! } : [];
  });

  const alerts = listGateAlerts(runs, rated, rules.floor);
  const hasJudge = withTraces.summary.status === "skipped" || ofSource(withTraces.measures, "evaluator").length > 0;
  const fails = ({ kind, evaluator = "" }: Alert): boolean =>
    [
      ...ALWAYS_FAILING,
      ...(hasJudge || namesCriterion(rules) ? [] : FAILING_WITHOUT_JUDGE),
      ...(rules.failOn ?? []),
    ].includes(kind) ||
    (kind === "safety" && newest.summary.purpose !== "monitoring") ||
    (kind === "check_regression" && Boolean(rules.failOnChecks?.includes(evaluator)));
  const floorFailures = rates.flatMap((one) => {
    const floor = floorOf(one.measure);
    const isBreached = alerts.some(({ kind, evaluator }) => kind === "floor" && evaluator === one.measure.name);
    return floor === undefined || isBreached ? [] : holdToFloor({ ...one, floor, exact: rules.exact ?? false });
  });
  const failures = [
    ...alerts.filter(fails),
    ...rates.flatMap(({ run, measure, pooled }) =>
      run.summary.purpose === "monitoring" && floorOf(measure) === undefined ? findTotalFailure(measure, pooled) : [],
    ),
    ...floorFailures,
    ...findMissingOrStale(runs, rules),
    ...findUnmeasuredFloors(
      rules.floor,
      rates.map(({ measure }) => measure),
    ),
    ...findFailedChecks(withTraces, rules),
  ];
  const { agent, run, kind, window } = newest.summary;
  return {
    agent,
    passed: failures.length === 0,
    run: { run, kind, window, status: findStatus(newest) },
    failures,
    warnings: alerts.filter((alert) => !fails(alert)),
    scores: ofSource(rated.measures, "evaluator").map((one) => {
      return {
        evaluator: one.name,
        successRate: one.rate,
        floor: floorOf(one) ?? null,
        passed: one.passed,
        failed: one.failed,
      };
    }),
    checkScores: rates.flatMap(({ measure }) =>
      measure.source === "check"
        ? { check: measure.name, passRate: measure.rate!, floor: floorOf(measure) ?? null }
        : [],
    ),
  };
}
