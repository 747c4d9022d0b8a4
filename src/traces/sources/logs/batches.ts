import type { Listed } from "./listing.ts";

/** Memory sets this: parsing holds six bytes a character, and V8 lets the heap grow to four times what it holds. */
const BATCH_CHARS = 6_000_000;
const BATCH_TRACES = 1000;
/** A larger trace is not fetched. */
const LARGEST_TRACE_CHARS = 24_000_000;
const ROW_OVERHEAD_CHARS = 250;
/** For content whose columns could not be measured. */
const USUAL_CONTENT_CHARS = 32_000;

export function charsOf({ rowCount, chars, contentRows, contentChars }: Listed): number {
  const content = contentChars || contentRows * USUAL_CONTENT_CHARS;
  return chars + content + rowCount * ROW_OVERHEAD_CHARS;
}

export const isGiant = (trace: Listed): boolean => charsOf(trace) > LARGEST_TRACE_CHARS;

export function* batchesOf(traces: Listed[], contentMeasured: boolean): Generator<Listed[]> {
  let [batch, chars]: [Listed[], number] = [[], 0];
  for (const trace of traces) {
    const size = charsOf(trace) + (contentMeasured ? 0 : USUAL_CONTENT_CHARS);
    if (batch.length === BATCH_TRACES || (batch.length > 0 && chars + size > BATCH_CHARS)) {
      yield batch;
      [batch, chars] = [[], 0];
    }
    batch.push(trace);
    chars += size;
  }
  if (batch.length > 0) yield batch;
}

/** Trace ids, as many at a time as one query's text should hold. */
export const idBatchesOf = (ids: string[]): string[][] =>
  Array.from({ length: Math.ceil(ids.length / BATCH_TRACES) }, (_, i) =>
    ids.slice(i * BATCH_TRACES, (i + 1) * BATCH_TRACES),
  );
