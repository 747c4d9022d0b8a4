import { LRUCache } from "lru-cache";

/** Remembers the results of a pure function of text, for the latest 500 texts or two million characters. */
export function memoize<T>(compute: (text: string) => T): (text: string) => T {
  // A result is wrapped, because the cache cannot hold `undefined`.
  const memoMethod = (text: string) => ({ result: compute(text) });
  const cache = new LRUCache({
    max: 500,
    maxSize: 2_000_000,
    sizeCalculation: (_, text) => text.length + 1,
    memoMethod,
  });
  return (text) => cache.memo(text).result;
}
