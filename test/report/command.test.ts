import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../analysis/command-line.ts";
import { aRun } from "../support/stored-runs.ts";

test("report prints the path of the page, or of the copy that was asked for", async () => {
  const { folder, spotcheck } = await folderWith([aRun()]);
  const [page, copy] = [join(folder, "report", "index.html"), join(folder, "copy.html")];
  expect(await spotcheck("report")).toEqual({ code: 0, lines: [page], said: "" });
  expect((await spotcheck("report", "--file", copy)).lines).toEqual([copy]);
  expect(readFileSync(copy, "utf8")).toBe(readFileSync(page, "utf8"));
});

test("runs that came without rollups are reported too", async () => {
  const { results, spotcheck } = await folderWith([aRun({ kind: "adhoc" })]);
  await results.remove("rollups/adhoc/support.json");
  expect(readFileSync((await spotcheck("report")).lines[0], "utf8")).toContain("Where is order 10?");
});

test("a damaged rollup fails the command until --rebuild", async () => {
  const { results, spotcheck } = await folderWith([aRun()]);
  await results.write("rollups/history/support.json", "{");
  expect(await spotcheck("report")).toMatchObject({ code: 1, said: expect.stringContaining("--rebuild") });
  expect(await spotcheck("report", "--rebuild")).toMatchObject({ code: 0, said: "" });
});

test("a folder with no results is named, and left empty", async () => {
  const { folder, results, spotcheck } = await folderWith([]);
  expect(await spotcheck("report")).toMatchObject({ code: 2, said: expect.stringContaining(folder) });
  expect(await results.list("report/")).toEqual([]);
});
