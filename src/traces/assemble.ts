// Assembles one request's interaction from the spans of a trace. It finds the agent's spans (span-tree.ts), reads their
// messages (formats/), merges them into a turn (conversation.ts) and joins its tool calls.
import type { TurnRules } from "../config/agent.ts";
import type { InlineReason, Interaction, Message, Part, ToolDefinition } from "../model/interaction.ts";
import type { AgentTrace } from "./agent-spans.ts";
import { readContext } from "./context.ts";
import { type Conversation, mergeLevels } from "./conversation.ts";
import { readDimensions } from "./dimensions.ts";
import { findEnding, findPause } from "./ending.ts";
import { readError } from "./errors.ts";
import type { ContentGap } from "./formats/format.ts";
import { TOOL_DEFINITIONS } from "./formats/gen-ai.ts";
import { readToolDefinitions } from "./formats/index.ts";
import { withoutMedia } from "./formats/media.ts";
import { groupIntoMessages, joinText } from "./formats/messages.ts";
import { isPlaceholder } from "./formats/parts.ts";
import { findFirstId, findIds, omitsHistory } from "./ids.ts";
import type { RequestEnd } from "./main-thread.ts";
import { AGENT_ID, getAgentIdentity, getAgentName, isAgentSpan } from "./match.ts";
import { EXPECTED, findOwnedSpans, type OwnedSpans } from "./span-tree.ts";
import {
  cleanName,
  getText,
  MAX_ID_CHARS,
  MAX_INTERACTION_BYTES,
  MAX_SPANS_PER_TRACE,
  type Span,
  toText,
} from "./span.ts";
import { getClosingText, getUserText } from "./threads.ts";
import { measureUsage } from "./usage.ts";
import { joinToolCalls, type ToolActivity } from "./tool-calls.ts";

const ID = [AGENT_ID];
const VERSION = ["gen_ai.agent.version"];
export const RESPONSE_ID = ["gen_ai.response.id", "azure.ai.agentserver.response_id"];
/** JSON takes at most this many bytes for a character. */
const MAX_BYTES_PER_CHAR = 6;

const parseVersion = (id: string): string | undefined =>
  id.length <= MAX_ID_CHARS ? /.:([^:]+)$/.exec(id)?.[1] : undefined;

function findAgentName(agents: Span[]): string {
  for (const span of agents) {
    const name = getAgentName(getAgentIdentity(span));
    if (name) return name;
  }
  return "";
}

/** Counts the attribute text of the spans. Returns Infinity if content may be in events or already parsed. */
function countChars(spans: Span[]): number {
  let chars = 0;
  for (const { attributes, events } of spans) {
    if (events.length > 0) return Infinity;
    for (const value of attributes.values()) {
      if (typeof value === "object") return Infinity;
      if (typeof value === "string") chars += value.length;
    }
  }
  return chars;
}

/** Serialising is slow, so a turn is measured only if its spans are large enough that it could be past the limit. */
const isTooLarge = (content: unknown, spans: Span[]): boolean =>
  countChars(spans) * MAX_BYTES_PER_CHAR > MAX_INTERACTION_BYTES &&
  Buffer.byteLength(JSON.stringify(content)) > MAX_INTERACTION_BYTES;

/** A host or an orchestrator has no content or tools of its own, so it takes those of the agents inside it. */
function findOwnedOrWrappedSpans(agentSpans: Set<Span>, trace: Span[]): OwnedSpans {
  const owned = findOwnedSpans(agentSpans, trace);
  const idle = owned.tools.length === 0 && owned.levels.every((level) => level.length === 0);
  return idle ? findOwnedSpans(agentSpans, trace, true) : owned;
}

/** Of several definitions of one tool, the first that has parameters wins. */
function mergeToolDefinitions(all: ToolDefinition[][]): ToolDefinition[] {
  const lists = new Set<ToolDefinition[]>();
  for (const list of all) if (list.length > 0) lists.add(list);
  if (lists.size <= 1) return lists.values().next().value ?? [];
  const byName = new Map<string, ToolDefinition>();
  for (const tool of [...lists].flat()) if (!byName.get(tool.name)?.parameters) byName.set(tool.name, tool);
  return [...byName.values()];
}

function findDamage(gap: ContentGap | undefined, activity: ToolActivity): Interaction["damage"] {
  if (gap === "too_large" || gap === "truncated") return gap;
  return activity.truncated ? "truncated" : activity.malformed ? "malformed_tool_call" : undefined;
}

/**
 * Builds the interaction of one request, which has at least one agent span. If that span holds several requests, this
 * is the last, and `requestEnds` says where to cut the trace to read them all.
 */
export function assembleRequest(
  { trace: distinct, agents, promoted }: AgentTrace,
  rules: TurnRules,
): { interaction: Interaction; requestEnds?: RequestEnd[] } {
  const first = agents[0]!;
  const tooManySpans = distinct.length > MAX_SPANS_PER_TRACE;
  // How the request ended is still read, from its first and last agent spans.
  const trace = tooManySpans ? [...new Set([first, agents.at(-1)!])] : distinct;

  const turn = readTurn(new Set(agents), trace, rules);
  const { owned, conversation, activity, toolDefinitions, steps, gap } = turn;
  const { query, context } = withoutMedia(readContext(conversation, owned.retrievals, activity.calls));
  const [response, toolCalls] = [withoutMedia(groupIntoMessages(steps, "assistant")), withoutMedia(activity.calls)];
  const asides = new Set(conversation.asides);
  const answering = asides.size > 0 ? { ...owned, spans: owned.spans.filter((span) => !asides.has(span)) } : owned;
  const agentId = cleanName(findFirstId(agents, ID) ?? "") || undefined;
  const version = findFirstId(agents, VERSION)?.normalize() ?? parseVersion(agentId ?? getAgentIdentity(first).label);
  const { usage, cost } = measureUsage(owned, trace, rules.prices);
  const { conversationId, userIds } = findIds(owned.spans, trace.length > 1 ? trace : []);
  const tooLarge = tooManySpans || isTooLarge([query, response, toolDefinitions, ...(context ?? [])], distinct);
  const userText = getUserText(query);
  const expected = getText(first.attributes, EXPECTED);
  const sliced = { version, toolCalls, query, userText, context, toolDefinitions };
  const interaction: Interaction = {
    traceId: first.traceId,
    spanIds: agents.map(({ spanId }) => spanId),
    agentName: findAgentName(agents),
    agentId,
    version,
    conversationId,
    userIds,
    responseId:
      findFirstId(owned.outermost.toReversed(), RESPONSE_ID) ?? findFirstId(answering.spans.toReversed(), RESPONSE_ID),
    startedAt: first.startedAt,
    // A chat transcript has one time for its start and its end.
    latencyMs:
      agents.reduce((end, { endedAt }) => Math.max(end, endedAt), first.endedAt) - first.startedAt || undefined,
    usage,
    cost,
    dimensions: readDimensions(sliced, answering, trace, rules.dimensions),
    itemCount: agents.reduce((most, { itemCount }) => Math.max(most, itemCount), 1),
    query,
    response,
    userText,
    answer: withoutMedia(turn.answer),
    toolCalls,
    toolDefinitions,
    ...(context && { context }),
    ...(omitsHistory(owned, query) && { lacksHistory: true }),
    ...(expected && { expected }),
    failed: turn.failed,
    ...(turn.exception && { exception: turn.exception }),
    damage: tooLarge ? "too_large" : findDamage(gap, activity),
    withheld: gap === "too_large" || gap === "truncated" ? undefined : gap,
    obstacle: promoted ? "content_not_on_agent_span" : findInlineReason(turn, trace),
  };
  return { interaction, requestEnds: owned.outermost.length === 1 ? conversation.requestEnds : undefined };
}

interface AgentTurn {
  agentSpans: Set<Span>;
  owned: OwnedSpans;
  conversation: Conversation;
  activity: ToolActivity;
  toolDefinitions: ToolDefinition[];
  /** The activity's steps, and then the ending of a turn that has no closing text of its own. */
  steps: Part[];
  answer: string;
  gap?: ContentGap;
  failed: boolean;
  exception?: string;
}

/** The span has an attribute that is named like content, so the emitter does record it. */
const hasUnreadContent = ({ attributes }: Span): boolean =>
  [...attributes].some(
    ([key, value]) =>
      /(inputs?|outputs?|prompt|completion|messages?)(\.value)?$/i.test(key) && /\w\s+\w/.test(toText(value)),
  );

const MAX_HANDOFFS = 10;

function readTurn(agentSpans: Set<Span>, trace: Span[], rules: TurnRules, handoffs = 0): AgentTurn {
  const owned = findOwnedOrWrappedSpans(agentSpans, trace);
  const conversation = mergeLevels(owned);
  let toolDefinitions = mergeToolDefinitions(owned.spans.map(readToolDefinitions));
  if (toolDefinitions.length === 0) toolDefinitions = mergeToolDefinitions(owned.tools.map(readToolDefinitions));
  let activity = joinToolCalls(conversation, owned.tools, toolDefinitions, rules.harmlessErrors);
  let { gap } = conversation;
  const ownAnswer = joinText(getClosingText(activity.steps));
  let ending = ownAnswer || gap ? undefined : findEnding({ owned, conversation, activity }, trace, rules);
  if (!ownAnswer && !gap && !ending)
    [activity, ending] = findPause({ owned, conversation }, toolDefinitions, rules.harmlessErrors) ?? [
      activity,
      undefined,
    ];
  let { steps } = activity;
  // If the turn ended well, only its last attempt counts: the user never saw an error that a retry recovered from.
  const last = owned.outermost.slice(-1);
  const decidingSpans = ownAnswer
    ? last
    : owned.spans.filter((span) => isAgentSpan(span) && (!ending || span.startedAt >= (last[0]?.startedAt ?? 0)));
  const errors = decidingSpans.map((span) => readError(span, rules.harmlessErrors));
  const [failed, exception] = [errors.some((one) => one.failure), errors.find((one) => one.exception)?.exception];

  if (Array.isArray(ending)) steps = steps.filter((step) => !ending.includes(step)).concat(ending);
  else if (ending && handoffs < MAX_HANDOFFS) {
    // The user's answer came from the receiver. If that crashed or gave none, the router has none either.
    const receiver = readTurn(new Set([ending]), trace, rules, handoffs + 1);
    if (!receiver.failed) {
      steps = steps.concat(receiver.steps);
      toolDefinitions = mergeToolDefinitions([toolDefinitions, receiver.toolDefinitions]);
      if (!receiver.answer) gap = receiver.gap ?? (receiver.conversation.sources.length > 0 ? undefined : "redacted");
    }
  }
  const answer = ownAnswer || joinText(getClosingText(steps));
  if (isPlaceholder(answer)) gap ??= "redacted";
  // With no error anywhere, a missing output is the emitter's omission and not the agent's.
  const isUnrecorded = !answer && !ending && conversation.lacksOutput && conversation.query.length > 0;
  if (isUnrecorded && !owned.spans.some((span) => span.failed || span.attributes.has("error.type")))
    gap ??= "no_output";
  if (conversation.sources.length === 0 && owned.spans.some(hasUnreadContent)) gap ??= "unknown_form";
  return { agentSpans, owned, conversation, activity, toolDefinitions, steps, answer, gap, failed, exception };
}

const isFromEarlierTurn = ({ role }: Message): boolean => role === "assistant" || role === "tool";

/**
 * Returns why Foundry could not judge this turn from its trace id alone. Foundry reads every `invoke_agent` span of a
 * trace and nothing else, accepts only the `parts` form, and treats assistant and tool messages in the input as
 * response.
 */
function findInlineReason(turn: AgentTurn, trace: Span[]): InlineReason | undefined {
  const { agentSpans, owned, conversation, activity, toolDefinitions, steps } = turn;
  const [outer, inner] = owned.levels;
  const exchanges = (inner.length > 0 ? outer.concat(inner) : outer).filter(({ span }) => agentSpans.has(span));
  const definedElsewhere =
    activity.calls.length > 0 &&
    toolDefinitions.length > 0 &&
    !exchanges.some(({ span }) => span.attributes.has(TOOL_DEFINITIONS));
  if (
    exchanges.length < agentSpans.size ||
    exchanges.some(({ input, output, nonStandard }) => nonStandard || input.gap || output.gap) ||
    conversation.sources.some((source) => source.exchanges.some(({ span }) => !agentSpans.has(span))) ||
    steps !== activity.steps ||
    activity.addedFromSpans ||
    definedElsewhere
  ) {
    return "content_not_on_agent_span";
  }
  if (exchanges.some(({ input, output }) => input.partsForm === false || output.partsForm === false)) {
    return "not_parts_form";
  }
  const isFragment = exchanges.some(
    ({ input, output }) =>
      !input.messages.some(({ role }) => role === "user") ||
      output.messages.some(({ role }) => role === "user") ||
      output.messages.at(-1)?.parts.at(-1)?.type !== "text",
  );
  if (conversation.query.some(isFromEarlierTurn) || conversation.since > -Infinity) return "earlier_turns";
  if (isFragment) return exchanges.length > 1 ? "earlier_turns" : "content_not_on_agent_span";
  return trace.some((span) => !agentSpans.has(span) && isAgentSpan(span)) ? "other_agents" : undefined;
}
