// End users' feedback as summaries, plans and rollups store it. It holds counts, and never a user's comment.
import * as z from "zod";
import { openObject } from "./open-schemas.ts";

const count = z.int().nonnegative();

const feedbackCountsSchema = openObject({
  positive: count.describe("Ratings first given in this window, on traces of this window or an earlier one"),
  negative: count,
  toPositive: count.describe("Negative ratings of earlier windows that the user changed in this one"),
  toNegative: count,
});
export type FeedbackCounts = z.infer<typeof feedbackCountsSchema>;

export const feedbackSchema = feedbackCountsSchema.extend({
  positiveRate: openObject({ estimate: z.number(), low: z.number(), high: z.number() })
    .nullable()
    .describe("positive / (positive + negative), with its 95% interval. It describes only those who rate"),
  disliked: z
    .array(openObject({ evaluator: z.string(), passed: count, failed: count }))
    .describe("The verdicts on picks that a user disliked, unweighted"),
});
export type Feedback = z.infer<typeof feedbackSchema>;
