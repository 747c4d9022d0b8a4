import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

const MAX_YOUNG_BYTES = 32 * 1024 * 1024;
const CHECK_EVERY_MS = 50;

/**
 * Holds V8's young generation to the size that Node 20 allows. Node 24 lets it grow to four times that, which doubles
 * the peak memory of reading traces. `--max-semi-space-size` would do it, but only on Node's own command line.
 * This affects the whole process, so only an entry point may call it.
 */
export function limitYoungGeneration(): void {
  let wasFull = false;
  setInterval(() => {
    const young = getHeapSpaceStatistics().find((space) => space.space_name === "new_space");
    const isFull = (young?.space_size ?? 0) > MAX_YOUNG_BYTES / 2;
    if (isFull !== wasFull) setFlagsFromString(`--semi-space-growth-factor=${isFull ? 1 : 2}`);
    wasFull = isFull;
  }, CHECK_EVERY_MS).unref();
}
