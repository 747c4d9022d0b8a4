// Compares the rates of two agents, versions or periods. `readSides` reads their runs, and `compareSides` is pure.
import type { Performance } from "../model/dimensions.ts";
import type { Rate } from "../model/results.ts";
import { findMeasure, measureKey, type Source } from "../results/measure.ts";
import {
  checkWhere,
  listSliceNotes,
  newestFirst,
  type Reading,
  readResults,
  type Selection,
  selectRuns,
  selectSeries,
} from "../results/query.ts";
import { hasRuns, type Period } from "../results/repository.ts";
import { narrowToVersions, type Run } from "../results/run.ts";
import { describeWhere } from "../results/where.ts";
import { shrinkSample } from "../stats/clustering.ts";
import { type Difference, rateDifference } from "../stats/difference.ts";
import { measureDispersion } from "../stats/history.ts";
import { poolPerformance } from "../stats/performance.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { percent } from "../util/text.ts";
import { overlaps, type Window } from "../util/time.ts";

/** Beyond this share of unscored traffic, a verdict must hold however that would have been scored. */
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

export interface Side {
  agent: string;
  /** As the user wrote it. */
  label: string;
  /** Narrows a run to the side's versions. */
  narrow: (run: Run) => Run;
  runs: Run[];
  /** Each measure's series, in the order in which they count. */
  series: Selection[][];
  notes: string[];
}

export const describeVerdict = ({ low, high }: Difference): EvaluatorComparison["verdict"] =>
  low > 0 ? "better" : high < 0 ? "worse" : "cannot tell yet";

/** Windows that vary more than their sizes explain, as when failures come in bunches, widen the interval. */
function toSideRates(selection: Selection | undefined): SideRates | null {
  if (!selection?.rate) return null;
  const windows = selection.runs.flatMap(({ measures }) => {
    const { from, rate } = findMeasure(measures, selection)!;
    return rate?.effectiveSize ? { from, rate: rate.estimate, size: rate.effectiveSize } : [];
  });
  const successRate = shrinkSample(selection.rate, measureDispersion(windows));
  const unscoredShare = Math.max(selection.unscoredShare, successRate.unjudged?.share ?? 0);
  return { successRate, runs: windows.length, unscoredShare };
}

/** How far the rate would move if all of its unscored traffic had failed, or passed. */
function boundUnscored({ successRate, unscoredShare }: SideRates): { down: number; up: number } {
  const share = unscoredShare > NEGLIGIBLE_UNSCORED ? unscoredShare : (successRate.unjudged?.share ?? 0);
  return { down: share * successRate.estimate, up: share * (1 - successRate.estimate) };
}

export function decideVerdict(
  a: SideRates,
  b: SideRates,
): Pick<EvaluatorComparison, "difference" | "verdict" | "note"> {
  const plain = rateDifference(a.successRate, b.successRate);
  const low = Math.max(-1, plain.low - boundUnscored(b).down - boundUnscored(a).up);
  const high = Math.min(1, plain.high + boundUnscored(b).up + boundUnscored(a).down);
  const difference = { estimate: plain.estimate, low, high };
  const unscored = Math.max(a.unscoredShare, b.unscoredShare);
  const note = `Poorly covered: ${percent(unscored)} of one side's traffic got no score, and the interval is wider for it.`;
  return { difference, verdict: describeVerdict(difference), ...(unscored > NEGLIGIBLE_UNSCORED && { note }) };
}

/** A row of a comparison, with the series that it compares if both sides have one in common. */
export interface Row {
  source: Source;
  result: EvaluatorComparison;
  shared?: [Selection, Selection];
}

function compareMeasure(ofA: Selection[] = [], ofB: Selection[] = []): Row {
  const { source, name: evaluator } = ofA[0] ?? ofB[0]!;
  const second = ofB.find(({ series }) => ofA.some((one) => one.series === series));
  const first = ofA.find(({ series }) => series === second?.series);
  const [a, b] = [toSideRates(first ?? ofA[0]), toSideRates(second ?? ofB[0])];
  if (first && second && a && b) {
    return {
      source,
      shared: [first, second],
      result: { evaluator, series: first.series, a, b, ...decideVerdict(a, b) },
    };
  }
  const note =
    a && b
      ? "The sides share no series: the evaluator, its threshold, the judge model, the check's rule or the unit differs."
      : "Only one side has scores.";
  return { source, result: { evaluator, series: null, a, b, difference: null, verdict: "cannot tell yet", note } };
}

/** Compares `b` with `a` on each measure, in the first series of `b` that `a` has too. */
export function compareSides(a: Side, b: Side): Row[] {
  const [ofA, ofB] = [a, b].map(({ series }) => new Map(series.map((own) => [measureKey(own[0]!), own])));
  const keys = [...new Set([...ofA!.keys(), ...ofB!.keys()])].sort(compareText);
  return keys.map((key) => compareMeasure(ofA!.get(key), ofB!.get(key)));
}

/** A conversation takes longer and costs more than a turn, so figures of two units are neither pooled nor compared. */
function comparePerformance(...sides: Side[]): Comparison["performance"] {
  const [ofA, ofB] = sides.map(({ runs }) => {
    const measured = runs.filter(({ parts }) => parts.some(({ latencyMs, usage }) => latencyMs ?? usage));
    const counted = selectRuns(measured, ({ summary: { funnel } }) => funnel!.found - funnel!.thinned);
    return groupBy(counted.toSorted(newestFirst), ({ summary }) => summary.unit ?? "turn");
  }) as [Map<string, Run[]>, Map<string, Run[]>];
  const units = [...ofB.keys(), ...ofA.keys()];
  const shared = units.find((unit) => ofA.has(unit) && ofB.has(unit));
  if (shared === undefined && ofA.size > 0 && ofB.size > 0) return undefined;
  const pool = (runs: Run[] = []): SidePerformance => {
    const { latencyMs, ...rest } = poolPerformance(runs.flatMap(({ parts }) => parts));
    return { ...(latencyMs && { latencyMs: { p50: latencyMs.p50, p95: latencyMs.p95 } }), ...rest };
  };
  return { a: pool(ofA.get(shared ?? units[0]!)), b: pool(ofB.get(shared ?? units[0]!)) };
}

export function buildComparison(a: Side, b: Side, rows: Row[], notes: string[] = []): Comparison {
  const list = (wanted: Source) => rows.flatMap(({ source, result }) => (source === wanted ? result : []));
  return {
    format: 1,
    a: a.label,
    b: b.label,
    evaluators: list("evaluator"),
    checks: list("check"),
    notes: [...new Set([...a.notes, ...b.notes, ...notes])],
    performance: comparePerformance(a, b),
  };
}

/** A side as the user wrote it, with its period read. */
export interface SideText extends Period {
  /** `agent` or `agent:version`. */
  name: string;
  /** `@FROM..TO`, or empty. */
  suffix: string;
}

interface SideName extends Partial<Omit<SideText, "name">> {
  agent: string;
  /** Absent for every version. */
  version?: string | undefined;
}

const formatSide = ({ agent, version, suffix = "" }: SideName): string =>
  (version === undefined ? agent : `${agent}:${version}`) + suffix;

const toWindow = ({ from = -Infinity, to = Infinity }: Period): Window => ({ from, to });
const mayShareTraces = (a: SideName, b: SideName): boolean => a.agent === b.agent && overlaps(toWindow(a), toWindow(b));

/** A whole agent that is compared with one of its versions stands for the others, so that no trace is on both sides. */
export function toSide(side: SideName, other: SideName, all: Run[], currentSeries?: string[]): Side {
  const label = formatSide(side);
  const excluded = side.version === undefined && mayShareTraces(side, other) ? other.version : undefined;
  const isWhole = (side.version ?? excluded) === undefined;
  const narrow = (run: Run): Run =>
    isWhole ? run : narrowToVersions(run, (one) => (excluded === undefined ? one === side.version : one !== excluded));
  const runs = all.map(narrow).filter(({ parts }) => isWhole || parts.length > 0);
  const series = selectSeries(runs, { currentSeries })
    .map((own) => own.filter(({ rate }) => rate))
    .filter((own) => own.length > 0);
  const judged = series.flatMap(([first]) => (first!.source === "evaluator" ? first! : []));
  const repeated = Math.max(0, ...judged.map((one) => one.repeated));
  const notes = [
    excluded !== undefined && `${label} stands for every version but ${formatSide(other)}.`,
    judged.some(({ purpose }) => purpose !== "monitoring") &&
      all.some(({ summary }) => summary.purpose === "monitoring") &&
      `${label} has no live or backfilled scores, so its adhoc runs were used.`,
    repeated > 0 && `${label}: left out ${repeated} of its runs, as they hold the same traces as another.`,
    judged.length === 0 &&
      `${label} has no success rate. That needs a judge, a randomShare above 0, and a mode in which Spotcheck samples.`,
  ].filter((note) => note !== false);
  return { agent: side.agent, label, narrow, runs, series, notes };
}

/** Names and versions may both hold colons, so the longest name that has results is taken. */
async function parseSide(results: Store, { name: text, ...period }: SideText): Promise<SideName> {
  for (let end = text.length; end > 0; end = text.lastIndexOf(":", end - 1)) {
    const agent = text.slice(0, end);
    if (await hasRuns(results, agent))
      return { ...period, agent, version: end < text.length ? text.slice(end + 1) : undefined };
  }
  throw new UsageError(
    `There are no stored results for ${text}. A side is an agent's name or name:version, with @FROM..TO for a period.`,
  );
}

/** The stored runs of two sides. */
export async function readSides(
  results: Store,
  texts: [SideText, SideText],
  { paired, ...query }: Reading & { paired?: boolean },
  listCurrentSeries: (agent: string) => string[],
): Promise<Side[]> {
  const [a, b] = [await parseSide(results, texts[0]), await parseSide(results, texts[1])];
  const names = [a, b];
  if (formatSide(a) === formatSide(b)) throw new UsageError(`Both sides are ${formatSide(a)}.`);
  if (a.version === b.version && mayShareTraces(a, b)) {
    throw new UsageError(`${formatSide(a)} and ${formatSide(b)} overlap. End one period where the other starts.`);
  }
  const read = ({ agent, from, to }: SideName) => readResults(results, { ...query, agent, from, to });
  const stored = [await read(a)];
  stored.push(a.agent === b.agent && a.suffix === b.suffix ? stored[0]! : await read(b));
  const build = (keep: (run: Run) => boolean) =>
    names.map((name, i) => toSide(name, names[1 - i]!, stored[i]!.runs.filter(keep), listCurrentSeries(name.agent)));

  // The old version is usually in production too, and its live traffic has none of the suite's tasks.
  const suites = paired ? build(({ summary }) => summary.purpose !== "monitoring") : [];
  const bothRanSuites = paired && suites.every(({ series }) => series.some(([one]) => one!.source === "evaluator"));
  return (bothRanSuites ? suites : build(() => true)).map((side, i) => {
    const { runs, problems } = stored[i]!;
    checkWhere(query.where, runs);
    const leftOut = problems.map((problem) => `Left out: ${problem}`);
    if (side.runs.length === 0) {
      const versions = new Set(runs.flatMap(({ parts }) => parts.flatMap(({ version }) => version ?? [])));
      const known = versions.size > 0 ? ` Versions seen: ${[...versions].sort(compareText).join(", ")}.` : "";
      throw new UsageError([`There are no stored results for ${side.label}.${known}`, ...leftOut].join("\n"));
    }
    const slice = query.where ? [`Only traffic with ${describeWhere(query.where)} counts.`] : [];
    return { ...side, notes: [...side.notes, ...slice, ...leftOut, ...listSliceNotes(runs)] };
  });
}
