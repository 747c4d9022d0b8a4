import type { Agent } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import { summaryDocument } from "../model/results.ts";
import type { Job } from "../pipeline/job.ts";
import { planKey, StoredPlan } from "../pipeline/plan.ts";
import type { Task } from "../pipeline/planning.ts";
import type { IdList } from "../pipeline/sample.ts";
import { newestWindow } from "../pipeline/windows.ts";
import { agentPrefix, summaryWindow } from "../results/repository.ts";
import { readDocument } from "../storage/documents.ts";
import { digest } from "../util/digest.ts";
import { UsageError } from "../util/errors.ts";
import { MINUTE, type Window } from "../util/time.ts";
import type { CommandJob } from "./command-job.ts";

/** How far back listed traces are looked for: Application Insights' default retention. */
const LISTED_HORIZON_HOURS = 90 * 24;

/** Whole minutes, since a CSV and an OTLP file of the same spans differ in their last digits, and the window seeds the draw. */
const inWholeMinutes = ({ from, to }: Window): Window => ({
  from: Math.floor(from / MINUTE) * MINUTE,
  to: Math.ceil(to / MINUTE) * MINUTE,
});

/** A setting that cannot change what is judged must not make the same command pay again. */
function runNamed(agent: Agent, input: unknown): string {
  const { floor: _floor, maxTracesPerDay: _cap, runDeadlineHours: _deadline, rowsPerRun: _rows, ...decisive } = agent;
  return `adhoc-${digest([decisive, input])}`;
}

export function refuseFoundrySampling({ mode }: Agent): void {
  if (!judgeSamples(mode)) return;
  throw new UsageError(
    `mode is "${mode}", in which Foundry reads the traces itself. Allowed with --traces: inline, traces, responses.`,
  );
}

/** The files as one window, or else the last complete cell. */
export function adhocTask(command: CommandJob, agent: Agent): Task {
  if (command.files) refuseFoundrySampling(agent);
  const window = command.files?.window ? inWholeMinutes(command.files.window) : newestWindow(agent, command.job.now());
  return { agent, window, kind: "adhoc", run: runNamed(agent, [command.job.files, window]) };
}

/** A list has no window of its own, so a repeated command takes the one that its first run was given. */
async function earlierWindow(job: Job, agent: string, run: string): Promise<Window | undefined> {
  const open = await StoredPlan.read(job.state, planKey(agent, run));
  if (open) return open.plan.window;
  const key = (await job.results.list(agentPrefix(agent))).find((one) => one.endsWith(`/${run}/summary.json`));
  const stored = key === undefined ? undefined : await readDocument(job.results, key, summaryDocument);
  return stored && summaryWindow(stored.value);
}

export async function listedTask(command: CommandJob, configured: Agent, listed: IdList): Promise<Task> {
  const { job, files } = command;
  const mode = "responseIds" in listed ? "responses" : configured.mode === "inline" ? "inline" : "traces";
  const agent: Agent = { ...configured, mode, horizonHours: LISTED_HORIZON_HOURS };
  const run = runNamed(agent, [
    job.files,
    "traceIds" in listed ? listed.traceIds.toSorted() : listed.responseIds.toSorted(),
  ]);
  const recent = inWholeMinutes({ from: newestWindow(agent, job.now()).from, to: job.now() });
  const window = (await earlierWindow(job, agent.name, run)) ?? (files?.window ? inWholeMinutes(files.window) : recent);
  return { agent, window, kind: "adhoc", run, listed };
}
