// Finds the slices that fail more often than the rest of the traffic, beyond what chance explains. docs/slices.md gives
// the method.
import { getCheckScores } from "../../checks/scores.ts";
import { NO_VALUE, OTHER_VALUES } from "../../model/dimensions.ts";
import type { Item, Rate, SliceFinding, SliceTraffic, Summary } from "../../model/results.ts";
import { logLikelihoodRatio, smoothRate } from "../../stats/history.ts";
import { isScored, rateWithInterval, type Sample } from "../../stats/rate.ts";
import { compareText, groupBy, sumBy } from "../../util/collections.ts";
import { getOwn, listDimensions, type Run } from "./narrow.ts";
import { listShares } from "./score.ts";

/** The most that the chance of naming any slice may be, where none differs. */
const ALPHA = 0.05;
/** A check sees so much traffic that it can prove a gap which matters to nobody. */
const MIN_GAP = 0.01;

/** One series of an evaluator or of a check. */
export interface Metric {
  name: string;
  series: string;
  isCheck: boolean;
}

export const hasMetric = (summary: Summary, { name, series, isCheck }: Metric): boolean =>
  getOwn<{ series: string }>(isCheck ? getCheckScores(summary) : summary.evaluators, name)?.series === series;

/** Weighted observations. `squares` sums their squared weights, which gives their effective number. */
interface Sums {
  weight: number;
  passed: number;
  squares: number;
}

function addSums(sums: Sums, weight: number, rate: number, size = 1): void {
  if (weight <= 0) return;
  sums.weight += weight;
  sums.passed += weight * rate;
  sums.squares += weight ** 2 / size;
}

const toSample = ({ weight, passed, squares }: Sums): Sample | undefined =>
  weight > 1e-6 ? { rate: Math.min(1, Math.max(0, passed / weight)), size: weight ** 2 / squares } : undefined;

/** What is known of some traffic. */
interface Tally {
  /** The verdicts, or the outcomes of a check. */
  scored: Sums;
  /** The traffic that is judgeable (`passed`) or that the agent broke, where it was counted over the whole pool. */
  intact: Sums;
  /** The weight of the picks that the evaluator does not apply to. */
  skipped: number;
  /** The weight of the picks that were drawn at random. */
  drawn: number;
  traffic: number;
  /** In a tool's slice: the share of a check's failures that were other tools' alone. */
  failures: { all: number; ofOtherTools: number };
  picks: { conversation: unknown; weight: number; passed: number }[];
}

const createTally = (): Tally => ({
  scored: { weight: 0, passed: 0, squares: 0 },
  intact: { weight: 0, passed: 0, squares: 0 },
  skipped: 0,
  drawn: 0,
  traffic: 0,
  failures: { all: 0, ofOtherTools: 0 },
  picks: [],
});

function addPick(tally: Tally, item: Item, share: number, { name, isCheck }: Metric): void {
  const weight = (item.weight ?? 0) * share;
  const outcome = isCheck ? item.checks?.[name] : item.results?.[name]?.outcome;
  if (outcome === "skipped") tally.skipped += weight;
  if (!isScored(outcome) || weight === 0) return;
  const passed = Number(outcome === "passed");
  addSums(tally.scored, weight, passed);
  if (item.pickedAs === "random" && !item.certain) tally.drawn += weight;
  tally.picks.push({ conversation: item.conversationId ?? item, weight, passed });
}

function addTraffic(tally: Tally, part: Summary["versions"][number] | SliceTraffic): void {
  const { traffic, brokenTraffic, faultTraffic, interactions = traffic } = part;
  const weight = traffic - brokenTraffic + faultTraffic;
  tally.traffic += weight;
  addSums(tally.intact, weight, 1 - faultTraffic / weight, (interactions * weight) / traffic);
}

function addCheckRate(tally: Tally, rate: Rate | null | undefined): void {
  if (!rate) return;
  tally.traffic += rate.traffic;
  addSums(tally.scored, rate.traffic, rate.estimate, rate.effectiveSize);
}

function tallyDimension(runs: Run[], metric: Metric, dimension: string) {
  const whole = createTally();
  const byValue = new Map<string, Tally>();
  const get = (value: string): Tally => byValue.get(value) ?? byValue.set(value, createTally()).get(value)!;
  for (const { summary, items } of runs) {
    const slices = getOwn(summary.dimensions, dimension);
    // A run from before a dimension was set says nothing about it.
    if (!slices && dimension !== "version" && !items.some((item) => getOwn(item.dimensions, dimension))) continue;
    if (metric.isCheck && slices) {
      addCheckRate(whole, getCheckScores(summary)[metric.name]?.passRate);
      for (const [value, { checks }] of Object.entries(slices)) {
        const { passRate, failed = 0, failedInOtherTools = 0 } = getOwn(checks, metric.name) ?? {};
        addCheckRate(get(value), passRate);
        get(value).failures.all += failed;
        get(value).failures.ofOtherTools += failedInOtherTools;
      }
      continue;
    }
    if (!metric.isCheck) for (const part of summary.versions) addTraffic(whole, part);
    for (const [value, slice] of Object.entries(slices ?? {})) addTraffic(get(value), slice);
    for (const item of items) {
      addPick(whole, item, 1, metric);
      if (metric.isCheck) whole.traffic += item.weight ?? 0;
      for (const [value, share] of listShares(item, dimension)) {
        addPick(get(value), item, share, metric);
        if (!getOwn(slices, value)) get(value).traffic += (item.weight ?? 0) * share;
      }
    }
  }
  return { whole, byValue };
}

/** The rest is taken to be as precise, for its weight, as the whole. */
function subtract(whole: Tally, part: Tally): Tally {
  const subtractSums = (all: Sums, some: Sums): Sums => {
    const weight = all.weight - some.weight > all.weight * 1e-4 ? all.weight - some.weight : 0;
    return { weight, passed: all.passed - some.passed, squares: (all.squares * weight) / all.weight };
  };
  return {
    scored: subtractSums(whole.scored, part.scored),
    intact: subtractSums(whole.intact, part.intact),
    skipped: Math.max(0, whole.skipped - part.skipped),
    drawn: whole.drawn - part.drawn,
    traffic: Math.max(0, whole.traffic - part.traffic),
    failures: whole.failures,
    picks: whole.picks,
  };
}

/** How many times the variance grows because the turns of a conversation fail together, if the rate is `rate`. */
function measureDesignEffect({ picks }: Tally, rate: number): number {
  const residual = ({ weight, passed }: Tally["picks"][number]) => weight * (passed - rate);
  const conversations = groupBy(picks, ({ conversation }) => conversation).values();
  const clustered = sumBy(conversations, (turns) => sumBy(turns, residual) ** 2);
  return Math.max(1, clustered / sumBy(picks, (pick) => residual(pick) ** 2) || 1);
}

/** One side of a comparison: the pass rate of its verdicts, and the share of it that the agent did not break. */
interface Side {
  scored: Sample | undefined;
  intact: Sample | undefined;
  tally: Tally;
}

function toSide(tally: Tally, whole: Tally, designEffect: number): Side {
  const scored = toSample(tally.scored);
  // Diverse picks are the odd ones and stand only for themselves, so alone they must be most of the slice.
  const isMostlyPicked = tally.intact.weight > 0 && tally.scored.weight + tally.skipped >= tally.intact.passed / 2;
  const isFair = tally.drawn > 1e-6 || whole.drawn === 0 || tally.picks.length === 0 || isMostlyPicked;
  return {
    scored: scored && isFair ? { rate: scored.rate, size: Math.max(1, scored.size / designEffect) } : undefined,
    intact: toSample(tally.intact),
    tally,
  };
}

/** The log-likelihood ratio of two rates against one. By Chernoff's bound, chance takes it past `t` once in e^t. */
function measureEvidence(inside: Sample | undefined, outside: Sample | undefined): number {
  if (!inside || !outside || inside.rate >= outside.rate) return 0;
  const common = (inside.rate * inside.size + outside.rate * outside.size) / (inside.size + outside.size);
  return sumBy([inside, outside], ({ rate, size }) => size * logLikelihoodRatio(rate, rate, common));
}

/** The success rate of a side. Where it has no verdicts, or no count of crashes, it is taken to be like the whole. */
function toRate({ scored, intact, tally }: Side, whole: Tally): Rate | undefined {
  if ((!scored && !intact) || tally.traffic <= 0) return undefined;
  const verdicts = scored ?? { rate: toSample(whole.scored)?.rate ?? 1, size: 1 };
  const { rate: unbroken, size } = intact ?? toSample(whole.intact) ?? { rate: 1, size: 1 };
  const { scored: sums, skipped } = tally.scored.weight + tally.skipped > 0 ? tally : whole;
  const judged = unbroken * (sums.weight / (sums.weight + skipped) || 0);
  const counted = judged + 1 - unbroken;
  if (counted <= 0) return undefined;
  const share = judged / counted;
  if (share >= 1) return rateWithInterval(verdicts.rate, verdicts.size, tally.traffic * counted);
  // The variance of a product, with both rates kept off 0 and 1.
  const [p, q] = [smoothRate(verdicts), smoothRate({ rate: share, size: size * counted })];
  const variance = (q ** 2 * p * (1 - p)) / verdicts.size + (p ** 2 * q * (1 - q)) / (size * counted);
  return rateWithInterval(verdicts.rate * share, (p * q * (1 - p * q)) / variance, tally.traffic * counted);
}

function toSides(tally: Tally, whole: Tally, wholeEffect: number): [Side, Side] {
  const ownEffect = measureDesignEffect(tally, toSample(tally.scored)?.rate ?? 0);
  const allAlike = tally.picks.every(({ passed }) => passed === tally.picks[0]!.passed);
  // Where every turn had one outcome, nothing shows that they are independent.
  const effect = allAlike ? measureDesignEffect(tally, 0.5) : ownEffect;
  return [toSide(tally, whole, effect), toSide(subtract(whole, tally), whole, wholeEffect)];
}

const measureWholeEffect = (whole: Tally): number => measureDesignEffect(whole, toSample(whole.scored)?.rate ?? 0);

/** The rates inside and outside one slice. Either is undefined where nothing is known of it. */
export function measureSlice(runs: Run[], metric: Metric, dimension: string, value: string) {
  const { whole, byValue } = tallyDimension(runs, metric, dimension);
  const sides = toSides(byValue.get(value) ?? createTally(), whole, measureWholeEffect(whole));
  const [inside, outside] = sides.map((side) => toRate(side, whole));
  return { inside, outside };
}

const countFailures = ({ estimate, traffic }: Rate): number => (1 - estimate) * traffic;

/** The slice's failures beyond those at the overall rate. Of two slices with the same failures, the smaller has more. */
const countExcess = ({ inside, outside }: SliceFinding): number =>
  ((outside.estimate - inside.estimate) * inside.traffic * outside.traffic) / (inside.traffic + outside.traffic);

/** Returns the worst first. Each metric has its own runs, which must all be of its series. */
export function findSlices(metrics: { metric: Metric; runs: Run[] }[]): SliceFinding[] {
  const families = metrics
    .flatMap(({ metric, runs }) =>
      listDimensions(runs.map(({ summary }) => summary)).map((dimension) => ({
        metric,
        dimension,
        ...tallyDimension(runs, metric, dimension),
      })),
    )
    .filter(({ whole, byValue }) => byValue.size > 1 && whole.scored.weight + whole.intact.weight > 0);

  const findings = families.flatMap(({ metric, dimension, whole, byValue }) => {
    // Bonferroni's correction. An evaluator's slice is tested twice: by its verdicts, and by its crashes.
    const threshold = Math.log((families.length * byValue.size * (metric.isCheck ? 1 : 2)) / ALPHA);
    const wholeEffect = measureWholeEffect(whole);
    return [...byValue].flatMap(([value, tally]): SliceFinding[] => {
      // A crash often keeps a value from being recorded, so the lack of one is a symptom and no cause.
      if (value === OTHER_VALUES || value === NO_VALUE) return [];
      // A tool that is merely called beside the failing one is no cause either.
      if (tally.failures.ofOtherTools > 0.8 * tally.failures.all) return [];
      const [own, rest] = toSides(tally, whole, wholeEffect);
      const evidence = Math.max(measureEvidence(own.scored, rest.scored), measureEvidence(own.intact, rest.intact));
      if (evidence < threshold) return [];
      const [inside, outside] = [toRate(own, whole), toRate(rest, whole)];
      if (!inside || !outside || outside.estimate - inside.estimate < MIN_GAP) return [];
      const shareOfFailures = countFailures(inside) / (countFailures(inside) + countFailures(outside));
      const check = metric.isCheck && { check: true };
      return [{ evaluator: metric.name, ...check, dimension, value, inside, outside, shareOfFailures }];
    });
  });
  // A version and a model that cover the same traffic tie, and the version is the one to act on.
  const rank = (finding: SliceFinding) => Number(countExcess(finding).toPrecision(4));
  const isVersion = ({ dimension }: SliceFinding) => Number(dimension === "version");
  return findings.sort((a, b) => rank(b) - rank(a) || isVersion(b) - isVersion(a) || compareText(a.value, b.value));
}
