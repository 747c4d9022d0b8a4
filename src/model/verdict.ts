import * as z from "zod";
import type { ErrorCode } from "../util/errors.ts";
import { itemSchema, judgeUsageSchema, resultSchema } from "./results.ts";

/** Any judge's reason is cut to this length as its checkpoint is stored, since a plan holds them all at once. */
export const MAX_REASON_CHARS = 2000;

/** A result as a judge gives it, with what is needed to decide on another try. */
export const verdictSchema = resultSchema.extend({
  /** It is errored or missing for a transient cause. */
  retry: z.boolean().optional(),
  code: z.custom<ErrorCode>((code) => typeof code === "string").optional(),
});
export type Verdict = z.infer<typeof verdictSchema>;

/** Without the judge's words, which may quote the conversation. */
export const withoutWords = ({ reason: _reason, kind: _kind, ...verdict }: Verdict): Verdict => verdict;

/** All that a judge has said of one subject. It holds text only with `storeContent`. */
export const judgedSchema = z.object({
  key: z.string(),
  /** By evaluator name. */
  verdicts: z.record(z.string(), verdictSchema),
  mistakes: itemSchema.shape.mistakes,
  /** What the judge saw of a subject that Spotcheck has not read itself. */
  seen: z
    .object({ traceId: z.string().optional() })
    .extend(itemSchema.pick({ responseId: true, conversationId: true, userText: true, answer: true }).shape)
    .optional(),
  /** How the subject was last sent, and where its results can be seen. */
  delivery: itemSchema
    .pick({ sentAs: true, inlineBecause: true, toolDefinitionsInferred: true, shortened: true, reportUrl: true })
    .optional(),
});
export type Judged = z.infer<typeof judgedSchema>;

export const usageByModelSchema = z.record(z.string(), judgeUsageSchema);
export type UsageByModel = z.infer<typeof usageByModelSchema>;

/** How far one judge has come with one plan. */
export const checkpointSchema = z.object({
  judged: z.array(judgedSchema),
  /** The judge's own record, which the pipeline stores and never reads. It must hold no users' text. */
  state: z.unknown(),
  /** Verdicts exist or may be on their way, so the plan must keep its judge's settings. */
  committed: z.boolean().optional(),
  /** A paid request got no answer and may yet take effect, so the judge is called for a while after publishing. */
  unconfirmed: z.boolean().optional(),
  /** The timer leaves the plan alone until then. */
  heldUntil: z.number().optional(),
});
export type Checkpoint = z.infer<typeof checkpointSchema>;
