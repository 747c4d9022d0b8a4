// Names the slice that best explains a drop, by comparing the runs since the change with those before it.
import type { Alert, Cause, Item, SliceFinding, Summary } from "../model/results.ts";
import { findMeasure, type MeasureName } from "../results/measure.ts";
import { dropText } from "../results/items.ts";
import { listSeries, openRuns, readResults } from "../results/query.ts";
import { summaryWindow } from "../results/repository.ts";
import { type Run, toRun } from "../results/run.ts";
import { findSlices, measureSlice } from "../results/slices/find.ts";
import { singleLookDifference } from "../stats/difference.ts";
import type { Store } from "../storage/store.ts";
import { percent, shorten } from "../util/text.ts";
import { DAY } from "../util/time.ts";

/** This many runs are read on each side of the change. */
const MAX_RUNS = 48;
/** A slice is new if its share of the traffic was this much smaller. The time of the change is only an estimate. */
const NEW_SHARE_RATIO = 0.15;
const MOST_TRAFFIC = 0.8;
/** A cause must account for this much of the drop. */
const MIN_EXPLAINED = 1 / 3;

/** Splits the drop into what the slice's own rate did, beyond what the rest did too, and what its share did. */
function assess(finding: SliceFinding, measure: MeasureName, before: Run[], after: Run[], standsOut: boolean) {
  const { dimension, value } = finding;
  const [then, now] = [before, after].map((runs) => {
    const { inside, outside } = measureSlice(runs, measure, dimension, value);
    const share = inside ? inside.traffic / (inside.traffic + (outside?.traffic ?? 0)) : 0;
    return { inside, outside, share, rate: share * (inside?.estimate ?? 0) + (1 - share) * (outside?.estimate ?? 0) };
  });
  if (!then?.outside || !now?.inside) return [];
  const restFell = Math.max(0, then.outside.estimate - (now.outside ?? then.outside).estimate);
  const isNew = !then.inside || then.share < now.share * NEW_SHARE_RATIO;
  const usual = then.inside?.estimate ?? then.rate;
  const byMix = (now.share - then.share) * (then.outside.estimate - usual);
  const byRate = now.share * (usual - now.inside.estimate - restFell);
  // A tenant that always did badly and now sends more is a shift in the mix, however little it sent before.
  const wasWorse = dimension !== "version" && then.inside && then.inside.high < then.outside.estimate && byMix > byRate;
  const change = isNew && !wasWorse ? "new" : byMix > byRate ? "mix" : "drop";
  const explained = change === "new" ? byMix + byRate : Math.max(byMix, byRate);
  if ((change === "drop" && !standsOut) || explained < MIN_EXPLAINED * (then.rate - now.rate)) return [];
  const { inside } = now;
  // While a good part of the traffic is still outside a new slice, that part must be seen to do better.
  if (change === "new" && now.share < MOST_TRAFFIC && singleLookDifference(now.outside!, inside).high >= 0) return [];
  const cause: Cause = {
    ...finding,
    inside,
    outside: now.outside ?? then.outside,
    shareOfFailures: Math.min(1, (now.share * (1 - inside.estimate)) / (1 - now.rate) || 0),
    change,
    shareOfTraffic: now.share,
    before: { inside: then.inside ?? null, shareOfTraffic: then.share },
  };
  return [{ cause, explained }];
}

/**
 * A release is the suspect before any data is seen, so the newest version needs only a plain test against the others.
 * One that allows for all slices would often leave the first alert of a bad release without its cause.
 */
function findWorseVersion(measure: MeasureName, before: Run[], after: Run[]): SliceFinding[] {
  const runs = [...before, ...after];
  const value = [
    ...new Set(runs.flatMap(({ summary }) => summary.versions.flatMap(({ version }) => version ?? []))),
  ].at(-1);
  if (value === undefined) return [];
  const { inside, outside } = measureSlice(runs, measure, "version", value);
  if (!inside || !outside || singleLookDifference(outside, inside).high >= 0) return [];
  const check = measure.source === "check" && { check: true };
  return [{ evaluator: measure.name, ...check, dimension: "version", value, inside, outside, shareOfFailures: 0 }];
}

export function findCause(measure: MeasureName, before: Run[], after: Run[]): Cause | undefined {
  // A version that took all the traffic at once has no rest to differ from, except in the runs before it.
  const since = findSlices([{ ...measure, runs: after }]);
  const overall = findSlices([{ ...measure, runs: [...before, ...after] }]);
  const candidates = [...since, ...overall, ...findWorseVersion(measure, before, after)].flatMap((one) =>
    assess(one, measure, before, after, since.includes(one)),
  );
  const isNewVersion = ({ dimension, change }: Cause) => Number(dimension === "version" && change !== "drop");
  return candidates.sort((a, b) => isNewVersion(b.cause) - isNewVersion(a.cause) || b.explained - a.explained)[0]
    ?.cause;
}

function describeCause({ dimension, value, inside, outside, change, shareOfTraffic, before }: Cause): string {
  const slice = `${dimension} ${shorten(value, 80)}`;
  const rates = `${percent(inside.estimate)} against ${percent(outside.estimate)} for the rest`;
  if (change === "new") return `Likeliest cause: the new ${slice}, at ${rates}.`;
  if (change === "drop") {
    return `Likeliest cause: a drop within ${slice}, from ${percent(before.inside?.estimate ?? 0)} to ${rates}.`;
  }
  const shares = `${percent(before.shareOfTraffic)} to ${percent(shareOfTraffic)}`;
  return `Likeliest cause: a shift in the mix of traffic. The share of ${slice} rose from ${shares}, and it is at ${rates}.`;
}

export const withCause = (alert: Alert, cause: Cause | undefined): Alert =>
  cause ? { ...alert, message: `${alert.message} ${describeCause(cause)}`, cause } : alert;

/** Looks for the cause of a `regression` or `check_regression` whose drop began at `changedAt`. */
export type CauseFinder = (alert: Alert, changedAt: number) => Promise<Cause | undefined>;

const hasSeveralValues = (summaries: Summary[]): boolean => {
  const first = new Map<string, string>();
  const values = summaries.flatMap(({ versions, dimensions = {} }) => [
    ...versions.map(({ version }) => ["", version ?? ""] as const),
    ...Object.entries(dimensions).flatMap(([name, slices]) => Object.keys(slices).map((one) => [name, one] as const)),
  ]);
  return values.some(([name, value]) => (first.get(name) ?? first.set(name, value).get(name)) !== value);
};

/** The run that raises the alert is not stored yet, so it is passed in. */
export function createCauseFinder(results: Store, summary: Summary, items: Item[]): CauseFinder {
  const { from, to } = summaryWindow(summary);
  const current = toRun(summary, items);
  return async ({ kind, evaluator: name = "" }, changedAt) => {
    const measure = findMeasure(current.measures, {
      name,
      source: kind === "check_regression" ? "check" : "evaluator",
    });
    if (!measure) return undefined;
    const reach = Math.max(7 * DAY, MAX_RUNS * (to - from));
    const period = { from: changedAt - reach, to: Math.min(changedAt + reach, Math.max(from, changedAt + 1)) };
    const { runs: all } = await readResults(results, { agent: summary.agent, purpose: "monitoring", ...period });
    const series = listSeries(all.filter((run) => run.summary.run !== summary.run && run.summary.traffic)).flat();
    const same = findMeasure(
      series.filter((one) => one.series === measure.series),
      measure,
    );
    const stored = (same?.runs ?? []).map((run) => run.summary);
    const isBefore = (run: Summary) => summaryWindow(run).from < changedAt;
    const chosen = [
      ...stored.filter(isBefore).slice(-MAX_RUNS),
      ...stored.filter((run) => !isBefore(run)).slice(0, MAX_RUNS),
    ];
    if (!hasSeveralValues([...chosen, summary])) return undefined;
    const runs = [...(await openRuns(results, chosen, { picks: dropText }, [])), current];
    return findCause(
      measure,
      runs.filter((run) => isBefore(run.summary)),
      runs.filter((run) => !isBefore(run.summary)),
    );
  };
}
