import { readFile } from "node:fs/promises";
import * as z from "zod";
import { type Agent, DEFAULTS } from "../config/agent.ts";
import { evaluatorsByJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Need } from "../config/settings.ts";
import type { Summary } from "../model/results.ts";
import { unfinishedTasks } from "../pipeline/backfill.ts";
import { LARGEST_POOL } from "../pipeline/counted-traces.ts";
import type { Job } from "../pipeline/job.ts";
import { listOpenPlans } from "../pipeline/open-plans.ts";
import { listedIds, wholeSuite, windowSample } from "../pipeline/picks.ts";
import { withStoredVerdicts } from "../pipeline/rejudge.ts";
import type { Task } from "../pipeline/task.ts";
import type { IdList } from "../pipeline/sample.ts";
import { dueTasks } from "../pipeline/tick.ts";
import { newestWindow } from "../pipeline/windows.ts";
import { itemKey } from "../results/items.ts";
import {
  findRun,
  readAdhocRuns,
  skipUnreadable,
  statuses,
  summaryWindow,
  writeStatus,
  requestedRuns,
} from "../results/repository.ts";
import { recordRequest } from "../results/requested-runs.ts";
import { compareText } from "../util/collections.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { DAY } from "../util/time.ts";
import { chooseName, findSharedPrefix, nameAdhocRun } from "./adhoc-name.ts";
import type { Context } from "./context.ts";
import {
  type CommandJob,
  createAdhocTask,
  roundToMinutes,
  type RunCallbacks,
  type RunResult,
  runTasks,
  updateReport,
  withJob,
} from "./job.ts";
import { flag, isAdhoc, parseOptions, traceOptions } from "./options.ts";
import { checkSuiteFits, describeSampling } from "./suite.ts";

const ids = z.union([z.string(), z.array(z.string())], { error: "a list of ids, or the path of a file of them" });

const runOptions = traceOptions.extend({
  /** Judge exactly these traces: a list of ids, or the path of a file of them. */
  traceIds: ids.optional(),
  /** Judge exactly these stored responses: a list of ids, or the path of a file of them. */
  responseIds: ids.optional(),
  /** A fixed suite: judge every trace, or none if the daily cap has no room for all. */
  all: flag,
  /** If the run is stored already, judge those of its picks that lack a verdict. */
  retryFailed: flag,
});
export type RunOptions = z.input<typeof runOptions>;

export interface RunCommandCallbacks extends RunCallbacks {
  /**
   * Called for an agent whose due windows cannot be listed, which therefore has no summary. Without this callback,
   * `run` throws once the other agents are done.
   */
  onAgentError?: (agent: string, message: string) => void;
}

/** Samples and judges the windows that are due, or the given files or ids, and waits for the results. */
export async function run(
  context: Context,
  given: RunOptions = {},
  callbacks: RunCommandCallbacks = {},
): Promise<Summary[]> {
  const options = parseOptions(runOptions, given);
  const { all, maxTraces, maxPool, randomShare, traceIds, responseIds } = options;
  if (all && (maxTraces ?? maxPool ?? randomShare ?? traceIds ?? responseIds) !== undefined) {
    throw new UsageError("--all cannot be used with --max-traces, --max-pool, --random-share or a list of ids.");
  }
  const listed = await readIdList(options);
  const forList = listed && { needs: ["agents", "judge"] satisfies Need[], fallbackAgents: [LIST_AGENT] };
  return withJob(context, { ...options, ...forList }, async (job) => {
    const errors: string[] = [];
    const { onAgentError = (agent, message) => void errors.push(`${agent}: ${message}`) } = callbacks;
    async function finish(found: Task[], leavesNotices?: Job["leavesNotices"]): Promise<RunResult[]> {
      const tasks: Task[] = [];
      for (const task of found) tasks.push({ ...(await reuseVerdicts(job, task)), retryFailed: options.retryFailed });
      for (const task of tasks) {
        if (task.kind === "adhoc") await recordRequest(job.results, task.agent.name, task.run, job.now());
      }
      for (const task of all ? tasks : []) await checkSuiteFits(job, task);
      return runTasks({ ...job, leavesNotices }, tasks, callbacks);
    }

    if (job.agents.length === 0) {
      // Otherwise the gate would pass on the results of earlier files.
      for (const agent of await requestedRuns.listAgents(job.results))
        await recordRequest(job.results, agent, "", job.now());
    }
    let results: RunResult[];
    if (listed) results = await finish([await createListTask(context, job, listed)]);
    else if (all || isAdhoc(options))
      results = await finish(await Promise.all(job.agents.map((agent) => findAdhocTask(job, agent, all))));
    else results = await runDueWindows(context, job, finish, onAgentError);
    for (const { summary } of options.traces && maxTraces === undefined ? results : []) {
      const message = Object.keys(summary.evaluators).length > 0 && describeSampling(summary);
      if (message) context.note({ code: "sampled", agent: summary.agent, message });
    }
    await updateReport(job);
    if (errors.length > 0) throw new Error(errors.join("\n"));
    return results.map(({ summary }) => summary);
  });
}

async function findAdhocTask(job: CommandJob, configured: Agent, all?: boolean): Promise<Task> {
  const agent = all ? { ...configured, maxPool: LARGEST_POOL } : configured;
  const task = createAdhocTask(job, agent);
  const { window } = task;
  const input = { files: job.files, listed: false, scope: all ? [window, "all"] : window };
  // Nothing is drawn from a suite, so the settings of the draw must not make it a new run.
  const draw = all && { maxTraces: DEFAULTS.maxTraces, randomShare: DEFAULTS.randomShare };
  const begun = (await listPlansOnFiles(job, agent)).filter(
    (plan) => plan.window.from === window.from && plan.window.to === window.to && plan.picks[0]?.pickedAs !== "listed",
  );
  const run = chooseName(agent, (one) => nameAdhocRun({ ...one, ...draw }, input), begun);
  return { ...task, run, picks: all ? wholeSuite : undefined };
}

/** A change to a free check makes a new run, which must not pay for the same verdicts again. */
async function reuseVerdicts({ results }: Job, task: Task): Promise<Task> {
  const { agent, kind, run, picks = windowSample } = task;
  if (kind !== "adhoc" || judgeSamples(agent.mode)) return task;
  const others = (await readAdhocRuns(results, agent.name, () => {}, findSharedPrefix(run))).filter(
    (one) => one.run !== run && Object.values(one.evaluators).some(({ scored }) => scored > 0),
  );
  return others.length > 0 ? { ...task, picks: withStoredVerdicts(picks, others) } : task;
}

const listPlansOnFiles = async (job: Job, agent: Agent) =>
  (await listOpenPlans(job, agent)).filter(
    ({ kind, files, rejudgeOf }) => kind === "adhoc" && files === job.files && rejudgeOf === undefined,
  );

/** A deployment that has not ticked for this long is taken to be gone. */
const TIMER_GONE_MS = 2 * DAY;

/** Does what a tick does. Where a deployment watches the agent, its notices and its status are left to that. */
async function runDueWindows(
  context: Context,
  job: Job,
  finish: (tasks: Task[], leavesNotices: Job["leavesNotices"]) => Promise<RunResult[]>,
  onAgentError: (agent: string, message: string) => void,
): Promise<RunResult[]> {
  const tasks: Task[] = [];
  const problems = new Map<string, string>();
  const deployed = new Set<string>();
  for (const agent of job.agents) {
    try {
      const status = await skipUnreadable(statuses.read(job.results, agent.name), []);
      if (status?.byTimer && job.now() - Date.parse(status.checkedAt) < TIMER_GONE_MS) deployed.add(agent.name);
      const unfinished = await unfinishedTasks(job, agent);
      const due = (await dueTasks(job, agent)).filter((one) => !unfinished.some((task) => task.run === one.run));
      if (due.length + unfinished.length === 0) {
        context.note({ code: "no_window_due", agent: agent.name, message: "no new window is complete yet." });
      }
      tasks.push(...due, ...unfinished);
    } catch (error) {
      problems.set(agent.name, errorMessage(error));
      onAgentError(agent.name, errorMessage(error));
    }
  }
  const results = await finish(tasks, (agent) => deployed.has(agent));
  for (const { summary, error } of results) if (error !== undefined) problems.set(summary.agent, error);
  for (const { name } of job.agents)
    if (!deployed.has(name)) await writeStatus(job.results, name, job.now(), problems.get(name) ?? null, false);
  return results;
}

/** The results of a list go under this name if no agent is configured. */
const LIST_AGENT = { name: "listed" };
/** Listed traces are looked for as far back as Application Insights keeps them by default. */
const LIST_HORIZON_HOURS = 90 * 24;

async function createListTask(context: Context, job: CommandJob, list: IdList): Promise<Task> {
  const [configured, ...others] = job.agents;
  if (!configured || others.length > 0) {
    const names = job.agents.map(({ name }) => name).join(", ");
    throw new UsageError(`A list of ids is judged for one agent. Add --agent with one of: ${names}.`);
  }
  if ("responseIds" in list && evaluatorsByJudge(configured).has("chat")) {
    throw new UsageError("--response-ids needs Foundry, which holds the responses. The chat judge cannot read them.");
  }
  if (configured.unit === "conversation") {
    throw new UsageError('A list of ids names single turns, so it cannot be judged with unit "conversation".');
  }
  if ("responseIds" in list && configured.redact) {
    throw new UsageError("--response-ids cannot be used with redact, as Foundry reads those responses itself.");
  }
  const hasSource = (context.traceSource ?? configured.appInsightsResourceId) !== undefined;
  const read = job.files !== undefined || (configured.name !== LIST_AGENT.name && hasSource);
  const listed = "traceIds" in list ? { ...list, read } : list;
  const mode = "responseIds" in list ? "responses" : configured.mode === "inline" ? "inline" : "traces";
  const agent: Agent = { ...configured, mode, horizonHours: LIST_HORIZON_HOURS };
  const scope = ("traceIds" in list ? list.traceIds : list.responseIds).toSorted();
  const begun = (await listPlansOnFiles(job, agent)).filter(({ picks }) => {
    const given = picks.flatMap((pick) => (pick.pickedAs !== "listed" || pick.key ? [] : itemKey(pick)));
    return given.sort(compareText).join() === scope.join();
  });
  const run = chooseName(agent, (one) => nameAdhocRun(one, { files: job.files, listed: true, scope }), begun);
  // A list has no window of its own, so a repeated command takes the one that its first run was given.
  const open = begun.find((plan) => plan.run === run);
  const stored = open ? undefined : await findRun(job.results, agent.name, run);
  const recent = roundToMinutes({ from: newestWindow(agent, job.now()).from, to: job.now() });
  const window = open?.window ?? (stored && summaryWindow(stored)) ?? job.filesWindow ?? recent;
  return { agent, window, kind: "adhoc", run, picks: listedIds(listed) };
}

const MAX_IDS = 10_000;
const TRACE_ID = { pattern: /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i, expected: "a trace id of 32 hex digits" };
const RESPONSE_ID = { pattern: /^[a-z]+[_-][\w-]{1,200}$/i, expected: "a response id, such as resp_0a1b2c" };
const CSV_HEADER = /^(trace|operation|response|resp)[_ ]?ids?$/i;

async function readIdList({ traces, traceIds, responseIds }: RunOptions): Promise<IdList | undefined> {
  if (responseIds !== undefined) {
    if ((traceIds ?? traces) !== undefined)
      throw new UsageError("--response-ids cannot be used with --trace-ids or --traces.");
    return { responseIds: await readIds(responseIds, RESPONSE_ID) };
  }
  if (traceIds === undefined) return undefined;
  return {
    traceIds: [...new Set((await readIds(traceIds, TRACE_ID)).map((id) => id.replaceAll("-", "").toLowerCase()))],
    read: true,
  };
}

async function readLines(path: string): Promise<string[]> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)).split(/\r\n?|\n/);
  } catch (error) {
    throw new UsageError(`${path} could not be read as text in UTF-8: ${errorMessage(error)}`);
  }
}

/** A file has ids one to a line, with commas between them, as a JSON array or as a one-column CSV. Each counts once. */
async function readIds(source: string | string[], { pattern, expected }: typeof TRACE_ID): Promise<string[]> {
  const [name, unit, lines] = Array.isArray(source)
    ? ["The array", "entry", source]
    : [source, "line", await readLines(source)];
  const found = new Set<string>();
  for (const [index, line] of lines.entries()) {
    const words = line.replace(/#.*/, "").match(/[^\s,;"'[\]]+/g) ?? [];
    if (found.size === 0 && CSV_HEADER.test(words.join(" "))) continue;
    for (const word of words) {
      if (!pattern.test(word))
        throw new UsageError(`${name}, ${unit} ${index + 1}: "${word.slice(0, 80)}" is not ${expected}.`);
      if (found.add(word).size > MAX_IDS) throw new UsageError(`${name} lists more than ${MAX_IDS} ids. Split it.`);
    }
  }
  if (found.size === 0) throw new UsageError(`${name} lists no ids. Expected in each ${unit}: ${expected}.`);
  return [...found];
}
