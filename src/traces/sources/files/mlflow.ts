// Reads a trace as MLflow exports it: `{info, data}` from `Trace.to_json`, or a row of `search_traces` that holds one.
import { isRecord } from "../../../util/collections.ts";
import { toRecord } from "../../formats/convention.ts";
import { AGENT_NAME } from "../../match.ts";
import { toArray, toText, unquote } from "../../span.ts";
import { readRating } from "./ratings.ts";
import { readListedSpan } from "./span-list.ts";
import type { RecordSink } from "./trace-index.ts";

export function readMlflowTrace(value: Record<string, unknown>, sink: RecordSink): boolean {
  const { info, data } = typeof value.trace === "string" ? toRecord(value.trace) : value;
  if (!isRecord(info) || !isRecord(data) || !Array.isArray(data.spans)) return false;
  const metadata = toRecord(info.trace_metadata ?? info.request_metadata);
  for (const span of data.spans.map(toRecord)) {
    // The export holds every attribute as JSON. MLflow's own are read in that form.
    const attributes = Object.entries(toRecord(span.attributes)).map(([key, one]) => [
      key,
      key.startsWith("mlflow.") ? one : unquote(one),
    ]);
    const isApp =
      !(span.parent_span_id ?? span.parent_id) &&
      !/LLM|CHAT_MODEL/.test(toText(toRecord(span.attributes)["mlflow.spanType"]));
    const ofTrace = {
      [AGENT_NAME]: isApp ? span.name : undefined,
      "session.id": metadata["mlflow.trace.session"],
      "user.id": metadata["mlflow.trace.user"],
    };
    readListedSpan(
      { ...span, serviceName: "mlflow", attributes: { ...ofTrace, ...Object.fromEntries(attributes) } },
      sink,
    );
  }
  for (const { assessment_name: name, feedback, source, create_time: time, valid } of toArray(info.assessments).map(
    toRecord,
  )) {
    const { source_type: type } = toRecord(source);
    const traceId = toText(info.trace_id).replace(/^tr-/, "");
    if (feedback && valid !== false && type !== "LLM_JUDGE")
      sink.take(readRating({ traceId, name, score: toRecord(feedback).value, time, isHuman: type === "HUMAN" }));
  }
  return true;
}
