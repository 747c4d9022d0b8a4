import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import type { Summary } from "../model/results.ts";
import type { Job } from "../pipeline/job.ts";
import { endPlan, listOpenPlans } from "../pipeline/open-plans.ts";
import type { Plan } from "../pipeline/plan.ts";
import type { Task } from "../pipeline/task.ts";
import {
  type ChangedVerdict,
  collectVerdicts,
  type KnownVerdicts,
  listChanges,
  readStoredRun,
  rejudgedPicks,
  splitIntoRounds,
  type StoredRun,
} from "../pipeline/rejudge.ts";
import { pickIdentity } from "../results/items.ts";
import {
  listAgents,
  type Period,
  readAdhocRuns,
  readRuns,
  REJUDGE_PREFIX,
  skipUnreadable,
  summaryWindow,
} from "../results/repository.ts";
import { sumBy } from "../util/collections.ts";
import { ServiceError, UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import { chooseName, nameAdhocRun } from "./adhoc-name.ts";
import type { Context } from "./context.ts";
import { createJob, type RunCallbacks, runTasks, updateReport } from "./job.ts";
import { checkPeriod, listOf, loadSettings, parseOptions, text, time, traceOptions } from "./options.ts";

const rejudgeOptions = traceOptions.pick({ agent: true, judgeUrl: true, judgeModel: true }).extend({
  /** Takes the runs whose windows start at or after this time. */
  from: time,
  /** Takes the runs whose windows start before this time. */
  to: time,
  /** Only these of today's evaluators. */
  evaluator: listOf(text),
});
export type RejudgeOptions = z.input<typeof rejudgeOptions>;
export type RejudgeSummary = Summary & { changed: ChangedVerdict[] };
export type { ChangedVerdict };

/** Judges stored picks with today's evaluators, and pays only for those that have no verdict in that series. */
export async function rejudge(
  context: Context,
  given: RejudgeOptions,
  { onResult }: RunCallbacks<RejudgeSummary> = {},
): Promise<RejudgeSummary[]> {
  const options = parseOptions(rejudgeOptions, given);
  checkPeriod(options);
  const stored = (await listAgents(context.stores().results)).map((name) => ({ name }));
  const job = createJob(context, loadSettings(context.env, options, stored), ["judge"]);
  const found = [];
  for (const agent of narrowEvaluators(job.agents, options.evaluator)) {
    found.push({ agent, ...(await readPeriod(context, job, agent, options)) });
  }
  if (found.every(({ runs }) => runs.length === 0)) {
    throw new UsageError("There are no stored picks with their conversations in that period, so nothing was judged.");
  }

  const summaries: RejudgeSummary[] = [];
  for (const { agent, runs, names, known } of found) {
    // An unfinished run will still pay for its picks, so a plan made now for any of them would pay a second time.
    const unfinished = new Set<string>();
    for (const candidates of splitIntoRounds(runs)) {
      const waiting = candidates.filter(({ picks }) => picks.some((pick) => unfinished.has(pickIdentity(pick))));
      const round = candidates.filter((run) => !waiting.includes(run));
      for (const { summary } of waiting) {
        const message = `Left out: run ${summary.run} shares picks with one that could not be finished. Repeat the command.`;
        context.note({ code: "left_out", agent: agent.name, message });
      }
      const sources = new Map(round.map((run) => [names.get(run)!, run]));
      const tasks = [...sources].map(([run, source]): Task => {
        return {
          agent,
          run,
          kind: "adhoc",
          window: summaryWindow(source.summary),
          picks: rejudgedPicks(source, known),
        };
      });
      await runTasks(job, tasks, {
        async onResult(result) {
          const after = await skipUnreadable(readStoredRun(job.results, result.summary), []);
          await collectVerdicts(job.results, agent, result.summary, known, []);
          const { picks } = sources.get(result.summary.run)!;
          if (result.error !== undefined) for (const pick of picks) unfinished.add(pickIdentity(pick));
          const changed = result.error === undefined ? listChanges(picks, after?.picks ?? []) : [];
          const summary = { ...result.summary, changed };
          summaries.push(summary);
          await onResult?.({ ...result, summary });
        },
      });
    }
  }
  await updateReport(job);
  return summaries;
}

/** A stored run may gain picks and verdicts later, so its finish is part of the name. */
function nameRun(agent: Agent, { run, finishedAt }: Summary, open: Plan[]): string {
  const input = { files: "stored picks", listed: true, scope: [run, finishedAt] };
  const begun = open.filter(({ rejudgeOf, plannedAt }) => rejudgeOf === run && plannedAt >= Date.parse(finishedAt));
  return chooseName(agent, (one) => nameAdhocRun(one, input).replace("adhoc-", REJUDGE_PREFIX), begun);
}

/**
 * A rejudge that was stopped holds verdicts in its plan. If this command would ask for any of those, the plan is ended
 * first. It is finished if this command wants all that it lacks from the same judge, and otherwise stored as it is.
 */
async function endOverlappingPlans(job: Job, agent: Agent, plans: Plan[]): Promise<void> {
  const wanted = new Set(describeEvaluators(agent).map(({ series }) => series));
  for (const plan of plans) {
    const shared = describeEvaluators(plan.agent).filter(({ series }) => wanted.has(series));
    if (shared.length === 0) continue;
    const isWanted = shared.length === plan.agent.evaluators.length && plan.agent.judgeUrl === agent.judgeUrl;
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

/** Reads the runs that can be judged again and the verdicts that need not be, and says what is left out. */
async function readPeriod(context: Context, job: Job, agent: Agent, period: Period) {
  const { results } = job;
  context.progress(`Reading the results of ${agent.name}`);
  const problems: string[] = [];
  const inPeriod = await readRuns(results, agent.name, period, ({ message }) => problems.push(message));
  const all: StoredRun[] = [];
  for (const summary of inPeriod.filter(({ rejudgeOf }) => rejudgeOf === undefined)) {
    const { unit = "turn" } = summary;
    if (unit !== agent.unit) {
      problems.push(`The runs that were picked with unit "${unit}", as it is now "${agent.unit}".`);
      continue;
    }
    const run = await skipUnreadable(readStoredRun(results, summary), problems);
    if (run) all.push(run);
  }
  const open = (await listOpenPlans(job, agent)).filter(({ rejudgeOf }) =>
    all.some(({ summary }) => summary.run === rejudgeOf),
  );
  const names = new Map(all.map((run) => [run, nameRun(agent, run.summary, open)]));
  const own = new Set(names.values());
  await endOverlappingPlans(
    job,
    agent,
    open.filter(({ run }) => !own.has(run)),
  );
  // An adhoc run may hold the same traces under any window.
  const others = [...inPeriod, ...(await readAdhocRuns(results, agent.name, () => {}))];
  const known: KnownVerdicts = new Map();
  for (const run of new Map(others.map((one) => [one.run, one])).values()) {
    await collectVerdicts(results, agent, run, known, problems);
  }

  for (const problem of new Set(problems))
    context.note({ code: "left_out", agent: agent.name, message: `Left out: ${problem}` });
  const withoutText = sumBy(all, ({ picks, withText }) => picks.length - withText.size);
  if (withoutText > 0) {
    const message =
      `${withoutText} of ${sumBy(all, ({ picks }) => picks.length)} picks cannot be judged again, because their conversations ` +
      "were not stored: storeContent was off, Foundry read the traces itself, or they were erased. `run --trace-ids` judges traces that still exist.";
    context.note({ code: "no_conversations", agent: agent.name, message });
  }
  return { runs: all.filter(({ withText }) => withText.size > 0), names, known };
}
