// The second half of a window's way: step the plan's judges until they are done, publish, and remove the plan.
import { evaluatorsByJudge } from "../config/evaluators.ts";
import {
  type Batch,
  type CheckpointStore,
  ignoreGone,
  type JudgeDone,
  type JudgeWaiting,
  type Subject,
  waitForCap,
} from "../judges/judge.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import { type Checkpoint, MAX_REASON_CHARS } from "../model/verdict.ts";
import { readEraser } from "../privacy/eraser.ts";
import { dropText, hasVerdict, itemKey } from "../results/items.ts";
import { readItems, readSummary } from "../results/repository.ts";
import { groupBy, mapValues } from "../util/collections.ts";
import { type ErrorCode, ServiceError } from "../util/errors.ts";
import { shorten } from "../util/text.ts";
import { DAY, HOUR, MINUTE, startOfDay } from "../util/time.ts";
import { charge, chargeTokens } from "./budget.ts";
import { type ContentLoader, contentLoader, removeContent } from "./content.ts";
import { markPlanned } from "./cursor.ts";
import { applyErasures } from "./erasures.ts";
import { recordFeedbackRead } from "./feedback.ts";
import { followIssues } from "./issues.ts";
import type { Job } from "./job.ts";
import { findDelayedSince, trackOutage } from "./outage.ts";
import {
  checkpoints,
  needsVerdict,
  type Plan,
  StoredPlan,
  withCorrectedSettings,
  withoutErased,
  withoutText,
  withTightenedSettings,
} from "./plan.ts";
import { followUp, writeResults } from "./publish.ts";
import { queueScores } from "./scores.ts";

/** With the calls that are still in flight by then, a step ends within half of a function's ten minutes. */
const SLICE_MS = MINUTE;
/** A call that groups failures must start this early in a step, to end within the function's time. */
const LAST_CALL_MS = 5 * MINUTE;
/** How long a fault may keep a plan waiting. */
export const PLAN_LIFE_MS = 7 * DAY;
/** How long after publishing an unanswered request may still take effect. */
const UNCONFIRMED_MS = 6 * HOUR;

export interface Waiting extends Partial<JudgeWaiting> {
  done: false;
  /** The message of a transient failure. */
  fault?: string;
  code?: ErrorCode;
  /** The judges are done, and only `startOnly` kept the results from being written. */
  judged?: boolean;
}

/** A judge may say when to come back. After a fault, its `waitMs` is only the least that the service asked for. */
export const nextDelayMs = ({ fault, waitMs }: Waiting, backoff: number): number =>
  fault === undefined ? (waitMs ?? backoff) : Math.max(waitMs ?? 0, backoff);

export type Advanced = Waiting | { done: true; summary: Summary | undefined };

/** A transient failure as a reason to wait. Any other is thrown on. */
export function waitAfter(error: unknown): Waiting {
  if (!(error instanceof ServiceError) || error.kind === "setup" || error.kind === "permanent") throw error;
  return { done: false, fault: error.message, code: error.code, waitMs: error.retryAfterMs };
}

const readPlanSummary = (job: Job, { agent, window, run }: Plan) =>
  readSummary(job.results, agent.name, window.from, run);

/** A plan that has lain idle since it was made gets no priority after midnight. */
const isUnderWay = (plan: Plan, now: number): boolean =>
  typeof plan.grant?.day === "number" &&
  (now < plan.plannedAt + HOUR || checkpoints(plan).some(({ committed }) => committed));

function buildBatch(job: Job, stored: StoredPlan, content: ContentLoader, sliceMs: number): Batch {
  const { id, agent, run, kind, window, picks, grant, givenUp, publishedAt } = stored.plan;
  const delayedSince = findDelayedSince(stored.plan, job.now());
  const pickByKey = new Map(picks.map((pick) => [itemKey(pick), pick]));
  async function dropErased(subjects: Subject[]): Promise<Subject[]> {
    const { matches } = await readEraser(job.state);
    return subjects.filter(
      ({ key, traceId, interaction }) =>
        !matches(pickByKey.get(key) ?? { traceId }) && !(interaction && (interaction.erased ?? matches(interaction))),
    );
  }
  return {
    id,
    agent,
    window,
    subjects: picks
      .filter((pick) => !pick.erased)
      .map((pick) => ({
        key: itemKey(pick),
        traceId: pick.traceId ?? undefined,
        responseId: pick.responseId,
        startedAt: pick.startedAt === undefined ? undefined : Date.parse(pick.startedAt),
        wasRead:
          agent.redact !== undefined || !["listed", "foundry"].includes(pick.pickedAs) || pick.startedAt !== undefined,
      })),
    maxTraces: grant?.traces ?? 0,
    until: job.now() + sliceMs,
    givenUp,
    published: publishedAt !== undefined,
    async load(subjects) {
      const loaded: Subject[] = [];
      for (const subject of subjects) loaded.push({ ...subject, interaction: await content(subject.key) });
      const allowed = new Set(await dropErased(loaded));
      return loaded.map((subject) => (allowed.has(subject) ? subject : { ...subject, interaction: undefined }));
    },
    dropErased,
    async charge({ key, traces, prepaid }) {
      const grantDay = stored.plan.grant?.day ?? -Infinity;
      if (prepaid && grantDay >= startOfDay(job.now())) return grantDay;
      const carriedOver = prepaid && isUnderWay(stored.plan, job.now());
      const request = { key, wanted: traces, least: traces, window, scheduled: kind === "live", carriedOver };
      const granted = await charge(job, stored.plan.agent, { ...request, delayedSince });
      if (granted.traces > 0) return granted.day;
      const cap = stored.plan.agent.maxTracesPerDay;
      if (delayedSince !== undefined && traces <= cap) throw waitForCap(`maxTracesPerDay (${cap})`);
      return undefined;
    },
    chargeTokens: (request) => chargeTokens(job, stored.plan.agent, { ...request, window, delayedSince }),
    publishedRuns: async () =>
      (await readPlanSummary(job, stored.plan))?.value.foundryRuns.map(({ runId }) => runId) ?? [],
    now: job.now,
    log: (level, entry) => job.log(level, { agent: agent.name, run, ...entry }),
  };
}

const shortenReasons = (checkpoint: Checkpoint): Checkpoint => ({
  ...checkpoint,
  judged: checkpoint.judged.map((judged) => ({
    ...judged,
    verdicts: mapValues(judged.verdicts, (one) =>
      one.reason ? { ...one, reason: shorten(one.reason, MAX_REASON_CHARS) } : one,
    ),
  })),
});

const checkpointStore = (stored: StoredPlan, judge: string): CheckpointStore => ({
  get current() {
    return stored.plan.checkpoints[judge];
  },
  update: (change) =>
    stored.change((plan) => {
      const changed = change(plan.checkpoints[judge]);
      const checkpoint =
        changed && plan.closed ? { ...changed, judged: plan.checkpoints[judge]?.judged ?? [] } : changed;
      const next = checkpoint && { ...plan, checkpoints: { ...plan.checkpoints, [judge]: shortenReasons(checkpoint) } };
      // `storeContent` may have been turned off, or a pick erased, while this worker was waiting for the judge.
      return next && (plan.agent.storeContent ? withoutErased(next) : withoutText(next));
    }),
});

async function stepJudges(job: Job, stored: StoredPlan, content: ContentLoader, sliceMs = SLICE_MS) {
  const steps: (JudgeWaiting | JudgeDone)[] = [];
  for (const [name, evaluators] of stored.plan.grant ? evaluatorsByJudge(stored.plan.agent) : []) {
    // A batch is judged whole, so evaluators that lack verdicts for different picks, as in a rejudge, go apart.
    const listOpen = (evaluator: string) =>
      stored.plan.picks.filter((pick) => needsVerdict(pick, evaluator)).map(itemKey);
    for (const [index, group] of [...groupBy(evaluators, (one) => listOpen(one.name).join()).values()].entries()) {
      const whole = buildBatch(job, stored, content, sliceMs);
      const open = new Set(listOpen(group[0]!.name));
      const subjects = whole.subjects.filter(({ key }) => open.has(key));
      if (subjects.length === 0 && whole.subjects.length > 0) continue;
      const suffix = index > 0 ? `-${index}` : "";
      const batch = { ...whole, id: whole.id + suffix, subjects, agent: { ...stored.plan.agent, evaluators: group } };
      steps.push(await job.judges[name].step(batch, checkpointStore(stored, name + suffix)));
    }
  }
  return steps;
}

const countVerdicts = (some: Pick<Checkpoint, "judged">[]): number =>
  some.flatMap(({ judged }) => judged.flatMap(({ verdicts }) => Object.values(verdicts))).filter(hasVerdict).length;

/**
 * One worker's items may end up beside another's summary, so all must write the same verdicts. Says whether `outcomes`
 * has all of them, as a worker that was paused may have saved more meanwhile.
 */
async function close(stored: StoredPlan, outcomes: JudgeDone[]): Promise<boolean> {
  await stored.change((plan) =>
    plan.closed || checkpoints(plan).length === 0 ? undefined : { ...plan, closed: true },
  );
  return countVerdicts(checkpoints(stored.plan)) <= countVerdicts(outcomes);
}

/** Removes the plan. One with an unconfirmed request stays a while, so that its judge can cancel what comes of that. */
async function retire(job: Job, stored: StoredPlan, summary: Summary | undefined): Promise<void> {
  if (summary) await queueScores(job, summary);
  await removeContent(job, stored.plan);
  // Decided by the plan as it is stored now, since this worker's copy may be older than that request.
  await stored.change((plan) =>
    plan.publishedAt === undefined && checkpoints(plan).some(({ unconfirmed }) => unconfirmed)
      ? { ...plan, publishedAt: job.now(), problem: undefined }
      : undefined,
  );
  if (stored.plan.publishedAt === undefined) await stored.remove();
}

/** A published plan goes only after a step that succeeded, unless none has for a week. */
async function watchUnconfirmed(job: Job, stored: StoredPlan, age: number, content: ContentLoader): Promise<void> {
  await stepJudges(job, stored, content).catch((error: unknown) => {
    if (age <= PLAN_LIFE_MS) throw error;
  });
  if (age > UNCONFIRMED_MS) await stored.remove();
}

async function step(job: Job, stored: StoredPlan, options: AdvanceOptions): Promise<Advanced> {
  const startedAt = job.now();
  if (withTightenedSettings(stored.plan, job.agents) !== stored.plan) {
    await stored.change((plan) => withTightenedSettings(plan, job.agents));
    if (!stored.plan.agent.storeContent) await removeContent(job, stored.plan);
  }
  await applyErasures(job, stored);
  const { agent, window, kind, readAt, replaces } = stored.plan;
  const content = contentLoader(job, stored.plan, options.interactions);
  if (kind === "live") await markPlanned(job.state, agent, window, readAt);
  // Checked before anything is paid for: a paused worker may have stored this plan after the window was finished.
  const existing = await readPlanSummary(job, stored.plan);
  let summary = existing?.value;
  if (stored.plan.publishedAt === undefined && (existing?.version ?? null) === replaces) {
    if (stored.plan.problem ?? stored.plan.outage)
      await stored.change((plan) => withCorrectedSettings(plan, job.agents));
    const wasClosed = stored.plan.closed;
    const steps = await trackOutage(job, stored, () => stepJudges(job, stored, content, options.sliceMs));
    const open = steps.filter((one) => !one.done);
    const waiting = open.find(({ waitMs }) => waitMs !== undefined) ?? open[0];
    if (waiting) return waiting;
    if (options.startOnly) return { done: false, judged: true };
    const outcomes = steps.filter((one) => one.done);
    if (!wasClosed && !(await close(stored, outcomes))) return { done: false };
    await recordFeedbackRead(job, stored.plan);
    summary = await writeResults(job, stored.plan, outcomes, content);
    if (!summary) return { done: false };
  }
  if (stored.plan.publishedAt !== undefined) {
    await watchUnconfirmed(job, stored, job.now() - stored.plan.publishedAt, content);
    return { done: true, summary };
  }
  if (summary) {
    const run = { summary, items: await readItems(job.results, summary, dropText) };
    // A command groups its other runs at its end, many in one call.
    const until =
      kind === "live" ? Math.min(job.now() + (options.sliceMs ?? SLICE_MS), startedAt + LAST_CALL_MS) : undefined;
    await followUp(job, run, () => followIssues(job, agent, [run.summary], until));
    await applyErasures(job, stored, summary);
  }
  await retire(job, stored, summary);
  return { done: true, summary };
}

/** From its next step on, the plan's judges end their open work, so that the window gets its summary. */
export const giveUpPlan = (stored: StoredPlan, cause: string): Promise<boolean> =>
  stored.change((plan) => ({ ...plan, givenUp: plan.givenUp ?? cause }));

async function handleFailure(job: Job, stored: StoredPlan, error: unknown): Promise<Waiting> {
  if (!(error instanceof ServiceError)) throw error;
  const { plannedAt, grant, givenUp, publishedAt, outage } = stored.plan;
  // An old plan that is taken up again, as by a repeated command, is not given up for a passing fault.
  const hasExpired = job.now() > plannedAt + PLAN_LIFE_MS && outage?.isLasting !== false;
  if (hasExpired && grant && !givenUp && publishedAt === undefined) {
    await giveUpPlan(stored, `Given up after 7 days. ${error.message}`);
    return { done: false };
  }
  if (error.kind === "setup" || error.kind === "permanent") {
    await stored.change((plan) => ({ ...plan, problem: error.message }));
  }
  return waitAfter(error);
}

export interface AdvanceOptions {
  /** The picks' conversations, from a worker that has just read them. */
  interactions?: Interaction[];
  /** For how long a judge may start calls. The timer gives 0, and so leaves that work to the queue. */
  sliceMs?: number;
  /** Write no results yet: a caller with many plans finishes them in order. */
  startOnly?: boolean;
}

/**
 * Takes a plan as far as it can go without waiting. Any number of workers may do so at any time, and may die at any
 * point. Throws where a person must act; the plan then stays for later.
 */
export async function advance(job: Job, stored: StoredPlan, options: AdvanceOptions = {}): Promise<Advanced> {
  const advanced = await ignoreGone(() =>
    step(job, stored, options).catch((error: unknown) => handleFailure(job, stored, error)),
  );
  return advanced ?? { done: true, summary: (await readPlanSummary(job, stored.plan))?.value };
}
