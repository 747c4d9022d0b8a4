// Rollups are precomputed totals, from which the report is made without reading any run. They hold no text: where they
// mean a pick, they refer to it. Names that users choose are stored as values and never as keys.
import * as z from "zod";
import { performanceSchema } from "../../model/dimensions.ts";
import { defineDocument } from "../../model/document.ts";
import { openObject } from "../../model/open-schemas.ts";
import { PURPOSES, summarySchema } from "../../model/results.ts";
import { measureSchema } from "../measure.ts";
import { migrateAdhoc, migrateDay, migrateHistory } from "./migrate.ts";

const counts = z.record(z.string(), z.number());

const sliceShape = {
  from: z.number(),
  to: z.number(),
  /** The traffic whose content was read, scaled up for thinning: what `brokenTraffic` is a share of. */
  readTraffic: z.number(),
  brokenTraffic: z.number(),
  measures: z.array(measureSchema),
  ...performanceSchema.shape,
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
  judgeUsage: summarySchema.shape.judgeUsage,
  /**
   * found, thinned, duplicates and distinct; empty where Foundry samples. `skipped` and `failed` count the distinct
   * traces that runs of that status did not pick, for which no verdict stands.
   */
  funnel: counts,
  broken: counts,
  picked: counts,
  versions: z.array(versionSliceSchema),
});
export type Tally = z.infer<typeof tallySchema>;

/** A failed pick of one of a day's runs, by its `itemKey`, with the evaluators and checks that it failed. */
const failureSchema = z.object({
  run: z.string(),
  id: z.string(),
  at: z.number(),
  weight: z.number().nullable(),
  failed: z.array(z.string()),
});
export type Failure = z.infer<typeof failureSchema>;

const header = { format: z.literal(2), agent: z.string() };
/** Grows when a run is stored again, so that a slow writer cannot put an older one back. */
const revision = z.number();

/** One agent's windows of one UTC date. */
const daySchema = openObject({
  ...header,
  runs: z.array(
    openObject({ run: z.string(), revision, tally: tallySchema, brokenExamples: summarySchema.shape.brokenExamples }),
  ),
  /** The runs of `rejudge --adopt`, oldest first. `listWindows` adds their series to the windows that they judged. */
  adopted: z.array(openObject({ run: z.string(), rejudgeOf: z.string(), revision, tally: tallySchema })).optional(),
  failures: z.array(failureSchema),
});
export const dayDocument = defineDocument(daySchema, [migrateDay]);
export type Day = z.infer<typeof daySchema>;

/** One agent's days, each pooled, oldest first. */
export const historyDocument = defineDocument(
  openObject({ ...header, days: z.array(openObject({ date: z.string(), revision, tally: tallySchema })) }),
  [migrateHistory],
);

/** One agent's most recent suites and trials, newest first. `from` is the start of a run's window. */
export const adhocDocument = defineDocument(
  openObject({
    ...header,
    runs: z.array(openObject({ run: z.string(), from: z.number(), revision, purpose: z.enum(PURPOSES) })),
  }),
  [migrateAdhoc],
);

/** One agent's part of the report, ready made. The report gives it its shape, and makes it again if that has changed. */
export const viewDocument = defineDocument(openObject({ format: z.literal(1), agent: z.string() }));
