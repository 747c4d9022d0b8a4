// The names in OpenTelemetry's evaluation event, which carries both the scores that we write and the feedback that we read.
export const EVALUATION_EVENT = "gen_ai.evaluation.result";

export const EVALUATION = {
  name: "gen_ai.evaluation.name",
  value: "gen_ai.evaluation.score.value",
  label: "gen_ai.evaluation.score.label",
  explanation: "gen_ai.evaluation.explanation",
  responseId: "gen_ai.response.id",
  /** Microsoft's further properties, as a JSON string. */
  internal: "internal_properties",
} as const;

/** On all that Spotcheck writes. It is the same when a score is sent again, and keeps a score from being read as feedback. */
export const SCORE_ID = "spotcheck.id";
