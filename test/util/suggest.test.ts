import { expect, test } from "vitest";
import { suggestion } from "../../src/util/suggest.ts";

const KNOWN = ["maxTraces", "mode", "lookbackHours"];

test.each([
  ["maxTrcaes", "maxTraces"],
  ["MAX_TRACES", "maxTraces"],
  ["lookback", "lookbackHours"],
  ["mdoe", "mode"],
])("%s is taken to mean %s", (word, meant) => {
  expect(suggestion(word, KNOWN)).toBe(` Did you mean ${meant}?`);
});

test("nothing is suggested when nothing is near", () => {
  expect([suggestion("colour", KNOWN), suggestion("", KNOWN), suggestion("mode", [])]).toEqual(["", "", ""]);
});
