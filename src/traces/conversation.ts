// Rebuilds an agent's last turn from its exchanges, which are recorded at several levels: agent spans repeat or
// summarise their model calls.
import type { Message, Part } from "../model/interaction.ts";
import { type Content, type ContentGap, GAPS } from "./formats/format.ts";
import { type Exchange, NO_CONTENT } from "./formats/index.ts";
import { isText, joinText } from "./formats/messages.ts";
import { chooseThread, findRequestEnds, joinRewrites, type RequestEnd } from "./main-thread.ts";
import { isAgentSpan } from "./match.ts";
import type { OwnedSpans } from "./span-tree.ts";
import { type Span, toText } from "./span.ts";
import { getClosingText, getUserText, isSystem, isUser, splitIntoThreads, type Thread } from "./threads.ts";

/** The agent's last turn, merged from all the levels that record it. */
export interface Conversation {
  query: Message[];
  steps: Part[];
  /** Spans that began before this belong to an earlier turn. */
  since: number;
  /** The threads that it was read from. */
  sources: Thread[];
  /** Why some of it is missing at every level. */
  gap?: ContentGap;
  /** The call for whose approval the turn's last output asks. */
  pending?: Part;
  /** The model said that it was done, even if its output ends on a call. */
  isFinished?: boolean;
  /** No level records how the turn's last call ended. */
  lacksOutput?: boolean;
  /** The instructions and messages of the model call that answered, if they are recorded. */
  prompt?: Message[];
  /** The model calls that the app made for itself after the answer. */
  asides?: Span[];
  /** Set if the agent's span holds earlier requests too. */
  requestEnds?: RequestEnd[];
}

const worseGap = (a: ContentGap | undefined, b: ContentGap | undefined): ContentGap | undefined =>
  a && b ? GAPS.find((gap) => gap === a || gap === b) : (a ?? b);

const FINISH_REASONS = "gen_ai.response.finish_reasons";

const isModelCall = ({ span }: Exchange): boolean => !isAgentSpan(span);
const systemMessages = (messages: Message[]): Message[] => messages.filter(isSystem);

/** A function's argument is the request only if a model was given it, and a model's answer is surer than a return value. */
function withoutGuesses(exchange: Exchange, calls: Exchange[]): Exchange[] {
  const { input, output } = exchange;
  if (calls.length === 0 || !(input.isGuess || output.isGuess)) return [exchange];
  const request = getUserText(input.messages);
  const asked = calls.map((call) => getUserText(call.input.messages)).filter(Boolean);
  const isAsked = !input.isGuess || asked.length === 0 || asked.some((text) => text.includes(request));
  if (!isAsked && output.messages.length === 0) return [];
  const sure = output.isGuess ? { output: NO_CONTENT, hasOutput: false } : {};
  return [{ ...exchange, input: isAsked ? input : NO_CONTENT, ...sure }];
}

/** Finds the user's thread at each level, from the outermost down. */
function findTurns({ levels, tools, retrievals }: OwnedSpans) {
  const found = { turns: [] as Thread[], asides: [] as Span[], requestEnds: [] as RequestEnd[] };
  const { turns } = found;
  const lookups = tools.concat(retrievals);
  for (const level of levels) {
    const since = turns[0]?.since ?? -Infinity;
    const current = level
      .filter(({ span }) => span.startedAt >= since)
      .flatMap((one) => withoutGuesses(one, levels[2]));
    if (current.length === 0) continue;
    const threads = joinRewrites(splitIntoThreads(current, tools), turns[0], lookups);
    const outer = turns.at(-1);
    const turn = chooseThread(threads, turns[0], lookups);
    const later = threads.slice(threads.indexOf(turn) + 1);
    found.asides.push(...later.flatMap(({ exchanges }) => exchanges.map(({ span }) => span)));
    if (found.requestEnds.length === 0) found.requestEnds = findRequestEnds(threads, turns[0], lookups);
    // LangChain's Azure tracer overwrites the agent's input with that of each model call, so the last one stays.
    const asked = getUserText(outer?.query ?? []);
    if (outer && later.some(({ query }) => getUserText(query) === asked) && !getUserText(turn.query).includes(asked))
      outer.query = [];
    // Google ADK records a model call twice, and hides the content of the inner copy.
    const hasOutput = outer && !outer.answerGap && outer.exchanges.at(-1)!.output.messages.length > 0;
    if (hasOutput && turn.answerGap === "redacted") turn.answerGap = undefined;
    turns.push(turn);
  }
  return found;
}

/** Finds the system instructions at any level, leaving out those that the query already has. */
function findInstructions(query: Message[], turns: Thread[]): Content {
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
function mergeSteps(withAnswer: Thread | undefined, withTools: Thread | undefined): Part[] {
  if (!withAnswer || !withTools || withAnswer === withTools) return (withAnswer ?? withTools)?.steps ?? [];
  return [
    ...withTools.steps.slice(0, withTools.steps.length - getClosingText(withTools.steps).length),
    ...getClosingText(withAnswer.steps),
  ];
}

/** An agent span often has only the new message, while its model calls show the turns before it. */
function addHistory(query: Message[], turns: Thread[]): Message[] {
  if (turns.length < 2 || query.filter(isUser).length !== 1) return query;
  const request = getUserText(query);
  const full = turns.find(
    (turn) =>
      turn.query.filter(isUser).length > 1 &&
      turn.query.some(({ role }) => role === "assistant") &&
      getUserText(turn.query).includes(request),
  )?.query;
  if (!full || getUserText(full) === request) return full ?? query;
  // The app has added to the request, and to the instructions too if they differ. That is context, and no history.
  const history = full.slice(0, full.findLastIndex(isUser)).filter((message) => !isSystem(message));
  return query.toSpliced(query.findIndex(isUser), 0, ...history);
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
export function mergeLevels(owned: OwnedSpans): Conversation {
  const plain = readPlainExchange(owned.levels);
  if (plain) return plain;
  const { turns, asides, requestEnds } = findTurns(owned);
  const lastExchanges = turns.map(({ exchanges }) => exchanges.at(-1)!);
  const calls = turns.find(
    ({ exchanges, query, queryGap }) => isModelCall(exchanges[0]!) && query.length > 0 && !queryGap,
  );
  const withQuery = turns.find(({ query, queryGap }) => query.length > 0 && !queryGap);
  const withAnswer = turns.find(({ steps, answerGap }) => steps.at(-1)?.type === "text" && !answerGap);
  const withTools = turns.find(({ steps }) => steps.some(({ type }) => type === "tool_call"));
  const query = addHistory(withQuery?.query ?? [], turns);
  const instructions = findInstructions(query, turns);
  return {
    query: instructions.messages.length > 0 ? instructions.messages.concat(query) : query,
    steps: mergeSteps(withAnswer, withTools),
    since: (withQuery ?? turns[0])?.since ?? -Infinity,
    pending: lastExchanges.map(({ output }) => output.pending).find(Boolean),
    isFinished: lastExchanges.some(
      ({ output, span }) =>
        output.isFinished || /^\W*(stop|end_turn)\W*$/.test(toText(span.attributes.get(FINISH_REASONS))),
    ),
    // Pydantic AI lists a whole run as its agent's input.
    lacksOutput: turns.every(
      ({ steps }, i) => !lastExchanges[i]!.hasOutput && (isModelCall(lastExchanges[i]!) || !steps[0]),
    ),
    prompt: calls && [...calls.exchanges[0]!.instructions.messages, ...calls.query],
    asides,
    requestEnds,
    sources: turns.filter((turn) => turn === withQuery || turn === withAnswer || turn === withTools),
    gap: turns.reduce(
      (gap, turn) =>
        worseGap(worseGap(gap, withQuery ? undefined : turn.queryGap), withAnswer ? undefined : turn.answerGap),
      instructions.gap,
    ),
  };
}
