import { isRecord } from "../../../util/collections.ts";
import { cellsOf } from "../../columns.ts";
import { unreadable } from "../../pieces.ts";
import { listOf, textOf } from "../../values.ts";
import { checkHeader } from "./header.ts";
import { readLogRecord, readSpanObject } from "./otlp.ts";
import type { Sink } from "./sink.ts";

export const UNKNOWN_RECORD = "JSON in no known form";

/** How many objects or arrays may wrap a known form. */
const MOST_WRAPPERS = 4;

function recordsIn(value: unknown): Record<string, unknown>[] {
  const list = listOf(value);
  return list.every(isRecord) ? list : list.filter(isRecord);
}

function readOtlp(value: Record<string, unknown>, sink: Sink): boolean {
  const resources = value.resourceSpans ?? value.resource_spans ?? value.batches;
  for (const resource of recordsIn(resources)) {
    for (const scope of recordsIn(
      resource.scopeSpans ?? resource.scope_spans ?? resource.instrumentationLibrarySpans,
    )) {
      for (const span of listOf(scope.spans)) sink.take(readSpanObject(span));
    }
  }
  for (const resource of recordsIn(value.resourceLogs)) {
    for (const scope of recordsIn(resource.scopeLogs)) {
      for (const record of listOf(scope.logRecords)) sink.take(readLogRecord(record));
    }
  }
  // A collector can write every signal to one file.
  return Array.isArray(resources ?? value.resourceLogs ?? value.resourceMetrics);
}

/** A positional row of `az monitor app-insights query`. */
export function readTableRow(columns: unknown[], row: unknown, sink: Sink): void {
  const header = columns.map((column) => textOf(isRecord(column) ? column.name : column));
  checkHeader(header);
  if (!Array.isArray(row)) return sink.take(unreadable("a row that is not a list"));
  sink.takeRow(cellsOf(Object.fromEntries(header.map((name, i) => [name, row[i]]))));
}

/** Reads a JSON value in any known form, and says whether it was in one. */
export function readJsonValue(value: unknown, sink: Sink, wrappers = MOST_WRAPPERS): boolean {
  if (value === null || typeof value !== "object" || wrappers < 0) return false;
  if (isRecord(value)) {
    if (readOtlp(value, sink)) return true;
    if (Array.isArray(value.columns) && Array.isArray(value.rows)) {
      for (const row of value.rows) readTableRow(value.columns, row, sink);
      return true;
    }
    if ((isRecord(value.context) && "trace_id" in value.context) || "startTimeUnixNano" in value) {
      sink.take(readSpanObject(value));
      return true;
    }
    const cells = cellsOf(value);
    if (cells.time !== undefined && (cells.traceId ?? cells.attributes ?? value.TableName) !== undefined) {
      sink.takeRow(cells);
      return true;
    }
  }
  const inner = Object.values(value).map((item) => readJsonValue(item, sink, wrappers - 1));
  if (!inner.includes(true)) return false;
  for (const known of Array.isArray(value) ? inner : []) if (!known) sink.take(unreadable(UNKNOWN_RECORD));
  return true;
}
