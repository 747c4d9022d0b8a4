// Reads a window in two steps. `listTraces` has the service count it, thin it and measure each trace, and
// `fetchInteractions` then fetches those traces in batches of bounded size.
import * as z from "zod";
import type { AgentMatch, TurnRules } from "../../../config/agent.ts";
import type { Interaction } from "../../../model/interaction.ts";
import { groupBy } from "../../../util/collections.ts";
import { createStepJoiner, isStep, listReplayedCalls, MAX_STEP_AGE_MS } from "../../lone-steps.ts";
import { unreadableNotes } from "../../notes.ts";
import { type AgentRequest, assembleRequests } from "../../requests.ts";
import { getIngestionTime, type Span } from "../../span.ts";
import { countUnreadable, type UnreadableCounts } from "../records.ts";
import { spansFromRows } from "../rows.ts";
import { findLookBack } from "../source.ts";
import { partialResultError, type QueryResult, RejectedQueryError, type RunQuery } from "./client.ts";
import { CONTENT_TABLE } from "./kql.ts";
import { readPages } from "./pages.ts";
import { contentKql, lastSpansKql, listingKql, spansKql, stepsKql, type TraceSelection } from "./queries.ts";

/** A page of this many traces is about 15 MB. */
const MAX_PAGE_SIZE = 100_000;

const CountCell = z.coerce.number().nonnegative().catch(0);

const Totals = z.object({ found: z.coerce.number(), traffic: CountCell, lateSpans: CountCell, active: CountCell });

const ListedTrace = z.object({
  operation_Id: z.string(),
  digest: z.string().min(1),
  startedAt: z.coerce.date(),
  found: CountCell,
  traffic: CountCell,
  lateSpans: CountCell,
  rowCount: CountCell,
  chars: CountCell,
  contentRows: CountCell,
  contentChars: CountCell,
});
export type ListedTrace = z.infer<typeof ListedTrace>;

export interface Listing extends z.infer<typeof Totals> {
  /** The pool, in the order of its hashes. */
  traces: ListedTrace[];
  /** If this is false, `contentRows` says nothing about the content table. */
  contentMeasured: boolean;
}

/** Counts the selection and lists its pool. */
export async function listTraces(runQuery: RunQuery, selection: TraceSelection): Promise<Listing> {
  let measuresContent = true;
  /** After a refusal or a failure in part, it asks again without the content table, as we know least about that. */
  async function queryPage(size: number, afterHash: string | undefined): Promise<QueryResult> {
    const page = { size, afterHash, measuresContent };
    const result = await runQuery((withEvents) => listingKql(selection, page, withEvents)).catch((error: unknown) => {
      if (!(error instanceof RejectedQueryError && measuresContent)) throw error;
    });
    if (result && (result.partial !== "other" || !measuresContent)) return result;
    measuresContent = false;
    return queryPage(size, afterHash);
  }
  const { totals, pool } = await readPages({
    what: "the list of a window's traces",
    key: "operation_Id",
    Totals,
    Row: ListedTrace,
    count: ({ active }) => Math.min(active, selection.limit),
    firstPageSize: Math.min(selection.limit, MAX_PAGE_SIZE),
    queryPage,
  });
  return { ...totals, traces: pool, contentMeasured: measuresContent };
}

/**
 * Memory limits a batch: parsing takes six bytes a character, and V8 lets the heap grow to several times its live size.
 */
const BATCH_CHARS = 6_000_000;
const BATCH_TRACES = 1000;
/** A larger trace is not fetched. */
const MAX_TRACE_CHARS = 24_000_000;
const ROW_OVERHEAD_CHARS = 250;
/** We assume this size for content whose columns could not be measured. */
const TYPICAL_CONTENT_CHARS = 32_000;

export function estimateChars({ rowCount, chars, contentRows, contentChars }: ListedTrace): number {
  const content = contentChars || contentRows * TYPICAL_CONTENT_CHARS;
  return chars + content + rowCount * ROW_OVERHEAD_CHARS;
}

export const isOversized = (trace: ListedTrace): boolean => estimateChars(trace) > MAX_TRACE_CHARS;

export function* batchBySize(traces: ListedTrace[], contentMeasured: boolean): Generator<ListedTrace[]> {
  let [batch, chars]: [ListedTrace[], number] = [[], 0];
  for (const trace of traces) {
    const size = estimateChars(trace) + (contentMeasured ? 0 : TYPICAL_CONTENT_CHARS);
    if (batch.length === BATCH_TRACES || (batch.length > 0 && chars + size > BATCH_CHARS)) {
      yield batch;
      [batch, chars] = [[], 0];
    }
    batch.push(trace);
    chars += size;
  }
  if (batch.length > 0) yield batch;
}

/** Splits trace ids into batches that fit in the text of one query. */
export const batchIds = (ids: string[]): string[][] =>
  Array.from({ length: Math.ceil(ids.length / BATCH_TRACES) }, (_, i) =>
    ids.slice(i * BATCH_TRACES, (i + 1) * BATCH_TRACES),
  );

/** If the service reports a smaller trace than this as too large, we treat that as a failure of the service. */
const SURELY_FITS_CHARS = 100_000;

/** Keeps a listed trace in the funnel when there is nothing to read. */
function emptyInteraction(trace: ListedTrace, match: AgentMatch): Interaction {
  return {
    traceId: trace.operation_Id,
    spanIds: [],
    agentName: match.name ?? match.id ?? "",
    ...(match.id !== undefined && { agentId: match.id }),
    startedAt: trace.startedAt.getTime(),
    itemCount: trace.traffic || 1,
    query: [],
    response: [],
    userText: "",
    answer: "",
    toolCalls: [],
    toolDefinitions: [],
    failed: false,
  };
}

type Selection = TraceSelection & { rules?: TurnRules };

const getTraceIds = (traces: ListedTrace[]): string[] => traces.map((trace) => trace.operation_Id);

export const NEEDS_PRIVILEGED_READER =
  "If the GenAI content table is protected, grant Privileged Monitoring Data Reader on the Application Insights resource.";
const CONTENT_ON_WRONG_PLAN =
  "The table AppGenAIContent is on the Basic or Auxiliary plan, which cannot be queried. Put it on the Analytics plan.";

/**
 * An earlier read may have taken a request's first model calls for all of it, because it then fell silent. This repeats
 * those reads, and leaves out the requests that they counted. A crash still counts if they took it for an answer.
 */
function withoutCounted(requests: AgentRequest[], spans: Span[], selection: Selection): AgentRequest[] {
  const { match, rules, window, earlierReads } = selection;
  if (requests.every(({ ingestedAt }) => ingestedAt < window.from)) return requests;
  const unmoved = new Set(requests.flatMap((one) => (one.ingestedAt < window.from ? one.interaction.startedAt : [])));
  const moved = earlierReads.flatMap(({ from, to, readAt }) => {
    const isInside = (time: number): boolean => time >= from && time < to;
    const seen = spans.filter((span) => getIngestionTime(span) <= readAt);
    if (!seen.some((span) => isInside(getIngestionTime(span)))) return [];
    return assembleRequests(seen, match, rules)
      .filter(({ interaction, ingestedAt }) => isInside(ingestedAt) && !unmoved.has(interaction.startedAt))
      .map(({ interaction }) => interaction);
  });
  return requests.filter(
    ({ interaction: { startedAt, latencyMs = 0, failed } }) =>
      !moved.some(
        (part) => part.startedAt >= startedAt && part.startedAt <= startedAt + latencyMs && (!part.answer || !failed),
      ),
  );
}

/** Passes `take` the requests of each listed trace, holding one batch at a time. Returns notes on any problems. */
export async function fetchInteractions(
  runQuery: RunQuery,
  { traces, contentMeasured }: Listing,
  selection: Selection,
  take: (trace: ListedTrace, requests: AgentRequest[]) => void,
): Promise<string[]> {
  const { match, rules, since, window } = selection;
  const unreadable: UnreadableCounts = new Map();
  let contentRefusal: RejectedQueryError | undefined;
  let sawPointer = false;
  let vanished = 0;

  const takeEmpty = (trace: ListedTrace, more?: Partial<Interaction>): void =>
    take(trace, [{ interaction: { ...emptyInteraction(trace, match), ...more }, ingestedAt: window.from }]);

  /** An agent that loops until it crashes leaves just such a trace, so how it ended is still read. */
  async function takeTooLarge(trace: ListedTrace): Promise<void> {
    const { rows, partial } = await runQuery((withEvents) => lastSpansKql(selection, trace.operation_Id, withEvents));
    if (partial === "other") throw partialResultError(`the trace ${trace.operation_Id}`);
    const requests = assembleRequests(spansFromRows(rows).spans, match, rules).map(({ interaction }) => interaction);
    const { failed = false, agentId, version } = requests.find((one) => one.failed) ?? requests.at(-1) ?? {};
    takeEmpty(trace, { damage: "too_large", failed, ...(version && { agentId, version, dimensions: { version } }) });
  }

  /** A rejected content query is not an error here. Spans that point to the table are later reported as such. */
  async function queryContent(traceIds: string[]): Promise<QueryResult | undefined> {
    if (contentRefusal || traceIds.length === 0) return undefined;
    return runQuery(contentKql(traceIds)).catch((error: unknown) => {
      if (contentMeasured || !(error instanceof RejectedQueryError)) throw error;
      contentRefusal = error;
      return undefined;
    });
  }

  /** Returns the rows of each trace, or why the result was partial. */
  async function queryRows(traceIds: string[], withContent: string[], from = since) {
    const spanRows = await runQuery((withEvents) => spansKql(traceIds, from, withEvents));
    if (spanRows.partial) return spanRows.partial;
    const content = await queryContent(withContent);
    if (content?.partial) return content.partial;
    const contentRows = content?.rows.map((row) => ({ ...row, itemType: CONTENT_TABLE })) ?? [];
    return groupBy([...spanRows.rows, ...contentRows], (row: QueryResult["rows"][0]) => row.operation_Id);
  }

  /** Fetches the earlier model calls of requests that have no span of their own. Most batches have none. */
  async function querySteps(batch: Span[][], withContent: boolean) {
    const calls = batch.flatMap((spans) => listReplayedCalls(spans).map((id) => ({ id, at: spans[0]!.startedAt })));
    if (calls.length === 0) return [];
    calls.sort((a, b) => a.at - b.at);
    const times = { from: calls[0]!.at - MAX_STEP_AGE_MS, to: calls.at(-1)!.at + 1 };
    const callIds = [...new Set(calls.map(({ id }) => id))];
    const found = await runQuery((withEvents) => stepsKql(callIds, times, withEvents, withContent));
    if (found.partial || found.rows.length === 0) return found.partial ?? [];
    const traceIds = found.rows.map((row) => String(row.operation_Id));
    const rows = await queryRows(traceIds, withContent ? traceIds : []);
    return typeof rows === "string"
      ? rows
      : [...rows.values()].flatMap((own) => spansFromRows(own).spans).filter(isStep);
  }

  /** Passes on the whole batch, or passes on none of it and returns why the result was partial. */
  async function tryBatch(batch: ListedTrace[]): Promise<QueryResult["partial"]> {
    const withContent = getTraceIds(contentMeasured ? batch.filter((trace) => trace.contentRows > 0) : batch);
    const starts = batch.map(({ startedAt }) => findLookBack(since, startedAt.getTime()));
    const rowsByTrace = await queryRows(getTraceIds(batch), withContent, Math.min(...starts));
    if (typeof rowsByTrace === "string") return rowsByTrace;
    const reads = batch.map((trace, i) => {
      const read = spansFromRows(rowsByTrace.get(trace.operation_Id) ?? []);
      return { trace, ...read, spans: read.spans.filter(({ ingestedAt = since }) => ingestedAt >= starts[i]!) };
    });
    const steps = await querySteps(
      reads.map(({ spans }) => spans),
      withContent.length > 0 && !contentRefusal,
    );
    if (typeof steps === "string") return steps;
    const addSteps = createStepJoiner(steps.map((step) => () => step));
    for (const { trace, ...read } of reads) {
      for (const [reason, count] of read.unreadable) countUnreadable(unreadable, reason, count);
      const requests = assembleRequests(addSteps(read.spans), match, rules);
      sawPointer ||= requests.some(({ interaction }) => interaction.withheld === "pointer");
      if (requests.length > 0 || !trace.found) take(trace, withoutCounted(requests, read.spans, selection));
      else {
        vanished++;
        takeEmpty(trace);
      }
    }
    return undefined;
  }

  async function fetchBatch(batch: ListedTrace[]): Promise<void> {
    if (!(await tryBatch(batch))) return;
    const [trace] = batch;
    if (!trace || batch.length > 1) {
      const half = Math.ceil(batch.length / 2);
      await fetchBatch(batch.slice(0, half));
      return fetchBatch(batch.slice(half));
    }
    const partial = await tryBatch(batch);
    if (!partial) return;
    const mayBeLarge =
      estimateChars(trace) > SURELY_FITS_CHARS || !contentMeasured || trace.contentRows > trace.contentChars;
    if (partial !== "too_large" || !mayBeLarge) throw partialResultError(`the trace ${trace.operation_Id}`);
    await takeTooLarge(trace);
  }

  for (const trace of traces.filter(isOversized)) await takeTooLarge(trace);
  const ordinary = traces.filter((trace) => !isOversized(trace));
  for (const batch of batchBySize(ordinary, contentMeasured)) await fetchBatch(batch);

  const missingContent = `${vanished} of the listed traces came back without a readable span of the agent, and count as no_content.`;
  const remedy = contentRefusal?.code === "wrong_table_plan" ? CONTENT_ON_WRONG_PLAN : NEEDS_PRIVILEGED_READER;
  return [...unreadableNotes(unreadable), ...(vanished > 0 ? [missingContent] : []), ...(sawPointer ? [remedy] : [])];
}
