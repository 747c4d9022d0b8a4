import type { EvaluatorOfType } from "../config/evaluator-schema.ts";
import { asText } from "../util/text.ts";

/** A rubric's instructions, the same for either judge. A change here changes the series: raise both prompt versions. */
export function rubricPrompt({ criteria, examples }: EvaluatorOfType<"rubric">): string {
  const shown = examples.map(asText);
  return [
    "Question: Does the agent's response meet these criteria?",
    criteria,
    "pass: It meets every criterion that applies.",
    "fail: It misses at least one. Name that one in your reason.",
    "not_applicable: None of the criteria can apply to this exchange.",
    ...(shown.length > 0 ? ["Examples from other conversations, with the right verdict for each:", ...shown] : []),
  ].join("\n");
}
