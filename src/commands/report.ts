import { resolve } from "node:path";
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { parseSettings } from "../config/settings.ts";
import { renewFindings } from "../pipeline/views.ts";
import { allocatePageBytes, listViewedAgents } from "../report/views.ts";
import { refreshReport } from "../report/report.ts";
import type { Finder } from "../report/stored-view.ts";
import { hasRollups, REPORT_KEY } from "../results/repository.ts";
import { rebuildRollups } from "../results/rollups/record.ts";
import { RESULTS_CONTAINER } from "../storage/store.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { flag, parseOptions, text } from "./options.ts";
import { saveFile } from "./save.ts";

const reportOptions = z.object({
  /** First make the rollups and `latest/` again from the runs. */
  rebuild: flag,
  /** Also save a copy of the page here. */
  file: text.optional(),
});
export type ReportOptions = z.input<typeof reportOptions>;

export interface ReportResult {
  /** The copy if one was asked for, else the page in the results folder. `null` if there is neither. */
  path: string | null;
  html: string;
  /** The stored documents that could not be read, and so were left out. */
  problems: string[];
}

/** The report needs no settings. Where there are some, they say in which resource an agent's traces are. */
function listConfigured({ env }: Context): Agent[] {
  try {
    return parseSettings(env).agents;
  } catch (error) {
    if (error instanceof UsageError) return [];
    throw error;
  }
}

/** Brings the rollups and the findings up to date, and returns a message for each run that could not be read. */
export async function prepareReport(context: Context, when: Finder["when"], rebuild?: boolean): Promise<string[]> {
  const { results, state } = context.stores();
  // Runs that were copied from elsewhere come without rollups.
  const unreadRuns = (rebuild ?? !(await hasRollups(results))) ? await rebuildRollups(results, context.progress) : [];
  const place = { results, state, agents: listConfigured(context), progress: context.progress };
  await renewFindings(place, await listViewedAgents(results), when);
  const { scheduled, adhoc } = await allocatePageBytes(results);
  if (scheduled.size + adhoc.length > 0) return unreadRuns;
  const where = context.folder() ?? `the container ${RESULTS_CONTAINER}`;
  const advice = `There are no results in ${where}. Run \`spotcheck run\` first, or name a folder with --out.`;
  throw new UsageError([...unreadRuns.map((problem) => `Left out: ${problem}`), advice].join("\n"));
}

/** Writes the report page from stored results. */
export async function report(context: Context, given: ReportOptions = {}): Promise<ReportResult> {
  const options = parseOptions(reportOptions, given);
  const unreadRuns = await prepareReport(context, "always", options.rebuild);
  const folder = context.folder();
  const { html, report: content } = await refreshReport(context.stores().results, context.now(), { anew: true });
  if (options.file !== undefined) await saveFile(options.file, [html]);
  const path = options.file === undefined ? folder && resolve(folder, REPORT_KEY) : resolve(options.file);
  return { path: path ?? null, html, problems: [...unreadRuns, ...content.problems] };
}
