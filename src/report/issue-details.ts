// Works out an issue's page: its share over time, and in each of the slices that hold the most of it.
import { type Issue, listIssues, type Share, toShare } from "../issues/list.ts";
import { listDimensionNames } from "../model/dimensions.ts";
import { findIssue, measureIssues, readIssues, readRunIssues } from "../results/issues.ts";
import { findMeasure } from "../results/measure.ts";
import { selectMeasures, selectRuns } from "../results/query.ts";
import { tallyRun } from "../results/rollups/tally.ts";
import { narrowRun, type Run } from "../results/run.ts";
import { listValues, type Where } from "../results/where.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import type { Window } from "../util/time.ts";
import type { Line, Period } from "./model.ts";
import { MAX_POINTS, readScope, type Scope } from "./picks.ts";
import { buildLine, versionChanges } from "./trends.ts";

const MAX_SLICES = 8;

export interface IssueDetails {
  issue: Issue;
  /** Its rates are those of the traffic that is free of the issue. Absent if no window of the period can tell of it. */
  trend?: { line: Line; span: Window; versionChanges: Period["versionChanges"] };
  slices: { dimension: string; value: string; share: Share; picks: number }[];
  /** The issues that it can be merged with. */
  others: { id: string; title: string }[];
  problems: string[];
}

/** The slices with the most of the issue's traffic, in the dimensions in which the traffic differs at all. */
function chooseSlices(runs: Run[], { id, versions }: Issue): [dimension: string, value: string][] {
  const picks = runs.flatMap((run) => run.picks);
  const sightings = listDimensionNames(runs.map(({ summary }) => summary))
    .filter((name) => new Set(picks.flatMap((pick) => listValues(pick, name))).size > 1)
    .flatMap((name) =>
      picks
        .filter(({ issues }) => issues?.includes(id))
        .flatMap((pick) => listValues(pick, name).map((value) => ({ name, value, weight: pick.weight ?? 0 }))),
    );
  // A crash has no picks, and only its versions are counted.
  const all = sightings.length > 0 ? sightings : versions.map((value) => ({ name: "version", value, weight: 1 }));
  return [...groupBy(all, ({ name, value }) => `${name}=${value}`).values()]
    .sort((a, b) => sumBy(b, ({ weight }) => weight) - sumBy(a, ({ weight }) => weight))
    .slice(0, MAX_SLICES)
    .map(([first]) => [first!.name, first!.value]);
}

export async function readIssueDetails(results: Store, scope: Scope, asked: string): Promise<IssueDetails | undefined> {
  const all = await readIssues(results, scope.agent);
  const only = findIssue(all, asked);
  if (!only) return undefined;
  const { runs: stored, problems } = await readScope(results, scope);
  // Each run is told of this issue alone, so that no slice has to measure all the others.
  const opened = await Promise.all(
    stored.map(async (run) => {
      const known = await readRunIssues(results, run.summary, [only], problems);
      return { known, run: { ...run, picks: run.picks.map((pick) => known.annotate(pick)) } };
    }),
  );
  function measure(where?: Where) {
    const runs = opened.map(({ known, run: whole }) => {
      const run = where ? narrowRun(whole, where) : whole;
      return { ...run, measures: measureIssues(run, known, whole.picks) };
    });
    return { runs, selection: findMeasure(selectMeasures(runs), { source: "issue", name: only!.id }) };
  }

  const { runs, selection } = measure();
  const { trend: _trend, ...issue } = listIssues(scope.agent, all, runs, { only }).issues[0]!;
  const slices = chooseSlices(selection?.runs ?? [], issue).flatMap(([dimension, value]) => {
    const own = measure(new Map([[dimension, [value]]])).selection;
    const picks = own?.runs.flatMap((run) => run.picks).filter(({ issues }) => issues?.includes(only.id));
    return own?.rate ? { dimension, value, share: toShare(own.rate), picks: picks!.length } : [];
  });
  const measures = (selection?.runs ?? [])
    .map((run) => findMeasure(run.measures, selection!)!)
    .filter(({ rate }) => rate);
  const hasTrend = selection?.purpose === "monitoring" && measures.length > 0;
  return {
    issue,
    ...(hasTrend && {
      trend: {
        line: buildLine(issue.title, measures, selection.to, MAX_POINTS),
        span: { from: selection.from, to: selection.to },
        versionChanges: versionChanges(selectRuns(stored).map(tallyRun)),
      },
    }),
    slices: slices.sort((a, b) => b.share.low - a.share.low),
    others: all.flatMap(({ id, title, source }) => (id !== only.id && source === only.source ? { id, title } : [])),
    problems,
  };
}
