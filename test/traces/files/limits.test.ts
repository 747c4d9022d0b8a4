import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import {
  MAX_ATTRIBUTE_CHARS,
  MAX_ID_CHARS,
  MAX_INTERACTION_BYTES,
  MAX_NESTING,
  MAX_RECORD_CHARS,
} from "../../../src/traces/span.ts";
import { answeredSpan, jsonLines, otlpLines, portalCsv, QUESTION, resourceRows, text } from "../spans.ts";
import { openContents, scanContents } from "./opened.ts";

const GOOD = otlpLines([answeredSpan({ trace: 9 })]);
const nested = (levels) => "[".repeat(levels) + "]".repeat(levels);
const readFirst = async (rest) => (await scanContents(otlpLines([answeredSpan(rest)]))).pool[0];
const padded = (chars) => answeredSpan({ attributes: { padding: "a".repeat(chars) } });

test("a line at the limit is read, and a longer one loses only itself", async () => {
  const spare = MAX_RECORD_CHARS - otlpLines([padded(0)]).trim().length;
  expect(await scanContents(GOOD + otlpLines([padded(spare)]))).toMatchObject({ found: 2, notes: [] });
  expect(await scanContents(GOOD + otlpLines([padded(spare + 1), answeredSpan({ trace: 2 })]))).toMatchObject({
    found: 2,
    notes: [expect.stringContaining("a line longer than 64 Mi characters (1)")],
  });
});

test("a document that never ends its first span is refused", async () => {
  await expect(openContents(`[\n"${"a".repeat(MAX_RECORD_CHARS)}`)).rejects.toThrow("without a whole span or row");
});

test("spans behind megabytes of blanks are not taken for an empty file", async () => {
  await expect(openContents(" ".repeat(9_000_000) + GOOD)).rejects.toThrow("no known form");
});

test("a row of endless empty cells loses only itself", async () => {
  const csv = portalCsv(resourceRows([answeredSpan()])) + ",".repeat(100_000);
  expect(await scanContents(csv)).toMatchObject({ found: 1, notes: [expect.stringContaining("no trace id (1)")] });
});

test("an attribute at the limit is read, and a longer one is too large", async () => {
  const withImage = (content) =>
    JSON.stringify([{ ...QUESTION, parts: [{ type: "blob", modality: "image", content }] }]);
  const spare = MAX_ATTRIBUTE_CHARS - withImage("").length;
  expect(await readFirst({ input: withImage("A".repeat(spare)) })).toMatchObject({ userText: "[image]" });
  expect((await readFirst({ input: withImage("A".repeat(spare + 1)) })).damage).toBe("too_large");
});

test("an interaction at the limit is judged, and a larger one is not", async () => {
  const readRequest = (chars) => readFirst({ input: [text("user", "a".repeat(chars))] });
  const { query, response, toolDefinitions } = await readRequest(1);
  const spare = MAX_INTERACTION_BYTES - JSON.stringify([query, response, toolDefinitions]).length;
  expect((await readRequest(spare + 1)).damage).toBeUndefined();
  expect((await readRequest(spare + 2)).damage).toBe("too_large");
});

test("messages nested to the limit are read, and deeper ones are too large", async () => {
  const readRequest = (levels) => readFirst({ input: `[{"role":"user","content":"Hi","more":${nested(levels - 2)}}]` });
  expect((await readRequest(MAX_NESTING)).userText).toBe("Hi");
  expect((await readRequest(MAX_NESTING + 1)).damage).toBe("too_large");
});

test("a too deeply nested row with an ambiguous date is left out, in input too large to hold", async () => {
  const [doubtful, turn] = resourceRows([answeredSpan(), answeredSpan({ trace: 2 })]);
  const rows = jsonLines([
    { ...doubtful, timestamp: "12/4/2026, 5:00 PM", message: "DEEP" },
    { ...turn, timestamp: "12/14/2026, 5:00 PM" },
  ]);
  const content = rows.replace('"DEEP"', nested(100_000)) + otlpLines([{ ...padded(9_000_000), name: "other" }]);
  const { notes } = await scanContents(gzipSync(content));
  expect(notes).toEqual([expect.stringContaining("attributes nested too deeply (1)")]);
});

test("a span with an overlong id is left out, and an overlong version is not kept", async () => {
  const withId = (chars) => scanContents(GOOD + otlpLines([answeredSpan({ traceId: "z".repeat(chars) })]));
  expect((await withId(MAX_ID_CHARS)).found).toBe(2);
  expect(await withId(MAX_ID_CHARS + 1)).toMatchObject({ found: 1, notes: [expect.stringContaining("an id longer")] });
  const version = "v".repeat(MAX_ID_CHARS + 1);
  const attributes = { "gen_ai.agent.version": version, "gen_ai.agent.id": `support:${version}` };
  expect(await readFirst({ attributes })).toMatchObject({ agentName: "support", version: undefined });
});
