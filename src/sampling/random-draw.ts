import { groupBy, sumBy } from "../util/collections.ts";
import type { Unit } from "./pool.ts";
import { seededNumbers, shuffled } from "./random.ts";

export interface Drawn {
  /** In the list of units. */
  place: number;
  /** The items of the pool that it stands for. */
  items: number;
  certain: boolean;
}

/**
 * Draws `count` of the units not taken, which must be more than that, without replacement and each with a chance in
 * proportion to its traffic. A unit whose chance would reach 1 is certain, and stands for itself alone.
 */
export function drawInProportion(units: Unit[], taken: Set<number>, count: number, seed: string): Drawn[] {
  const itemsAt = (place: number) => units[place]!.items;
  const certain: Drawn[] = [];
  let rest = units.map((_, place) => place).filter((place) => !taken.has(place));
  while (certain.length < count) {
    const step = sumBy(rest, itemsAt) / (count - certain.length);
    const sure = rest.filter((place) => itemsAt(place) >= step);
    if (sure.length === 0) return [...certain, ...drawEvery(step, units, rest, seed).slice(0, count - certain.length)];
    for (const place of sure) certain.push({ place, items: itemsAt(place), certain: true });
    rest = rest.filter((place) => itemsAt(place) < step);
  }
  return certain;
}

/** Lays the units end to end in random order, a version's together so that each gets its share, and takes even steps. */
function drawEvery(step: number, units: Unit[], places: number[], seed: string): Drawn[] {
  const byVersion = groupBy(shuffled(places, `order ${seed}`), (place) => units[place]!.version);
  const offset = seededNumbers(`offset ${seed}`, 1)();
  const drawn: Drawn[] = [];
  let reached = 0;
  for (const line of byVersion.values()) {
    for (const place of line) {
      reached += units[place]!.items;
      if (reached > (offset + drawn.length) * step) drawn.push({ place, items: step, certain: false });
    }
  }
  return drawn;
}
