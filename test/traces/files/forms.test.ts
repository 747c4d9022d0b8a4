import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { openTraceFiles } from "../../../src/traces/sources/files/file-source.ts";
import { UsageError } from "../../../src/util/errors.ts";
import {
  agentSpan,
  answeredSpan,
  azFlat,
  azTables,
  chatSpan,
  foundryJson,
  jsonLines,
  otlp,
  otlpLines,
  otlpSpan,
  portalCsv,
  resourceRows,
  SOME_SPANS,
  T0,
  workspaceRows,
} from "../spans.ts";
import { openContents, scanContents, scratchFolder } from "./opened.ts";

const pretty = (value) => JSON.stringify(value, null, 2);
const ROWS = resourceRows(SOME_SPANS);
const LINES = otlpLines(SOME_SPANS);
const base64 = (hex) => Buffer.from(hex, "hex").toString("base64");
const withBareNumbers = (json) =>
  json
    .replace(/(Id": ?)"([0-9a-f]{16,32})"/g, (_, key, hex) => `${key}${BigInt(`0x${hex}`)}`)
    .replace(/(Nano": ?)"(\d+)"/g, "$1$2");
const dayFirst = (date) => date.toISOString().replace(/(\d+)-(\d+)-(\d+)T(.*)Z/, "$3.$2.$1 $4");

const FORMS = {
  "OTLP JSON": JSON.stringify(otlp(SOME_SPANS)),
  "pretty-printed OTLP JSON": pretty(otlp(SOME_SPANS)),
  "OTLP lines from Windows": `\uFEFF${LINES.replaceAll("\n", "\r\n\r\n")}`,
  "OTLP lines in reverse": otlpLines(SOME_SPANS.toReversed()),
  "OTLP lines gathered in an array": pretty(SOME_SPANS.map((span) => otlp([span]))),
  "an array with one export to a line": `[\n${LINES.trim().replaceAll("\n", ",\n")}\n]\n`,
  "an array with commas in front": `[\n${LINES.trim().replaceAll("\n", "\n,")}\n]\n`,
  "Tempo's OTLP": LINES.replaceAll("resourceSpans", "batches")
    .replaceAll("scopeSpans", "instrumentationLibrarySpans")
    .replace(/(Id":)"([0-9a-f]{16,32})"/g, (_, key, hex) => `${key}"${base64(hex)}"`)
    .replace('"code":2', '"code":"STATUS_CODE_ERROR"'),
  "OTLP lines in wrappers": jsonLines(SOME_SPANS.map((span) => ({ received: 1, data: otlp([span]) }))),
  "OTLP lines with bare numbers": withBareNumbers(LINES),
  "an OTLP document with bare numbers": withBareNumbers(pretty(otlp(SOME_SPANS))),
  "the portal's CSV": portalCsv(ROWS),
  "the portal's CSV of a workspace": portalCsv(workspaceRows(SOME_SPANS)),
  "CSV from a German spreadsheet": portalCsv(ROWS, { delimiter: ";", record_delimiter: "\r\n", writeTime: dayFirst })
    .replace(";1500;", ";1.500,0;")
    .replace("False", "FALSCH"),
  "CSV under a title, with empty rows": `Support "traces\n\n${portalCsv(ROWS, { bom: false })},,,\n\n`,
  "CSV with grouped digits": portalCsv(ROWS).replace(",1500,", ',"1,500",'),
  "CSV with a spreadsheet's day numbers": portalCsv(ROWS, { writeTime: (date) => String(date / 86_400_000 + 25_569) }),
  "tab-separated text": portalCsv(ROWS, { delimiter: "\t" }),
  "two CSV exports joined": portalCsv(ROWS.slice(0, 3)) + portalCsv(ROWS.slice(3)),
  "CSV exports with other columns joined": portalCsv(ROWS.slice(0, 3)) + portalCsv(workspaceRows(SOME_SPANS).slice(3)),
  "az monitor app-insights query": pretty(azTables(ROWS)),
  "az monitor app-insights query on one line": JSON.stringify(azTables(ROWS)),
  "az monitor log-analytics query": pretty(azFlat(workspaceRows(SOME_SPANS))),
  "Foundry's span JSON": pretty(foundryJson(SOME_SPANS)),
  "Foundry's spans one after another": foundryJson(SOME_SPANS).map(pretty).join("\n"),
};

describe("the same spans give the same result in every form", () => {
  test("OTLP lines give each trace's request, answer and outcome", async () => {
    const { pool, found, notes, window } = await scanContents(LINES);
    expect(pool.map(({ userText, answer, failed }) => [userText, answer, failed])).toEqual([
      ["Has parcel 7 left Malmö?", "Yes, it left on Monday.", false],
      ["Cancel my order", "Cancelled.", false],
      ["Has parcel 7 left Malmö?", "", true],
      ['=1+1; "我的包裹"\nis late, 🙂', "Yes, it left on Monday.", false],
    ]);
    expect({ found, notes, window }).toEqual({
      found: 4,
      notes: ["1 of 4 interactions ended in an error."],
      window: { from: T0 + 40, to: T0 + 7_401_151 },
    });
  });

  test.each(Object.entries(FORMS))("%s, plain or gzipped", async (_, content) => {
    const expected = await scanContents(LINES);
    expect(await scanContents(content)).toEqual(expected);
    expect(await scanContents(gzipSync(content))).toEqual(expected);
  });

  test("a trace may be spread over files of different forms", async () => {
    const [agent, tool, ...rest] = SOME_SPANS;
    const files = [otlpLines([tool]), portalCsv(resourceRows([agent])), pretty(foundryJson(rest))];
    expect(await scanContents(files)).toEqual(await scanContents(LINES));
  });

  test("messages in OTLP log records join their span", async () => {
    const { traceId, spanId } = chatSpan({});
    const record = (eventName, content) => ({
      traceId,
      spanId,
      eventName,
      timeUnixNano: `${T0}000000`,
      body: { kvlistValue: { values: [{ key: "content", value: { stringValue: content } }] } },
    });
    const logRecords = [record("gen_ai.choice", "Hello"), record("gen_ai.user.message", "Hi")];
    const logs = jsonLines([{ resourceLogs: [{ scopeLogs: [{ logRecords }] }] }]);
    const { pool } = await scanContents(otlpLines([agentSpan(), chatSpan({})]) + logs);
    expect(pool).toMatchObject([{ userText: "Hi", answer: "Hello" }]);
  });
});

describe("ambiguous dates", () => {
  const on = (...dates) => {
    const rows = resourceRows(dates.map((_, i) => answeredSpan({ trace: i + 1 })));
    return portalCsv(rows, { writeTime: () => `${dates.shift()}, 5:38:23.376 PM` });
  };
  const firstStart = async (...given) => new Date((await scanContents(...given)).pool[0].startedAt).toISOString();

  test("are resolved by a later row", async () => {
    expect(await firstStart(on("3/4/2026", "3/14/2026"))).toBe("2026-03-04T17:38:23.376Z");
    expect(await firstStart(on("3/4/2026", "13/4/2026"))).toBe("2026-04-03T17:38:23.376Z");
  });

  test("are resolved by the flag", async () => {
    expect(await firstStart(on("3/4/2026"), { dateOrder: "day-first" })).toBe("2026-04-03T17:38:23.376Z");
    await expect(openContents(on("3/14/2026"), { dateOrder: "day-first" })).rejects.toThrow("cannot be day-first");
  });

  test("are otherwise refused, with the line, the value and the flag", async () => {
    await expect(openContents(on("4/4/2026", "3/4/2026"))).rejects.toThrow(/line 3: "3\/4\/2026, 5:38.*--date-order/);
    await expect(openContents(on("3/4/2026", "3/14/2026", "14/3/2026"))).rejects.toThrow("disagree");
  });
});

describe("bad input", () => {
  test("an unreadable span is counted with its reason, and the rest go on", async () => {
    const span = otlpSpan(answeredSpan({ trace: 9 }));
    const spans = [{ ...span, traceId: "" }, { ...span, startTimeUnixNano: "soon" }, null];
    const broken = jsonLines([{ resourceSpans: [{ scopeSpans: [{ spans }] }] }, { hello: 1 }]);
    const { found, notes } = await scanContents(LINES.slice(-99) + broken + LINES + LINES.slice(0, 99));
    expect(found).toBe(4);
    expect(notes.at(-1).replace(/is at .*export-0/, "is at FILE")).toBe(
      "Left out 6 unreadable records: JSON in no known form (1); a line that is not JSON (2); " +
        "a span that is not an object (1); no readable time (1); no trace id (1). The first is at FILE, line 1.",
    );
  });

  test("a first line that is cut short loses only itself", async () => {
    const cuts = [15, 18, 19, 60].map((length) => scanContents(`${LINES.slice(0, length)}\n${LINES}`));
    expect((await Promise.all(cuts)).map(({ found }) => found)).toEqual([4, 4, 4, 4]);
  });

  test("the first unreadable record is located by its line, or in a document by its number", async () => {
    const rows = ROWS.map((row, i) => (i === 1 ? { ...row, operation_Id: "" } : row));
    expect((await scanContents(`Title\n${portalCsv(rows)}`)).notes.at(-1)).toMatch(/export-0, line 4\.$/);
    expect((await scanContents(pretty(rows))).notes.at(-1)).toMatch(/export-0, record 2\.$/);
  });

  test.each([
    ["1.200", ";"],
    ["1,200", ","],
    ["1 200", ";"],
    ["1200,00", ";"],
  ])("an itemCount of %s in cells separated by %s is twelve hundred", async (itemCount, delimiter) => {
    expect((await scanContents(portalCsv([{ ...ROWS[0], itemCount }], { delimiter }))).traffic).toBe(1200);
  });

  test("a CSV file that ends inside a row loses only that row", async () => {
    const { found, notes } = await scanContents(portalCsv(ROWS).slice(0, -150));
    expect(found).toBe(3);
    expect(notes.at(-1)).toContain("a last row that is cut short (1)");
  });

  test.each([
    ["prose", "Dear diary,\nnothing happened.\n", "Expected OTLP JSON"],
    ["other JSON", '{"orders":[1,2]}', "Expected OTLP JSON"],
    ["other CSV", "order,price\n1,2\n", "operation_Id"],
    ["CSV without attributes", "timestamp,operation_Id,id\n", "no customDimensions"],
    ["a table without times", pretty(azTables(ROWS)).replace('"timestamp"', '"when"'), "no timestamp"],
    ["a table without trace ids", pretty(azTables(ROWS)).replace('"operation_Id"', '"op"'), "no operation_Id"],
    ["JSON under a warning", `WARNING: preview\n${pretty(azTables(ROWS))}`, "other text stands before its JSON"],
    ["CSV in local time", portalCsv(ROWS).replace("[UTC]", "[Local Time]"), "time zone to UTC"],
    ["CSV whose dates a spreadsheet lost", portalCsv(ROWS, { writeTime: () => "38:23.4" }), "no readable time (8)"],
    ["a document cut short", pretty(otlp(SOME_SPANS)).slice(0, -200), "cut short"],
    ["a document with a typing error", '{\n"resourceSpans": [\n}', "not valid JSON at line 3"],
    ["bottomless JSON", "[\n".repeat(100_000), "nested more than"],
    ["gzip cut short", gzipSync(LINES).subarray(0, 200), "gzip data is cut short"],
    ["another encoding", Buffer.from(portalCsv(ROWS.slice(0, 2), { bom: false }), "latin1"), "Save it as UTF-8"],
  ])("%s is refused with the cause", async (_, content, cause) => {
    const error = await openContents(content).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(cause);
  });

  test("a missing file and a folder are named", async () => {
    const folder = scratchFolder();
    await expect(openTraceFiles([`${folder}/gone.csv`])).rejects.toThrow("gone.csv: there is no such file");
    await expect(openTraceFiles([folder])).rejects.toThrow("it is a folder");
  });

  test.each(["", "[]\n", "[\n]\n", "timestamp,operation_Id,customDimensions\n"])(
    "%j is an empty export",
    async (content) => {
      expect(await openContents(content)).toMatchObject({
        window: undefined,
        agents: [],
        notes: [expect.stringContaining("no spans")],
      });
    },
  );
});
