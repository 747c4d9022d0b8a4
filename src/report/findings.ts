// Works out issues, slices, version changes and calibration with the commands' own code, and chooses their examples.
import { compareSides, type Row, type Side, toSide } from "../releases/compare.ts";
import { explainRuns } from "../issues/explain.ts";
import { calibrateAgent, type Calibration } from "../labels/calibrate.ts";
import { correctRows } from "../labels/corrected-comparison.ts";
import type { StoredIssue } from "../model/issues.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { createChangeFinder } from "../results/changes/find.ts";
import { isInRemainder, readIssues, REMAINDER } from "../results/issues.ts";
import { dropText, itemKey, listFailedNames } from "../results/items.ts";
import { openRuns, readResults } from "../results/query.ts";
import { historyRollups, itemsKey, labelFiles, skipUnreadable, summaryWindow } from "../results/repository.ts";
import { narrowToVersions, type Run } from "../results/run.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, interleave } from "../util/collections.ts";
import { DAY, type Window } from "../util/time.ts";
import { findJudges } from "./judges.ts";
import {
  type CalibrationView,
  type Findings,
  isInSlice,
  type IssueView,
  takeFitting,
  type VersionChange,
} from "./model.ts";
import { fitChanges } from "./diffs.ts";
import { referTo, shortenNotes } from "./views.ts";

const MAX_ISSUES = 40;
const EXAMPLES_EACH = 6;
const MAX_SLICES = 24;
const MAX_EXAMPLES = 300;
const MAX_VERSIONS = 16;
const MAX_LISTED_VERSIONS = 100;
const COMPARED_VERSIONS = 4;
const ISSUES_SHARE = 0.2;

interface Options {
  room: number;
  /** Takes the text out of an item whose subject is being erased. */
  clean: (item: Item) => Item;
  /** The open alerts, each of which should lead to some examples. */
  alerts: Alert[];
}

interface StoredPick {
  item: Item;
  summary: Summary;
  version: string | null;
  failed: string[];
}

/** One of each version comes first, so that every filter finds an example. */
const chooseExamples = (picks: StoredPick[]): StoredPick[] =>
  interleave(groupBy(picks, ({ version }) => version).values()).slice(0, EXAMPLES_EACH);

function findFailures(runs: Run[], stored: StoredIssue[], options: Options) {
  const picks = runs.flatMap(({ summary, picks: own }) =>
    own.map((item): StoredPick => ({ item, summary, version: item.version ?? null, failed: listFailedNames(item) })),
  );
  const failed = picks.filter((pick) => pick.failed.length > 0).reverse();
  const found = explainRuns(runs[0]!.summary.agent, runs, stored);
  const remainder = { ...found.remainder, id: REMAINDER, title: "Failures in no issue", versions: undefined };
  const listed = [...found.issues.slice(0, MAX_ISSUES), ...(remainder.picks > 0 ? [remainder] : [])];
  const issues = listed.map((issue) => {
    const { id, title, share, picks: count, traceIds } = issue;
    const own = failed.filter(({ item }) => (id === REMAINDER ? isInRemainder(item) : item.issues?.includes(id)));
    const chosen = chooseExamples(own);
    const view: IssueView = {
      id,
      title,
      share,
      picks: count,
      ...("state" in issue && { state: issue.state, since: issue.changes.at(-1)?.since ?? issue.firstSeen }),
      versions: (issue.versions ?? [...new Set(own.flatMap(({ version }) => version ?? []))]).slice(-MAX_VERSIONS),
      failed: [...new Set(own.flatMap((pick) => pick.failed))],
      examples: chosen.map(({ item }) => itemKey(item)),
      ...(count === 0 && { traceIds: traceIds.slice(0, EXAMPLES_EACH) }),
    };
    return { view, chosen };
  });
  const slices = found.slices.slice(0, MAX_SLICES);
  const chooseFailures = (evaluator: string | undefined, slice?: { dimension: string; value: string }) =>
    chooseExamples(
      failed.filter(
        (pick) =>
          pick.failed.includes(evaluator ?? "") && (!slice || isInSlice(pick.item, slice.dimension, slice.value)),
      ),
    );
  const named = new Set(options.alerts.flatMap(({ traceIds }) => traceIds ?? []));
  const first = interleave([
    failed.filter(({ item }) => named.has(item.traceId ?? "")).slice(0, EXAMPLES_EACH),
    ...options.alerts.map(({ evaluator, cause }) => chooseFailures(evaluator, cause)),
    ...interleave([issues.map(({ chosen }) => chosen), slices.map((one) => chooseFailures(one.evaluator, one))]),
  ]);
  const wanted = [...new Set([...first, ...failed])].slice(0, MAX_EXAMPLES);

  const oldest = runs.map(({ summary }) => summary).reduce((a, b) => (b.finishedAt < a.finishedAt ? b : a));
  return {
    versions: listVersions(runs).reverse().slice(0, MAX_LISTED_VERSIONS),
    picks: { all: picks.length, failed: failed.length },
    issues: takeFitting(
      issues.map(({ view }) => view),
      options.room * ISSUES_SHARE,
    ),
    slices,
    examples: wanted.map(({ summary, item }) => referTo(summary, item)),
    oldestKey: itemsKey(oldest),
  };
}

const listVersions = (runs: Run[]): string[] => [
  ...new Set(runs.flatMap(({ parts }) => parts.flatMap(({ version }) => version ?? []))),
];

/** Compares each of the newest versions with the one that appeared before it, newest first. */
async function findChanges(runs: Run[], correct: (rows: Row[], sides: [Side, Side]) => Promise<Row[]> | Row[]) {
  const { agent } = runs[0]!.summary;
  const versions = listVersions(runs);
  const changes: VersionChange[] = [];
  for (let index = versions.length - 1; index > Math.max(0, versions.length - COMPARED_VERSIONS); index--) {
    const [before, after] = [versions[index - 1]!, versions[index]!];
    const [first, second] = [
      { agent, version: before },
      { agent, version: after },
    ];
    const sides: [Side, Side] = [toSide(first, second, runs), toSide(second, first, runs)];
    const rows = (await correct(compareSides(...sides), sides)).sort(
      (x, y) => Number(x.source !== "evaluator") - Number(y.source !== "evaluator"),
    );
    for (const { evaluator, a, b, difference, verdict, correctedDifference, note } of rows.map(
      ({ result }) => result,
    )) {
      changes.push({
        evaluator,
        before: { version: before, rate: a?.successRate.estimate },
        after: { version: after, rate: b?.successRate.estimate },
        difference: difference ?? undefined,
        verdict,
        correctedDifference,
        note,
      });
    }
  }
  return changes;
}

async function findCalibrations(
  results: Store,
  agent: string,
  range: Window,
  problems: string[],
  shown: Run[],
): Promise<CalibrationView[]> {
  if ((await results.version(labelFiles.key(agent))) === undefined) return [];
  const all = (await skipUnreadable(calibrateAgent(results, agent, range), problems)) ?? [];
  // Only the series on the page are graded there, and never one that a trial tried.
  const isShown = ({ evaluator, series }: (typeof all)[number]) =>
    shown.some(({ summary }) => summary.evaluators[evaluator]?.series === series);
  return all.filter((one) => one.labelled > 0 && isShown(one)).map(toCalibrationView);
}

export function toCalibrationView(calibration: Calibration): CalibrationView {
  const { evaluator, labelled, agreement, kappa, passRate, correctedRate, trust, notes } = calibration;
  const messages = shortenNotes(notes.map(({ message }) => message));
  return { evaluator, labelled, agreement, kappa, passRate, correctedRate, trust, notes: messages };
}

/** Where a week has one version alone, gives the last week of the version before it, to compare that one with. */
async function readEarlierVersion(results: Store, agent: string, week: Window, runs: Run[]): Promise<Run[]> {
  const [current, ...others] = listVersions(runs);
  if (current === undefined || others.length > 0) return [];
  const days = (await skipUnreadable(historyRollups.read(results, agent), []))?.days ?? [];
  const earlier = days.flatMap(({ tally }) => tally.versions).filter(({ version }) => version && version !== current);
  if (earlier.length === 0) return [];
  const last = earlier.reduce((a, b) => (b.to > a.to ? b : a));
  const to = Math.min(last.to, week.from);
  const stored = await readResults(results, { agent, from: to - 7 * DAY, to, purpose: "monitoring" });
  return stored.runs.map((run) => narrowToVersions(run, (version) => version === last.version));
}

/** The findings of the live and backfilled runs that start in the week, if any can be read. */
export async function findInWeek(
  results: Store,
  agent: string,
  week: Window,
  options: Options,
): Promise<Findings | undefined> {
  const finder = createChangeFinder();
  const picks = (item: Item) => dropText(finder.add(options.clean(item)));
  const { runs, problems } = await readResults(results, { agent, ...week, purpose: "monitoring", picks, issues: true });
  if (runs.length === 0) return undefined;
  const compared = [...(await readEarlierVersion(results, agent, week, runs)), ...runs];
  const changes = await findChanges(compared, (rows, sides) => correctRows(results, rows, sides, []));
  const calibrations = await findCalibrations(results, agent, week, problems, runs);
  const diffs = fitChanges(finder.list(runs), options.room);
  return {
    ...week,
    ...findFailures(runs, await readIssues(results, agent), options),
    changes,
    diffs,
    calibrations,
    judges: await findJudges(results, runs),
    problems: shortenNotes(problems),
  };
}

export async function findInRun(results: Store, summary: Summary, options: Options): Promise<Findings | undefined> {
  const window = summaryWindow(summary);
  const problems: string[] = [];
  const runs = await openRuns(
    results,
    [summary],
    { picks: (item) => dropText(options.clean(item)), issues: true },
    problems,
  );
  if (runs.length === 0) return undefined;
  // Labels are graded over a range, so they are shown only if that range's rate is this run's own.
  const calibrations = (await findCalibrations(results, summary.agent, window, problems, runs)).filter(
    ({ evaluator, passRate }) => passRate && passRate.estimate === summary.evaluators[evaluator]?.passRate?.estimate,
  );
  return {
    ...window,
    ...findFailures(runs, await readIssues(results, summary.agent), options),
    changes: await findChanges(runs, (rows) => rows),
    calibrations,
    judges: await findJudges(results, runs),
    problems,
  };
}
