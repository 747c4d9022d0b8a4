// Says where an agent's failures are, from its stored runs.
import { getCheckScores } from "../checks/scores.ts";
import type { Item, SliceFinding, Summary } from "../model/results.ts";
import { pickIdentity } from "../results/items.ts";
import { findSlices, hasMetric, type Metric } from "../results/slices/find.ts";
import { ESTIMATED_SLICE, narrowRun, type Run } from "../results/slices/narrow.ts";
import { describeWhere, type Where } from "../results/where.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { memoize } from "../util/memoize.ts";
import { type FailureTopics, findFailureTopics, toTopicPick } from "./topics.ts";

export interface Explanation extends FailureTopics {
  format: 1;
  agent: string;
  /** The span of the runs that were looked at, or null if there are none. */
  window: Summary["window"] | null;
  runs: number;
  /** Worst first. */
  slices: SliceFinding[];
  notes: string[];
}

/** A scheduled run outranks a trial, and a run outranks one that judged its picks again. */
const rank = ({ kind, rejudgeOf }: Summary): number => (kind !== "adhoc" ? 2 : rejudgeOf === undefined ? 1 : 0);
const getTime = ({ kind, finishedAt, window }: Summary): string => (kind === "adhoc" ? finishedAt : window.to);

/** Adhoc runs count only where there are no others, and of those that share a pick only the first. */
function dropRepeatedRuns(runs: Run[]): Run[] {
  if (runs[0]?.summary.kind !== "adhoc") return runs.filter(({ summary }) => summary.kind !== "adhoc");
  const seen = new Set<string>();
  return runs.filter(({ items }) => {
    const picks = items.map((item) => `${pickIdentity(item)} ${item.version}`);
    if (picks.some((pick) => seen.has(pick))) return false;
    for (const pick of picks) seen.add(pick);
    return true;
  });
}

/** For each evaluator and check, the runs of its newest series, among which no trace is counted twice. */
function selectMetrics(runs: Run[]): { metric: Metric; runs: Run[] }[] {
  // Where Foundry samples or ids are listed, an evaluator has no rate, and still has failures to group.
  const isRated = memoize((name) => runs.some(({ summary }) => summary.evaluators[name]?.successRate));
  const counts = (run: Summary, { name, isCheck }: Metric) =>
    isCheck ? getCheckScores(run)[name]?.passRate : run.evaluators[name]?.[isRated(name) ? "successRate" : "failed"];
  const sorted = runs.toSorted(
    ({ summary: a }, { summary: b }) => rank(b) - rank(a) || compareText(getTime(b), getTime(a)),
  );
  const all = sorted.flatMap(({ summary }) =>
    [
      ...Object.entries(summary.evaluators).map(([name, { series }]) => ({ name, series, isCheck: false })),
      ...Object.entries(getCheckScores(summary)).map(([name, { series }]) => ({ name, series, isCheck: true })),
    ].filter((metric) => counts(summary, metric)),
  );
  return [...groupBy(all, ({ isCheck, name }) => `${isCheck} ${name}`).values()].map(([metric]) => ({
    metric: metric!,
    runs: dropRepeatedRuns(sorted.filter(({ summary }) => hasMetric(summary, metric!) && counts(summary, metric!))),
  }));
}

/** Gives a run's picks with only the outcomes that count from that run. */
function keepOutcomes({ items }: Run, metrics: Metric[]): Item[] {
  const keep = <T>(outcomes: Record<string, T> | undefined, isCheck: boolean) =>
    Object.fromEntries(
      Object.entries(outcomes ?? {}).filter(([name]) =>
        metrics.some((one) => one.name === name && one.isCheck === isCheck),
      ),
    );
  return items.map((item) => ({ ...item, results: keep(item.results, false), checks: keep(item.checks, true) }));
}

export function explainRuns(agent: string, stored: Run[], where?: Where): Explanation {
  const selected = selectMetrics(stored);
  const used = [...new Set(selected.flatMap((one) => one.runs))];
  const narrowed = new Map(used.map((run) => [run, where ? narrowRun(run, where) : { ...run, estimated: false }]));
  const metrics = selected.map(({ metric, runs }) => ({ metric, runs: runs.map((run) => narrowed.get(run)!) }));
  const runs = [...narrowed.values()];
  const picks = runs.flatMap((run) =>
    keepOutcomes(
      run,
      metrics.filter((one) => one.runs.includes(run)).map(({ metric }) => metric),
    ),
  );
  const times = runs.flatMap(({ summary: { window } }) => [window.from, window.to]).sort(compareText);
  const notes = [
    runs.length === 0 && "No run in this range has a rate.",
    runs.length > 0 &&
      selected.every(({ metric }) => metric.isCheck) &&
      "There is no success rate, so only the free checks count.",
    where &&
      runs.length > 0 &&
      !runs.some(({ summary }) => summary.traffic) &&
      `No traffic has ${describeWhere(where)}.`,
    runs.some(({ estimated }) => estimated) && ESTIMATED_SLICE,
  ];
  return {
    format: 1,
    agent,
    window: times.length > 0 ? { from: times[0]!, to: times.at(-1)! } : null,
    runs: runs.length,
    slices: findSlices(metrics).filter(({ dimension }) => where?.get(dimension)?.length !== 1 || dimension === "tool"),
    ...findFailureTopics(picks.map(toTopicPick)),
    notes: notes.filter((note) => typeof note === "string"),
  };
}
