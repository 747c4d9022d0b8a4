// Feedback's way through a window: it is read while the window is planned, and set beside the verdicts as it is published.
import type { Item, Summary } from "../model/results.ts";
import { findLateDisliked, listItemTraces, summarizeFeedback } from "../results/feedback.ts";
import { storeVolunteeredLabels } from "../results/labels.ts";
import { type JoinedFeedback, joinFeedback } from "../traces/feedback.ts";
import { errorMessage } from "../util/errors.ts";
import { SECOND } from "../util/time.ts";
import { traceScope, type WindowRead } from "./content.ts";
import type { Job } from "./job.ts";
import type { Plan } from "./plan.ts";

/** It is apart from the deadline of the window's own read, which a slow query for feedback must not use up. */
const DEADLINE_MS = 30 * SECOND;

export interface FeedbackRead {
  joined?: JoinedFeedback;
  notes: string[];
}

/** Never throws: a window goes on without its feedback, and says so. */
export async function readFeedback(job: Job, { agent, window }: WindowRead): Promise<FeedbackRead> {
  const source = job.traceSource(agent);
  if (!agent.readFeedback || !source.readFeedback) return { notes: [] };
  try {
    const signal = AbortSignal.timeout(DEADLINE_MS);
    const found = await source.readFeedback({ ...traceScope(agent, window), names: agent.feedbackNames ?? [], signal });
    const joined = joinFeedback(found, window);
    const unreadable = `${joined.unreadable} ratings have neither a label of pass or fail nor a numeric score, and were left out.`;
    return { joined, notes: joined.unreadable > 0 ? [unreadable] : [] };
  } catch (error) {
    return { notes: [`This window's feedback could not be read, and is not counted. ${errorMessage(error)}`] };
  }
}

/** A conversation is disliked if any of its turns is. */
export function findOpinion({ joined }: FeedbackRead, subject: Pick<Item, "traceId" | "traceIds">): Item["feedback"] {
  const opinions = listItemTraces(subject).map((traceId) => joined?.opinions.get(traceId));
  return opinions.includes("negative") ? "negative" : opinions.find(Boolean);
}

export function addFeedbackToPlan(plan: Plan, read: FeedbackRead): Plan {
  const { joined, notes } = read;
  const picks = plan.picks.map((pick) => {
    const feedback = findOpinion(read, pick);
    return feedback ? { ...pick, feedback } : pick;
  });
  const feedback = joined?.opinions.size ? { counts: joined.counts, lateDislikes: joined.lateDislikes } : undefined;
  return { ...plan, picks, notes: [...plan.notes, ...notes], feedback };
}

/** An annotation is of one turn, so it says nothing of a whole conversation. Returns a note if they cannot be stored. */
export async function storeAnnotations(job: Job, { agent }: WindowRead, read?: FeedbackRead): Promise<string[]> {
  const labels = (read?.joined?.annotations ?? []).map(
    ({ traceId, name, positive, at }) => ({ traceId, evaluator: name, label: positive ? "pass" : "fail", at }) as const,
  );
  if (labels.length === 0 || agent.unit === "conversation") return [];
  return storeVolunteeredLabels(job.results, agent.name, labels).then(
    () => [],
    (error: unknown) => [`${labels.length} annotations could not be stored as labels. ${errorMessage(error)}`],
  );
}

/** A disliked pick counts once: in its own run if the rating was known by then, else in the run that the rating falls in. */
export async function addFeedbackToSummary(job: Job, plan: Plan, summary: Summary, items: Item[]): Promise<Summary> {
  if (!plan.feedback) return summary;
  const feedback = summarizeFeedback(plan.feedback.counts, [
    ...items.filter((item) => item.feedback === "negative"),
    ...(await findLateDisliked(job.results, summary, plan.feedback.lateDislikes)),
  ]);
  return feedback ? { ...summary, feedback } : summary;
}
