// Joins the turns of a conversation into one subject. A turn's query may repeat the whole history, a part of it or none,
// so each turn is taken from its own trace, and the history adds only what no trace gave.
import type { Dimensions } from "../model/dimensions.ts";
import type { Interaction, Message } from "../model/interaction.ts";
import { sumBy } from "../util/collections.ts";
import { joinText } from "./formats/messages.ts";
import { joinUserIds, listOtherIds } from "./ids.ts";
import { MAX_INTERACTION_BYTES } from "./span.ts";

/** A user's message and all that follows it until the next. Only the first of a list may have no user's message. */
interface Segment {
  request: string | undefined;
  messages: Message[];
}

const getText = ({ parts }: Message): string => joinText(parts).trim();
const isSaidByAgent = (message: Message): boolean => message.role === "assistant" && getText(message) !== "";
const getAnswer = ({ messages }: Segment): string =>
  getText(messages.findLast(isSaidByAgent) ?? { role: "assistant", parts: [] });

function splitAtRequests(messages: Message[]): Segment[] {
  const segments: Segment[] = [];
  for (const message of messages) {
    if (message.role === "user") segments.push({ request: getText(message), messages: [message] });
    else if (segments.length > 0) segments.at(-1)!.messages.push(message);
    else segments.push({ request: undefined, messages: [message] });
  }
  return segments;
}

/** An app may add retrieved text to the request that it sends, and keep only the user's words in the history. */
function isSameTurn(known: Segment, repeated: Segment): boolean {
  if (known.request === repeated.request) return true;
  return !!repeated.request && !!known.request?.includes(repeated.request) && getAnswer(known) === getAnswer(repeated);
}

/** Adds what the history shows after a turn's answer, such as the words of a person who took over. */
function addLaterMessages(known: Segment, repeated: Segment): void {
  const answer = getAnswer(known);
  const end = repeated.messages.findLastIndex((message) => isSaidByAgent(message) && getText(message) === answer);
  if (end >= 0) known.messages.push(...repeated.messages.slice(end + 1));
}

/** Adds the turns of `history` that the transcript lacks, each before the next one that both have. */
function mergeHistory(transcript: Segment[], history: Segment[]): void {
  let next = 0;
  let missing: Segment[] = [];
  for (const repeated of history) {
    if (repeated.request === undefined && transcript.length > 0) {
      // A history that was cut to a length may begin in the middle of a turn.
      const said = new Set(transcript.flatMap(({ messages }) => messages.filter(isSaidByAgent).map(getText)));
      const messages = repeated.messages.filter((message) => isSaidByAgent(message) && !said.has(getText(message)));
      if (messages.length > 0) missing.push({ request: undefined, messages });
      continue;
    }
    const at = transcript.findIndex((known, index) => index >= next && isSameTurn(known, repeated));
    if (at < 0) {
      missing.push(repeated);
      continue;
    }
    if (at === transcript.length - 1) addLaterMessages(transcript[at]!, repeated);
    transcript.splice(at, 0, ...missing);
    [next, missing] = [at + missing.length + 1, []];
  }
  transcript.push(...missing);
}

/** After a tool approval, a new trace repeats the request and the call, and goes on from there. */
function continues(last: Segment | undefined, turn: Segment): boolean {
  const getFirstCall = ({ messages }: Segment) => messages[1]?.parts.find(({ type }) => type === "tool_call");
  const call = getFirstCall(turn);
  if (!last || last.request !== turn.request || call?.type !== "tool_call" || !call.id) return false;
  return turn.messages.length > last.messages.length && JSON.stringify(getFirstCall(last)) === JSON.stringify(call);
}

/** When the agent speaks again unasked, its input ends on its last answer, which is then read as the start of this one. */
function isNudge(last: Segment, turn: Segment, response: Message[]): boolean {
  const [answer, said] = [getAnswer(last), getAnswer(turn)];
  return last.request === turn.request && response.length === 1 && answer !== "" && said.startsWith(`${answer}\n`);
}

function buildTranscript(turns: Interaction[]): Message[] {
  const instructions = new Map<string, Message>();
  const transcript: Segment[] = [];
  for (const { query, response } of turns) {
    for (const message of query) if (message.role === "system") instructions.set(getText(message), message);
    const asked = query.filter(({ role }) => role !== "system");
    const history = splitAtRequests(asked);
    const turn = history.pop() ?? { request: undefined, messages: [] };
    turn.messages.push(...response);
    // With no reply among them, the messages are this turn's own, even if the user has said the same before.
    if (asked.every(({ role }) => role === "user")) transcript.push(...history);
    else mergeHistory(transcript, history);
    const last = transcript.at(-1);
    if (last && isNudge(last, turn, response)) last.messages.splice(-1, 1, ...response);
    else transcript.splice(continues(last, turn) ? -1 : Infinity, 1, turn);
  }
  return [...instructions.values(), ...transcript.flatMap(({ messages }) => messages)];
}

/** A conversation has the tools of all its turns, and of any other dimension the latest value. */
function mergeDimensions(turns: Interaction[]): Dimensions {
  const tool = [...new Set(turns.flatMap(({ dimensions }) => dimensions?.tool ?? []))].sort();
  return {
    ...Object.fromEntries(turns.flatMap(({ dimensions = {} }) => Object.entries(dimensions))),
    ...(tool.length > 0 && { tool }),
  };
}

function addUpUsage(turns: Interaction[]): Pick<Interaction, "usage" | "cost"> {
  const measured = turns.flatMap(({ usage, cost }) => (usage ? { ...usage, cost } : []));
  if (measured.length === 0) return {};
  return {
    usage: {
      inputTokens: sumBy(measured, ({ inputTokens }) => inputTokens),
      outputTokens: sumBy(measured, ({ outputTokens }) => outputTokens),
    },
    cost: measured.some(({ cost }) => cost === undefined) ? undefined : sumBy(measured, ({ cost = 0 }) => cost),
  };
}

/** The conversation takes the key of the first turn given, so pass them in the order of their ingestion. */
export function joinTurns(given: Interaction[], conversationId: string | undefined): Interaction {
  const turns = given.toSorted((a, b) => a.startedAt - b.startedAt);
  // In a span with several turns, only the last has the trace id as its key.
  const head = given.find((turn) => turn.traceId === given[0]!.traceId && !turn.key) ?? given[0]!;
  const [{ traceId, key }, first, last] = [head, turns[0]!, turns.at(-1)!];
  const messages = buildTranscript(turns);
  const toolDefinitions = [
    ...new Map(turns.flatMap((turn) => turn.toolDefinitions).map((tool) => [tool.name, tool])).values(),
  ];
  const context = [...new Set(turns.flatMap((turn) => turn.context ?? []))];
  const tooLarge = Buffer.byteLength(JSON.stringify([messages, toolDefinitions, ...context])) > MAX_INTERACTION_BYTES;
  return {
    traceId,
    ...(key && { key }),
    traceIds: [...new Set(turns.map((turn) => turn.traceId))],
    turns,
    spanIds: turns.flatMap(({ spanIds }) => spanIds),
    agentName: last.agentName,
    agentId: last.agentId,
    version: turns.findLast(({ version }) => version !== undefined)?.version,
    conversationId,
    otherConversationIds: listOtherIds(
      turns.flatMap((turn) => [turn.conversationId, ...(turn.otherConversationIds ?? [])]),
      conversationId,
    ),
    userIds: joinUserIds(turns),
    startedAt: first.startedAt,
    latencyMs: sumBy(turns, ({ latencyMs = 0 }) => latencyMs) || undefined,
    ...addUpUsage(turns),
    dimensions: mergeDimensions(turns),
    itemCount: turns.reduce((most, { itemCount }) => Math.max(most, itemCount), 1),
    query: messages.slice(0, messages.length - last.response.length),
    response: last.response,
    userText: messages.flatMap((message) => (message.role === "user" && getText(message)) || []).join("\n"),
    answer: last.answer,
    toolCalls: turns.flatMap(({ toolCalls }) => toolCalls),
    toolDefinitions,
    ...(context.length > 0 && { context }),
    ...(last.expected && { expected: last.expected }),
    failed: turns.some(({ failed }) => failed),
    damage: tooLarge ? "too_large" : turns.find(({ damage }) => damage)?.damage,
    withheld: turns.find(({ withheld }) => withheld)?.withheld,
  };
}
