// The stored documents of people's verdicts: an agent's labels, and the draws that were made for review.
import * as z from "zod";
import { defineDocument } from "./document.ts";
import { openEnum, openObject } from "./open-schemas.ts";
import { UNITS } from "./results.ts";

const labelSchema = openObject({
  /** The pick's `itemKey`. */
  traceId: z.string(),
  /** The pick's `digestPick`, as other files may reuse its id. Absent from annotations and earlier releases' labels. */
  pickDigest: z.string().optional(),
  evaluator: z.string(),
  /** That of the pick's run. Absent for a turn. */
  unit: openEnum(UNITS).optional(),
  label: z.enum(["pass", "fail"]),
  at: z.iso.datetime(),
  /** Who gave it, where that is known. */
  author: z.string().optional(),
  /** Whether it answers a review's draw. A label that someone volunteered does not. */
  drawn: z.boolean(),
  /** The only free text. It may quote the conversation, so erasing a subject must remove it. */
  note: z.string().optional(),
  /** With a note: its pick's `hashOwners`, by which `erase` finds the note once the run is gone. */
  ownerHashes: z.array(z.string()).optional(),
});
export type Label = z.infer<typeof labelSchema>;

export const labelsDocument = defineDocument(
  openObject({ format: z.literal(1), agent: z.string(), labels: z.array(labelSchema) }),
);

const reviewSchema = openObject({
  evaluator: z.string(),
  unit: openEnum(UNITS).optional(),
  at: z.iso.datetime(),
  /** The runs whose scored picks could be drawn, and a period in which all their windows start. */
  runs: z.array(z.string()),
  from: z.iso.datetime(),
  to: z.iso.datetime(),
  /** If only a slice of those picks could be drawn: its values by dimension, spelt as the picks have them. */
  where: z.record(z.string(), z.array(z.string())).optional(),
  /** A pick's chance of being drawn by now is its weight times this, up to 1. Null if every pick was drawn. */
  threshold: z.number().nullable(),
  /** The `itemKey` of each pick that this review was the first to draw. */
  picks: z.array(z.string()),
  /** Their `digestPick`, in the same order. Absent from earlier releases' reviews. */
  pickDigests: z.array(z.string()).optional(),
});
export type Review = z.infer<typeof reviewSchema>;

/** All of an agent's reviews share one seed, which is what lets a later review add to an earlier one. */
export const reviewsDocument = defineDocument(
  openObject({ format: z.literal(1), agent: z.string(), seed: z.string(), reviews: z.array(reviewSchema) }),
);
