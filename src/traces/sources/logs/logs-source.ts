// The trace source for Log Analytics, and the survey of a resource that `spotcheck doctor` uses.
import * as z from "zod";
import type { AgentMatch } from "../../../config/agent.ts";
import type { Interaction } from "../../../model/interaction.ts";
import { compareText, sumBy } from "../../../util/collections.ts";
import type { Window } from "../../../util/time.ts";
import { getAgentName, SPAN_NAME_PREFIX } from "../../match.ts";
import { createPoolNotes, emptyWindowNote } from "../../notes.ts";
import type { AgentRequest } from "../../requests.ts";
import { type ConversationReader, withConversations } from "../conversations.ts";
import { withHistoryMarks } from "../history.ts";
import { RESOURCE_COLUMNS } from "../rows.ts";
import { createPoolCounter, type TraceScope, type TraceSource } from "../source.ts";
import {
  createLogsClient,
  createQueryRunner,
  type LogsOptions,
  partialResultError,
  RejectedQueryError,
  type RunQuery,
} from "./client.ts";
import { listConversations } from "./conversations.ts";
import { createFeedbackReader } from "./feedback.ts";
import { batchIds, fetchInteractions, listTraces } from "./fetch.ts";
import { CONTENT_COUNT_KQL, surveyKql } from "./queries.ts";

export type { LogsOptions };

const withHorizon = ({ window, horizonMs }: TraceScope) => ({ from: window.from - horizonMs, to: window.to });

const eachInteraction = (take: (interaction: Interaction) => void) => (_trace: unknown, requests: AgentRequest[]) =>
  requests.forEach(({ interaction }) => take(interaction));

function explainEmptyWindow(match: AgentMatch, contents: WindowContents): string[] {
  const kept: string[] = [...RESOURCE_COLUMNS.keys()];
  const lost = Object.keys(match.attributes ?? {}).filter((key) => !kept.includes(key));
  const onResources =
    `Of a resource's attributes, Application Insights keeps only ${kept.join(", ")} with its spans. ` +
    `To match on ${lost.join(", ")}, set it on the agent's span.`;
  return [emptyWindowNote(match, contents), ...(lost.length > 0 && contents.agents.length > 0 ? [onResources] : [])];
}

/** Reads the traces of one Application Insights resource. */
export function logsSource(options: LogsOptions): Required<TraceSource> {
  const client = createLogsClient(options);

  const readTraces: ConversationReader["readTraces"] = async (scope, wanted, take) => {
    const { match, rules, signal } = scope;
    const window = withHorizon(scope);
    const { runQuery, notes } = createQueryRunner(client, window, signal);
    for (const traceIds of batchIds([...new Set(wanted)])) {
      const selection = { match, window, since: window.from, limit: traceIds.length, traceIds, earlierReads: [] };
      const listing = await listTraces(runQuery, selection);
      const places = new Map(traceIds.map((traceId, place) => [traceId, place]));
      listing.traces.sort((a, b) => places.get(a.operation_Id)! - places.get(b.operation_Id)!);
      const fetchNotes = await fetchInteractions(runQuery, listing, { ...selection, rules }, (trace, requests) =>
        take(trace.operation_Id, requests),
      );
      for (const note of fetchNotes) notes.add(note);
    }
    return [...notes];
  };

  const turns: Required<TraceSource> = {
    readFeedback: createFeedbackReader(client),

    async scan(request, take) {
      const { match, rules, window, maxPool, earlierReads, signal } = request;
      const searchRange = withHorizon(request);
      const { runQuery, notes } = createQueryRunner(client, searchRange, signal);
      const selection = { match, window, since: searchRange.from, limit: maxPool, earlierReads };
      const listing = await listTraces(runQuery, selection);
      const pool = createPoolCounter(request, take);
      const fetchNotes = await fetchInteractions(runQuery, listing, { ...selection, rules }, (...trace) =>
        pool.add(...trace),
      );
      const { found, traffic, lateSpans } = pool.correct(listing, listing.active);
      const explained =
        found === 0 ? explainEmptyWindow(match, await queryWindowContents(runQuery, window)) : pool.notes();
      return { found, traffic, lateSpans, notes: [...explained, ...fetchNotes, ...notes] };
    },

    async read(scope, wanted, take) {
      await readTraces(scope, wanted, eachInteraction(take));
    },
  };
  const reader: ConversationReader = {
    readTraces,
    list(selection) {
      const { since, window, signal } = selection;
      return listConversations(createQueryRunner(client, { from: since, to: window.to }, signal).runQuery, selection);
    },
  };
  return withHistoryMarks(withConversations(turns, reader), reader);
}

/** The list needs a limit, because some frameworks give every instance a new id. */
const MAX_AGENTS = 500;

const TextCell = z.string().catch("");
const NumberCell = z.coerce.number().catch(0);
const SurveyRow = z.object({
  spans: NumberCell,
  traceCount: NumberCell,
  agentId: TextCell,
  agentName: TextCell,
  spanName: TextCell,
  service: TextCell,
  latestTrace: TextCell,
});

export interface WindowContents {
  /** The number of spans of any kind. */
  spans: number;
  /** The busiest agent comes first. `traces` is the service's estimate, which is exact for small numbers. */
  agents: { name: string; id: string; traces: number }[];
  /** One service of each of those agents. */
  services: string[];
  /** The last trace in which an agent's span was ingested. */
  recentTraceId: string | undefined;
}

/** Finds out what was ingested in a window, whichever agent it belongs to. */
export async function queryWindowContents(runQuery: RunQuery, window: Window): Promise<WindowContents> {
  let result = await runQuery(surveyKql(window, MAX_AGENTS));
  if (result.partial) result = await runQuery(surveyKql(window, MAX_AGENTS / 25));
  if (result.partial) throw partialResultError("the agents in a window");
  const rows = SurveyRow.array().parse(result.rows);
  const agents = rows
    .filter((row) => row.traceCount > 0)
    .map(({ agentId: id, agentName: name, spanName, traceCount }) => {
      const label = spanName.startsWith(SPAN_NAME_PREFIX) ? spanName.slice(SPAN_NAME_PREFIX.length) : "";
      return { name: getAgentName({ id, name, label }), id, traces: traceCount };
    })
    .sort((a, b) => b.traces - a.traces || compareText(a.name, b.name) || compareText(a.id, b.id));
  return {
    spans: sumBy(rows, (row) => row.spans),
    agents,
    services: rows.flatMap(({ service }) => service || []),
    recentTraceId: rows.find((row) => row.latestTrace)?.latestTrace,
  };
}

const SURVEY_TRACES = 20;

export interface TraceSurvey extends WindowContents {
  /** What a few of the window's traces hold: messages, only pointers to them, neither, or `unknown` with no traces. */
  content: "visible" | "pointer" | "missing" | "unknown";
  /** A protected table looks `empty`. An absent and an unreadable one cannot always be told apart. */
  contentTable: "readable" | "empty" | "unavailable" | "wrong_plan";
  /** What is wrong with the sampled traces, and how to fix it. */
  notes: string[];
}

async function contentTableState(runQuery: RunQuery): Promise<TraceSurvey["contentTable"]> {
  try {
    const { rows, partial, deniedTables } = await runQuery(CONTENT_COUNT_KQL);
    if (partial) throw partialResultError("the GenAI content table");
    if (deniedTables.some((table) => /genaicontent$/i.test(table))) return "unavailable";
    return Number(rows[0]?.contentRows) > 0 ? "readable" : "empty";
  } catch (error) {
    if (error instanceof RejectedQueryError) return error.code === "wrong_table_plan" ? "wrong_plan" : "unavailable";
    throw error;
  }
}

function contentState(sampled: Interaction[]): TraceSurvey["content"] {
  if (sampled.some(({ withheld }) => withheld === "pointer")) return "pointer";
  if (sampled.some(({ userText, withheld }) => userText && !withheld)) return "visible";
  return sampled.length > 0 ? "missing" : "unknown";
}

/**
 * Reports what this identity can see of a window. It reads a few traces as the pipeline does, so it fails the same way.
 */
export async function surveyTraces(options: LogsOptions, window: Window, signal?: AbortSignal): Promise<TraceSurvey> {
  const { runQuery, notes } = createQueryRunner(createLogsClient(options), window, signal);
  const seen = await queryWindowContents(runQuery, window);
  const sampled: Interaction[] = [];
  if (seen.agents.length > 0) {
    const selection = { match: {}, window, since: window.from, limit: SURVEY_TRACES, earlierReads: [] };
    const take = eachInteraction((one) => sampled.push(one));
    for (const note of await fetchInteractions(runQuery, await listTraces(runQuery, selection), selection, take))
      notes.add(note);
  }
  const pool = createPoolNotes();
  for (const interaction of sampled) pool.add(interaction);
  const contentTable = await contentTableState(runQuery);
  return { ...seen, content: contentState(sampled), contentTable, notes: [...pool.notes(), ...notes] };
}
