// Reads the runs around a drop, to say when it began, which slice it is in, and what changed at that time.
import * as z from "zod";
import { openObject } from "../model/open-schemas.ts";
import { type Alert, alertSchema, type Item, type Summary } from "../model/results.ts";
import { createChangeFinder } from "../results/changes/find.ts";
import { dropText } from "../results/items.ts";
import { findMeasure, type MeasureName } from "../results/measure.ts";
import { listSeries, openRuns, readResults } from "../results/query.ts";
import { summaryWindow } from "../results/repository.ts";
import { type Run, toRun } from "../results/run.ts";
import { measureSlice } from "../results/slices/find.ts";
import { capSize, logLikelihoodRatio } from "../stats/history.ts";
import type { Sample } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { sumBy } from "../util/collections.ts";
import { DAY, isoTime, type Window } from "../util/time.ts";
import { describeCause, findCause, type Slice } from "./cause.ts";
import { measureIntactShare, toSample } from "./figures.ts";

/** This many runs are read on each side of the change. */
const MAX_RUNS = 48;
const MIN_RUNS = 3;
/** A start is plausible if its log-likelihood is within this of the best. */
const PLAUSIBLE = 3.5;

export const diagnosisSchema = openObject({
  began: z.number(),
  cause: alertSchema.shape.cause,
  changes: alertSchema.shape.changes,
});
export type Diagnosis = z.infer<typeof diagnosisSchema>;

export interface Drop {
  alert: Alert;
  /** The detector's estimate of its start. */
  changedAt: number;
  /** For a further drop: when the level that it fell from began. */
  levelFrom?: number | undefined;
  /** The slices of the latest drops. */
  blamed: Slice[];
}

/** `known` is what an earlier look found. */
export type Diagnoser = (drop: Drop, known?: Diagnosis) => Promise<Diagnosis>;

function describeChanges(changes: Alert["changes"] = []): string {
  const names = [...new Set(changes.map(({ what }) => what))];
  const at = changes[0]?.at.slice(0, 16);
  return at ? `The ${new Intl.ListFormat("en").format(names)} changed at ${at}Z, about when this began.` : "";
}

export const withDiagnosis = (alert: Alert, { began, cause, changes }: Diagnosis): Alert => ({
  ...alert,
  message: [alert.message, cause && describeCause(cause), describeChanges(changes)].filter(Boolean).join(" "),
  since: isoTime(began),
  ...(cause && { cause }),
  ...(changes?.length && { changes }),
});

/** Tries each window as the first of the drop. Gives the likeliest start, and the span of those that are plausible. */
function estimateStart(windows: (Window & Sample)[]) {
  const pool = (some: Sample[]): Sample => {
    const size = sumBy(some, (one) => one.size);
    return { size, rate: Math.min(1, sumBy(some, (one) => one.rate * one.size) / size) };
  };
  const common = pool(windows).rate;
  const starts = windows.slice(1).flatMap(({ from, to }, index) => {
    const [before, after] = [pool(windows.slice(0, index + 1)), pool(windows.slice(index + 1))];
    if (after.rate >= before.rate) return [];
    const evidence = sumBy([before, after], ({ rate, size }) => size * logLikelihoodRatio(rate, rate, common));
    // A change late in the window before shows only in this one.
    return { from, evidence, span: { from: windows[index]!.from, to } };
  });
  const [best] = starts.toSorted((a, b) => b.evidence - a.evidence);
  if (!best) return undefined;
  const near = starts.filter(({ evidence }) => evidence >= best.evidence - PLAUSIBLE);
  return {
    began: best.from,
    evidence: best.evidence,
    plausible: { from: near[0]!.span.from, to: near.at(-1)!.span.to },
  };
}

const hasSeveralValues = (summaries: Summary[]): boolean => {
  const first = new Map<string, string>();
  const values = summaries.flatMap(({ versions, dimensions = {} }) => [
    ...versions.map(({ version }) => ["", version ?? ""] as const),
    ...Object.entries(dimensions).flatMap(([name, slices]) => Object.keys(slices).map((one) => [name, one] as const)),
  ]);
  return values.some(([name, value]) => (first.get(name) ?? first.set(name, value).get(name)) !== value);
};

/** Estimates the start from one slice, or from all the traffic. With no measure, it is that of broken traces. */
function findStart(runs: Run[], measure: MeasureName | undefined, slice?: Slice) {
  function readSample(run: Run): Sample | undefined {
    if (!measure) return measureIntactShare(run.summary);
    if (!slice) return toSample(findMeasure(run.measures, measure)?.rate);
    return toSample(measureSlice([run], measure, slice.dimension, slice.value).inside);
  }
  return estimateStart(
    runs.flatMap((run) => {
      const sample = readSample(run);
      return sample ? { ...summaryWindow(run.summary), ...capSize(sample) } : [];
    }),
  );
}

/** A slice that fell on its own shows the start far more sharply than all the traffic, and a sharp start shows the slice. */
function findStartAndCause(runs: Run[], measure: MeasureName | undefined, { changedAt, blamed }: Drop) {
  const [first] = [undefined, ...(measure ? blamed : [])]
    .flatMap((slice) => findStart(runs, measure, slice) ?? [])
    .sort((a, b) => b.evidence - a.evidence);
  function findCauseFrom(time: number) {
    const isBefore = ({ summary }: Run) => summaryWindow(summary).from < time;
    return (
      measure &&
      findCause(
        measure,
        runs.filter(isBefore),
        runs.filter((run) => !isBefore(run)),
        blamed,
      )
    );
  }
  const cause = findCauseFrom(first?.began ?? changedAt);
  const start = (cause?.change === "drop" && findStart(runs, measure, cause)) || first;
  return { start, cause: (start?.began !== first?.began && findCauseFrom(start!.began)) || cause };
}

/** An earlier incident says nothing of what is usual, so the runs after it are used, if there are a few. */
function dropEarlierIncident(before: Summary[], { alert, levelFrom }: Drop): Summary[] {
  const last = before.findLastIndex(({ alerts }) =>
    alerts.some(({ kind, evaluator }) => kind === alert.kind && evaluator === alert.evaluator),
  );
  return levelFrom === undefined && before.length - last > MIN_RUNS ? before.slice(last + 1) : before;
}

/** The run that raises the alert is not stored yet, so it is passed in. `withText` gives its items' conversations. */
export function createDiagnoser(
  results: Store,
  summary: Summary,
  items: Item[],
  withText: AsyncIterable<Item> | Item[] = items,
): Diagnoser {
  const { from, to } = summaryWindow(summary);
  const current = toRun(summary, items);
  const finder = createChangeFinder();
  /** Evaluators fall together, and each would read the same runs. */
  const opened = new Map<string, Run>();

  async function open(summaries: Summary[]): Promise<Run[]> {
    if (opened.size === 0) for await (const item of withText) finder.add(item);
    const missing = summaries.filter(({ run }) => !opened.has(run));
    const read = await openRuns(results, missing, { picks: (item) => dropText(finder.add(item)) }, []);
    for (const run of read) opened.set(run.summary.run, run);
    return summaries.flatMap(({ run }) => opened.get(run) ?? []);
  }

  return async (drop, known) => {
    const { changedAt, levelFrom = -Infinity } = drop;
    const { kind, evaluator: name } = drop.alert;
    const source = kind === "check_regression" ? "check" : "evaluator";
    const measure = name === undefined ? undefined : findMeasure(current.measures, { name, source });
    if (!measure && (known || name !== undefined)) return known ?? { began: changedAt };

    const reach = Math.max(7 * DAY, MAX_RUNS * (to - from));
    const period = {
      from: Math.max(levelFrom, changedAt - reach),
      to: Math.min(changedAt + reach, Math.max(from, changedAt + 1)),
    };
    const { runs: read } = await readResults(results, { agent: summary.agent, purpose: "monitoring", ...period });
    const all = read.filter((run) => run.summary.run !== summary.run && run.summary.traffic);
    const sameSeries = listSeries(all).flatMap((own) => own.filter(({ series }) => series === measure?.series));
    const stored = (measure ? (findMeasure(sameSeries, measure)?.runs ?? []) : all).map((run) => run.summary);
    const isBefore = (run: Summary) => summaryWindow(run).from < changedAt;
    const chosen = [
      ...dropEarlierIncident(stored.filter(isBefore), drop).slice(-MAX_RUNS),
      ...stored.filter((run) => !isBefore(run)).slice(0, MAX_RUNS),
    ];
    if (known && !hasSeveralValues([...chosen, summary])) return known;

    const runs = [...(await open(chosen)), current];
    const { start, cause } = findStartAndCause(runs, measure, drop);
    const span = start?.plausible ?? { from: changedAt, to };
    const changes = finder
      .list(runs)
      .filter(({ at }) => Date.parse(at) >= span.from && Date.parse(at) < span.to)
      .map(({ at, what }) => ({ at, what }));
    return { began: known?.began ?? start?.began ?? changedAt, cause, changes };
  };
}
