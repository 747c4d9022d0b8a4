import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import type { Subject } from "../judges/judge.ts";
import { defineDocument } from "../model/document.ts";
import type { Interaction } from "../model/interaction.ts";
import { itemKey } from "../results/items.ts";
import { readDocument } from "../storage/documents.ts";
import type { TraceScope } from "../traces/sources/source.ts";
import { isRecord } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { HOUR, MINUTE, type Window } from "../util/time.ts";
import type { Job } from "./job.ts";
import { type Plan, planKey, PLANS } from "./plan.ts";

export const CONTENT = "content/";
const REREAD_DEADLINE_MS = 2 * MINUTE;

const contentSchema = z.object({
  format: z.literal(1),
  plan: z.string(),
  interactions: z.array(z.custom<Interaction>(isRecord)),
});
const contentDocument = defineDocument(contentSchema);

export const contentKeyOf = (keyOfPlan: string): string => CONTENT + keyOfPlan.slice(PLANS.length);
const contentKey = (plan: Plan): string => contentKeyOf(planKey(plan.agent.name, plan.run));

export const scopeOf = (agent: Agent, window: Window): TraceScope => ({
  match: agent.match,
  window,
  horizonMs: agent.horizonHours * HOUR,
});

/** Always after the plan, so that content without a plan is known to be litter. */
export async function keepContent(job: Job, plan: Plan, interactions: Interaction[]): Promise<void> {
  if (!plan.agent.storeContent || interactions.length === 0) return;
  await job.state.write(contentKey(plan), JSON.stringify({ format: 1, plan: plan.id, interactions }));
}

export const dropContent = (job: Job, plan: Plan): Promise<void> => job.state.remove(contentKey(plan));

async function loadContent(job: Job, plan: Plan): Promise<Interaction[]> {
  // A listed id that was never found in the traces has no start, and nothing to read again.
  const traceIds = plan.picks.flatMap((pick) => (pick.traceId && pick.startedAt ? pick.traceId : []));
  if (traceIds.length === 0) return [];
  const kept = plan.agent.storeContent && (await readDocument(job.state, contentKey(plan), contentDocument));
  if (kept && kept.value.plan === plan.id) return kept.value.interactions;
  if (plan.files !== job.files) {
    throw new ServiceError("setup", `Run ${plan.run} needs the traces that it was planned from: repeat its command.`);
  }
  const scope = { ...scopeOf(plan.agent, plan.window), signal: AbortSignal.timeout(REREAD_DEADLINE_MS) };
  const interactions = await job.traceSource(plan.agent).read(scope, traceIds);
  await keepContent(job, plan, interactions);
  return interactions;
}

/** A plan's conversations by trace id, fetched once and only if needed. */
export type Content = () => Promise<Map<string, Interaction>>;

export function contentOf(job: Job, plan: Plan, atHand?: Interaction[]): Content {
  let loading: Promise<Map<string, Interaction>> | undefined;
  const load = async () => new Map((atHand ?? (await loadContent(job, plan))).map((one) => [one.traceId, one]));
  return () => (loading ??= load());
}

export const subjectsOf = (picks: Plan["picks"], content: Map<string, Interaction>): Subject[] =>
  picks.map((pick) => ({
    key: itemKey(pick),
    traceId: pick.traceId ?? undefined,
    responseId: pick.responseId,
    interaction: content.get(itemKey(pick)),
  }));
