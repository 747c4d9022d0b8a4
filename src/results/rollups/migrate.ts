// Rollups of format 1 kept evaluators, checks and feedback apart, and held whole summaries and shortened conversations.
import * as z from "zod";
import { rateSchema } from "../../model/results.ts";
import { mapValues } from "../../util/collections.ts";
import { scoreCounts, summaryDocument } from "../convert.ts";
import { listMeasures } from "../measure.ts";

const scores = (source: string) =>
  z.array(
    z
      .looseObject({
        evaluator: z.string(),
        passed: z.number(),
        failed: z.number(),
        lost: z.number(),
        passRate: rateSchema.nullable(),
      })
      .transform(({ evaluator: name, successRate, ...one }) => ({
        ...one,
        source,
        name,
        rate: source === "check" ? one.passRate : successRate,
        unscoredShare: one.lost && one.lost / (one.lost + one.passed + one.failed),
      })),
  );

const counts = z.record(z.string(), z.number());

const slice = z
  .looseObject({
    from: z.number(),
    to: z.number(),
    readTraffic: z.number(),
    scores: scores("evaluator"),
    checkScores: scores("check").optional(),
    feedback: z.object({ positive: z.number(), negative: z.number() }).optional(),
    checksPassed: counts.default({}),
    checksFailed: counts.default({}),
  })
  .transform(({ scores, checkScores, feedback, checksPassed, checksFailed, checksSkipped: _skipped, ...rest }) => {
    const others = {
      evaluators: {},
      traffic: rest.readTraffic,
      checkScores: checkScores
        ? {}
        : scoreCounts(mapValues(checksFailed, (failed, name) => ({ passed: checksPassed[name] ?? 0, failed }))),
      feedback: feedback && { ...feedback, toPositive: 0, toNegative: 0, positiveRate: null, disliked: [] },
    };
    return {
      ...rest,
      measures: [...scores, ...(checkScores ?? []), ...listMeasures(others, rest).filter(({ rate }) => rate)],
    };
  });

const tally = z.looseObject({ versions: z.array(slice) }).transform((one) => slice.parse(one));
const withTallies = z.array(z.looseObject({ tally }));

export const migrateDay = (stored: unknown) => ({ ...z.looseObject({ runs: withTallies }).parse(stored), format: 2 });
export const migrateHistory = (stored: unknown) => ({
  ...z.looseObject({ days: withTallies }).parse(stored),
  format: 2,
});

export function migrateAdhoc(stored: unknown) {
  const adhoc = z.looseObject({ runs: z.array(z.object({ summary: summaryDocument.schema })) }).parse(stored);
  const runs = adhoc.runs.map(({ summary: { run, window, finishedAt, purpose } }) => {
    return { run, from: Date.parse(window.from), revision: Date.parse(finishedAt), purpose };
  });
  return { ...adhoc, runs, format: 2 };
}
