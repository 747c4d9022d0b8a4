// Draws a pool's sample: the diverse picks, the random picks, their weights, and why each diverse pick was chosen.
import { runChecks } from "../checks/checks.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { farthestFirst } from "./farthest-first.ts";
import { decodeSignatures, encodeSignature } from "./minhash.ts";
import type { ClosedPool, Unit } from "./pool.ts";
import { profilePool, signUnit } from "./profile.ts";
import { seededNumbers, shuffled } from "./random.ts";
import { type Coefficients, encodeFeatures, predictRisks } from "./risk-model.ts";
import { findSignalSources, getHashes, type TextRange } from "./signals.ts";
import { orderByRisk } from "./strata.ts";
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
  /** What the risk models will learn its verdicts from. */
  features: string;
}

export interface DrawOptions {
  budget: number;
  randomShare: number;
  seed: string;
  /** The signatures of recent picks. Diverse picks keep away from them; the random draw ignores them. */
  memory: string[];
  /** Risk models that have learnt from earlier windows. They stratify the random draw, and affect nothing else. */
  models?: Coefficients[];
}

const MEMORY_SIZE = 1200;

export function drawSample(pool: ClosedPool, { budget, randomShare, seed, memory, models }: DrawOptions): Pick[] {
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
    features: encodeFeatures(units[index]!.signals),
  });
  if (fits) return units.map((unit, index) => makePick(index, "all", unit.items));

  const randomCount = randomShare > 0 ? Math.max(1, Math.round(budget * randomShare)) : 0;
  const diverse = farthestFirst(profile, budget - randomCount, decodeSignatures(memory));
  const taken = new Set(diverse.map(({ index }) => index));
  return [
    ...diverse.map(({ index, distance, rareSignals }) => ({
      ...makePick(index, "diverse", randomCount > 0 ? units[index]!.items : null),
      why: {
        distance: Math.round(100 * distance) / 100,
        signalIndexes: rareSignals.map((hash) => getHashes(units[index]!.signals).indexOf(hash)),
      },
    })),
    ...drawInProportion(units, taken, randomCount, seed, models).map(({ index, items, certain, stratum }) => ({
      ...makePick(index, "random", items),
      ...(certain && { certain }),
      ...(stratum !== undefined && { stratum }),
    })),
  ];
}

/** Adds the picks' signatures to the memory, which keeps the most recent ones without repeats. */
export function updateMemory(memory: string[], picks: Pick[]): string[] {
  const fresh = new Set(picks.map((pick) => pick.signature));
  return [...memory.filter((signature) => !fresh.has(signature)), ...fresh].slice(-MEMORY_SIZE);
}

export interface Drawn {
  /** The unit's index in the pool. */
  index: number;
  /** The pool traffic that this pick stands for. */
  items: number;
  certain: boolean;
  /** Its place in the order of the draw, if risk models set that order. */
  stratum?: number;
}

/**
 * Draws `count` units without replacement, each with a chance in proportion to its traffic. More than `count` units
 * must be left outside `taken`. A unit whose chance would reach 1 is certain, and stands only for itself.
 */
export function drawInProportion(
  units: Unit[],
  taken: Set<number>,
  count: number,
  seed: string,
  models: Coefficients[] = [],
): Drawn[] {
  const itemsAt = (index: number) => units[index]!.items;
  const certain: Drawn[] = [];
  let rest = units.map((_, index) => index).filter((index) => !taken.has(index));
  while (certain.length < count) {
    const step = sumBy(rest, itemsAt) / (count - certain.length);
    const sure = rest.filter((index) => itemsAt(index) >= step);
    if (sure.length === 0)
      return [...certain, ...drawSystematic(step, units, rest, seed, models).slice(0, count - certain.length)];
    for (const index of sure) certain.push({ index, items: itemsAt(index), certain: true });
    rest = rest.filter((index) => itemsAt(index) < step);
  }
  return certain;
}

/** Units are ordered by risk down to this share of a pick's traffic. A finer order gains nothing. */
const LEAF_SHARE = 0.25;

/**
 * Systematic sampling. The units are grouped by version, so that each gets its share. Within a version they are in
 * order of their predicted risk, or else in random order.
 */
function drawSystematic(step: number, units: Unit[], indexes: number[], seed: string, models: Coefficients[]): Drawn[] {
  const risks = predictRisks(models, units);
  const byVersion = groupBy(shuffled(indexes, `order ${seed}`), (index) => units[index]!.version);
  const offset = seededNumbers(`offset ${seed}`, 1)();
  const drawn: Drawn[] = [];
  let reached = 0;
  for (const group of byVersion.values()) {
    for (const index of orderByRisk(group, units, risks, LEAF_SHARE * step)) {
      reached += units[index]!.items;
      if (reached > (offset + drawn.length) * step) drawn.push({ index, items: step, certain: false });
    }
  }
  return models.length > 0 ? drawn.map((pick, stratum) => ({ ...pick, stratum })) : drawn;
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
