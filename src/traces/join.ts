import { compareText, groupBy } from "../util/collections.ts";
import { fullestAttributes } from "./fullest.ts";
import type { ContentPiece, EventPiece, Piece } from "./pieces.ts";
import type { Attributes, Span, SpanEvent } from "./span.ts";
import { textOf } from "./values.ts";

/** On a span whose content was copied, or moved, to the GenAI content table. */
const CONTENT_ID = "_MS.GenAIContentId";

export const eventText = ({ name, at, attributes }: SpanEvent): string =>
  JSON.stringify([name, at, [...attributes].map(([key, value]) => `${key}=${textOf(value)}`).sort()]);

const USUAL_ORDER = ["system.message", "user.message", "assistant.message", "tool.message", "choice"];

// Rows come in any order, and one call's events often share a timestamp. Semantic Kernel numbers them.
const rankOf = ({ name, attributes }: SpanEvent): number =>
  Number(textOf(attributes.get("CHAT_MESSAGE_INDEX"))) * USUAL_ORDER.length ||
  USUAL_ORDER.indexOf(name.slice("gen_ai.".length));

function inOrder(pieces: EventPiece[]): SpanEvent[] {
  return [...new Map(pieces.map(({ event }) => [eventText(event), event]))]
    .sort(([aText, a], [bText, b]) => a.at - b.at || rankOf(a) - rankOf(b) || compareText(aText, bText))
    .map(([, event]) => event);
}

/** The span may hold a pointer or a cut copy, so the table wins, unless it is the one that was cut. */
export function withContent(attributes: Attributes, content: Attributes): Attributes {
  const merged = new Map(attributes);
  for (const [key, value] of content) {
    if (!textOf(attributes.get(key)).startsWith(textOf(value))) merged.set(key, value);
  }
  return merged;
}

function indexOf<P extends Piece, V>(pieces: P[], idOf: (piece: P) => string, merge: (group: P[]) => V) {
  const groups = groupBy(pieces.filter(idOf), (piece) => `${piece.traceId} ${idOf(piece)}`);
  const merged = new Map([...groups].map(([key, group]) => [key, merge(group)]));
  return (traceId: string, id: string): V | undefined => merged.get(`${traceId} ${id}`);
}

/** Puts events and content on their spans. Repeated spans stay repeated. */
export function joinPieces(pieces: Piece[]): Span[] {
  const spans: Span[] = [];
  for (const piece of pieces) if (piece.kind === "span") spans.push(piece.span);
  if (spans.length === pieces.length) return spans;

  const events = pieces.filter((piece) => piece.kind === "event");
  const contents = pieces.filter((piece) => piece.kind === "content");
  const fullest = (group: ContentPiece[]): Attributes => fullestAttributes(group.map(({ content }) => content));
  const eventsOf = indexOf(events, ({ spanId }) => spanId, inOrder);
  const contentOfSpan = indexOf(contents, ({ spanId }) => spanId, fullest);
  const contentById = indexOf(contents, ({ contentId }) => contentId, fullest);

  return spans.map((span) => {
    const content =
      contentOfSpan(span.traceId, span.spanId) ?? contentById(span.traceId, textOf(span.attributes.get(CONTENT_ID)));
    return {
      ...span,
      attributes: content ? withContent(span.attributes, content) : span.attributes,
      events: span.events.length > 0 ? span.events : (eventsOf(span.traceId, span.spanId) ?? []),
    };
  });
}
