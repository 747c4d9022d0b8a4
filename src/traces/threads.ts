// Splits one level's exchanges into threads. Exchanges overlap, because each model call replays the ones before it.
import type { Message, Part } from "../model/interaction.ts";
import { SECOND } from "../util/time.ts";
import type { ContentGap } from "./formats/format.ts";
import type { Exchange } from "./formats/index.ts";
import { isText, joinText } from "./formats/messages.ts";
import { endsInCode, readToolOutputs, UNNAMED_TOOL } from "./formats/scratchpad.ts";
import { getText, type Span } from "./span.ts";

/** The exchanges that deal with one request, be it the user's or the app's own, and what the agent did about it. */
export interface Thread {
  exchanges: Exchange[];
  /** The messages up to the request, plus any later system message. It is empty if there is no user message. */
  query: Message[];
  /** The agent's text, tool calls and tool results, in order. */
  steps: Part[];
  /** When it began, or -Infinity if no other thread precedes it. */
  since: number;
  queryGap?: ContentGap;
  answerGap?: ContentGap;
}

export const isUser = ({ role }: Message): boolean => role === "user";
export const isSystem = ({ role }: Message): boolean => role === "system";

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

/** A program goes on within this time of a model's reply. A person takes longer. */
export const PROGRAM_DELAY_MS = 2 * SECOND;

/** Returns the tool whose output `next` sends as a user's message: one ran straight after the reply, or that asked for one. */
function findToolBetween({ span, input, output }: Exchange, next: Exchange, tools: Span[]): string | undefined {
  const [reply, request] = next.input.messages.slice(-2);
  if (request?.role !== "user" || !reply || next.input.messages.length < input.messages.length + 2) return undefined;
  const last = output.messages.at(-1)?.parts ?? [];
  const [said, isCall] = [joinText(last), last.at(-1)?.type === "tool_call"];
  if (isCall ? reply.parts.every(isText) : !said || joinText(reply.parts) !== said) return undefined;
  const until = span.endedAt + PROGRAM_DELAY_MS;
  const tool = tools.find(
    ({ startedAt }) => startedAt >= span.endedAt && startedAt <= Math.min(until, next.span.startedAt),
  );
  if (tool) return getText(tool.attributes, "gen_ai.tool.name") ?? UNNAMED_TOOL;
  return (isCall || endsInCode(said)) && next.span.startedAt < until ? UNNAMED_TOOL : undefined;
}

export function splitIntoThreads(exchanges: Exchange[], tools: Span[]): Thread[] {
  let thread: Thread = { exchanges: [], query: [], steps: [], since: -Infinity };
  const threads = [thread];
  const toolByOutput = new Map<string, string>();
  let record: ReturnType<typeof createStepRecorder> | undefined;
  let request = "";
  for (let exchange of exchanges.length > 1 ? exchanges.toSorted(chronologically) : exchanges) {
    const previous = thread.exchanges.at(-1);
    const tool = previous && findToolBetween(previous, exchange, tools);
    if (tool) toolByOutput.set(joinText(exchange.input.messages.at(-1)!.parts.slice(0, 1)), tool);
    if (toolByOutput.size > 0) {
      const messages = readToolOutputs(exchange.input.messages, (text) => toolByOutput.get(text));
      exchange = { ...exchange, input: { ...exchange.input, messages } };
    }
    const { query, replayed, produced } = splitExchange(exchange);
    const nextRequest = query.length > 0 && exchanges.length > 1 ? requestKey(query) : request;
    const startsOver = query.length > 0 && replayed.length === 0 && produced.length > 0;
    if (request && (nextRequest !== request || (startsOver && thread.steps.at(-1)?.type === "text"))) {
      thread = { exchanges: [], query: [], steps: [], since: exchange.span.startedAt };
      threads.push(thread);
      record = undefined;
    }
    request = nextRequest;
    thread.exchanges.push(exchange);
    if (thread.query.length === 0) thread.query = query;
    // A call that failed gave no answer that could be paired with the wrong request.
    if (!exchange.span.failed || thread.query.length === 0) thread.queryGap ??= exchange.input.gap;
    thread.answerGap ??= exchange.output.gap;
    if (exchanges.length === 1 && replayed.length === 0) thread.steps = produced;
    else (record ??= createStepRecorder(thread.steps))(replayed, produced);
  }
  return threads;
}
