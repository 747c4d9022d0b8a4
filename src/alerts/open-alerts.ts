// Turns the state of the detectors, or a single run, into alerts with their messages.
import type { Agent } from "../config/agent.ts";
import type { Alert } from "../model/results.ts";
import { findMeasure, type MeasureName } from "../results/measure.ts";
import type { Run } from "../results/run.ts";
import { poolBlocks } from "../stats/history.ts";
import { percent } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import { extractFigures } from "./figures.ts";
import type { Monitor, SeriesDetectors } from "./monitor.ts";
import { UNTRUSTED_UNSCORED_SHARE } from "./outage-detectors.ts";
import type { DropDetector } from "./rate-detectors.ts";

const nameRate = ({ source, name }: MeasureName): string =>
  source === "check" ? `The pass rate of the check ${name}` : `The success rate of ${name}`;

const floorAlert = (measure: MeasureName, rate: number, floor: number): Alert => ({
  kind: "floor",
  evaluator: measure.name,
  floor,
  message: `${nameRate(measure)} is ${percent(rate)}, significantly under its floor of ${percent(floor)}.`,
});

export const safetyAlert = (evaluator: string, count: number, traceIds: string[]): Alert => ({
  kind: "safety",
  evaluator,
  message: `${count} ${count === 1 ? "trace" : "traces"} failed the safety evaluator ${evaluator}.`,
  traceIds,
});

export interface JudgingProblem {
  /** Absent where the run failed as a whole. */
  name?: string;
  cause?: string | undefined;
}

/** One alert covers all evaluators, since they usually share the cause. */
export function judgingAlert(kind: "judging_broken" | "poor_coverage", problems: JudgingProblem[]): Alert {
  const names = problems.flatMap(({ name }) => name ?? []);
  const cause = problems.find((problem) => problem.cause)?.cause ?? "none was given";
  const what =
    kind === "poor_coverage"
      ? `Many picks got no score from ${names.join(", ")}, so the rates may be too high.`
      : `Judging is broken: ${names.length > 0 ? `no scores from ${names.join(", ")}` : "the run failed"}.`;
  return { kind, ...(names.length === 1 && { evaluator: names[0] }), message: `${what} Cause: ${cause}` };
}

/** Alerts with the same key in successive windows are one incident. Keys are stored, so their form is fixed. */
export interface OpenAlert {
  key: string;
  /** When it was noticed. The alert's own `since` is when it began. */
  since: number;
  /** Set for a drop, as in `Drop`. */
  changedAt?: number | undefined;
  levelFrom?: number;
  alert: Alert;
}

const toOpenAlert = (alert: Alert, { since, began = since }: Times, ...subject: (string | number)[]): OpenAlert => ({
  key: JSON.stringify([alert.kind, ...subject]),
  since,
  alert: { ...alert, since: isoTime(began) },
});

interface Times {
  since: number;
  began?: number | undefined;
}

/** Each further drop is an incident of its own, so that it is announced. They all end with the first. */
function listDrops(
  { past, incident }: DropDetector,
  describe: (before: number, after: number, isFurther: boolean) => Alert,
  ...subject: string[]
): OpenAlert[] {
  if (!incident) return [];
  const { since, blocks, further = [] } = incident;
  const changedAt = blocks[0]?.from;
  const first = describe(poolBlocks(past.blocks).rate, poolBlocks(blocks).rate, false);
  return [
    { ...toOpenAlert(first, { since, began: changedAt }, ...subject), changedAt },
    ...further.map((one, index) => ({
      ...toOpenAlert(
        describe(one.before, one.after, true),
        { since: one.since, began: one.changedAt },
        index + 2,
        ...subject,
      ),
      changedAt: one.changedAt,
      levelFrom: one.levelFrom,
    })),
  ];
}

const describeMove = (before: number, after: number, isFurther: boolean): string =>
  `${isFurther ? "again, " : ""}from ${percent(before)} to about ${percent(after)}.`;

function* seriesAlerts(detectors: SeriesDetectors): Generator<OpenAlert> {
  const { source, name, series, drop, floor, safety } = detectors;
  const kind = source === "check" ? "check_regression" : "regression";
  yield* listDrops(
    drop,
    (...move) => ({ kind, evaluator: name, message: `${nameRate(detectors)} fell ${describeMove(...move)}` }),
    name,
    series,
  );
  const breach = floor.incident;
  if (breach) yield toOpenAlert(floorAlert(detectors, breach.rate, breach.floor), breach, name, series);
  if (safety) yield toOpenAlert(safetyAlert(name, safety.count, safety.traceIds), safety, name);
}

function* judgingAlerts({ measures, failure }: Monitor): Generator<OpenAlert> {
  const broken: (JudgingProblem & { since: number })[] = failure ? [failure] : [];
  const poor: typeof broken = [];
  for (const { name, scoring } of measures) {
    const { cause, brokenSince, poorSince } = scoring;
    if (brokenSince !== undefined) broken.push({ name, cause, since: brokenSince });
    if (poorSince !== undefined) poor.push({ name, cause, since: poorSince });
  }
  const earliest = (problems: typeof broken) => ({ since: Math.min(...problems.map(({ since }) => since)) });
  if (broken.length > 0) yield toOpenAlert(judgingAlert("judging_broken", broken), earliest(broken));
  if (poor.length > 0) yield toOpenAlert(judgingAlert("poor_coverage", poor), earliest(poor));
}

function* trafficAlerts({ intact, crashes, unjudged, silence }: Monitor): Generator<OpenAlert> {
  yield* listDrops(intact, (before, after, isFurther) => ({
    kind: "broken_traces",
    message: `Broken traces rose ${describeMove(1 - before, 1 - after, isFurther)}`,
  }));
  if (crashes?.incident && crashes.since !== undefined) {
    const { rate, began } = crashes.incident;
    const message = `The agent crashes or gives no answer in about ${percent(1 - rate)} of its traffic.`;
    yield toOpenAlert({ kind: "crashing", message }, { since: crashes.since, began });
  }
  if (unjudged?.since !== undefined) {
    const { since, from: began, brokenBy } = unjudged;
    const cause = brokenBy
      ? `most traces are broken (${brokenBy}). \`spotcheck doctor\` says what they lack.`
      : "no evaluator applies to its picks.";
    const message = `Nothing has been judged since ${isoTime(began)}, though traces arrive: ${cause}`;
    yield toOpenAlert({ kind: "unjudged", message }, { since, began });
  }
  if (silence?.since !== undefined) {
    const began = silence.silence?.from ?? silence.since;
    const message = `No traces since ${isoTime(began)}, which is unusual for this agent.`;
    yield toOpenAlert({ kind: "silent", message }, { since: silence.since, began });
  }
}

export const listOpenAlerts = (monitor: Monitor): OpenAlert[] => [
  ...monitor.measures.flatMap((detectors) => [...seriesAlerts(detectors)]),
  ...judgingAlerts(monitor),
  ...trafficAlerts(monitor),
];

/** Of a drop and the further ones, only the last says how things stand. */
export const keepLatest = (open: OpenAlert[]): Alert[] => [
  ...new Map(
    open.map(({ key, changedAt, alert }) => [
      changedAt === undefined ? key : `${alert.kind} ${alert.evaluator}`,
      alert,
    ]),
  ).values(),
];

/** Lists what one run shows without any history. It is tested only once, so its 95% interval decides on a floor. */
export function listSingleRunAlerts(run: Run, floors: Agent["floor"]): Alert[] {
  const { measures, failure } = extractFigures(run, floors);
  const alerts: Alert[] = [];
  for (const figures of measures) {
    const { name, floor, sample, unsafe } = figures;
    const rate = sample && findMeasure(run.measures, figures)!.rate;
    if (rate && floor !== undefined && rate.high < floor) alerts.push(floorAlert(figures, rate.estimate, floor));
    if (unsafe) alerts.push(safetyAlert(name, unsafe.count, unsafe.traceIds));
  }
  const broken = measures.filter(({ unscoredShare }) => unscoredShare === 1);
  const poor = measures.filter(({ scored, unscoredShare }) => scored > 0 && unscoredShare >= UNTRUSTED_UNSCORED_SHARE);
  if (broken.length > 0 || failure) alerts.push(judgingAlert("judging_broken", [...broken, { cause: failure }]));
  if (poor.length > 0) alerts.push(judgingAlert("poor_coverage", poor));
  return alerts;
}
