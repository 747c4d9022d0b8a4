import { mix } from "./random.ts";

export const HASHES = 128;

/** A signature keeps one byte of each of the 128 minima, four to an element, so that four are compared at a time. */
export type Signature = Int32Array;

/** A stored signature starts with its scheme. One with an unknown scheme is ignored, and ages out of the memory. */
const SCHEME = "m1:";

const MULTIPLIERS = Int32Array.from({ length: HASHES }, (_, i) => mix(i + 1) | 1);

const minima = new Int32Array(HASHES);

function updateMinima(element: number): void {
  const mixed = mix((element + 1) | 0);
  for (let slot = 0; slot < HASHES; slot++)
    minima[slot] = Math.min(minima[slot]!, Math.imul(mixed, MULTIPLIERS[slot]!));
}

function packMinima(): Signature {
  const signature = new Int32Array(HASHES / 4);
  for (let slot = 0; slot < HASHES; slot++) signature[slot >> 2]! |= (mix(minima[slot]!) & 0xff) << (8 * (slot & 3));
  return signature;
}

export function sign(elements: Int32Array): Signature {
  minima.fill(0x7fffffff);
  elements.forEach(updateMinima);
  return packMinima();
}

/** Counts the hashes in which two signatures differ. Their share estimates the Jaccard distance of the two sets. */
export function countDifferences(a: Signature, b: Signature): number {
  let perByte = 0;
  for (let i = 0; i < HASHES / 4; i++) {
    const bits = a[i]! ^ b[i]!;
    perByte += ((((bits & 0x7f7f7f7f) + 0x7f7f7f7f) | bits) >>> 7) & 0x01010101;
  }
  return Math.imul(perByte, 0x01010101) >>> 24;
}

/** Looking up 128 lists takes about as long as comparing with this many signatures. */
const FEW_SIGNATURES = 48;
/** Building the index takes about as long as this many searches without it. */
const FEW_SEARCHES = 100;
const MANY_SIGNATURES = 500;
/** By chance alone, one signature in 256 has a given hash. */
const RARE_SHARE = 1 / 80;

/**
 * A growing list of signatures, with an inverted index by hash. Unrelated signatures share only a few hashes, so
 * counting those is several times faster than comparing all 128, and gives the same number.
 */
export class SignatureIndex {
  readonly #signatures: Signature[] = [];
  /** For each slot and byte, the signatures that have it, oldest first. */
  #postings: (number[] | undefined)[] | undefined;
  #indexed = 0;
  #searches = 0;
  readonly #matches: Uint8Array;

  constructor(capacity: number) {
    this.#matches = new Uint8Array(capacity);
  }

  get size(): number {
    return this.#signatures.length;
  }

  add(signature: Signature): void {
    this.#signatures.push(signature);
  }

  /** The fewest differences between this signature and those from index `from` on. */
  findLeastDifferences(signature: Signature, from: number): number {
    const signatures = this.#signatures;
    if (signatures.length - from > FEW_SIGNATURES && ++this.#searches > FEW_SEARCHES)
      return this.#search(signature, from, Infinity);
    let least = HASHES;
    for (let i = from; i < signatures.length; i++) least = Math.min(least, countDifferences(signature, signatures[i]!));
    return least;
  }

  /**
   * An upper bound of the fewest differences with any signature, which is usually exact. It looks only at hashes that
   * few signatures have, and so takes a fraction of the time. With few signatures it gives the trivial bound.
   */
  boundLeastDifferences(signature: Signature): number {
    return this.#postings && this.size > MANY_SIGNATURES ? this.#search(signature, 0, this.size * RARE_SHARE) : HASHES;
  }

  /** The differences with the signature that shares most hashes, among those that at most `longest` signatures have. */
  #search(signature: Signature, from: number, longest: number): number {
    const postings = (this.#postings ??= Array.from({ length: HASHES * 256 }, (): number[] | undefined => undefined));
    for (; this.#indexed < this.size; this.#indexed++) {
      const added = this.#signatures[this.#indexed]!;
      for (let slot = 0; slot < HASHES; slot++) (postings[getPostingKey(added, slot)] ??= []).push(this.#indexed);
    }
    const matches = this.#matches.fill(0, from, this.size);
    let [most, nearest] = [0, from];
    for (let slot = 0; slot < HASHES; slot++) {
      const list = postings[getPostingKey(signature, slot)];
      if (!list || list.length > longest) continue;
      for (let i = list.length - 1; i >= 0 && list[i]! >= from; i--) {
        const count = ++matches[list[i]!]!;
        if (count <= most) continue;
        most = count;
        nearest = list[i]!;
      }
    }
    return countDifferences(signature, this.#signatures[nearest]!);
  }
}

const getPostingKey = (signature: Signature, slot: number): number =>
  (slot << 8) | ((signature[slot >> 2]! >>> (8 * (slot & 3))) & 0xff);

export const encodeSignature = (signature: Signature): string =>
  SCHEME + Buffer.from(signature.buffer).toString("base64");

export function decodeSignatures(stored: string[]): Signature[] {
  return stored
    .filter((text) => text.startsWith(SCHEME))
    .map((text) => new Uint8Array(Buffer.from(text.slice(SCHEME.length), "base64")))
    .filter((bytes) => bytes.length === HASHES)
    .map((bytes) => new Int32Array(bytes.buffer));
}
