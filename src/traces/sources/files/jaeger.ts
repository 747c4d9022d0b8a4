// Reads a trace as Jaeger's query API and its UI's "Download JSON" write it.
import { isRecord } from "../../../util/collections.ts";
import { toArray, toText } from "../../span.ts";
import { readSpanObject } from "./otlp.ts";
import type { RecordSink } from "./trace-index.ts";

type Raw = Record<string, unknown>;

const listRecords = (value: unknown): Raw[] => toArray(value).filter(isRecord);
const readTags = (tags: unknown): Raw =>
  Object.fromEntries(listRecords(tags).map(({ key, value }) => [toText(key), value]));
const toNanoseconds = (microseconds: unknown): number => Number(toText(microseconds)) * 1000;

function toOtlpSpan(span: Raw, processes: Raw): Raw {
  const attributes = readTags(span.tags);
  // References of the kind FOLLOWS_FROM are the span's links.
  const parent = listRecords(span.references).find(({ refType }) => refType !== "FOLLOWS_FROM");
  const process = span.process ?? processes[toText(span.processID)];
  return {
    traceId: span.traceID,
    spanId: span.spanID,
    parentSpanId: parent?.spanID ?? span.parentSpanID,
    name: span.operationName,
    startTimeUnixNano: toNanoseconds(span.startTime),
    endTimeUnixNano: toNanoseconds(span.startTime) + toNanoseconds(span.duration),
    status: {
      code: toText(attributes.error) === "true" ? "ERROR" : attributes["otel.status_code"],
      message: attributes["otel.status_description"],
    },
    attributes,
    droppedAttributesCount: attributes["otel.dropped_attributes_count"],
    droppedEventsCount: attributes["otel.dropped_events_count"],
    events: listRecords(span.logs).map(({ timestamp, fields }) => {
      const { event: name, ...rest } = readTags(fields);
      return { name, timeUnixNano: toNanoseconds(timestamp), attributes: rest };
    }),
    resource: isRecord(process) && { attributes: { ...readTags(process.tags), "service.name": process.serviceName } },
  };
}

const isJaegerSpan = (span: unknown): boolean => isRecord(span) && "spanID" in span && "operationName" in span;

/** Jaeger's own storage keeps each span apart, with its `process`. */
export function readJaegerTrace(value: Raw, sink: RecordSink): boolean {
  const { processes } = value;
  const spans = isJaegerSpan(value) ? [value] : toArray(value.spans);
  if (!spans.some(isJaegerSpan)) return false;
  for (const span of spans) {
    sink.take(readSpanObject(isRecord(span) ? toOtlpSpan(span, isRecord(processes) ? processes : {}) : span));
  }
  return true;
}
