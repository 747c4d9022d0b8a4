// The index of all records in a set of trace files, by trace id, and the sink through which file readers fill it.
import { basename } from "node:path";
import { sumBy } from "../../../util/collections.ts";
import { DAY, describeWindow, type Window } from "../../../util/time.ts";
import { EARLIER_TURNS } from "../../earlier-turns.ts";
import type { EvaluationEvent, Explanation } from "../../evaluation-events.ts";
import { isStep } from "../../lone-steps.ts";
import { type FoundAgent, identifyAgent } from "../../match.ts";
import { unreadableNotes } from "../../notes.ts";
import { type Attributes, getIngestionTime, isTooDeep, MAX_FILE_NESTING, MAX_ID_CHARS, type Span } from "../../span.ts";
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
  /** Holds a row that cannot be read yet, outside memory if the input is large. Returns a way to load it. */
  keep(cells: Cells): () => Cells;
  /** Counts a conversation that came with no spans. Returns its place in the file, and its agent if it names none. */
  nextTranscript(): { place: number; agent: string };
  /** The digests of the transcripts so far that no later one has continued. */
  openTranscripts: Set<string>;
}

/** Enough of an agent span to place its interaction in a window without reading the trace. */
export interface AgentSpanSummary extends FoundAgent {
  ingestedAt: number;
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
  return { id, name, label, rank, service, ingestedAt: getIngestionTime(span), itemCount: span.itemCount };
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

/** Spans that lie further than this from most others are taken to have a wrong clock. */
const WRONG_CLOCK_GAP_MS = 30 * DAY;

/** The range of the largest group of times that has no longer gap, or of equal groups the later. */
function findMainRange(times: number[], maxGapMs: number): Window | undefined {
  const sorted = Float64Array.from(times).sort();
  let [start, largest] = [0, sorted.subarray(0, 0)];
  for (const [i, time] of sorted.entries()) {
    if (i + 1 < sorted.length && sorted[i + 1]! - time <= maxGapMs) continue;
    if (i + 1 - start >= largest.length) largest = sorted.subarray(start, i + 1);
    start = i + 1;
  }
  return largest.length > 0 ? { from: largest[0]!, to: largest.at(-1)! + 1 } : undefined;
}

/** Keeps track of each trace's records, which may be spread over lines and files. */
export class TraceIndex {
  readonly traces = new Map<string, IndexedTrace>();
  readonly unreadable: UnreadableCounts = new Map();
  readonly spanEnds: number[] = [];
  /** The traces that are one step of a request with no span of its own. */
  readonly steps = new Set<string>();
  readonly evaluations: EvaluationEvent[] = [];
  readonly explanations: Explanation[] = [];
  readonly #buffer: SpillBuffer;
  #firstSkipped: FilePosition | undefined;
  /** The range that holds the ingestion time of every span. `close` sets it, unless there are no spans. */
  window: Window | undefined;
  /** Some transcript has several turns, so there may be more requests than spans. */
  hasTranscriptTurns = false;
  #outsideWindow = 0;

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
    if (result.kind !== "span") return;
    this.spanEnds.push(result.span.endedAt);
    for (const evaluation of result.evaluations ?? []) this.add(evaluation, position);
    if (!summary && isStep(result.span)) this.steps.add(traceId);
    this.hasTranscriptTurns ||= result.span.attributes.has(EARLIER_TURNS);
  }

  /**
   * Call this after the last record. Where the files are judged as one window, a span with a wrong clock must neither
   * stretch that window to 1970 nor drop out of it. So it counts as ingested at the window's nearer edge.
   */
  close(isOneWindow: boolean): void {
    this.window = findMainRange(this.spanEnds, isOneWindow ? WRONG_CLOCK_GAP_MS : Infinity);
    this.#outsideWindow = sumBy(this.spanEnds, (end) => Number(this.clampToWindow(end) !== end));
    for (const { agentSpans } of this.traces.values()) {
      for (const span of agentSpans) span.ingestedAt = this.clampToWindow(span.ingestedAt);
    }
  }

  clampToWindow(time: number): number {
    return this.window ? Math.min(Math.max(time, this.window.from), this.window.to - 1) : time;
  }

  /** Says which records were left out or have a wrong clock. Notes are stored, so they name no folder. */
  notes(): string[] {
    const first =
      this.#firstSkipped && formatPosition({ ...this.#firstSkipped, path: basename(this.#firstSkipped.path) });
    const notes = unreadableNotes(this.unreadable).map((note) => `${note} The first is at ${first}.`);
    if (this.#outsideWindow === 0) return notes;
    return [
      `${this.#outsideWindow} of ${this.spanEnds.length} spans are dated over 30 days away from the rest ` +
        `(${describeWindow(this.window!)}). They count in this window. Check the clock or the time unit of what wrote them.`,
      ...notes,
    ];
  }

  loadSpans({ records }: IndexedTrace): Span[] {
    // We avoid `map`: once optimised it returns another kind of array, which makes V8 recompile every reader.
    const taken: TraceRecord[] = [];
    for (const record of records) taken.push(this.#buffer.get(record));
    const spans = joinRecords(taken);
    if (this.#outsideWindow === 0) return spans;
    return spans.map((span) => ({ ...span, ingestedAt: this.clampToWindow(span.endedAt) }));
  }
}
