// The named values by which traffic is sliced.
import * as z from "zod";

export const BUILT_IN_DIMENSIONS: readonly string[] = ["version", "model", "tool"];
export const DIMENSION_NAME = /^\p{L}[\p{L}\p{N}_.-]{0,63}$/u;

/** The slice of the subjects that have no value for a dimension. */
export const NO_VALUE = "(none)";
/** The slice into which a summary pools all but a dimension's busiest values. */
export const OTHER_VALUES = "(other)";

/** A subject's value for each dimension that it has. A subject with a list, as for `tool`, is in each of its slices. */
export const dimensionsSchema = z.record(z.string(), z.union([z.string(), z.array(z.string())]));
export type Dimensions = z.infer<typeof dimensionsSchema>;
