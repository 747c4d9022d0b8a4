import { createHash } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { openTraceFiles } from "../../../src/traces/sources/files/file-source.ts";
import { HOUR, MINUTE } from "../../../src/util/time.ts";
import { readAll } from "../../support/builders.ts";
import {
  agentSpan,
  answeredSpan,
  azTables,
  otlpLines,
  QUESTION,
  resourceRows,
  SOME_SPANS,
  SUPPORT,
  T0,
  text,
  toolSpan,
} from "../spans.ts";
import { openContents, scanFiles, scratchFolder } from "./opened.ts";

const hour = (n) => ({ from: T0 + n * HOUR, to: T0 + (n + 1) * HOUR });
const foundByHour = (files, request) =>
  Promise.all([0, 1, 2].map(async (n) => (await scanFiles(files, { window: hour(n), ...request })).found));
const many = (count, rest) => Array.from({ length: count }, (_, i) => answeredSpan({ trace: i + 1, ...rest }));

test("a span that starts in one window and ends in the next is a candidate in the second alone", async () => {
  const files = await openContents(otlpLines([answeredSpan({ from: 59 * MINUTE, to: 67 * MINUTE })]));
  expect(await foundByHour(files)).toEqual([0, 1, 0]);
});

test("the same span on either side of a window's edge, once without output, is one whole candidate", async () => {
  const files = await openContents(
    otlpLines([agentSpan({ input: [QUESTION], to: HOUR - 1 }), answeredSpan({ to: HOUR })]),
  );
  expect(await foundByHour(files)).toEqual([1, 0, 0]);
  expect((await scanFiles(files, { window: hour(0) })).pool).toMatchObject([{ answer: "Yes, it left on Monday." }]);
});

test("a trace that comes back after the horizon is found again", async () => {
  const files = await openContents(
    otlpLines([agentSpan({ input: [QUESTION] }), answeredSpan({ n: 2, from: 2.5 * HOUR })]),
  );
  expect(await foundByHour(files)).toEqual([1, 0, 0]);
  expect(await foundByHour(files, { horizonMs: HOUR })).toEqual([1, 0, 1]);
});

test("two traces that share a span id are two candidates", async () => {
  expect((await scanFiles(await openContents(otlpLines(many(2))))).pool).toHaveLength(2);
});

test("above maxPool the smallest hashes are kept, and all the traffic is counted", async () => {
  const spans = many(30, { itemCount: 4 });
  const hash = (id) => createHash("sha256").update(id).digest("hex");
  const smallest = spans
    .map(({ traceId }) => hash(traceId))
    .sort()
    .slice(0, 5);
  const { found, traffic, pool } = await scanFiles(await openContents(JSON.stringify(azTables(resourceRows(spans)))), {
    maxPool: 5,
  });
  expect([found, traffic]).toEqual([30, 120]);
  expect(pool.map(({ traceId }) => hash(traceId)).sort()).toEqual(smallest);
});

test("attributes narrow the agent", async () => {
  const files = await openContents(
    otlpLines(["prod", "test"].map((env, i) => answeredSpan({ trace: i + 1, attributes: { env } }))),
  );
  expect(await scanFiles(files, { match: { ...SUPPORT, attributes: { env: "prod" } } })).toMatchObject({
    found: 1,
    pool: [{}],
  });
});

test("read gives what scan gave, and leaves out ids that are not there", async () => {
  const files = await openContents(otlpLines(SOME_SPANS));
  const { pool } = await scanFiles(files);
  const scope = { match: SUPPORT, window: files.window, horizonMs: HOUR };
  expect(await readAll(files, scope, [pool[1].traceId, "unknown"])).toEqual([pool[1]]);
});

test("agents are listed by name, or else by id without its version", async () => {
  const unnamed = { "gen_ai.agent.name": undefined };
  const files = await openContents(
    otlpLines([
      answeredSpan({ agent: "__proto__" }),
      answeredSpan({ trace: 2, attributes: { ...unnamed, "gen_ai.agent.id": "billing:2" } }),
      agentSpan({ trace: 3, name: "Agent workflow", attributes: unnamed }),
    ]),
  );
  expect(files.agents).toEqual(["__proto__", "billing"].map((name) => ({ name, match: { name } })));
  expect(files.notes).toEqual([]);
});

test("a misspelt name gives an empty window that lists the agents seen", async () => {
  const { found, notes } = await scanFiles(await openContents(otlpLines(SOME_SPANS)), { match: { name: "suport" } });
  expect(found).toBe(0);
  expect(notes).toEqual([expect.stringMatching(/"suport".*Agents seen: "support", "support" \(id "support:3"\)/)]);
});

test("files without an agent span say so", async () => {
  const files = await openContents(otlpLines([toolSpan({ n: 2 }), toolSpan({})]));
  expect(files.notes).toEqual([expect.stringContaining("2 spans but no invoke_agent span")]);
});

test.each([
  ["Content capture seems to be off", {}],
  ["export that table too", { input: "see AppGenAIContent", output: "see AppGenAIContent" }],
  ["8,192 characters", { input: '[{"role":"user","pa' }],
])("a broken window explains itself: %s", async (advice, content) => {
  const { notes } = await scanFiles(await openContents(otlpLines([agentSpan(content)])));
  expect(notes).toEqual([expect.stringContaining(advice)]);
});

test("the digest follows the contents, not the files' names or order", async () => {
  const [one, two, three] = many(3).map((span) => otlpLines([span]));
  const { digest } = await openContents([one, two]);
  expect((await openContents([two, one])).digest).toBe(digest);
  expect((await openContents([one, three])).digest).not.toBe(digest);
});

test("input too large to hold is read whole, and leaves no file behind", async () => {
  const long = "Where is it? ".repeat(8000);
  const spans = [...many(100, { input: [text("user", long)] }), toolSpan({ gave: "left Monday" })];
  const folder = scratchFolder();
  writeFileSync(`${folder}/large.gz`, gzipSync(otlpLines(spans)));
  for (const name of ["TMPDIR", "TEMP"]) vi.stubEnv(name, folder);
  onTestFinished(() => vi.unstubAllEnvs());

  const files = await openTraceFiles([`${folder}/large.gz`]);
  const { pool } = await scanFiles(files);
  expect(pool.filter(({ userText }) => userText === long)).toHaveLength(100);
  expect(pool[0].toolCalls).toMatchObject([{ result: "left Monday" }]);
  expect(readdirSync(folder)).toEqual(["large.gz"]);

  await files.close();
  await expect(scanFiles(files)).rejects.toThrow("closed");
});

test("an abort ends a scan", async () => {
  await expect(scanFiles(await openContents(otlpLines(SOME_SPANS)), { signal: AbortSignal.abort() })).rejects.toThrow(
    "abort",
  );
});
