// Erasing from work in progress. `erase` records what is erased before it searches, and a worker reads that record after
// it has written. So whichever comes second sees the other, and no lock is needed. A worker's part is `applyErasures`.
import { ignoreGone } from "../judges/judge.ts";
import type { Item, Summary } from "../model/results.ts";
import { eraseFromItems, eraseFromLabels } from "../privacy/erase-results.ts";
import { type Eraser, readEraser } from "../privacy/eraser.ts";
import { itemKey } from "../results/items.ts";
import { itemsKey, labelFiles, REPORT_KEY, viewRollups } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { ServiceError } from "../util/errors.ts";
import { eraseFromContent } from "./content.ts";
import type { Job } from "./job.ts";
import { checkpoints, type StoredPlan, withoutErased } from "./plan.ts";
import { memoryKey } from "./sample.ts";

/** Erases from an open plan and its conversations, and gives the subjects that match. */
export async function eraseFromPlan(state: Store, stored: StoredPlan, eraser: Eraser): Promise<Partial<Item>[]> {
  const { plan } = stored;
  const byText = new Set(await eraseFromContent(state, plan, eraser));
  const picks = plan.picks.filter((pick) => byText.has(itemKey(pick)) || eraser.matches(pick));
  // Where the judge samples, the plan has no picks, and only what the judge saw names the subjects.
  const seen = checkpoints(plan).flatMap(({ judged }) => judged.flatMap((one) => one.seen ?? []));
  const found = [...picks, ...seen.filter(eraser.matches)];
  await eraser.follow(found);
  if (!eraser.dryRun && found.some((one) => !("erased" in one && one.erased))) {
    await ignoreGone(() =>
      stored.change((now) => withoutErased({ ...now, picks: now.picks.map(eraser.item) }, eraser.matches)),
    );
  }
  return found;
}

async function eraseFromRun(job: Job, { plan }: StoredPlan, summary: Summary, eraser: Eraser): Promise<void> {
  const { erased, hadText } = await eraseFromItems(job.results, itemsKey(summary), eraser);
  if (hadText) {
    await job.results.remove(REPORT_KEY);
    await job.results.remove(viewRollups.key(summary.agent));
  }
  // `erase` leaves a run that Foundry is still judging, since deleting it would lose the other picks' verdicts.
  for (const run of erased.some(({ sentAs }) => sentAs) ? summary.foundryRuns : []) {
    await job.deleteFoundryRun(plan.agent.projectEndpoint ?? "", run).catch((error: unknown) => {
      if (!(error instanceof ServiceError) || error.kind === "transient") throw error;
      const message = `Foundry's run ${run.runId} holds erased text. Repeat \`spotcheck erase\`. ${error.message}`;
      job.log("error", { event: "problem", agent: summary.agent, run: summary.run, message });
    });
  }
}

/**
 * Erases from all that a worker has written for a plan. Call it once the plan is stored, and again with the `summary`
 * once all else is. The plan is removed only after that, so a worker that dies leaves the rest to the next.
 */
export async function applyErasures(job: Job, stored: StoredPlan, summary?: Summary): Promise<void> {
  const eraser = await readEraser(job.state);
  if (eraser.size === 0) return;
  const { agent, kind, picks } = stored.plan;
  // A signature cannot be traced back to its pick, so the agent's whole memory goes.
  if (kind !== "adhoc" && picks.some((pick) => !pick.erased && eraser.matches(pick)))
    await job.state.remove(memoryKey(agent.name));
  if (picks.some(eraser.matches)) await eraseFromPlan(job.state, stored, eraser);
  if (summary) await eraseFromRun(job, stored, summary, eraser);
  await eraseFromLabels(job.results, labelFiles.key(agent.name), eraser).catch((error: unknown) => {
    // Damaged labels must not hold up the window. `erase` itself reports them.
    if (error instanceof ServiceError) throw error;
  });
}
