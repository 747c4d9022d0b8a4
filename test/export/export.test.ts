import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { saveFile } from "../../src/commands/save.ts";
import { summaryPrefix } from "../../src/results/repository.ts";
import { say, traceId } from "../support/builders.ts";
import { cliWithResults } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { anItem, aRun, FAILED, PASSED, someItems, withoutText } from "../support/stored-runs.ts";

const TRACES = fileURLToPath(new URL("../../examples/traces.jsonl", import.meta.url));

async function exporter(runs) {
  const { spotcheck } = await cliWithResults(runs);
  return async (...args) => {
    const { code, lines, stderr } = await spotcheck("export", ...args);
    const rows = args.includes("csv")
      ? parse(`${lines.join("\n")}\n`, { bom: true, columns: true })
      : lines.map((line) => JSON.parse(line));
    return { code, rows, stderr, ids: rows.map((row) => Number.parseInt(row.row_key ?? row.id, 16)) };
  };
}
const exported = async (items, ...args) => (await exporter([aRun({ items })]))(...args);

const call = (id, name) => ({ role: "assistant", parts: [{ type: "tool_call", id, name, arguments: { order: 7 } }] });
const result = (id, value) => ({ role: "tool", parts: [{ type: "tool_result", id, result: value }] });
const withTools = anItem({
  userText: "Cancel it",
  answer: "Done.",
  messages: [
    say("system", "Be brief."),
    say("user", "Hello"),
    say("assistant", "Hi"),
    say("user", "Cancel it"),
    call("a", "find"),
    call("b", "cancel"),
    result("a", { found: true }),
    result("b", "ok"),
    say("assistant", "Done."),
  ],
  toolDefinitions: [{ name: "cancel", description: "Cancels.", parameters: { type: "object" } }],
});

test("an evaluation row has the history in its query and this turn in its response", async () => {
  const [row] = (await exported([withTools])).rows;
  expect(row.row_key).toBe(traceId(1));
  expect(row.query.map(({ role }) => role)).toEqual(["system", "user", "assistant", "user"]);
  expect(row.response.map(({ role }) => role)).toEqual(["assistant", "assistant", "tool", "tool", "assistant"]);
  expect(row.tool_calls.map(({ name }) => name)).toEqual(["find", "cancel"]);
});

test("fine-tuning data pairs calls with results, and teaches only the turn that was judged", async () => {
  const toolCall = (id, name) => ({ id, type: "function", function: { name, arguments: '{"order":7}' } });
  expect((await exported([withTools], "--format", "chat")).rows).toEqual([
    {
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Hello" },
        { role: "assistant", content: "Hi", weight: 0 },
        { role: "user", content: "Cancel it" },
        { role: "assistant", tool_calls: [toolCall("a", "find"), toolCall("b", "cancel")] },
        { role: "tool", tool_call_id: "a", content: '{"found":true}' },
        { role: "tool", tool_call_id: "b", content: "ok" },
        { role: "assistant", content: "Done." },
      ],
      tools: [{ type: "function", function: withTools.toolDefinitions[0] }],
    },
  ]);
});

test("fine-tuning data leaves out an unanswered call, and warns of failed picks", async () => {
  const unanswered = anItem({ n: 9, messages: [say("user", "Go"), call("a", "find"), say("assistant", "Done.")] });
  const { rows, stderr } = await exported([unanswered, ...someItems(1, 1)], "--format", "chat");
  expect(rows).toHaveLength(2);
  expect(stderr).toMatch(/1 with a tool call and result that do not pair.*failed 1 of them.*--outcome passed/);
});

test("a rubric example is plain text with its verdicts, also where only the request and answer are known", async () => {
  const { rows } = await exported(
    [anItem({ messages: undefined, results: { relevance: FAILED } })],
    "--format",
    "rubric",
  );
  expect(rows).toMatchObject([
    {
      transcript: "user: Where is order 1?\nassistant: On its way.",
      outcome: "failed",
      results: { relevance: FAILED },
    },
  ]);
});

test("spreadsheet cells stay text", async () => {
  const risky = ["=1+1", " @SUM(A1)", "-2+3", "+1", "\t=1", "＝1", "00123", "12e45", "3/4", "TRUE", "#N/A"];
  const plain = ['She stderr "no",\r\nthen left', "2 apples", "返金 😀"];
  const items = [...risky, ...plain].map((text, n) =>
    anItem({ n, userText: text, results: { relevance: { ...FAILED, reason: text } } }),
  );
  const { rows } = await exported(items, "--format", "csv");
  const cells = [...risky.map((text) => `'${text}`), ...plain];
  expect(rows.map((row) => row.user_text)).toEqual(cells);
  expect(rows.map((row) => row.relevance_reason)).toEqual(cells);
  expect(rows[1]).toMatchObject({ trace_id: `'${traceId(1)}`, weight: "10", relevance_score: "1" });
});

test("a pick has passed only if no verdict failed or was lost", async () => {
  const errored = { outcome: "errored", score: null };
  const checks = { tool_arguments_valid: "passed", tools_succeeded: "failed", no_tool_loop: "passed" };
  const items = [PASSED, FAILED, errored].map((b, n) => anItem({ n, results: { a: PASSED, b } }));
  const run = await exporter([aRun({ items: [...items, anItem({ n: 3, results: {}, checks })] })]);
  expect((await run("--outcome", "passed")).ids).toEqual([0]);
  expect((await run("--outcome", "failed", "errored")).ids).toEqual([1, 2]);
  expect((await run("--outcome", "passed", "--evaluator", "a")).ids).toEqual([0, 1, 2]);
  expect((await run("--outcome", "failed", "--evaluator", "tools_succeeded")).ids).toEqual([3]);
});

test("picks that no judge saw have no outcome, and the account points to the free checks", async () => {
  const items = [anItem({ results: undefined, checks: { ...anItem().checks, no_tool_loop: "failed" } })];
  const run = await exporter([aRun({ items })]);
  expect(await run("--outcome", "failed")).toMatchObject({
    ids: [],
    stderr: expect.stringMatching(/1 that no judge saw.*--evaluator/),
  });
  expect((await run("--outcome", "failed", "--evaluator", "no_tool_loop")).ids).toEqual([1]);
});

test.for(["ids_grounded", "no_apology"])("the failures of the check %s can be exported", async (check) => {
  const items = [anItem({ checks: { [check]: "passed" } }), anItem({ n: 2, checks: { [check]: "failed" } })];
  const run = await exporter([aRun({ items, checks: { [check]: { passed: 1, failed: 1, skipped: 0 } } })]);
  expect((await run("--outcome", "failed", "--evaluator", check)).ids).toEqual([2]);
});

test("agents and dates narrow the runs", async () => {
  const run = await exporter(
    [0, 24, 48].map((hour) => aRun({ hour, agent: hour ? "support" : "billing", items: [anItem({ n: hour })] })),
  );
  expect((await run()).ids).toEqual([48, 24, 0]);
  expect((await run("--agent", "billing")).ids).toEqual([0]);
  expect((await run("--from", "2026-11-03", "--to", "2026-11-04")).ids).toEqual([24]);
});

test("a trace judged twice has its newest verdict, and every pick left out is accounted for", async () => {
  const duplicate = anItem({ n: 2, userText: "Where is order 1?" });
  const run = await exporter([
    aRun({ items: someItems(0, 1) }),
    aRun({ hour: 1, items: [anItem(), duplicate, withoutText(anItem({ n: 3 }))] }),
  ]);
  expect((await run("--outcome", "failed")).ids).toEqual([]);
  expect((await run()).stderr).toBe("Exported 1 pick. Left out: 2 repeating another; 1 stored without their text.");
  expect((await run("--format", "csv")).rows).toHaveLength(3);
  expect((await run("--format", "csv", "--limit", "2")).rows).toHaveLength(2);
});

test("a limit takes the rare requests as well as the common one", async () => {
  const rare = ["Please reset my password", "Do you sell gift cards"].map((userText, n) =>
    anItem({ n: 100 + n, userText }),
  );
  const { ids } = await exported([...someItems(40, 0), ...rare], "--limit", "3");
  expect(ids).toEqual([expect.any(Number), 100, 101]);
});

test("straight from traces, nothing is judged or stored", async () => {
  const { out, spotcheck } = await cliWithResults([]);
  const { code, lines } = await spotcheck("export", "--traces", TRACES, "--format", "rubric", "--limit", "7");
  const rows = lines.map((line) => JSON.parse(line));
  expect([code, new Set(rows.map((row) => row.query)).size]).toEqual([0, 7]);
  expect(rows.filter((row) => row.outcome)).toEqual([]);
  expect(readdirSync(out)).toEqual([]);
});

test.each([
  [["--agent", "suport"], /"suport".*support/],
  [["--evaluator", "relevence"], /"relevence".*relevance/],
  [["--outcome", "bad"], /passed, failed/],
  [["--limit", "0"], /1 to 10000/],
  [["--from", "2026-11-03", "--to", "2026-11-02"], /before/],
  [["--max-traces", "5"], /--limit/],
  [["--traces", TRACES, "--outcome", "passed"], /No judge/],
  [["--file", join(TRACES, "out.jsonl")], /Could not write/],
])("bad usage is refused with its cause (%#)", async (args, message) => {
  expect(await exported(someItems(1, 0), ...args)).toMatchObject({
    code: 2,
    rows: [],
    stderr: expect.stringMatching(message),
  });
});

test("--file is replaced only by a whole export", async () => {
  const run = aRun();
  const { out, results, spotcheck } = await cliWithResults([run]);
  const file = join(out, "set.jsonl");
  writeFileSync(file, "earlier");
  await spotcheck("export", "--file", file);
  const whole = readFileSync(file, "utf8");
  expect(whole.match(/\n/g)).toHaveLength(10);
  await results.write(`${summaryPrefix(run.summary)}items.jsonl`, "oops");
  expect(await spotcheck("export", "--file", file)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("items.jsonl"),
  });
  expect(readFileSync(file, "utf8")).toBe(whole);
});

test.for(["eval", "rubric", "chat", "csv"])("%s holds no control character and no half of a pair", async (format) => {
  const text = "a\u001b[2J\0\u009b\ud83d 😀\nb";
  const use = { role: "assistant", parts: [{ type: "tool_call", id: "a", name: "find", arguments: { text } }] };
  const messages = [say("user", text), use, result("a", { text }), say("assistant", text)];
  const { spotcheck } = await cliWithResults([aRun({ items: [anItem({ userText: text, answer: text, messages })] })]);
  const { stdout } = await spotcheck("export", "--format", format);
  expect(stdout).toContain("\uFFFD 😀");
  expect(stdout).not.toMatch(/(?![\r\n])\p{Cc}|\p{Cs}|\\ud83d/u);
});

test("--file is written while the runs are read, and not after the last", async () => {
  const folder = scratchFolder();
  async function* pieces() {
    yield "first";
    yield readFileSync(join(folder, readdirSync(folder)[0]), "utf8");
  }
  await saveFile(join(folder, "set"), pieces());
  expect([readdirSync(folder), readFileSync(join(folder, "set"), "utf8")]).toEqual([["set"], "firstfirst"]);
});
