// The queue's flow: each poll message advances one plan, and leaves another message until the plan is done.
import pLimit from "p-limit";
import { ignoreGone } from "../judges/judge.ts";
import { checkDocument } from "../storage/documents.ts";
import { groupBy } from "../util/collections.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { backoffMs } from "../util/retry.ts";
import { MINUTE, SECOND } from "../util/time.ts";
import { advance, type Advanced, giveUpPlan, nextDelayMs } from "./advance.ts";
import { CONTENT, planKeyForContent } from "./content.ts";
import { markPlanned } from "./cursor.ts";
import { type PollMessage, pollMessageDocument, type QueuedJob } from "./job.ts";
import { reviewOpenPlans } from "./outage.ts";
import { checkpoints, planKey, PLANS, StoredPlan, withTightenedSettings } from "./plan.ts";
import { sendScores } from "./scores.ts";
import { renewDueFindings } from "./views.ts";

const FIRST_DELAY_MS = 20 * SECOND;
const LONGEST_DELAY_MS = 5 * MINUTE;
/** Each tick gives a plan a new message. One whose messages fail this often never will succeed. */
const MAX_POISONINGS = 3;

export const pollMessage = ({ plan }: StoredPlan, polls: number): PollMessage => ({
  format: 1,
  agent: plan.agent.name,
  run: plan.run,
  chain: plan.chain,
  polls,
});

/** Instead of sleeping while a judge works, leaves a message that comes back later each time. */
export async function pollLater(job: QueuedJob, message: PollMessage, step: Advanced): Promise<void> {
  if (step.done) return;
  const { agent, run, polls } = message;
  if (step.fault) job.log("warn", { event: "problem", agent, run, message: `${step.fault} It will be tried again.` });
  // Room under a cap comes over hours, and each tick gives the plan a new message.
  if (step.code === "waiting_for_cap") return;
  const delay = backoffMs(polls, FIRST_DELAY_MS, LONGEST_DELAY_MS);
  const isOnSchedule = step.fault === undefined && step.waitMs !== undefined;
  await job.polls.send({ ...message, polls: isOnSchedule ? 0 : polls + 1 }, nextDelayMs(step, delay));
}

async function readMessagePlan(job: QueuedJob, body: unknown): Promise<[PollMessage, StoredPlan | undefined]> {
  const message = checkDocument("The queue message", body, pollMessageDocument);
  return [message, await StoredPlan.read(job.state, planKey(message.agent, message.run))];
}

export async function handlePoll(job: QueuedJob, body: unknown): Promise<void> {
  const [message, stored] = await readMessagePlan(job, body);
  if (!stored) return;
  const before = stored.plan.outage;
  let isDone = false;
  try {
    const step = await advance(job, stored);
    isDone = step.done;
    if (stored.plan.chain === message.chain) await pollLater(job, message, step);
    if (step.done && step.summary) await sendScores(job, { only: step.summary });
    if (step.done) await renewDueFindings(job, message.agent);
  } catch (error) {
    // Five quick tries would not fix a missing role. The plan stays, and the next tick picks it up.
    if (!(error instanceof ServiceError && error.kind === "setup")) throw error;
    job.log("error", { event: "problem", agent: message.agent, run: message.run, message: errorMessage(error) });
  }
  // The next tick would do this too. Here, the start and the end of an outage are announced without that wait.
  const { outage, hadOutage } = stored.plan;
  if (outage ? outage.isLasting && !before?.isLasting : hadOutage && isDone) await reviewOpenPlans(job, message.agent);
}

/** Throws on a message that it cannot read, which so stays in the poison queue for a release that can. */
export async function handlePoisonedPoll(job: QueuedJob, body: unknown): Promise<void> {
  const [{ agent, run }, stored] = await readMessagePlan(job, body);
  if (!stored) return;
  job.log("error", { event: "problem", agent, run, message: `A message of run ${run} went to the poison queue.` });
  await ignoreGone(async () => {
    await stored.change((plan) => ({ ...plan, poisoned: plan.poisoned + 1 }));
    if (stored.plan.poisoned < MAX_POISONINGS) return;
    await giveUpPlan(
      stored,
      `Its messages went to the poison queue ${MAX_POISONINGS} times. The job's logs have the errors.`,
    );
    await advance(job, stored);
  });
}

const AT_ONCE = 16;

export interface Resumed {
  /** A set-up fault keeps one of the job's plans waiting. An adhoc run has settings of its own, and does not count. */
  needsSetup: boolean;
  failures: string[];
}

async function resume(job: QueuedJob, stored: StoredPlan, contentKeys: string[] = []): Promise<void> {
  const { kind, agent, window, readAt } = stored.plan;
  // Its worker may have died before it moved the cursor, and the grid may have changed since.
  if (kind === "live") await markPlanned(job.state, agent, window, readAt);
  // This comes before the hold, because a held plan gets no message and must still give up its text.
  if (withTightenedSettings(stored.plan, job.agents) !== stored.plan) {
    await stored.change((plan) => withTightenedSettings(plan, job.agents));
  }
  if (!stored.plan.agent.storeContent) for (const key of contentKeys) await job.state.remove(key);
  if (checkpoints(stored.plan).some(({ heldUntil = 0 }) => job.now() < heldUntil)) return;
  await stored.change((plan) => ({ ...plan, chain: plan.chain + 1 }));
  await job.polls.send(pollMessage(stored, 0), 0);
}

/** Gives every open plan a new message, as nobody can know whether its last one was lost. */
export async function resumePlans(job: QueuedJob, until: number): Promise<Resumed> {
  const resumed: Resumed = { needsSetup: false, failures: [] };
  // Content is written after its plan and listed before it, so content without a listed plan is left over.
  const content = groupBy(await job.state.list(CONTENT), planKeyForContent);
  const plans = await job.state.list(PLANS);
  const open = new Set(plans);
  for (const [plan, keys] of content) if (!open.has(plan)) for (const key of keys) await job.state.remove(key);

  await pLimit(AT_ONCE).map(plans, async (key) => {
    if (job.now() > until) return;
    try {
      const stored = await StoredPlan.read(job.state, key);
      if (stored?.plan.problem && stored.plan.kind !== "adhoc") resumed.needsSetup = true;
      if (stored) await ignoreGone(() => resume(job, stored, content.get(key)));
    } catch (error) {
      resumed.failures.push(errorMessage(error));
      job.log("error", { event: "problem", message: errorMessage(error) });
    }
  });
  return resumed;
}
