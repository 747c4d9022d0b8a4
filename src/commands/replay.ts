import * as z from "zod";
import { type Agent, wholeNumber } from "../config/agent.ts";
import { describeEvaluators, hasJudge } from "../config/evaluators.ts";
import { REPLAY_PREFIX, type Summary } from "../model/results.ts";
import { spareToday } from "../pipeline/budget.ts";
import type { Job } from "../pipeline/job.ts";
import { wholeSuite } from "../pipeline/picks.ts";
import { planKey, StoredPlan } from "../pipeline/plan.ts";
import { isUnjudged } from "../pipeline/planning.ts";
import { emptySummary } from "../pipeline/publish.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadPreparer } from "../privacy/prepare.ts";
import { chooseBaseline, findNamedRuns } from "../releases/named-runs.ts";
import { playAll, type Trial } from "../replay/attempt.ts";
import { parseCases, readText } from "../replay/case-file.ts";
import type { CaseMessage } from "../replay/case.ts";
import { type Changes, compareReplays } from "../replay/changes.ts";
import { openCheckpoint } from "../replay/checkpoint.ts";
import { commandTarget } from "../replay/command-target.ts";
import { endpointTarget, type Target } from "../replay/endpoint-target.ts";
import { forecastReplay, type ReplayForecast } from "../replay/forecast.ts";
import { replaySource, toReplayed } from "../replay/source.ts";
import { computeCaseId } from "../results/case-id.ts";
import { findRun, readItems, summaryWindow } from "../results/repository.ts";
import { recordRequest } from "../results/requested-runs.ts";
import { sumBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { ServiceError, UsageError } from "../util/errors.ts";
import { SECOND } from "../util/time.ts";
import { nameAdhocRun } from "./adhoc-name.ts";
import type { Context } from "./context.ts";
import { createJob, roundToMinutes, type RunCallbacks, runTasks, updateReport } from "./job.ts";
import { flag, loadSettings, parseOptions, text, traceOptions } from "./options.ts";

const MAX_ATTEMPTS = 10_000;

const replayOptions = traceOptions.pick({ agent: true, judgeUrl: true, judgeModel: true, seed: true }).extend({
  /** The file that `export` wrote in the format `case`. */
  cases: text,
  /** The base URL of an OpenAI-compatible endpoint, whose key is SPOTCHECK_TARGET_KEY. */
  targetUrl: z.url({ protocol: /^https?$/, error: "a URL such as https://host/v1" }).optional(),
  targetModel: text.optional(),
  /** A shell command that reads a case and prints its new messages, instead of an endpoint. */
  command: text.optional(),
  /** A file of instructions to use instead of those in the cases. */
  instructions: text.optional(),
  trials: wholeNumber(1, 100).default(1),
  concurrency: wholeNumber(1, 64).default(4),
  /** The seconds that the target has for one reply. */
  timeout: wholeNumber(1, 3600).default(120),
  /** Set the run against this earlier one, case by case. */
  baseline: text.optional(),
  /** Use what an interrupted replay of the same command has answered. */
  resume: flag,
  retryFailed: flag,
  /** Call nothing and store nothing, and give the `forecast`. */
  dryRun: flag,
});
export type ReplayOptions = z.input<typeof replayOptions>;
type Options = z.output<typeof replayOptions>;

export interface ReplaySummary extends Summary {
  cases: number;
  trials: number;
  /** How many attempts ended at a call that the recording could not answer. */
  diverged: number;
  /** The picks of those attempts. Equal attempts share a pick. */
  divergedAt: { traceId: string | null; tool: string }[];
  baseline?: Changes;
  forecast?: ReplayForecast;
}

function openTarget(
  { env, note }: Context,
  agent: string,
  { targetUrl: url, targetModel: model, command, timeout }: Options,
): Target {
  const timeoutMs = timeout * SECOND;
  if (url && model && !command) return endpointTarget({ url, model, key: env.SPOTCHECK_TARGET_KEY?.trim(), timeoutMs });
  if (!command || (url ?? model))
    throw new UsageError("Name one target: --target-url with --target-model, or --command.");
  let isTold = false;
  function onError(stderr: string): void {
    if (!isTold) note({ code: "target_failed", agent, message: `the command failed on a case, and wrote:\n${stderr}` });
    isTold = true;
  }
  return commandTarget({ command, env, timeoutMs, onError });
}

/** The cases of one agent, and a job that judges that agent's turns. */
async function loadSuite(context: Context, options: Options) {
  const all = parseCases(await readText(options.cases), options.cases);
  const named = options.agent ?? [...new Set(all.flatMap(({ agent }) => agent ?? []))];
  const settings = loadSettings(context.env, { ...options, agent: named, traces: [options.cases] }, [
    { name: "agent" },
  ]);
  const [configured, ...others] = settings.agents;
  if (!configured || others.length > 0)
    throw new UsageError(
      `Cases are replayed for one agent. Add --agent with one of: ${settings.agents.map(({ name }) => name).join(", ")}.`,
    );
  const agent: Agent = { ...configured, unit: "turn", mode: "inline", maxPool: MAX_ATTEMPTS };
  const job = createJob(context, { ...settings, agents: [agent] }, []);
  const instructions = options.instructions === undefined ? undefined : await readText(options.instructions);
  const own = all.filter((one) => (one.agent ?? agent.name) === agent.name);
  if (own.length * options.trials > MAX_ATTEMPTS)
    throw new UsageError(
      `${own.length} cases of ${options.trials} trials are over ${MAX_ATTEMPTS} attempts. Split the suite.`,
    );
  const prepare = await loadPreparer(agent, await readPrivacy(job.state));
  const cases = own.flatMap((given) => {
    const one = { ...given, instructions: instructions?.replaceAll("\r\n", "\n").trim() ?? given.instructions };
    const unplayed = { case: one, traceId: "case", messages: [] };
    const { erased, query, dimensions } = prepare(
      toReplayed({ agent, version: "", startedAt: 0 }, unplayed),
    ).interaction;
    return erased ? [] : { one, ids: { input: computeCaseId(query) ?? "", case: String(dimensions?.case) } };
  });
  if (cases.length < own.length) {
    const message = `${own.length - cases.length} cases hold text that was erased, and are left out. Delete them from ${options.cases}.`;
    context.note({ code: "left_out", agent: agent.name, message });
  }
  if (cases.length === 0) throw new UsageError(`${options.cases} has no cases of ${agent.name}.`);
  return { agent, job, cases };
}

/** Refuses, before anything is paid, a baseline that the run could not be set against. */
async function findBaseline({ results }: Job, agent: Agent, name: string) {
  const summary = chooseBaseline(await findNamedRuns(results, "--baseline", name), { agent: agent.name });
  const isReplay = summary.purpose === "replay";
  if (!agent.storeContent && !isReplay)
    throw new UsageError(`Run ${name} is no replay, so pairing with it needs storeContent.`);
  const shared = describeEvaluators(agent).filter((one) => summary.evaluators[one.name]?.series === one.series);
  if (shared.length > 0 || (isReplay && !hasJudge(agent)))
    return { summary, evaluators: shared.map((one) => one.name) };
  throw new UsageError(
    `Run ${name} has no verdicts of today's judge and evaluators on single turns. For a baseline, replay the unchanged agent.`,
  );
}

/** Runs each case against a target, judges what it did, and stores that as a run. */
export async function replay(
  context: Context,
  given: ReplayOptions,
  callbacks: RunCallbacks = {},
): Promise<ReplaySummary> {
  const options = parseOptions(replayOptions, given);
  const { targetUrl, targetModel, command, trials, timeout, retryFailed } = options;
  const { agent, job, cases } = await loadSuite(context, options);
  const target = openTarget(context, agent.name, options);
  const baseline = options.baseline === undefined ? undefined : await findBaseline(job, agent, options.baseline);

  const counts = { cases: cases.length, trials, diverged: 0, divergedAt: [] };
  const now = roundToMinutes({ from: job.now(), to: job.now() + 1 });
  if (options.dryRun) {
    const planned = emptySummary({ agent, run: REPLAY_PREFIX, kind: "adhoc", window: now }, job.now());
    const forecast = forecastReplay(
      agent,
      cases.map(({ one }) => one),
      trials,
      targetModel,
    );
    return { ...planned, status: "planned", ...counts, forecast };
  }

  const setup = digest([
    cases.map(({ one }) => digest(one)),
    targetUrl,
    targetModel,
    command,
    trials,
    timeout,
    agent.seed,
  ]);
  const checkpoint = await openCheckpoint(job.state, setup, !command || options.resume === true);
  if (checkpoint.leftUnused) {
    const message =
      "an earlier replay of this command was interrupted. Its code may have changed, so this one starts anew (see --resume).";
    context.note({ code: "replay_interrupted", agent: agent.name, message });
  }
  // A command's code can change unseen, so each replay of one is another run.
  const files = command ? digest([setup, checkpoint.id]) : setup;
  const run = nameAdhocRun(agent, { files, listed: true, scope: null }).replace("adhoc-", REPLAY_PREFIX);
  const stored = await findRun(job.results, agent.name, run);
  const open = (await StoredPlan.read(job.state, planKey(agent.name, run)))?.plan;
  const window = open?.window ?? (stored ? summaryWindow(stored) : now);

  const attempts = cases.flatMap(({ one }, index) =>
    Array.from({ length: trials }, (_, trial) => ({ case: one, traceId: digest([files, index, trial], 32) })),
  );
  const spare = hasJudge(agent) && !open && !stored ? await spareToday(job, agent) : Infinity;
  if (attempts.length > spare) {
    const room = `maxTracesPerDay (${agent.maxTracesPerDay}) leaves room for ${spare} today`;
    throw new UsageError(`This would judge ${attempts.length} attempts, and ${room}. Raise it, or split the suite.`);
  }
  const ask = (one: Trial, messages: CaseMessage[]) =>
    checkpoint.remember([one, messages], () => target(one.case, messages));
  const isPlayed = stored && !open && !(isUnjudged(stored) && hasJudge(agent)) && (agent.storeContent || !retryFailed);
  const played = isPlayed ? [] : await playAll(attempts, ask, options.concurrency, context.progress);
  if (played.length > 0 && played.every(({ isRefusal }) => isRefusal)) {
    await checkpoint.remove();
    throw new ServiceError(
      "setup",
      `The target refused every case: ${played[0]!.failure}. Check that --target-model takes tools.`,
    );
  }

  const source = replaySource({ agent, version: `replay-${files.slice(0, 8)}`, startedAt: window.from }, played);
  // Application Insights has none of these traces, so their scores are not written there.
  const judging = { ...job, files, traceSource: () => source, writeScores: undefined };
  await recordRequest(job.results, agent.name, run, job.now());
  const [result] = await runTasks(
    judging,
    [{ agent, window, kind: "adhoc", run, picks: wholeSuite, retryFailed }],
    callbacks,
  );
  const { summary, error } = result!;
  if (error !== undefined) {
    const message = "to go on with the answers that the command has given, repeat this with --resume.";
    if (command) context.note({ code: "replay_interrupted", agent: agent.name, message });
    return { ...summary, ...counts };
  }
  await checkpoint.remove();
  await updateReport(job);
  const diverged = await readItems(job.results, summary, ({ traceId, weight, replay: { diverged: tool } = {} }) =>
    tool === undefined ? [] : [{ traceId, tool, count: weight ?? 1 }],
  );
  return {
    ...summary,
    ...counts,
    diverged: sumBy(diverged.flat(), ({ count }) => count),
    divergedAt: diverged.flat().map(({ traceId, tool }) => ({ traceId, tool })),
    baseline: baseline && (await compareReplays(job.results, [baseline.summary, summary], baseline.evaluators, cases)),
  };
}
