import { runChecks } from "../checks/checks.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { farthestFirst } from "./farthest-first.ts";
import { decodeSignatures, encodeSignature } from "./minhash.ts";
import type { ClosedPool, Unit } from "./pool.ts";
import { seededNumbers, shuffled } from "./random.ts";
import { hashesOf, sourcesOf, type Stretch } from "./signals.ts";
import { signatureOf, survey } from "./survey.ts";
import { fold } from "./words.ts";

/** A pick holds no text. For an item's `why`, with its signals in words, call `whyOf(pick, interaction)`. */
export interface Pick {
  traceId: string;
  pickedAs: "diverse" | "random" | "all";
  weight: number | null;
  duplicates: number;
  certain?: boolean;
  why?: Reason;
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
  // Of equal candidates the first is picked, so their order must owe nothing to time or trace id.
  const units = fits
    ? pool.units.toSorted((a, b) => compareText(a.traceId, b.traceId))
    : shuffled(pool.units, `ties ${seed}`);
  const surveyed = survey(units);
  const pickOf = (place: number, pickedAs: Pick["pickedAs"], items: number | null): Pick => ({
    traceId: units[place]!.traceId,
    pickedAs,
    weight: items && items * pool.scale,
    duplicates: units[place]!.copies - 1,
    signature: encodeSignature(signatureOf(surveyed, place)),
  });
  if (fits) return units.map((unit, place) => pickOf(place, "all", unit.items));

  const randomCount = randomShare > 0 ? Math.max(1, Math.round(budget * randomShare)) : 0;
  const diverse = farthestFirst(surveyed, budget - randomCount, decodeSignatures(memory));
  const taken = new Set(diverse.map(({ place }) => place));
  return [
    ...diverse.map(({ place, distance, rareSignals }) => ({
      ...pickOf(place, "diverse", randomCount > 0 ? units[place]!.items : null),
      why: {
        distance: Math.round(100 * distance) / 100,
        signalPlaces: rareSignals.map((hash) => hashesOf(units[place]!.signals).indexOf(hash)),
      },
    })),
    ...drawInProportion(units, taken, randomCount, seed).map(({ place, items, certain }) => ({
      ...pickOf(place, "random", items),
      ...(certain && { certain }),
    })),
  ];
}

/** The memory after these picks: the most recent signatures, each once. */
export function updateMemory(memory: string[], picks: Pick[]): string[] {
  const fresh = new Set(picks.map((pick) => pick.signature));
  return [...memory.filter((signature) => !fresh.has(signature)), ...fresh].slice(-MEMORY_SIZE);
}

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

export interface Reason {
  distance: number;
  /** Where the rare signals lie among those of the pick. */
  signalPlaces: number[];
}

const WORDS_SHOWN = 3;
const WORD_CHARS = 24;
/** A run may reach across punctuation, but a phrase ends there. */
const PHRASE = /\p{L}[\p{L}\p{M}\p{Cf}'’]*/gu;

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
