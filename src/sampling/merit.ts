import { DEED, isCommon, ONE_OFF, PLAIN } from "./kinds.ts";
import type { Survey } from "./survey.ts";
import { termsAt } from "./terms.ts";

/** From this distance on, all candidates are nearly farthest. Below it they are ranked in steps. */
const FAR = 0.8;
const STEP = 0.1;
const ONE_OFF_WORTH = 0.8;
const COMMON_WORTH = 0.3;
/** About as much as the words of the most novel request. */
const DEED_WORTH = 0.4;
/** Each pick from a family brings the rest of it this much nearer. */
const FAMILY_DECAY = 0.85;

/**
 * The first picks lean to the main subjects, whose requests come again and again, and the rest to those seldom asked.
 * A word's worth is scaled by how often its requests are repeated, to the power `lean`.
 */
export const stagesOf = (count: number): { until: number; lean: number }[] => [
  { until: Math.ceil(count / 3), lean: 0.6 },
  { until: count, lean: -1 },
];

/** What the picks so far have left to show. */
export interface Uncovered {
  /** By term; 0 once a pick has it. */
  worth: Float64Array;
  /** By family. */
  discounts: Float64Array;
}

export function uncoveredAfter(survey: Survey, picks: number[], lean: number): Uncovered {
  const { kinds, terms, families } = survey;
  const worth = new Float64Array(kinds.length).map((_, term) => {
    const kind = kinds[term];
    if (kind === DEED) return DEED_WORTH;
    const repetition = terms.interactions[term]! / terms.requests[term]!;
    return (kind === PLAIN ? 1 : kind === ONE_OFF ? ONE_OFF_WORTH : COMMON_WORTH) * repetition ** lean;
  });
  const uncovered = { worth, discounts: new Float64Array(2 * families.length).fill(1) };
  for (const place of picks) cover(survey, uncovered, place);
  return uncovered;
}

export function cover({ terms, families }: Survey, { worth, discounts }: Uncovered, place: number): void {
  for (const term of termsAt(terms, place)) worth[term] = 0;
  discounts[families[place]!]! *= FAMILY_DECAY;
}

/**
 * The farthest come first, and a deed that no pick has shown is far in itself. Most candidates tie near distance 1,
 * and there the worth of their unseen words, for their length, decides. The whole part of a merit is its step.
 */
export function meritOf(survey: Survey, { worth, discounts }: Uncovered, place: number, distance: number): number {
  const { terms, kinds, costs, families } = survey;
  const { ids, starts } = terms;
  let words = 0;
  let deeds = 0;
  for (let i = starts[place]!, end = starts[place + 1]!; i < end; i++) {
    const term = ids[i]!;
    if (kinds[term] === DEED) deeds += worth[term]!;
    else words += worth[term]!;
  }
  const reach = distance * discounts[families[place]!]!;
  const step = deeds > 0 ? 0 : Math.min(0, Math.floor((reach - FAR) / STEP));
  // The small terms let either factor decide where the other is 0.
  const gain = (words / costs[place]! + 0.001) * (reach * reach + 0.01) + deeds;
  return step + 1 - 1 / (1 + gain);
}

const DEEDS_SHOWN = 4;
const WORDS_KEPT = 5;

/** A unit's rarest deeds and words that no pick has yet, and all words that are as rare. */
export function rareSignalsOf({ terms, kinds }: Survey, { worth }: Uncovered, place: number): number[] {
  const fresh = [...termsAt(terms, place)]
    .filter((term) => worth[term]! > 0 && !isCommon(kinds[term]!))
    .sort((a, b) => terms.requests[a]! - terms.requests[b]!);
  const deeds = fresh.filter((term) => kinds[term] === DEED).slice(0, DEEDS_SHOWN);
  const words = fresh.filter((term) => kinds[term] !== DEED);
  const lastKept = words.slice(0, WORDS_KEPT).at(-1)!;
  return [...deeds, ...words.filter((term) => terms.requests[term]! <= terms.requests[lastKept]!)].map(
    (term) => terms.hashes[term]!,
  );
}
