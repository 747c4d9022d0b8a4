// Turns the spans of one trace into a tree, and finds which of them belong to an agent.
import { compareText, groupBy } from "../util/collections.ts";
import { memoize } from "../util/memoize.ts";
import { MERGED_TOOLS } from "./formats/google-adk.ts";
import { type Exchange, readExchange } from "./formats/index.ts";
import { isModelCall } from "./formats/model-calls.ts";
import { getAgentIdentity, getAgentName, isAgentSpan, isJudgeSpan, OPERATION } from "./match.ts";
import { getIngestionTime, getText, mergeAttributes, pickLongest, serializeEvent, type Span } from "./span.ts";

/** Copies of one span may differ. The merged span has the longest content, and has failed if any copy has. */
function mergeCopies(copies: Span[]): Span {
  const span = copies.reduce((a, b) => ({
    ...a,
    startedAt: Math.min(a.startedAt, b.startedAt),
    endedAt: Math.max(a.endedAt, b.endedAt),
    failed: a.failed || b.failed,
    itemCount: Math.max(a.itemCount, b.itemCount),
    attributesTruncated: a.attributesTruncated || b.attributesTruncated,
    resource: a.resource ?? b.resource,
    ingestedAt: Math.min(getIngestionTime(a), getIngestionTime(b)),
  }));
  if (copies.length === 1) return span;
  // Copies that came as rows share one list of events.
  const eventLists = [...new Set(copies.map(({ events }) => events))];
  return {
    ...span,
    parentId: pickLongest(copies, ({ parentId }) => parentId ?? "").parentId,
    name: pickLongest(copies, ({ name }) => name).name,
    exceptions: [...new Set(copies.flatMap(({ exceptions = [] }) => exceptions))].sort(),
    statusMessage: pickLongest(copies, ({ statusMessage }) => statusMessage ?? "").statusMessage,
    attributesDropped: copies.some(({ attributesDropped }) => attributesDropped),
    eventsDropped: copies.some(({ eventsDropped }) => eventsDropped),
    attributes: mergeAttributes(copies.map(({ attributes }) => attributes)),
    events: pickLongest(eventLists, (events) => events.map(serializeEvent).join()),
  };
}

/** Returns one span for each id, earliest first. Of two that start together, the enclosing one comes first. */
export function dedupeSpans(spans: Span[]): Span[] {
  if (spans.length === 1) return spans;
  return [...groupBy(spans, ({ spanId }) => spanId).values()]
    .map(mergeCopies)
    .sort((a, b) => a.startedAt - b.startedAt || b.endedAt - a.endedAt || compareText(a.spanId, b.spanId));
}

/**
 * A source may return only part of a trace. A span whose parent is missing is adopted by the innermost agent span that
 * was running from its start to its end.
 */
function findParents(spans: Span[]): Map<Span, Span | undefined> {
  const byId = new Map(spans.map((span) => [span.spanId, span]));
  const parents = new Map<Span, Span | undefined>();
  const running: Span[] = [];
  for (const span of spans) {
    while ((running.at(-1)?.endedAt ?? Infinity) < span.startedAt) running.pop();
    const enclosing = running.at(-1);
    const adopts =
      enclosing && span.parentId && enclosing.parentId !== span.parentId && enclosing.endedAt >= span.endedAt;
    parents.set(span, byId.get(span.parentId ?? "") ?? (adopts ? enclosing : undefined));
    if (isAgentSpan(span)) running.push(span);
  }
  return parents;
}

/**
 * Visits each span once, after its parent, and passes it what `visit` returned for that parent. A cycle of parents is
 * entered at its earliest span. The walk does not recurse, because chains can be very deep.
 */
export function walkDown<T>(spans: Span[], visit: (span: Span, parentState: T | undefined) => T): void {
  if (spans.length === 1) return spans.forEach((span) => visit(span, undefined));
  const parents = findParents(spans);
  const children = groupBy(spans, (span) => parents.get(span));
  const visited = new Set<Span>();
  for (const root of [...(children.get(undefined) ?? []), ...spans]) {
    const queue: [Span, T | undefined][] = [[root, undefined]];
    for (const [span, parentState] of queue) {
      if (visited.has(span)) continue;
      visited.add(span);
      const state = visit(span, parentState);
      for (const child of children.get(span) ?? []) queue.push([child, state]);
    }
  }
}

/** The spans of a trace that belong to one agent. */
export interface OwnedSpans {
  /** The agent's outermost agent spans. */
  outermost: Span[];
  /** All its agent spans, followed by its other spans except those of tools. */
  spans: Span[];
  tools: Span[];
  /** Its outermost retrievals, those inside its tools included. */
  retrievals: Span[];
  /**
   * The same turn can be recorded at four levels. From the most authoritative down, they are: the outermost agent spans
   * with content, agent spans inside those (a service's under a client's), the outermost model calls, and model calls
   * inside those.
   */
  levels: [Exchange[], Exchange[], Exchange[], Exchange[]];
}

interface WalkState {
  agent: string;
  withinAgentContent: boolean;
  withinModelContent: boolean;
  /** The span is under a tool or another agent, whose model calls are not part of this agent's conversation. */
  foreign?: boolean;
  /** It is under one of this agent's tools, and under no other agent or retrieval. */
  inTool?: boolean;
}

const enterForeign = (state: WalkState): WalkState => ({
  ...state,
  withinModelContent: true,
  foreign: true,
  inTool: false,
});

const byEnd = (a: Span, b: Span): number => a.endedAt - b.endedAt;

const NON_CHAT_OPERATION = /^(embeddings|create_agent)$/;

export const DOCUMENTS = "gen_ai.retrieval.documents";
/** The reference answer of a dataset's row. */
export const EXPECTED = "spotcheck.expected";

const isRetrieval = ({ attributes }: Span): boolean =>
  /^(retrieval|retrieve|vector_db_retrieve)$/.test(getText(attributes, "gen_ai.operation.name") ?? "") ||
  attributes.get("gen_ai.tool.type") === "retriever" ||
  attributes.has(DOCUMENTS);

function isToolSpan({ name, attributes }: Span): boolean {
  if (attributes.get("gen_ai.tool.name") === MERGED_TOOLS) return false;
  const operation = getText(attributes, OPERATION);
  return operation
    ? operation === "execute_tool"
    : name.startsWith("execute_tool ") || attributes.has("gen_ai.tool.name");
}

/** Names are compared loosely, because a gateway may call `helm_agent` "helm-agent". */
export const normalizeName = memoize((name) => name.toLowerCase().replace(/[\s_.-]/g, ""));

/**
 * Collects the spans under the agent's own. It skips what is under a tool, and skips other agents unless
 * `throughAgents` is set.
 */
export function findOwnedSpans(agentSpans: Set<Span>, trace: Span[], throughAgents = false): OwnedSpans {
  // Many traces are a single span, for which walking a tree would be most of the work.
  if (trace.length === 1 && agentSpans.has(trace[0]!) && isAgentSpan(trace[0]!)) {
    const exchange = readExchange(trace[0]!);
    return {
      outermost: trace,
      spans: trace,
      tools: [],
      retrievals: trace.filter(isRetrieval),
      levels: [exchange ? [exchange] : [], [], [], []],
    };
  }
  const owned: OwnedSpans = { outermost: [], spans: [], tools: [], retrievals: [], levels: [[], [], [], []] };
  const others: Span[] = [];

  function visitAgent(span: Span, parent: WalkState | undefined): WalkState | undefined {
    const agent = normalizeName(getAgentName(getAgentIdentity(span)));
    const isAlias = parent && !parent.foreign && (throughAgents || !agent || agent === parent.agent);
    if (!agentSpans.has(span) && !isAlias) return parent && enterForeign(parent);
    if (!parent) owned.outermost.push(span);
    owned.spans.push(span);
    if (isRetrieval(span)) owned.retrievals.push(span);
    const exchange = readExchange(span);
    if (exchange) owned.levels[parent?.withinAgentContent ? 1 : 0].push(exchange);
    return {
      agent: agent || (parent?.agent ?? ""),
      withinAgentContent: !!exchange || !!parent?.withinAgentContent,
      withinModelContent: !!parent?.withinModelContent,
    };
  }

  function visitOther(span: Span, parent: WalkState): WalkState {
    if (parent.foreign && !parent.inTool) return parent;
    if (isRetrieval(span)) {
      owned.retrievals.push(span);
      // A model call may carry the documents that it was given.
      if (!isModelCall(span)) return enterForeign(parent);
    }
    if (parent.foreign) return parent;
    if (isToolSpan(span)) {
      owned.tools.push(span);
      return { ...enterForeign(parent), inTool: true };
    }
    if (NON_CHAT_OPERATION.test(getText(span.attributes, OPERATION) ?? "") || isJudgeSpan(span))
      return enterForeign(parent);
    others.push(span);
    const exchange = readExchange(span);
    if (!exchange) return parent;
    owned.levels[parent.withinModelContent ? 3 : 2].push(exchange);
    return { ...parent, withinModelContent: true };
  }

  walkDown<WalkState | undefined>(trace, (span, parent) =>
    isAgentSpan(span) ? visitAgent(span, parent) : parent && visitOther(span, parent),
  );
  if (owned.outermost.length > 1) owned.outermost.sort(byEnd);
  if (others.length > 0) owned.spans = owned.spans.concat(others.sort(byEnd));
  return owned;
}
