import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createChecker, prepareChecks } from "../../src/checks/checker.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { createPool } from "../../src/sampling/pool.ts";
import { assemble } from "../traces/assemble.ts";
import { anInteraction } from "../support/builders.ts";
import { scratchFolder } from "../support/scratch.ts";
import { answeredSpan, chatSpan, SUPPORT } from "../traces/spans.ts";

const agentWith = (...checks) => parseSettings({ SPOTCHECK_AGENTS: JSON.stringify([{ name: "a", checks }]) }).agents[0];
const checkerWith = (...checks) => createChecker(agentWith(...checks));
const calls = (...names) => ({
  toolCalls: names.map((name) => ({ name, arguments: { id: 7 }, outcome: "succeeded" })),
});

function aModule(source, path = join(scratchFolder(), "my check #1.mjs")) {
  writeFileSync(path, source);
  return { name: "mine", module: path };
}

function closePool(checker, interactions) {
  const pool = createPool(checker);
  for (const one of interactions) pool.add(one);
  return pool.close({ found: interactions.length, traffic: interactions.reduce((sum, one) => sum + one.itemCount, 0) });
}

describe("a rule", () => {
  const schema = {
    type: "object",
    required: ["ok"],
    properties: { ok: { $ref: "#/$defs/flag" } },
    $defs: { flag: { type: "boolean" } },
  };

  test.for([
    [{ on: "answer", notMatches: "(?i)sorry" }, { answer: "So SORRY." }, "failed"],
    [{ on: "answer", notMatches: "(?i)sorry" }, { answer: "Done." }, "passed"],
    [{ on: "answer", notMatches: "(?i)sorry" }, { answer: "" }, "skipped"],
    [{ on: "answer", matches: "^(a+)+$" }, { answer: `${"a".repeat(5000)}!` }, "failed"],
    [{ on: "userText", contains: "a.b" }, { userText: "axb" }, "failed"],
    [{ on: "userText", contains: "a.b", notContains: "c" }, { userText: "a.b" }, "passed"],
    [{ on: "toolCalls", matches: '^look_up {"id":7}' }, calls("look_up", "refund"), "passed"],
    [{ on: "toolCalls", matches: "^look_up " }, calls("refund", "look_up"), "failed"],
    [{ on: "toolCalls", contains: "look_up" }, {}, "failed"],
    [{ on: "toolCalls", contains: "look_up" }, { answer: "" }, "skipped"],
    [{ on: "toolCalls", jsonSchema: { items: { properties: { name: { const: "a" } } } } }, calls("a", "b"), "failed"],
    [{ on: "answer", jsonSchema: schema }, { answer: '{"ok":true}' }, "passed"],
    [{ on: "answer", jsonSchema: schema }, { answer: '{"ok":1}' }, "failed"],
    [{ on: "answer", jsonSchema: schema }, { answer: "ok" }, "failed"],
    [{ on: "latencyMs", atMost: 8000 }, { latencyMs: 8000 }, "passed"],
    [{ on: "latencyMs", atMost: 8000 }, { latencyMs: 8001 }, "failed"],
    [{ on: "tokens", atMost: 10 }, { usage: { inputTokens: 6, outputTokens: 5 } }, "failed"],
    [{ on: "tokens", atMost: 10 }, {}, "skipped"],
    [{ on: "steps", atLeast: 1, atMost: 1 }, calls("a"), "passed"],
    [{ on: "steps", atLeast: 1 }, {}, "failed"],
  ])("%j, case %#", ([rule, fields, outcome]) => {
    expect(checkerWith({ name: "mine", ...rule }).run(anInteraction(fields)).outcomes.mine).toBe(outcome);
  });

  test("sees the turn's latency, and its tokens once", () => {
    const usage = (n) => ({ "gen_ai.usage.input_tokens": n, "gen_ai.usage.output_tokens": 1 });
    const chats = [
      chatSpan({ attributes: usage(10) }),
      chatSpan({ n: 3, parent: 2, attributes: usage(10) }),
      chatSpan({ n: 4, attributes: usage(5) }),
    ];
    expect(assemble([answeredSpan(), ...chats], SUPPORT)).toMatchObject({
      latencyMs: 900,
      usage: { inputTokens: 15, outputTokens: 2 },
    });
    expect(assemble([answeredSpan({ attributes: usage(15) }), ...chats], SUPPORT).usage.inputTokens).toBe(15);
  });
});

test.for([
  [{ on: "answer", notMatch: "x" }, /unknown key "notMatch".*notMatches/],
  [{ on: "answer" }, /checks\[0\].*one or more of matches/],
  [{ on: "steps", matches: "x" }, /on steps, one or more of atMost/],
  [{ on: "reply", matches: "x" }, /on is "reply". Allowed: answer/],
  [{ on: "answer", matches: "(?=x)" }, /check "mine", matches is .*RE2/],
  [{ on: "answer", jsonSchema: { properties: { a: { type: "strng" } } } }, /"type": "strng"/],
  [{ on: "answer", jsonSchema: { $ref: "#/$defs/none" } }, /"\$ref"/],
  [{ on: "answer", jsonSchema: { requierd: ["a"] } }, /"requierd"/],
  [{ name: "tools_succeeded", on: "steps", atMost: 1 }, /no built-in check/],
  [{ name: "intent_resolution", on: "steps", atMost: 1 }, /none of the agent's evaluators/],
  [{ name: "constructor", on: "steps", atMost: 1 }, /name is "constructor"/],
  [{ module: "./none.mjs" }, /none\.mjs cannot be loaded/],
])("%j is refused", ([check, message]) => {
  expect(() => prepareChecks(agentWith(Object.assign({ name: "mine" }, check)))).toThrow(message);
});

describe("a module", () => {
  test.for([
    ["export default ({ answer }) => answer.includes('way')", "passed"],
    ["export default async () => false", "failed"],
    ["export default () => {}", "skipped"],
    ["export default (one) => { one.answer = ''; Promise.reject(new Error()); return true; }", "passed"],
  ])("%s", ([source, outcome]) => {
    const [checker, interaction] = [checkerWith(aModule(source)), anInteraction()];
    expect([1, 2].map(() => checker.run(interaction).outcomes.mine)).toEqual([outcome, outcome]);
    expect([interaction, checker.listProblems()]).toEqual([anInteraction(), []]);
  });

  test.for([
    ["export default 1", /default export is not a function/],
    ["export default (", /SyntaxError/],
  ])("%s is refused", ([source, message]) => {
    expect(() => checkerWith(aModule(source))).toThrow(message);
  });

  test.for([
    ["JSON.parse(userText)", /threw SyntaxError at line 2/],
    ["process.exit(1)", /threw Error/],
    ["return 1", /other than true, false or undefined/],
    ["for (;;);", /did not finish within 2 seconds/],
  ])("that does %s costs that check on that trace alone", { timeout: 30_000 }, ([fault, message]) => {
    const module = aModule(`export default ({ userText }) => {\n if (userText === "secret") ${fault}; return true; }`);
    const checker = checkerWith(module, { name: "other", on: "steps", atMost: 1 });
    const pool = closePool(
      checker,
      ["a", "secret", "b"].map((userText, n) => anInteraction({ n, userText })),
    );
    expect(pool.checks).toMatchObject({ mine: { passed: 2, failed: 0, skipped: 1 }, other: { passed: 3 } });
    expect([pool.checkScores.mine.errored, pool.funnel.distinct]).toEqual([1, 3]);
    expect(checker.listProblems()).toEqual([expect.stringMatching(message)]);
    expect(checker.listProblems()[0]).not.toContain("secret");
  });

  test("that keeps hanging is stopped for the window", { timeout: 60_000 }, () => {
    const checker = checkerWith(aModule("export default () => new Promise(() => {})"));
    closePool(
      checker,
      Array.from({ length: 500 }, (_, n) => anInteraction({ n })),
    );
    expect(checker.listProblems()).toEqual([expect.stringMatching(/errored on 500 .* stopped/)]);
  });
});

test("the series changes with the rule or the module's file, and with nothing else", () => {
  const series = (check) => prepareChecks(agentWith(check))[0].series;
  const rule = { name: "mine", on: "steps", atMost: 1 };
  expect(series({ atMost: 1, on: "steps", name: "mine" })).toBe(series(rule));
  expect(series({ ...rule, atMost: 2 })).not.toBe(series(rule));

  const module = aModule("export default () => true\n");
  const first = series(module);
  expect(series(aModule("export default () => true\r\n"))).toBe(first);
  expect(series({ ...module, version: 2 })).not.toBe(first);
  expect(series(aModule("export default () => false\n", module.module))).not.toBe(first);
  expect(checkerWith(module).run(anInteraction()).outcomes.mine).toBe("failed");
});

test("an edit to a file that a module imports starts a new series, and takes effect", () => {
  const folder = scratchFolder();
  const module = aModule(`export { default } from "./a.mjs"; // not from "./absent.mjs"`, join(folder, "check.mjs"));
  aModule(`import "./check.mjs"; import ok from "./b.mjs"; export default () => ok;`, join(folder, "a.mjs"));
  const [before, after] = [true, false].map((ok) => {
    aModule(`export default ${ok}`, join(folder, "b.mjs"));
    const checker = checkerWith(module);
    return { series: checker.checks.at(-1).series, outcome: checker.run(anInteraction()).outcomes.mine };
  });
  expect([before.outcome, after.outcome, before.series === after.series]).toEqual(["passed", "failed", false]);
});

test("a pass rate is weighted by traffic, and a conversation counts once for its precision", () => {
  const checker = checkerWith({ name: "mine", on: "answer", contains: "way" });
  const weighted = [anInteraction({ itemCount: 3 }), anInteraction({ n: 2, answer: "No.", version: "2" })];
  const { checkScores, versions } = closePool(checker, weighted);
  expect(checkScores.mine.passRate).toMatchObject({ estimate: 0.75, traffic: 4 });
  expect(versions.map((one) => one.checkScores.mine.passRate.estimate)).toEqual([1, 0]);

  const turns = Array.from({ length: 50 }, (_, n) => anInteraction({ n, conversationId: `c${n % 10}` }));
  expect(closePool(checker, turns).checkScores.mine.passRate.effectiveSize).toBe(10);
});

test("a failed check of the user's is no sampling signal", () => {
  const signals = (checker) => {
    const [
      {
        signals: { block, start, end },
      },
    ] = closePool(checker, [anInteraction(calls("a"))]).units;
    return [...block.subarray(start, end)];
  };
  expect(signals(checkerWith({ name: "mine", on: "steps", atMost: 0 }))).toEqual(signals(createChecker()));
});
