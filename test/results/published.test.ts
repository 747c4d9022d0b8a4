import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, onTestFinished, test } from "vitest";
import { SCHEMA_FILES } from "../../scripts/write-schemas.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { anItem, aRun, aSkippedRun, someItems, storeRuns } from "../support/stored-runs.ts";

const fileText = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8").replaceAll("\r\n", "\n");
const fits = (name, value) =>
  new Validator(JSON.parse(fileText(`schemas/${name}.schema.json`)), "2020-12").validate(
    JSON.parse(JSON.stringify(value)),
  ).valid;

test.each(Object.keys(SCHEMA_FILES))("%s is current (npm run schemas)", (path) => {
  expect(fileText(path)).toBe(SCHEMA_FILES[path]);
});

test("the schemas take what is stored, with fields, checks and reasons that a later release adds", () => {
  const { summary } = aRun({ broken: 1 });
  Object.assign(summary, { later: 1 });
  Object.assign(summary.funnel.broken, { later: 1 });
  Object.assign(summary.checks, { later: { passed: 1, failed: 0, skipped: 0 } });
  Object.assign(summary.evaluators.relevance.passRate, { later: 1 });
  expect(fits("summary", summary)).toBe(true);
  expect(fits("summary", aSkippedRun({ traffic: null }).summary)).toBe(true);
  expect(fits("item", anItem({ later: 1 }))).toBe(true);
});

test("the schemas refuse what is wrong", () => {
  expect(fits("summary", aRun({ tokens: "many" }).summary)).toBe(false);
  expect(fits("summary", aRun({ finishedAt: "noon" }).summary)).toBe(false);
  expect(fits("item", anItem({ results: { relevance: { outcome: "fine", score: 1 } } }))).toBe(false);
});

test("the DuckDB query in the docs gives each day's pass rate by series", async () => {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-query-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  await storeRuns(folderStores(folder).results, [
    aRun({ items: someItems(5, 5) }),
    aRun({ hour: 1, items: someItems(10, 0, { weight: 30 }) }),
    aSkippedRun({ hour: 2, traffic: null }),
    aRun({ hour: 3, series: "b", items: someItems(6, 4) }),
    aRun({ kind: "adhoc", run: "trial", items: someItems(0, 10) }),
    aRun({ agent: "équipe/1", hour: 24 }),
  ]);
  const offline = { autoinstall_known_extensions: "false", autoload_known_extensions: "false" };
  const database = await DuckDBInstance.create(":memory:", offline);
  onTestFinished(() => database.closeSync());
  const connection = await database.connect();
  await connection.run(`SET file_search_path = '${folder.replaceAll("'", "''")}'`);
  const rows = await connection.runAndReadAll(/```sql\n(.*?)```/s.exec(fileText("docs/reference/results.md"))[1]);
  expect(rows.getRowsJson()).toEqual([
    ["support", "2026-11-02", "relevance", "a", expect.closeTo(0.875, 6)],
    ["support", "2026-11-02", "relevance", "b", expect.closeTo(0.6, 6)],
    ["équipe/1", "2026-11-03", "relevance", "a", expect.closeTo(0.9, 6)],
  ]);
});
