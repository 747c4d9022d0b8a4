// What the Foundry judge stores in a plan: its paid runs, and the verdicts that those have given.
import * as z from "zod";
import { defineDocument } from "../../model/document.ts";
import {
  type Checkpoint,
  type Judged,
  judgedSchema,
  usageByModelSchema,
  type Verdict,
  verdictSchema,
} from "../../model/verdict.ts";
import { checkDocument } from "../../storage/documents.ts";
import { type RunInput, runInputSchema, type RunRow } from "./run-inputs.ts";

const runEndSchema = z.object({
  status: z.enum(["completed", "failed", "canceled", "capped"]),
  /** Why rows that did not come back are missing. */
  cause: z.string().optional(),
  code: verdictSchema.shape.code,
  /** Whether those rows deserve another try. */
  retry: z.boolean(),
  noTraces: z.boolean().optional(),
  tokens: z.number(),
  usage: usageByModelSchema.optional(),
  reportUrl: z.string().nullable(),
});
export type RunEnd = z.infer<typeof runEndSchema>;

const paidRunSchema = z.object({
  /** Unique, so that the run can be found at Foundry when the answer to its POST was lost. */
  name: z.string(),
  batch: runInputSchema,
  traces: z.number(),
  /** The plan's own grant covers it. A second try is charged by itself. */
  prepaid: z.boolean(),
  evalId: z.string().optional(),
  /** The number of POSTs so far. Raising it by a conditional write takes the lease to send one. */
  posts: z.number(),
  /** The POSTs that may have made a run that we do not know of. */
  unanswered: z.array(z.number()),
  firstPostAt: z.number().optional(),
  /** No POST before this: a lease is held, the list of runs may still lag, or Foundry asked us to wait. */
  notBefore: z.number(),
  started: z.object({ evalId: z.string(), runId: z.string(), at: z.number() }).optional(),
  /** Since when Foundry has refused to show the run, or to cancel it. */
  troubleSince: z.number().optional(),
  /** How often its list of results was shorter than its own count. */
  shortReads: z.number().optional(),
  end: runEndSchema.optional(),
});
export type PaidRun = z.infer<typeof paidRunSchema>;

const stateSchema = z.object({
  format: z.literal(1),
  runs: z.array(paidRunSchema),
  /** The second try has been planned. */
  retried: z.boolean(),
  /** The ids of duplicate runs that were cancelled. */
  duplicates: z.array(z.string()),
  /** The evaluators that were left out of every run, because the region does not offer them. */
  unavailable: z.array(z.string()).optional(),
});
export const foundryStateDocument = defineDocument(stateSchema);

export type FoundryProgress = Omit<z.infer<typeof stateSchema>, "format"> & Pick<Checkpoint, "judged" | "heldUntil">;

export function toCheckpoint({ judged, heldUntil, ...progress }: FoundryProgress): Checkpoint {
  const { runs } = progress;
  const unconfirmed = runs.some((run) => run.unanswered.length > 0);
  const hasResults = ({ started, end }: PaidRun) => started && (!end || (end.status === "completed" && !end.noTraces));
  const state = { format: 1, ...progress };
  return { judged, state, committed: unconfirmed || runs.some(hasResults), unconfirmed, heldUntil };
}

export const fromCheckpoint = ({ judged, heldUntil, state }: Checkpoint): FoundryProgress => ({
  ...checkDocument("The record of a plan's Foundry runs", state, foundryStateDocument),
  judged,
  heldUntil,
});

export const isSettled = ({ outcome }: Verdict): boolean => outcome !== "missing" && outcome !== "errored";

/**
 * Adds what an ended run returned, and a `missing` verdict for what it did not. A later run fills only what was missing
 * or errored, and its silence does not hide an earlier error.
 */
export function mergeVerdicts(earlier: Judged[], input: RunInput, end: RunEnd, returned: Judged[]): Judged[] {
  const { cause = "Foundry returned no result for it.", code, retry } = end;
  // A run that was refused for its size or its words leaves out picks because of what they hold.
  const outcome = code === "too_long" || code === "content_filter" ? "errored" : "missing";
  const absent: Verdict = { outcome, score: null, cause, code, retry };
  const merged = new Map(earlier.map((one) => [one.key, one]));
  const byKey = new Map(returned.map((one) => [one.key, one]));
  const rows: RunRow[] = input.rows.length > 0 ? input.rows : returned;
  for (const { key, inlineBecause, toolDefinitionsInferred } of rows) {
    const before = merged.get(key);
    if (before?.delivery && end.status === "capped") continue;
    const verdicts = new Map(Object.entries(before?.verdicts ?? {}));
    const given = new Map(Object.entries(byKey.get(key)?.verdicts ?? {}));
    for (const evaluator of input.evaluators) {
      const old = verdicts.get(evaluator);
      if (old && isSettled(old)) continue;
      verdicts.set(evaluator, given.get(evaluator) ?? (old?.outcome === "errored" ? old : absent));
    }
    merged.set(key, {
      key,
      verdicts: Object.fromEntries(verdicts),
      seen: before?.seen ?? byKey.get(key)?.seen,
      delivery: { sentAs: input.sentAs, inlineBecause, toolDefinitionsInferred, reportUrl: end.reportUrl ?? undefined },
    });
  }
  return [...merged.values()];
}

const format1PlanSchema = z.object({
  notes: z.array(z.string()),
  runs: z.array(
    paidRunSchema.omit({ prepaid: true }).extend({
      chargedDay: z.number().nullable(),
      end: runEndSchema.extend({ judged: z.array(judgedSchema) }).optional(),
    }),
  ),
  retried: z.boolean(),
  heldUntil: z.number().optional(),
});

/** Format 1 recorded a cancelled duplicate only in this note. */
const FORMAT_1_DUPLICATE_NOTE = /^Foundry started a twin of a run \((.+?)\) from/;

/** A plan of format 1 held Foundry's runs itself. Gives the fields of format 2 that take their place. */
export function migrateFoundryRuns(plan: unknown) {
  const { notes, runs: old, retried, heldUntil } = format1PlanSchema.parse(plan);
  if (!old[0]) return { grant: null, checkpoints: {} };
  // A run that was charged on a later day was charged under its own name, which costs nothing when it is repeated.
  const day = old.flatMap(({ chargedDay }) => chargedDay ?? []).sort((a, b) => a - b)[0] ?? null;
  const judged = old.reduce<Judged[]>(
    (merged, { batch, end }) => (end ? mergeVerdicts(merged, batch, end, end.judged) : merged),
    [],
  );
  const runs = old.map((run) => paidRunSchema.parse({ ...run, prepaid: day !== null && run.chargedDay === day }));
  const duplicates = notes.flatMap((note) => FORMAT_1_DUPLICATE_NOTE.exec(note)?.[1] ?? []);
  return {
    notes: notes.filter((note) => !FORMAT_1_DUPLICATE_NOTE.test(note)),
    grant: { traces: old[0].traces, day },
    checkpoints: { foundry: toCheckpoint({ judged, heldUntil, runs, retried, duplicates }) },
  };
}
