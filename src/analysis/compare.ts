// Compares the success rates of two agents or versions. `readSides` reads their runs, and `compareSides` is pure.
import pLimit from "p-limit";
import { getCheckScores, getVersionCheckScores } from "../checks/scores.ts";
import type { Performance } from "../model/dimensions.ts";
import type { CheckScores, Rate, Summary } from "../model/results.ts";
import { pickIdentity } from "../results/items.ts";
import { hasRuns, type Period, readItems, readRuns, skipUnreadable, summaryWindow } from "../results/repository.ts";
import { abridgeItem } from "../results/rollups/examples.ts";
import { narrowSummaries } from "../results/slices/read.ts";
import type { Where } from "../results/where.ts";
import { correctForClustering, shrinkSample } from "../stats/clustering.ts";
import { type Difference, rateDifference } from "../stats/difference.ts";
import { measureDispersion } from "../stats/history.ts";
import { poolRates, unscoredShare } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { percent } from "../util/text.ts";
import { overlaps } from "../util/time.ts";

export interface Side {
  agent: string;
  /** Absent for every version. */
  version?: string | undefined;
}

const formatSide = ({ agent, version }: Side): string => (version === undefined ? agent : `${agent}:${version}`);

/** One evaluator's success rate in one run, for one side. */
interface RunRate {
  run: string;
  evaluator: string;
  series: string;
  from: number;
  to: number;
  finishedAt: number;
  rate: Rate;
  /** The share of the run's picks that got no score. */
  unscored: number;
}

interface SideData {
  rates: RunRate[];
  /** Whether any run saw this side's traffic, with or without a rate. */
  seen: boolean;
  adhoc: boolean;
  /** Every run that has a rate for this side, repeats included. */
  runs: Set<string>;
  /** Runs left out because they may hold the same traces as another. */
  repeated: number;
}

/**
 * When a whole agent is compared with one of its versions, that version is excluded so that no trace is on both sides.
 */
const findExcludedVersion = (side: Side, other: Side): string | undefined =>
  side.version === undefined && side.agent === other.agent ? other.version : undefined;

export function selectVersions(summary: Summary, side: Side, other: Side): (Summary | Summary["versions"][number])[] {
  if (side.version !== undefined) return summary.versions.filter(({ version }) => version === side.version);
  const leftOut = findExcludedVersion(side, other);
  return leftOut === undefined ? [summary] : summary.versions.filter(({ version }) => version !== leftOut);
}

function extractRates(summary: Summary, side: Side, other: Side): RunRate[] {
  const { run, window, finishedAt } = summary;
  const times = { from: Date.parse(window.from), to: Date.parse(window.to), finishedAt: Date.parse(finishedAt) };
  return Object.entries(summary.evaluators).flatMap(([evaluator, { series, passed, failed, errored, missing }]) => {
    const unscored = unscoredShare({ scored: passed + failed, unscored: errored + missing });
    if (unscored === 1) return [];
    return selectVersions(summary, side, other).flatMap((part) => {
      const rate = part.evaluators[evaluator]?.successRate;
      return rate && rate.effectiveSize > 0 ? [{ run, evaluator, series, ...times, rate, unscored }] : [];
    });
  });
}

/** A summary, and for an adhoc run the traces that it names. */
type ComparedRun = Summary & { traces?: string[] };

/**
 * Of runs that judged the same traces, only the most precise one counts. An adhoc window spans whatever its files hold,
 * so adhoc runs overlap only if they also share a trace.
 */
function dropOverlappingRuns(rates: RunRate[], summaries: ComparedRun[]): RunRate[] {
  const traces = new Map(summaries.map(({ run, traces }) => [run, traces && new Set(traces)]));
  const mayShareTraces = (a: RunRate, b: RunRate): boolean => {
    if (!overlaps(a, b)) return false;
    const [ofA, ofB] = [traces.get(a.run), traces.get(b.run)];
    return !ofA || !ofB || [...ofA].some((trace) => ofB.has(trace));
  };
  const runs = [...groupBy(rates, ({ run }) => run).values()].map((parts) => ({
    ...parts[0]!,
    parts,
    size: sumBy(parts, ({ rate }) => rate.effectiveSize),
  }));
  runs.sort((a, b) => a.from - b.from);
  const overlapping: (typeof runs)[] = [];
  let end = -Infinity;
  for (const run of runs) {
    if (run.from >= end) overlapping.push([]);
    overlapping.at(-1)!.push(run);
    end = Math.max(end, run.to);
  }
  return overlapping.flatMap((group) => {
    const kept: typeof runs = [];
    for (const run of group.sort(
      (a, b) => b.size - a.size || b.finishedAt - a.finishedAt || compareText(a.run, b.run),
    )) {
      if (!kept.some((other) => mayShareTraces(run, other))) kept.push(run);
    }
    return kept.flatMap(({ parts }) => parts);
  });
}

/** A check's pass rate takes the place of a success rate, and the traces that it errored on that of unscored picks. */
function extractCheckRates(summary: Summary, side: Side, other: Side): RunRate[] {
  const { run, window, finishedAt } = summary;
  const times = { from: Date.parse(window.from), to: Date.parse(window.to), finishedAt: Date.parse(finishedAt) };
  const parts: CheckScores[] = selectVersions(summary, side, other).map((part) =>
    "version" in part ? getVersionCheckScores(summary, part) : getCheckScores(summary),
  );
  return parts.flatMap((scores) =>
    Object.entries(scores).flatMap(([evaluator, { series, passed, failed, errored, passRate: rate }]) => {
      const unscored = unscoredShare({ scored: passed + failed, unscored: errored });
      return rate ? [{ run, evaluator, series, ...times, rate, unscored }] : [];
    }),
  );
}

const collectRuns = (rates: RunRate[]): Set<string> => new Set(rates.map(({ run }) => run));

/** Adhoc runs count only where the side has no others. */
export function collectRates(side: Side, other: Side, summaries: Summary[], extract = extractRates): SideData {
  const selectKind = (adhoc: boolean) =>
    summaries.filter(({ kind }) => (kind === "adhoc") === adhoc).flatMap((summary) => extract(summary, side, other));
  const scheduled = selectKind(false);
  const all = scheduled.length > 0 ? scheduled : selectKind(true);
  const bySeries = groupBy(all, ({ evaluator, series }) => JSON.stringify([evaluator, series]));
  const rates = [...bySeries.values()].flatMap((ofSeries) => dropOverlappingRuns(ofSeries, summaries));
  return {
    rates,
    seen: summaries.some((summary) => selectVersions(summary, side, other).length > 0),
    adhoc: scheduled.length === 0 && all.length > 0,
    runs: collectRuns(all),
    repeated: collectRuns(all).size - collectRuns(rates).size,
  };
}

/** Beyond this share of unscored picks, a verdict must hold however they would have been scored. */
export const NEGLIGIBLE_UNSCORED = 0.05;

export interface SideRates {
  successRate: Rate;
  runs: number;
  unscoredShare: number;
  /** The success rate as people's labels correct it, and how many they are. Only beside a `correctedDifference`. */
  correctedRate?: Rate;
  labelled?: number;
}

/** Tasks by how the second side did on them. An unpaired one has a score on one side only, or on neither. */
export interface Pairs {
  better: number;
  worse: number;
  same: number;
  unpaired: number;
}

export interface EvaluatorComparison {
  evaluator: string;
  series: string | null;
  a: SideRates | null;
  b: SideRates | null;
  /** `b` minus `a`. */
  difference: Difference | null;
  /** How `b` compares with `a`. */
  verdict: "better" | "worse" | "cannot tell yet";
  /** The same two from the corrected rates, where both sides have labels. */
  correctedDifference?: Difference;
  correctedVerdict?: EvaluatorComparison["verdict"];
  /** With `pairBy`, which also makes `difference` the mean over the tasks that both sides ran. */
  pairs?: Pairs;
  note?: string;
}

export interface SidePerformance extends Omit<Performance, "latencyMs"> {
  latencyMs?: { p50: number; p95: number };
}

export interface Comparison {
  format: 1;
  a: string;
  b: string;
  pairBy?: string;
  evaluators: EvaluatorComparison[];
  /** The same for the free checks, with the name as `evaluator` and the pass rate as `successRate`. */
  checks: EvaluatorComparison[];
  /** Each side's own latency, tokens and cost. */
  performance?: Record<"a" | "b", SidePerformance>;
  notes: string[];
}

function poolSide(rates: RunRate[]): SideRates | null {
  const all = poolRates(rates.map(({ rate }) => rate));
  if (!all) return null;
  const windows = rates.map(({ from, rate }) => ({ from, rate: rate.estimate, size: rate.effectiveSize }));
  const successRate = shrinkSample(all, measureDispersion(windows));
  const unscored = sumBy(rates, ({ rate, unscored }) => rate.traffic / (1 - unscored) - rate.traffic);
  return { successRate, runs: collectRuns(rates).size, unscoredShare: unscored / (unscored + successRate.traffic) };
}

/** How far the rate would move if every unscored pick had failed, or passed. */
function boundUnscored({ successRate, unscoredShare }: SideRates): { down: number; up: number } {
  const share = unscoredShare > NEGLIGIBLE_UNSCORED ? unscoredShare : 0;
  return { down: share * successRate.estimate, up: share * (1 - successRate.estimate) };
}

export function decideVerdict(
  a: SideRates,
  b: SideRates,
): Pick<EvaluatorComparison, "difference" | "verdict" | "note"> {
  const plain = rateDifference(a.successRate, b.successRate);
  const low = Math.max(-1, plain.low - boundUnscored(b).down - boundUnscored(a).up);
  const high = Math.min(1, plain.high + boundUnscored(b).up + boundUnscored(a).down);
  const unscored = Math.max(a.unscoredShare, b.unscoredShare);
  return {
    difference: { estimate: plain.estimate, low, high },
    verdict: low > 0 ? "better" : high < 0 ? "worse" : "cannot tell yet",
    ...(unscored > NEGLIGIBLE_UNSCORED && {
      note: `Poorly covered: ${percent(unscored)} of one side's picks got no score, and the interval is wider for it.`,
    }),
  };
}

/** A stray span can put a window's end in the future, so no run counts as newer than its finish. */
export const newestFirst = (rates: RunRate[]): RunRate[] =>
  rates.toSorted((x, y) => Math.min(y.to, y.finishedAt) - Math.min(x.to, x.finishedAt) || y.finishedAt - x.finishedAt);

function compareEvaluator(
  evaluator: string,
  allOfA: RunRate[],
  allOfB: RunRate[],
  preferred: string[],
): EvaluatorComparison {
  const fromA = allOfA.filter((runRate) => runRate.evaluator === evaluator);
  const fromB = allOfB.filter((runRate) => runRate.evaluator === evaluator);
  const seriesOfA = new Set(fromA.map(({ series }) => series));
  const chooseSeries = (rates: RunRate[]) =>
    (rates.find((runRate) => preferred.includes(runRate.series)) ?? newestFirst(rates)[0])?.series;
  const series = chooseSeries(fromB.filter((runRate) => seriesOfA.has(runRate.series)));
  const poolSeries = (rates: RunRate[]) => {
    const wanted = series ?? chooseSeries(rates);
    return poolSide(rates.filter((runRate) => runRate.series === wanted));
  };
  const [a, b] = [poolSeries(fromA), poolSeries(fromB)];
  if (series !== undefined && a && b) return { evaluator, series, a, b, ...decideVerdict(a, b) };
  const note =
    a && b
      ? "The sides share no series: the evaluator, its threshold, the judge model, the check's rule or the unit differs."
      : "Only one side has scores.";
  return { evaluator, series: null, a, b, difference: null, verdict: "cannot tell yet", note };
}

function compareEach(a: SideData, b: SideData, preferred: string[] = []): EvaluatorComparison[] {
  const names = new Set([...a.rates, ...b.rates].map(({ evaluator }) => evaluator));
  return [...names].sort(compareText).map((name) => compareEvaluator(name, a.rates, b.rates, preferred));
}

function listNotes(side: SideRuns, other: Side, { rates, adhoc, repeated }: SideData): string[] {
  const label = formatSide(side);
  return [
    findExcludedVersion(side, other) !== undefined && `${label} stands for every version but ${formatSide(other)}.`,
    adhoc && !side.suitesOnly && `${label} has no live or backfilled scores, so its adhoc runs were used.`,
    repeated > 0 && `${label}: left out ${repeated} of its runs, as they hold the same traces as another.`,
    rates.length === 0 &&
      `${label} has no success rate. That needs a judge, a randomShare above 0, and a mode in which Spotcheck samples.`,
  ].filter((note) => note !== false);
}

function requireSeen(side: SideRuns, { seen }: SideData, summaries: Summary[]): void {
  if (seen) return;
  const versions = new Set(summaries.flatMap((summary) => summary.versions.flatMap(({ version }) => version ?? [])));
  const known = versions.size > 0 ? ` Versions seen: ${[...versions].sort(compareText).join(", ")}.` : "";
  throw new UsageError(
    [`There are no stored results for ${formatSide(side)}.${known}`, ...(side.problems ?? [])].join("\n"),
  );
}

export interface SideRuns extends Side {
  summaries: ComparedRun[];
  /** What could not be read. */
  problems?: string[];
  /** Runs other than adhoc ones were left out, to pair the sides. */
  suitesOnly?: boolean;
  /** Among its adhoc runs these come before a newer series, which was only a trial. */
  preferredSeries?: string[];
}

/** Compares `b` with `a`, for each evaluator within the newest series that both have. */
export function compareSides(a: SideRuns, b: SideRuns): Comparison {
  if (a.agent === b.agent && a.version === b.version) throw new UsageError(`Both sides are ${formatSide(a)}.`);
  const fromA = collectRates(a, b, a.summaries);
  const fromB = collectRates(b, a, b.summaries);
  requireSeen(a, fromA, a.summaries);
  requireSeen(b, fromB, b.summaries);
  const preferred = [fromA.adhoc && a.preferredSeries, fromB.adhoc && b.preferredSeries].flatMap((one) => one || []);
  return {
    format: 1,
    a: formatSide(a),
    b: formatSide(b),
    evaluators: compareEach(fromA, fromB, preferred),
    checks: compareEach(
      collectRates(a, b, a.summaries, extractCheckRates),
      collectRates(b, a, b.summaries, extractCheckRates),
    ),
    notes: [
      ...listNotes(a, b, fromA),
      ...listNotes(b, a, fromB),
      ...new Set([a, b].flatMap((side) => side.problems ?? [])),
    ],
  };
}

/** The runs that a side's rate in this row came from, and the versions that count in them. */
export function listComparedRuns(side: SideRuns, other: Side, row: EvaluatorComparison, isCheck: boolean) {
  const { rates } = collectRates(side, other, side.summaries, isCheck ? extractCheckRates : extractRates);
  const used = collectRuns(
    rates.filter(({ evaluator, series }) => evaluator === row.evaluator && series === row.series),
  );
  const excluded = findExcludedVersion(side, other);
  return {
    runs: side.summaries.filter(({ run }) => used.has(run)),
    hasVersion: (version: string | undefined): boolean =>
      side.version === undefined ? excluded === undefined || version !== excluded : version === side.version,
  };
}

/** With more runs than this, their dispersion shows the effect of clustering, so their items need not be read. */
const MAX_RUNS_TO_CORRECT = 48;
const CONCURRENT_READS = 8;

/** Names and versions may both hold colons, so the longest name that has results is taken. */
async function parseSide(results: Store, text: string): Promise<Side> {
  for (let end = text.length; end > 0; end = text.lastIndexOf(":", end - 1)) {
    const agent = text.slice(0, end);
    if (!(await hasRuns(results, agent))) continue;
    return { agent, version: end < text.length ? text.slice(end + 1) : undefined };
  }
  throw new UsageError(`There are no stored results for ${text}. A side is an agent's name, or name:version.`);
}

/** Those of the settings' series beside which an adhoc run has tried another, over the same hours. */
function listPreferredSeries(adhoc: Summary[], currentSeries: string[]): string[] {
  const wasTried = (run: Summary, name: string, series: string) =>
    adhoc.some(
      (one) => (one.evaluators[name]?.series ?? series) !== series && overlaps(summaryWindow(one), summaryWindow(run)),
    );
  return adhoc.flatMap((run) =>
    Object.entries(run.evaluators).flatMap(([name, { series }]) =>
      currentSeries.includes(series) && wasTried(run, name, series) ? series : [],
    ),
  );
}

/** A run of `rejudge` is a trial, so it counts only for a run that had no judge. */
async function readAgentRuns(
  results: Store,
  agent: string,
  period: Period & { where?: Where },
  currentSeries: string[],
) {
  const problems: string[] = [];
  const all = await readRuns(results, agent, period, ({ message }) => problems.push(`Left out: ${message}`));
  const unjudged = new Set(all.filter(({ evaluators }) => Object.keys(evaluators).length === 0).map(({ run }) => run));
  const whole = all.filter(({ rejudgeOf }) => rejudgeOf === undefined || unjudged.has(rejudgeOf));
  const runs = await narrowSummaries(results, whole, period.where, problems);
  const adhoc = runs.filter(({ kind, funnel }) => kind === "adhoc" && funnel);
  return { problems, summaries: runs, preferredSeries: listPreferredSeries(adhoc, currentSeries) };
}

async function correctRuns(
  results: Store,
  side: Side,
  other: Side,
  stored: Required<Pick<SideRuns, "summaries" | "problems">>,
): Promise<SideRuns> {
  const { runs: used, rates } = collectRates(side, other, stored.summaries);
  const corrects = used.size <= MAX_RUNS_TO_CORRECT;
  const unread: string[] = [];
  const summaries = await pLimit(CONCURRENT_READS).map(stored.summaries, async (summary): Promise<ComparedRun> => {
    // A side without any rate may still be compared by the checks of its adhoc runs.
    const needsTraces = summary.kind === "adhoc" && (used.has(summary.run) || rates.length === 0);
    const needsCorrection = corrects && used.has(summary.run);
    const items =
      (needsTraces || needsCorrection) && (await skipUnreadable(readItems(results, summary, abridgeItem), unread));
    if (!items) return summary;
    const traces = [...items.map(pickIdentity), ...Object.values(summary.brokenExamples).flat()];
    return { ...(needsCorrection ? correctForClustering(summary, items) : summary), ...(needsTraces && { traces }) };
  });
  const problems = [...stored.problems, ...unread.map((message) => `Only its summary was used: ${message}`)];
  return { ...side, summaries, problems };
}

/** The stored runs of two sides, each written `agent` or `agent:version`. */
export async function readSides(
  results: Store,
  first: string,
  second: string,
  period: Period & { where?: Where; pairBy?: string },
  listCurrentSeries: (agent: string) => string[] = () => [],
): Promise<[SideRuns, SideRuns]> {
  const [a, b] = [await parseSide(results, first), await parseSide(results, second)];
  const fromA = await readAgentRuns(results, a.agent, period, listCurrentSeries(a.agent));
  const fromB = b.agent === a.agent ? fromA : await readAgentRuns(results, b.agent, period, listCurrentSeries(b.agent));
  const listSuites = ({ summaries }: typeof fromA) => summaries.filter(({ kind }) => kind === "adhoc");
  // The old version is usually in production too, and its live traffic has none of the suite's tasks.
  const suitesOnly =
    period.pairBy !== undefined &&
    collectRates(a, b, listSuites(fromA)).adhoc &&
    collectRates(b, a, listSuites(fromB)).adhoc;
  const read = async (side: Side, other: Side, stored: typeof fromA): Promise<SideRuns> => {
    const summaries = suitesOnly ? listSuites(stored) : stored.summaries;
    return { ...stored, ...(await correctRuns(results, side, other, { ...stored, summaries })), suitesOnly };
  };
  return [await read(a, b, fromA), await read(b, a, fromB)];
}
