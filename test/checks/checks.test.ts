import { describe, expect, test } from "vitest";
import { runChecks } from "../../src/checks/checks.ts";
import { assemble } from "../traces/assemble.ts";
import { anInteraction } from "../support/builders.ts";
import { ANSWER, answeredSpan, call, result, SUPPORT, TRACK_TOOL } from "../traces/spans.ts";

const aCall = (args, rest) => ({ name: "track", arguments: args, outcome: "succeeded", ...rest });
const checkCalls = (toolCalls, parameters = TRACK_TOOL.parameters) =>
  runChecks(anInteraction({ toolCalls, toolDefinitions: [{ name: "track", parameters }] }));
const fit = (schema, value) => checkCalls([aCall({ value })], { properties: { value: schema } }).tool_arguments_valid;

test("a turn without tool calls skips every check", () => {
  expect(Object.values(checkCalls([]))).toEqual(["skipped", "skipped", "skipped"]);
});

describe("tool_arguments_valid", () => {
  test("fails if any call breaks its schema", () => {
    expect(checkCalls([aCall({ parcel: 7 })]).tool_arguments_valid).toBe("passed");
    expect(checkCalls([aCall({ parcel: 7 }), aCall({ parcel: "seven" })]).tool_arguments_valid).toBe("failed");
    expect(checkCalls([aCall({})]).tool_arguments_valid).toBe("failed");
  });

  test("is skipped for a tool with no definition, and for arguments that were not recorded", () => {
    expect(checkCalls([aCall({}, { name: "constructor" }), aCall(null)]).tool_arguments_valid).toBe("skipped");
  });

  test.each([
    [{ type: "string", pattern: "^[A-Z]{2}\\d+$" }, "SE7", "se7"],
    [{ type: "STRING", nullable: true }, null, 7],
    [{ enum: ["air", "sea"] }, "air", "road"],
    [{ items: { minimum: 1 }, uniqueItems: true }, [1, 2], [1, 1]],
    [{ oneOf: [{ pattern: "^a" }, { pattern: "^b" }] }, "b", "c"],
    [{ properties: { pattern: { type: "integer" } }, additionalProperties: false }, { pattern: 1 }, { type: 1 }],
    [{ properties: { toString: { type: "string" } }, required: ["constructor"] }, { constructor: 1 }, {}],
    [
      { type: "object", properties: { next: { $ref: "#/properties/value" } } },
      { next: { next: {} } },
      { next: { next: 1 } },
    ],
  ])("follows %j", (schema, good, bad) => {
    expect([fit(schema, good), fit(schema, bad)]).toEqual(["passed", "failed"]);
  });

  test("a pattern that would backtrack for ever still gets its verdict", () => {
    expect(fit({ pattern: "^(a+)+$" }, `${"a".repeat(5000)}!`)).toBe("failed");
  });

  test("patterns of property names and formats are not run", () => {
    const long = `${"a".repeat(5000)}!`;
    expect(fit({ patternProperties: { "^(a+)+$": {} }, additionalProperties: false }, { [long]: 1 })).toBe("passed");
    expect(fit({ format: "url" }, long)).toBe("passed");
  });

  test("a schema that loops, doubles at each level or refers elsewhere is skipped", () => {
    const level = (n) => ({ $ref: `#/properties/value/$defs/${n}` });
    const $defs = Object.fromEntries(
      Array.from({ length: 60 }, (_, n) => [n, n < 59 ? { allOf: [level(n + 1), level(n + 1)] } : {}]),
    );
    expect(fit({ $defs, ...level(0) }, 1)).toBe("skipped");
    expect(fit({ $ref: "#/properties/value" }, 1)).toBe("skipped");
    expect(fit({ $ref: "elsewhere.json" }, 1)).toBe("skipped");
  });
});

describe("tools_succeeded", () => {
  const after = (...messages) =>
    runChecks(assemble([answeredSpan({ output: [call("c1", "track", {}), ...messages, ANSWER] })], SUPPORT))
      .tools_succeeded;

  test.each(["Error: no such parcel", { error: "timeout" }, '{"isError":true}'])("fails on the result %j", (gave) => {
    expect(after(result("c1", gave))).toBe("failed");
  });

  test.each(["Error rates are low", { error: null, day: "Monday" }, ""])("passes on the result %j", (gave) => {
    expect(after(result("c1", gave))).toBe("passed");
  });

  test("is skipped where the trace shows no outcome", () => {
    expect(after()).toBe("skipped");
  });
});

test("no_tool_loop fails on the third identical call, whatever the order of its keys", () => {
  const [one, same, other] = [{ a: 1, b: 2 }, { b: 2, a: 1 }, { a: 2 }].map((args) => aCall(args));
  expect(checkCalls([one, same, other]).no_tool_loop).toBe("passed");
  expect(checkCalls([one, other, same, one]).no_tool_loop).toBe("failed");
  expect(checkCalls([null, null, null].map((args) => aCall(args))).no_tool_loop).toBe("skipped");
});
