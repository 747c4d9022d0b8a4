// The trace source for exported files. It reads every file once into an index, and then serves windows from that index.
import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import type { AgentMatch } from "../../../config/agent.ts";
import { compareText, groupBy, sumBy } from "../../../util/collections.ts";
import { digest } from "../../../util/digest.ts";
import { UsageError } from "../../../util/errors.ts";
import type { Progress } from "../../../util/log.ts";
import type { Window } from "../../../util/time.ts";
import { createStepJoiner } from "../../lone-steps.ts";
import { getAgentName, identityMatches, matchesAgent } from "../../match.ts";
import { emptyWindowNote, type WindowOverview } from "../../notes.ts";
import { type AgentRequest, assembleRequests } from "../../requests.ts";
import { getIngestionTime, type Span } from "../../span.ts";
import { normalizeName } from "../../span-tree.ts";
import { type ConversationReader, withConversations } from "../conversations.ts";
import { withHistoryMarks } from "../history.ts";
import { readCells } from "../rows.ts";
import {
  createPoolCounter,
  findLookBack,
  type FirstCount,
  thin,
  type TraceScope,
  type TraceSource,
} from "../source.ts";
import { createConversationLister } from "./conversations.ts";
import { createDateResolver, type DateOrder } from "./dates.ts";
import { createFeedbackReader } from "./feedback.ts";
import { listFiles } from "./paths.ts";
import { readTraceFile, streamText } from "./read-file.ts";
import { openSpillBuffer, type SpillBuffer } from "./spill-buffer.ts";
import { type FilePosition, type IndexedTrace, summarizeAgentSpan, TraceIndex } from "./trace-index.ts";

export interface TraceFileOptions {
  dateOrder?: DateOrder;
  progress?: Progress;
  /** The agent of conversations that name none. */
  transcriptAgent?: string;
  /** All the spans are judged together, and not in the windows of their dates. */
  isOneWindow?: boolean;
}

const MEBI = 1024 * 1024;
const MAX_IN_MEMORY = 64 * MEBI;
/** This is the threshold for gzip and pipes, whose size is unknown until they are read. */
const MIN_IN_MEMORY = 8 * MEBI;

/**
 * Returns how much text to read before spans spill to a temporary file. Large input spills from the start, because V8
 * lets the heap grow to several times the most that it has held.
 */
async function getSpillThreshold(paths: string[]): Promise<number> {
  // A file that cannot be measured cannot be read either, and the read reports the error.
  const sizes = await Promise.all(
    paths.map((path) =>
      stat(path).then(
        ({ size }) => size,
        () => 0,
      ),
    ),
  );
  const bytes = sumBy(sizes, Number);
  return bytes > MAX_IN_MEMORY ? 0 : Math.max(bytes, MIN_IN_MEMORY);
}

/** Reads every file once into the index, and returns their digests. */
async function indexFiles(
  index: TraceIndex,
  buffer: SpillBuffer,
  paths: string[],
  options: TraceFileOptions,
): Promise<string[]> {
  const { dateOrder, progress, transcriptAgent = "transcripts" } = options;
  const files = await listFiles(paths);
  const threshold = await getSpillThreshold([...files.keys()]);
  const dates = createDateResolver(dateOrder, buffer, (cells, position) => index.add(readCells(cells), position));
  const digests = new Set<string>();
  const openTranscripts = new Set<string>();
  let chars = 0;

  async function* spillAsNeeded(text: AsyncIterable<string>): AsyncGenerator<string> {
    for await (const chunk of text) {
      chars += chunk.length;
      if (chars > threshold) buffer.spill();
      buffer.endPage();
      yield chunk;
    }
  }

  for (const [path, isFound] of files) {
    const hash = createHash("sha256");
    let position: FilePosition = { path, unit: "line", number: 1 };
    let transcripts = 0;
    const onBytes = (bytes: Buffer): void => {
      hash.update(bytes);
      progress?.("Reading spans", index.spanEnds.length);
    };
    const isRead = await readTraceFile(
      path,
      spillAsNeeded(streamText(path, onBytes)),
      {
        setPosition: (unit, number) => void (position = { path, unit, number }),
        take: (result) => index.add(result, position),
        takeRow: (cells) => dates.add(cells, position),
        keep(cells) {
          const ref = buffer.put(cells);
          return () => buffer.get(ref);
        },
        nextTranscript: () => ({ place: transcripts++, agent: transcriptAgent }),
        openTranscripts,
      },
      isFound,
    );
    if (isRead) digests.add(hash.digest("hex"));
  }
  dates.finish();
  index.close(options.isOneWindow ?? false);
  if (index.traces.size === 0 && index.unreadable.size > 0) {
    throw new UsageError(`No span in ${paths.join(", ")} can be read. ${index.notes().join(" ")}`);
  }
  return [...digests].sort(compareText);
}

/** We yield between batches, so that progress can be drawn and an abort noticed. */
const TRACES_PER_BATCH = 500;

const contains = ({ from, to }: Window, instant: number): boolean => instant >= from && instant < to;

function describeWindow(index: TraceIndex, window: Window): WindowOverview {
  const agentSpans = [...index.traces.values()]
    .flatMap((trace) => trace.agentSpans)
    .filter(({ ingestedAt }) => contains(window, ingestedAt));
  return {
    agents: agentSpans.map(({ id, name, label }) => ({ id, name: name || label })),
    services: agentSpans.map(({ service }) => service),
    spans: sumBy(index.spanEnds, (end) => Number(contains(window, end))),
  };
}

/** Returns undefined if no span of the agent ended in the window, and counts nothing if an earlier one ended before it. */
function countTrace(
  index: TraceIndex,
  trace: IndexedTrace,
  { match, window, horizonMs }: TraceScope,
): FirstCount | undefined {
  // A backfill asks this of every trace for every window, so the cheapest test comes first.
  if (!trace.agentSpans.some(({ ingestedAt }) => contains(window, ingestedAt))) return undefined;
  let agentSpans = trace.agentSpans.filter((summary) => identityMatches(summary, match));
  if (!agentSpans.some(({ ingestedAt }) => contains(window, ingestedAt))) return undefined;
  if (match.attributes) {
    agentSpans = index
      .loadSpans(trace)
      .filter((span) => matchesAgent(span, match))
      .flatMap((span) => summarizeAgentSpan(span) ?? [])
      .filter(({ rank }) => rank === trace.agentSpans[0]?.rank);
  }
  const recent = agentSpans.filter(({ ingestedAt }) => ingestedAt >= window.from - horizonMs);
  if (!recent.some(({ ingestedAt }) => contains(window, ingestedAt))) return undefined;
  const found = Number(recent.every(({ ingestedAt }) => ingestedAt >= window.from));
  // Every span of a file is there from the start, so none comes after its interaction was read.
  return { found, traffic: found * recent.reduce((most, { itemCount }) => Math.max(most, itemCount), 1), lateSpans: 0 };
}

function selectRecent(spans: Span[], match: AgentMatch, since: number): Span[] {
  const isLong = (span: Span) => span.startedAt < since && getIngestionTime(span) >= since && matchesAgent(span, match);
  const startedAt = spans.reduce((first, span) => (isLong(span) ? Math.min(first, span.startedAt) : first), since);
  return spans.filter((span) => getIngestionTime(span) >= findLookBack(since, startedAt));
}

/** Serves indexed files as the Logs API would, treating a span's end as its ingestion time. */
function createFileSource(index: TraceIndex, progress?: Progress): TraceSource {
  const addSteps = createStepJoiner([...index.steps].map((id) => () => index.loadSpans(index.traces.get(id)!)[0]!));

  async function assembleEach(
    traces: IndexedTrace[],
    { match, rules, window, horizonMs, signal }: TraceScope & { signal?: AbortSignal },
    take: (requests: AgentRequest[], trace: IndexedTrace) => void,
  ): Promise<void> {
    for (const [done, trace] of traces.entries()) {
      if (done % TRACES_PER_BATCH === 0) {
        if (done > 0) progress?.("Reading interactions", done, traces.length);
        await setImmediate();
        signal?.throwIfAborted();
      }
      const spans = selectRecent(index.loadSpans(trace), match, window.from - horizonMs);
      take(assembleRequests(addSteps(spans), match, rules), trace);
    }
  }

  const findTraces = (traceIds: string[]) => [...new Set(traceIds)].flatMap((id) => index.traces.get(id) ?? []);

  const turns: Required<TraceSource> = {
    readFeedback: createFeedbackReader(index),

    async scan(request, take) {
      const found: { trace: IndexedTrace; count: FirstCount }[] = [];
      const total = { found: 0, traffic: 0, lateSpans: 0 };
      let mostRequests = index.hasTranscriptTurns ? Infinity : 0;
      for (const trace of index.traces.values()) {
        const count = countTrace(index, trace, request);
        if (!count) continue;
        found.push({ trace, count });
        total.found += count.found;
        total.traffic += count.traffic;
        mostRequests += trace.records.length;
      }
      const pool = createPoolCounter(request, take);
      const kept = mostRequests > request.maxPool ? thin(found, request.maxPool, ({ trace }) => trace.traceId) : found;
      let at = 0;
      await assembleEach(
        kept.map(({ trace }) => trace),
        request,
        (requests) => pool.add(kept[at++]!.count, requests),
      );
      const counted = pool.correct(total, found.length);
      const notes =
        counted.found > 0 ? pool.notes() : [emptyWindowNote(request.match, describeWindow(index, request.window))];
      return { ...counted, notes: [...notes, ...index.notes()] };
    },

    async read(scope, traceIds, take) {
      await assembleEach(findTraces(traceIds), scope, (requests) =>
        requests.forEach(({ interaction }) => take(interaction)),
      );
    },
  };
  const reader: ConversationReader = {
    list: createConversationLister(index),
    async readTraces(scope, traceIds, take) {
      await assembleEach(findTraces(traceIds), scope, (requests, { traceId }) => take(traceId, requests));
      return index.notes();
    },
  };
  return withHistoryMarks(withConversations(turns, reader), reader);
}

export interface TraceFiles extends TraceSource {
  /** A hash of the files' contents, which ignores their names and order. */
  digest: string;
  /** The range that holds the ingestion time of every span, or undefined if there are no spans. */
  window: Window | undefined;
  /** Every agent in the files, by name. */
  agents: { name: string; match: AgentMatch }[];
  /** If there are no agents, these notes say why. */
  notes: string[];
  close(): Promise<void>;
}

function listAgents(index: TraceIndex): TraceFiles["agents"] {
  const tracesByName = new Map<string, IndexedTrace[]>();
  for (const trace of index.traces.values()) {
    for (const span of trace.agentSpans) {
      const name = getAgentName(span);
      const traces = tracesByName.get(name);
      if (!traces) tracesByName.set(name, [trace]);
      else if (traces.at(-1) !== trace) traces.push(trace);
    }
  }
  tracesByName.delete("");
  // A gateway may call `helm_agent` "helm-agent". A spelling is left out if another is in each of its traces.
  const names = [...groupBy(tracesByName, ([name]) => normalizeName(name)).values()].flatMap((spellings) => {
    const [most, ...others] = spellings.sort(([a, aIn], [b, bIn]) => bIn.length - aIn.length || compareText(a, b));
    const withMost = new Set(others.length > 0 ? most![1] : []);
    const apart = others.filter(([, traces]) => traces.some((trace) => !withMost.has(trace)));
    return [most!, ...apart].map(([name]) => name);
  });
  return names.sort(compareText).map((name) => ({ name, match: { name } }));
}

/** Opens exported traces, in any mix of the known forms, as one source. Throws UsageError for a file it cannot read. */
export async function openTraceFiles(paths: string[], options: TraceFileOptions = {}): Promise<TraceFiles> {
  const buffer = openSpillBuffer();
  const index = new TraceIndex(buffer);
  const digests = await indexFiles(index, buffer, paths, options).catch((error: unknown) => {
    buffer.close();
    throw error;
  });
  const { window } = index;
  const agents = listAgents(index);
  const explainNoAgents = (): string =>
    window ? emptyWindowNote({}, describeWindow(index, window)) : "There are no spans in the files.";
  return {
    ...createFileSource(index, options.progress),
    // The same dates give another window under another --date-order.
    digest: digest([digests, window]),
    window,
    agents,
    notes: agents.length > 0 ? [] : [explainNoAgents(), ...index.notes()],
    close: async () => buffer.close(),
  };
}
