const MOST_CHARS = 2_000_000;
const MOST_ENTRIES = 500;

/** Remembers the results of a pure function of text, and starts afresh when it holds too much. */
export function memoize<T>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, { result: T }>();
  let chars = 0;
  return (text) => {
    const hit = known.get(text);
    if (hit) return hit.result;
    if (chars > MOST_CHARS || known.size >= MOST_ENTRIES) {
      known.clear();
      chars = 0;
    }
    const result = compute(text);
    known.set(text, { result });
    chars += text.length;
    return result;
  };
}
