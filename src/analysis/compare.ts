import pLimit from "p-limit";
import type { Rate, Summary } from "../model/results.ts";
import { hasRuns, type Period, readItems, readRuns } from "../results/repository.ts";
import { correctForClustering, shrinkSample } from "../stats/clustering.ts";
import { type Difference, rateDifference } from "../stats/difference.ts";
import { measureDispersion } from "../stats/history.ts";
import { poolRates, unscoredShare } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { percent } from "../util/text.ts";

export interface Side {
  agent: string;
  /** Absent for every version. */
  version?: string | undefined;
}

export const labelOf = ({ agent, version }: Side): string => (version === undefined ? agent : `${agent}:${version}`);

/** What one run says of one evaluator, for one side. */
export interface Finding {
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

export interface SideFindings {
  findings: Finding[];
  /** Whether any run saw this side's traffic, with or without a rate. */
  seen: boolean;
  adhoc: boolean;
  /** Every run that has a rate for this side, repeats included. */
  runs: Set<string>;
  /** Runs left out because they may hold the same traces as another. */
  repeated: number;
}

/** Every version of an agent, set against one of its versions, means the others: no trace is on both sides. */
export const versionLeftOut = (side: Side, other: Side): string | undefined =>
  side.version === undefined && side.agent === other.agent ? other.version : undefined;

function partsOf(summary: Summary, side: Side, other: Side): Pick<Summary["versions"][number], "evaluators">[] {
  if (side.version !== undefined) return summary.versions.filter(({ version }) => version === side.version);
  const leftOut = versionLeftOut(side, other);
  return leftOut === undefined ? [summary] : summary.versions.filter(({ version }) => version !== leftOut);
}

function findingsOf(summary: Summary, side: Side, other: Side): Finding[] {
  const { run, window, finishedAt } = summary;
  const times = { from: Date.parse(window.from), to: Date.parse(window.to), finishedAt: Date.parse(finishedAt) };
  return Object.entries(summary.evaluators).flatMap(([evaluator, { series, passed, failed, errored, missing }]) => {
    const unscored = unscoredShare({ scored: passed + failed, unscored: errored + missing });
    if (unscored === 1) return [];
    return partsOf(summary, side, other).flatMap((part) => {
      const rate = part.evaluators[evaluator]?.successRate;
      return rate && rate.effectiveSize > 0 ? [{ run, evaluator, series, ...times, rate, unscored }] : [];
    });
  });
}

/** Runs over the same hours may have judged the same traces, so of those only the most precise one counts. */
function withoutRepeats(findings: Finding[]): Finding[] {
  const runs = [...groupBy(findings, ({ run }) => run).values()].map((parts) => ({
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
      if (kept.every(({ from, to }) => run.to <= from || to <= run.from)) kept.push(run);
    }
    return kept.flatMap(({ parts }) => parts);
  });
}

export const runsIn = (findings: Finding[]): Set<string> => new Set(findings.map(({ run }) => run));

/** Adhoc runs count only where the side has no others. */
export function findingsFor(side: Side, other: Side, summaries: Summary[]): SideFindings {
  const ofKind = (adhoc: boolean) =>
    summaries.filter(({ kind }) => (kind === "adhoc") === adhoc).flatMap((summary) => findingsOf(summary, side, other));
  const scheduled = ofKind(false);
  const all = scheduled.length > 0 ? scheduled : ofKind(true);
  const bySeries = groupBy(all, ({ evaluator, series }) => JSON.stringify([evaluator, series]));
  const findings = [...bySeries.values()].flatMap(withoutRepeats);
  return {
    findings,
    seen: summaries.some((summary) => partsOf(summary, side, other).length > 0),
    adhoc: scheduled.length === 0 && all.length > 0,
    runs: runsIn(all),
    repeated: runsIn(all).size - runsIn(findings).size,
  };
}

/** Beyond this share of unscored picks, a verdict must hold however they would have been scored. */
const NEGLIGIBLE_UNSCORED = 0.05;

export interface SideRates {
  successRate: Rate;
  runs: number;
  unscoredShare: number;
}

export interface EvaluatorComparison {
  evaluator: string;
  series: string | null;
  a: SideRates | null;
  b: SideRates | null;
  /** `b` minus `a`. */
  difference: Difference | null;
  /** Of `b`, against `a`. */
  verdict: "better" | "worse" | "cannot tell yet";
  note?: string;
}

export interface Comparison {
  format: 1;
  a: string;
  b: string;
  evaluators: EvaluatorComparison[];
  notes: string[];
}

function measured(findings: Finding[]): SideRates | null {
  const all = poolRates(findings.map(({ rate }) => rate));
  if (!all) return null;
  const windows = findings.map(({ from, rate }) => ({ from, rate: rate.estimate, size: rate.effectiveSize }));
  const successRate = shrinkSample(all, measureDispersion(windows));
  const unscored = sumBy(findings, ({ rate, unscored }) => rate.traffic / (1 - unscored) - rate.traffic);
  return { successRate, runs: runsIn(findings).size, unscoredShare: unscored / (unscored + successRate.traffic) };
}

/** How far the rate would move if every unscored pick had failed, or passed. */
function leewayOf({ successRate, unscoredShare }: SideRates): { down: number; up: number } {
  const share = unscoredShare > NEGLIGIBLE_UNSCORED ? unscoredShare : 0;
  return { down: share * successRate.estimate, up: share * (1 - successRate.estimate) };
}

function judged(a: SideRates, b: SideRates): Pick<EvaluatorComparison, "difference" | "verdict" | "note"> {
  const plain = rateDifference(a.successRate, b.successRate);
  const low = Math.max(-1, plain.low - leewayOf(b).down - leewayOf(a).up);
  const high = Math.min(1, plain.high + leewayOf(b).up + leewayOf(a).down);
  const unscored = Math.max(a.unscoredShare, b.unscoredShare);
  return {
    difference: { estimate: plain.estimate, low, high },
    verdict: low > 0 ? "better" : high < 0 ? "worse" : "cannot tell yet",
    ...(unscored > NEGLIGIBLE_UNSCORED && {
      note: `Poorly covered: ${percent(unscored)} of one side's picks got no score, and the interval is wider for it.`,
    }),
  };
}

const newestFirst = (findings: Finding[]): Finding[] =>
  findings.toSorted((x, y) => y.to - x.to || y.finishedAt - x.finishedAt);

function compareEvaluator(evaluator: string, allOfA: Finding[], allOfB: Finding[]): EvaluatorComparison {
  const ofA = allOfA.filter((finding) => finding.evaluator === evaluator);
  const ofB = allOfB.filter((finding) => finding.evaluator === evaluator);
  const seriesOfA = new Set(ofA.map(({ series }) => series));
  const series = newestFirst(ofB).find((finding) => seriesOfA.has(finding.series))?.series;
  const within = (findings: Finding[]) => {
    const wanted = series ?? newestFirst(findings)[0]?.series;
    return measured(findings.filter((finding) => finding.series === wanted));
  };
  const [a, b] = [within(ofA), within(ofB)];
  if (series !== undefined && a && b) return { evaluator, series, a, b, ...judged(a, b) };
  const note =
    a && b
      ? "The sides share no series: the evaluator, its threshold or the judge model differs."
      : "Only one side has scores.";
  return { evaluator, series: null, a, b, difference: null, verdict: "cannot tell yet", note };
}

function notesOn(side: Side, other: Side, { findings, adhoc, repeated }: SideFindings): string[] {
  const label = labelOf(side);
  return [
    versionLeftOut(side, other) !== undefined && `${label} stands for every version but ${labelOf(other)}.`,
    adhoc && `${label} has no live or backfilled scores, so its adhoc runs were used.`,
    repeated > 0 && `${label}: left out ${repeated} of its runs, as they overlap another and may hold the same traces.`,
    findings.length === 0 &&
      `${label} has no success rate. That needs a judge, a randomShare above 0, and a mode in which Spotcheck samples.`,
  ].filter((note) => note !== false);
}

function requireSeen(side: Side, { seen }: SideFindings, summaries: Summary[]): void {
  if (seen) return;
  const versions = new Set(summaries.flatMap((summary) => summary.versions.flatMap(({ version }) => version ?? [])));
  const known = versions.size > 0 ? ` Versions seen: ${[...versions].sort(compareText).join(", ")}.` : "";
  throw new UsageError(`There are no stored results for ${labelOf(side)}.${known}`);
}

export interface SideRuns extends Side {
  summaries: Summary[];
}

/** Sets `b` against `a`, for each evaluator within the newest series that both have. */
export function compareSides(a: SideRuns, b: SideRuns): Comparison {
  if (a.agent === b.agent && a.version === b.version) throw new UsageError(`Both sides are ${labelOf(a)}.`);
  const ofA = findingsFor(a, b, a.summaries);
  const ofB = findingsFor(b, a, b.summaries);
  requireSeen(a, ofA, a.summaries);
  requireSeen(b, ofB, b.summaries);
  const names = new Set([...ofA.findings, ...ofB.findings].map(({ evaluator }) => evaluator));
  return {
    format: 1,
    a: labelOf(a),
    b: labelOf(b),
    evaluators: [...names].sort(compareText).map((name) => compareEvaluator(name, ofA.findings, ofB.findings)),
    notes: [...notesOn(a, b, ofA), ...notesOn(b, a, ofB)],
  };
}

/** More runs than this show by their scatter how turns hang together, so their items need not be read. */
const FEW_RUNS = 48;
const RUNS_AT_ONCE = 8;

/** Names and versions may both hold colons, so the longest name that has results is taken. */
async function sideOf(results: Store, text: string): Promise<Side> {
  for (let end = text.length; end > 0; end = text.lastIndexOf(":", end - 1)) {
    const agent = text.slice(0, end);
    if (!(await hasRuns(results, agent))) continue;
    return { agent, version: end < text.length ? text.slice(end + 1) : undefined };
  }
  throw new UsageError(`There are no stored results for ${text}. A side is an agent's name, or name:version.`);
}

async function runsOf(results: Store, side: Side, other: Side, summaries: Summary[]): Promise<SideRuns> {
  const used = findingsFor(side, other, summaries).runs;
  if (used.size > FEW_RUNS) return { ...side, summaries };
  const allowed = await pLimit(RUNS_AT_ONCE).map(summaries, async (summary) =>
    used.has(summary.run) ? correctForClustering(summary, await readItems(results, summary)) : summary,
  );
  return { ...side, summaries: allowed };
}

/** The stored runs of two sides, each written `agent` or `agent:version`. */
export async function readSides(
  results: Store,
  first: string,
  second: string,
  period: Period,
): Promise<[SideRuns, SideRuns]> {
  const [a, b] = [await sideOf(results, first), await sideOf(results, second)];
  const ofA = await readRuns(results, a.agent, period);
  const ofB = b.agent === a.agent ? ofA : await readRuns(results, b.agent, period);
  return [await runsOf(results, a, b, ofA), await runsOf(results, b, a, ofB)];
}
