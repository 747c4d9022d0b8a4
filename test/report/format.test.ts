import { expect, test } from "vitest";
import { percentWithin, range } from "../../src/report/page/format.ts";

test.each([
  [0.774, 0.736, 0.801, "77% 73–81%"],
  [0.896, 0.8951, 0.897, "89.6% 89.5–89.7%"],
  [0.98, 0.972, 0.981, "98.0% 97.2–98.1%"],
  [0.9999, 0.994, 1, "99.9% 99.4–100%"],
  [1, 0.994, 1, "100% 99.4–100%"],
])("an estimate of %d is shown inside its interval, which is rounded outwards", (estimate, low, high, text) => {
  expect(`${percentWithin(estimate, low, high)} ${range(low, high)}`).toBe(text);
});
