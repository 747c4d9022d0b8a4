import type { Weighed } from "../results/rollups/reservoir.ts";
import type { Example } from "../results/rollups/schema.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { bytesOf } from "./embed.ts";
import { groupBySimilarity } from "./likeness.ts";
import type { FailurePart, Failures } from "./model.ts";

const MAX_GROUPS = 40;
const MAX_EXAMPLES_PER_GROUP = 6;

const partKey = ({ example }: Weighed): string => JSON.stringify([example.failed, example.version]);

const partsOf = (failures: Weighed[]): FailurePart[] =>
  [...groupBy(failures, partKey).values()].map((same) => ({
    failed: same[0]!.example.failed,
    version: same[0]!.example.version,
    traffic: sumBy(same, ({ traffic }) => traffic),
  }));

/** The first of each list, then the second of each, and so on. */
const inTurns = <T>(lists: T[][]): T[] =>
  lists
    .flatMap((list) => list.map((value, turn) => ({ value, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ value }) => value);

/** Each evaluator's largest group comes before any evaluator's second, so that a rare kind of failure gets a place. */
function byClaimToRoom(groups: Weighed[][]): Weighed[][] {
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
  return [...new Set(inTurns(rankings))];
}

/** The first examples that fit. */
export function within(examples: Example[], bytes: number): Example[] {
  return examples.filter((example) => (bytes -= bytesOf(example)) >= 0);
}

/** Groups the failures, with as many examples as fit in `bytes`. No traffic is lost with a group that has no room. */
export function failuresOf(failures: Weighed[], bytes: number): Failures {
  const groups = byClaimToRoom(groupBySimilarity(failures));
  const candidates = groups.slice(0, MAX_GROUPS);
  // One of each part first, so that a filter finds an example.
  const wanted = candidates.map((group) =>
    inTurns([...groupBy(group, partKey).values()])
      .slice(0, MAX_EXAMPLES_PER_GROUP)
      .map(({ example }) => example),
  );
  const shown = new Set(within(inTurns(wanted), bytes - bytesOf([...candidates, failures].map(partsOf))));
  const withRoom = wanted.map((examples) => examples.filter((one) => shown.has(one))).filter((kept) => kept.length > 0);
  return {
    weighted: failures.some(({ example }) => example.weight !== null),
    groups: withRoom.map((examples, index) => ({ parts: partsOf(groups[index]!), examples })),
    rest: partsOf(groups.slice(withRoom.length).flat()),
  };
}
