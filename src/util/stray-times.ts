import { DAY, type Window } from "./time.ts";

/** Times that lie further than this from all the others are taken for a wrong clock's. */
export const STRAY_GAP_MS = 30 * DAY;

/** The largest group of times without such a gap, of equal groups the later, and how many times are outside it. */
export function findMainRange(times: number[]): (Window & { strays: number }) | undefined {
  const sorted = Float64Array.from(times).sort();
  let main: ReturnType<typeof findMainRange>;
  let start = 0;
  for (const [index, time] of sorted.entries()) {
    if ((sorted[index + 1] ?? Infinity) - time <= STRAY_GAP_MS) continue;
    const strays = sorted.length - (index + 1 - start);
    if (!main || strays <= main.strays) main = { from: sorted[start]!, to: time + 1, strays };
    start = index + 1;
  }
  return main;
}
