import { INPUT, INSTRUCTIONS, OUTPUT } from "./formats/convention.ts";
import { textIn } from "./formats/messages.ts";
import { sideOf } from "./formats/side.ts";
import { toolDefinitionsOf } from "./formats/tool-definitions.ts";
import { errorOf } from "./formats/tool-run.ts";
import { isEarlierTurn } from "./obstacle.ts";
import type { Span } from "./span.ts";
import type { Telling } from "./telling.ts";

/**
 * What `tellingOf` gives for the commonest trace, at about half the cost: a lone agent span whose input ends on the
 * request and whose output is one text. Undefined for any other span.
 */
export function plainTellingOf(span: Span): Telling | undefined {
  const { attributes } = span;
  const output = attributes.has(INSTRUCTIONS) ? undefined : sideOf(attributes.get(OUTPUT), "assistant");
  const reply = output?.partsForm && output.messages.length === 1 ? output.messages[0] : undefined;
  if (reply?.role !== "assistant" || reply.parts.some(({ type }) => type !== "text")) return undefined;
  const input = sideOf(attributes.get(INPUT), "user");
  if (!input?.partsForm || input.messages.at(-1)?.role !== "user") return undefined;
  const spans = [span];
  return {
    runs: spans,
    spans,
    query: input.messages,
    response: [reply],
    answer: textIn(reply.parts),
    toolCalls: [],
    toolDefinitions: toolDefinitionsOf(span),
    failed: !!errorOf(span),
    damage: undefined,
    withheld: undefined,
    obstacle: input.messages.some(isEarlierTurn) ? "earlier_turns" : undefined,
  };
}
