import { closest, distance } from "fastest-levenshtein";

const bare = (word: string): string => word.toLowerCase().replace(/[\s_.-]/g, "");

/** " Did you mean x?" if a known word is near, else "". Case and separators count for nothing. */
export function suggestion(word: string, known: Iterable<string>): string {
  const typed = bare(word);
  const candidates = new Map([...known].map((name) => [bare(name), name]));
  if (candidates.size === 0) return "";
  const nearest = closest(typed, [...candidates.keys()]);
  const match =
    distance(typed, nearest) <= Math.max(2, nearest.length / 3)
      ? nearest
      : [...candidates.keys()].find((name) => typed.length >= 4 && name.startsWith(typed));
  return match === undefined ? "" : ` Did you mean ${candidates.get(match)}?`;
}
