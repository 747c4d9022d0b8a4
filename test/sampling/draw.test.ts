import { describe, expect, it } from "vitest";
import { draw, makeInteractions, getRowIndex, makePool, range, requests } from "./requests.ts";

const countPicks = (picks, kind) => picks.filter((pick) => pick.pickedAs === kind).length;

describe("a sample", () => {
  const pool = makePool(makeInteractions(requests({ count: 200 })));

  it.each([
    [20, 0.5, 10, 10],
    [20, 1, 0, 20],
    [20, 0.001, 19, 1],
    [1, 0.5, 0, 1],
    [0, 0.5, 0, 0],
  ])("of %i at a random share of %d has %i diverse and %i random picks", (budget, randomShare, diverse, random) => {
    const picks = draw(pool, { budget, randomShare });
    expect([countPicks(picks, "diverse"), countPicks(picks, "random")]).toEqual([diverse, random]);
  });

  it("has no weights, and so no estimate, at a random share of 0", () => {
    expect(draw(pool, { budget: 5, randomShare: 0 })).toMatchObject(
      range(5).map(() => ({ pickedAs: "diverse", weight: null })),
    );
  });

  it.each([0, 0.5])("is the whole pool if that fits the budget, at a random share of %d", (randomShare) => {
    const rows = [{ userText: "Hello" }, { userText: "Hello", itemCount: 3 }, { userText: "Goodbye" }];
    expect(draw(makePool(makeInteractions(rows), { found: 6, traffic: 10 }), { budget: 2, randomShare })).toMatchObject(
      [
        { pickedAs: "all", weight: 8, duplicates: 1 },
        { pickedAs: "all", weight: 2, duplicates: 0 },
      ],
    );
  });

  it("changes with the seed", () => {
    const [one, other] = ["1", "2"].map((seed) => draw(pool, { randomShare: 1, seed }).map(getRowIndex));
    expect(one.filter((index) => other.includes(index)).length).toBeLessThan(8);
  });

  it("lets a unit that is sure to be drawn count for itself, and the others share the rest", () => {
    const rows = [...range(300).map(() => ({ userText: "Hello" })), ...range(90).map(() => ({}))];
    const [sure, ...others] = draw(makePool(makeInteractions(rows)), { budget: 10, randomShare: 1 });
    expect(sure).toMatchObject({ pickedAs: "random", certain: true, weight: 300, duplicates: 299 });
    expect(others.map(({ weight, certain }) => ({ weight, certain }))).toEqual(
      range(9).map(() => ({ weight: expect.closeTo(10, 9) })),
    );
  });
});
