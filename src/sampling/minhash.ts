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

export const encodeSignature = (signature: Signature): string =>
  SCHEME + Buffer.from(signature.buffer).toString("base64");

export function decodeSignatures(stored: string[]): Signature[] {
  return stored
    .filter((text) => text.startsWith(SCHEME))
    .map((text) => new Uint8Array(Buffer.from(text.slice(SCHEME.length), "base64")))
    .filter((bytes) => bytes.length === HASHES)
    .map((bytes) => new Int32Array(bytes.buffer));
}
