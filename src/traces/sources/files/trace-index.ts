// The index of all records in a set of trace files, by trace id, and the sink through which file readers fill it.
import { basename } from "node:path";
import { findMainRange } from "../../../util/stray-times.ts";
import { describeWindow, type Window } from "../../../util/time.ts";
import type { EvaluationEvent, Explanation } from "../../feedback.ts";
import { type FoundAgent, identifyAgent } from "../../match.ts";
import { unreadableNotes } from "../../notes.ts";
import { type Attributes, isTooDeep, MAX_FILE_NESTING, MAX_ID_CHARS, type Span } from "../../span.ts";
import {
  countUnreadable,
  joinRecords,
  type ReadResult,
  TOO_DEEP,
  type TraceRecord,
  type UnreadableCounts,
} from "../records.ts";
import type { Cells } from "../rows.ts";
import type { BufferRef, SpillBuffer } from "./spill-buffer.ts";

/** Where a record is in a file. A JSON document may be a single line, so there we count records. */
export interface FilePosition {
  path: string;
  unit: "line" | "record";
  number: number;
}

export const formatPosition = ({ path, unit, number }: FilePosition): string => `${path}, ${unit} ${number}`;

/** Where a file's reader puts what it finds. */
export interface RecordSink {
  /** Sets the position of the records that follow, for use in messages. */
  setPosition(unit: FilePosition["unit"], number: number): void;
  take(result: ReadResult | undefined): void;
  /** Takes a row of Application Insights, whose date may be in a local format. */
  takeRow(cells: Cells): void;
  /** Counts a conversation that came with no spans. Returns its place in the file, and its agent if it names none. */
  nextTranscript(): { place: number; agent: string };
}

/** Enough of an agent span to place its interaction in a window without reading the trace. */
export interface AgentSpanSummary extends FoundAgent {
  endedAt: number;
  itemCount: number;
}

export interface IndexedTrace {
  traceId: string;
  records: BufferRef<TraceRecord>[];
  /** The spans of the lowest rank by which an agent is found. */
  agentSpans: AgentSpanSummary[];
}

export function summarizeAgentSpan(span: Span): AgentSpanSummary | undefined {
  const agent = identifyAgent(span);
  if (!agent) return undefined;
  const { id, name, label, rank, service } = agent;
  return { id, name, label, rank, service, endedAt: span.endedAt, itemCount: span.itemCount };
}

/** Serialising is recursive, so a deeper value would overflow the stack in the spill buffer. */
function isNestedTooDeeply({ attributes }: { attributes: Attributes }): boolean {
  for (const value of attributes.values())
    if (typeof value === "object" && isTooDeep(value, MAX_FILE_NESTING)) return true;
  return false;
}

const isTooDeepToBuffer = (record: TraceRecord): boolean =>
  record.kind === "span"
    ? isNestedTooDeeply(record.span) || record.span.events.some(isNestedTooDeeply)
    : record.kind === "event" && isNestedTooDeeply(record.event);

/** Keeps track of each trace's records, which may be spread over lines and files. */
export class TraceIndex {
  readonly traces = new Map<string, IndexedTrace>();
  readonly unreadable: UnreadableCounts = new Map();
  readonly spanEnds: number[] = [];
  readonly evaluations: EvaluationEvent[] = [];
  readonly explanations: Explanation[] = [];
  readonly #buffer: SpillBuffer;
  #firstSkipped: FilePosition | undefined;

  constructor(buffer: SpillBuffer) {
    this.#buffer = buffer;
  }

  #skip(reason: string, position: FilePosition): void {
    countUnreadable(this.unreadable, reason);
    this.#firstSkipped ??= position;
  }

  add(result: ReadResult | undefined, position: FilePosition): void {
    if (!result) return;
    if (result.kind === "unreadable") return this.#skip(result.reason, position);
    if (result.kind === "evaluation") return void this.evaluations.push(result.event);
    if (result.kind === "explanation") return void this.explanations.push(result.explanation);
    if (isTooDeepToBuffer(result)) return this.#skip(TOO_DEEP, position);
    const { traceId } = result;
    if (traceId.length > MAX_ID_CHARS || (result.kind === "span" && result.span.spanId.length > MAX_ID_CHARS)) {
      return this.#skip(`an id longer than ${MAX_ID_CHARS} characters`, position);
    }
    const ref = this.#buffer.put(result);
    const summary = result.kind === "span" ? summarizeAgentSpan(result.span) : undefined;
    const trace = this.traces.get(traceId);
    trace?.records.push(ref);
    if (!trace) this.traces.set(traceId, { traceId, records: [ref], agentSpans: summary ? [summary] : [] });
    else if (summary?.rank === trace.agentSpans[0]?.rank) trace.agentSpans.push(...(summary ? [summary] : []));
    else if (summary && summary.rank < (trace.agentSpans[0]?.rank ?? Infinity)) trace.agentSpans = [summary];
    if (result.kind === "span") this.spanEnds.push(result.span.endedAt);
  }

  /** Says which records were left out, why, and where the first one is. Notes are stored, so they name no folder. */
  notes(): string[] {
    const first = this.#firstSkipped;
    return first
      ? unreadableNotes(this.unreadable).map(
          (note) => `${note} The first is at ${formatPosition({ ...first, path: basename(first.path) })}.`,
        )
      : [];
  }

  /** Warns of spans that are dated far from the others. */
  noteStrayTimes(): string[] {
    const main = findMainRange(this.spanEnds);
    if (!main?.strays) return [];
    return [
      `${main.strays} of ${this.spanEnds.length} spans are dated over 30 days away from the rest (${describeWindow(main)}), ` +
        "which stretches the window. They still count. Check the clock or the time unit of what wrote them.",
    ];
  }

  loadSpans({ records }: IndexedTrace): Span[] {
    // We avoid `map`: once optimised it returns another kind of array, which makes V8 recompile every reader.
    const taken: TraceRecord[] = [];
    for (const record of records) taken.push(this.#buffer.get(record));
    return joinRecords(taken);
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
