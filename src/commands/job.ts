// Builds the pipeline's `Job` for a command, and runs tasks on it.
import { routeWebhooks } from "../alerts/notify.ts";
import { prepareChecks } from "../checks/checker.ts";
import type { Agent, AgentEntry } from "../config/agent.ts";
import { judgeSamples } from "../config/modes.ts";
import { type Need, requireSettings, type Settings } from "../config/settings.ts";
import type { ChatApi } from "../judges/chat/client.ts";
import { createJudges } from "../judges/judges.ts";
import type { Summary } from "../model/results.ts";
import { followIssues } from "../pipeline/issues.ts";
import type { Job } from "../pipeline/job.ts";
import { endAbandonedPlans } from "../pipeline/open-plans.ts";
import { scoredNothing } from "../pipeline/planning.ts";
import type { Task } from "../pipeline/task.ts";
import { emptySummary } from "../pipeline/publish.ts";
import { finishTasks } from "../pipeline/run-tasks.ts";
import { sendScores } from "../pipeline/scores.ts";
import { renewFindings } from "../pipeline/views.ts";
import { newestWindow } from "../pipeline/windows.ts";
import { refreshReport } from "../report/report.ts";
import { createScoreWriter } from "../export/ingestion.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { lazyAdapter } from "../util/lazily.ts";
import { memoize } from "../util/memoize.ts";
import { DAY, MINUTE, type Window } from "../util/time.ts";
import { nameAdhocRun } from "./adhoc-name.ts";
import type { Context } from "./context.ts";
import { loadSettings, type TraceOptions } from "./options.ts";

export async function deleteFoundryRun({ credential }: Context, endpoint: string, run: Summary["foundryRuns"][number]) {
  const { deleteRun } = await import("../judges/foundry/api.ts");
  await deleteRun({ endpoint, credential }, run);
}

/** Refuses settings that lack one of `needs`, unless a port replaces it. No SDK is loaded until the job calls it. */
export function createJob(context: Context, settings: Settings, needs: Need[]): Job {
  const { env, credential, now, log, progress } = context;
  const ports: Partial<Record<Need, unknown>> = { traces: context.traceSource, hostStorage: context.queues };
  const unmet = needs.filter((need) => !ports[need]);
  requireSettings(settings, unmet, env);
  for (const agent of settings.agents) prepareChecks(agent);

  const { agents, logsEndpoint: endpoint, logsAudience: audience, webUrl, judgeKey } = settings;
  const stores = context.stores();
  // Agents on one resource share a source, because the service limits the queries of all of them together.
  const openResource = memoize((resourceId) =>
    lazyAdapter<Required<TraceSource>>({ scan: true, read: true, readFeedback: true }, async () => {
      const { logsSource } = await import("../traces/sources/logs/logs-source.ts");
      return logsSource({ resourceId, credential, endpoint, audience });
    }),
  );
  function openLogs({ name, appInsightsResourceId }: Agent): TraceSource {
    if (!appInsightsResourceId) throw new UsageError(`APPINSIGHTS_RESOURCE_ID is not set for ${name}.`);
    return openResource(appInsightsResourceId);
  }
  return {
    ...stores,
    agents,
    traceSource: context.traceSource ?? openLogs,
    judges: { ...createJudges({ credential, state: stores.state, judgeKey }), ...context.judges },
    // It is apart from the judge's client, whose calls must not pause when grouping fails.
    openChat: (model) =>
      lazyAdapter<ChatApi>({ complete: true }, async () => {
        const { chatApi } = await import("../judges/chat/client.ts");
        return chatApi(
          { ...model, key: model.url === judgeKey?.url ? judgeKey.key : undefined, credential },
          stores.state,
        );
      }),
    deleteFoundryRun: (projectEndpoint, run) => deleteFoundryRun(context, projectEndpoint, run),
    webhook: settings.webhookUrl || agents.some((one) => one.webhookSetting) ? routeWebhooks(settings) : undefined,
    webUrl,
    writeScores: settings.scores && createScoreWriter(settings.scores, credential),
    now,
    log,
    progress,
  };
}

export interface CommandJob extends Job {
  /** The time that the trace files span. Absent without files, or if they hold no span. */
  filesWindow?: Window;
}

/** Calls `work` with a job that reads the `traces` files, if there are any, and closes them afterwards. */
export async function withJob<T>(
  context: Context,
  options: TraceOptions & { needs?: Need[]; fallbackAgents?: AgentEntry[]; isOneWindow?: boolean },
  work: (job: CommandJob) => Promise<T>,
): Promise<T> {
  const { traces, dateOrder, needs = ["agents", "traces"], fallbackAgents, isOneWindow = true } = options;
  // This comes before the files are read, which can take long, so that a bad setting is refused at once.
  const settings = loadSettings(context.env, options, traces ? [] : fallbackAgents);
  if (!traces) return work(createJob(context, settings, needs));

  const { openTraceFiles } = await import("../traces/sources/files/file-source.ts");
  const transcriptAgent = settings.agents.length === 1 ? settings.agents[0]?.match.name : undefined;
  const files = await openTraceFiles(traces, { dateOrder, progress: context.progress, transcriptAgent, isOneWindow });
  try {
    const forFiles = loadSettings(context.env, options, files.agents.length > 0 ? files.agents : fallbackAgents);
    if (forFiles.agents.length === 0) context.note({ code: "no_agents", agent: "", message: files.notes.join(" ") });
    const job = createJob(
      { ...context, traceSource: () => files },
      forFiles,
      needs.filter((need) => need !== "agents"),
    );
    return await work({ ...job, files: files.digest, filesWindow: files.window && roundToMinutes(files.window) });
  } finally {
    await files.close();
  }
}

/** The window seeds the draw, and a CSV and an OTLP file of the same spans differ in the last digits of their times. */
export const roundToMinutes = ({ from, to }: Window): Window => ({
  from: Math.floor(from / MINUTE) * MINUTE,
  to: Math.ceil(to / MINUTE) * MINUTE,
});

export function checkModeSuitsFiles(job: Job, { mode }: Agent): void {
  if (job.files === undefined || !judgeSamples(mode)) return;
  throw new UsageError(
    `mode is "${mode}", in which Foundry reads the traces itself. Allowed with --traces: inline, traces, responses.`,
  );
}

/** Takes the files as one window, or without files the last complete window. */
export function createAdhocTask(job: CommandJob, agent: Agent): Task {
  checkModeSuitsFiles(job, agent);
  // The window goes on past the files' end, so that their last conversations end in it too.
  const idleMs = agent.unit === "conversation" ? Math.ceil(agent.idleMinutes) * MINUTE : 0;
  const window = job.filesWindow
    ? { ...job.filesWindow, to: job.filesWindow.to + idleMs }
    : newestWindow(agent, job.now());
  return { agent, window, kind: "adhoc", run: nameAdhocRun(agent, { files: job.files, listed: false, scope: window }) };
}

export interface RunResult<T extends Summary = Summary> {
  summary: T;
  /** The run was finished by an earlier command, so nothing was paid. */
  reused?: boolean;
  /** The run, or one of its evaluators, gave only errors. `retryFailed` would judge those picks again. */
  scoredNothing?: boolean;
  /** Why the window could not be finished. The summary is then `failed` and not stored: repeat the command. */
  error?: string;
}

export interface RunCallbacks<T extends Summary = Summary> {
  /** Called, and awaited, as each window ends. */
  onResult?: (result: RunResult<T>) => unknown;
}

export function toFailedResult(task: Task, error: unknown, now: number): RunResult {
  return { summary: { ...emptySummary(task, now), notes: [errorMessage(error)] }, error: errorMessage(error) };
}

/** Runs each task to its end. One that fails does not stop the others. */
export async function runTasks(job: Job, tasks: Task[], { onResult }: RunCallbacks): Promise<RunResult[]> {
  const results: RunResult[] = [];
  for await (const { task, ...outcome } of finishTasks(job, tasks)) {
    const result =
      "error" in outcome
        ? toFailedResult(task, outcome.error, job.now())
        : { ...outcome, scoredNothing: scoredNothing(outcome.summary) };
    results.push(result);
    await onResult?.(result);
  }
  await endAbandonedPlans(job, tasks);
  await sendScores(job, { forMs: Infinity });
  // A live window's failures were grouped as it was stored. Even with no task, an earlier command may have left some.
  const agents = new Map([...tasks.map(({ agent }) => agent), ...job.agents].map((agent) => [agent.name, agent]));
  for (const { kind, agent } of tasks) if (kind === "live") agents.delete(agent.name);
  for (const agent of agents.values()) await followIssues(job, agent, [], Infinity);
  return results;
}

export async function updateReport(job: Job): Promise<void> {
  job.progress?.("Writing the report");
  const names = job.agents.map(({ name }) => name);
  await renewFindings({ ...job, progress: undefined }, names, "changed");
  await refreshReport(job.results, job.now());
}

/** The time for which Application Insights keeps traces by default. */
export const findTraceRetention = (now: number): Window => ({ from: now - 90 * DAY, to: now });
