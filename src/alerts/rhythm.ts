// Other users come by night than by day, so a healthy rate swings. One sine wave a day is fitted to it.
import * as z from "zod";
import { DAY, type Window } from "../util/time.ts";
import type { Sample } from "./figures.ts";

/** As if this many traces had already shown no swing, so that noise, or a drop under way, is not taken for one. */
const PRIOR_SIZE = 1500;
const MEMORY_SIZE = 20_000;

export const rhythmSchema = z.object({ cos: z.number(), sin: z.number(), size: z.number() });
export type Rhythm = z.infer<typeof rhythmSchema>;

export const NO_RHYTHM: Rhythm = { cos: 0, sin: 0, size: 0 };

/** The waves' means over a window: nothing, for one of whole days. */
function wavesIn({ from, to }: Window): { cos: number; sin: number } {
  const half = (Math.PI * Math.max(1, to - from)) / DAY;
  const middle = (2 * Math.PI * (from % DAY)) / DAY + half;
  const height = Math.sin(half) / half;
  return { cos: height * Math.cos(middle), sin: height * Math.sin(middle) };
}

/** How far above its baseline the rate usually is at this time of day. */
export function liftIn(rhythm: Rhythm, window: Window): number {
  const { cos, sin } = wavesIn(window);
  return (2 * (rhythm.cos * cos + rhythm.sin * sin)) / (rhythm.size + PRIOR_SIZE);
}

export function withBeat(rhythm: Rhythm, window: Window, { rate, size }: Sample, baseline: number): Rhythm {
  const { cos, sin } = wavesIn(window);
  const fading = 1 - size / MEMORY_SIZE;
  const surplus = size * (rate - baseline);
  return {
    cos: rhythm.cos * fading + surplus * cos,
    sin: rhythm.sin * fading + surplus * sin,
    size: rhythm.size * fading + size,
  };
}
