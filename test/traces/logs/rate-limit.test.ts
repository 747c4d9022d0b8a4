import { afterEach, expect, it, vi } from "vitest";
import { runWithRetries } from "../../../src/traces/sources/logs/client.ts";
import { SECOND } from "../../../src/util/time.ts";

afterEach(() => vi.useRealTimers());

it("starts at most 200 queries in any 30 seconds, and time in the queue does not count towards a deadline", async () => {
  vi.useFakeTimers();
  const starts = [];
  const query = () => runWithRetries(async () => starts.push(Date.now()), { deadlineMs: SECOND, signal: undefined });
  const early = Array.from({ length: 100 }, query);
  await vi.advanceTimersByTimeAsync(25 * SECOND);
  const all = Promise.all([...early, ...Array.from({ length: 400 }, query)]);
  await vi.advanceTimersByTimeAsync(40 * SECOND);
  expect(await all).toHaveLength(500);
  expect(Math.min(...starts.slice(200).map((start, i) => start - starts[i]))).toBeGreaterThan(30 * SECOND);
});
