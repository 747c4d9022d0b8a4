import { resolve } from "node:path";
import type { Command } from "commander";
import { readReport, writeReport } from "../../report/report.ts";
import { REPORT_KEY, ROLLUPS_PREFIX } from "../../results/repository.ts";
import { rebuildRollups } from "../../results/rollups/record.ts";
import { RESULTS_CONTAINER } from "../../storage/store.ts";
import { UsageError } from "../../util/errors.ts";
import { folderOf, type StoreOptions, storesOf, withStoreOptions } from "../options.ts";
import { saveTo } from "../save.ts";
import type { Terminal } from "../terminal.ts";

interface ReportOptions extends StoreOptions {
  rebuild?: boolean;
  file?: string;
}

async function report(terminal: Terminal, options: ReportOptions): Promise<void> {
  const { results } = storesOf(terminal, options);
  const folder = folderOf(terminal, options);
  // Runs that were copied from elsewhere come without rollups.
  const rebuild = options.rebuild ?? (await results.list(ROLLUPS_PREFIX)).length === 0;
  const unreadRuns = rebuild ? await rebuildRollups(results, terminal.progress) : [];
  const content = await readReport(results, terminal.now());
  for (const problem of [...unreadRuns, ...content.problems]) {
    terminal.say(`Left out: ${problem}`);
    terminal.fail();
  }
  if (content.problems.some((problem) => problem.startsWith(ROLLUPS_PREFIX))) {
    terminal.say("--rebuild makes damaged rollups again from the runs.");
  }
  if (content.agents.length + content.adhoc.length + content.problems.length === 0) {
    const place = folder === undefined ? `the container ${RESULTS_CONTAINER}` : resolve(folder);
    throw new UsageError(`There are no results in ${place}. Run \`spotcheck run\` first, or name a folder with --out.`);
  }
  const page = await writeReport(results, content);
  if (options.file !== undefined) {
    await saveTo(options.file, [page]);
    terminal.print(resolve(options.file));
  } else if (folder !== undefined) terminal.print(resolve(folder, REPORT_KEY));
  else terminal.say(`Wrote ${REPORT_KEY} in the container ${RESULTS_CONTAINER}. For a copy to open, add --file.`);
}

export function addReportCommand(program: Command, terminal: Terminal): void {
  withStoreOptions(program.command("report"))
    .description("write the report from stored results, and print its path")
    .option("--rebuild", "first make the rollups again from the runs")
    .option("--file <path>", "also save a copy here")
    .action((options: ReportOptions) => report(terminal, options));
}
