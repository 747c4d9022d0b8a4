import type { Weighed } from "../results/rollups/reservoir.ts";
import type { Example } from "../results/rollups/schema.ts";
import { findWords, fold, hashName } from "../sampling/words.ts";
import { sumBy } from "../util/collections.ts";

/** The cosine at which a failure joins a group. */
const ALIKE = 0.3;
/** A judge's reasons are long and share their phrasing, so all of their words count for less than the request's. */
const FIELD_WEIGHTS = [1, 0.6, 0.4, 0.25];

type Vector = Map<number, number>;

function wordsOf(text: string): number[] {
  const hashes: number[] = [];
  findWords(fold(text), { hashes });
  return hashes;
}

/** What was asked, what the judge said, the tools called, and what failed: all that is left if no text is stored. */
const fieldsOf = ({ request, verdicts, steps, failed }: Example): Set<number>[] =>
  [
    wordsOf(request),
    verdicts.flatMap(({ outcome, reason = "" }) => (outcome === "failed" ? wordsOf(reason) : [])),
    steps.flatMap(({ tool }) => (tool === undefined ? [] : [hashName(tool)])),
    [hashName(failed.join())],
  ].map((hashes, field) => new Set(hashes.map((hash) => (hash << 2) | field)));

function scaled(entries: [number, number][], length: number): [number, number][] {
  const now = Math.sqrt(sumBy(entries, ([, value]) => value ** 2));
  return entries.map(([term, value]) => [term, (value * length) / now]);
}

/** Unit vectors in which rare terms count most, so that a template shared by all requests makes none of them alike. */
function vectorsOf(examples: Example[]): Vector[] {
  const fields = examples.map(fieldsOf);
  const uses: Vector = new Map();
  for (const terms of fields.flat()) for (const term of terms) uses.set(term, (uses.get(term) ?? 0) + 1);
  const rarity = (term: number): [number, number] => [term, Math.log((examples.length + 1) / uses.get(term)!)];
  return fields.map((own) => {
    const entries = own.flatMap((terms, field) => {
      const rarities = [...terms].map(rarity);
      // A field counts as much as its rarest term: one that every failure has alike says nothing.
      return scaled(rarities, FIELD_WEIGHTS[field]! * Math.max(...rarities.map(([, value]) => value)));
    });
    return new Map(scaled(entries, 1));
  });
}

/** Heaviest first, each failure joins the group whose centre is nearest, or starts one. */
export function groupBySimilarity(failures: Weighed[]): Weighed[][] {
  const sorted = failures.toSorted((a, b) => b.traffic - a.traffic);
  const groups: { members: Weighed[]; squaredLength: number }[] = [];
  // The sum of each group's vectors, by term, so that a failure meets only the groups it shares a term with.
  const sums = new Map<number, Vector>();
  for (const [index, vector] of vectorsOf(sorted.map(({ example }) => example)).entries()) {
    const dots = new Float64Array(groups.length + 1);
    for (const [term, value] of vector) sums.get(term)?.forEach((sum, group) => (dots[group]! += sum * value));
    const cosines = groups.map(({ squaredLength }, group) => dots[group]! / Math.sqrt(squaredLength));
    const best = Math.max(ALIKE, ...cosines);
    const nearest = cosines.includes(best) ? cosines.indexOf(best) : groups.push({ members: [], squaredLength: 0 }) - 1;
    groups[nearest]!.members.push(sorted[index]!);
    groups[nearest]!.squaredLength += 2 * dots[nearest]! + 1;
    for (const [term, value] of vector) {
      const byGroup = sums.get(term) ?? new Map<number, number>();
      sums.set(term, byGroup.set(nearest, (byGroup.get(nearest) ?? 0) + value));
    }
  }
  return groups.map(({ members }) => members);
}
