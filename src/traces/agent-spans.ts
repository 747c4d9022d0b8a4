// Finds an agent's spans in a trace. Spans of other conventions are rewritten in the GenAI convention, and a trace with
// no `invoke_agent` span is given one, so that the rest of the assembler knows only that convention.
import type { AgentMatch } from "../config/agent.ts";
import { groupBy } from "../util/collections.ts";
import type { Translation } from "./formats/convention.ts";
import { isLoneStep } from "./formats/model-calls.ts";
import {
  AGENT_NAME,
  findConvention,
  getService,
  identifyAgent,
  identityMatches,
  INVOKE_AGENT,
  matchesAgent,
  OPERATION,
  RANK,
} from "./match.ts";
import { dedupeSpans, walkDown } from "./span-tree.ts";
import { findLastIngestion, getIngestionTime, type Span, toText } from "./span.ts";

const STANDARD_ATTRIBUTES: Record<keyof Translation, string> = {
  operation: OPERATION,
  instructions: "gen_ai.system_instructions",
  input: "gen_ai.input.messages",
  output: "gen_ai.output.messages",
  toolDefinitions: "gen_ai.tool.definitions",
  toolName: "gen_ai.tool.name",
  toolCallId: "gen_ai.tool.call.id",
  toolArguments: "gen_ai.tool.call.arguments",
  toolResult: "gen_ai.tool.call.result",
  conversationId: "gen_ai.conversation.id",
  model: "gen_ai.request.model",
  inputTokens: "gen_ai.usage.input_tokens",
  cachedTokens: "gen_ai.usage.cache_read.input_tokens",
  outputTokens: "gen_ai.usage.output_tokens",
  errorType: "error.type",
};

/** A span's own attributes win, because some emitters write two conventions. */
function addAttributes(span: Span, translation: Translation = {}): Map<string, unknown> {
  const attributes = new Map(span.attributes);
  for (const [field, value] of Object.entries(translation)) {
    const key = STANDARD_ATTRIBUTES[field as keyof Translation];
    if (value !== undefined && !attributes.has(key)) attributes.set(key, value);
  }
  return attributes;
}

export function translate(span: Span): Span {
  const convention = findConvention(span);
  const translation = convention?.translate(span, toText(span.attributes.get(convention.kindAttribute)));
  return translation ? { ...span, attributes: addAttributes(span, translation) } : span;
}

/** Turns `head` into the agent span of `members`, the spans by which the agent was found. */
function promote(head: Span, members: Span[], rank: number): Span {
  const onlyCalls = rank === RANK.modelCall;
  const attributes = addAttributes(head, findConvention(head)?.translateAgent?.(head));
  return {
    ...(onlyCalls && { standsFor: "calls" }),
    ...head,
    attributes: attributes.set(OPERATION, INVOKE_AGENT).set(AGENT_NAME, identifyAgent(members[0]!)?.name),
    failed: head.failed || (onlyCalls && members.reduce((a, b) => (b.endedAt >= a.endedAt ? b : a)).failed),
    itemCount: members.reduce((most, { itemCount }) => Math.max(most, itemCount), 1),
    ingestedAt: members.reduce((first, span) => Math.min(first, getIngestionTime(span)), Infinity),
  };
}

/** Model calls whose parent is not in the trace get one, so that they are read together. */
function addMissingParents(spans: Span[], calls: Span[]): Span[] {
  const services = new Map(spans.map((span) => [span.spanId, getService(span)]));
  const getParentId = (span: Span): string => `${span.parentId ?? span.traceId}@${getService(span)}`;
  const isOrphan = (span: Span): boolean => services.get(span.parentId ?? "") !== getService(span);
  const steps = groupBy(spans.filter(isLoneStep), getParentId);
  const parents = new Map<string, Span>();
  for (const [spanId, children] of groupBy(calls.filter(isOrphan), getParentId)) {
    const endedAt = children.reduce((last, child) => Math.max(last, child.endedAt), 0);
    const startedAt = Math.min(children[0]!.startedAt, steps.get(spanId)?.[0]!.startedAt ?? Infinity);
    const blank = { name: "", failed: false, attributes: new Map(), attributesTruncated: false, events: [] };
    parents.set(spanId, { ...children[0]!, ...blank, spanId, startedAt, endedAt, standsFor: "orphans" });
  }
  const adopt = (span: Span): Span =>
    isOrphan(span) && parents.has(getParentId(span)) ? { ...span, parentId: getParentId(span) } : span;
  return [...parents.values(), ...spans.map(adopt)];
}

/** Groups the spans by which an agent is found under the span that stands for it. */
function findHeads(spans: Span[], marked: Set<string>, rank: number): Map<Span, Span[]> {
  const heads = new Map<Span, Span>();
  walkDown<Span | undefined>(spans, (span, above) => {
    const isMarked = marked.has(span.spanId);
    const inherits = rank !== RANK.named && above && getService(above) === getService(span);
    const head = inherits ? above : isMarked || rank === RANK.modelCall ? span : undefined;
    if (head && isMarked) heads.set(span, head);
    return head;
  });
  return groupBy(heads.keys(), (span) => heads.get(span)!);
}

export interface AgentTrace {
  /** Each span of the trace once, earliest first. */
  trace: Span[];
  /** The agent's own agent spans. */
  agents: Span[];
  /** The trace has no `invoke_agent` span of its own. */
  promoted: boolean;
  /** The agent spans are chains with no name, which may be steps of one that has not arrived. */
  areChains?: boolean;
}

/** Copies of a span may differ, and a source finds the trace by any of them, so a match on any copy counts. */
export function findAgentSpans(spans: Span[], match: AgentMatch): AgentTrace {
  const lone = spans.length === 1 && !findConvention(spans[0]!) ? identifyAgent(spans[0]!) : undefined;
  if (lone?.rank === RANK.invokeAgent && !match.attributes)
    return { trace: spans, agents: identityMatches(lone, match) ? spans : [], promoted: false };
  let rank = Infinity;
  let marked: Span[] = [];
  for (const span of spans) {
    const own = identifyAgent(span)?.rank;
    if (own !== undefined && own < rank) [rank, marked] = [own, []];
    if (own === rank) marked.push(span);
  }
  const matched = new Set<string>();
  for (const span of marked) if (matchesAgent(span, match)) matched.add(span.spanId);
  let trace = dedupeSpans(spans);
  if (rank === RANK.invokeAgent || matched.size === 0) {
    if (trace.some(findConvention)) trace = trace.map(translate);
    return { trace, agents: trace.filter(({ spanId }) => matched.has(spanId)), promoted: false };
  }

  const ids = new Set(marked.map(({ spanId }) => spanId));
  if (rank === RANK.modelCall)
    trace = addMissingParents(
      trace,
      trace.filter(({ spanId }) => ids.has(spanId)),
    );
  const heads = findHeads(trace, ids, rank);
  const agents: Span[] = [];
  trace = trace.map((span) => {
    const members = heads.get(span);
    if (!members) return translate(span);
    const agent = promote(span, members, rank);
    const own = members.filter(({ spanId }) => matched.has(spanId));
    if (own.length === 0) return agent;
    // Model calls and inner chains arrive while their request is still running, so it belongs to the window of the last.
    if (rank > RANK.named) agent.ingestedAt = findLastIngestion(own);
    agents.push(agent);
    return agent;
  });
  return { trace: dedupeSpans(trace), agents, promoted: true, areChains: rank === RANK.unnamed };
}
