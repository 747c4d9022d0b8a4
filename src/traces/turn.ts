import type { Message, Part } from "../model/interaction.ts";
import type { Exchange } from "./formats/exchange.ts";
import { textIn } from "./formats/messages.ts";
import type { Gap } from "./formats/side.ts";

/** The last request that a run of exchanges holds, and what the agent did about it. */
export interface Turn {
  exchanges: Exchange[];
  /** Up to the request, and any system message after it. Empty if no exchange holds a user message. */
  query: Message[];
  /** Text, tool calls and results, in order. */
  steps: Part[];
  /** When it began, if an earlier turn or attempt came before it in the trace. */
  since: number;
  queryGap?: Gap;
  answerGap?: Gap;
}

const isUser = ({ role }: Message): boolean => role === "user";
const isSystem = ({ role }: Message): boolean => role === "system";

function stepsIn(messages: Message[]): Part[] {
  const steps: Part[] = [];
  for (const message of messages) if (!isSystem(message)) for (const part of message.parts) steps.push(part);
  return steps;
}

export const requestIn = (query: Message[]): string => textIn(query.findLast(isUser)?.parts ?? []);

/** The text after the last tool call or result. */
export const closingOf = (steps: Part[]): Part[] => steps.slice(steps.findLastIndex(({ type }) => type !== "text") + 1);

function split({ input, output }: Exchange): { query: Message[]; replayed: Part[]; produced: Part[] } {
  // A graph's output may be its whole state, the request included.
  const echoed = output.messages.slice(0, output.messages.findLastIndex(isUser) + 1);
  const given = input.messages.some(isUser) || echoed.length === 0 ? input.messages : echoed;
  const end = given.findLastIndex(isUser) + 1;
  const after = given.slice(end);
  return {
    query: end > 0 ? [...given.slice(0, end), ...after.filter(isSystem)] : [],
    replayed: stepsIn(after),
    produced: stepsIn(output.messages.slice(echoed.length)),
  };
}

// A call's id can change between the answer that made it and the next request, so only results go by id.
function contentKey(part: Part): string {
  if (part.type === "text") return `text ${part.text}`;
  return part.type === "tool_call"
    ? `call ${JSON.stringify([part.name, part.arguments])}`
    : `result ${part.id ?? JSON.stringify(part.result)}`;
}

/** Gathers a turn's steps. Each request to a model replays earlier ones, and those are taken only once. */
function stepRecorder(steps: Part[]): (replayed: Part[], produced: Part[]) => void {
  const counts = new Map<string, number>();
  const identified = new Set<string>();
  const identityOf = (part: Part): string => (part.type !== "text" && part.id ? `${part.id} ${contentKey(part)}` : "");
  const record = (part: Part): void => {
    const key = contentKey(part);
    counts.set(key, (counts.get(key) ?? 0) + 1);
    if (identityOf(part)) identified.add(identityOf(part));
    steps.push(part);
  };
  return (replayed, produced) => {
    const seen = new Map<string, number>();
    for (const part of replayed) {
      const key = contentKey(part);
      seen.set(key, (seen.get(key) ?? 0) + 1);
      if ((seen.get(key) ?? 0) > (counts.get(key) ?? 0)) record(part);
    }
    const closing = textIn(closingOf(steps.slice(-produced.length)));
    if (closing && produced.every(({ type }) => type === "text") && closing === textIn(produced)) return;
    produced.filter((part) => !identified.has(identityOf(part))).forEach(record);
  };
}

const requestKey = (query: Message[]): string => `${query.filter(isUser).length} ${requestIn(query)}`;

const chronologically = (a: Exchange, b: Exchange): number =>
  a.span.startedAt - b.span.startedAt ||
  a.span.endedAt - b.span.endedAt ||
  a.input.messages.length - b.input.messages.length;

export function lastTurnOf(exchanges: Exchange[]): Turn {
  let turn: Turn = { exchanges: [], query: [], steps: [], since: -Infinity };
  let record: ReturnType<typeof stepRecorder> | undefined;
  let asked = "";
  for (const exchange of exchanges.toSorted(chronologically)) {
    const { query, replayed, produced } = split(exchange);
    const asks = query.length > 0 ? requestKey(query) : asked;
    const startsOver = query.length > 0 && replayed.length === 0 && produced.length > 0;
    if (asked && (asks !== asked || (startsOver && turn.steps.at(-1)?.type === "text"))) {
      turn = { exchanges: [], query: [], steps: [], since: exchange.span.startedAt };
      record = undefined;
    }
    asked = asks;
    turn.exchanges.push(exchange);
    if (turn.query.length === 0) turn.query = query;
    turn.queryGap ??= exchange.input.gap;
    turn.answerGap ??= exchange.output.gap;
    if (exchanges.length === 1 && replayed.length === 0) turn.steps = produced;
    else (record ??= stepRecorder(turn.steps))(replayed, produced);
  }
  return turn;
}
