// Format 1 of the alert state kept evaluators and checks in two lists. Format 2 has one list of measures.
import * as z from "zod";
import { NEW_SCORING_DETECTOR } from "./outage-detectors.ts";

const lists = <T extends z.ZodType<object>>(evaluator: T, check: T) =>
  z
    .looseObject({ evaluators: z.array(evaluator), checks: z.array(check).default([]) })
    .transform(({ evaluators, checks, ...rest }) => ({ ...rest, measures: [...evaluators, ...checks] }));

const adding = (keys: object): z.ZodType<object> => z.looseObject({}).transform((one) => ({ ...keys, ...one }));

const evaluatorFigures: z.ZodType<object> = z
  .looseObject({ scored: z.number(), unscored: z.number() })
  .transform(({ success, ...one }) => ({
    ...one,
    source: "evaluator",
    sample: success,
    unscoredShare: one.unscored && one.unscored / (one.scored + one.unscored),
  }));

const track = z.looseObject({
  checkpoint: lists(adding({ source: "evaluator" }), adding({ source: "check", scoring: NEW_SCORING_DETECTOR })),
  windows: z.array(lists(evaluatorFigures, adding({ source: "check", scored: 0, unscored: 0, unscoredShare: 0 }))),
});

const state = z.looseObject({ track: track.optional(), tracks: z.array(track).optional() });

export const joinMeasures = (stored: unknown): unknown => ({ ...state.parse(stored), format: 2 });
