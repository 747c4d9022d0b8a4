// Works out topics, slices, version changes and calibration with the commands' own code, and chooses their examples.
import { compareSides, type Row, type Side, toSide } from "../releases/compare.ts";
import { explainRuns } from "../issues/explain.ts";
import { calibrateAgent, type Calibration } from "../labels/calibrate.ts";
import { correctRows } from "../labels/corrected-comparison.ts";
import { type FailureTopic, type FailureTopics, findFailureTopics, toTopicPick } from "../issues/topics.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { createChangeFinder } from "../results/changes/find.ts";
import { abridgeItem, itemKey, listFailedNames } from "../results/items.ts";
import { openRuns, readResults } from "../results/query.ts";
import { historyRollups, itemsKey, labelFiles, skipUnreadable, summaryWindow } from "../results/repository.ts";
import { narrowToVersions, type Run } from "../results/run.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { DAY, type Window } from "../util/time.ts";
import {
  ANY_EVALUATOR,
  type CalibrationView,
  type FailurePart,
  type Findings,
  isInSlice,
  takeFitting,
  type VersionChange,
} from "./model.ts";
import { fitChanges } from "./diffs.ts";
import { referTo, shortenNotes } from "./views.ts";

const TOPICS_PER_EVALUATOR = 12;
const EXAMPLES_PER_TOPIC = 6;
const MAX_SLICES = 24;
const MAX_EXAMPLES = 300;
const MAX_VERSIONS = 16;
const MAX_LISTED_VERSIONS = 100;
const COMPARED_VERSIONS = 4;
const TITLE_CHARS = 80;
/** Topics and kinds each get this share of the room. */
const TOPICS_SHARE = 0.1;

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

/** The first of each list, then the second of each, and so on. */
const interleave = <T>(lists: Iterable<T[]>): T[] =>
  [...lists]
    .flatMap((list) => list.map((value, turn) => ({ value, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ value }) => value);

/** One of each version comes first, so that every filter finds an example. */
const chooseExamples = (picks: StoredPick[]): StoredPick[] =>
  interleave(groupBy(picks, ({ version }) => version).values()).slice(0, EXAMPLES_PER_TOPIC);

/** The versions beyond the busiest go into one part, so that a version for each commit cannot fill the page. */
function splitByVersion(picks: StoredPick[], weighted: boolean): FailurePart[] {
  const toPart = (version: string | null, own: StoredPick[]) => ({
    version,
    picks: own.length,
    traffic: sumBy(own, ({ item }) => item.weight ?? (weighted ? 0 : 1)),
  });
  const groups = [...groupBy(picks, ({ version }) => version)].sort((a, b) => b[1].length - a[1].length);
  const rest = groups.slice(MAX_VERSIONS).flatMap(([, own]) => own);
  const parts = groups.slice(0, MAX_VERSIONS).map(([version, own]) => toPart(version, own));
  return rest.length > 0 ? [...parts, toPart("(other)", rest)] : parts;
}

/** Groups each failed pick once, however many evaluators failed it. With no judge, the checks take their place. */
function findTopicsOfAll(picks: Item[]): FailureTopics {
  const isJudged = picks.some(({ results = {} }) => Object.keys(results).length > 0);
  return findFailureTopics(
    picks.map((item) => {
      const [name] = listFailedNames(isJudged ? { results: item.results } : item);
      const failure = { outcome: "failed", score: null, kind: item.results?.[name ?? ""]?.kind } as const;
      return toTopicPick({ ...item, checks: {}, results: name === undefined ? {} : { [ANY_EVALUATOR]: failure } });
    }),
  );
}

function findFailures(runs: Run[], options: Options) {
  const picks = runs.flatMap(({ summary, picks: own }) =>
    own.map((item): StoredPick => ({ item, summary, version: item.version ?? null, failed: listFailedNames(item) })),
  );
  const weighted = picks.some(({ item }) => item.weight !== null);
  const failed = picks.filter((pick) => pick.failed.length > 0).reverse();
  // A trace can hold several requests, so each pick goes by its number here, and a topic lists those numbers.
  let number = 0;
  const numbered = runs.map((run) => ({
    ...run,
    picks: run.picks.map((item) => ({ ...item, key: itemKey(item), traceId: String(number++) })),
  }));
  const found = explainRuns(runs[0]!.summary.agent, numbered);
  const together = findTopicsOfAll(numbered.flatMap((run) => run.picks));
  const [allTopics, allKinds] = [
    [...together.topics, ...found.topics],
    [...together.kinds, ...found.kinds],
  ];
  const listMembers = ({ traceIds }: FailureTopic) => traceIds.map((id) => picks[Number(id)]!);
  const byEvaluator = (topics: FailureTopic[]) => groupBy(topics, ({ evaluator }) => evaluator);

  // Each evaluator's largest topic comes before any evaluator's second, so that a rare kind of failure gets a place.
  const rank = (topics: FailureTopic[]) =>
    interleave([...byEvaluator(topics).values()].map((own) => own.slice(0, TOPICS_PER_EVALUATOR))).map((topic) => ({
      evaluator: topic.evaluator,
      title: shorten(topic.title, TITLE_CHARS),
      parts: splitByVersion(listMembers(topic), weighted),
      chosen: chooseExamples(listMembers(topic)),
    }));
  const [topics, kinds] = [rank(allTopics), rank(allKinds)];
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
    failed.filter(({ item }) => named.has(item.traceId ?? "")).slice(0, EXAMPLES_PER_TOPIC),
    ...options.alerts.map(({ evaluator, cause }) => chooseFailures(evaluator, cause)),
    ...interleave([
      topics.map(({ chosen }) => chosen),
      slices.map((one) => chooseFailures(one.evaluator, one)),
      kinds.map(({ chosen }) => chosen),
    ]),
  ]);
  const wanted = [...new Set([...first, ...failed])].slice(0, MAX_EXAMPLES);

  const withExamples = (some: typeof topics) =>
    takeFitting(
      some.map(({ chosen, ...topic }) => ({
        ...topic,
        examples: chosen.map(({ item }) => itemKey(item)),
      })),
      options.room * TOPICS_SHARE,
    );
  const oldest = runs.map(({ summary }) => summary).reduce((a, b) => (b.finishedAt < a.finishedAt ? b : a));
  return {
    weighted,
    versions: listVersions(runs).reverse().slice(0, MAX_LISTED_VERSIONS),
    picks: { all: picks.length, failed: failed.length },
    totals: [...byEvaluator(allTopics)].map(([evaluator, own]) => ({
      evaluator,
      parts: splitByVersion(own.flatMap(listMembers), weighted),
    })),
    topics: withExamples(topics),
    kinds: withExamples(kinds),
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
  const picks = (item: Item) => abridgeItem(finder.add(options.clean(item)));
  const { runs, problems } = await readResults(results, { agent, ...week, purpose: "monitoring", picks });
  if (runs.length === 0) return undefined;
  const compared = [...(await readEarlierVersion(results, agent, week, runs)), ...runs];
  const changes = await findChanges(compared, (rows, sides) => correctRows(results, rows, sides, []));
  const calibrations = await findCalibrations(results, agent, week, problems, runs);
  const diffs = fitChanges(finder.list(runs), options.room);
  return { ...week, ...findFailures(runs, options), changes, diffs, calibrations, problems: shortenNotes(problems) };
}

export async function findInRun(results: Store, summary: Summary, options: Options): Promise<Findings | undefined> {
  const window = summaryWindow(summary);
  const problems: string[] = [];
  const runs = await openRuns(results, [summary], { picks: (item) => abridgeItem(options.clean(item)) }, problems);
  if (runs.length === 0) return undefined;
  // Labels are graded over a range, so they are shown only if that range's rate is this run's own.
  const calibrations = (await findCalibrations(results, summary.agent, window, problems, runs)).filter(
    ({ evaluator, passRate }) => passRate && passRate.estimate === summary.evaluators[evaluator]?.passRate?.estimate,
  );
  return {
    ...window,
    ...findFailures(runs, options),
    changes: await findChanges(runs, (rows) => rows),
    calibrations,
    problems,
  };
}
