// The random draw. It is spread over the space of requests and favours its sparse regions, so it is diverse. Every chance
// is known, so its picks also give an unbiased rate.
import { groupBy, sumBy } from "../util/collections.ts";
import { type Candidate, drawPivotal } from "./pivotal.ts";
import type { Unit } from "./pool.ts";
import { getUnitTerms, type Terms } from "./profile.ts";
import { listPostings, measureSimilarities, orderBySimilarity } from "./similarity.ts";

/** All pairs in a block are compared, so its size is fixed to keep the draw linear. */
const BLOCK_SIZE = 1000;
/** A larger pool is first thinned at random to one block, or to this many candidates a pick. More would gain little. */
const CANDIDATES_PER_PICK = 20;

/** A chance rises by this share for each standard deviation of a request's sparseness, and of its number of rare words. */
const BOOST_PER_DEVIATION = 0.2;
/** The lower limit bounds the weights, and so the error where only the commonest requests fail. */
const MIN_BOOST = 0.75;
const MAX_BOOST = 3;
/** A word is rare as far as a random sample of this size would miss it. */
const RARITY_SAMPLE_SIZE = 50;
/** Units of like sparseness are neighbours too, so that every draw has the same mix of large and small weights. */
const SPARSENESS_AXIS_LENGTH = 1.4;

/** Gives each value's distance from the mean, in standard deviations. Differences that are only rounding count as none. */
function standardise(values: number[]): number[] {
  const mean = sumBy(values, (value) => value) / values.length;
  const deviation = Math.sqrt(sumBy(values, (value) => (value - mean) ** 2) / values.length);
  return values.map((value) => (deviation > 1e-4 * mean ? (value - mean) / deviation : 0));
}

function countRareWords(postings: number[][], size: number): number[] {
  const counts = Array.from({ length: size }, () => 0);
  for (const units of postings) {
    const rarity = (1 - units.length / size) ** RARITY_SAMPLE_SIZE;
    for (const unit of units) counts[unit]! += rarity;
  }
  return counts;
}

/** The inverse of a kernel density: 1 for a request that is like no other, and 1/n for each of n equal ones. */
function measureSparseness(similarities: Float32Array, size: number): number[] {
  return Array.from({ length: size }, (_, unit) => {
    let density = 0;
    for (let at = unit * size; at < (unit + 1) * size; at++) density += similarities[at]! * similarities[at]!;
    return 1 / density;
  });
}

/** Orders a block by similarity, and moves chance within it towards its unusual requests. */
function arrangeBlock(block: Candidate[], terms: Terms): Candidate[] {
  const size = block.length;
  const postings = listPostings(block.map(({ index }) => getUnitTerms(terms, index)));
  const similarities = measureSimilarities(postings, size);
  const sparseness = standardise(measureSparseness(similarities, size));
  const rareWords = standardise(countRareWords(postings, size));
  const sizes = block.map(({ items }, unit) => {
    const boost = 1 + BOOST_PER_DEVIATION * (sparseness[unit]! + rareWords[unit]!);
    return items * Math.min(MAX_BOOST, Math.max(MIN_BOOST, boost));
  });
  const scale = sumBy(block, ({ items }) => items) / sumBy(sizes, (one) => one);
  const axis = Array.from({ length: size }, () => 0);
  [...axis.keys()]
    .sort((a, b) => sparseness[a]! - sparseness[b]!)
    .forEach((unit, rank) => (axis[unit] = (SPARSENESS_AXIS_LENGTH * rank) / size));
  return orderBySimilarity(similarities, sizes, axis).map((unit) => ({ ...block[unit]!, size: sizes[unit]! * scale }));
}

function splitIntoBlocks(candidates: Candidate[]): Candidate[][] {
  const count = Math.ceil(candidates.length / BLOCK_SIZE);
  return [...groupBy([...candidates.keys()], (place) => place % count).values()].map((places) =>
    places.map((place) => candidates[place]!),
  );
}

export interface Drawn extends Pick<Candidate, "index" | "items"> {
  /** It was sure to be drawn, and stands only for itself. */
  certain?: true;
  /** Its place in the order of the draw, among those that were not. */
  stratum?: number;
}

/**
 * Gives the units outside `taken` their chances and their order, for a draw of `count`. The units come in random order.
 * Each version's candidates are together, so that it gets its share of the picks.
 */
export function arrangeCandidates(
  units: Unit[],
  terms: Terms,
  taken: Set<number>,
  count: number,
  seed: string,
): Candidate[] {
  const byVersion = (some: Candidate[]) => [...groupBy(some, ({ index }) => units[index]!.version).values()];
  const all = units.map(({ items }, index) => ({ index, items, size: items })).filter(({ index }) => !taken.has(index));
  const thinned = drawPivotal(byVersion(all).flat(), Math.max(BLOCK_SIZE, CANDIDATES_PER_PICK * count), `thin ${seed}`);
  return byVersion(thinned)
    .flatMap(splitIntoBlocks)
    .flatMap((block) => arrangeBlock(block, terms));
}

/** Draws `count` of the candidates, of which there must be more. The picks' `items` add up to the candidates'. */
export function drawBalanced(units: Unit[], candidates: Candidate[], count: number, seed: string): Drawn[] {
  const picks = drawPivotal(candidates, count, `draw ${seed}`);
  // Inverse chances add up to the traffic only on average. Only what a pick stands for beyond its own traffic is scaled,
  // so that none stands for less than itself.
  const own = ({ index }: Candidate) => units[index]!.items;
  const scale =
    (sumBy(candidates, ({ items }) => items) - sumBy(picks, own)) / sumBy(picks, (pick) => pick.items - own(pick));
  let stratum = 0;
  return picks.map((pick) =>
    pick.items === own(pick)
      ? { index: pick.index, items: pick.items, certain: true }
      : { index: pick.index, items: own(pick) + (pick.items - own(pick)) * scale, stratum: stratum++ },
  );
}
