import { expect, test } from "vitest";
import { stateSizesOver } from "./long-run.ts";

// The `state` benchmark plays the whole year.
test("state stops growing under hourly runs", { timeout: 300_000 }, async () => {
  const days = await stateSizesOver(21);
  const growth = (from, to) => days[to].bytes - days[from].bytes;
  expect(growth(14, 20)).toBeLessThan(growth(0, 6) / 20);
  expect(days[20].documents).toBe(days[0].documents);
  expect(days[20].open).toBeLessThanOrEqual(4);
});
