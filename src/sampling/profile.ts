// Profiles a pool before selection: which terms each unit has, how common each term is, and which units are near
// copies. These loops run over every word of every request, so they use flat typed arrays.
import { sign, type Signature } from "./minhash.ts";
import type { Unit } from "./pool.ts";
import { getHashes, isAction, type Signals } from "./signals.ts";
import { getOverlap } from "./words.ts";

/**
 * Gives each 32-bit hash an id, counting from 0. It uses open addressing, because a Map would dominate the run time.
 */
export class HashInterner {
  count = 0;
  /** The hash of each id, followed by unused capacity. */
  hashes = new Int32Array(0);
  /** Each slot holds an id plus 1, or 0 if it is empty. */
  private slots = new Int32Array(0);

  constructor(expected = 0) {
    this.resize(2 ** Math.ceil(Math.log2(Math.max(1024, expected + 1))));
  }

  intern(hash: number): number {
    const { slots, hashes } = this;
    const mask = slots.length - 1;
    for (let slot = (hash >>> 2) & mask; ; slot = (slot + 1) & mask) {
      const id = slots[slot]! - 1;
      if (id < 0) return this.add(hash, slot);
      if (hashes[id] === hash) return id;
    }
  }

  private add(hash: number, slot: number): number {
    const id = this.count++;
    this.hashes[id] = hash;
    this.slots[slot] = this.count;
    if (this.count === this.hashes.length) this.resize(4 * this.count);
    return id;
  }

  private resize(capacity: number): void {
    const known = this.hashes;
    this.hashes = new Int32Array(capacity);
    this.slots = new Int32Array(4 * capacity);
    this.count = 0;
    known.forEach((hash) => this.intern(hash));
  }
}

/** The pool's distinct signals, called terms. They have ids from 0, so that their statistics fit in flat arrays. */
export interface Terms {
  interner: HashInterner;
  /** Each unit's distinct terms, one unit after another. */
  ids: Int32Array;
  /** Where each unit's terms begin in `ids`, and where the last one's end. */
  starts: Int32Array;
  /** The length of each unit's text, in words. */
  lengths: Int32Array;
  /** The signal of each term. */
  hashes: Int32Array;
  /** How many different requests contain each term. Units with the same signals count as one request. */
  requests: Int32Array;
  /** How many interactions contain each term. */
  interactions: Int32Array;
  allRequests: number;
}

/** Writes a unit's term ids, repeats included, into `ids` from `at`, and returns the next free position. */
function internSignals(interner: HashInterner, { block, start, end }: Signals, ids: Int32Array, at: number): number {
  for (let i = start; i < end; i++) ids[at++] = interner.intern(block[i]!);
  return at;
}

/** Compacts a unit's terms in place, dropping repeats, and returns a hash of them that ignores their order. */
function dropRepeats(terms: Terms, index: number, rawStarts: Int32Array, lastSeenIn: Int32Array): number {
  const { ids, starts, hashes } = terms;
  let kept = starts[index]!;
  let fingerprint = 0;
  for (let i = rawStarts[index]!, end = rawStarts[index + 1]!; i < end; i++) {
    const term = ids[i]!;
    if (lastSeenIn[term] === index) continue;
    lastSeenIn[term] = index;
    ids[kept++] = term;
    fingerprint = (fingerprint + hashes[term]!) | 0;
  }
  starts[index + 1] = kept;
  return fingerprint;
}

function countTerms(
  { ids, starts, requests, interactions }: Terms,
  index: number,
  copies: number,
  isNew: boolean,
): void {
  for (let i = starts[index]!, end = starts[index + 1]!; i < end; i++) {
    const term = ids[i]!;
    // Two requests may share a fingerprint by chance.
    if (isNew || requests[term] === 0) requests[term]!++;
    interactions[term]! += copies;
  }
}

export function indexTerms(units: Unit[]): Terms {
  const interner = new HashInterner();
  const ids = new Int32Array(units.reduce((sum, { signals }) => sum + signals.end - signals.start, 0));
  const rawStarts = new Int32Array(units.length + 1);
  const lengths = new Int32Array(units.length);
  const copies = new Int32Array(units.length);
  units.forEach((unit, index) => {
    rawStarts[index + 1] = internSignals(interner, unit.signals, ids, rawStarts[index]!);
    lengths[index] = unit.signals.length;
    copies[index] = unit.copies;
  });
  const { count } = interner;
  const terms: Terms = {
    interner,
    ids,
    starts: new Int32Array(units.length + 1),
    lengths,
    hashes: interner.hashes.subarray(0, count),
    requests: new Int32Array(count),
    interactions: new Int32Array(count),
    allRequests: 0,
  };
  const lastSeenIn = new Int32Array(count).fill(-1);
  const fingerprints = new HashInterner(units.length);
  copies.forEach((times, index) => {
    const known = fingerprints.count;
    countTerms(terms, index, times, fingerprints.intern(dropRepeats(terms, index, rawStarts, lastSeenIn)) === known);
  });
  terms.allRequests = fingerprints.count;
  return terms;
}

export const getUnitTerms = ({ ids, starts }: Terms, index: number): Int32Array =>
  ids.subarray(starts[index], starts[index + 1]);

/** A term in one request only. It may be a new subject, or just a name or a typo. */
export const SINGLETON = 0;
export const ORDINARY = 1;
/** A stop word, a word of a template that some requests use, or a cross-word n-gram. */
export const COMMON = 2;
/** A term that most requests contain. */
export const TEMPLATE = 3;
/** A tool that was called, or a check that failed. */
export const ACTION = 4;

const COMMON_SHARE = 0.1;
const TEMPLATE_SHARE = 0.5;
/** In a small pool, a share alone would make every word common. */
const NEVER_COMMON_UP_TO = 5;

export const isCommon = (kind: number): boolean => kind === COMMON || kind === TEMPLATE;

function classifyTerm({ hashes, requests, allRequests }: Terms, term: number): number {
  const count = requests[term]!;
  if (isAction(hashes[term]!)) return ACTION;
  if (count === 1) return SINGLETON;
  if (count <= Math.max(NEVER_COMMON_UP_TO, COMMON_SHARE * allRequests)) return ORDINARY;
  return count <= TEMPLATE_SHARE * allRequests ? COMMON : TEMPLATE;
}

/** Gives each term its kind. Frequency in the pool decides what is common, so no language needs stop words. */
export function classifyTerms(units: Unit[], terms: Terms): Uint8Array {
  const kinds = new Uint8Array(terms.hashes.length).map((_, term) => classifyTerm(terms, term));
  for (const term of findCrossWordNgrams(units, terms)) if (kinds[term] !== TEMPLATE) kinds[term] = COMMON;
  return kinds;
}

/** A cross-word n-gram is at most this frequent, relative to an n-gram that it overlaps. */
const CROSS_WORD_SHARE = 0.5;

/**
 * In a script without spaces, an n-gram can straddle two words. It is rare even if both words are common, so old words
 * in a new order would look novel. We recognise it because it usually overlaps a far more common n-gram.
 */
export function findCrossWordNgrams(units: Unit[], { interner, hashes, requests }: Terms): number[] {
  if (!hashes.some((hash) => getOverlap(hash) > 0)) return [];
  const votes = new Int32Array(hashes.length);
  for (const { signals } of units) {
    const text = getHashes(signals).map((hash) => interner.intern(hash));
    for (let at = 0; at < text.length; at++) {
      const term = text[at]!;
      const overlap = getOverlap(hashes[term]!);
      let highest = 0;
      for (
        let neighbour = Math.max(0, at - overlap);
        neighbour <= at + overlap && neighbour < text.length;
        neighbour++
      ) {
        if (getOverlap(hashes[text[neighbour]!]!) > 0) highest = Math.max(highest, requests[text[neighbour]!]!);
      }
      votes[term]! += requests[term]! <= CROSS_WORD_SHARE * highest ? 1 : -1;
    }
  }
  return [...votes.keys()].filter((term) => votes[term]! > 0);
}

/** What the selection knows of each unit, measured against the rest of its pool. */
export interface PoolProfile {
  terms: Terms;
  /** The kind of each term, such as SINGLETON or COMMON. */
  kinds: Uint8Array;
  /** Each unit's length in words, template excluded. The median is added, so that very short requests do not win. */
  paddedLengths: Float64Array;
  /** Each unit's family. Units that differ only in singleton words share one, and so do all that are gibberish. */
  families: Int32Array;
}

/** Both arrays are indexed by unit, and leave out template words. */
interface UnitStats {
  lengths: Float64Array;
  singletonShares: Float64Array;
}

const NOISE = -1;
/** Units come in random order, so the median of this many is close enough. */
const MEDIAN_SAMPLE_SIZE = 5000;

const median = (values: Float64Array): number => {
  const some = values.slice(0, MEDIAN_SAMPLE_SIZE).sort();
  return some[some.length >> 1] ?? 0;
};

/**
 * A request counts as gibberish if its share of singleton words is this far from the median share towards 1. The margin
 * shrinks with length, because the share of a long request varies less by chance.
 */
const noiseMargin = (length: number): number => Math.min(0.5, Math.max(0.3, 1.25 / Math.sqrt(length)));

function measureUnits(terms: Terms, kinds: Uint8Array): UnitStats {
  const { ids, starts } = terms;
  const lengths = new Float64Array(terms.lengths.length);
  const singletonShares = new Float64Array(lengths.length);
  const byKind = new Int32Array(ACTION + 1);
  terms.lengths.forEach((length, index) => {
    for (let kind = 0; kind < byKind.length; kind++) byKind[kind] = 0;
    for (let i = starts[index]!, end = starts[index + 1]!; i < end; i++) byKind[kinds[ids[i]!]!]!++;
    const own = byKind[SINGLETON]! + byKind[ORDINARY]! + byKind[COMMON]!;
    if (own === 0) return;
    lengths[index] = (length * own) / (own + byKind[TEMPLATE]!);
    singletonShares[index] = byKind[SINGLETON]! / own;
  });
  return { lengths, singletonShares };
}

function groupFamilies(terms: Terms, kinds: Uint8Array, { lengths, singletonShares }: UnitStats): Int32Array {
  const typical = median(singletonShares);
  const size = lengths.length;
  const interner = new HashInterner();
  const { ids, starts, hashes } = terms;
  function hashSharedTerms(index: number): number {
    let sum = 0;
    for (let i = starts[index]!, end = starts[index + 1]!; i < end; i++) {
      if (kinds[ids[i]!] !== SINGLETON) sum = (sum + hashes[ids[i]!]!) | 0;
    }
    return sum;
  }
  return new Int32Array(size).map((_, index) => {
    const share = singletonShares[index]!;
    if (share === 0) return index;
    const isNoise = share > typical + noiseMargin(lengths[index]!) * (1 - typical);
    return size + interner.intern(isNoise ? NOISE : hashSharedTerms(index));
  });
}

export function profilePool(units: Unit[]): PoolProfile {
  const terms = indexTerms(units);
  const kinds = classifyTerms(units, terms);
  const stats = measureUnits(terms, kinds);
  const typical = Math.max(1, median(stats.lengths));
  const paddedLengths = stats.lengths.map((length) => length + typical);
  return { terms, kinds, paddedLengths, families: groupFamilies(terms, kinds, stats) };
}

/** Signs a unit without its common words, so that a template cannot hide what differs, unless it has no others. */
export function signUnit({ terms, kinds }: PoolProfile, index: number): Signature {
  const own = getUnitTerms(terms, index);
  const hasRareWords = own.some((term) => kinds[term]! <= ORDINARY);
  const distinctive = hasRareWords ? own.filter((term) => !isCommon(kinds[term]!)) : own;
  return sign(distinctive.map((term) => terms.hashes[term]!));
}
