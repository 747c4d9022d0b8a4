import { runChecks } from "../checks/checks.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { shorten } from "../util/text.ts";
import { DEED, isCommon } from "./kinds.ts";
import type { Uncovered } from "./merit.ts";
import { sourcesOf, type Stretch } from "./signals.ts";
import type { Survey } from "./survey.ts";
import { termsAt } from "./terms.ts";
import { fold } from "./words.ts";

export interface Reason {
  distance: number;
  /** Where the rare signals lie among those of the pick. */
  signalPlaces: number[];
}

const DEEDS_SHOWN = 4;
const WORDS_KEPT = 5;
const WORDS_SHOWN = 3;
const WORD_CHARS = 24;
/** A run may reach across punctuation, but a phrase ends there. */
const PHRASE = /\p{L}[\p{L}\p{M}\p{Cf}'’]*/gu;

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

/** Overlapping runs of an unspaced script become one phrase. */
function joined(stretches: Stretch[]): Stretch[] {
  const phrases: Stretch[] = [];
  for (const { start, end } of stretches.toSorted((a, b) => a.start - b.start)) {
    const last = phrases.at(-1);
    if (last && start < last.end) last.end = end;
    else phrases.push({ start, end });
  }
  return phrases;
}

/**
 * Why a diverse pick was chosen, in the user's words, from the interaction read again. In a small pool grammar is as
 * rare as any subject, but in every language its words are short: so the longest are shown, in the order they came.
 */
export function explainPick({ why }: { why?: Reason }, interaction: Interaction): Item["why"] {
  if (!why) return undefined;
  const sources = sourcesOf(interaction, runChecks(interaction));
  const rare = why.signalPlaces.flatMap((place) => sources[place] ?? []);
  const text = fold(interaction.userText);
  const phrases = joined(rare.filter((source) => typeof source !== "string")).flatMap(
    ({ start, end }) => text.slice(start, end).match(PHRASE) ?? [],
  );
  const longest = phrases.toSorted((a, b) => b.length - a.length).slice(0, WORDS_SHOWN);
  const words = [...new Set(phrases)].filter((one) => longest.includes(one)).map((one) => shorten(one, WORD_CHARS));
  return { distance: why.distance, signals: [...rare.filter((source) => typeof source === "string"), ...words] };
}
