// Rollups are precomputed totals and examples, from which the report is made without reading any run.
import * as z from "zod";
import { performanceSchema } from "../../model/dimensions.ts";
import { defineDocument } from "../../model/document.ts";
import { feedbackSchema } from "../../model/feedback.ts";
import { openObject } from "../../model/open-schemas.ts";
import { itemSchema, summarySchema } from "../../model/results.ts";

// Names that users choose are stored as values in lists and never as keys. Times are Unix milliseconds.
const span = { from: z.number(), to: z.number() };
const NO_FEEDBACK = { toPositive: 0, toNegative: 0, positiveRate: null, disliked: [] };
const counts = z.record(z.string(), z.number());
const { passRate, successRate } = summarySchema.shape.evaluators.valueType.shape;

const scoreSchema = openObject({
  evaluator: z.string(),
  series: z.string(),
  ...span,
  /** All the traffic of the windows that this evaluator was asked about. */
  traffic: z.number(),
  passed: z.number(),
  failed: z.number(),
  skipped: z.number(),
  /** The picks that are errored or missing. */
  lost: z.number(),
  passRate,
  successRate,
});
export type Score = z.infer<typeof scoreSchema>;

const sliceShape = {
  ...span,
  /** The traffic whose content was read, scaled up for thinning: what `brokenTraffic` is a share of. */
  readTraffic: z.number(),
  brokenTraffic: z.number(),
  scores: z.array(scoreSchema),
  /** The checks that applied to any trace, with the check's name as `evaluator`. The first release stored none. */
  checkScores: z.array(scoreSchema).optional(),
  ...performanceSchema.shape,
  /** End users' ratings. A summary does not divide them by version. */
  feedback: z.preprocess((old) => old && { ...NO_FEEDBACK, ...old }, feedbackSchema.optional()),
};
const versionSliceSchema = openObject({ version: z.string().nullable(), ...sliceShape });
export type VersionSlice = z.infer<typeof versionSliceSchema>;
/** The figures for a part of an agent's traffic: all of it, or one version's. */
export type Slice = Omit<VersionSlice, "version">;

/** The numbers of one run, or of any number of runs pooled. */
const tallySchema = openObject({
  ...sliceShape,
  runs: z.number(),
  /** The length of the windows themselves, which gaps make shorter than `to - from`. */
  coveredMs: z.number(),
  traffic: z.number(),
  /** The traffic of runs that were skipped or failed. */
  skippedTraffic: z.number(),
  /** Runs that were skipped or failed before their traffic was counted. */
  uncountedRuns: z.number(),
  tokens: z.number(),
  /** found, thinned, duplicates and distinct; empty where Foundry samples. */
  funnel: counts,
  broken: counts,
  picked: counts,
  checksPassed: counts,
  checksFailed: counts,
  checksSkipped: counts,
  versions: z.array(versionSliceSchema),
});
export type Tally = z.infer<typeof tallySchema>;

/** One entry of a shortened conversation. In a `gap`, the text is the number of entries left out. */
const transcriptEntrySchema = openObject({
  kind: z.enum(["system", "user", "assistant", "call", "result", "gap"]),
  tool: z.string().optional(),
  /** The result of a tool call that ended in an error. */
  failed: z.boolean().optional(),
  cut: z.boolean().optional(),
  text: z.string(),
});
export type TranscriptEntry = z.infer<typeof transcriptEntrySchema>;

/** A pick, shortened for reading. */
const exampleSchema = openObject({
  run: z.string(),
  /** The trace id, or else the response id. */
  id: z.string(),
  at: z.number(),
  pickedAs: itemSchema.shape.pickedAs,
  weight: z.number().nullable(),
  version: z.string().nullable(),
  why: itemSchema.shape.why,
  request: z.string(),
  steps: z.array(transcriptEntrySchema),
  /** The evaluators and free checks that it failed. */
  failed: z.array(z.string()),
  verdicts: z.array(
    openObject({ name: z.string(), outcome: z.string(), score: z.number().nullable(), reason: z.string().optional() }),
  ),
  reportUrl: z.string().optional(),
});
export type Example = z.infer<typeof exampleSchema>;

const header = { format: z.literal(1), agent: z.string() };

/** One agent's live and backfill runs of one UTC date. */
export const daySchema = openObject({
  ...header,
  runs: z.array(
    openObject({
      run: z.string(),
      revision: z.number(),
      tally: tallySchema,
      brokenExamples: summarySchema.shape.brokenExamples,
    }),
  ),
  failures: z.array(exampleSchema),
});
export const dayDocument = defineDocument(daySchema);
export type Day = z.infer<typeof daySchema>;

/** One agent's days, each pooled, oldest first. */
export const historySchema = openObject({
  ...header,
  days: z.array(openObject({ date: z.string(), revision: z.number(), tally: tallySchema })),
});
export const historyDocument = defineDocument(historySchema);
export type History = z.infer<typeof historySchema>;

/** One agent's most recent adhoc runs, newest first. */
export const adhocSchema = openObject({
  ...header,
  runs: z.array(
    openObject({
      summary: summarySchema,
      tally: tallySchema,
      failures: z.array(exampleSchema),
      sample: z.array(exampleSchema),
    }),
  ),
});
export const adhocDocument = defineDocument(adhocSchema);
export type Adhoc = z.infer<typeof adhocSchema>;

/** One agent's part of the report, ready made. The report gives it its shape, and makes it again if that has changed. */
export const viewDocument = defineDocument(openObject(header));
