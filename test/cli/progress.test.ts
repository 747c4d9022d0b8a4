import { expect, test } from "vitest";
import { createProgressFormatter } from "../../src/cli/progress.ts";

/** What is shown of 100 windows that take three seconds each, and of a step that comes between them. */
function show(isTerminal, between?) {
  let now = 0;
  const format = createProgressFormatter(isTerminal, () => now);
  return Array.from({ length: 101 }, (_, done) => {
    now = 3000 * done;
    return [format("Windows", done, 100), between && (now += 1500) && format(between)];
  })
    .flat()
    .filter(Boolean);
}

test("a terminal gets a bar with the time left", () => {
  const shown = show(true);
  expect([shown[0], shown[25], shown[90], shown[100]]).toEqual([
    "Windows: ░░░░░░░░░░░░░░░░░░░░ 0 of 100",
    "Windows: █████░░░░░░░░░░░░░░░ 25 of 100, about 4 min left",
    "Windows: ██████████████████░░ 90 of 100, about 30 s left",
    "Windows: ████████████████████ 100 of 100",
  ]);
});

test("a log gets a line for each tenth, and none twice", () => {
  expect(show(false)).toHaveLength(11);
  expect(show(false)[5]).toBe("Windows: 50 of 100, about 3 min left");
  expect(show(false, "Reading").filter((line) => line === "Reading")).toHaveLength(1);
});
