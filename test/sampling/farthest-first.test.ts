import fc from "fast-check";
import { describe, expect, it } from "vitest";
import {
  computeUncovered,
  farthestFirst,
  markCovered,
  planStages,
  scoreUnit,
} from "../../src/sampling/farthest-first.ts";
import {
  countDifferences,
  decodeSignatures,
  encodeSignature,
  HASHES,
  sign,
  SignatureIndex,
} from "../../src/sampling/minhash.ts";
import { HashInterner, profilePool, signUnit } from "../../src/sampling/profile.ts";
import { mix } from "../../src/sampling/random.ts";
import { lettersFrom, makeInteractions, makePool, range, requests } from "./requests.ts";

const toBytes = (signature) => [...new Uint8Array(signature.buffer)];
const naiveDistance = (a, b) => a.filter((byte, slot) => byte !== b[slot]).length / HASHES;

/** The textbook way: sign every unit, and after each pick measure and rank them all again. */
function naiveFarthestFirst(profile, count, remembered) {
  const indexes = range(profile.paddedLengths.length);
  const signatures = indexes.map((index) => toBytes(signUnit(profile, index)));
  const distances = indexes.map(() => 1);
  const moveAwayFrom = (earlierPick) => {
    for (const index of indexes)
      distances[index] = Math.min(distances[index], naiveDistance(signatures[index], earlierPick));
  };
  remembered.map(toBytes).forEach(moveAwayFrom);
  const picks = [];
  for (const { until, repeatExponent } of planStages(count)) {
    const taken = picks.map(({ index }) => index);
    const uncovered = computeUncovered(profile, taken, repeatExponent);
    while (taken.length < until) {
      const scores = indexes.map((index) =>
        taken.includes(index) ? -Infinity : scoreUnit(profile, uncovered, index, distances[index]),
      );
      const index = scores.indexOf(Math.max(...scores));
      picks.push({ index, distance: distances[index] });
      taken.push(index);
      markCovered(profile, uncovered, index);
      moveAwayFrom(signatures[index]);
    }
  }
  return picks;
}

const profileRows = (rows) => profilePool(makePool(makeInteractions(rows)).units);

function expectSamePicks(profile, count, remembered) {
  const picks = farthestFirst(profile, count, remembered).map(({ index, distance }) => ({ index, distance }));
  expect(picks).toHaveLength(count);
  expect(picks).toEqual(naiveFarthestFirst(profile, count, remembered));
}

describe("lazy farthest-first gives the same picks as the naive algorithm", () => {
  it.each([
    ["words", {}],
    ["an unspaced script", { alphabet: lettersFrom(0x4e00, 2000), wordLength: 2, space: "" }],
  ])("on requests in %s, with and without a memory", (_, language) => {
    const profile = profileRows(requests({ count: 500, ...language }));
    const earlier = profileRows(requests({ count: 300, seed: "earlier", ...language }));
    expectSamePicks(profile, 60, []);
    expectSamePicks(
      profile,
      60,
      range(40).map((index) => signUnit(earlier, index)),
    );
  });

  it("where a long memory brings the index of signatures into use", () => {
    const earlier = profileRows(requests({ count: 900, seed: "earlier" }));
    const memory = range(600).map((index) => signUnit(earlier, index));
    expectSamePicks(profileRows(requests({ count: 500 })), 60, memory);
  });

  it("on small pools full of ties, copies, tools and texts without words", () => {
    const row = fc.record({
      userText: fc
        .array(fc.constantFrom(..."red green blue tent stove map 7 ?".split(" ")), { minLength: 1, maxLength: 4 })
        .map((words) => words.join(" ")),
      answer: fc.constantFrom("Yes.", "No."),
      toolCalls: fc
        .subarray(["search", "refund"])
        .map((names) => names.map((name) => ({ name, arguments: {}, outcome: "succeeded" }))),
    });
    const property = fc.property(
      fc.array(row, { minLength: 1, maxLength: 60, size: "max" }),
      fc.nat(),
      (rows, wanted) => {
        const profile = profileRows(rows);
        expectSamePicks(profile, wanted % (profile.paddedLengths.length + 1), []);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

describe("a signature", () => {
  const signRange = (from, length) => sign(Int32Array.from(range(length), (i) => mix(from + i)));

  it.each([0, 10, 30, 60])("estimates the Jaccard distance of two sets of 60 that are %i apart", (shift) => {
    const estimates = range(50).map(
      (pair) => countDifferences(signRange(1000 * pair, 60), signRange(1000 * pair + shift, 60)) / HASHES,
    );
    const mean = estimates.reduce((sum, one) => sum + one) / estimates.length;
    expect(Math.abs(mean - (2 * shift) / (60 + shift))).toBeLessThan(0.02);
  });

  it("comes back from storage as it was", () => {
    const signature = signRange(0, 9);
    expect(decodeSignatures([encodeSignature(signature)])).toEqual([signature]);
  });
});

it("interns hashes as a Map would, while its table grows", () => {
  const interner = new HashInterner();
  const hashes = range(30_000).map((i) => mix(mix(i) % 5000));
  const numbers = new Map([...new Set(hashes)].map((hash, number) => [hash, number]));
  expect(hashes.map((hash) => interner.intern(hash))).toEqual(hashes.map((hash) => numbers.get(hash)));
});

it("the index of signatures finds the same nearest one as comparing each", () => {
  const signatures = fc.array(fc.int32Array({ min: 0, max: 40, minLength: 1 }).map(sign), {
    minLength: 250,
    maxLength: 300,
  });
  fc.assert(
    fc.property(signatures, (all) => {
      const index = new SignatureIndex(all.length);
      for (const [count, signature] of all.entries()) {
        const from = count % 3 === 0 ? 0 : count >> 1;
        const differences = all.slice(from, count).map((other) => countDifferences(signature, other));
        expect(index.findLeastDifferences(signature, from)).toBe(Math.min(HASHES, ...differences));
        index.add(signature);
      }
    }),
    { seed: 1, numRuns: 10 },
  );
});
