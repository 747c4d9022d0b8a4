// Splits an agent's work in one trace into requests. A trace usually holds one, but a long connection, a batch or a
// trace id that is passed on by mistake puts several in it.
import type { AgentMatch, TurnRules } from "../config/agent.ts";
import { type Interaction, makeRequestKey } from "../model/interaction.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { MINUTE, SECOND } from "../util/time.ts";
import { type AgentTrace, findAgentSpans } from "./agent-spans.ts";
import { assembleRequest } from "./assemble.ts";
import { assembleTurns } from "./earlier-turns.ts";
import { STOP_NOTE } from "./ending.ts";
import { findEnclosingConversations, findIds, hasId, joinUserIds, listOtherIds } from "./ids.ts";
import { dedupeSpans, walkDown } from "./span-tree.ts";
import { findLastIngestion, getIngestionTime, type Span } from "./span.ts";

export interface AgentRequest {
  interaction: Interaction;
  /** When its first agent span was ingested or, if it has none, its last model call. */
  ingestedAt: number;
  /** It is only model calls or an unnamed chain, whose parent is not in the trace: that is still open, or is never exported. */
  isOrphan?: boolean;
}

/** One outermost span of the agent, with all that is under it and what follows it, such as a hand-off's receiver. */
interface Invocation extends AgentTrace {
  head: Span;
  interaction: Interaction;
}

/** An export may lack durations, and then does not say when a span ended. */
const endedBefore = ({ startedAt, endedAt }: Span, next: Span): boolean =>
  startedAt < endedAt && endedAt < next.startedAt;

function findInvocations({ trace, agents, promoted }: AgentTrace, rules: TurnRules): Invocation[] {
  const own = new Set(agents);
  const heads = new Map<Span, Span | undefined>();
  // An app that never leaves a span's context makes each request the child of one that has already ended.
  const isHead = (span: Span, above?: Span): boolean => own.has(span) && (!above || endedBefore(above, span));
  walkDown<Span | undefined>(trace, (span, above) => heads.set(span, isHead(span, above) ? span : above).get(span));
  let latest: Span | undefined;
  const groups = groupBy(trace, (span) => (heads.get(span) === span ? (latest = span) : (heads.get(span) ?? latest)));
  groups.delete(undefined);
  // A lone invocation is read with the whole trace, so assembling it here would be wasted.
  if (groups.size < 2) return [];
  return [...groups].map(([head, spans]) => {
    const part = { trace: spans, agents: spans.filter((span) => own.has(span)), promoted };
    return { ...part, head: head!, interaction: assembleRequest(part, rules).interaction };
  });
}

/** A program retries soon, and later it is the user who asks again. Under one parent span it may wait out a rate limit. */
const isSoonAfter = (last: Span, next: Span): boolean =>
  next.startedAt - last.endedAt <= (next.parentId && next.parentId === last.parentId ? 2 * MINUTE : 30 * SECOND);

/** Whether `next` is a retry, a second record or the rest of the request of `last`, such as after a tool approval. */
function continues(
  { head, trace, interaction: last }: Invocation,
  { head: nextHead, interaction: next }: Invocation,
): boolean {
  // A service's clock may put its span after the end of its client's.
  const isInside = trace.some(({ spanId }) => spanId === nextHead.parentId);
  if (isInside && next.answer && next.answer === last.answer) return true;
  if (last.conversationId && next.conversationId && last.conversationId !== next.conversationId) return false;
  // Two records of one request agree on how it ended.
  if (nextHead.startedAt < head.endedAt) return last.failed === next.failed;
  // Nothing shows that an unread request which failed was retried, and a crash must not be hidden.
  if (!last.userText && next.userText) return !last.failed && !last.answer;
  if (last.failed || (!last.userText && last.response.length === 0)) return isSoonAfter(head, nextHead);
  // A run that has not answered may wait for a person for any length of time.
  if (!last.answer || last.answer.startsWith(STOP_NOTE)) return true;
  if (!next.userText) return !(next.failed || next.damage || next.withheld);
  const getFirstStep = ({ response }: Interaction): string => JSON.stringify(response[0]?.parts[0]);
  return next.response.length > last.response.length && getFirstStep(next) === getFirstStep(last);
}

function groupByRequest(invocations: Invocation[]): Invocation[][] {
  const requests: Invocation[][] = [];
  const byText = new Map<string, Invocation[]>();
  for (const invocation of invocations) {
    const { userText, query } = invocation.interaction;
    const text = `${query.filter(({ role }) => role === "user").length} ${userText}`;
    const latest = requests.at(-1);
    const isComparable = userText && latest?.some(({ interaction }) => interaction.userText);
    let request = isComparable ? byText.get(text) : latest;
    if (request && continues(request.at(-1)!, invocation)) request.push(invocation);
    else requests.push((request = [invocation]));
    byText.set(text, request);
  }
  return requests;
}

const byIngestion = (a: Span, b: Span): number =>
  getIngestionTime(a) - getIngestionTime(b) || a.startedAt - b.startedAt || compareText(a.spanId, b.spanId);

const findFirstIngested = (spans: Span[]): Span => spans.reduce((a, b) => (byIngestion(b, a) < 0 ? b : a));

function readRequests(found: AgentTrace, whole: AgentTrace, rules: TurnRules): AgentRequest[] {
  const { agents } = found;
  const ingestedAt = agents[0]!.standsFor ? findLastIngestion(agents) : getIngestionTime(findFirstIngested(agents));
  const { standsFor, parentId } = agents.at(-1)!;
  const isOrphan =
    (standsFor === "orphans" || whole.areChains) && parentId && !whole.trace.some(({ spanId }) => spanId === parentId);
  return assembleTurns(found, rules).map((turn) => ({ ingestedAt, ...turn, ...(isOrphan && { isOrphan }) }));
}

function joinInvocations(invocations: Invocation[]): AgentTrace {
  const join = (key: "trace" | "agents"): Span[] => dedupeSpans(invocations.flatMap((one) => one[key]));
  const [first] = invocations as [Invocation];
  return invocations.length > 1 ? { ...first, trace: join("trace"), agents: join("agents") } : first;
}

/** Keys go by the order of ingestion, so that a span which arrives later cannot change them. */
function splitIntoRequests(found: AgentTrace, rules: TurnRules): AgentRequest[] {
  const requests = found.agents.length > 1 ? groupByRequest(findInvocations(found, rules)) : [];
  if (requests.length < 2) return readRequests(found, found, rules);
  // No request holds the spans around them all, such as a connection's, where an app may have set the ids.
  const shared = findIds([], found.trace.slice(0, found.trace.indexOf(found.agents[0]!)));
  const withIds = (interaction: Interaction): Interaction => ({
    ...interaction,
    conversationId: interaction.conversationId ?? shared.conversationId,
    userIds: joinUserIds([interaction, shared]),
  });
  return requests
    .map((invocations) => ({ invocations, first: findFirstIngested(invocations.flatMap(({ agents }) => agents)) }))
    .sort((a, b) => byIngestion(a.first, b.first))
    .flatMap(({ invocations, first }, place) =>
      readRequests(joinInvocations(invocations), found, rules).map(({ interaction, ...request }) => ({
        ...request,
        interaction: {
          ...(place > 0 && { key: makeRequestKey(first.traceId, first.spanId) }),
          ...withIds(interaction),
          obstacle: "shared_trace",
        },
      })),
    );
}

/**
 * An orphan that stops at a tool call has not returned, so it is no pause, and the orphans beside it that hold no
 * request are its other steps. It may be still running, but to wait for it would hide the ones that died.
 */
function joinUnfinished(requests: AgentRequest[]): AgentRequest[] {
  const waits = ({ isOrphan, interaction: { toolCalls, answer } }: AgentRequest): boolean =>
    !!isOrphan && toolCalls.length > 0 && (!answer || answer.startsWith(STOP_NOTE));
  if (!requests.some(waits)) return requests;
  return requests.flatMap((one) => {
    if (waits(one)) return { ...one, interaction: { ...one.interaction, answer: "" } };
    return one.isOrphan && !one.interaction.userText && !one.interaction.failed ? [] : one;
  });
}

/** A trace with more conversations than this serves many users, and they say nothing of one request. */
const MAX_CONVERSATIONS = 5;

function listAllConversations(bySpan: Map<string, string[]>, own: string | undefined): string[] | undefined {
  const ids = listOtherIds([...bySpan.values()].flat(), own);
  return ids && ids.length <= MAX_CONVERSATIONS ? ids : undefined;
}

/** Builds an interaction for each of the agent's requests from the spans of one trace, which may be unordered, repeated or incomplete. */
export function assembleRequests(spans: Span[], match: AgentMatch, rules: TurnRules = {}): AgentRequest[] {
  const found = findAgentSpans(spans, match);
  if (found.agents.length === 0) return [];
  const requests = joinUnfinished(splitIntoRequests(found, rules));
  if (!found.trace.some(hasId)) return requests;
  const enclosing = findEnclosingConversations(found.trace);
  for (const { interaction } of requests) {
    const others = listOtherIds(
      interaction.spanIds.flatMap((id) => enclosing.get(id) ?? []),
      interaction.conversationId,
    );
    // The spans between an agent and its caller may be missing. A lone request belongs to its trace's conversations.
    const ids =
      others ?? (requests.length === 1 ? listAllConversations(enclosing, interaction.conversationId) : undefined);
    if (ids) interaction.otherConversationIds = ids;
  }
  return requests;
}
