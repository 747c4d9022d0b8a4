// Works out topics, slices, version changes and calibration with the commands' own code, and chooses their examples.
import pLimit from "p-limit";
import { compareSides, type Comparison, readSides } from "../analysis/compare.ts";
import { calibrateAgent } from "../analysis/labels/calibrate.ts";
import { correctComparison } from "../analysis/labels/corrected-comparison.ts";
import { explainRuns } from "../analysis/explain.ts";
import { type FailureTopic, toTopicPick } from "../analysis/topics.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { itemsKey, labelFiles, readItems, readRuns, skipUnreadable, summaryWindow } from "../results/repository.ts";
import { listFailedNames, LONG, toExample } from "../results/rollups/examples.ts";
import type { Run } from "../results/slices/narrow.ts";
import { dropText } from "../results/slices/read.ts";
import { correctForClustering } from "../stats/clustering.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { shorten } from "../util/text.ts";
import type { Window } from "../util/time.ts";
import {
  type CalibrationView,
  type ExampleView,
  type FailurePart,
  type Findings,
  isInSlice,
  measureBytes,
  takeFitting,
  type VersionChange,
} from "./model.ts";
import { shortenNotes } from "./views.ts";

const CONCURRENT_READS = 8;
const TOPICS_PER_EVALUATOR = 12;
const EXAMPLES_PER_TOPIC = 6;
const MAX_SLICES = 24;
const MAX_EXAMPLES = 300;
const MAX_VERSIONS = 16;
const MAX_TRACE_IDS = 20;
const COMPARED_VERSIONS = 4;
const TITLE_CHARS = 80;
/** An example is kept at its full length if it takes no more than this share of the room. */
const LONG_EXAMPLE_SHARE = 0.1;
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
  /** Its place in the run's items. */
  line: number;
  version: string | null;
  failed: string[];
}

const abridge = (item: Item): Item => ({ ...dropText(item), userText: toTopicPick(item).text });

async function readPicks(results: Store, summaries: Summary[], { clean }: Options, problems: string[]): Promise<Run[]> {
  const runs = await pLimit(CONCURRENT_READS).map(summaries, async (summary) => {
    const items = await skipUnreadable(
      readItems(results, summary, (item) => abridge(clean(item))),
      problems,
    );
    return items ? [{ summary, items }] : [];
  });
  return runs.flat();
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

/** Reads the wanted picks again, this time with their conversations. */
async function readExamples(results: Store, wanted: StoredPick[], { room, clean }: Options) {
  const examples = new Map<StoredPick, ExampleView>();
  await pLimit(CONCURRENT_READS).map([...groupBy(wanted, ({ summary }) => summary)], ([summary, picks]) => {
    const byLine = new Map(picks.map((pick) => [pick.line, pick]));
    let line = 0;
    function keep(item: Item): void {
      const pick = byLine.get(line++);
      if (!pick) return;
      const long = toExample(summary, clean(item), LONG);
      const example = measureBytes(long) <= room * LONG_EXAMPLE_SHARE ? long : toExample(summary, clean(item));
      const { key, dimensions, traceIds, feedback } = pick.item;
      // The clone keeps a shortened text, which is a substring, from holding the whole text in memory.
      examples.set(
        pick,
        structuredClone({ ...example, key, dimensions, feedback, traceIds: traceIds?.slice(0, MAX_TRACE_IDS) }),
      );
    }
    return skipUnreadable(readItems(results, summary, keep), []);
  });
  return examples;
}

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

async function findFailures(results: Store, runs: Run[], options: Options) {
  const picks = runs.flatMap(({ summary, items }) =>
    items.map((item, line): StoredPick => ({
      item,
      summary,
      line,
      version: item.version ?? null,
      failed: listFailedNames(item),
    })),
  );
  const weighted = picks.some(({ item }) => item.weight !== null);
  const failed = picks.filter((pick) => pick.failed.length > 0).reverse();
  // A trace can hold several requests, so each pick goes by its number here, and a topic lists those numbers.
  let number = 0;
  const numbered = runs.map((run) => ({
    ...run,
    items: run.items.map((item) => ({ ...item, traceId: String(number++) })),
  }));
  const found = explainRuns(runs[0]!.summary.agent, numbered);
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
  const [topics, kinds] = [rank(found.topics), rank(found.kinds)];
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
  const examples = await readExamples(results, wanted, options);

  const withExamples = (some: typeof topics) =>
    takeFitting(
      some.map(({ chosen, ...topic }) => ({
        ...topic,
        examples: chosen.map(({ item, summary }) => item.key ?? toExample(summary, item).id),
      })),
      options.room * TOPICS_SHARE,
    );
  const oldest = runs.map(({ summary }) => summary).reduce((a, b) => (b.finishedAt < a.finishedAt ? b : a));
  return {
    weighted,
    totals: [...byEvaluator(found.topics)].map(([evaluator, own]) => ({
      evaluator,
      parts: splitByVersion(own.flatMap(listMembers), weighted),
    })),
    topics: withExamples(topics),
    kinds: withExamples(kinds),
    slices,
    examples: takeFitting(
      wanted.flatMap((pick) => examples.get(pick) ?? []),
      options.room,
    ),
    oldestKey: itemsKey(oldest),
  };
}

/** Compares each of the newest versions with the one that appeared before it, newest first. */
async function findChanges(runs: Summary[], compare: (a: string, b: string) => Promise<Comparison> | Comparison) {
  const versions = [...new Set(runs.flatMap((run) => run.versions.flatMap(({ version }) => version ?? [])))];
  const changes: VersionChange[] = [];
  for (let index = versions.length - 1; index > Math.max(0, versions.length - COMPARED_VERSIONS); index--) {
    const [before, after] = [versions[index - 1]!, versions[index]!];
    const { evaluators, checks } = await compare(before, after);
    for (const { evaluator, a, b, difference, verdict, correctedDifference, note } of [...evaluators, ...checks]) {
      if (!a || !b || !difference) continue;
      changes.push({
        evaluator,
        before: { version: before, rate: a.successRate.estimate },
        after: { version: after, rate: b.successRate.estimate },
        difference,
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
): Promise<CalibrationView[]> {
  if ((await results.version(labelFiles.key(agent))) === undefined) return [];
  const all = (await skipUnreadable(calibrateAgent(results, agent, range), problems)) ?? [];
  return all
    .filter(({ labelled }) => labelled > 0)
    .map(({ evaluator, labelled, agreement, kappa, passRate, correctedRate, trust, notes }) => ({
      evaluator,
      labelled,
      agreement,
      kappa,
      passRate,
      correctedRate,
      trust,
      notes: shortenNotes(notes.map(({ message }) => message)),
    }));
}

/** The findings of the live and backfilled runs that start in the week, if any can be read. */
export async function findInWeek(
  results: Store,
  agent: string,
  week: Window,
  options: Options,
): Promise<Findings | undefined> {
  const problems: string[] = [];
  const all = await readRuns(results, agent, week, ({ message }) => problems.push(message));
  const summaries = all.filter(({ kind }) => kind !== "adhoc");
  const runs = await readPicks(results, summaries, options, problems);
  if (runs.length === 0) return undefined;
  const failures = await findFailures(results, runs, options);
  const changes = await findChanges(summaries, async (a, b) => {
    const sides = await readSides(results, `${agent}:${a}`, `${agent}:${b}`, week);
    return correctComparison(results, compareSides(...sides), sides);
  }).catch((error: unknown) => {
    // Another agent's name can read as this one's with a version.
    if (!(error instanceof UsageError)) throw error;
    return [];
  });
  const calibrations = await findCalibrations(results, agent, week, problems);
  return { ...week, ...failures, changes, calibrations, problems: shortenNotes(problems) };
}

export async function findInRun(results: Store, summary: Summary, options: Options): Promise<Findings | undefined> {
  const { agent } = summary;
  const window = summaryWindow(summary);
  const problems: string[] = [];
  const [run] = await readPicks(results, [summary], options, problems);
  if (!run) return undefined;
  const failures = await findFailures(results, [run], options);
  const summaries = [correctForClustering(summary, run.items)];
  const changes = await findChanges(summaries, (a, b) =>
    compareSides({ agent, version: a, summaries }, { agent, version: b, summaries }),
  );
  // Labels are graded over a range, so they are shown only if that range's rate is this run's own.
  const calibrations = (await findCalibrations(results, agent, window, problems)).filter(
    ({ evaluator, passRate }) => passRate && passRate.estimate === summary.evaluators[evaluator]?.passRate?.estimate,
  );
  return { ...window, ...failures, changes, calibrations, problems };
}
