import { groupBy } from "../../../util/collections.ts";
import { mergeRanges, type Window } from "../../../util/time.ts";
import type { EarlierRead } from "../source.ts";
import { anyOf, datetime, within } from "./kql.ts";

/**
 * Counts the spans of `window` that came after their interaction was read, with no join: each trace counts its spans
 * past each moment of reading (`perTrace`), and the stretch in which it began says which count is its own (`total`).
 * All reads made before the window began are one moment, so a day of them keeps the query short.
 */
export function lateSpansKql(window: Window, reads: EarlierRead[]): { perTrace: string[]; total: string } {
  const earlier = reads
    .filter(({ from, readAt }) => from < window.from && readAt < window.to)
    .map((read) => ({ ...read, to: Math.min(read.to, window.from) }));
  const moments = [...groupBy(earlier, ({ readAt }) => (readAt < window.from ? undefined : readAt))];
  return {
    perTrace: moments.map(([readAt], i) => {
      const isLate = readAt === undefined ? `>= ${datetime(window.from)}` : `> ${datetime(readAt)}`;
      return `late${i} = countif(ingested ${isLate})`;
    }),
    total: moments.reduce((otherwise, [, stretches], i) => {
      const beganThen = anyOf(...mergeRanges(stretches).map((stretch) => within("began", stretch)));
      return `iff(${beganThen}, late${i}, ${otherwise})`;
    }, "0"),
  };
}
