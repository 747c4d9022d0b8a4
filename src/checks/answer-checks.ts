// The built-in checks of the answer. bench/checks.ts measures their false alarms on recorded conversations.
import { type Interaction, type Message, RETRIEVAL_NOT_RECORDED } from "../model/interaction.ts";
import type { CheckOutcome } from "../model/results.ts";
import { asText } from "../util/text.ts";

/** Each id costs a pass over the conversation, so an answer that lists hundreds is checked by its first ones. */
const MAX_IDS = 50;
const MAX_ID_CHARS = 64;

/** Words with digits that name nothing: 24-hour, 100MB, 1920x1080, covid-19, 9am-5pm, 2026-12-01T09, 15-may-2026. */
const NOT_AN_ID = /^\d+([-x]\d+)?-?[a-z-]*$|^[a-z-]+-\d\d?$|\d[ap]m\b|^\d{4}-\d\d-\d\d|^\d\d?-[a-z]+-\d+$|\./;

/** An id is a long number, or a word of letters and two or more digits. It is returned in lower case. */
export function findIds(text: string): string[] {
  const words = /\d/.test(text) ? (text.toLowerCase().match(/\w[\w.-]{3,}\w/g) ?? []) : [];
  return words.filter(
    (word) =>
      word.length <= MAX_ID_CHARS &&
      (/^\d{7,}$/.test(word) || (/\d.*\d/.test(word) && /[a-z]/.test(word) && !NOT_AN_ID.test(word))),
  );
}

const listTexts = (messages: Message[]): string[] =>
  messages.flatMap(({ parts }) =>
    parts.map((part) =>
      part.type === "text" ? part.text : asText(part.type === "tool_call" ? part.arguments : part.result),
    ),
  );

/**
 * Fails if the answer has an id that the agent was never told. An agent without tools or context is left alone, because
 * it answers from what its model knows, and so is a turn whose tool results or retrieved passages were not recorded.
 * A turn of a whole conversation comes with that conversation's `turns`, as its own trace may omit them.
 */
export function checkIdsGrounded(turn: Interaction, turns = [turn]): CheckOutcome {
  const { answer, query, toolCalls, toolDefinitions, context = [], damage, withheld } = turn;
  const hasSources =
    toolCalls.length + toolDefinitions.length + context.length > 0 || query.some(({ role }) => role === "tool");
  const isUnrecorded =
    context.includes(RETRIEVAL_NOT_RECORDED) || toolCalls.some(({ result }) => result === undefined || result === null);
  if (!hasSources || damage || withheld || isUnrecorded) return "skipped";
  const ids = findIds(answer).slice(0, MAX_IDS);
  if (ids.length === 0) return "skipped";

  // The sources are read lazily, likeliest first, because most ids come from this turn's results.
  const sources = [
    () => toolCalls.map(({ result }) => asText(result)),
    () => context,
    () => listTexts(query),
    () => [asText(toolDefinitions)],
    () =>
      turns
        .slice(0, turns.indexOf(turn))
        .flatMap((one) => [one.userText, ...listTexts(one.response), ...(one.context ?? [])]),
  ];
  // An agent may write the order 48213 as ORD-48213.
  let unseen = ids.map((id) => id.replace(/^[a-z]+[-_]?(?=\d{4,}$)/, ""));
  for (const read of sources) {
    const text = read().join("\n").toLowerCase();
    unseen = unseen.filter((id) => !text.includes(id));
    if (unseen.length === 0) return "passed";
  }
  return turns[0]!.lacksHistory ? "skipped" : "failed";
}

/** Fails if the answer is the previous one word for word, which means that the conversation is stuck. */
export function checkNoRepeatedAnswer({ answer, query, withheld }: Interaction): CheckOutcome {
  const previous = query.findLast(({ role }) => role === "assistant");
  const text = previous?.parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  if (!answer || !text || withheld) return "skipped";
  return text.trim() === answer.trim() ? "failed" : "passed";
}
