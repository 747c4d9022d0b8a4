// Reads a window's feedback while it is planned. What cannot be read then is counted by a later window.
import { type JoinedFeedback, joinFeedback } from "../feedback/join.ts";
import { applyToPicks, findOpinion, isNewlyDisliked } from "../feedback/picks.ts";
import {
  addScales,
  type FeedbackState,
  findUnread,
  NO_STATE,
  readState,
  recallScales,
  takeUnread,
  UNREAD_LIFE_MS,
  updateState,
} from "../feedback/state.ts";
import { poolFeedback, summarizeFeedback } from "../feedback/summary.ts";
import { ignoreGone } from "../judges/judge.ts";
import type { Item } from "../model/results.ts";
import { skipUnreadable } from "../results/repository.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { shorten } from "../util/text.ts";
import { describeWindow, HOUR, MINUTE, overlaps, SECOND } from "../util/time.ts";
import { traceScope, type WindowRead } from "./content.ts";
import type { Job } from "./job.ts";
import { type Plan, plansPrefix, StoredPlan } from "./plan.ts";

/** A window may read twice, and its function must end within ten minutes. */
const DEADLINE_MS = 90 * SECOND;
const MAX_NAMES_NOTED = 3;

type Read = WindowRead & Pick<Plan, "kind">;

export interface FeedbackRead {
  joined?: JoinedFeedback;
  notes: string[];
  /** Absent unless the window's feedback was asked for. */
  state?: FeedbackState;
}

/** Only Application Insights can be asked again, and only the scheduled windows follow each other. */
const passesOn = (job: Job, { kind }: Read): boolean => kind !== "adhoc" && job.files === undefined;

function listLeftOut({ unreadable, unsigned, unjoined }: JoinedFeedback): string[] {
  const leftOut = (count: number, what: string) => (count > 0 ? [`Left out ${count} ${what}.`] : []);
  const named = (names: string[]): string =>
    `named ${[...new Set(names)]
      .sort()
      .slice(0, MAX_NAMES_NOTED)
      .map((name) => JSON.stringify(shorten(name, 60)))
      .join(", ")}`;
  return [
    ...leftOut(
      unreadable.length,
      `ratings ${named(unreadable)} that have no label of pass or fail, and no score on a known scale: a bare 1 may ` +
        "be one star or a thumb up. Give them a label",
    ),
    ...leftOut(unjoined, "ratings with neither the trace id nor the response id of an agent's recent trace"),
    ...leftOut(
      unsigned.length,
      `scores ${named(unsigned)} that do not say who gave them, as after Azure's JavaScript exporter. List the ` +
        "names of your users' ratings in feedbackNames, or set it to []",
    ),
  ];
}

async function readJoined(job: Job, { agent, window, kind }: Read, state: FeedbackState): Promise<JoinedFeedback> {
  const { feedbackNames: names = [] } = agent;
  const request = { ...traceScope({ agent, window }), names, findsUnsigned: !agent.feedbackNames };
  const signal = kind === "live" ? AbortSignal.timeout(DEADLINE_MS) : undefined;
  const found = await job.traceSource(agent).readFeedback!({ ...request, signal });
  return joinFeedback(found, request, recallScales(state, window));
}

/**
 * A failure that may pass postpones the window. After any other failure, or once a live window has waited for an hour,
 * the window goes on without its feedback, unless it is too old for a later one to count that.
 */
export async function readFeedback(job: Job, read: Read): Promise<FeedbackRead> {
  const { agent, window, kind } = read;
  if (!agent.readFeedback || !job.traceSource(agent).readFeedback) return { notes: [] };
  const state = kind === "adhoc" ? NO_STATE : await readState(job.state, agent.name, job.now());
  if (passesOn(job, read) && state.unread.some((one) => overlaps(one, window)))
    return { state, notes: ["This window's feedback is left to a later window, as it could not be read at first."] };
  try {
    const joined = await readJoined(job, read, state);
    return { state, joined, notes: listLeftOut(joined) };
  } catch (error) {
    const transient = error instanceof ServiceError && error.kind === "transient" ? error : undefined;
    const isOverdue = kind === "live" && job.now() > window.to + agent.settleMinutes * MINUTE + HOUR;
    if ((transient && !isOverdue) || (kind === "backfill" && window.to <= job.now() - UNREAD_LIFE_MS)) {
      const message = `The window's feedback could not be read. ${errorMessage(error)} To go without, set readFeedback to false.`;
      throw new ServiceError(transient ? "transient" : "setup", message, { retryAfterMs: transient?.retryAfterMs });
    }
    const outcome = passesOn(job, read) ? "so later windows try again for 7 days" : "and is not counted";
    return { state, notes: [`This window's feedback could not be read, ${outcome}. ${errorMessage(error)}`] };
  }
}

const addCounts = (plan: Plan, { feedback, notes }: Pick<Plan, "feedback" | "notes">): Plan => ({
  ...plan,
  feedback: poolFeedback([plan.feedback, feedback]),
  notes: [...plan.notes, ...notes],
});

export function addFeedbackToPlan(plan: Plan, { joined, notes }: FeedbackRead): Plan {
  const picks = plan.picks.map((pick) => {
    const feedback = findOpinion(joined, pick);
    return feedback ? { ...pick, feedback } : pick;
  });
  return addCounts({ ...plan, picks }, { feedback: summarizeFeedback([], joined?.counts), notes });
}

/** Marks the newly disliked picks of the earlier windows that are still being judged, and gives all their picks. */
async function markOpenPlans({ state }: Job, { agent, window }: Plan, joined: JoinedFeedback): Promise<Item[]> {
  if (joined.newDislikes.size + joined.annotations.length === 0) return [];
  const isDisliked = (pick: Item): boolean => isNewlyDisliked(joined, pick);
  const mark = (pick: Item): Item => (isDisliked(pick) ? { ...pick, feedback: "negative" } : pick);
  const picks: Item[][] = [];
  for (const key of await state.list(plansPrefix(agent.name))) {
    const open = await skipUnreadable(StoredPlan.read(state, key), []);
    if (!open || open.plan.kind === "adhoc" || open.plan.window.to > window.from) continue;
    picks.push(open.plan.picks);
    if (open.plan.picks.some(isDisliked))
      await ignoreGone(() => open.change((plan) => ({ ...plan, picks: plan.picks.map(mark) })));
  }
  return picks.flat();
}

async function applyJoined(job: Job, plan: Plan, joined: JoinedFeedback): Promise<Plan> {
  const isMonitoring = plan.kind !== "adhoc";
  try {
    // Open plans come first, so that a run which is stored meanwhile is found among the results.
    const picks = [...(isMonitoring ? await markOpenPlans(job, plan, joined) : []), ...plan.picks];
    return addCounts(plan, await applyToPicks(job.results, { ...plan, picks, isMonitoring }, joined));
  } catch (error) {
    // The window is then planned again, while a damaged document of labels would hold it up for good.
    if (error instanceof ServiceError && error.kind === "transient") throw error;
    const note = `This window's annotations and late ratings could not be applied. ${errorMessage(error)}`;
    return { ...plan, notes: [...plan.notes, note] };
  }
}

/** Adds the feedback of earlier windows that could not read theirs. If that fails again, the next window tries. */
async function addUnread(job: Job, plan: Plan, state: FeedbackState): Promise<Plan> {
  const { agent, run } = plan;
  const window = findUnread(state, run, plan.window);
  const joined = window && (await readJoined(job, { ...plan, window }, state).catch(() => undefined));
  if (!joined) return plan;
  const taken = await updateState(job.state, agent.name, job.now(), (stored) => takeUnread(stored, run, window));
  if (!taken.unread.some((one) => overlaps(one, window) && one.countedBy === run)) return plan;
  const notes = [`This window also counts the feedback of ${describeWindow(window)}.`, ...listLeftOut(joined)];
  const counted = addCounts(plan, { feedback: summarizeFeedback([], joined.counts), notes });
  return applyJoined(job, { ...counted, feedbackRead: { own: true, earlier: window } }, joined);
}

export async function applyFeedback(job: Job, draft: Plan, { joined, state }: FeedbackRead): Promise<Plan> {
  const isPassedOn = state && passesOn(job, draft);
  const plan = isPassedOn ? { ...draft, feedbackRead: { own: joined !== undefined } } : draft;
  if (!joined) return plan;
  if (plan.kind !== "adhoc" && joined.scales.size > 0)
    await updateState(job.state, plan.agent.name, job.now(), (stored) => addScales(stored, joined.scales, plan.window));
  const applied = await applyJoined(job, plan, joined);
  return isPassedOn ? addUnread(job, applied, state) : applied;
}

/**
 * Records whose feedback a run counts. Call it just before its results are written: several workers may have drafted
 * its plan, with different luck, and only the stored one counts.
 */
export async function recordFeedbackRead(job: Job, { agent, run, window, feedbackRead }: Plan): Promise<void> {
  if (!feedbackRead) return;
  await updateState(job.state, agent.name, job.now(), (stored) => {
    const { unread } = takeUnread(stored, run, feedbackRead.earlier);
    return { unread: feedbackRead.own || unread.some((one) => overlaps(one, window)) ? unread : [...unread, window] };
  });
}
