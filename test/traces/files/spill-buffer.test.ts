import fc from "fast-check";
import { expect, test } from "vitest";
import { openSpillBuffer } from "../../../src/traces/sources/files/spill-buffer.ts";

test("every value can be read back, in any order, before and after the spill", () => {
  const step = fc.record({ length: fc.oneof(fc.nat(300), fc.nat(30_000)), dice: fc.nat() });
  const steps = fc.array(step, { minLength: 100, maxLength: 150 });
  const property = fc.property(steps, fc.nat(100), fc.constantFrom(3, 1000), (all, spillAt, turnOdds) => {
    const buffer = openSpillBuffer();
    const stored = [];
    const check = ({ ref, value }) => expect(buffer.get(ref)).toEqual(value);
    for (const [n, { length, dice }] of all.entries()) {
      const value = new Map([[n, "\ud800é".padEnd(length, `${n}`)]]);
      stored.push({ value, ref: buffer.put(value) });
      if (n === spillAt) buffer.spill();
      if (dice % turnOdds === 0) buffer.endPage();
      if (dice % 5 === 0) check(stored[dice % stored.length]);
    }
    [...stored, ...stored.toReversed()].forEach(check);
    buffer.close();
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});
