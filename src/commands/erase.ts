// Erases subjects' text from every place that Spotcheck wrote it. Each step can be repeated, so a kill loses nothing.
import * as z from "zod";
import { parseSettings } from "../config/settings.ts";
import type { Summary } from "../model/results.ts";
import { eraseFromPlan } from "../pipeline/content.ts";
import { PLANS, StoredPlan } from "../pipeline/plan.ts";
import { createEraser, hashId, type Privacy, readPrivacy, updatePrivacy } from "../pipeline/privacy.ts";
import { riskModelsKey } from "../pipeline/risk-models.ts";
import { memoryKey } from "../pipeline/sample.ts";
import { renewFindings } from "../pipeline/views.ts";
import { refreshReport } from "../report/report.ts";
import { listViewedAgents } from "../report/views.ts";
import { eraseFromItems, eraseFromLabels } from "../results/erase.ts";
import { listRunKeys, readSummaryAt, REPORT_KEY, upgradeRollups, viewRollups } from "../results/repository.ts";
import { RESULTS_CONTAINER } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { FormatError, ServiceError, UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { findAgent, flag, listOf, parseOptions, text } from "./options.ts";

const eraseOptions = z.object({
  /** A dataset's row keeps its own id, which need not be hexadecimal. */
  traceId: listOf(text.trim().min(1, { error: "an id" })),
  conversation: listOf(text.min(1, { error: "an id" })),
  user: listOf(text.min(1, { error: "an id" })),
  /** Only list what would be touched. */
  dryRun: flag,
});
export type EraseOptions = z.input<typeof eraseOptions>;

export interface EraseResult {
  format: 1;
  dryRun: boolean;
  /** The picked traces that belong to the given ids. */
  traceIds: string[];
  /** The keys of the documents that held their text, in the results or, after `state/`, in the state. */
  places: string[];
  /** The ids of the Foundry runs that held a copy. */
  foundryRuns: string[];
  /** Copies that Spotcheck cannot reach. */
  notes: string[];
  /** What failed, and may still hold their text. Repeat the command once it is fixed. */
  problems: string[];
}

export async function erase(context: Context, given: EraseOptions = {}): Promise<EraseResult> {
  const { traceId: asGiven = [], conversation = [], user = [], dryRun = false } = parseOptions(eraseOptions, given);
  const traceId = asGiven.flatMap((id) => (/^[\da-f]{16,32}$/i.test(id) ? [id, id.toLowerCase()] : id));
  if (traceId.length + conversation.length + user.length === 0) {
    throw new UsageError("Say whose text to erase, with --trace-id, --conversation or --user.");
  }
  const { agents } = parseSettings(context.env);
  const { results, state } = context.stores();
  const hashAll = (privacy: Privacy): string[] => [
    ...traceId.map((id) => hashId(privacy, "trace", id)),
    ...conversation.map((id) => hashId(privacy, "conversation", id)),
    ...user.map((id) => hashId(privacy, "user", id)),
  ];
  // Recorded first: from here on, work in progress leaves these subjects out, or erases them after it has written.
  const privacy = await (dryRun ? readPrivacy(state) : updatePrivacy(state, hashAll));
  const eraser = createEraser({ ...privacy, erased: hashAll(privacy) });

  const result: EraseResult = { format: 1, dryRun, traceIds: [], places: [], foundryRuns: [], notes: [], problems: [] };
  const [ids, pickedFor] = [new Set(traceId), new Set<string>()];
  const [found, views] = [new Set<string>(), new Set<string>()];
  async function attempt(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error: unknown) => {
      if (!(error instanceof FormatError || error instanceof ServiceError)) throw error;
      result.problems.push(error.message);
    });
  }
  function record(place: string, agent: string | undefined, traceIds: string[]): void {
    result.places.push(place);
    if (agent !== undefined) pickedFor.add(agent);
    for (const id of traceIds) for (const set of [ids, found]) set.add(id);
  }

  async function deleteInFoundry({ agent, foundryRuns }: Summary): Promise<void> {
    const endpoint = findAgent(context.env, agent)?.projectEndpoint;
    for (const run of foundryRuns) {
      if (!endpoint)
        result.problems.push(`Foundry's run ${run.runId} holds a copy. To delete it, set AZURE_AI_PROJECT_ENDPOINT.`);
      else {
        const { deleteRun } = await import("../judges/foundry/api.ts");
        if (!dryRun) await deleteRun({ endpoint, credential: context.credential }, run);
        result.foundryRuns.push(run.runId);
      }
    }
  }

  // Plans come before results, so that a run which ends meanwhile is seen as one or the other.
  for (const key of await state.list(PLANS)) {
    await attempt(async () => {
      const stored = await StoredPlan.read(state, key);
      const traceIds = stored ? await eraseFromPlan(state, stored, eraser, dryRun) : [];
      if (!stored || traceIds.length === 0) return;
      record(`state/${key}`, stored.plan.agent.name, traceIds);
      if (stored.plan.checkpoints.foundry && stored.plan.publishedAt === undefined) {
        result.notes.push(
          `Foundry is still judging run ${stored.plan.run}. Repeat this once it has ended, to delete Foundry's copy.`,
        );
      }
    });
  }
  const runs = await listRunKeys(results);
  for (const [done, { items, summary: summaryKey }] of runs.entries()) {
    context.progress("Searching runs", done, runs.length);
    await attempt(async () => {
      const erased = await eraseFromItems(results, items, eraser.item, dryRun);
      if (erased.length === 0) return;
      record(
        items,
        undefined,
        erased.flatMap((item) => item.traceIds ?? item.traceId ?? item.responseId ?? []),
      );
      const summary = await readSummaryAt(results, summaryKey);
      if (summary && summary.kind !== "adhoc") pickedFor.add(summary.agent);
      if (summary) views.add(viewRollups.key(summary.agent));
      if (summary) await deleteInFoundry(summary);
    });
  }
  if (!dryRun) await attempt(() => upgradeRollups(results));
  await attempt(async () => result.places.push(...(await eraseFromLabels(results, ids, dryRun))));
  // A topic's title cannot be traced back to its picks, so the views are made again from what is left.
  for (const key of await results.list(viewRollups.prefix)) {
    const stored = (await results.read(key))?.text ?? "";
    if (views.has(key) || [...ids].some((id) => stored.includes(id))) result.places.push(key);
  }
  if (!dryRun && result.places.length > 0) {
    await attempt(async () => renewFindings({ results, state, agents }, await listViewedAgents(results), "always"));
  }
  // Neither a signature nor a coefficient can be traced back to its pick, so the agent's whole memory and models go.
  for (const key of [...pickedFor].flatMap((agent) => [memoryKey(agent), riskModelsKey(agent)])) {
    if ((await state.version(key)) === undefined) continue;
    if (!dryRun) await state.remove(key);
    result.places.push(`state/${key}`);
  }
  if ((await results.version(REPORT_KEY)) !== undefined) {
    if (!dryRun) await refreshReport(results, context.now(), { anew: true });
    if (result.places.length > 0) result.places.push(REPORT_KEY);
  }

  if (runs.length === 0) {
    const where = context.folder() ?? `the container ${RESULTS_CONTAINER}`;
    result.notes.push(`There are no runs in ${where}. If yours are elsewhere, name their folder with --out.`);
  }
  if (user.length > 0) result.notes.push("A user is found only in picks whose traces named one when they were stored.");
  result.notes.push(
    "Not reached: the traces in Application Insights, scores that were written there, what a judge's provider logs, " +
      "files that were exported, and what blob soft delete or versioning keeps.",
  );
  return { ...result, traceIds: [...found].sort(compareText) };
}
