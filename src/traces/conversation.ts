import type { Message, Part } from "../model/interaction.ts";
import type { Exchange } from "./formats/exchange.ts";
import { textIn } from "./formats/messages.ts";
import { type Gap, GAPS, type Side } from "./formats/side.ts";
import { closingOf, lastTurnOf, type Turn } from "./turn.ts";

/** The agent's last turn, pieced together from the accounts that its spans give of it. */
export interface Conversation {
  query: Message[];
  steps: Part[];
  /** Spans that began before this belong to an earlier turn. */
  since: number;
  /** The accounts that it was read from. */
  sources: Turn[];
  /** Why a part of it is missing in every account. */
  gap?: Gap;
}

const gravest = (gaps: (Gap | undefined)[]): Gap | undefined => GAPS.find((gap) => gaps.includes(gap));
const systemIn = (messages: Message[]): Message[] => messages.filter(({ role }) => role === "system");

function turnsOf(accounts: Exchange[][]): Turn[] {
  const turns: Turn[] = [];
  for (const account of accounts) {
    const since = turns[0]?.since ?? -Infinity;
    const current = account.filter(({ span }) => span.startedAt >= since);
    if (current.length > 0) turns.push(lastTurnOf(current));
  }
  return turns;
}

/** The instructions, wherever they were written, unless the query has them already. */
function instructionsFor(query: Message[], turns: Turn[]): Side {
  const present = systemIn(query).map(({ parts }) => textIn(parts));
  let gap: Gap | undefined;
  for (const turn of turns) {
    for (const { instructions } of turn.exchanges) {
      const { messages } = instructions;
      if (messages.length > 0) return { messages: messages.filter(({ parts }) => !present.includes(textIn(parts))) };
      gap ??= instructions.gap;
    }
  }
  if (present.length > 0) return { messages: [] };
  const messages = turns.map((turn) => systemIn(turn.query)).find((found) => found.length > 0);
  return messages ? { messages } : { messages: [], gap };
}

/** An agent span often gives only the answer, while its model calls show the tool calls that led to it. */
function stepsOf(answered: Turn | undefined, worked: Turn | undefined): Part[] {
  if (!answered || !worked || answered === worked) return (answered ?? worked)?.steps ?? [];
  return [...worked.steps.slice(0, worked.steps.length - closingOf(worked.steps).length), ...closingOf(answered.steps)];
}

/** Takes the request, the tool calls and the answer each from the first account that has them whole. */
export function conversationOf(accounts: Exchange[][]): Conversation {
  const turns = turnsOf(accounts);
  const asked = turns.find(({ query, queryGap }) => query.length > 0 && !queryGap);
  const answered = turns.find(({ steps, answerGap }) => steps.at(-1)?.type === "text" && !answerGap);
  const worked = turns.find(({ steps }) => steps.some(({ type }) => type === "tool_call"));
  const query = asked?.query ?? [];
  const instructions = instructionsFor(query, turns);
  return {
    query: [...instructions.messages, ...query],
    steps: stepsOf(answered, worked),
    since: (asked ?? turns[0])?.since ?? -Infinity,
    sources: turns.filter((turn) => turn === asked || turn === answered || turn === worked),
    gap: gravest([
      instructions.gap,
      ...(asked ? [] : turns.map(({ queryGap }) => queryGap)),
      ...(answered ? [] : turns.map(({ answerGap }) => answerGap)),
    ]),
  };
}
