import type { Interaction } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import { readSummary } from "../results/repository.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { DAY, HOUR, MINUTE } from "../util/time.ts";
import { collect, hasLasted } from "./collect.ts";
import { type Content, contentOf, dropContent } from "./content.ts";
import { markPlanned } from "./cursor.ts";
import type { Job } from "./job.ts";
import { abandon, withMendedSettings, withTightenedSettings } from "./mend.ts";
import { endWithoutResults, type PaidRun, PlanGoneError, type StoredPlan } from "./plan.ts";
import { followUp, writeResults } from "./publish.ts";
import { planSecondTry } from "./second-try.ts";
import { submit } from "./submit.ts";
import { cancelTwins } from "./twins.ts";
import type { Work } from "./work.ts";

/** After this long a worker starts nothing more, and leaves the plan's other runs to the next message. */
const TURN_MS = MINUTE;
/** How long a fault may keep a plan waiting. */
export const PLAN_LIFE_MS = 7 * DAY;
const TWIN_WATCH_MS = 6 * HOUR;

export type Step =
  | { done: true; summary: Summary | undefined }
  /** `hitch` is a passing fault; `waitMs` the least wait that the service asked for. */
  | { done: false; hitch?: string; waitMs: number };

const WAITING: Step = { done: false, waitMs: 0 };

function workOn(job: Job, stored: StoredPlan, content: Content): Work | undefined {
  const endpoint = stored.plan.agent.projectEndpoint;
  return endpoint === undefined ? undefined : { job, stored, content, judge: job.judgeAt(endpoint) };
}

async function moveRun(work: Work, run: PaidRun): Promise<void> {
  try {
    await (run.started ? collect(work, run, run.started) : submit(work, run));
  } catch (error) {
    if (!(error instanceof ServiceError && error.kind === "permanent")) throw error;
    if (run.started && !(await hasLasted(work, run))) return;
    if (run.started) await work.judge.cancel(run.started).catch(() => {});
    const end = endWithoutResults("failed", error.message);
    await work.stored.changeRun(run.name, (now) =>
      now.end || now.started?.runId !== run.started?.runId ? undefined : { end },
    );
  }
}

/** Starts each run that has not started and polls each that has, once. Says whether all have ended for good. */
async function moveRuns(work: Work): Promise<boolean> {
  const { job, stored } = work;
  const turnEnds = job.now() + TURN_MS;
  const open = (): PaidRun[] => stored.plan.runs.filter((run) => !run.end);
  const moveOpenRuns = async (): Promise<void> => {
    for (const { name } of open()) {
      const run = stored.runNamed(name);
      if (!run.end && job.now() < turnEnds) await moveRun(work, run);
    }
  };
  await moveOpenRuns();
  if (open().length === 0 && !stored.plan.retried) {
    await planSecondTry(work);
    await moveOpenRuns();
  }
  // A plan that was given up must end even if Foundry cannot be reached; the watch after it tries again.
  await cancelTwins(work).catch(() => {});
  return open().length === 0;
}

/** A plan with a post that was never answered stays a while, as that post may still become a run. */
async function retire(job: Job, stored: StoredPlan, summary: Summary | undefined): Promise<void> {
  if (stored.plan.publishedAt === undefined) {
    if (summary) await followUp(job, summary);
    await dropContent(job, stored.plan);
    // By the plan as it is now: this worker's copy may be from before those posts.
    await stored.change((plan) =>
      plan.publishedAt === undefined && plan.runs.some((run) => run.unanswered.length > 0)
        ? { ...plan, publishedAt: job.now(), problem: undefined }
        : undefined,
    );
    if (stored.plan.publishedAt !== undefined) return;
  } else {
    const work = workOn(job, stored, contentOf(job, stored.plan));
    const watched = job.now() - stored.plan.publishedAt;
    // The watch ends with a look-up that was answered.
    if (work)
      await cancelTwins(work).catch((error: unknown) => (watched > PLAN_LIFE_MS ? undefined : Promise.reject(error)));
    if (watched <= TWIN_WATCH_MS) return;
  }
  await stored.remove();
}

async function step(job: Job, stored: StoredPlan, content: Content, startOnly: boolean): Promise<Step> {
  const { agent, window, run, kind, readAt, replaces } = stored.plan;
  if (kind === "live") await markPlanned(job.state, agent, window, readAt);
  // Before anything is paid: a worker that was paused may have stored this plan after the window was finished.
  const existing = await readSummary(job.results, agent.name, window.from, run);
  let summary = existing?.value;
  if (stored.plan.publishedAt === undefined && (existing?.version ?? null) === replaces) {
    if (stored.plan.problem !== undefined) await stored.change((plan) => withMendedSettings(plan, job.agents));
    const work = workOn(job, stored, content);
    if (work && stored.plan.runs.length > 0 && !(await moveRuns(work))) return WAITING;
    summary = startOnly ? undefined : await writeResults(job, stored.plan, content);
    if (!summary) return WAITING;
  }
  await retire(job, stored, summary);
  return { done: true, summary };
}

export interface AdvanceOptions {
  /** The picks' conversations, from a worker that has just read them. */
  interactions?: Interaction[];
  /** Write no results yet: a caller with many plans finishes them in order. */
  startOnly?: boolean;
}

/**
 * Takes a plan as far as it can go without waiting. Any number of workers may do so at any time, and may die at any
 * point. Throws where a person must act; the plan then stays for later.
 */
export async function advance(job: Job, stored: StoredPlan, options: AdvanceOptions = {}): Promise<Step> {
  const { agent, window, run, plannedAt } = stored.plan;
  try {
    try {
      if (withTightenedSettings(stored.plan, job.agents) !== stored.plan) {
        await stored.change((plan) => withTightenedSettings(plan, job.agents));
      }
      return await step(job, stored, contentOf(job, stored.plan, options.interactions), options.startOnly ?? false);
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      if (job.now() > plannedAt + PLAN_LIFE_MS && stored.plan.runs.some(({ end }) => !end)) {
        await abandon(job, stored, `Given up after 7 days. ${errorMessage(error)}`);
        return WAITING;
      }
      if (error.kind === "transient" || error.kind === "indeterminate") {
        return { done: false, hitch: error.message, waitMs: error.retryAfterMs ?? 0 };
      }
      await stored.change((plan) => ({ ...plan, problem: error.message }));
      throw error;
    }
  } catch (error) {
    if (!(error instanceof PlanGoneError)) throw error;
    return { done: true, summary: (await readSummary(job.results, agent.name, window.from, run))?.value };
  }
}
