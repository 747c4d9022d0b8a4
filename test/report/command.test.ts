import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cliWithResults } from "../support/cli.ts";
import { aRun } from "../support/stored-runs.ts";

test("report prints the path of the page, or of the copy that was asked for", async () => {
  const { out, spotcheck } = await cliWithResults([aRun()]);
  const [page, copy] = [join(out, "report", "index.html"), join(out, "copy.html")];
  expect(await spotcheck("report")).toMatchObject({ code: 0, lines: [page], stderr: "" });
  expect((await spotcheck("report", "--file", copy)).lines).toEqual([copy]);
  expect(readFileSync(copy, "utf8")).toBe(readFileSync(page, "utf8"));
});

test("runs that came without rollups are reported too", async () => {
  const { results, spotcheck } = await cliWithResults([aRun({ kind: "adhoc" })]);
  await results.remove("rollups/adhoc/support.json");
  expect(readFileSync((await spotcheck("report")).lines[0], "utf8")).toContain("Where is order 10?");
});

test("a damaged rollup fails the command until --rebuild", async () => {
  const { results, spotcheck } = await cliWithResults([aRun()]);
  await results.write("rollups/history/support.json", "{");
  expect(await spotcheck("report")).toMatchObject({ code: 1, stderr: expect.stringContaining("--rebuild") });
  expect(await spotcheck("report", "--rebuild")).toMatchObject({ code: 0, stderr: "" });
});

test("a folder with no results is named, and left empty", async () => {
  const { out, results, spotcheck } = await cliWithResults([]);
  expect(await spotcheck("report")).toMatchObject({ code: 2, stderr: expect.stringContaining(out) });
  expect(await results.list("report/")).toEqual([]);
});
