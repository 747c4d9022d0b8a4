// The sources of picks that read traces: a window's sample, a whole suite, and a list of ids.
import { findOpinion } from "../feedback/picks.ts";
import { judgeSamples, minimumTraces } from "../config/modes.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import { storeCountedTraces, watchTraces } from "./counted-traces.ts";
import { readFeedback } from "./feedback.ts";
import type { Job } from "./job.ts";
import { type IdList, readPool, takeListed, takeSample } from "./sample.ts";
import { NO_PICKS, type PickRequest, type Picks, type PickSource, type Task } from "./task.ts";
import { listUnpicked, MAX_UNPICKED } from "./unpicked.ts";

const FOUNDRY_SAMPLES =
  "Foundry chose this sample, so there is no funnel, check or estimate, and a trace near the window's edges may be " +
  "missed or judged twice.";

async function drawFromPool(job: Job, task: Task, request: PickRequest, takesAll: boolean): Promise<Picks> {
  const { agent, kind } = task;
  // Unless the draw needs it, feedback is read last, so that a slow query cannot use up the window's own deadline.
  const early = agent.feedbackShare > 0 ? await readFeedback(job, task) : undefined;
  const isDisliked =
    early &&
    ((one: Interaction) =>
      findOpinion(early.joined, { ...one, sharesTrace: one.obstacle === "shared_trace" }) === "negative");
  const seen = kind === "backfill" && job.files !== undefined && !request.isPreview ? watchTraces() : undefined;
  const keys: string[] = [];
  const mayBeWhole = kind === "adhoc" && (takesAll || job.files !== undefined);
  const visit = mayBeWhole ? (one: Interaction) => void keys.push(interactionKey(one)) : seen?.add;
  const read = await readPool(job, task, request.earlierReads, isDisliked, visit);
  const { distinct, thinned, found } = read.pool.funnel;
  const wanted = takesAll ? distinct : Math.min(agent.maxTraces, distinct);
  const budget = await request.takeFromCap(wanted, takesAll ? wanted : 1);
  const sample = await takeSample(job, task, read, { ...request, budget });

  const unpicked = keys.length - distinct;
  if (sample.pool && budget === distinct && thinned === 0 && unpicked > 0 && (takesAll || unpicked <= MAX_UNPICKED))
    sample.pool.unpicked = await listUnpicked(job, task, keys, sample.picks);
  const countedFiles = kind === "backfill" && job.files !== undefined && found > 0 ? [job.files] : undefined;
  if (countedFiles && !request.isPreview)
    await storeCountedTraces(job, task, countedFiles[0]!, thinned > 0 ? undefined : seen?.traces);
  return { ...sample, plan: { countedFiles }, feedback: early ?? (await readFeedback(job, task)) };
}

/** A sample of the window's traffic. In the modes where Foundry samples, it only reserves that sample under the cap. */
export const windowSample: PickSource = {
  async take(job, task, request) {
    const { mode, maxTraces } = task.agent;
    if (!judgeSamples(mode)) return drawFromPool(job, task, request, false);
    await request.takeFromCap(maxTraces, minimumTraces(mode));
    return { ...NO_PICKS, notes: [FOUNDRY_SAMPLES] };
  },
};

/** Every distinct trace of the window whatever `maxTraces` says, or none if the daily cap has no room for all. */
export const wholeSuite: PickSource = { take: (job, task, request) => drawFromPool(job, task, request, true) };

export const listedIds = (list: IdList): PickSource => ({
  async take(job, task, { takeFromCap }) {
    const sample = await takeListed(job, task, list);
    return (await takeFromCap(sample.picks.length, sample.picks.length)) > 0 ? sample : NO_PICKS;
  },
});
