// Reads and changes the paid runs in a checkpoint. Each change is one conditional write.
import type { Judged } from "../../model/verdict.ts";
import type { ErrorCode } from "../../util/errors.ts";
import { HOUR, SECOND } from "../../util/time.ts";
import { type Batch, BatchGoneError, type CheckpointStore } from "../judge.ts";
import type { FoundryApi } from "./api.ts";
import {
  type FoundryProgress,
  fromCheckpoint,
  mergeVerdicts,
  type PaidRun,
  type RunEnd,
  toCheckpoint,
} from "./checkpoint.ts";
import type { RunInput } from "./run-inputs.ts";

/** How long a new run may be absent from Foundry's list, or unknown to a poll. */
export const LIST_LAG_MS = 15 * SECOND;

export interface RunContext {
  api: FoundryApi;
  batch: Batch;
  checkpoint: CheckpointStore;
}

export function readProgress({ checkpoint }: RunContext): FoundryProgress {
  if (!checkpoint.current) throw new BatchGoneError();
  return fromCheckpoint(checkpoint.current);
}

export function updateProgress(
  { checkpoint }: RunContext,
  change: (progress: FoundryProgress) => Partial<FoundryProgress> | undefined,
) {
  return checkpoint.update((stored) => {
    const progress = stored && fromCheckpoint(stored);
    const changes = progress && change(progress);
    return changes && toCheckpoint({ ...progress, ...changes });
  });
}

export const findPaidRun = (context: RunContext, name: string) =>
  readProgress(context).runs.find((run) => run.name === name);

/** Giving the run its `end` also records its verdicts, in the same write. */
export function updateRun(
  context: RunContext,
  name: string,
  change: (run: PaidRun) => Partial<PaidRun> | undefined,
  returned: Judged[] = [],
): Promise<boolean> {
  return updateProgress(context, ({ runs, judged }) => {
    const index = runs.findIndex((run) => run.name === name);
    const run = runs[index];
    const changes = run && change(run);
    if (!changes) return undefined;
    return {
      runs: runs.with(index, { ...run, ...changes }),
      judged: changes.end ? mergeVerdicts(judged, run.batch, changes.end, returned) : judged,
    };
  });
}

export function withNewRuns({ id, maxTraces }: Batch, runs: PaidRun[], inputs: RunInput[]): PaidRun[] {
  const added = inputs.map((input, i) => ({
    name: `spotcheck-${id}-${runs.length + i + 1}`,
    batch: input,
    traces: input.rows.length || maxTraces,
    prepaid: runs.length === 0,
    posts: 0,
    unanswered: [],
    notBefore: 0,
  }));
  return [...runs, ...added];
}

const LONGEST_REPLACEMENT_DELAY_MS = 12 * HOUR;

/** Each run counts against the daily cap, so every one that has ended on these rows doubles the wait for the next. */
export function replacementDelayMs(runs: PaidRun[], { rows }: RunInput): number {
  const holdsRows = ({ batch }: PaidRun) => rows.length === 0 || batch.rows.some(({ key }) => key === rows[0]?.key);
  return Math.min(LONGEST_REPLACEMENT_DELAY_MS, 2 ** runs.filter((run) => run.end && holdsRows(run)).length * HOUR);
}

export const endWithoutResults = (status: RunEnd["status"], cause: string, code?: ErrorCode): RunEnd => ({
  status,
  cause,
  code,
  // The evaluators that the region does offer must still have their turn.
  retry: code === "unsupported_region",
  tokens: 0,
  reportUrl: null,
});
