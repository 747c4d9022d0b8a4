// Draws picks for people to review, by priority sampling (Duffield, Lund and Thorup). Each pick has a permanent random
// number, so a later draw only raises the threshold of an earlier one, and every pick's chance stays known.
import { seededNumbers } from "./random.ts";

/** The weight of each pick that can be drawn, by its key. */
export type Frame = Map<string, number>;

/** Draws `count` picks that are not yet `taken`, each with a chance in proportion to its weight. */
export function drawByPriority(
  frame: Frame,
  taken: Set<string>,
  count: number,
  seed: string,
): { picks: string[]; threshold: number | null } {
  const ranked = [...frame]
    .filter(([key]) => !taken.has(key))
    .map(([key, weight]) => ({ key, rank: seededNumbers(`review ${seed} ${key}`, 1)() / weight }))
    .sort((a, b) => a.rank - b.rank);
  return { picks: ranked.slice(0, count).map(({ key }) => key), threshold: ranked[count]?.rank ?? null };
}

export interface AnsweredDraw {
  frame: Frame;
  threshold: number | null;
  /** The share of this draw's picks that people have labelled. */
  answered: number;
}

/** The chance that a pick is drawn and then labelled, for each pick that has any. `draws` are oldest first. */
export function computeChances(draws: AnsweredDraw[]): Map<string, number> {
  const drawnSoFar = new Map<string, number>();
  const chances = new Map<string, number>();
  for (const { frame, threshold, answered } of draws) {
    for (const [key, weight] of frame) {
      const [before, after] = [drawnSoFar.get(key) ?? 0, Math.min(1, weight * (threshold ?? Infinity))];
      if (after <= before) continue;
      drawnSoFar.set(key, after);
      if (answered > 0) chances.set(key, (chances.get(key) ?? 0) + (after - before) * answered);
    }
  }
  return chances;
}
