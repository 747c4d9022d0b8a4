import { expect, test } from "vitest";
import { pickIdentity } from "../../src/results/items.ts";
import { itemsKey } from "../../src/results/repository.ts";
import { rig, rows } from "./rig.ts";

const EVER = { from: "2000-01-01", to: "2027-01-01" };
const withoutDigests = (text) => text.replace(/"contentDigest":"\w+",/g, "");

async function storeAsFormat2({ results }, summary) {
  await results.write(itemsKey(summary), withoutDigests((await results.read(itemsKey(summary))).text));
}

test.for([
  ["no time and no version", {}, {}],
  ["no time, and versions", { version: "1" }, { version: "2" }],
  ["the same time", { timestamp: "2026-12-01T10:00:00Z" }, { timestamp: "2026-12-01T10:00:00Z" }],
  ["no time, as format 2 stored them", {}, {}, storeAsFormat2],
])("rejudge gives each of two datasets its own verdicts, if they share row ids and have %s", async ([, a, b, age]) => {
  const { spotcheck, file, configure, stores } = rig();
  const originals = [
    ...(await spotcheck().run({ traces: [file(rows(5, { ...a, response: "BAD" }))] })),
    ...(await spotcheck().run({ traces: [file(rows(5, { ...b, response: "Fine." }))] })),
  ];
  for (const summary of originals) await age?.(stores, summary);
  configure({ evaluators: ["coherence"] });
  const again = await spotcheck().rejudge(EVER);
  const passed = originals.map(
    ({ run }) => again.find(({ rejudgeOf }) => rejudgeOf === run).evaluators.coherence.passed,
  );
  expect(passed).toEqual([0, 5]);
});

test.for([true, false])(
  "a row is the same pick wherever it is in its file (storeContent: %s)",
  async (storeContent) => {
    const { spotcheck, file } = rig({ storeContent });
    async function identify(lines) {
      const [summary] = await spotcheck().run({ traces: [file(lines)] });
      return (await spotcheck().items(summary)).map(pickIdentity);
    }
    const first = await identify(rows(3));
    expect(await identify(rows(3).reverse())).toEqual(first);
    expect(new Set([...first, ...(await identify(rows(3, { response: "Other." })))]).size).toBe(6);
  },
);

test("a row that format 2 stored is the same pick as that row read today", async () => {
  const { spotcheck, file, stores } = rig();
  const [summary] = await spotcheck().run({ traces: [file(rows(3))] });
  const identities = await spotcheck().items(summary, pickIdentity);
  await storeAsFormat2(stores, summary);
  expect(await spotcheck().items(summary, pickIdentity)).toEqual(identities);
});

test("a trace is the same pick in exports whose times differ in their last digits, and not in another version", () => {
  const trace = { traceId: "a".repeat(32), startedAt: "2026-12-01T10:00:01.123Z", version: "1" };
  expect(pickIdentity({ ...trace, startedAt: "2026-12-01T10:00:01.000Z", spanId: "b" })).toBe(pickIdentity(trace));
  expect(pickIdentity({ ...trace, version: "2" })).not.toBe(pickIdentity(trace));
  expect(pickIdentity({ ...trace, traceIds: [trace.traceId, "c"] })).not.toBe(pickIdentity(trace));
});
