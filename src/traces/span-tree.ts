import { compareText, groupBy } from "../util/collections.ts";
import { fullestAttributes, fullestOf } from "./fullest.ts";
import { eventText } from "./join.ts";
import { isAgentSpan } from "./match.ts";
import type { Span } from "./span.ts";

/** Copies of one span may differ. The fullest content counts, and so does an error in any of them. */
function merged(copies: Span[]): Span {
  const span = copies.reduce((a, b) => ({
    ...a,
    startedAt: Math.min(a.startedAt, b.startedAt),
    endedAt: Math.max(a.endedAt, b.endedAt),
    failed: a.failed || b.failed,
    itemCount: Math.max(a.itemCount, b.itemCount),
    attributesCut: a.attributesCut || b.attributesCut,
  }));
  if (copies.length === 1) return span;
  // Copies that came as rows share one list of events.
  const eventLists = [...new Set(copies.map(({ events }) => events))];
  return {
    ...span,
    parentId: fullestOf(copies, ({ parentId }) => parentId ?? "").parentId,
    name: fullestOf(copies, ({ name }) => name).name,
    attributes: fullestAttributes(copies.map(({ attributes }) => attributes)),
    events: fullestOf(eventLists, (events) => events.map(eventText).join()),
  };
}

/** One span for each id, earliest first; of two that start together, the one that encloses the other. */
export function distinctSpans(spans: Span[]): Span[] {
  if (spans.length === 1) return spans;
  return [...groupBy(spans, ({ spanId }) => spanId).values()]
    .map(merged)
    .sort((a, b) => a.startedAt - b.startedAt || b.endedAt - a.endedAt || compareText(a.spanId, b.spanId));
}

/**
 * A source may hand over only some of a trace. A span whose parent is missing is taken to belong to the innermost
 * agent span that was running from its start to its end.
 */
function parentsOf(spans: Span[]): Map<Span, Span | undefined> {
  const byId = new Map(spans.map((span) => [span.spanId, span]));
  const parents = new Map<Span, Span | undefined>();
  const running: Span[] = [];
  for (const span of spans) {
    while ((running.at(-1)?.endedAt ?? Infinity) < span.startedAt) running.pop();
    const around = running.at(-1);
    const adopts = around && span.parentId && around.parentId !== span.parentId && around.endedAt >= span.endedAt;
    parents.set(span, byId.get(span.parentId ?? "") ?? (adopts ? around : undefined));
    if (isAgentSpan(span)) running.push(span);
  }
  return parents;
}

/**
 * Visits each of the distinct spans once, after its parent, with what `visit` returned for that parent.
 * A cycle of parents is entered at its earliest span. No recursion, as chains can be very deep.
 */
export function walkDown<T>(spans: Span[], visit: (span: Span, above: T | undefined) => T): void {
  if (spans.length === 1) return spans.forEach((span) => visit(span, undefined));
  const parents = parentsOf(spans);
  const children = groupBy(spans, (span) => parents.get(span));
  const visited = new Set<Span>();
  for (const root of [...(children.get(undefined) ?? []), ...spans]) {
    const waiting: [Span, T | undefined][] = [[root, undefined]];
    for (const [span, above] of waiting) {
      if (visited.has(span)) continue;
      visited.add(span);
      const state = visit(span, above);
      for (const child of children.get(span) ?? []) waiting.push([child, state]);
    }
  }
}
