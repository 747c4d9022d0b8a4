// Tests on the places at which something occurs in a sequence, such as a sentence among the picks in order of time.

/** Fewer occurrences make no change. */
export const MIN_OCCURRENCES = 3;
/** Negative log probabilities. There is one stretch before the first occurrence, but many between the others. */
const FIRST_GAP_THRESHOLD = 6.5;
const THRESHOLD = 12;
const MIN_STREAK = 8;

const measureSurprise = (gap: number, density: number): number => -gap * Math.log(1 - Math.min(0.9, density));

/** Splits the places where they are further apart than `isApart` allows. */
function split(places: number[], isApart: (gap: number) => boolean): number[][] {
  const groups: number[][] = [];
  for (const [index, place] of places.entries()) {
    if (index === 0 || isApart(place - places[index - 1]! - 1)) groups.push([]);
    groups.at(-1)!.push(place);
  }
  return groups;
}

const measureExtent = (places: number[]): number => places.at(-1)! - places[0]! + 1;

/** The spells that begin after an absence which chance does not explain: a first appearance, or a return. */
export function findArrivals(places: number[]): number[][] {
  const extent = measureExtent(places);
  return split(places, (gap) => measureSurprise(gap, places.length / (extent - gap)) >= THRESHOLD).filter(
    (spell, index) =>
      spell.length >= MIN_OCCURRENCES &&
      (index > 0 || measureSurprise(spell[0]!, spell.length / measureExtent(spell)) >= FIRST_GAP_THRESHOLD),
  );
}

/** Whether, for some time, it was at every one of the `length` places, and not just because it is common. */
export function wasAlwaysThere(places: number[], length: number): boolean {
  const streaks = split(places, (gap) => gap > 0);
  const isAtAnEnd = places[0] === 0 || places.at(-1) === length - 1;
  if (streaks.length === 1 && isAtAnEnd) return places.length >= MIN_OCCURRENCES;
  const longest = streaks.reduce((most, streak) => Math.max(most, streak.length), 0);
  const elsewhere = (places.length - longest + 1) / (length - longest + 2);
  return (
    places.length / streaks.length >= 2 * MIN_STREAK ||
    (longest >= MIN_STREAK && -longest * Math.log(elsewhere) >= THRESHOLD)
  );
}
