import fc from "fast-check";
import { expect, test } from "vitest";
import { runChecks } from "../../src/checks/checks.ts";
import { itemSchema } from "../../src/model/results.ts";
import { createPool } from "../../src/sampling/pool.ts";
import { assembleRequests } from "../../src/traces/requests.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { spansFromRows } from "../../src/traces/sources/rows.ts";
import { sumBy } from "../../src/util/collections.ts";
import { UsageError } from "../../src/util/errors.ts";
import { openContents, scanFiles } from "./files/opened.ts";
import {
  agentSpan,
  anEvent,
  ANSWER,
  aSpan,
  azTables,
  chatSpan,
  otlpLines,
  portalCsv,
  QUESTION,
  resourceRows,
  SOME_SPANS,
  SUPPORT,
  toolSpan,
  TRACKING,
} from "./spans.ts";

const seed = 20_261_214;
const small = (max) => fc.integer({ min: 1, max });
const word = fc.constantFrom(
  "user",
  "assistant",
  "tool",
  "text",
  "tool_call",
  "tool_call_response",
  "blob",
  "__proto__",
  "[redacted]",
  "{",
  "",
);
const field = fc.constantFrom(
  "role",
  "parts",
  "content",
  "type",
  "id",
  "name",
  "arguments",
  "response",
  "function",
  "tool_calls",
  "message",
  "contents",
  "config",
  "parameters",
  "toString",
  "__proto__",
);
const { junk } = fc.letrec((tie) => ({
  junk: fc.oneof(
    { maxDepth: 5 },
    word,
    fc.jsonValue({ maxDepth: 1 }),
    fc.array(tie("junk"), { maxLength: 3 }),
    fc.dictionary(field, tie("junk"), { maxKeys: 4 }),
  ),
}));
const messages = fc.oneof(fc.constant(undefined), fc.subarray([QUESTION, ...TRACKING, ANSWER]), junk);
const key = fc.constantFrom(
  "gen_ai.system_instructions",
  "gen_ai.tool.definitions",
  "gen_ai.tool.call.arguments",
  "gen_ai.prompt",
  "gen_ai.prompt.0.content",
  "gcp.vertex.agent.llm_request",
  "gcp.vertex.agent.llm_response",
  "pydantic_ai.all_messages",
  "gen_ai.response.id",
);
const event = fc
  .tuple(fc.constantFrom("gen_ai.user.message", "gen_ai.choice"), small(3), fc.dictionary(field, junk, { maxKeys: 2 }))
  .map((given) => anEvent(...given));

const arbitrarySpans = (traces) =>
  fc.array(
    fc
      .tuple(
        fc.constantFrom(agentSpan, (rest) => agentSpan({ ...rest, agent: "depot" }), chatSpan, toolSpan, aSpan),
        fc.record({
          trace: small(traces),
          n: small(6),
          parent: small(8),
          from: small(3),
          to: fc.integer({ min: 3, max: 6 }),
          failed: fc.boolean(),
          input: messages,
          output: messages,
          attributes: fc.dictionary(key, junk, { maxKeys: 3 }),
          events: fc.array(event, { maxLength: 2 }),
        }),
      )
      .map(([build, rest]) => build(rest)),
    { minLength: 1, maxLength: 10 },
  );

const reordered = (spans) => fc.shuffledSubarray([...spans, ...spans], { minLength: 2 * spans.length });

test("any spans give a well-formed interaction, the same in any order and with repeats", () => {
  const cases = arbitrarySpans(1).chain((spans) => fc.tuple(fc.constant(spans), reordered(spans)));
  fc.assert(
    fc.property(cases, ([spans, again]) => {
      const read = (some) => assembleRequests(some, SUPPORT).map(({ interaction }) => interaction);
      expect(read(again)).toEqual(read(spans));
      const rows = resourceRows(spans);
      expect(read(spansFromRows(rows.toReversed()).spans)).toEqual(read(spansFromRows(rows).spans));
      for (const interaction of read(spans)) {
        const stored = JSON.parse(
          JSON.stringify({ messages: [...interaction.query, ...interaction.response], checks: runChecks(interaction) }),
        );
        expect(itemSchema.pick({ messages: true, checks: true }).parse(stored)).toEqual(stored);
        expect(brokenReason(interaction) ?? (interaction.userText && interaction.answer)).toBeTruthy();
      }
    }),
    { seed, numRuns: 300 },
  );
});

test("every interaction that is found is either handed over once or thinned, and the funnel adds up", async () => {
  await fc.assert(
    fc.asyncProperty(arbitrarySpans(6), small(4), async (spans, maxPool) => {
      const { found, traffic, pool } = await scanFiles(await openContents(otlpLines(spans)), { maxPool });
      const own = spans.filter(({ name }) => name === "invoke_agent support");
      expect(found).toBe(new Set(own.map(({ traceId }) => traceId)).size);
      expect(new Set(pool.map(({ traceId }) => traceId)).size).toBe(Math.min(found, maxPool));
      expect(pool).toHaveLength(Math.min(found, maxPool));
      const counted = createPool();
      for (const interaction of pool) counted.add(interaction);
      const { thinned, broken, duplicates, distinct } = counted.close({ found, traffic }).funnel;
      expect(sumBy(Object.values(broken), Number) + duplicates + distinct).toBe(pool.length);
      expect(thinned).toBe(found - pool.length);
    }),
    { seed, numRuns: 60 },
  );
});

test("a damaged file is read or refused, and never crashes", async () => {
  const rows = resourceRows(SOME_SPANS);
  const whole = fc.constantFrom(otlpLines(SOME_SPANS), portalCsv(rows), JSON.stringify(azTables(rows), null, 1));
  const damage = fc.tuple(fc.nat(3000), fc.nat(40), fc.constantFrom("", '"', "\n", ",", "{", "]", "null", "\\"));
  await fc.assert(
    fc.asyncProperty(whole, fc.array(damage, { maxLength: 4 }), async (content, damages) => {
      const damaged = damages.reduce(
        (text, [at, length, put]) => text.slice(0, at) + put + text.slice(at + length),
        content,
      );
      const files = await openContents(damaged).catch((error) => {
        expect(error).toBeInstanceOf(UsageError);
      });
      if (!files?.window) return;
      const { found, pool } = await scanFiles(files);
      expect(pool).toHaveLength(found);
    }),
    { seed, numRuns: 150 },
  );
});
