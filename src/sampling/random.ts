import { createHash } from "node:crypto";

/** This is MurmurHash3's finaliser: every input bit affects every output bit. */
export function mix(value: number): number {
  const a = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return b ^ (b >>> 16);
}

/** Returns a generator of up to `count` numbers in [0, 1). A seed gives the same ones on every machine and release. */
export function seededNumbers(seed: string, count: number): () => number {
  const bytes = createHash("shake256", { outputLength: 4 * count })
    .update(seed)
    .digest();
  let used = 0;
  return () => bytes.readUInt32LE(4 * used++) / 2 ** 32;
}

export function shuffled<T>(values: readonly T[], seed: string): T[] {
  const next = seededNumbers(seed, values.length + 1);
  const result = [...values];
  for (let i = result.length - 1; i > 0; i--) {
    const j = Math.floor(next() * (i + 1));
    const moved = result[i]!;
    result[i] = result[j]!;
    result[j] = moved;
  }
  return result;
}
