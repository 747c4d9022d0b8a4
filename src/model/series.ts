// What defined an evaluator's series, so that its verdicts can still be understood after the settings have changed.
import * as z from "zod";
import { defineDocument } from "./document.ts";
import { openObject } from "./open-schemas.ts";

const seriesSchema = openObject({
  format: z.literal(1),
  series: z.string(),
  name: z.string(),
  judge: z.string(),
  model: z.string().optional(),
  /** The version of Spotcheck's own prompts, where it has any. */
  promptVersion: z.number().optional(),
  /** What the judge was asked. Absent for Foundry's own evaluators. */
  criteria: z.string().optional(),
  /** The evaluator's settings. A rubric's examples may be users' conversations, so only their number is kept. */
  settings: z.record(z.string(), z.unknown()),
});
export const seriesDocument = defineDocument(seriesSchema);
export type SeriesDefinition = z.infer<typeof seriesSchema>;
