// Feedback's way into a window's plan: read it, mark the picks, and apply what it says of earlier windows' picks.
import type { Item } from "../model/results.ts";
import { findEarlierPicks, listItemTraces, summarizeFeedback } from "../results/feedback.ts";
import { itemKey } from "../results/items.ts";
import { storeVolunteeredLabels, type VolunteeredLabel } from "../results/labels.ts";
import { type Annotation, type JoinedFeedback, joinFeedback } from "../traces/feedback.ts";
import { CUT_PERIOD_MS } from "../traces/sources/conversations.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { HOUR, MINUTE, SECOND } from "../util/time.ts";
import { traceScope, type WindowRead } from "./content.ts";
import type { Job } from "./job.ts";
import type { Plan } from "./plan.ts";

const DEADLINE_MS = 30 * SECOND;

export interface FeedbackRead {
  joined?: JoinedFeedback;
  notes: string[];
}

/**
 * A window's feedback is read only once, so a failure that may pass postpones the window. After any other failure, or
 * once a live window has waited for an hour, the window goes on without its feedback and says so.
 */
export async function readFeedback(
  job: Job,
  { agent, window, kind }: WindowRead & Pick<Plan, "kind">,
): Promise<FeedbackRead> {
  const source = job.traceSource(agent);
  if (!agent.readFeedback || !source.readFeedback) return { notes: [] };
  try {
    const request = { ...traceScope({ agent, window }), names: agent.feedbackNames ?? [] };
    const found = await source.readFeedback({
      ...request,
      signal: kind === "live" ? AbortSignal.timeout(DEADLINE_MS) : undefined,
    });
    const joined = joinFeedback(found, request);
    const leftOut = (count: number, why: string) => (count > 0 ? [`Left out ${count} ratings ${why}.`] : []);
    const notes = [
      ...leftOut(joined.unreadable, "with neither a label of pass or fail nor a numeric score"),
      ...leftOut(joined.unjoined, "with neither a trace id nor the response id of a recent trace"),
    ];
    return { joined, notes };
  } catch (error) {
    const isOverdue = kind === "live" && job.now() > window.to + agent.settleMinutes * MINUTE + HOUR;
    if (error instanceof ServiceError && error.kind === "transient" && !isOverdue) {
      const message = `The window's feedback could not be read. ${error.message} To go without, set readFeedback to false.`;
      throw new ServiceError("transient", message, { retryAfterMs: error.retryAfterMs });
    }
    return { notes: [`This window's feedback could not be read, and is not counted. ${errorMessage(error)}`] };
  }
}

/** A conversation is disliked if any of its turns is. */
export function findOpinion({ joined }: FeedbackRead, subject: Pick<Item, "traceId" | "traceIds">): Item["feedback"] {
  const opinions = listItemTraces(subject).map((traceId) => joined?.opinions.get(traceId));
  return opinions.includes("negative") ? "negative" : opinions.find(Boolean);
}

export function addFeedbackToPlan(plan: Plan, read: FeedbackRead): Plan {
  const picks = plan.picks.map((pick) => {
    const feedback = findOpinion(read, pick);
    return feedback ? { ...pick, feedback } : pick;
  });
  return {
    ...plan,
    picks,
    notes: [...plan.notes, ...read.notes],
    feedback: summarizeFeedback([], read.joined?.counts),
  };
}

/** A reviewer who annotates a conversation's last turn has seen how it came out. Of another turn, that is not so. */
const getAnnotatedTrace = (pick: Item): string => pick.traceIds?.at(-1) ?? itemKey(pick);

async function storeAnnotations(job: Job, { agent }: Plan, annotations: Annotation[], picks: Item[]): Promise<void> {
  const byTrace = new Map(picks.map((pick) => [getAnnotatedTrace(pick), pick]));
  const usable = annotations.filter(
    ({ traceId, isNew }) => byTrace.has(traceId) || (isNew && agent.unit !== "conversation"),
  );
  if (usable.length === 0) return;
  const redactor = agent.redact && (await (await import("../traces/redaction/redact.ts")).loadRedactor(agent.redact));
  const labels = usable.map(({ traceId, name, positive, at, note = "" }): VolunteeredLabel => {
    const pick = byTrace.get(traceId);
    // `erase` finds a user's or a conversation's traces through the picks, so no other trace may keep a note.
    const keepsNote = pick && agent.storeContent && !pick.erased;
    return {
      traceId: pick ? itemKey(pick) : traceId,
      evaluator: name,
      unit: pick?.traceIds && "conversation",
      label: positive ? "pass" : "fail",
      at,
      note: keepsNote ? (redactor?.([note])(note) ?? note) : undefined,
    };
  });
  await storeVolunteeredLabels(job.results, agent.name, labels);
}

/**
 * Stores the annotations as labels, and adds the verdicts on earlier picks that were disliked in this window. A disliked
 * pick counts once: in its own run if the rating was known by then, and otherwise here. It may be repeated.
 */
export async function applyFeedback(job: Job, plan: Plan, { joined }: FeedbackRead): Promise<Plan> {
  if (!joined) return plan;
  const { agent, kind, window } = plan;
  const { counts, annotations, lateDislikes, dislikedBefore } = joined;
  // A conversation is judged when it has ended, which may be windows after the turn that was rated.
  const delayMs = agent.unit === "conversation" ? 2 * CUT_PERIOD_MS + agent.idleMinutes * MINUTE : 0;
  const sought = kind === "adhoc" ? [] : [...lateDislikes, ...annotations.filter(({ isNew }) => isNew)];
  try {
    const earlier = await findEarlierPicks(job.results, { agent: agent.name, window, delayMs }, sought);
    await storeAnnotations(job, plan, annotations, [...earlier, ...plan.picks]);
    const late = new Set(lateDislikes.map(({ traceId }) => traceId));
    const disliked = earlier.filter((pick) => {
      const traces = listItemTraces(pick);
      return (
        pick.feedback !== "negative" &&
        traces.some((id) => late.has(id)) &&
        !traces.some((id) => dislikedBefore.has(id))
      );
    });
    return { ...plan, feedback: summarizeFeedback(disliked, counts) };
  } catch (error) {
    // The window is then planned again, while a damaged document of labels would hold it up for good.
    if (error instanceof ServiceError && error.kind === "transient") throw error;
    const note = `This window's annotations and late ratings could not be applied. ${errorMessage(error)}`;
    return { ...plan, notes: [...plan.notes, note] };
  }
}
