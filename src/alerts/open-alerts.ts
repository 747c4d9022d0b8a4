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
  since: number;
  /** For a regression: when the drop most likely began, which is before it was noticed. */
  changedAt?: number;
  alert: Alert;
}

const toOpenAlert = (alert: Alert, since: number, ...subject: string[]): OpenAlert => ({
  key: JSON.stringify([alert.kind, ...subject]),
  since,
  alert: { ...alert, since: isoTime(since) },
});

const describeDrop = ({ past, incident }: DropDetector) =>
  incident && {
    since: incident.since,
    changedAt: incident.blocks[0]?.from,
    before: poolBlocks(past.blocks).rate,
    after: poolBlocks(incident.blocks).rate,
  };

function* seriesAlerts(detectors: SeriesDetectors): Generator<OpenAlert> {
  const { source, name, series, drop, floor, safety } = detectors;
  const change = describeDrop(drop);
  if (change) {
    const kind = source === "check" ? "check_regression" : "regression";
    const message = `${nameRate(detectors)} fell from ${percent(change.before)} to about ${percent(change.after)}.`;
    yield {
      ...toOpenAlert({ kind, evaluator: name, message }, change.since, name, series),
      changedAt: change.changedAt,
    };
  }
  const breach = floor.incident;
  if (breach) yield toOpenAlert(floorAlert(detectors, breach.rate, breach.floor), breach.since, name, series);
  if (safety) yield toOpenAlert(safetyAlert(name, safety.count, safety.traceIds), safety.since, name);
}

function* judgingAlerts({ measures, failure }: Monitor): Generator<OpenAlert> {
  const broken: (JudgingProblem & { since: number })[] = failure ? [failure] : [];
  const poor: typeof broken = [];
  for (const { name, scoring } of measures) {
    const { cause, brokenSince, poorSince } = scoring;
    if (brokenSince !== undefined) broken.push({ name, cause, since: brokenSince });
    if (poorSince !== undefined) poor.push({ name, cause, since: poorSince });
  }
  const earliest = (problems: typeof broken): number => Math.min(...problems.map(({ since }) => since));
  if (broken.length > 0) yield toOpenAlert(judgingAlert("judging_broken", broken), earliest(broken));
  if (poor.length > 0) yield toOpenAlert(judgingAlert("poor_coverage", poor), earliest(poor));
}

function* trafficAlerts({ intact, silence }: Monitor): Generator<OpenAlert> {
  const change = describeDrop(intact);
  if (change) {
    const message = `Broken traces rose from ${percent(1 - change.before)} to about ${percent(1 - change.after)}.`;
    yield toOpenAlert({ kind: "broken_traces", message }, change.since);
  }
  if (silence?.since !== undefined) {
    const message = `No traces since ${isoTime(silence.silence?.from ?? silence.since)}, which is unusual for this agent.`;
    yield toOpenAlert({ kind: "silent", message }, silence.since);
  }
}

export const listOpenAlerts = (monitor: Monitor): OpenAlert[] => [
  ...monitor.measures.flatMap((detectors) => [...seriesAlerts(detectors)]),
  ...judgingAlerts(monitor),
  ...trafficAlerts(monitor),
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
