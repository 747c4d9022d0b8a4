import type { AgentEntry } from "../config/agent.ts";
import { type Need, requireSettings } from "../config/settings.ts";
import type { Job } from "../pipeline/job.ts";
import { wireJob } from "../pipeline/wire.ts";
import { openTraceFiles, type TraceFiles } from "../traces/sources/files/file-source.ts";
import { lazyCredential } from "../util/credential.ts";
import type { Log } from "../util/log.ts";
import { settingsOf, type StoreOptions, storesOf, type TraceOptions } from "./options.ts";
import type { Terminal } from "./terminal.ts";

/** The job as a command runs it, on files or on Application Insights. Close it when done. */
export interface CommandJob {
  job: Job;
  files: TraceFiles | undefined;
  close: () => Promise<void>;
}

/** Stands in the results for files that name no agent, so that they too get a run that says why. */
const NO_AGENT: AgentEntry = { name: "unknown" };

export async function openJob(
  terminal: Terminal,
  options: TraceOptions & StoreOptions,
  { needs = [], fallbackAgent }: { needs?: Need[]; fallbackAgent?: AgentEntry } = {},
): Promise<CommandJob> {
  // Before a long read, so that a bad setting is refused at once.
  settingsOf(terminal, options);
  const files =
    options.traces &&
    (await openTraceFiles(options.traces, { dateOrder: options.dateOrder, progress: terminal.progress }));
  const close = async (): Promise<void> => files?.close();
  try {
    const inFiles = files && (files.agents.length > 0 ? files.agents : [NO_AGENT]);
    const settings = settingsOf(terminal, options, inFiles ?? (fallbackAgent ? [fallbackAgent] : []));
    requireSettings(
      settings,
      [...needs, "agents", ...(files || fallbackAgent ? [] : (["traces"] as const))],
      terminal.env,
    );
    const log: Log = (_level, { event, message }) => {
      if (event === "problem" || event === "recovered") terminal.say(message);
    };
    const wired = wireJob(settings, storesOf(terminal, options), lazyCredential(terminal.env));
    const source = files && { traceSource: () => files, files: files.digest };
    return { job: { ...wired, ...source, now: terminal.now, log, progress: terminal.progress }, files, close };
  } catch (error) {
    await close();
    throw error;
  }
}
