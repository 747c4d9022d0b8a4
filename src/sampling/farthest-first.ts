// Chooses the diverse picks: each next pick is the unit that is farthest from the earlier ones and covers most that is
// new.
import { HASHES, type Signature, SignatureIndex } from "./minhash.ts";
import { ACTION, getUnitTerms, isCommon, ORDINARY, type PoolProfile, signUnit, SINGLETON } from "./profile.ts";

/** All candidates from this distance up are in the top tier. Nearer ones fall into tiers of TIER_WIDTH. */
const FAR = 0.8;
const TIER_WIDTH = 0.1;
const SINGLETON_VALUE = 0.8;
const COMMON_VALUE = 0.3;
/** An uncovered action counts about as much as all the words of the most novel request. */
const ACTION_VALUE = 0.4;
/** Each pick from a family multiplies the distance of the family's other units by this. */
const FAMILY_DECAY = 0.85;

/**
 * The first third of the picks favours subjects that are asked often, and the rest favours rare ones. A word's value is
 * multiplied by the mean number of copies of its requests, raised to `repeatExponent`.
 */
export const planStages = (count: number): { until: number; repeatExponent: number }[] => [
  { until: Math.ceil(count / 3), repeatExponent: 0.6 },
  { until: count, repeatExponent: -1 },
];

/** What the picks so far have not covered. */
export interface Uncovered {
  /** The value of each term, which drops to 0 once a pick contains it. */
  termValues: Float64Array;
  /** The factor by which each family's distances are multiplied. */
  discounts: Float64Array;
}

export function computeUncovered(profile: PoolProfile, picks: number[], repeatExponent: number): Uncovered {
  const { kinds, terms, families } = profile;
  const termValues = new Float64Array(kinds.length).map((_, term) => {
    const kind = kinds[term];
    if (kind === ACTION) return ACTION_VALUE;
    const repetition = terms.interactions[term]! / terms.requests[term]!;
    return (kind === ORDINARY ? 1 : kind === SINGLETON ? SINGLETON_VALUE : COMMON_VALUE) * repetition ** repeatExponent;
  });
  const uncovered = { termValues, discounts: new Float64Array(2 * families.length).fill(1) };
  for (const index of picks) markCovered(profile, uncovered, index);
  return uncovered;
}

export function markCovered(
  { terms, families }: PoolProfile,
  { termValues, discounts }: Uncovered,
  index: number,
): void {
  for (const term of getUnitTerms(terms, index)) termValues[term] = 0;
  discounts[families[index]!]! *= FAMILY_DECAY;
}

/**
 * The integer part of a score is the unit's distance tier. An action that no pick covers yet puts a unit in the top
 * tier. Most candidates are in that tier, so the fraction ranks them by the value of their uncovered words per length.
 */
export function scoreUnit(
  profile: PoolProfile,
  { termValues, discounts }: Uncovered,
  index: number,
  distance: number,
): number {
  const { terms, kinds, paddedLengths, families } = profile;
  const { ids, starts } = terms;
  let words = 0;
  let actions = 0;
  for (let i = starts[index]!, end = starts[index + 1]!; i < end; i++) {
    const term = ids[i]!;
    if (kinds[term] === ACTION) actions += termValues[term]!;
    else words += termValues[term]!;
  }
  const discounted = distance * discounts[families[index]!]!;
  const tier = actions > 0 ? 0 : Math.min(0, Math.floor((discounted - FAR) / TIER_WIDTH));
  // The small constants let either factor break ties when the other is 0.
  const gain = (words / paddedLengths[index]! + 0.001) * (discounted * discounted + 0.01) + actions;
  return tier + 1 - 1 / (1 + gain);
}

const ACTIONS_SHOWN = 4;
const WORDS_KEPT = 5;

/** Returns a unit's rarest uncovered actions and words, including all words that tie with the last one kept. */
export function findRareSignals({ terms, kinds }: PoolProfile, { termValues }: Uncovered, index: number): number[] {
  const uncoveredTerms = [...getUnitTerms(terms, index)]
    .filter((term) => termValues[term]! > 0 && !isCommon(kinds[term]!))
    .sort((a, b) => terms.requests[a]! - terms.requests[b]!);
  const actions = uncoveredTerms.filter((term) => kinds[term] === ACTION).slice(0, ACTIONS_SHOWN);
  const words = uncoveredTerms.filter((term) => kinds[term] !== ACTION);
  const lastKept = words.slice(0, WORDS_KEPT).at(-1)!;
  return [...actions, ...words.filter((term) => terms.requests[term]! <= terms.requests[lastKept]!)].map(
    (term) => terms.hashes[term]!,
  );
}

/** Tracks the maximum of many values as they change. Ties go to the lowest index. */
export class TournamentTree {
  /** A binary tree: node n holds the greater of nodes 2n and 2n + 1, and the values are its leaves. */
  private readonly nodes: Float64Array;
  private readonly firstLeaf: number;
  private readonly size: number;

  constructor(size: number) {
    this.size = size;
    this.firstLeaf = 1 << Math.ceil(Math.log2(Math.max(1, size)));
    this.nodes = new Float64Array(2 * this.firstLeaf).fill(-Infinity);
  }

  get max(): number {
    return this.nodes[1]!;
  }

  get maxIndex(): number {
    const { nodes, firstLeaf } = this;
    let node = 1;
    while (node < firstLeaf) node = 2 * node + Number(nodes[2 * node + 1]! > nodes[2 * node]!);
    return node - firstLeaf;
  }

  set(index: number, value: number): void {
    this.nodes[this.firstLeaf + index] = value;
    for (let node = (this.firstLeaf + index) >> 1; node > 0; node >>= 1) this.updateNode(node);
  }

  setAll(valueAt: (index: number) => number): void {
    for (let index = 0; index < this.size; index++) this.nodes[this.firstLeaf + index] = valueAt(index);
    for (let node = this.firstLeaf - 1; node > 0; node--) this.updateNode(node);
  }

  private updateNode(node: number): void {
    const { nodes } = this;
    nodes[node] = nodes[2 * node + Number(nodes[2 * node + 1]! > nodes[2 * node]!)]!;
  }
}

export interface DiversePick {
  /** The unit's index in the pool. */
  index: number;
  /** The distance to the nearest earlier or remembered pick. */
  distance: number;
  rareSignals: number[];
}

/** Once this share of the upper bounds has been corrected one by one, it is cheaper to recompute them all. */
const STALE_SHARE = 1 / 32;

/**
 * Picks the unit with the highest score, `count` times; ties go to the first. Within a stage a score can only fall, so
 * its last value is an upper bound. That lets us sign and compare a unit only while it is in the lead (lazy greedy).
 */
export function farthestFirst(profile: PoolProfile, count: number, remembered: Signature[]): DiversePick[] {
  const size = profile.paddedLengths.length;
  const earlierPicks = new SignatureIndex(remembered.length + count);
  for (const signature of remembered) earlierPicks.add(signature);
  const signatures = new Map<number, Signature>();
  const distances = new Float64Array(size).fill(1);
  const compared = new Int32Array(size);
  const upperBounds = new TournamentTree(size);
  const chosen: DiversePick[] = [];
  let corrections = 0;

  function getSignature(index: number): Signature {
    if (!signatures.has(index)) signatures.set(index, signUnit(profile, index));
    return signatures.get(index)!;
  }

  /** Compares a unit with the picks that it has not been compared with, and returns whether one is nearer. */
  function lowerDistance(index: number): boolean {
    if (distances[index] === 0) return false;
    const signature = getSignature(index);
    // One near pick takes most units out of the lead for good, so they are never compared with all.
    let distance = distances[index] === 1 ? earlierPicks.boundLeastDifferences(signature) / HASHES : 1;
    if (distance === 1) {
      distance = earlierPicks.findLeastDifferences(signature, compared[index]!) / HASHES;
      compared[index] = earlierPicks.size;
    }
    if (distance >= distances[index]!) return false;
    distances[index] = distance;
    return true;
  }

  function rescoreAll(uncovered: Uncovered): void {
    upperBounds.setAll((index) => scoreUnit(profile, uncovered, index, distances[index]!));
    for (const { index } of chosen) upperBounds.set(index, -Infinity);
    corrections = 0;
  }

  /** Rescores the leading unit until its upper bound turns out to be its true score. */
  function findBest(uncovered: Uncovered): number {
    for (;;) {
      const index = upperBounds.maxIndex;
      const score = scoreUnit(profile, uncovered, index, distances[index]!);
      if (score < upperBounds.max) {
        upperBounds.set(index, score);
        corrections++;
      } else if (!lowerDistance(index)) return index;
    }
  }

  for (const { until, repeatExponent } of planStages(count)) {
    const taken = chosen.map(({ index }) => index);
    const uncovered = computeUncovered(profile, taken, repeatExponent);
    rescoreAll(uncovered);
    while (chosen.length < until) {
      if (corrections > size * STALE_SHARE) rescoreAll(uncovered);
      const index = findBest(uncovered);
      chosen.push({ index, distance: distances[index]!, rareSignals: findRareSignals(profile, uncovered, index) });
      upperBounds.set(index, -Infinity);
      earlierPicks.add(getSignature(index));
      markCovered(profile, uncovered, index);
    }
  }
  return chosen;
}
