import { compareText } from "../util/collections.ts";
import { farthestFirst } from "./farthest-first.ts";
import { decodeSignatures, encodeSignature } from "./minhash.ts";
import type { ClosedPool } from "./pool.ts";
import { drawInProportion } from "./random-draw.ts";
import { shuffled } from "./random.ts";
import { hashesOf } from "./signals.ts";
import { signatureOf, survey } from "./survey.ts";
import type { Reason } from "./why.ts";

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
