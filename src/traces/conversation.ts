// Rebuilds an agent's last turn from its exchanges, which overlap: each model call replays the ones before it, and
// agent spans repeat or summarise their model calls.
import type { Message, Part } from "../model/interaction.ts";
import { type Content, type ContentGap, GAPS } from "./formats/format.ts";
import type { Exchange } from "./formats/index.ts";
import { isText, joinText } from "./formats/messages.ts";

/** The last request in one level's exchanges, and what the agent did about it. */
export interface Turn {
  exchanges: Exchange[];
  /** The messages up to the request, plus any later system message. It is empty if there is no user message. */
  query: Message[];
  /** The agent's text, tool calls and tool results, in order. */
  steps: Part[];
  /** When the turn began, or -Infinity if no earlier turn or attempt precedes it in the trace. */
  since: number;
  queryGap?: ContentGap;
  answerGap?: ContentGap;
}

const isUser = ({ role }: Message): boolean => role === "user";
const isSystem = ({ role }: Message): boolean => role === "system";

function listSteps(messages: Message[], from: number): Part[] {
  const steps: Part[] = [];
  for (let i = from; i < messages.length; i++) {
    const message = messages[i]!;
    if (!isSystem(message)) for (const part of message.parts) steps.push(part);
  }
  return steps;
}

export const getUserText = (query: Message[]): string => joinText(query.findLast(isUser)?.parts ?? []);

/** Returns the text parts after the last tool call or result. */
export const getClosingText = (steps: Part[]): Part[] =>
  steps.slice(steps.findLastIndex(({ type }) => type !== "text") + 1);

/** LangChain's Azure tracer gives every assistant text of the thread as the output. Counts those that the input has. */
function countRepeatedAnswers(input: Message[], output: Message[]): number {
  if (output.length < 2 || !output.every(({ role, parts }) => role === "assistant" && parts.every(isText))) return 0;
  const said = input.flatMap(({ role, parts }) => (role === "assistant" && joinText(parts)) || []);
  const firstNew = output.findIndex(({ parts }, i) => joinText(parts) !== said[i]);
  return firstNew < 0 ? output.length : firstNew;
}

function splitExchange({ input, output }: Exchange): { query: Message[]; replayed: Part[]; produced: Part[] } {
  // A graph's output may be its whole state, the request included.
  const echoed = output.messages.findLastIndex(isUser) + 1;
  const history = echoed === 0 || input.messages.some(isUser) ? input.messages : output.messages.slice(0, echoed);
  const end = history.findLastIndex(isUser) + 1;
  return {
    query: end > 0 ? history.filter((message, i) => i < end || isSystem(message)) : [],
    replayed: listSteps(history, end),
    produced: listSteps(output.messages, echoed || countRepeatedAnswers(input.messages, output.messages)),
  };
}

// A call's id can change between the response that made it and the next request, so only results are keyed by id.
function contentKey(part: Part): string {
  if (part.type === "text") return `text ${part.text}`;
  return part.type === "tool_call"
    ? `call ${JSON.stringify([part.name, part.arguments])}`
    : `result ${part.id ?? JSON.stringify(part.result)}`;
}

/**
 * Returns a function that appends to `steps`. Each model request replays earlier steps, which it must not add again.
 */
function createStepRecorder(steps: Part[]): (replayed: Part[], produced: Part[]) => void {
  const counts = new Map<string, number>();
  const identified = new Set<string>();
  const identityKey = (part: Part): string => (part.type !== "text" && part.id ? `${part.id} ${contentKey(part)}` : "");
  const record = (part: Part): void => {
    const key = contentKey(part);
    counts.set(key, (counts.get(key) ?? 0) + 1);
    if (identityKey(part)) identified.add(identityKey(part));
    steps.push(part);
  };
  return (replayed, produced) => {
    const seen = new Map<string, number>();
    for (const part of replayed) {
      const key = contentKey(part);
      seen.set(key, (seen.get(key) ?? 0) + 1);
      if ((seen.get(key) ?? 0) > (counts.get(key) ?? 0)) record(part);
    }
    const closing = joinText(getClosingText(steps.slice(-produced.length)));
    if (closing && produced.every(({ type }) => type === "text") && closing === joinText(produced)) return;
    produced.filter((part) => !identified.has(identityKey(part))).forEach(record);
  };
}

const requestKey = (query: Message[]): string => `${query.filter(isUser).length} ${getUserText(query)}`;

const chronologically = (a: Exchange, b: Exchange): number =>
  a.span.startedAt - b.span.startedAt ||
  a.span.endedAt - b.span.endedAt ||
  a.input.messages.length - b.input.messages.length;

export function findLastTurn(exchanges: Exchange[]): Turn {
  let turn: Turn = { exchanges: [], query: [], steps: [], since: -Infinity };
  let record: ReturnType<typeof createStepRecorder> | undefined;
  let request = "";
  for (const exchange of exchanges.length > 1 ? exchanges.toSorted(chronologically) : exchanges) {
    const { query, replayed, produced } = splitExchange(exchange);
    const nextRequest = query.length > 0 && exchanges.length > 1 ? requestKey(query) : request;
    const startsOver = query.length > 0 && replayed.length === 0 && produced.length > 0;
    if (request && (nextRequest !== request || (startsOver && turn.steps.at(-1)?.type === "text"))) {
      turn = { exchanges: [], query: [], steps: [], since: exchange.span.startedAt };
      record = undefined;
    }
    request = nextRequest;
    turn.exchanges.push(exchange);
    if (turn.query.length === 0) turn.query = query;
    // A call that failed gave no answer that could be paired with the wrong request.
    if (!exchange.span.failed || turn.query.length === 0) turn.queryGap ??= exchange.input.gap;
    turn.answerGap ??= exchange.output.gap;
    if (exchanges.length === 1 && replayed.length === 0) turn.steps = produced;
    else (record ??= createStepRecorder(turn.steps))(replayed, produced);
  }
  return turn;
}

/** The agent's last turn, merged from all the levels that record it. */
export interface Conversation {
  query: Message[];
  steps: Part[];
  /** Spans that began before this belong to an earlier turn. */
  since: number;
  /** The turns that it was read from. */
  sources: Turn[];
  /** Why some of it is missing at every level. */
  gap?: ContentGap;
  /** The call for whose approval the turn's last output asks. */
  pending?: Part;
}

const worseGap = (a: ContentGap | undefined, b: ContentGap | undefined): ContentGap | undefined =>
  a && b ? GAPS.find((gap) => gap === a || gap === b) : (a ?? b);

const systemMessages = (messages: Message[]): Message[] => messages.filter(isSystem);

function findTurns(levels: Exchange[][]): Turn[] {
  const turns: Turn[] = [];
  for (const level of levels) {
    if (level.length === 0) continue;
    const since = turns[0]?.since ?? -Infinity;
    const current = level.filter(({ span }) => span.startedAt >= since);
    if (current.length === 0) continue;
    const turn = findLastTurn(current);
    // Google ADK records a model call twice, and hides the content of the inner copy.
    const outer = turns.at(-1);
    const hasOutput = outer && !outer.answerGap && outer.exchanges.at(-1)!.output.messages.length > 0;
    if (hasOutput && turn.answerGap === "redacted") turn.answerGap = undefined;
    turns.push(turn);
  }
  return turns;
}

/** Finds the system instructions at any level, leaving out those that the query already has. */
function findInstructions(query: Message[], turns: Turn[]): Content {
  const present = systemMessages(query).map(({ parts }) => joinText(parts));
  let gap: ContentGap | undefined;
  for (const turn of turns) {
    for (const { instructions } of turn.exchanges) {
      const { messages } = instructions;
      if (messages.length > 0) return { messages: messages.filter(({ parts }) => !present.includes(joinText(parts))) };
      gap ??= instructions.gap;
    }
  }
  if (present.length > 0) return { messages: [] };
  const messages = turns.map((turn) => systemMessages(turn.query)).find((found) => found.length > 0);
  return messages ? { messages } : { messages: [], gap };
}

/** An agent span often gives only the answer, while its model calls show the tool calls that led to it. */
function mergeSteps(withAnswer: Turn | undefined, withTools: Turn | undefined): Part[] {
  if (!withAnswer || !withTools || withAnswer === withTools) return (withAnswer ?? withTools)?.steps ?? [];
  return [
    ...withTools.steps.slice(0, withTools.steps.length - getClosingText(withTools.steps).length),
    ...getClosingText(withAnswer.steps),
  ];
}

/** An agent span often has only the new message, while its model calls show the turns before it. */
function addHistory(query: Message[], turns: Turn[]): Message[] {
  if (turns.length < 2 || query.filter(isUser).length !== 1) return query;
  const request = getUserText(query);
  const full = turns.find((turn) => turn.query.filter(isUser).length > 1 && getUserText(turn.query) === request);
  return full?.query ?? query;
}

/** One exchange that ends on the user's message and answers in one text is the commonest turn, and needs no merging. */
function readPlainExchange(levels: Exchange[][]): Conversation | undefined {
  const exchanges = levels[0];
  if (exchanges?.length !== 1 || levels.some((level, i) => i > 0 && level.length > 0)) return undefined;
  const { input, output, instructions } = exchanges[0]!;
  const answer = output.messages.length === 1 && !output.pending ? output.messages[0]! : undefined;
  if (input.messages.at(-1)?.role !== "user" || answer?.role !== "assistant" || !answer.parts.every(isText))
    return undefined;
  if (instructions.messages.length > 0 || instructions.gap || input.gap || output.gap) return undefined;
  const turn = { exchanges, query: input.messages, steps: answer.parts, since: -Infinity };
  return {
    query: turn.query,
    steps: turn.steps,
    since: -Infinity,
    pending: undefined,
    sources: [turn],
    gap: undefined,
  };
}

/** Takes the request, the tool calls and the answer, each from the first level that has it complete. */
export function mergeLevels(levels: Exchange[][]): Conversation {
  const plain = readPlainExchange(levels);
  if (plain) return plain;
  const turns = findTurns(levels);
  const withQuery = turns.find(({ query, queryGap }) => query.length > 0 && !queryGap);
  const withAnswer = turns.find(({ steps, answerGap }) => steps.at(-1)?.type === "text" && !answerGap);
  const withTools = turns.find(({ steps }) => steps.some(({ type }) => type === "tool_call"));
  const query = addHistory(withQuery?.query ?? [], turns);
  const instructions = findInstructions(query, turns);
  return {
    query: instructions.messages.length > 0 ? instructions.messages.concat(query) : query,
    steps: mergeSteps(withAnswer, withTools),
    since: (withQuery ?? turns[0])?.since ?? -Infinity,
    pending: turns.map(({ exchanges }) => exchanges.at(-1)?.output.pending).find(Boolean),
    sources: turns.filter((turn) => turn === withQuery || turn === withAnswer || turn === withTools),
    gap: turns.reduce(
      (gap, turn) =>
        worseGap(worseGap(gap, withQuery ? undefined : turn.queryGap), withAnswer ? undefined : turn.answerGap),
      instructions.gap,
    ),
  };
}
