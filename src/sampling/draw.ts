// Draws a pool's sample: the diverse picks, the random picks, their weights, and why each diverse pick was chosen.
import { runChecks } from "../checks/checks.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { compareText } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { arrangeCandidates, drawBalanced } from "./balanced.ts";
import { farthestFirst } from "./farthest-first.ts";
import { decodeSignatures, encodeSignature } from "./minhash.ts";
import type { ClosedPool } from "./pool.ts";
import { profilePool, signUnit } from "./profile.ts";
import { shuffled } from "./random.ts";
import { findSignalSources, getHashes, type TextRange } from "./signals.ts";
import { fold } from "./words.ts";

/** A pick holds no text. `explainPick` turns its `why` into words. */
export interface Pick {
  traceId: string;
  key?: string;
  pickedAs: "diverse" | "random" | "feedback" | "all";
  weight: number | null;
  duplicates: number;
  certain?: boolean;
  stratum?: number;
  why?: PickReason;
  signature: string;
}

export interface DrawOptions {
  budget: number;
  randomShare: number;
  seed: string;
  /** The signatures of recent picks. Diverse picks keep away from them; the random draw ignores them. */
  memory: string[];
}

const MEMORY_SIZE = 1200;

export function drawSample(pool: ClosedPool, { budget, randomShare, seed, memory }: DrawOptions): Pick[] {
  if (budget <= 0) return [];
  const fits = pool.units.length <= budget;
  // Ties go to the first candidate, so the order must not depend on time or trace id.
  const units = fits
    ? pool.units.toSorted((a, b) => compareText(interactionKey(a), interactionKey(b)))
    : shuffled(pool.units, `ties ${seed}`);
  const profile = profilePool(units);
  const makePick = (index: number, pickedAs: Pick["pickedAs"], items: number | null): Pick => ({
    traceId: units[index]!.traceId,
    ...(units[index]!.key && { key: units[index]!.key }),
    pickedAs,
    weight: items && items * pool.scale,
    duplicates: units[index]!.copies - 1,
    signature: encodeSignature(signUnit(profile, index)),
  });
  if (fits) return units.map((unit, index) => makePick(index, "all", unit.items));

  const randomCount = randomShare > 0 ? Math.max(1, Math.round(budget * randomShare)) : 0;
  const diverse = farthestFirst(profile, budget - randomCount, decodeSignatures(memory));
  const taken = new Set(diverse.map(({ index }) => index));
  const candidates = randomCount > 0 ? arrangeCandidates(units, profile.terms, taken, randomCount, seed) : [];
  return [
    ...diverse.map(({ index, distance, rareSignals }) => ({
      ...makePick(index, "diverse", randomCount > 0 ? units[index]!.items : null),
      why: {
        distance: Math.round(100 * distance) / 100,
        signalIndexes: rareSignals.map((hash) => getHashes(units[index]!.signals).indexOf(hash)),
      },
    })),
    ...drawBalanced(units, candidates, randomCount, seed).map(({ index, items, ...place }) => ({
      ...makePick(index, "random", items),
      ...place,
    })),
  ];
}

/** Adds the picks' signatures to the memory, which keeps the most recent ones without repeats. */
export function updateMemory(memory: string[], picks: Pick[]): string[] {
  const fresh = new Set(picks.map((pick) => pick.signature));
  return [...memory.filter((signature) => !fresh.has(signature)), ...fresh].slice(-MEMORY_SIZE);
}

export interface PickReason {
  distance: number;
  /** The indexes of the rare signals among the pick's signals. */
  signalIndexes: number[];
}

const WORDS_SHOWN = 3;
const WORD_CHARS = 24;
/** An n-gram may cross punctuation, but a phrase that we show ends there. */
const PHRASE = /\p{L}[\p{L}\p{M}\p{Cf}'’]*/gu;

/** Merges the overlapping n-grams of an unspaced script into phrases. */
function mergeOverlapping(ranges: TextRange[]): TextRange[] {
  const phrases: TextRange[] = [];
  for (const { start, end } of ranges.toSorted((a, b) => a.start - b.start)) {
    const last = phrases.at(-1);
    if (last && start < last.end) last.end = end;
    else phrases.push({ start, end });
  }
  return phrases;
}

/**
 * Says why a diverse pick was chosen, in the user's own words. In a small pool, stop words are as rare as any subject,
 * but in every language they are short. So we show the longest words, in their original order.
 */
export function explainPick(
  { why }: { why?: PickReason },
  interaction: Interaction,
  shown = interaction.userText,
): Item["why"] {
  if (!why) return undefined;
  const sources = findSignalSources(interaction, runChecks(interaction));
  const rare = why.signalIndexes.flatMap((index) => sources[index] ?? []);
  const text = fold(interaction.userText);
  // A word that was redacted from the request must not show here.
  const shownText = fold(shown);
  const phrases = mergeOverlapping(rare.filter((source) => typeof source !== "string"))
    .flatMap(({ start, end }) => text.slice(start, end).match(PHRASE) ?? [])
    .filter((phrase) => shownText.includes(phrase));
  const longest = phrases.toSorted((a, b) => b.length - a.length).slice(0, WORDS_SHOWN);
  const words = [...new Set(phrases)].filter((one) => longest.includes(one)).map((one) => shorten(one, WORD_CHARS));
  return { distance: why.distance, signals: [...rare.filter((source) => typeof source === "string"), ...words] };
}
