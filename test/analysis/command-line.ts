import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { DAY } from "../../src/util/time.ts";
import { START, storeRuns } from "../support/stored-runs.ts";

/** A folder of these runs, and the command line pointed at it. */
export async function folderWith(runs) {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-results-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const results = await storeRuns(folderStores(folder).results, runs);
  async function spotcheck(...args) {
    const [lines, said] = [[], []];
    const terminal = { env: {}, now: () => START + DAY, progress() {} };
    const code = await runProgram([...args, "--out", folder], {
      ...terminal,
      print: (line) => lines.push(line),
      say: (line) => said.push(line),
    });
    return { code, lines, said: said.join("\n") };
  }
  return { folder, results, spotcheck };
}
