// Reads Langfuse's traces, observations and scores, as its UI, its API and its export to blob storage write them. Each
// trace and observation becomes the span that Langfuse's SDK would have sent.
import { isRecord } from "../../../util/collections.ts";
import { toRecord } from "../../formats/convention.ts";
import { langfuse } from "../../formats/langfuse.ts";
import { VALUE_ATTRIBUTES } from "../../formats/values.ts";
import { AGENT_NAME, CONVENTIONS, LANGFUSE_NODE, SERVICE_NAME } from "../../match.ts";
import { toArray, toText } from "../../span.ts";
import { readSpanObject } from "./otlp.ts";
import { readRating } from "./ratings.ts";
import { type GetField, indexFields, toNanoseconds } from "./span-list.ts";
import type { RecordSink } from "./trace-index.ts";

const [INPUT, OUTPUT] = VALUE_ATTRIBUTES.langfuse;
const OBSERVATION_TYPE = /^(SPAN|GENERATION|EVENT|AGENT|TOOL|CHAIN|RETRIEVER|EVALUATOR|EMBEDDING|GUARDRAIL)$/;

const getRootId = (traceId: unknown): string => `t-${toText(traceId)}`;

/** `own` holds the fields that a trace and an observation give in different ways. */
function takeSpan(get: GetField, own: Record<string, unknown>, type: string, agent: unknown, sink: RecordSink): void {
  const metadata = toRecord(get("metadata"));
  // Langfuse keeps a span's original attributes, but moves its content out of them, so their convention no longer reads.
  const original = Object.entries(toRecord(metadata.attributes)).filter(
    ([key]) => !CONVENTIONS.some(({ kindAttribute }) => kindAttribute === key),
  );
  const attributes = Object.entries({
    [langfuse.kindAttribute]: type,
    [INPUT]: own.input ?? get("input"),
    [OUTPUT]: own.output ?? get("output"),
    [AGENT_NAME]: agent,
    [LANGFUSE_NODE]: metadata.langgraph_node,
    "langfuse.observation.model.name": get("model", "providedmodelname"),
    "langfuse.observation.usage_details": get("usagedetails", "usage"),
    "gen_ai.agent.version": get("version", "release"),
    "session.id": get("sessionid"),
    "user.id": get("userid"),
  }).filter(([, value]) => value !== undefined && value !== null);
  const span = { name: get("name"), attributes: Object.fromEntries([...attributes, ...original]), ...own };
  sink.take(readSpanObject(span, { [SERVICE_NAME]: "langfuse" }));
}

function readObservation(get: GetField, sink: RecordSink): void {
  const [type, parent] = [toText(get("type")).toLowerCase(), get("parentobservationid")];
  const own = {
    traceId: get("traceid"),
    spanId: get("id"),
    parentSpanId: parent ?? getRootId(get("traceid")),
    startTimeUnixNano: toNanoseconds(get("starttime")),
    endTimeUnixNano: toNanoseconds(get("endtime")),
    status: { code: get("level"), message: get("statusmessage") },
  };
  takeSpan(get, own, type, parent || /generation|agent/.test(type) ? undefined : get("tracename"), sink);
}

/** A trace becomes the span around its observations, and names the agent unless its root is one. */
function readTrace(get: GetField, observations: GetField[], sink: RecordSink): void {
  const root = observations.findLast((one) => !one("parentobservationid") && one("type") !== "GENERATION");
  const start = toNanoseconds(get("timestamp"));
  const ends = observations.map((one) => toNanoseconds(one("endtime")) || 0);
  const own = {
    traceId: get("id"),
    spanId: getRootId(get("id")),
    name: "trace",
    startTimeUnixNano: start,
    endTimeUnixNano: ends.reduce(
      (a, b) => Math.max(a, b),
      ends.length > 0 ? start : start + (Number(get("latency")) * 1e9 || 0),
    ),
    status: { code: root?.("level"), message: root?.("statusmessage") },
    input: get("input") ?? root?.("input"),
    output: get("output") ?? root?.("output"),
  };
  takeSpan(get, own, "span", root?.("type") === "AGENT" ? root("name") : get("name"), sink);
  for (const observation of observations) readObservation(observation, sink);
}

/** A score that an app sends may be a user's or a program's, and only its name tells. `feedbackNames` adds names. */
function readScore(get: GetField, sink: RecordSink): void {
  if (get("source") === "EVAL") return;
  const [name, value] = [get("name"), get("value")];
  const score = get("datatype") === "BOOLEAN" ? Number(value) === 1 : value;
  const isHuman = get("source") === "API" && /feedback|thumb|user.?rating/i.test(toText(name));
  sink.take(readRating({ traceId: get("traceid"), name, score, time: get("timestamp"), isHuman }));
}

const listRecords = (value: unknown): GetField[] => toArray(value).filter(isRecord).map(indexFields);

export function readLangfuse(value: Record<string, unknown>, sink: RecordSink): boolean {
  if (!(value.id ?? value.observations) || value.messages || value.attributes) return false;
  const get = indexFields({ ...value, ...toRecord(value.trace) });
  const isTrace = get("observations", "projectid", "htmlpath", "bookmarked") !== undefined;
  if (get("traceid") && get("starttime") && OBSERVATION_TYPE.test(toText(get("type")))) readObservation(get, sink);
  else if (get("traceid") && get("datatype") && get("source")) readScore(get, sink);
  else if (get("id") && get("timestamp") && isTrace) {
    readTrace(get, listRecords(value.observations ?? get("observations")), sink);
    for (const score of listRecords(value.scores ?? get("scores"))) readScore(score, sink);
  } else return false;
  return true;
}
