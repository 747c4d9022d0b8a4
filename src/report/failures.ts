// Groups failed picks by the similarity of their words (TF-IDF), and fits the groups into the page's byte budget.
import type { WeightedFailure } from "../results/rollups/examples.ts";
import type { Example } from "../results/rollups/schema.ts";
import { findWords, fold, hashName } from "../sampling/words.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { measureBytes, type FailurePart, type Failures } from "./model.ts";

/** The cosine at which a failure joins a group. */
const MIN_SIMILARITY = 0.3;
/** A judge's reasons are long and share their phrasing, so all of their words count for less than the request's. */
const FIELD_WEIGHTS = [1, 0.6, 0.4, 0.25];

type Vector = Map<number, number>;

function hashWords(text: string): number[] {
  const hashes: number[] = [];
  findWords(fold(text), { hashes });
  return hashes;
}

/**
 * The terms of the request, the judge's reasons, the tools, and the failed names, which remain if no text is stored.
 */
const extractFields = ({ request, verdicts, steps, failed }: Example): Set<number>[] =>
  [
    hashWords(request),
    verdicts.flatMap(({ outcome, reason = "" }) => (outcome === "failed" ? hashWords(reason) : [])),
    steps.flatMap(({ tool }) => (tool === undefined ? [] : [hashName(tool)])),
    [hashName(failed.join())],
  ].map((hashes, field) => new Set(hashes.map((hash) => (hash << 2) | field)));

function scaleToLength(entries: [number, number][], length: number): [number, number][] {
  const currentLength = Math.sqrt(sumBy(entries, ([, value]) => value ** 2));
  return entries.map(([term, value]) => [term, (value * length) / currentLength]);
}

/** Unit vectors in which rare terms count most, so that a template shared by all requests makes none of them alike. */
function buildVectors(examples: Example[]): Vector[] {
  const fields = examples.map(extractFields);
  const uses: Vector = new Map();
  for (const terms of fields.flat()) for (const term of terms) uses.set(term, (uses.get(term) ?? 0) + 1);
  const rarity = (term: number): [number, number] => [term, Math.log((examples.length + 1) / uses.get(term)!)];
  return fields.map((own) => {
    const entries = own.flatMap((terms, field) => {
      const rarities = [...terms].map(rarity);
      // A field weighs as much as its rarest term, so one that is the same in every failure has little effect.
      return scaleToLength(rarities, FIELD_WEIGHTS[field]! * Math.max(...rarities.map(([, value]) => value)));
    });
    return new Map(scaleToLength(entries, 1));
  });
}

/** Heaviest first, each failure joins the group whose centre is nearest, or starts one. */
export function groupBySimilarity(failures: WeightedFailure[]): WeightedFailure[][] {
  const sorted = failures.toSorted((a, b) => b.traffic - a.traffic);
  const groups: { members: WeightedFailure[]; squaredLength: number }[] = [];
  // The sum of each group's vectors, by term, so that a failure meets only the groups it shares a term with.
  const sums = new Map<number, Vector>();
  for (const [index, vector] of buildVectors(sorted.map(({ example }) => example)).entries()) {
    const dots = new Float64Array(groups.length + 1);
    for (const [term, value] of vector) sums.get(term)?.forEach((sum, group) => (dots[group]! += sum * value));
    const cosines = groups.map(({ squaredLength }, group) => dots[group]! / Math.sqrt(squaredLength));
    const best = Math.max(MIN_SIMILARITY, ...cosines);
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

const MAX_GROUPS = 40;
const MAX_EXAMPLES_PER_GROUP = 6;

const partKey = ({ example }: WeightedFailure): string => JSON.stringify([example.failed, example.version]);

const splitIntoParts = (failures: WeightedFailure[]): FailurePart[] =>
  [...groupBy(failures, partKey).values()].map((same) => ({
    failed: same[0]!.example.failed,
    version: same[0]!.example.version,
    traffic: sumBy(same, ({ traffic }) => traffic),
  }));

/** The first of each list, then the second of each, and so on. */
const interleave = <T>(lists: T[][]): T[] =>
  lists
    .flatMap((list) => list.map((value, turn) => ({ value, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ value }) => value);

/** Each evaluator's largest group comes before any evaluator's second, so that a rare kind of failure gets a place. */
function rankGroups(groups: WeightedFailure[][]): WeightedFailure[][] {
  const names = new Set(groups.flat().flatMap(({ example }) => example.failed));
  const rankings = [...names].map((name) =>
    groups
      .map((group) => ({
        group,
        traffic: sumBy(group, (one) => (one.example.failed.includes(name) ? one.traffic : 0)),
      }))
      .filter(({ traffic }) => traffic > 0)
      .sort((a, b) => b.traffic - a.traffic)
      .map(({ group }) => group),
  );
  return [...new Set(interleave(rankings))];
}

/** The first examples that fit. */
export function takeFitting(examples: Example[], bytes: number): Example[] {
  return examples.filter((example) => (bytes -= measureBytes(example)) >= 0);
}

/** Groups the failures, with as many examples as fit in `bytes`. No traffic is lost with a group that has no room. */
export function groupFailures(failures: WeightedFailure[], bytes: number): Failures {
  const groups = rankGroups(groupBySimilarity(failures));
  const candidates = groups.slice(0, MAX_GROUPS);
  // One example of each part comes first, so that every filter finds one.
  const wanted = candidates.map((group) =>
    interleave([...groupBy(group, partKey).values()])
      .slice(0, MAX_EXAMPLES_PER_GROUP)
      .map(({ example }) => example),
  );
  const shown = new Set(
    takeFitting(interleave(wanted), bytes - measureBytes([...candidates, failures].map(splitIntoParts))),
  );
  const withRoom = wanted.map((examples) => examples.filter((one) => shown.has(one))).filter((kept) => kept.length > 0);
  return {
    weighted: failures.some(({ example }) => example.weight !== null),
    groups: withRoom.map((examples, index) => ({ parts: splitIntoParts(groups[index]!), examples })),
    rest: splitIntoParts(groups.slice(withRoom.length).flat()),
  };
}
