// The picks' conversations while their plan is open: kept in the state store, or else read again from the traces.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { defineDocument } from "../model/document.ts";
import type { Interaction } from "../model/interaction.ts";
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
export const contentDocument = defineDocument(contentSchema);

export const contentKeyForPlan = (keyOfPlan: string): string => CONTENT + keyOfPlan.slice(PLANS.length);
const contentKey = (plan: Plan): string => contentKeyForPlan(planKey(plan.agent.name, plan.run));

export const traceScope = (agent: Agent, window: Window): TraceScope => ({
  match: agent.match,
  window,
  horizonMs: agent.horizonHours * HOUR,
});

/** Call it after the plan is stored, so that content without a plan can safely be removed. */
export async function storeContent(job: Job, plan: Plan, interactions: Interaction[]): Promise<void> {
  if (!plan.agent.storeContent || interactions.length === 0) return;
  await job.state.write(contentKey(plan), JSON.stringify({ format: 1, plan: plan.id, interactions }));
}

export const removeContent = (job: Job, plan: Plan): Promise<void> => job.state.remove(contentKey(plan));

async function loadContent(job: Job, plan: Plan): Promise<Interaction[]> {
  // A listed id that was never found in the traces has no start, and nothing to read again.
  const traceIds = plan.picks.flatMap((pick) => (pick.traceId && pick.startedAt ? pick.traceId : []));
  if (traceIds.length === 0) return [];
  const kept = plan.agent.storeContent && (await readDocument(job.state, contentKey(plan), contentDocument));
  if (kept && kept.value.plan === plan.id) return kept.value.interactions;
  if (plan.files !== job.files) {
    throw new ServiceError("setup", `Run ${plan.run} needs the traces that it was planned from: repeat its command.`);
  }
  const scope = { ...traceScope(plan.agent, plan.window), signal: AbortSignal.timeout(REREAD_DEADLINE_MS) };
  const interactions = await job.traceSource(plan.agent).read(scope, traceIds);
  await storeContent(job, plan, interactions);
  return interactions;
}

/** A plan's conversations by trace id, fetched once and only if needed. */
export type ContentLoader = () => Promise<Map<string, Interaction>>;

export function contentLoader(job: Job, plan: Plan, alreadyRead?: Interaction[]): ContentLoader {
  let loading: Promise<Map<string, Interaction>> | undefined;
  const load = async () => new Map((alreadyRead ?? (await loadContent(job, plan))).map((one) => [one.traceId, one]));
  return () => (loading ??= load());
}
