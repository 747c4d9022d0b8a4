import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import type { Batch, Judged } from "../judges/judge.ts";
import { defineDocument } from "../model/document.ts";
import { checkCountsSchema, funnelSchema, itemSchema, summarySchema, versionTrafficSchema } from "../model/results.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { isRecord } from "../util/collections.ts";
import { windowSchema } from "./windows.ts";

const endSchema = z.object({
  status: z.enum(["completed", "failed", "canceled", "capped"]),
  /** Why rows that did not come back are missing. */
  cause: z.string().optional(),
  /** Whether they deserve another try. */
  retry: z.boolean(),
  noTraces: z.boolean().optional(),
  tokens: z.number(),
  reportUrl: z.string().nullable(),
  judged: z.array(z.custom<Judged>(isRecord)),
});
export type RunEnd = z.infer<typeof endSchema>;

const paidRunSchema = z.object({
  name: z.string(),
  batch: z.custom<Batch>(isRecord),
  traces: z.number(),
  /** The day whose cap has paid for it, if any has. */
  chargedDay: z.number().nullable(),
  evalId: z.string().optional(),
  /** Raising this by conditional write is the claim to post once. */
  posts: z.number(),
  /** The posts that may have made a run that we do not know of. */
  unanswered: z.array(z.number()),
  firstPostAt: z.number().optional(),
  /** No post before this: a claim is running, the list may still lag, or the service asked us to wait. */
  notBefore: z.number(),
  started: z.object({ evalId: z.string(), runId: z.string(), at: z.number() }).optional(),
  /** Since when Foundry has refused to show it, or to cancel it. */
  troubleSince: z.number().optional(),
  end: endSchema.optional(),
});
export type PaidRun = z.infer<typeof paidRunSchema>;

export const poolSchema = z.object({
  traffic: z.number(),
  funnel: funnelSchema,
  checks: checkCountsSchema,
  brokenExamples: summarySchema.shape.brokenExamples,
  versions: z.array(versionTrafficSchema),
});
export type PoolAccount = z.infer<typeof poolSchema>;

/** A window's sample and the state of its paid runs: stored before anything is paid, removed after its summary. */
export const planSchema = z.object({
  format: z.literal(1),
  /** Tells this plan from another that a worker, paused for long, stores for the same window. */
  id: z.string(),
  run: z.string(),
  kind: summarySchema.shape.kind,
  agent: z.custom<Agent>((agent) => isRecord(agent) && typeof agent.name === "string"),
  window: windowSchema,
  files: z.string().optional(),
  plannedAt: z.number(),
  readAt: z.number().nullable(),
  /** The version of the summary that it is to replace. With any other there, the plan is over. */
  replaces: z.string().nullable(),
  skipped: z.boolean(),
  notes: z.array(z.string()),
  pool: poolSchema.nullable(),
  /** Without their conversations, which are stored apart as they are large, or not at all. */
  picks: z.array(itemSchema),
  runs: z.array(paidRunSchema),
  retried: z.boolean(),
  chain: z.number(),
  poisoned: z.number(),
  /** The set-up fault that keeps it waiting. */
  problem: z.string().optional(),
  /** The timer leaves it alone until then. */
  heldUntil: z.number().optional(),
  /** Its results are out; it stays only to watch for twins. */
  publishedAt: z.number().optional(),
});
export const planDocument = defineDocument(planSchema);
export type Plan = z.infer<typeof planSchema>;

export function paidRun(
  plan: { id: string },
  index: number,
  batch: Batch,
  traces: number,
  chargedDay: number | null,
): PaidRun {
  return {
    name: `spotcheck-${plan.id}-${index + 1}`,
    batch,
    traces,
    chargedDay,
    posts: 0,
    unanswered: [],
    notBefore: 0,
  };
}

export const endWithoutResults = (status: RunEnd["status"], cause: string): RunEnd => ({
  status,
  cause,
  retry: false,
  tokens: 0,
  reportUrl: null,
  judged: [],
});

export const withNote = (plan: Plan, note: string): Plan =>
  plan.notes.includes(note) ? plan : { ...plan, notes: [...plan.notes, note] };

export const PLANS = "plans/";

export const plansOf = (agent: string): string => `${PLANS}${keySegment(agent)}/`;
export const planKey = (agent: string, run: string): string => `${plansOf(agent)}${keySegment(run)}.json`;

/** Another worker has finished the plan, or put a new one in its place. */
export class PlanGoneError extends Error {
  override name = "PlanGoneError";
}

export async function ignoringGone<T>(work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof PlanGoneError) return undefined;
    throw error;
  }
}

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

  runNamed(name: string): PaidRun {
    const run = this.#plan.runs.find((one) => one.name === name);
    if (!run) throw new PlanGoneError();
    return run;
  }

  /** Says whether the change was made. It may be tried again on top of itself, after a write whose answer was lost. */
  async change(change: (plan: Plan) => Plan | undefined): Promise<boolean> {
    let changed = false;
    const stored = await updateDocument(this.#state, this.#key, planDocument, (current) => {
      if (current?.id !== this.#plan.id) throw new PlanGoneError();
      const next = change(current);
      changed = next !== undefined && next !== current;
      return changed ? next : undefined;
    });
    this.#plan = stored ?? this.#plan;
    return changed;
  }

  changeRun(name: string, change: (run: PaidRun) => Partial<PaidRun> | undefined): Promise<boolean> {
    return this.change((plan) => {
      const index = plan.runs.findIndex((run) => run.name === name);
      const run = plan.runs[index];
      const fields = run && change(run);
      return fields && { ...plan, runs: plan.runs.with(index, { ...run, ...fields }) };
    });
  }

  async remove(): Promise<void> {
    const stored = await readDocument(this.#state, this.#key, planDocument);
    if (stored?.value.id === this.#plan.id) await this.#state.remove(this.#key, stored.version);
  }
}
