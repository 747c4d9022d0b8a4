// Joins stored runs, reviews and labels into the sample from which a judge's rate is corrected. It is pure.
import type { Label, Review } from "../model/labels.ts";
import type { Item, Rate, Summary } from "../model/results.ts";
import { digestPick, itemKey } from "../results/items.ts";
import { isAbout, takeMajority } from "./store.ts";
import { findMeasure } from "../results/measure.ts";
import { newestFirst } from "../results/query.ts";
import type { Run } from "../results/run.ts";
import { matchesWhere } from "../results/where.ts";
import { computeChances, type Frame } from "../sampling/priority.ts";
import { type Correction, correctRate, type LabelledPick } from "../stats/corrected-rate.ts";
import { isScored } from "../stats/rate.ts";
import { sumBy } from "../util/collections.ts";

/** The picks that the evaluator scored. One that enters no estimate can still grade the judge, so it gets a weight of 1. */
export function buildFrame(runs: Run[], evaluator: string, slice: Review["where"] = {}, keyOf = digestPick): Frame {
  const where = new Map(Object.entries(slice));
  return new Map(
    runs
      .flatMap(({ picks }) => picks)
      .filter((pick) => itemKey(pick) && isScored(pick.results?.[evaluator]?.outcome) && matchesWhere(pick, where))
      .map((pick) => [keyOf(pick), pick.weight || 1]),
  );
}

/** What people have said of one evaluator's picks. Everything is by the pick's `digestPick`, as ids may be reused. */
export interface Labelling {
  labels: Map<string, Label>;
  /** The chance of a drawn label, for each pick that had any. */
  chances: Map<string, number>;
  /** The picks without a label in reviews that people have begun. */
  skipped: Set<string>;
  /** The picks that had no chance because the reviews of their run were drawn within another slice. */
  outsideSlices: Set<string>;
}

/** `runs` must include those that the reviews drew from, as far as their picks are to count. */
export function joinLabels(
  evaluator: string,
  all: Label[],
  reviews: Review[],
  runs: Run[],
  unit?: Summary["unit"],
): Labelling {
  const asked = reviews.filter(isAbout({ evaluator, unit }));
  const byName = new Map(runs.map((run) => [run.summary.run, run]));
  const listRuns = (review: Review) => review.runs.flatMap((name) => byName.get(name) ?? []);
  const indexPicks = (some: Run[]) => new Map(some.flatMap(({ picks }) => picks).map((pick) => [itemKey(pick), pick]));
  // A label that names only an id is about the pick that the first review could draw, or else the earliest one.
  const earliestLast = runs.filter(({ summary }) => summary.unit === unit).sort(newestFirst);
  const meant = indexPicks([...earliestLast, ...asked.toReversed().flatMap(listRuns)]);
  const own = takeMajority(
    all.filter(isAbout({ evaluator, unit })).map((label) => {
      const pick = meant.get(label.traceId);
      return { ...label, pickDigest: label.pickDigest ?? (pick && digestPick(pick)) };
    }),
  );
  const labels = new Map(own.map((label) => [label.pickDigest ?? label.traceId, label]));
  const answeredIds = new Set(own.flatMap(({ drawn, traceId }) => (drawn ? traceId : [])));
  const sliced = asked.filter(({ where }) => where).flatMap(listRuns);
  const draws = asked.map((review) => {
    const { where, threshold, picks } = review;
    const byId = indexPicks(listRuns(review));
    const open = picks.flatMap((id) => {
      const key = byId.has(id) ? digestPick(byId.get(id)!) : undefined;
      return (key ? labels.get(key)?.drawn : answeredIds.has(id)) ? [] : (key ?? id);
    });
    return {
      frame: buildFrame(listRuns(review), evaluator, where),
      threshold,
      answered: 1 - open.length / picks.length,
      open,
    };
  });
  const skipped = new Set(draws.flatMap(({ answered, open }) => (answered > 0 ? open : [])));
  const chances = computeChances(draws);
  const outsideSlices = new Set([...buildFrame(sliced, evaluator).keys()].filter((key) => !chances.has(key)));
  return { labels, chances, skipped, outsideSlices };
}

export interface ScoredPick {
  key: string;
  summary: Summary;
  version: string | undefined;
  /** 0 if the pick enters no estimate. */
  weight: number;
  judgePassed: boolean;
  /** The rubric showed this pick to the judge, so the verdict says nothing of how well it judges. */
  example: boolean;
  item: Item;
}

/** The evaluator's scored picks, with weights that add up to the traffic of the run's `passRate`. */
export function listScoredPicks({ summary, picks, measures }: Run, evaluator: string): ScoredPick[] {
  const passRate = findMeasure(measures, { source: "evaluator", name: evaluator })?.passRate;
  const scored = picks.filter(({ results }) => isScored(results?.[evaluator]?.outcome));
  const scale = passRate ? passRate.traffic / sumBy(scored, ({ weight }) => weight ?? 0) : 0;
  return scored.map((item) => ({
    key: digestPick(item),
    summary,
    version: item.version,
    weight: (item.weight ?? 0) * scale,
    judgePassed: item.results![evaluator]!.outcome === "passed",
    example: summary.evaluators[evaluator]?.examples?.includes(itemKey(item)) ?? false,
    item,
  }));
}

export const sumWeights = (picks: ScoredPick[]): number => sumBy(picks, ({ weight }) => weight);

/**
 * The picks that had a chance of a label. A judge's mistakes in one slice say nothing of the others, so a run that was
 * reviewed only within a slice counts only where the picks are of that slice.
 */
function keepReviewed(picks: ScoredPick[], { chances, outsideSlices }: Labelling): ScoredPick[] {
  const partlyReviewed = new Set(picks.flatMap(({ key, summary }) => (outsideSlices.has(key) ? summary.run : [])));
  return picks.filter(({ key, summary }) => chances.has(key) && !partlyReviewed.has(summary.run));
}

/** The picks whose labels enter the corrected rate. */
export const listDrawnLabels = (picks: ScoredPick[], labelling: Labelling): (ScoredPick & LabelledPick)[] =>
  keepReviewed(picks, labelling).flatMap((pick) => {
    const [label, chance] = [labelling.labels.get(pick.key), labelling.chances.get(pick.key)];
    const counts = label?.drawn && chance && pick.weight > 0 && !pick.example;
    return counts ? [{ ...pick, chance, personPassed: label.label === "pass" }] : [];
  });

/** Chance gives a gap of this many standard errors about once in 2,000 files. */
const SELECTIVE_ERRORS = 3.5;

/** Reviewers cannot see the verdict, so if it differs between the labelled and the skipped, they chose by content. */
function isSelective(labelled: ScoredPick[], skipped: ScoredPick[]): boolean {
  if (skipped.length === 0) return false;
  const passedShare = (picks: ScoredPick[]): number => sumBy(picks, (pick) => Number(pick.judgePassed)) / picks.length;
  const pooled = passedShare([...labelled, ...skipped]);
  const error = Math.sqrt(pooled * (1 - pooled) * (1 / labelled.length + 1 / skipped.length));
  return Math.abs(passedShare(labelled) - passedShare(skipped)) > SELECTIVE_ERRORS * error;
}

export interface CorrectionResult {
  /** Null with no drawn label, or if `selective`. */
  correction: Correction | null;
  drawn: ScoredPick[];
  skipped: number;
  selective: boolean;
  /** The share of the traffic whose picks had a chance of a label. */
  reviewedShare: number;
}

/** Corrects `judged`, the rate of `picks`, with the labels of `sample`: the same picks, or those of another period. */
export function correctPicks(
  judged: Rate | null,
  picks: ScoredPick[],
  labelling: Labelling,
  sample = picks,
): CorrectionResult {
  const drawn = listDrawnLabels(sample, labelling);
  const skipped = sample.filter(({ key }) => labelling.skipped.has(key));
  const share = sumWeights(keepReviewed(picks, labelling)) / sumWeights(picks) || 0;
  const result = { correction: null, drawn, skipped: skipped.length, selective: false, reviewedShare: share };
  if (!judged || drawn.length === 0) return result;
  if (isSelective(drawn, skipped)) return { ...result, selective: true };
  const passedShare = (some: ScoredPick[]) => sumWeights(some.filter((pick) => pick.judgePassed)) / sumWeights(some);
  // One version's rate is not quite its picks' weighted mean, so only the gap between the two means is taken from them.
  const rate = judged.estimate + passedShare(keepReviewed(sample, labelling)) - passedShare(picks);
  return { ...result, correction: correctRate(judged, drawn, { rate, share }) };
}
