// What a backfill does with files that hold traces of a window that has a result. The traces that the window has not
// counted are sampled by themselves and added to its run, whose picks keep their weights, verdicts and labels.
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import { itemKey } from "../results/items.ts";
import { countPicks, readItems } from "../results/repository.ts";
import { thin, type TraceSource } from "../traces/sources/source.ts";
import { sumBy } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { describeWindow } from "../util/time.ts";
import {
  LARGEST_POOL,
  listTraces,
  readCountedTraces,
  type SeenTrace,
  storeCountedTraces,
  UNNAMED_FILES,
} from "./counted-traces.ts";
import type { Job } from "./job.ts";
import { mergePools } from "./merge-pools.ts";
import { windowSample } from "./picks.ts";
import { isUnjudged } from "./planning.ts";
import { countUnjudged, extendRun, matchEvaluators } from "./stored-picks.ts";
import { NO_PICKS, type PickSource, type Task } from "./task.ts";

/** Serves only these of the source's traces, and only the ratings of them. */
function narrowSource(source: TraceSource, traces: SeenTrace[]): TraceSource {
  const traceIds = new Set(traces.map(({ traceId }) => traceId));
  return {
    ...source,
    async scan(request, take) {
      const pool = new Set(thin(traces, request.maxPool, ({ key }) => key).map(({ key }) => key));
      const takeIfNew = (one: Interaction) => pool.has(interactionKey(one)) && take(one);
      const { notes, lateSpans } = await source.scan({ ...request, maxPool: LARGEST_POOL }, takeIfNew);
      return { notes, lateSpans, found: traces.length, traffic: sumBy(traces, ({ itemCount }) => itemCount) };
    },
    async readFeedback(request) {
      const found = await source.readFeedback!(request);
      return { ...found, traceStarts: new Map([...found.traceStarts].filter(([id]) => traceIds.has(id))) };
    },
  };
}

const findNew = (seen: SeenTrace[], counted?: Map<string, string>) => seen.filter(({ id }) => !counted?.has(id));

const addedTraces = (stored: Summary): PickSource => ({
  improves: ({ finishedAt }) => finishedAt === stored.finishedAt,
  async take(job, task, request) {
    const seen = await listTraces(job, task);
    const source = narrowSource(job.traceSource(task.agent), findNew(seen, await readCountedTraces(job, task, stored)));
    const retry = task.retryFailed === true || isUnjudged(stored);
    const before = await extendRun(job, task, stored, retry);
    const open = countUnjudged(before.agent, before.picks);
    let isCapped = false;
    async function takeFromCap(wanted: number, least: number): Promise<number> {
      const granted = await request.takeFromCap(open + wanted, open + Math.min(wanted, least));
      isCapped = granted === 0 && open + wanted > 0;
      return Math.max(0, granted - open);
    }
    const sample = await windowSample.take({ ...job, traceSource: () => source }, task, { ...request, takeFromCap });
    if (isCapped) return NO_PICKS;

    // Strata count from 0 in each draw, and only neighbours in one draw may be compared.
    const added = sample.picks.map((pick) =>
      pick.stratum === undefined ? pick : { ...pick, stratum: pick.stratum + before.picks.length + 1 },
    );
    const { pool, plan, notes, ...all } = await extendRun(job, task, stored, retry, added);
    const { found } = sample.pool!.funnel;
    return {
      ...all,
      drawn: sample.drawn,
      feedback: sample.feedback,
      pool: mergePools(pool!, sample.pool!),
      notes: [...notes, ...sample.notes, `${found} traces were added from other files, and sampled by themselves.`],
      plan: {
        ...plan,
        countedFiles: [...(stored.countedFiles ?? [UNNAMED_FILES]), job.files!],
      },
    };
  },
});

function refuse({ window }: Task, why: string): PickSource {
  const message = `${describeWindow(window)} has a result, and these files were not added to it. ${why}`;
  return { improves: () => true, take: () => Promise.reject(new ServiceError("setup", message)) };
}

const OWN_RUN = "`spotcheck run --traces FILE` gives the rate of any files, in a run of its own.";
/** An export goes by when spans ended, and Application Insights by when they came, so they differ at a window's edges. */
const EDGE_SHARE = 0.1;

export interface FilesCompared {
  /** Adds the new traces, or fails with the reason why it cannot. */
  picks?: PickSource;
  /** They seem to be traces that the window has counted, but that is not certain. */
  seemsCounted?: boolean;
  /** They hold no trace of the window. */
  isAbsent?: boolean;
}

/** For a window that does not know its traces. Its picks are a sample of them, and so show how much the files share. */
async function compareByPicks(job: Job, task: Task, stored: Summary, seen: SeenTrace[], dryRun: boolean) {
  const { found } = stored.funnel!;
  const known = [...(await readItems(job.results, stored, itemKey)), ...Object.values(stored.brokenExamples).flat()];
  const keys = new Set(seen.flatMap(({ key, traceId }) => [key, traceId]));
  const share = known.filter((key) => keys.has(key)).length / known.length;
  if (share === 1 && seen.length === found) {
    if (!dryRun) await storeCountedTraces(job, task, stored.countedFiles?.[0] ?? UNNAMED_FILES, seen);
    return {};
  }
  if (seen.length <= found * (1 + EDGE_SHARE) && share > seen.length / found / 2) return { seemsCounted: true };
  const why =
    `It counted ${found} traces without recording which, so Spotcheck cannot tell whether these ${seen.length} are ` +
    "among them. Run this `spotcheck backfill` once with --traces naming only the files that the window was judged " +
    `from, which pays nothing and records their traces, and then repeat it as it is. Without those files, ${OWN_RUN}`;
  return { picks: refuse(task, why) };
}

/** Compares the job's files with what a stored window has counted. */
export async function compareFiles(job: Job, task: Task, stored: Summary, dryRun: boolean): Promise<FilesCompared> {
  if (job.files === undefined || !stored.funnel?.found || stored.countedFiles?.includes(job.files)) return {};
  const seen = await listTraces(job, task);
  if (seen.length === 0) return { isAbsent: true };
  const counted = await readCountedTraces(job, task, stored);
  const added = findNew(seen, counted).length;
  if (stored.status === "skipped" && countPicks(stored) === 0) {
    // Nothing was drawn yet, so the window is drawn anew, from all of its traces.
    const isCovered = counted ? seen.length - added >= counted.size : seen.length >= stored.funnel.found;
    return isCovered ? {} : { picks: refuse(task, "It was skipped, so pass all of its files at once with --traces.") };
  }
  if (!counted) return compareByPicks(job, task, stored, seen, dryRun);
  if (seen.some(({ id, details }) => (counted.get(id) ?? details) !== details)) {
    const why = "They use ids that it has counted for other versions or other text, so they may be a replay.";
    return { picks: refuse(task, `${why} ${OWN_RUN}`) };
  }
  if (added === 0) return {};
  const [changed] = matchEvaluators(task.agent, stored).kept;
  if (!changed && task.agent.unit === (stored.unit ?? "turn")) return { picks: addedTraces(stored) };
  const why = `The settings of ${changed?.name ?? "unit"} have changed since. Restore them and repeat the command.`;
  return { picks: refuse(task, `${why} Otherwise, ${OWN_RUN}`) };
}
