// Reads bare scores, which come with no label, type or bounds, by the scale that the scores of their name show.
import type { EvaluationEvent } from "../traces/evaluation-events.ts";

/** The highest score of each name's scale. */
export type Scales = Map<string, number>;

const TOPS = [1, 5, 10, 100];

/** Gives each name the smallest usual scale that holds its scores. A 1 shows nothing, as it may be a star or a thumb. */
export function findScales(events: EvaluationEvent[]): Scales {
  const scales: Scales = new Map();
  for (const { name, bareScore } of events) {
    if (bareScore === undefined || (bareScore === 1 && !/thumb/i.test(name))) continue;
    const top = TOPS.find((one) => bareScore <= one);
    if (top && top > (scales.get(name) ?? 0)) scales.set(name, top);
  }
  return scales;
}

/** Gives nothing where the scale is unknown. */
export function isPositive({ name, positive, bareScore }: EvaluationEvent, ...known: Scales[]): boolean | undefined {
  if (bareScore === undefined) return positive;
  const top = Math.max(...known.map((scales) => scales.get(name) ?? 0));
  return top > 0 && bareScore <= top ? bareScore > top / 2 : undefined;
}
