import { expect, test } from "vitest";
import { keySegment } from "../../src/storage/store.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { joinPieces } from "../stand-ins/memory-store.ts";

/** What the job relies on, whichever store `open` gives. */
export function testStoreContract(open) {
  test("a conditional write or removal happens only on the version that it names", async () => {
    const { state } = await open();
    expect(await state.write("a/b.json", "0", '"absent"')).toBeUndefined();
    const first = await state.write("a/b.json", "1", null);
    expect(await state.write("a/b.json", "2", null)).toBeUndefined();
    const second = await state.write("a/b.json", "två", first);
    expect(await state.write("a/b.json", "3", first)).toBeUndefined();
    await state.remove("a/b.json", first);
    expect(await state.read("a/b.json")).toEqual({ text: "två", version: second });
    await state.remove("a/b.json", second);
    await state.remove("a/b.json");
    expect(await state.read("a/b.json")).toBeUndefined();
  });

  test.for([1, 5])(
    "a stream of %i million characters is written whole, on its condition, or not at all",
    async (count) => {
      const { results } = await open();
      const line = `${"é😀x".repeat(250_000)}\n`;
      async function* pieces(failure?) {
        for (let i = 0; i < count; i++) yield line;
        if (failure) throw failure;
      }
      const failure = new ServiceError("transient", "The traces could not be read.");
      await expect(results.writeStream("a/items.jsonl", pieces(failure), null)).rejects.toBe(failure);
      expect(await results.list("a/")).toEqual([]);
      expect(await results.version("a/items.jsonl")).toBeUndefined();
      expect(await joinPieces(await results.readStream("a/items.jsonl"))).toBe("");

      const version = await results.writeStream("a/items.jsonl", pieces(), null);
      expect(await results.writeStream("a/items.jsonl", pieces(), null)).toBeUndefined();
      expect(await results.version("a/items.jsonl")).toBe(version);
      expect((await joinPieces(await results.readStream("a/items.jsonl"))) === line.repeat(count)).toBe(true);
      expect(await results.write("a/items.jsonl", "other", version)).toBeDefined();
      expect(await results.writeStream("a/items.jsonl", pieces(), version)).toBeUndefined();
    },
  );

  test("of ten writers on one version, one wins", async () => {
    const { state } = await open();
    const version = await state.write("race.json", "start");
    const won = await Promise.all(Array.from({ length: 10 }, (_, i) => state.write("race.json", `${i}`, version)));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect((await state.read("race.json")).text).toBe(`${won.findIndex(Boolean)}`);
  });

  test("a list holds the keys under its prefix, sorted, and nothing of the other store", async () => {
    const { results, state } = await open();
    expect(await results.list("runs/")).toEqual([]);
    for (const key of ["runs/b/x.json", "runs/a/y.jsonl", "runs2/z.json"]) await results.write(key, "");
    await state.write("runs/c.json", "");
    expect(await results.list("runs/")).toEqual(["runs/a/y.jsonl", "runs/b/x.json"]);
  });

  test("any name is one key of its own", async () => {
    const { results } = await open();
    const names = [
      "..",
      ".",
      "../up",
      "a/b",
      "a%2Fb",
      "a\\b",
      "a?b#c",
      "a b",
      "助手",
      "x".repeat(256),
      "語".repeat(256),
    ];
    const keys = names.map((name) => `runs/${keySegment(name)}/summary.json`);
    for (const [i, key] of keys.entries()) await results.write(key, names[i], null);
    expect(await results.list("runs/")).toEqual(keys.toSorted());
    expect(await Promise.all(keys.map(async (key) => (await results.read(key)).text))).toEqual(names);
  });
}
