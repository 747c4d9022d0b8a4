// A plan is a window's sample and how far its judges have come. It is stored before anything is paid for, and removed
// once the window has its summary.
import * as z from "zod";
import { type Agent, agentSchema } from "../config/agent.ts";
import { type EvaluatorDescription, evaluatorsByJudge, withJudgeSettings } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import { migrateFoundryRuns } from "../judges/foundry/checkpoint.ts";
import { BatchGoneError } from "../judges/judge.ts";
import { performanceSchema } from "../model/dimensions.ts";
import { defineDocument } from "../model/document.ts";
import { feedbackSchema } from "../model/feedback.ts";
import {
  checkCountsSchema,
  checkScoresSchema,
  funnelSchema,
  type Item,
  itemSchema,
  summarySchema,
  versionTrafficSchema,
} from "../model/results.ts";
import { type Checkpoint, checkpointSchema, type Judged, withoutWords } from "../model/verdict.ts";
import { scoreCounts } from "../results/convert.ts";
import { hasVerdict, itemKey } from "../results/items.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { isRecord, mapValues } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { windowSchema } from "./windows.ts";

export const poolSchema = z.object({
  traffic: z.number(),
  funnel: funnelSchema,
  checks: checkCountsSchema,
  checkScores: checkScoresSchema.optional(),
  brokenExamples: summarySchema.shape.brokenExamples,
  unpicked: summarySchema.shape.unpicked,
  versions: z.array(versionTrafficSchema),
  dimensions: summarySchema.shape.dimensions,
  ...performanceSchema.shape,
});
export type PoolSummary = z.infer<typeof poolSchema>;

const planSchema = z.object({
  format: z.literal(2),
  /** Tells this plan from another that a worker, paused for long, stores for the same window. */
  id: z.string(),
  run: z.string(),
  kind: summarySchema.shape.kind,
  agent: agentSchema,
  window: windowSchema,
  /** After a change of `idleMinutes`, the picks are found again only from here. */
  lastTurnsFrom: z.number().optional(),
  /** The digest of the trace files that it was planned from. */
  files: z.string().optional(),
  /** The stored run whose picks it judges again. Those picks come with the results that need no judge. */
  rejudgeOf: z.string().optional(),
  /** It has the picks of the run that it replaces, with their results. `keptEvaluators` are not asked again. */
  extendsRun: z
    .object({ mode: summarySchema.shape.mode, keptEvaluators: z.array(z.custom<EvaluatorDescription>(isRecord)) })
    .optional(),
  /** What the run that it replaces was billed for. `erase` must still find those runs in Foundry. */
  paidEarlier: summarySchema.pick({ tokens: true, judgeUsage: true, foundryRuns: true }).optional(),
  countedFiles: summarySchema.shape.countedFiles,
  /** `redact` became stricter after its picks were taken. */
  redactedLate: z.boolean().optional(),
  plannedAt: z.number(),
  readAt: z.number().nullable(),
  /** The version of the summary that it is to replace. With any other there, the plan is over. */
  replaces: z.string().nullable(),
  skipped: z.boolean(),
  notes: z.array(z.string()),
  pool: poolSchema.nullable(),
  /** Without the verdicts on its own picks, which are still to come. */
  feedback: feedbackSchema.optional(),
  /** Whether `feedback` has the window's own ratings, and the earlier windows whose ratings it has too. */
  feedbackRead: z.object({ own: z.boolean(), earlier: windowSchema.optional() }).optional(),
  /** Without their conversations, which are stored apart as they are large, or not at all. */
  picks: z.array(itemSchema),
  /** Where the conversations are too large for one part: the index of the pick that begins each further part. */
  partStarts: z.array(z.number()).optional(),
  /** What the daily cap granted, and the UTC day for which that holds, if any. Null where nothing is to be judged. */
  grant: z.object({ traces: z.number(), day: z.number().nullable() }).nullable(),
  /** By judge. */
  checkpoints: z.record(z.string(), checkpointSchema),
  /** The number of its newest chain of poll messages. */
  chain: z.number(),
  /** How often one of its messages went to the poison queue. */
  poisoned: z.number(),
  /** The set-up fault that keeps it waiting. */
  problem: z.string().optional(),
  /** Its judge has failed at every step since then. `isLasting` says that this deserves an alert. */
  outage: z.object({ since: z.number(), isLasting: z.boolean(), cause: z.string() }).optional(),
  /** It has met an outage, so it waits for room under the daily caps instead of being skipped. */
  hadOutage: z.boolean().optional(),
  /** Why judging was given up. */
  givenUp: z.string().optional(),
  /** Its judges were done, and it takes no more verdicts. */
  closed: z.boolean().optional(),
  /** Its results are stored. It stays only while a checkpoint is `unconfirmed`. */
  publishedAt: z.number().optional(),
});
export type Plan = z.infer<typeof planSchema>;

/** Format 1 held Foundry's runs itself, and only the counts of the checks. */
function migrateFormat1(stored: unknown) {
  const plan = z.looseObject({ pool: poolSchema.nullable() }).parse(stored);
  const pool = plan.pool && { ...plan.pool, checkScores: scoreCounts(plan.pool.checks) };
  return { ...plan, pool, ...migrateFoundryRuns(stored), format: 2 };
}

export const planDocument = defineDocument(planSchema, [migrateFormat1]);

export const PLANS = "plans/";

export const plansPrefix = (agent: string): string => `${PLANS}${keySegment(agent)}/`;
export const planKey = (agent: string, run: string): string => `${plansPrefix(agent)}${keySegment(run)}.json`;

/** A plan as last seen. Every change is made to what is stored now, so a worker that was paused overwrites nothing. */
export class StoredPlan {
  readonly #state: Store;
  readonly #key: string;
  #plan: Plan;

  private constructor(state: Store, plan: Plan) {
    this.#state = state;
    this.#key = planKey(plan.agent.name, plan.run);
    this.#plan = plan;
  }

  static async read(state: Store, key: string): Promise<StoredPlan | undefined> {
    const stored = await readDocument(state, key, planDocument);
    return stored && new StoredPlan(state, stored.value);
  }

  /** Gives the plan that is stored afterwards, which is another worker's if that one came first. */
  static async create(state: Store, plan: Plan): Promise<StoredPlan> {
    const key = planKey(plan.agent.name, plan.run);
    return new StoredPlan(
      state,
      (await updateDocument(state, key, planDocument, (other) => (other ? undefined : plan))) ?? plan,
    );
  }

  get plan(): Plan {
    return this.#plan;
  }

  /** Says whether the change was made. It may be tried again on top of itself, after a write whose answer was lost. */
  async change(change: (plan: Plan) => Plan | undefined): Promise<boolean> {
    let changed = false;
    const stored = await updateDocument(this.#state, this.#key, planDocument, (current) => {
      if (current?.id !== this.#plan.id) throw new BatchGoneError();
      const next = change(current);
      changed = next !== undefined && next !== current;
      return changed ? next : undefined;
    });
    this.#plan = stored ?? this.#plan;
    return changed;
  }

  async remove(): Promise<void> {
    const stored = await readDocument(this.#state, this.#key, planDocument);
    if (stored?.value.id === this.#plan.id) await this.#state.remove(this.#key, stored.version);
  }
}

export const needsVerdict = ({ results = {} }: Item, evaluator: string): boolean => !Object.hasOwn(results, evaluator);

export const checkpoints = (plan: Plan): Checkpoint[] => Object.values(plan.checkpoints);

/**
 * A plan that a set-up fault holds is tried again with the judge's settings as they are now, since a wrong setting may
 * have been the fault. Once verdicts may exist, the plan keeps the settings under which it began.
 */
export function withCorrectedSettings(plan: Plan, agents: Agent[]): Plan {
  const current = agents.find(({ name }) => name === plan.agent.name);
  let { agent } = plan;
  for (const judge of plan.kind === "adhoc" || plan.closed ? [] : evaluatorsByJudge(plan.agent).keys()) {
    const hasVerdicts = plan.picks.some(({ results = {} }) => Object.values(results).some(hasVerdict));
    if (current) agent = withJudgeSettings(agent, current, judge, hasVerdicts || !!plan.checkpoints[judge]?.committed);
  }
  return { ...plan, agent, problem: undefined };
}

function stripJudged(plan: Plan, applies: (judged: Judged) => boolean): Plan {
  const strip = ({ verdicts, seen, mistakes: _mistakes, ...rest }: Judged): Judged => ({
    ...rest,
    verdicts: mapValues(verdicts, withoutWords),
    seen: seen && { ...seen, userText: undefined, answer: undefined },
  });
  const stripped = mapValues(plan.checkpoints, (one) => ({
    ...one,
    judged: one.judged.map((judged) => (applies(judged) ? strip(judged) : judged)),
  }));
  return { ...plan, checkpoints: stripped };
}

export const withoutText = (plan: Plan): Plan => ({
  ...stripJudged(plan, () => true),
  agent: { ...plan.agent, storeContent: false },
  picks: plan.picks.map((pick) => ({
    ...pick,
    userText: undefined,
    answer: undefined,
    why: pick.why && { distance: pick.why.distance },
    mistakes: undefined,
    results: pick.results && mapValues(pick.results, withoutWords),
  })),
});

/** Without the judges' words on its erased picks, or on the subjects that a judge sampled and that match. */
export function withoutErased(plan: Plan, matches?: (seen: NonNullable<Judged["seen"]>) => boolean): Plan {
  const erased = new Set(plan.picks.filter((pick) => pick.erased).map(itemKey));
  return stripJudged(plan, ({ key, seen }) => erased.has(key) || (seen !== undefined && matches?.(seen) === true));
}

/** Its conversations are redacted as they are next loaded, and its results as they are stored. */
function withAddedRedaction(plan: Plan, added: Agent["redact"]): Plan {
  const { mode, redact: { kinds = [], patterns = {} } = {} } = plan.agent;
  const redact = added && {
    kinds: [...new Set([...kinds, ...added.kinds])],
    patterns: { ...patterns, ...added.patterns },
  };
  if (!redact || digest(redact) === digest({ kinds, patterns })) return plan;
  return { ...plan, redactedLate: true, agent: { ...plan.agent, redact, mode: judgeSamples(mode) ? mode : "inline" } };
}

/** A lowered cap, more redaction and `storeContent` turned off hold for waiting plans too. Gives the same plan if none applies. */
export function withTightenedSettings(plan: Plan, agents: Agent[]): Plan {
  const current = agents.find(({ name }) => name === plan.agent.name) ?? plan.agent;
  const { storeContent, maxTracesPerDay, maxTokensPerDay = Infinity } = current;
  let next = withAddedRedaction(plan.agent.storeContent && !storeContent ? withoutText(plan) : plan, current.redact);
  if (maxTokensPerDay < (plan.agent.maxTokensPerDay ?? Infinity))
    next = { ...next, agent: { ...next.agent, maxTokensPerDay } };
  if (maxTracesPerDay >= plan.agent.maxTracesPerDay) return next;
  // What the old cap granted must be asked for again.
  return { ...next, agent: { ...next.agent, maxTracesPerDay }, grant: next.grant && { ...next.grant, day: null } };
}
