// The named values by which traffic is sliced.
import * as z from "zod";
import { openObject } from "./open-schemas.ts";

export const BUILT_IN_DIMENSIONS: readonly string[] = ["version", "model", "tool"];
/** Digests of what the agent is given. These came later, so a user's own dimension may have such a name, and then wins. */
export const DIGEST_DIMENSIONS = ["instructions", "tools"] as const;
export const DIMENSION_NAME = /^\p{L}[\p{L}\p{N}_.-]{0,63}$/u;

/** The built-in dimensions, and then those that any of these agents or runs has. */
export const listDimensionNames = (owners: { dimensions?: object | undefined }[]): string[] => [
  ...new Set([
    ...BUILT_IN_DIMENSIONS,
    ...DIGEST_DIMENSIONS,
    ...owners.flatMap(({ dimensions = {} }) => Object.keys(dimensions)),
  ]),
];

/** The slice of the subjects that have no value for a dimension. */
export const NO_VALUE = "(none)";
/** The slice into which a summary pools all but a dimension's busiest values. */
export const OTHER_VALUES = "(other)";

/** A subject's value for each dimension that it has. A subject with a list, as for `tool`, is in each of its slices. */
export const dimensionsSchema = z.record(z.string(), z.union([z.string(), z.array(z.string())]));
export type Dimensions = z.infer<typeof dimensionsSchema>;

/** For a pick whose duplicates differ in a dimension: the share of its weight that each value has. */
export const sharesSchema = z.record(z.string(), z.record(z.string(), z.number()));
export type Shares = z.infer<typeof sharesSchema>;

/** The agent's own latency, tokens and cost. Each is absent where no trace gives it. */
export const performanceSchema = openObject({
  latencyMs: openObject({
    p50: z.number(),
    p95: z.number(),
    histogram: z.string().describe("The traffic in logarithmic buckets, by which percentiles are pooled"),
  }).optional(),
  usage: openObject({
    inputTokens: z.number().describe("The mean for each subject"),
    outputTokens: z.number(),
    traffic: z.number().describe("The traffic that records tokens"),
  }).optional(),
  cost: openObject({
    mean: z.number(),
    total: z.number(),
    traffic: z.number().describe("The traffic whose tokens all have a price"),
  }).optional(),
});
export type Performance = z.infer<typeof performanceSchema>;
