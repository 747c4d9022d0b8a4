// Reads a window's feedback while it is planned, and says what happens when that fails.
import { type JoinedFeedback, joinFeedback } from "../feedback/join.ts";
import { applyToPicks, findOpinion } from "../feedback/picks.ts";
import { summarizeFeedback } from "../feedback/summary.ts";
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
      ...leftOut(joined.unjoined, "with neither the trace id nor the response id of an agent's recent trace"),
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

export function addFeedbackToPlan(plan: Plan, read: FeedbackRead): Plan {
  const picks = plan.picks.map((pick) => {
    const feedback = findOpinion(read.joined, pick);
    return feedback ? { ...pick, feedback } : pick;
  });
  return {
    ...plan,
    picks,
    notes: [...plan.notes, ...read.notes],
    feedback: summarizeFeedback([], read.joined?.counts),
  };
}

export async function applyFeedback(job: Job, plan: Plan, { joined }: FeedbackRead): Promise<Plan> {
  if (!joined) return plan;
  try {
    return {
      ...plan,
      feedback: await applyToPicks(job.results, { ...plan, isMonitoring: plan.kind !== "adhoc" }, joined),
    };
  } catch (error) {
    // The window is then planned again, while a damaged document of labels would hold it up for good.
    if (error instanceof ServiceError && error.kind === "transient") throw error;
    const note = `This window's annotations and late ratings could not be applied. ${errorMessage(error)}`;
    return { ...plan, notes: [...plan.notes, note] };
  }
}
