import type { Agent } from "../config/agent.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { pooled } from "../stats/history.ts";
import { unscoredShare } from "../stats/rate.ts";
import { percent } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import { figuresOf } from "./figures.ts";
import type { Monitor, SeriesWatch } from "./monitor.ts";
import { DOUBTFUL_SHARE } from "./outage-detectors.ts";
import type { DropWatch } from "./rate-detectors.ts";

export const floorAlert = (evaluator: string, rate: number, floor: number): Alert => ({
  kind: "floor",
  evaluator,
  floor,
  message: `The success rate of ${evaluator} is ${percent(rate)}, surely under its floor of ${percent(floor)}.`,
});

export const safetyAlert = (evaluator: string, count: number, traceIds: string[]): Alert => ({
  kind: "safety",
  evaluator,
  message: `${count} ${count === 1 ? "trace" : "traces"} failed the safety evaluator ${evaluator}.`,
  traceIds,
});

export interface Trouble {
  /** Absent where the run failed as a whole. */
  name?: string;
  cause?: string | undefined;
}

/** One alert for all evaluators, since they mostly share the cause. */
export function judgingAlert(kind: "judging_broken" | "poor_coverage", troubles: Trouble[]): Alert {
  const names = troubles.flatMap(({ name }) => name ?? []);
  const cause = troubles.find((trouble) => trouble.cause)?.cause ?? "none was given";
  const what =
    kind === "poor_coverage"
      ? `Many picks got no score from ${names.join(", ")}, so the rates may be too high.`
      : `Judging is broken: ${names.length > 0 ? `no scores from ${names.join(", ")}` : "the run failed"}.`;
  return { kind, ...(names.length === 1 && { evaluator: names[0] }), message: `${what} Cause: ${cause}` };
}

/** Two alerts with one key, in successive windows, are one incident. */
export interface Keyed {
  key: string;
  since: number;
  alert: Alert;
}

const keyed = (alert: Alert, since: number, ...subject: string[]): Keyed => ({
  key: JSON.stringify([alert.kind, ...subject]),
  since,
  alert: { ...alert, since: isoTime(since) },
});

const changeOf = ({ past, incident }: DropWatch) =>
  incident && { since: incident.since, before: pooled(past.blocks).rate, after: pooled(incident.blocks).rate };

function* seriesAlerts({ name, series, drop, floor, safety }: SeriesWatch): Generator<Keyed> {
  const change = changeOf(drop);
  if (change) {
    const message = `The success rate of ${name} fell from ${percent(change.before)} to about ${percent(change.after)}.`;
    yield keyed({ kind: "regression", evaluator: name, message }, change.since, name, series);
  }
  const breach = floor.incident;
  if (breach) yield keyed(floorAlert(name, breach.rate, breach.floor), breach.since, name, series);
  if (safety) yield keyed(safetyAlert(name, safety.count, safety.traceIds), safety.since, name);
}

function* judgingAlerts({ evaluators, failure }: Monitor): Generator<Keyed> {
  const broken: (Trouble & { since: number })[] = failure ? [failure] : [];
  const poor: typeof broken = [];
  for (const { name, scoring } of evaluators) {
    const { cause, brokenSince, poorSince } = scoring;
    if (brokenSince !== undefined) broken.push({ name, cause, since: brokenSince });
    if (poorSince !== undefined) poor.push({ name, cause, since: poorSince });
  }
  const earliest = (troubles: typeof broken): number => Math.min(...troubles.map(({ since }) => since));
  if (broken.length > 0) yield keyed(judgingAlert("judging_broken", broken), earliest(broken));
  if (poor.length > 0) yield keyed(judgingAlert("poor_coverage", poor), earliest(poor));
}

function* trafficAlerts({ intact, silence }: Monitor): Generator<Keyed> {
  const change = changeOf(intact);
  if (change) {
    const message = `Broken traces rose from ${percent(1 - change.before)} to about ${percent(1 - change.after)}.`;
    yield keyed({ kind: "broken_traces", message }, change.since);
  }
  if (silence?.since !== undefined) {
    const message = `No traces since ${isoTime(silence.silence?.from ?? silence.since)}, which is unusual for this agent.`;
    yield keyed({ kind: "silent", message }, silence.since);
  }
}

export const openAlerts = (monitor: Monitor): Keyed[] => [
  ...monitor.evaluators.flatMap((watch) => [...seriesAlerts(watch)]),
  ...judgingAlerts(monitor),
  ...trafficAlerts(monitor),
];

/** What one run shows without any history. It is looked at once, so its own 95% interval decides on a floor. */
export function alertsOfOneRun(summary: Summary, items: Item[], floors: Agent["floor"]): Alert[] {
  const { evaluators, failure } = figuresOf(summary, items, floors);
  const alerts: Alert[] = [];
  for (const { name, floor, success, unsafe } of evaluators) {
    const rate = success && summary.evaluators[name]?.successRate;
    if (rate && floor !== undefined && rate.high < floor) alerts.push(floorAlert(name, rate.estimate, floor));
    if (unsafe) alerts.push(safetyAlert(name, unsafe.count, unsafe.traceIds));
  }
  const broken = evaluators.filter((figures) => unscoredShare(figures) === 1);
  const poor = evaluators.filter((figures) => figures.scored > 0 && unscoredShare(figures) >= DOUBTFUL_SHARE);
  if (broken.length > 0 || failure) alerts.push(judgingAlert("judging_broken", [...broken, { cause: failure }]));
  if (poor.length > 0) alerts.push(judgingAlert("poor_coverage", poor));
  return alerts;
}
