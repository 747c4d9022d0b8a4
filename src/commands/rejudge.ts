import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { describeForecast } from "../judges/forecast.ts";
import { compareRejudged, type RejudgeComparison } from "../labels/rejudged.ts";
import { isOn, readLabels, takeMajority } from "../labels/store.ts";
import { ADOPTED_PREFIX, isWindowRun, type Item, type Summary } from "../model/results.ts";
import { spareToday } from "../pipeline/budget.ts";
import type { Job } from "../pipeline/job.ts";
import { endPlan, listOpenPlans } from "../pipeline/open-plans.ts";
import type { Plan } from "../pipeline/plan.ts";
import type { Task } from "../pipeline/task.ts";
import {
  type ChangedVerdict,
  collectVerdicts,
  forecastRejudge,
  keepPicks,
  type KnownVerdicts,
  listChanges,
  listSharedEvaluators,
  readStoredRun,
  rejudgedPicks,
  splitIntoRounds,
  type StoredRun,
} from "../pipeline/rejudge.ts";
import { itemKey, pickIdentity } from "../results/items.ts";
import { findRunsOfPicks } from "../results/pick-index.ts";
import {
  listAgents,
  readAdhocRuns,
  readRuns,
  readSummary,
  REJUDGE_PREFIX,
  skipUnreadable,
  summaryWindow,
} from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { thin } from "../traces/sources/source.ts";
import { groupBy } from "../util/collections.ts";
import { ServiceError, UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import { chooseName, nameAdhocRun } from "./adhoc-name.ts";
import { FEW_WINDOWS } from "./backfill.ts";
import type { Context } from "./context.ts";
import { createJob, type RunCallbacks, runTasks, updateReport } from "./job.ts";
import { checkPeriod, flag, listOf, loadSettings, parseOptions, text, time, traceOptions } from "./options.ts";

const LIMIT = { error: "a whole number above 0" };
const OVER_CAP = " maxTracesPerDay has no room for all of them today: raise it, or repeat the command on later days.";

const rejudgeOptions = traceOptions.pick({ agent: true, judgeUrl: true, judgeModel: true }).extend({
  /** Takes the runs whose windows start at or after this time. Only `labelled` can do without both ends. */
  from: time.optional(),
  /** Takes the runs whose windows start before this time. */
  to: time.optional(),
  /** Only these of today's evaluators. */
  evaluator: listOf(text),
  /** Only the picks that people have labelled for those evaluators. */
  labelled: flag,
  /** At most this many picks of each agent, drawn by chance, and the same ones each time. */
  limit: z.int(LIMIT).positive(LIMIT).optional(),
  /** Makes the verdicts the history of their series, for trends and alerts. */
  adopt: flag,
  /** Only say, through `onNote`, what it would cost. */
  dryRun: flag,
});
export type RejudgeOptions = z.input<typeof rejudgeOptions>;
type Options = z.output<typeof rejudgeOptions>;
export type RejudgeSummary = Summary & { changed: ChangedVerdict[] };
export type { ChangedVerdict, RejudgeComparison };

export interface RejudgeCallbacks extends RunCallbacks<RejudgeSummary> {
  /** Called for each agent and evaluator, once all of the agent's runs have ended. */
  onComparison?: (comparison: RejudgeComparison) => unknown;
}

function checkOptions(options: Options): void {
  if (!options.labelled && (options.from === undefined || options.to === undefined))
    throw new UsageError("Give --from and --to, or --labelled.");
  if (options.adopt && (options.labelled || options.limit !== undefined))
    throw new UsageError(
      "A history needs each window's whole sample, so --adopt takes neither --labelled nor --limit.",
    );
  checkPeriod(options);
}

/** Judges stored picks with today's evaluators, and pays only for those that have no verdict in that series. */
export async function rejudge(
  context: Context,
  given: RejudgeOptions,
  callbacks: RejudgeCallbacks = {},
): Promise<RejudgeSummary[]> {
  const options = parseOptions(rejudgeOptions, given);
  checkOptions(options);
  const stored = (await listAgents(context.stores().results)).map((name) => ({ name }));
  const job = createJob(context, loadSettings(context.env, options, stored), ["judge"]);
  const found = [];
  for (const agent of narrowEvaluators(job.agents, options.evaluator))
    found.push(await readPeriod(context, job, agent, options));
  if (found.every(({ runs }) => runs.length === 0)) {
    const what = options.labelled ? "labelled picks of these evaluators" : options.adopt ? "windows" : "stored picks";
    throw new UsageError(`There are no ${what} with their conversations in that period, so nothing was judged.`);
  }
  const summaries: RejudgeSummary[] = [];
  for (const work of found.filter(({ runs }) => runs.length > 0)) {
    const { agent, runs, known } = work;
    if (options.dryRun) {
      const forecast = await forecastRejudge(job, agent, runs, known);
      const cap = forecast.picks > (await spareToday(job, agent)) ? OVER_CAP : "";
      const message = `It would judge ${describeForecast(forecast)}${cap}`;
      context.note({ code: "rejudge_planned", agent: agent.name, message, forecast });
    } else summaries.push(...(await judgeRuns(context, job, work, options.adopt, callbacks)));
  }
  if (!options.dryRun) await updateReport(job);
  return summaries;
}

async function judgeRuns(
  context: Context,
  job: Job,
  { agent, runs, names, known, labels }: Awaited<ReturnType<typeof readPeriod>>,
  adopt: boolean | undefined,
  { onResult, onComparison }: RejudgeCallbacks,
): Promise<RejudgeSummary[]> {
  const summaries: RejudgeSummary[] = [];
  const compared = { before: runs.flatMap(({ picks }) => picks), after: [] as Item[] };
  // An unfinished run will still pay for its picks, so a plan made now for any of them would pay a second time.
  const unfinished = new Set<string>();
  // A window that has today's series already is their history as it is.
  const isCurrent = ({ summary }: StoredRun) => listSharedEvaluators(agent, summary).length === agent.evaluators.length;
  for (const candidates of splitIntoRounds(runs.filter((run) => !(adopt && isCurrent(run))))) {
    const waiting = candidates.filter(({ picks }) => picks.some((pick) => unfinished.has(pickIdentity(pick))));
    const round = candidates.filter((run) => !waiting.includes(run));
    for (const { summary } of waiting) {
      const message = `Left out: run ${summary.run} shares picks with one that could not be finished. Repeat the command.`;
      context.note({ code: "left_out", agent: agent.name, message });
    }
    const sources = new Map(round.map((run) => [names.get(run)!, run]));
    const tasks = [...sources].map(([run, source]): Task => {
      const window = summaryWindow(source.summary);
      return { agent, run, kind: "adhoc", window, picks: rejudgedPicks(source, known, adopt) };
    });
    await runTasks({ ...job, progress: runs.length > FEW_WINDOWS ? undefined : job.progress }, tasks, {
      async onResult(result) {
        const after = (await skipUnreadable(readStoredRun(job.results, result.summary), []))?.picks ?? [];
        await collectVerdicts(job.results, agent, result.summary, known, []);
        const { picks } = sources.get(result.summary.run)!;
        if (result.error !== undefined) for (const pick of picks) unfinished.add(pickIdentity(pick));
        else compared.after.push(...after);
        const summary = { ...result.summary, changed: result.error === undefined ? listChanges(picks, after) : [] };
        summaries.push(summary);
        await onResult?.({ ...result, summary });
        if (runs.length > FEW_WINDOWS) context.progress("Runs", summaries.length, runs.length);
      },
    });
  }
  for (const evaluator of summaries.length > 0 ? describeEvaluators(agent) : [])
    await onComparison?.({ agent: agent.name, ...compareRejudged(evaluator, compared, labels) });
  return summaries;
}

/** A stored run may gain picks and verdicts later, so its finish is part of the name. */
function nameRun(agent: Agent, { summary, picks, isPart }: StoredRun, prefix: string, open: Plan[]): string {
  const { run, finishedAt } = summary;
  const keys = picks.map(itemKey);
  const input = { files: "stored picks", listed: true, scope: [run, finishedAt, ...(isPart ? keys : [])] };
  const begun = open.filter(
    (plan) =>
      plan.rejudgeOf === run &&
      plan.plannedAt >= Date.parse(finishedAt) &&
      plan.run.startsWith(prefix) &&
      plan.picks.map(itemKey).join() === keys.join(),
  );
  return chooseName(agent, (one) => nameAdhocRun(one, input).replace("adhoc-", prefix), begun);
}

/**
 * A rejudge that was stopped holds verdicts in its plan. If this command would ask for any of those, the plan is ended
 * first. It is finished if this command wants all that it lacks from the same judge, and otherwise stored as it is.
 */
async function endOverlappingPlans(job: Job, agent: Agent, plans: Plan[], wantsAll: boolean): Promise<void> {
  const wanted = new Set(describeEvaluators(agent).map(({ series }) => series));
  for (const plan of plans) {
    const shared = describeEvaluators(plan.agent).filter(({ series }) => wanted.has(series));
    if (shared.length === 0) continue;
    const isWanted =
      wantsAll && shared.length === plan.agent.evaluators.length && plan.agent.judgeUrl === agent.judgeUrl;
    const error = await endPlan(job, plan, isWanted ? undefined : "A later rejudge took its place.");
    if (error) throw new ServiceError("transient", `The earlier run ${plan.run} could not be finished. ${error}`);
  }
}

/** The conversations go inline, because the traces may be gone. */
function narrowEvaluators(agents: Agent[], wanted: string[] | undefined): Agent[] {
  const known = [...new Set(agents.flatMap(({ evaluators }) => evaluators.map(({ name }) => name)))];
  const unknown = wanted?.find((name) => !known.includes(name));
  if (unknown !== undefined && agents.length > 0) {
    throw new UsageError(
      `--evaluator is "${unknown}".${suggestion(unknown, known)} In the settings: ${known.join(", ")}.`,
    );
  }
  return agents
    .map((agent): Agent => ({
      ...agent,
      mode: "inline",
      evaluators: agent.evaluators.filter(({ name }) => wanted?.includes(name) ?? true),
    }))
    .filter(({ evaluators }) => evaluators.length > 0);
}

/** Keeps a seeded draw of the picks, so that each version of a rubric is tried on the same ones. */
function limitPicks(runs: StoredRun[], limit: number): StoredRun[] {
  const all = new Set(keepPicks(runs, () => true).flatMap(({ picks }) => picks.map(pickIdentity)));
  const drawn = new Set(thin([...all], limit, String));
  return all.size > limit ? keepPicks(runs, (pick) => drawn.has(pickIdentity(pick))) : runs;
}

async function readOriginals(results: Store, agent: Agent, summaries: Summary[], problems: string[]) {
  const runs: StoredRun[] = [];
  for (const summary of summaries.filter(({ rejudgeOf }) => rejudgeOf === undefined)) {
    const { unit = "turn" } = summary;
    if (unit !== agent.unit) {
      problems.push(`The runs that were picked with unit "${unit}", as it is now "${agent.unit}".`);
      continue;
    }
    const run = await skipUnreadable(readStoredRun(results, summary), problems);
    if (run) runs.push(run);
  }
  return runs;
}

/** Reads the runs that can be judged again and the verdicts that need not be, and says what is left out. */
async function readPeriod(context: Context, job: Job, given: Agent, options: Options) {
  const { results } = job;
  const { from = -Infinity, to = Infinity, labelled, limit = Infinity, adopt } = options;
  context.progress(`Reading the results of ${given.name}`);
  const problems: string[] = [];
  const labels = takeMajority(await readLabels(results, given.name)).filter(
    ({ evaluator, unit = "turn" }) => unit === given.unit && given.evaluators.some(({ name }) => name === evaluator),
  );
  const byId = groupBy(labels, ({ traceId }) => traceId);
  const hasLabels = (name: string) => labels.some(({ evaluator }) => evaluator === name);
  const agent = { ...given, evaluators: given.evaluators.filter(({ name }) => !labelled || hasLabels(name)) };
  const inPeriod = labelled
    ? (await findRunsOfPicks(results, agent.name, [...byId.keys()], problems))
        .filter((run) => summaryWindow(run).from >= from && summaryWindow(run).from < to)
        .sort((a, b) => summaryWindow(a).from - summaryWindow(b).from)
    : await readRuns(results, agent.name, options, ({ message }) => problems.push(message));
  const all = await readOriginals(results, agent, adopt ? inPeriod.filter(isWindowRun) : inPeriod, problems);
  const isWanted = (pick: Item) => !labelled || (byId.get(itemKey(pick)) ?? []).some((one) => isOn(one, pick));
  const runs = limitPicks(labelled ? keepPicks(all, isWanted) : all.filter(({ withText }) => withText.size > 0), limit);

  const open = (await listOpenPlans(job, agent)).filter(({ rejudgeOf }) =>
    all.some(({ summary }) => summary.run === rejudgeOf),
  );
  const names = new Map(runs.map((run) => [run, nameRun(agent, run, adopt ? ADOPTED_PREFIX : REJUDGE_PREFIX, open)]));
  const own = new Set(names.values());
  const overlapping = options.dryRun ? [] : open.filter(({ run }) => !own.has(run));
  await endOverlappingPlans(job, agent, overlapping, !labelled && limit === Infinity);
  // An adhoc run may hold the same traces under any window, and an ended plan has only just become a run.
  const ended = await Promise.all(
    overlapping.map(({ run, window }) => readSummary(results, agent.name, window.from, run)),
  );
  const others = [
    ...inPeriod,
    ...ended.flatMap((one) => one?.value ?? []),
    ...(await readAdhocRuns(results, agent.name, () => {})),
  ];
  const known: KnownVerdicts = new Map();
  for (const run of new Map(others.map((one) => [one.run, one])).values()) {
    await collectVerdicts(results, agent, run, known, problems);
  }

  for (const problem of new Set(problems))
    context.note({ code: "left_out", agent: agent.name, message: `Left out: ${problem}` });
  const hasText = all.flatMap(({ picks, withText }) =>
    picks.filter(isWanted).map((pick) => withText.has(itemKey(pick))),
  );
  if (hasText.includes(false)) {
    const message =
      `${hasText.filter((has) => !has).length} of ${hasText.length} picks cannot be judged again, because their conversations ` +
      "were not stored: storeContent was off, Foundry read the traces itself, or they were erased. `run --trace-ids` judges traces that still exist.";
    context.note({ code: "no_conversations", agent: agent.name, message });
  }
  return { agent, runs, names, known, labels };
}
