import { setImmediate } from "node:timers/promises";

/** A fake clock with a list of things to come. Between two of them, all promises that can settle do. */
export function timeline(start) {
  let now = start;
  const coming = [];
  return {
    now: () => now,
    at(time, action) {
      const later = coming.findLastIndex((event) => event.time > time);
      coming.splice(later + 1, 0, { time, action });
    },
    async run() {
      for (let event = coming.pop(); event; event = coming.pop()) {
        now = Math.max(now, event.time);
        event.action();
        await setImmediate();
      }
    },
  };
}
