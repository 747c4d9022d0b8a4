// The first half of a window's way: read it, sample it within the daily cap, and store the plan.
import { randomUUID } from "node:crypto";
import type { Agent } from "../config/agent.ts";
import { hasJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import { addForecasts, type Forecast, forecastPick } from "../judges/forecast.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { updatePrivacy } from "../privacy/hashes.ts";
import { itemKey, withConversation } from "../results/items.ts";
import { countPicks, readSummary } from "../results/repository.ts";
import { ServiceError } from "../util/errors.ts";
import { DAY, isoTime } from "../util/time.ts";
import { charge, type Grant } from "./budget.ts";
import { contentLoader, storeContent } from "./content.ts";
import { findLastTurnsFrom, markPlanned, readCursor, readsBefore } from "./cursor.ts";
import { addFeedbackToPlan, applyFeedback } from "./feedback.ts";
import type { Job } from "./job.ts";
import { windowSample } from "./picks.ts";
import { type Plan, planKey, StoredPlan, withoutText } from "./plan.ts";
import { buildSummary } from "./publish.ts";
import { recentPicks, rememberPicks } from "./sample.ts";
import { retriedPicks } from "./stored-picks.ts";
import { NO_PICKS, type PickRequest, type Picks, type PickSource, type Task } from "./task.ts";
import { recordWindow } from "./windows.ts";

/** How far back the timer catches up. It is also as far back as Foundry looks for a trace. */
export const CATCH_UP_MS = 7 * DAY;

interface DraftOptions extends Omit<PickRequest, "takeFromCap"> {
  /** Takes up to `wanted` traces from the day's cap, or none if it cannot give `least`. */
  grant: (wanted: number, least: number) => Promise<Grant>;
}

const TOO_OLD = "This window was more than 7 days old when its turn came. `spotcheck backfill` can still judge it.";
const NO_JUDGE =
  "No judge is configured, so only the free checks are scored. For any chat model, set SPOTCHECK_JUDGE_URL and " +
  "SPOTCHECK_JUDGE_MODEL; for Foundry, AZURE_AI_PROJECT_ENDPOINT and AZURE_AI_MODEL_DEPLOYMENT_NAME.";

function capNotes(agent: Agent, wanted: number, granted: number): string[] {
  const cap = `maxTracesPerDay (${agent.maxTracesPerDay})`;
  if (granted >= wanted) return [];
  return granted > 0
    ? [`${cap} left room for ${granted} of ${wanted} picks.`]
    : [`${cap} left no room for ${wanted} picks, so nothing was judged. Raise it, or judge this on another day.`];
}

function listChangeNotes({ agent, lastTurnsFrom }: Task): string[] {
  if (lastTurnsFrom === undefined) return [];
  const which = `conversations whose last turn is from ${isoTime(lastTurnsFrom)} on`;
  if (agent.unit === "conversation") return [`idleMinutes or unit has changed, so this window takes ${which}.`];
  const outcome = judgeSamples(agent.mode) ? "Foundry's sample leaves out" : "this window also takes";
  return [`unit has changed, and ${outcome} the earlier turns of ${which}.`];
}

/** Turns the task's picks into a plan, which is not stored yet. */
async function draftPlan(job: Job, task: Task, options: DraftOptions): Promise<{ plan: Plan; taken: Picks }> {
  const { agent, window, kind, run, picks: source = windowSample } = task;
  const readAt = job.now();
  const isTooOld = (kind === "live" || judgeSamples(agent.mode)) && window.to < readAt - CATCH_UP_MS;
  let [wanted, grant] = [0, { traces: 0, day: 0 }];
  async function takeFromCap(most: number, least: number): Promise<number> {
    [wanted, grant] = [most, most > 0 && hasJudge(agent) ? await options.grant(most, least) : { traces: most, day: 0 }];
    return grant.traces;
  }
  const taken = isTooOld ? NO_PICKS : await source.take(job, task, { ...options, takeFromCap });
  const notes = [
    ...taken.notes,
    ...listChangeNotes(task),
    ...capNotes(agent, wanted, grant.traces),
    ...(hasJudge(agent) ? [] : [NO_JUDGE]),
  ];
  const plan: Plan = {
    format: 2,
    id: randomUUID(),
    run,
    kind,
    agent,
    window,
    lastTurnsFrom: task.lastTurnsFrom,
    files: job.files,
    plannedAt: readAt,
    readAt: taken.pool ? readAt : null,
    replaces: null,
    skipped: isTooOld || (wanted > 0 && grant.traces === 0),
    notes: isTooOld ? [TOO_OLD] : notes,
    pool: taken.pool,
    picks: taken.picks,
    partStarts: taken.partStarts,
    grant: hasJudge(agent) && grant.traces > 0 ? grant : null,
    checkpoints: {},
    chain: 0,
    poisoned: 0,
    ...taken.plan,
  };
  const rated = taken.feedback ? addFeedbackToPlan(plan, taken.feedback) : plan;
  return { taken, plan: agent.storeContent ? rated : withoutText(rated) };
}

/** A plan to advance, or the result that the window has already. */
export type Planned = { stored: StoredPlan; interactions?: Interaction[] } | { summary: Summary };

/** The whole run, or one of its evaluators, gave nothing but errors. */
export const scoredNothing = ({ status, evaluators }: Summary): boolean =>
  status === "failed" ||
  Object.values(evaluators).some(
    ({ passed, failed, errored, missing }) => passed + failed === 0 && errored + missing > 0,
  );

/** The cap left no room for it, or no judge was configured. */
export const isUnjudged = ({ status, evaluators }: Summary): boolean =>
  status === "skipped" || (status === "completed" && Object.keys(evaluators).length === 0);

/** Where the task's picks come from, given the run that is stored under its name. Without a source, that run stays. */
export function choosePicks(task: Task, stored: Summary | undefined, files: Job["files"]): PickSource | undefined {
  const { agent, kind, retryFailed, picks = windowSample } = task;
  if (!stored) return picks;
  if (picks.improves) return picks.improves(stored) ? picks : undefined;
  if (kind === "live" && stored.kind === "live") return undefined;
  // That one export lacks a window's traces says nothing of another, nor of Application Insights.
  if (stored.status === "empty") return kind !== "adhoc" && stored.absentFrom !== files ? picks : undefined;
  const lacksVerdicts = isUnjudged(stored) || (retryFailed && ["failed", "partial"].includes(stored.status));
  if (!lacksVerdicts || (stored.status !== "skipped" && !hasJudge(agent))) return undefined;
  if (countPicks(stored) === 0) return picks;
  return agent.unit === (stored.unit ?? "turn") ? retriedPicks(stored) : undefined;
}

/** Says whether the plan would hold less than the stored run. It throws instead where the user must hear of that. */
function wouldLose(plan: Plan, stored: Summary): boolean {
  const found = plan.pool?.funnel.found ?? 0;
  if (plan.picks.length >= countPicks(stored) && found >= (stored.funnel?.found ?? 0)) return false;
  // The timer must go on to the next window, and a run that is still skipped says so itself.
  if (plan.kind === "live" || (plan.skipped && stored.status === "skipped")) return true;
  if (plan.skipped) throw new ServiceError("transient", `Run ${plan.run} stays as it is. ${plan.notes.join(" ")}`);
  if (!plan.pool) return true;
  const why = `It counted ${stored.funnel?.found} traces, and only ${found} are found now.`;
  const remedy = "Give it the traces that it was made from, or delete its folder to have it judged from these.";
  throw new ServiceError("setup", `Run ${plan.run} stays as it is. ${why} ${remedy}`);
}

/** Stores the task's plan, unless it has a plan or a result. Nothing is paid for here. */
export async function planWindow(job: Job, task: Task): Promise<Planned> {
  const { agent, window, kind, run } = task;
  const open = await StoredPlan.read(job.state, planKey(agent.name, run));
  const existing = await readSummary(job.results, agent.name, window.from, run);
  const picks = choosePicks(task, existing?.value, job.files);
  async function leaveAsItIs(planned: Planned): Promise<Planned> {
    if (kind === "live") await markPlanned(job.state, open?.plan.agent ?? agent, window, open?.plan.readAt ?? null);
    return planned;
  }
  if (open?.plan.publishedAt !== undefined && existing && picks) await open.remove();
  else if (open) return leaveAsItIs({ stored: open });
  else if (existing && !picks) return leaveAsItIs({ summary: existing.value });

  await updatePrivacy(job.state);
  if (kind !== "adhoc") await recordWindow(job.state, agent, window);
  const cursor = kind === "live" ? await readCursor(job.state, agent) : undefined;
  const replaces = existing?.version ?? null;
  const placed = { ...task, picks, lastTurnsFrom: cursor && findLastTurnsFrom(cursor, agent, window) };
  const { plan: draft, taken } = await draftPlan(job, placed, {
    earlierReads: cursor ? readsBefore(cursor, agent, window) : [],
    memory: kind === "adhoc" ? [] : await recentPicks(job.state, agent),
    grant: (wanted, least) =>
      charge(job, agent, { key: `${run} ${replaces ?? ""}`, wanted, least, window, scheduled: kind === "live" }),
  });
  if (existing && wouldLose(draft, existing.value)) return leaveAsItIs({ summary: existing.value });
  const paid = existing?.value;
  const paidEarlier = paid && { tokens: paid.tokens, judgeUsage: paid.judgeUsage, foundryRuns: paid.foundryRuns };
  const plan = { ...draft, replaces, paidEarlier };
  const { feedback, interactions, drawn } = taken;
  const stored = await StoredPlan.create(job.state, feedback ? await applyFeedback(job, plan, feedback) : plan);
  if (kind === "live") await markPlanned(job.state, stored.plan.agent, window, stored.plan.readAt);
  if (stored.plan.id !== plan.id) return { stored };
  await storeContent(job, plan, interactions);
  const notErased = drawn.filter((_, i) => !plan.picks[i]?.erased);
  if (kind !== "adhoc" && plan.grant) await rememberPicks(job.state, agent, notErased);
  return { stored, interactions };
}

/** What `planWindow` would pick, short of the daily cap. Nothing is paid for, and nothing is stored. */
export async function previewSample(
  job: Job,
  task: Task,
  { useMemory, abridge = (pick) => pick }: { useMemory: boolean; abridge?: (pick: Item) => Item | Promise<Item> },
): Promise<{ summary: Summary; picks: Item[]; forecast: Forecast }> {
  const { plan, taken } = await draftPlan(job, task, {
    isPreview: true,
    earlierReads: [],
    memory: useMemory ? await recentPicks(job.state, task.agent) : [],
    grant: async (traces) => ({ traces, day: 0 }),
  });
  // This plan is never stored, and neither may its content be.
  const content = contentLoader(job, { ...plan, agent: { ...plan.agent, storeContent: false } }, taken.interactions);
  const picks: Item[] = [];
  const forecasts: Forecast[] = [];
  for (const pick of plan.picks) {
    const interaction = await content(itemKey(pick));
    if (interaction && !pick.erased) forecasts.push(...forecastPick(task.agent, interaction));
    picks.push(await abridge(task.agent.storeContent ? withConversation(pick, interaction) : pick));
  }
  const summary = buildSummary(plan, [], [], job.now(), []);
  return {
    forecast: addForecasts(forecasts),
    summary: { ...summary, status: summary.status === "empty" ? "empty" : "planned" },
    picks,
  };
}
