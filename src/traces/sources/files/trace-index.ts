import type { Window } from "../../../util/time.ts";
import { joinPieces } from "../../join.ts";
import { MAX_FILE_NESTING, MAX_ID_CHARS } from "../../limits.ts";
import { type AgentIdentity, identityOf, isAgentSpan } from "../../match.ts";
import { unreadableNotes } from "../../notes.ts";
import { countUnreadable, type Piece, type Reading, TOO_DEEP, type UnreadableCounts } from "../../pieces.ts";
import type { Attributes, Span } from "../../span.ts";
import { isTooDeep } from "../../values.ts";
import type { Shelf, Shelved } from "./shelf.ts";
import { type Place, placeText } from "./sink.ts";

/** Enough of an agent span to place its interaction in a window without reading the trace. */
export interface AgentSighting extends AgentIdentity {
  endedAt: number;
  itemCount: number;
}

export interface IndexedTrace {
  traceId: string;
  pieces: Shelved<Piece>[];
  sightings: AgentSighting[];
}

export const sightingOf = (span: Span): AgentSighting => {
  const { id, name, label } = identityOf(span);
  return { id, name, label, endedAt: span.endedAt, itemCount: span.itemCount };
};

/** Serialising recurses, so nothing deeper may reach the shelf. */
function isNestedTooDeeply({ attributes }: { attributes: Attributes }): boolean {
  for (const value of attributes.values())
    if (typeof value === "object" && isTooDeep(value, MAX_FILE_NESTING)) return true;
  return false;
}

const isUnshelvable = (piece: Piece): boolean =>
  piece.kind === "span"
    ? isNestedTooDeeply(piece.span) || piece.span.events.some(isNestedTooDeeply)
    : piece.kind === "event" && isNestedTooDeeply(piece.event);

/** Where each trace's pieces are. A trace may be spread over lines and files. */
export class TraceIndex {
  readonly traces = new Map<string, IndexedTrace>();
  readonly unreadable: UnreadableCounts = new Map();
  readonly spanEnds: number[] = [];
  readonly #shelf: Shelf;
  #firstLeftOut: Place | undefined;

  constructor(shelf: Shelf) {
    this.#shelf = shelf;
  }

  #leaveOut(reason: string, place: Place): void {
    countUnreadable(this.unreadable, reason);
    this.#firstLeftOut ??= place;
  }

  add(reading: Reading | undefined, place: Place): void {
    if (!reading) return;
    if (reading.kind === "unreadable") return this.#leaveOut(reading.reason, place);
    if (isUnshelvable(reading)) return this.#leaveOut(TOO_DEEP, place);
    const { traceId } = reading;
    if (traceId.length > MAX_ID_CHARS || (reading.kind === "span" && reading.span.spanId.length > MAX_ID_CHARS)) {
      return this.#leaveOut(`an id longer than ${MAX_ID_CHARS} characters`, place);
    }
    const shelved = this.#shelf.put(reading);
    const sightings = reading.kind === "span" && isAgentSpan(reading.span) ? [sightingOf(reading.span)] : [];
    const trace = this.traces.get(traceId);
    trace?.pieces.push(shelved);
    trace?.sightings.push(...sightings);
    if (!trace) this.traces.set(traceId, { traceId, pieces: [shelved], sightings });
    if (reading.kind === "span") this.spanEnds.push(reading.span.endedAt);
  }

  /** What was left out, why, and where to look. */
  notes(): string[] {
    const first = this.#firstLeftOut;
    return first ? unreadableNotes(this.unreadable).map((note) => `${note} The first is at ${placeText(first)}.`) : [];
  }

  spansOf({ pieces }: IndexedTrace): Span[] {
    // `map` gives another kind of array once it is optimised, which would make V8 compile every reader again.
    const taken: Piece[] = [];
    for (const piece of pieces) taken.push(this.#shelf.get(piece));
    return joinPieces(taken);
  }

  /** The range that holds every span's end. */
  window(): Window | undefined {
    if (this.spanEnds.length === 0) return undefined;
    return {
      from: this.spanEnds.reduce((a, b) => Math.min(a, b)),
      to: this.spanEnds.reduce((a, b) => Math.max(a, b)) + 1,
    };
  }
}
