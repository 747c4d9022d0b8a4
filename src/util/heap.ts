import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { sumBy } from "./collections.ts";

const MAX_YOUNG_BYTES = 32 * 1024 * 1024;
const CHECK_EVERY_MS = 50;

/**
 * Has V8 collect sooner than it would on a machine with much memory, because most of the peak of reading traces is
 * garbage. This affects the whole process, so only an entry point may call it.
 */
export function limitHeapGrowth(): void {
  let [wasFull, lastOldBytes] = [false, 0];
  setInterval(() => {
    const spaces = getHeapSpaceStatistics();
    // Node 24 lets the young generation grow to four times Node 20's. `--max-semi-space-size` would hold it, but only
    // on Node's own command line.
    const isFull = (spaces.find((space) => space.space_name === "new_space")?.space_size ?? 0) > MAX_YOUNG_BYTES / 2;
    if (isFull !== wasFull) setFlagsFromString(`--semi-space-growth-factor=${isFull ? 1 : 2}`);
    // The old generation may grow to four times its live size. Twice would slow a command whose heap is all live, so
    // it is set only once a collection has freed a third.
    const oldBytes = sumBy(spaces, (space) => (space.space_name.startsWith("new_") ? 0 : space.space_used_size));
    if (oldBytes < (lastOldBytes * 2) / 3) setFlagsFromString("--heap-growing-percent=100");
    [wasFull, lastOldBytes] = [isFull, oldBytes];
  }, CHECK_EVERY_MS).unref();
}
