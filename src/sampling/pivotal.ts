// Draws a fixed number of units with unequal, known chances, spread evenly along their order. It is the ordered pivotal
// method (Deville and Tillé).
import { sumBy } from "../util/collections.ts";
import { seededNumbers } from "./random.ts";

/** A unit that may be drawn. */
export interface Candidate {
  /** The unit's index in the pool. */
  index: number;
  /** Its chance is in proportion to this. */
  size: number;
  /** The pool traffic that it stands for. */
  items: number;
}

const ROUNDING = 1e-9;

/** The size from which a candidate is sure to be drawn. The others' chances are their sizes over this. */
function findStep(candidates: Candidate[], count: number): number {
  for (let rest = candidates; ;) {
    const step = sumBy(rest, ({ size }) => size) / (count - candidates.length + rest.length);
    const unsure = rest.filter(({ size }) => size < step);
    if (unsure.length === rest.length) return step;
    rest = unsure;
  }
}

/**
 * Draws `count` of the candidates without replacement, and divides each one's `items` by its chance. Those that were
 * `certain` come first, and the others keep their order.
 */
export function drawPivotal(
  candidates: Candidate[],
  count: number,
  seed: string,
): (Candidate & { certain: boolean })[] {
  if (count === 0) return [];
  const step = count < candidates.length ? findStep(candidates, count) : 0;
  const next = seededNumbers(seed, candidates.length);
  const drawn: Candidate[] = [];
  // Each candidate meets the one that is still undecided. One of the two is then drawn or dropped, and the other goes on
  // with what is left of their chances.
  let undecided: Candidate | undefined;
  let carried = 0;
  for (const candidate of candidates) {
    if (candidate.size >= step) continue;
    const chance = candidate.size / step;
    carried += chance;
    if (carried < 1 - ROUNDING) {
      if (next() * carried < chance || !undecided) undecided = candidate;
      continue;
    }
    if (undecided && next() * (2 - carried) < 1 - chance) {
      drawn.push(undecided);
      undecided = candidate;
    } else drawn.push(candidate);
    carried--;
  }
  return [
    ...candidates.filter(({ size }) => size >= step).map((one) => ({ ...one, certain: true })),
    ...drawn.map((one) => ({ ...one, items: (one.items * step) / one.size, certain: false })),
  ];
}
