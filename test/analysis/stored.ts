import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { onTestFinished } from "vitest";
import { addCompareCommand } from "../../src/cli/commands/compare.ts";
import { addGateCommand } from "../../src/cli/commands/gate.ts";
import { latestKey, serializeItems, summaryPrefix } from "../../src/results/repository.ts";
import { recordInRollups } from "../../src/results/rollups/record.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { aRun, timeOf } from "../alerts/windows.ts";

/** A results folder, and the commands that read it. */
export function resultsFolder() {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const { results } = folderStores(folder);

  /** Oldest first. */
  async function store(hourList, options) {
    for (const hour of [hourList].flat()) {
      const { summary, items } = aRun(hour, typeof options === "function" ? options(hour) : options);
      await results.write(`${summaryPrefix(summary)}items.jsonl`, serializeItems(items));
      await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
      if (summary.kind === "adhoc") await recordInRollups(results, summary, []);
      else await results.write(latestKey(summary.agent), JSON.stringify(summary));
    }
  }

  async function spotcheck(args, { env = {}, hour = 1 } = {}) {
    const run = { stdout: "", code: 0 };
    const terminal = {
      env,
      now: () => timeOf(hour),
      print: (text) => void (run.stdout += `${text}\n`),
      say() {},
      progress() {},
      fail: () => void (run.code = 1),
    };
    const program = new Command().exitOverride().configureOutput({ writeErr() {} });
    for (const add of [addCompareCommand, addGateCommand]) add(program, terminal);
    await program.parseAsync([...args, "--out", folder], { from: "user" });
    return { ...run, json: args.includes("--json") && JSON.parse(run.stdout) };
  }
  return { results, store, spotcheck };
}
