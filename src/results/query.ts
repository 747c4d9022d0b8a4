// The one way to read results. `readResults` reads an agent's runs, and `selectMeasures` decides which of them count
// for each measure, in which series, and pools their rates. docs/reference/results.md states the rule.
import pLimit from "p-limit";
import { listDimensionNames } from "../model/dimensions.ts";
import { ISSUE } from "../model/issues.ts";
import { type Item, type Purpose, PURPOSES, type Summary } from "../model/results.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { memoize } from "../util/memoize.ts";
import { suggestion } from "../util/suggest.ts";
import { DAY } from "../util/time.ts";
import { measureIssues, readIssues, readRunIssues } from "./issues.ts";
import { dropText, pickIdentity } from "./items.ts";
import { findMeasure, type Measure, measureKey, poolMeasure, rankEvidence } from "./measure.ts";
import {
  hasRuns,
  latestSummaries,
  listAgents,
  type Period,
  readItems,
  readRuns,
  skipUnreadable,
  summaryWindow,
} from "./repository.ts";
import { narrowRun, type Run, toRun } from "./run.ts";
import type { Where } from "./where.ts";

const WEEK = 7 * DAY;
const CONCURRENT_READS = 8;

/** Checks that the named agents have results. With no names, it lists all that do. */
export async function resolveAgents(results: Store, named: string[] | undefined): Promise<string[]> {
  for (const agent of named ?? []) {
    if (await hasRuns(results, agent)) continue;
    const known = await resolveAgents(results, undefined);
    throw new UsageError(`--agent is "${agent}".${suggestion(agent, known)} With results: ${known.join(", ")}.`);
  }
  const agents = named ? [...new Set(named)] : await listAgents(results);
  if (agents.length === 0) throw new UsageError("There are no stored results. Name their folder with --out.");
  return agents;
}

export interface Reading {
  /** Only this slice of the traffic. */
  where?: Where | undefined;
  /** Reads every run's picks, and keeps what this returns of each. Conversations may not fit in memory together. */
  picks?: (item: Item, summary: Summary) => Item;
  /** Also gives each pick its `issues`, and each run a measure for every issue. */
  issues?: boolean;
}

export interface Query extends Period, Reading {
  agent: string;
  /** A period with neither end is the agent's last week of results, and not all of them. */
  lastWeekByDefault?: boolean;
  /** Only runs of this purpose. */
  purpose?: Purpose;
}

export interface Results {
  /** Oldest first. Pass them to `selectMeasures`, since several may hold the same traffic. */
  runs: Run[];
  /** Why runs were left out: they are damaged, or come from a newer release. */
  problems: string[];
}

export async function readResults(results: Store, query: Query): Promise<Results> {
  const { agent, from, to, purpose } = query;
  const problems: string[] = [];
  const isLastWeek = query.lastWeekByDefault && (from ?? to) === undefined;
  const latest = isLastWeek ? await skipUnreadable(latestSummaries.read(results, agent), []) : undefined;
  const period = latest ? { from: summaryWindow(latest).to - WEEK } : { from, to };
  let summaries = await readRuns(results, agent, period, (damage) => {
    if (purpose === undefined || damage.purpose === purpose) problems.push(damage.message);
  });
  if (isLastWeek && !latest) {
    // A replay is dated when it ran, and must not push the traces that its cases came from out of the week.
    const end = summaries
      .filter((run) => run.purpose !== "replay")
      .reduce((at, run) => Math.max(at, Math.min(summaryWindow(run).to, Date.parse(run.finishedAt))), 0);
    summaries = summaries.filter((run) => summaryWindow(run).to > end - WEEK);
  }
  const wanted = summaries.filter((summary) => summary.purpose === (purpose ?? summary.purpose));
  return { runs: await openRuns(results, wanted, query, problems), problems };
}

/** Reads the picks of runs that are already known. One that cannot be read is left out, and named in `problems`. */
export async function openRuns(
  results: Store,
  summaries: Summary[],
  { where, picks: keep, issues: withIssues }: Reading,
  problems: string[],
): Promise<Run[]> {
  const readIssuesOf = memoize((agent) => readIssues(results, agent, problems));
  const runs = await pLimit(CONCURRENT_READS).map(summaries, async (summary) => {
    // Windows never overlap. Only the picks of other runs tell whether two of them hold the same traffic.
    if (!keep && !where && !withIssues && summary.purpose === "monitoring") return toRun(summary);
    const needsIssues = withIssues ?? where?.has(ISSUE);
    const known = needsIssues && (await readRunIssues(results, summary, await readIssuesOf(summary.agent), problems));
    const read = readItems(results, summary, (item) =>
      (keep ?? dropText)(known ? known.annotate(item, where) : item, summary),
    );
    const picks = await skipUnreadable(read, problems);
    if (!picks) return [];
    const run = where ? narrowRun(toRun(summary, picks), where) : toRun(summary, picks);
    return known && withIssues ? { ...run, measures: [...run.measures, ...measureIssues(run, known, picks)] } : run;
  });
  return runs.flat();
}

/** Refuses a dimension that none of the runs has. */
export function checkWhere(where: Where | undefined, runs: Pick<Run, "summary">[]): void {
  const known = listDimensionNames(runs.map(({ summary }) => summary));
  const unknown = [...(where?.keys() ?? [])].find((name) => name !== ISSUE && !known.includes(name));
  if (unknown === undefined || runs.length === 0) return;
  throw new UsageError(
    `--where names "${unknown}".${suggestion(unknown, known)} These runs have: ${known.join(", ")}. ` +
      "The key dimensions adds others to later runs.",
  );
}

/** What a reader should know of how a slice was measured. */
export const listSliceNotes = (runs: Run[]): string[] =>
  runs.some(({ isEstimated }) => isEstimated)
    ? [
        "Some runs do not count this slice over their whole pool, so its traffic and checks there are estimated from the " +
          "picks, its share of crashes is that of the traffic around it, and its latency, tokens and cost are left out.",
      ]
    : [];

const rankPurpose = ({ summary }: Run): number => PURPOSES.indexOf(summary.purpose);

/** Monitoring goes by the time of its traffic. Chosen traces may be of any age, so they go by when they were judged. */
export const newestFirst = ({ summary: a }: Run, { summary: b }: Run): number =>
  (a.purpose === "monitoring" && b.purpose === "monitoring" ? compareText(b.window.to, a.window.to) : 0) ||
  compareText(b.finishedAt, a.finishedAt) ||
  compareText(a.run, b.run);

/** Keeps the runs of the first purpose that has any, among which no traffic counts twice. The largest sample wins. */
export function selectRuns(runs: Run[], measureSize = (run: Run): number => run.picks.length): Run[] {
  const best = runs.reduce((rank, run) => Math.min(rank, rankPurpose(run)), Infinity);
  const seen = new Set<string>();
  const kept = runs
    .filter((run) => rankPurpose(run) === best)
    .sort((a, b) => measureSize(b) - measureSize(a) || newestFirst(a, b))
    .filter(({ holds }) => !holds.some((one) => seen.has(one)) && holds.every((one) => seen.add(one)));
  const chosen = new Set(kept);
  return runs.filter((run) => chosen.has(run));
}

/** One series of a measure, pooled over the runs that count for it. */
export interface Selection extends Measure {
  purpose: Purpose;
  /** Oldest first. */
  runs: Run[];
  /** How many more runs of that purpose were left out, as they hold the same traffic. */
  repeated: number;
}

export interface Choice {
  /** The series of today's settings. Nothing else tells which of two suites tried out an evaluator. */
  currentSeries?: string[] | undefined;
  /** Measures that are wanted even if only runs of a later purpose have them, or `true` for all. */
  named?: string[] | true | undefined;
}

/** Gives every series of every measure in the runs, each measure's in the order in which they count. */
export function listSeries(runs: Run[], { currentSeries = [] }: Choice = {}): Selection[][] {
  const entries = runs.flatMap((run) => run.measures.map((measure) => ({ run, measure })));
  return [...groupBy(entries, ({ measure }) => measureKey(measure)).values()].map((own) => {
    const selections = [...groupBy(own, ({ run, measure }) => `${run.summary.purpose} ${measure.series}`).values()].map(
      (same): Selection => {
        const read = (run: Run): Measure => findMeasure(run.measures, same[0]!.measure)!;
        // A list of ids has no rate, so it never takes the place of a sample.
        const measureSize = (run: Run) =>
          read(run).rate?.effectiveSize ?? -1 / (1 + read(run).passed + read(run).failed);
        const counted = selectRuns(
          same.map(({ run }) => run),
          measureSize,
        );
        const { purpose } = counted[0]!.summary;
        return { ...poolMeasure(counted.map(read)), purpose, runs: counted, repeated: same.length - counted.length };
      },
    );
    const isCurrent = ({ purpose, series }: Selection) =>
      Number(purpose !== "monitoring" && currentSeries.includes(series));
    const findNewest = (one: Selection): Run => one.runs.toSorted(newestFirst)[0]!;
    return selections.sort(
      (a, b) =>
        Math.sign(rankEvidence(b)) - Math.sign(rankEvidence(a)) ||
        PURPOSES.indexOf(a.purpose) - PURPOSES.indexOf(b.purpose) ||
        rankEvidence(b) - rankEvidence(a) ||
        isCurrent(b) - isCurrent(a) ||
        newestFirst(findNewest(a), findNewest(b)),
    );
  });
}

/** As `listSeries`, for the measures that have outcomes, and with only the purpose that counts for each. */
export function selectSeries(runs: Run[], choice: Choice = {}): Selection[][] {
  const all = listSeries(runs, choice).filter(([first]) => rankEvidence(first!) > 0);
  const { named = [] } = choice;
  const rank = ([first]: Selection[]): number => PURPOSES.indexOf(first!.purpose);
  const counts = (own: Selection[]): boolean =>
    named === true ||
    named.includes(own[0]!.name) ||
    !all.some((other) => other[0]!.source === own[0]!.source && rank(other) < rank(own));
  return all.filter(counts).map((own) => own.filter((one) => one.purpose === own[0]!.purpose && rankEvidence(one) > 0));
}

/** For each measure, the series that counts. */
export const selectMeasures = (runs: Run[], choice?: Choice): Selection[] =>
  selectSeries(runs, choice).map(([first]) => first!);

/** A pick of a run that counts. */
export interface CountedPick {
  run: Run;
  /** Its place among the run's picks. */
  index: number;
  /** With the outcomes of the selections alone, which may come from several runs. */
  pick: Item;
}

/** Lists each pick of the selections once. Of two verdicts on it by one evaluator, that of the earlier selection counts. */
export function listCountedPicks(selections: Selection[]): CountedPick[] {
  const picks = new Map<string, CountedPick>();
  for (const { source, name, runs } of selections) {
    for (const run of runs) {
      for (const [index, own] of run.picks.entries()) {
        const identity = `${run.summary.purpose === "monitoring" ? run.holds[0] : ""} ${pickIdentity(own)}`;
        const counted = picks.get(identity) ?? { run, index, pick: { ...own, results: {}, checks: {} } };
        picks.set(identity, counted);
        const key = source === "check" ? "checks" : "results";
        const outcome = own[key]?.[name];
        if (outcome && !Object.hasOwn(counted.pick[key]!, name)) Object.assign(counted.pick[key]!, { [name]: outcome });
      }
    }
  }
  return [...picks.values()];
}
