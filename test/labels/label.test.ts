import { expect, test } from "vitest";
import { keepNewest, readLabels, storeVolunteeredLabels } from "../../src/labels/store.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { traceId } from "../support/builders.ts";
import { START } from "../support/stored-runs.ts";
import { cliWithReviews, lenientRun } from "./support.ts";

const [A, B, C] = [traceId(0x11), traceId(0x1e), traceId(0x13)];
const HEADER = "traceId,evaluator,label";

test.for([
  ["plain", `${HEADER}\n${A},relevance,pass\n${B},relevance,fail\n${C},relevance,\n`],
  [
    "semicolons, reordered",
    `\uFEFFLabel;x;Trace ID;Evaluator\r\nPass;"a;\r\nb";'${A};relevance\r\n FAIL ;;'${B};relevance\r\n;;;\r\n`,
  ],
  ["a title and tabs", `sep=\t\nWeek 48\n\ntraceId\tevaluator\tlabel\n${A}\trelevance\tyes\n${B}\trelevance\tno`],
  ["truth values", `${HEADER}\r="${A}",relevance,TRUE\r${B.toUpperCase()},Relevance,FALSCH\r`],
  ["numbers, and an id without its zeros", `${HEADER}\n11,relevance,1\n${B},relevance,0.0\n`],
  ["two files joined", `${HEADER}\n${A},relevance,pass\n\uFEFFlabel,traceId,evaluator\nfail,${B},relevance\n`],
  ["Windows-1252", Buffer.from(`${HEADER},answer\n${A},relevance,pass,Grüße\n${B},relevance,fail,é\n`, "latin1")],
  [
    "JSON lines",
    `\uFEFF{"traceId":"${A}","evaluator":"relevance","label":true}\r\n\r\n{"trace_id":"${B}","evaluator":"relevance","label":0}`,
  ],
  [
    "a JSON array",
    JSON.stringify(
      [A, B].map((id) => ({ traceId: id, evaluator: "relevance", label: id === A })),
      null,
      2,
    ),
  ],
])("a file is read with %s", async ([, text]) => {
  const { spotcheck, write, results } = await cliWithReviews();
  expect(await spotcheck("label", "--file", write(text))).toMatchObject({ code: 0 });
  expect(await readLabels(results, "support")).toMatchObject([
    { traceId: A, evaluator: "relevance", label: "pass", drawn: false },
    { traceId: B, evaluator: "relevance", label: "fail", drawn: false },
  ]);
});

test.for([
  [`${B},relevance,maybe`, 'Row 4: the label "maybe" is neither pass nor fail.'],
  ["abc,relevance,pass", 'Row 4: the trace "abc" is not a judged pick.'],
  ["1.23457E+31,relevance,pass", "A spreadsheet has rounded it as a number"],
  [`${B},relevanse,pass`, 'Row 4: the evaluator "relevanse" did not judge this trace. Did you mean relevance?'],
  [",relevance,pass", "Row 4: it has a label but no traceId."],
  [`${A},relevance,fail`, "Row 4: row 2 gives the same trace the opposite label."],
  [`${B},relevance,"pass`, "Row 4: it is cut short"],
])("the row %s is named, and nothing is stored", async ([row, message]) => {
  const { spotcheck, write, results } = await cliWithReviews();
  const file = write(`${HEADER},note\n${A},relevance,pass,"two\nlines"\n\n${row}\n`);
  expect(await spotcheck("label", "--file", file)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(await results.list("labels/")).toEqual([]);
});

test("a trace of two agents needs the agent's name", async () => {
  const { spotcheck, write, results } = await cliWithReviews([lenientRun(), lenientRun({ agent: "billing" })]);
  const file = write(`${HEADER}\n${A},relevance,pass\n`);
  expect((await spotcheck("label", "--file", file)).stderr).toContain("is a pick of billing and support");
  await spotcheck("label", "--file", file, "--agent", "billing");
  expect(await results.list("labels/")).toEqual(["labels/billing.json"]);
});

test("importing twice changes nothing, and a new label is added after the old one", async () => {
  const { review, label, results, clock } = await cliWithReviews();
  const rows = await review(10);
  expect(await label(rows, () => "pass")).toMatchObject({ added: 10, volunteered: 0 });
  const stored = await results.read("labels/support.json");
  clock.at -= 1000;
  expect(await label(rows, () => "pass")).toMatchObject({ added: 0, changed: 0, unchanged: 10 });
  expect(await results.read("labels/support.json")).toEqual(stored);
  expect(await label([{ ...rows[0], note: "Wrong order" }], () => "fail")).toMatchObject({ changed: 1 });
  const labels = await readLabels(results, "support");
  expect(labels).toHaveLength(11);
  expect(keepNewest(labels)[0]).toMatchObject({ traceId: rows[0].traceId, label: "fail", note: "Wrong order" });
});

test("an erased note does not come back when its file is imported again", async () => {
  const { review, label, results, spotcheck } = await cliWithReviews();
  const rows = (await review(2)).map((row) => ({ ...row, note: "Quotes the user" }));
  await label(rows);
  await spotcheck("erase", "--trace-id", rows[0].traceId);
  await label(rows);
  expect((await readLabels(results, "support")).map(({ note }) => note)).toEqual([undefined, "Quotes the user"]);
});

test("people who import at once lose no label", async () => {
  const { review, label, results } = await cliWithReviews();
  const rows = await review(40);
  await Promise.all([0, 10, 20, 30, 0].map((start) => label(rows.slice(start, start + 10))));
  expect(await readLabels(results, "support")).toHaveLength(40);
});

test("volunteered labels count once however often they are read, and the one given last is the newest", async () => {
  const results = memoryStore();
  const [early, late] = ["pass", "fail"].map((label, i) => ({
    traceId: A,
    evaluator: "relevance",
    label,
    at: START + i,
  }));
  expect(await storeVolunteeredLabels(results, "support", [late, late])).toBe(1);
  expect(await storeVolunteeredLabels(results, "support", [late, early])).toBe(1);
  expect(keepNewest(await readLabels(results, "support"))).toMatchObject([{ label: "fail", drawn: false }]);
});

test("an erasure keeps the date on which it was first asked for", async () => {
  const { spotcheck, clock } = await cliWithReviews();
  const erase = async (...flags) => (await spotcheck("erase", "--trace-id", A, "--json", ...flags)).json[0].erasedAt;
  const first = new Date(clock.at).toISOString();
  expect([await erase("--dry-run"), await erase()]).toEqual([null, first]);
  clock.at += 1000;
  expect([await erase(), await erase("--dry-run"), await erase("--user", "ann", "--dry-run")]).toEqual([
    first,
    first,
    null,
  ]);
});
