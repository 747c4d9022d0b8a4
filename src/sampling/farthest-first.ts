import { cover, meritOf, rareSignalsOf, stagesOf, type Uncovered, uncoveredAfter } from "./merit.ts";
import { differences, HASHES, type Signature } from "./minhash.ts";
import { signatureOf, type Survey } from "./survey.ts";
import { Tournament } from "./tournament.ts";

export interface Chosen {
  /** In the list of units. */
  place: number;
  /** To the nearest earlier or remembered pick. */
  distance: number;
  rareSignals: number[];
}

/** Once this share of the ceilings has been corrected one by one, it is cheaper to renew them all in one sweep. */
const STALE_SHARE = 1 / 32;

/**
 * Picks the unit of the greatest merit, `count` times; of equals, the first. Within a stage a merit can only fall, so
 * its last value is a ceiling: a unit is looked at, signed and compared only while it leads.
 */
export function farthestFirst(survey: Survey, count: number, remembered: Signature[]): Chosen[] {
  const size = survey.costs.length;
  const landmarks = [...remembered];
  const signatures = new Map<number, Signature>();
  const distances = new Float64Array(size).fill(1);
  const compared = new Int32Array(size);
  const ceilings = new Tournament(size);
  const chosen: Chosen[] = [];
  let corrections = 0;

  function signatureAt(place: number): Signature {
    if (!signatures.has(place)) signatures.set(place, signatureOf(survey, place));
    return signatures.get(place)!;
  }

  /** Compares a unit with the landmarks that it has not met, until one is nearer than all before. */
  function comesNearer(place: number): boolean {
    const signature = signatureAt(place);
    while (distances[place]! > 0 && compared[place]! < landmarks.length) {
      const distance = differences(signature, landmarks[compared[place]!++]!) / HASHES;
      if (distance >= distances[place]!) continue;
      distances[place] = distance;
      return true;
    }
    return false;
  }

  function rankAll(uncovered: Uncovered): void {
    ceilings.setAll((place) => meritOf(survey, uncovered, place, distances[place]!));
    for (const { place } of chosen) ceilings.set(place, -Infinity);
    corrections = 0;
  }

  /** The first leader whose ceiling proves to be its merit. */
  function findBest(uncovered: Uncovered): number {
    for (;;) {
      const place = ceilings.winner;
      const merit = meritOf(survey, uncovered, place, distances[place]!);
      if (merit < ceilings.greatest) {
        ceilings.set(place, merit);
        corrections++;
      } else if (!comesNearer(place)) return place;
    }
  }

  for (const { until, lean } of stagesOf(count)) {
    const taken = chosen.map(({ place }) => place);
    const uncovered = uncoveredAfter(survey, taken, lean);
    rankAll(uncovered);
    while (chosen.length < until) {
      if (corrections > size * STALE_SHARE) rankAll(uncovered);
      const place = findBest(uncovered);
      chosen.push({ place, distance: distances[place]!, rareSignals: rareSignalsOf(survey, uncovered, place) });
      ceilings.set(place, -Infinity);
      landmarks.push(signatureAt(place));
      cover(survey, uncovered, place);
    }
  }
  return chosen;
}
