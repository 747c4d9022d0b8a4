// Skips an evaluator that compares the answer with its sources, where a pick has none. No judge is paid for that.
import type { EvaluatorSetting } from "../config/evaluator-schema.ts";
import { findBuiltIn, findNeed } from "../config/evaluators.ts";
import { type Interaction, type Message, RETRIEVAL_NOT_RECORDED } from "../model/interaction.ts";
import type { Judged, Verdict } from "../model/verdict.ts";
import { groupBy } from "../util/collections.ts";

/**
 * A trace does not mark the documents that an app pastes into a message. So a message may hold a source unless it is one
 * short line that introduces nothing with a colon. An instruction with a number in it may state a fact too.
 */
const mayHoldSource = ({ role, parts }: Message): boolean =>
  role === "tool" ||
  (role !== "assistant" &&
    parts.some(
      (part) =>
        part.type === "text" &&
        (parts.length > 1 || /\n|: |：|^.{200}/.test(part.text.trim()) || (role === "system" && /\d/.test(part.text))),
    ));

const hasContext = ({ context = [] }: Interaction): boolean => context.some((one) => one !== RETRIEVAL_NOT_RECORDED);

/** An agent that has tools and answers without them is judged, since that is how facts get made up. */
function hasSource(interaction: Interaction): boolean {
  const { query, toolCalls, toolDefinitions, context } = interaction;
  if (context) return hasContext(interaction);
  return toolCalls.length + toolDefinitions.length > 0 || query.some(mayHoldSource);
}

/** Returns the verdict that takes the place of a call. Without an interaction, Foundry reads the trace by itself. */
export function skipWithoutSource(
  setting: EvaluatorSetting,
  interaction: Interaction | undefined,
): Verdict | undefined {
  const need = findNeed(setting);
  if (need === "expected")
    return interaction?.expected ? undefined : { outcome: "skipped", score: null, code: "no_source" };
  const isMet = need === "context" ? interaction && hasContext(interaction) : !interaction || hasSource(interaction);
  return !need || isMet ? undefined : { outcome: "skipped", score: null, code: "no_source" };
}

/** The verdict of an evaluator that has nothing to judge in this interaction, and so is not asked. */
export const skipUnasked = (evaluator: EvaluatorSetting, interaction: Interaction): Verdict | undefined =>
  findBuiltIn(evaluator)?.kind === "tool" && interaction.toolCalls.length === 0
    ? { outcome: "skipped", score: null }
    : skipWithoutSource(evaluator, interaction);

export function describeSkips(judged: Judged[]): string[] {
  const skips = judged
    .flatMap(({ verdicts }) => Object.entries(verdicts))
    .filter(([, one]) => one.code === "no_source");
  return [...groupBy(skips, ([name]) => name)].map(
    ([name, { length }]) =>
      `${name} was skipped, at no cost, for ${length} of ${judged.length} picks, whose traces record no retrieved ` +
      "context, reference answer or other source that it can use. docs/reference/traces.md says how retrieval is read.",
  );
}
