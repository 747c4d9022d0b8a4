// Builds the body of the POST that starts a run, with a data source for each mode.
import type { Agent } from "../../config/agent.ts";
import { FOUNDRY_LIMITS } from "../../config/modes.ts";
import { ServiceError } from "../../util/errors.ts";
import { HOUR, isoTime, SECOND, type Window } from "../../util/time.ts";
import type { Subject } from "../judge.ts";
import { listTextColumns, runEvaluators } from "./definition.ts";
import { judgedRow, rowBytes } from "./inline-row.ts";
import type { RunInput } from "./run-inputs.ts";

/** The filter leaves out whatever lies within five minutes of an edge; Microsoft's pages pad the end by this much. */
const END_PADDING_SECONDS = 600;
const MAX_METADATA_LENGTH = 512;

export interface RunRequest {
  evalId: string;
  /** Unique, so that the run can be found again. */
  name: string;
  agent: Agent;
  batch: RunInput;
  subjects: Subject[];
  window: Window;
  /** The most traces that Foundry may pick, where it samples. */
  maxTraces: number;
  now: number;
}

const unixSeconds = (ms: number): number => Math.floor(ms / SECOND);
const fileContent = (items: object[]) => ({ type: "file_content", content: items.map((item) => ({ item })) });

const rowIds = ({ batch }: RunRequest): string[] => [...new Set(batch.rows.map((row) => row.joinOn ?? row.key))];

/** Ids are looked up in a window that ends now. A trace of unknown age gets the longest. */
function byTraceId(request: RunRequest) {
  const starts = new Map(request.subjects.map(({ key, startedAt }) => [key, startedAt]));
  const oldest = Math.min(...request.batch.rows.map(({ key }) => starts.get(key) ?? -Infinity));
  const hours = Math.ceil(Math.max(0, request.now - oldest) / HOUR) + 1;
  return {
    type: "azure_ai_traces",
    trace_ids: rowIds(request),
    lookback_hours: Math.min(hours, FOUNDRY_LIMITS.lookbackHours),
  };
}

function inline(request: RunRequest) {
  const textColumns = listTextColumns(runEvaluators(request.agent, request.batch), request.batch.hasContext);
  const interactions = new Map(request.subjects.map(({ key, interaction }) => [key, interaction]));
  const rows = request.batch.rows.map(({ key }) => {
    const interaction = interactions.get(key);
    if (!interaction) throw new ServiceError("permanent", `${key} cannot go inline, as its content was not read.`);
    const row = judgedRow(key, interaction, textColumns);
    const bytes = rowBytes(row);
    if (bytes <= FOUNDRY_LIMITS.bytesPerRow) return row;
    const message = `The row of ${key} has ${bytes} bytes; Foundry takes ${FOUNDRY_LIMITS.bytesPerRow}.`;
    throw new ServiceError("permanent", message, { code: "too_long" });
  });
  return { type: "jsonl", source: fileContent(rows) };
}

const byResponseId = (request: RunRequest) => ({
  type: "azure_ai_responses",
  item_generation_params: {
    type: "response_retrieval",
    data_mapping: { response_id: "{{item.resp_id}}" },
    source: fileContent(rowIds(request).map((id) => ({ resp_id: id }))),
  },
});

const agentFilter = ({ name, match }: Agent) =>
  match.id === undefined ? { agent_name: match.name ?? name } : { agent_id: match.id };

/** This data source discards `start_time`, so the window is its end and its length. */
function byAgent({ agent, window, maxTraces, now }: RunRequest) {
  if (now - window.to >= FOUNDRY_LIMITS.lookbackHours * HOUR) {
    const reach = `Mode agent-filter reaches back ${FOUNDRY_LIMITS.lookbackHours} hours`;
    throw new ServiceError("permanent", `${reach}, and this window is older. Use mode traces or smart-filter for it.`);
  }
  return {
    type: "azure_ai_traces",
    ...agentFilter(agent),
    max_traces: maxTraces,
    lookback_hours: Math.min(Math.ceil((window.to - window.from) / HOUR), FOUNDRY_LIMITS.lookbackHours),
    end_time: unixSeconds(window.to),
  };
}

/** An id that is the agent's name and a version goes as those two; any other id goes as it is. */
function nameAndVersion({ name, match }: Agent) {
  const agentName = match.name ?? name;
  return match.id?.startsWith(`${agentName}:`)
    ? { agent_name: agentName, agent_version: match.id.slice(agentName.length + 1) }
    : undefined;
}

const bySmartFilter = ({ agent, window, maxTraces }: RunRequest) => ({
  type: agent.traceSourceType,
  trace_source: {
    type: "agent_filter",
    ...(nameAndVersion(agent) ?? agentFilter(agent)),
    start_time: unixSeconds(window.from),
    end_time: unixSeconds(window.to) + END_PADDING_SECONDS,
    max_traces: maxTraces,
    filter_strategy: "smart_filtering",
  },
});

const DATA_SOURCES = {
  traces: byTraceId,
  inline,
  responses: byResponseId,
  "agent-filter": byAgent,
  "smart-filter": bySmartFilter,
};

export function buildRunBody(request: RunRequest): object {
  const { name, agent, batch, window } = request;
  return {
    name,
    metadata: {
      agent_id: (agent.match.id ?? agent.match.name ?? agent.name).slice(0, MAX_METADATA_LENGTH),
      window_start: isoTime(window.from),
      window_end: isoTime(window.to),
    },
    ...(agent.unit === "conversation" && { evaluation_level: "conversation" }),
    data_source: DATA_SOURCES[batch.sentAs](request),
  };
}
