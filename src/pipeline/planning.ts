// The first half of a window's way: read it, sample it within the daily cap, and store the plan.
import { randomUUID } from "node:crypto";
import type { Agent } from "../config/agent.ts";
import { hasJudge } from "../config/evaluators.ts";
import { judgeSamples, minimumTraces } from "../config/modes.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { itemKey } from "../results/items.ts";
import { readSummary } from "../results/repository.ts";
import type { Coefficients } from "../sampling/risk-model.ts";
import type { EarlierRead } from "../traces/sources/source.ts";
import { ServiceError } from "../util/errors.ts";
import { DAY, isoTime, type Window } from "../util/time.ts";
import { charge, type Grant } from "./budget.ts";
import { contentLoader, measurePicks, storeContent } from "./content.ts";
import { findLastTurnsFrom, markPlanned, readCursor, readsBefore } from "./cursor.ts";
import { addFeedbackToPlan, applyFeedback, type FeedbackRead, findOpinion, readFeedback } from "./feedback.ts";
import type { Job } from "./job.ts";
import { needsVerdict, type Plan, planKey, poolSchema, StoredPlan, withoutText } from "./plan.ts";
import { updatePrivacy } from "./privacy.ts";
import { addConversations, buildSummary } from "./publish.ts";
import { readRiskModels } from "./risk-models.ts";
import { type IdList, readPool, recentPicks, rememberPicks, type Sample, takeListed, takeSample } from "./sample.ts";
import { listUnpicked, MAX_UNPICKED } from "./unpicked.ts";
import { recordWindow } from "./windows.ts";

/** How far back the timer catches up. It is also as far back as Foundry looks for a trace. */
export const CATCH_UP_MS = 7 * DAY;

/** One agent and one window, to be turned into a result. */
export interface Task {
  agent: Agent;
  window: Window;
  kind: Summary["kind"];
  run: string;
  /** Where the timer's earlier windows left off, after a change of `idleMinutes` or `unit`. */
  lastTurnsFrom?: number;
  listed?: IdList;
  /** Judge the whole pool whatever `maxTraces` says, or nothing if the daily cap has no room for it. */
  all?: boolean;
  /** A stored run, and its picks with the results that need no judge. */
  rejudge?: { of: Summary; picks: Item[] };
  /** Judge again where an earlier run scored nothing. */
  retryFailed?: boolean;
  signal?: AbortSignal;
}

interface DraftOptions {
  replaces: string | null;
  earlierReads: EarlierRead[];
  memory: string[];
  models: Coefficients[];
  /** Takes up to `wanted` traces from the day's cap, or none if it cannot give `least`. */
  grant: (wanted: number, least: number) => Promise<Grant>;
}

interface Draft extends Sample {
  plan: Plan;
  feedback?: FeedbackRead;
}

const NOTHING: Sample = { pool: null, notes: [], picks: [], drawn: [] };
const TOO_OLD = "This window was more than 7 days old when its turn came. `spotcheck backfill` can still judge it.";
const NO_JUDGE =
  "No judge is configured, so only the free checks are scored. For any chat model, set SPOTCHECK_JUDGE_URL and " +
  "SPOTCHECK_JUDGE_MODEL; for Foundry, AZURE_AI_PROJECT_ENDPOINT and AZURE_AI_MODEL_DEPLOYMENT_NAME.";
const FOUNDRY_SAMPLES =
  "Foundry chose this sample, so there is no funnel, check or estimate, and a trace near the window's edges may be " +
  "missed or judged twice.";

function capNotes(agent: Agent, wanted: number, granted: number): string[] {
  const cap = `maxTracesPerDay (${agent.maxTracesPerDay})`;
  if (granted >= wanted) return [];
  return granted > 0
    ? [`${cap} left room for ${granted} of ${wanted} picks.`]
    : [`${cap} left no room for ${wanted} picks, so nothing was judged. Raise it, or judge this on another day.`];
}

function listChangeNotes({ agent, lastTurnsFrom }: Task): string[] {
  if (lastTurnsFrom === undefined) return [];
  const time = isoTime(lastTurnsFrom);
  return agent.unit === "conversation"
    ? [`idleMinutes or unit has changed, so this window takes conversations whose last turn is from ${time} on.`]
    : [`unit has changed. Of conversations that went on after ${time}, the turns before this window are in no window.`];
}

async function sampleWithin(
  job: Job,
  task: Task,
  options: DraftOptions,
): Promise<Sample & { wanted: number; grant: Grant; feedback?: FeedbackRead }> {
  const { agent, listed, rejudge } = task;
  const ask = async (wanted: number, least: number): Promise<Grant> =>
    wanted > 0 && hasJudge(agent) ? options.grant(wanted, least) : { traces: wanted, day: 0 };
  if (rejudge) {
    const { of, picks } = rejudge;
    const wanted = picks.filter((pick) => agent.evaluators.some(({ name }) => needsVerdict(pick, name))).length;
    // It takes all or none, because the weights hold only for the whole sample.
    const grant = await ask(wanted, wanted);
    if (grant.traces < wanted) return { ...NOTHING, wanted, grant };
    const content = await measurePicks(job, task, picks.map(itemKey), () => {});
    const notes = [`These are the picks of run ${of.run}. ${wanted} of ${picks.length} went to the judge.`];
    return { ...content, pool: poolSchema.safeParse(of).data ?? null, notes, picks, drawn: [], wanted, grant };
  }
  if (listed) {
    const sample = await takeListed(job, task, listed);
    const wanted = sample.picks.length;
    const grant = await ask(wanted, wanted);
    return { ...(grant.traces > 0 ? sample : NOTHING), wanted, grant };
  }
  if (judgeSamples(agent.mode)) {
    const wanted = agent.maxTraces;
    return { ...NOTHING, notes: [FOUNDRY_SAMPLES], wanted, grant: await ask(wanted, minimumTraces(agent.mode)) };
  }
  // Unless the draw needs it, feedback is read last, so that a slow query cannot use up the window's own deadline.
  const early = agent.feedbackShare > 0 ? await readFeedback(job, task) : undefined;
  const isDisliked = early && ((one: Interaction) => findOpinion(early, one) === "negative");
  const keys: string[] = [];
  const mayBeSuite = task.all || (task.kind === "adhoc" && job.files !== undefined);
  const onKey = mayBeSuite ? (key: string) => keys.push(key) : undefined;
  const read = await readPool(job, task, options.earlierReads, isDisliked, onKey);
  const { distinct, thinned } = read.pool.funnel;
  const wanted = task.all ? distinct : Math.min(agent.maxTraces, distinct);
  const grant = await ask(wanted, task.all ? wanted : 1);
  const { memory, models } = options;
  const sample = await takeSample(job, task, read, { budget: grant.traces, memory, models });
  const unpicked = keys.length - distinct;
  const isWhole = grant.traces === distinct && thinned === 0;
  if (sample.pool && isWhole && unpicked > 0 && (task.all || unpicked <= MAX_UNPICKED))
    sample.pool.unpicked = await listUnpicked(job, task, keys, sample.picks);
  return { ...sample, wanted, grant, feedback: early ?? (await readFeedback(job, task)) };
}

const collectFeatures = ({ drawn, picks }: Sample): Plan["features"] =>
  Object.fromEntries(drawn.flatMap(({ features }, i) => (picks[i]!.erased ? [] : [[itemKey(picks[i]!), features]])));

/** Reads and samples a window into a plan, which is not stored yet. */
async function draftPlan(job: Job, task: Task, options: DraftOptions): Promise<Draft> {
  const { agent, window, kind, run } = task;
  const readAt = job.now();
  const empty: Plan = {
    format: 2,
    id: randomUUID(),
    run,
    kind,
    agent,
    window,
    lastTurnsFrom: task.lastTurnsFrom,
    files: job.files,
    rejudgeOf: task.rejudge?.of.run,
    plannedAt: readAt,
    readAt: null,
    replaces: options.replaces,
    skipped: true,
    notes: [TOO_OLD],
    pool: null,
    picks: [],
    grant: null,
    checkpoints: {},
    chain: 0,
    poisoned: 0,
  };
  const outOfReach = kind === "live" || judgeSamples(agent.mode);
  if (outOfReach && window.to < readAt - CATCH_UP_MS) return { ...NOTHING, plan: empty };

  const { wanted, grant, ...sample } = await sampleWithin(job, task, options);
  const plan: Plan = {
    ...empty,
    readAt: sample.pool ? readAt : null,
    skipped: wanted > 0 && grant.traces === 0,
    notes: [
      ...sample.notes,
      ...listChangeNotes(task),
      ...capNotes(agent, wanted, grant.traces),
      ...(hasJudge(agent) ? [] : [NO_JUDGE]),
    ],
    pool: sample.pool,
    picks: sample.picks,
    features: kind !== "adhoc" && agent.stratify && hasJudge(agent) ? collectFeatures(sample) : undefined,
    partStarts: sample.partStarts,
    grant: hasJudge(agent) && grant.traces > 0 ? grant : null,
  };
  if (sample.feedback) return { ...sample, plan: addFeedbackToPlan(plan, sample.feedback) };
  return { ...sample, plan: task.rejudge && !agent.storeContent ? withoutText(plan) : plan };
}

/** A plan to advance, or the result that the window has already. */
export type Planned = { stored: StoredPlan; interactions?: Interaction[] } | { summary: Summary };

/** The whole run, or one of its evaluators, gave nothing but errors. */
export const scoredNothing = ({ status, evaluators }: Summary): boolean =>
  status === "failed" ||
  Object.values(evaluators).some(
    ({ passed, failed, errored, missing }) => passed + failed === 0 && errored + missing > 0,
  );

/** Whether this task could improve on a stored summary. It pays again for a verdict only with `retryFailed`. */
export function mayReplace(
  summary: Summary,
  { agent, kind, retryFailed, rejudge }: Pick<Task, "agent" | "kind" | "retryFailed" | "rejudge">,
  files: Job["files"],
): boolean {
  // A rejudge keeps the verdicts of the run that it replaces.
  if (rejudge) return summary.status !== "completed";
  if (kind === "live" && summary.kind === "live") return false;
  // That one export lacks a window's traces says nothing of another, nor of Application Insights.
  if (summary.status === "empty") return kind !== "adhoc" && summary.absentFrom !== files;
  const lackedJudge = summary.status === "completed" && Object.keys(summary.evaluators).length === 0;
  if (lackedJudge) return hasJudge(agent);
  return summary.status === "skipped" || (retryFailed === true && scoredNothing(summary));
}

/** Stores the task's plan, unless it has a plan or a result. Nothing is paid for here. */
export async function planWindow(job: Job, task: Task): Promise<Planned> {
  const { agent, window, kind, run } = task;
  const open = await StoredPlan.read(job.state, planKey(agent.name, run));
  const existing = await readSummary(job.results, agent.name, window.from, run);
  const replace = existing !== undefined && mayReplace(existing.value, task, job.files);
  if (open?.plan.publishedAt !== undefined && replace) await open.remove();
  else if (open ?? (existing && !replace)) {
    if (kind === "live") await markPlanned(job.state, open?.plan.agent ?? agent, window, open?.plan.readAt ?? null);
    if (open) return { stored: open };
    if (existing) return { summary: existing.value };
  }

  await updatePrivacy(job.state);
  if (kind !== "adhoc") await recordWindow(job.state, agent, window);
  const cursor = kind === "live" ? await readCursor(job.state, agent) : undefined;
  const replaces = existing?.version ?? null;
  const placed = { ...task, lastTurnsFrom: cursor && findLastTurnsFrom(cursor, agent, window) };
  const { plan, interactions, drawn, feedback } = await draftPlan(job, placed, {
    replaces,
    earlierReads: cursor ? readsBefore(cursor, agent, window) : [],
    memory: kind === "adhoc" ? [] : await recentPicks(job.state, agent),
    models: kind === "adhoc" ? [] : await readRiskModels(job.state, agent),
    grant: (wanted, least) =>
      charge(job, agent, { key: `${run} ${replaces ?? ""}`, wanted, least, window, scheduled: kind === "live" }),
  });
  if (plan.skipped && task.rejudge && Object.keys(existing?.value.evaluators ?? {}).length > 0) {
    // A skipped run in its place would lose the verdicts that the earlier try paid for.
    throw new ServiceError("transient", plan.notes.join(" "));
  }
  const stored = await StoredPlan.create(job.state, feedback ? await applyFeedback(job, plan, feedback) : plan);
  if (kind === "live") await markPlanned(job.state, stored.plan.agent, window, stored.plan.readAt);
  if (stored.plan.id !== plan.id) return { stored };
  await storeContent(job, plan, interactions);
  if (kind !== "adhoc" && plan.grant)
    await rememberPicks(
      job.state,
      agent,
      drawn.filter((_, i) => !plan.picks[i]?.erased),
    );
  return { stored, interactions };
}

/** What `planWindow` would pick, short of the daily cap. Nothing is paid for, and nothing is stored. */
export async function previewSample(
  job: Job,
  task: Task,
  { useMemory, abridge = (pick) => pick }: { useMemory: boolean; abridge?: (pick: Item) => Item | Promise<Item> },
): Promise<{ summary: Summary; picks: Item[] }> {
  const { plan, interactions } = await draftPlan(job, task, {
    replaces: null,
    earlierReads: [],
    memory: useMemory ? await recentPicks(job.state, task.agent) : [],
    models: useMemory ? await readRiskModels(job.state, task.agent) : [],
    grant: async (traces) => ({ traces, day: 0 }),
  });
  // This plan is never stored, and neither may its content be.
  const content = contentLoader(job, { ...plan, agent: { ...plan.agent, storeContent: false } }, interactions);
  const picks: Item[] = [];
  for await (const pick of task.agent.storeContent ? addConversations(plan.picks, content) : plan.picks)
    picks.push(await abridge(pick));
  const summary = buildSummary(plan, [], [], job.now(), []);
  return {
    summary: { ...summary, status: summary.status === "empty" ? "empty" : "planned" },
    picks,
  };
}
