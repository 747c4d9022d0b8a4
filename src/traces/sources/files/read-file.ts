// Opens one trace file, detects its form from its first lines, and passes it to the reader for that form.
import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { readCsv } from "../../../util/csv.ts";
import { errorMessage, UsageError } from "../../../util/errors.ts";
import { MAX_RECORD_CHARS } from "../../span.ts";
import { unreadable } from "../records.ts";
import { createRowReader } from "./csv.ts";
import { parseLine, readJsonDocument, readJsonLines } from "./json.ts";
import type { RecordSink } from "./trace-index.ts";

const CHUNK_BYTES = 256 * 1024;
/** V8 allocates a string of this size in its young generation, where it costs next to nothing. */
const TEXT_BYTES = 16 * 1024;
const GZIP_MAGIC = 0x1f8b;

/** Reads the start of a stream without losing it, so that pipes work as files do. */
export async function peek<T>(
  source: AsyncIterable<T>,
  isEnough: (chunk: T) => boolean,
): Promise<{ head: T[]; all: AsyncIterable<T> }> {
  const iterator = source[Symbol.asyncIterator]();
  const head: T[] = [];
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
    head.push(next.value);
    if (isEnough(next.value)) break;
  }
  async function* all(): AsyncGenerator<T> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head, all: all() };
}

/** Streams a file's UTF-8 text, gunzipping it if needed. `onBytes` gets the bytes as they are stored. */
export async function* streamText(path: string, onBytes: (bytes: Buffer) => void): AsyncGenerator<string> {
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  async function* stored(): AsyncGenerator<Buffer> {
    for await (const bytes of file as AsyncIterable<Buffer>) {
      onBytes(bytes);
      yield bytes;
    }
  }
  try {
    const { head, all } = await peek(stored(), () => true);
    const zipped = head[0] && head[0].length > 1 && head[0].readUInt16BE() === GZIP_MAGIC;
    // A failure destroys the last stream, so it surfaces in the loop below.
    const plain: AsyncIterable<Buffer> = zipped
      ? pipeline(Readable.from(all, { objectMode: false }), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
      : all;
    const decoder = new TextDecoder("utf-8", { fatal: true });
    for await (const bytes of plain) {
      for (let at = 0; at < bytes.length; at += TEXT_BYTES) {
        yield decoder.decode(bytes.subarray(at, at + TEXT_BYTES), { stream: true });
      }
    }
  } finally {
    file.destroy();
  }
}

const UNKNOWN_FORM =
  "it is in no known form. Expected OTLP JSON or JSON lines, the portal's CSV export with an operation_Id or " +
  "OperationId column, the JSON of `az monitor app-insights query` or `az monitor log-analytics query`, " +
  "Jaeger's JSON, a list of spans, an export of Langfuse or MLflow, ShareGPT, or conversations with `messages` or with " +
  "`query` and `response`, each plain or gzipped";

const CAUSES = new Map([
  ["ENOENT", "there is no such file"],
  ["ERR_ENCODING_INVALID_ENCODED_DATA", "it is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8)"],
  ["Z_BUF_ERROR", "its gzip data is cut short"],
  ["Z_DATA_ERROR", "its gzip data is damaged"],
]);

/** Turns what is wrong with a file into a `UsageError` that names it. Any other error stays as it is. */
export function explainReadError(path: string, error: unknown): unknown {
  const code = error instanceof Error && "code" in error ? String(error.code) : undefined;
  if (!code && !(error instanceof UsageError)) return error;
  return new UsageError(`Cannot read ${path}: ${CAUSES.get(code ?? "") ?? errorMessage(error)}.`, { cause: error });
}

const HEAD_CHARS = 64 * 1024;
const LINES_TRIED = 50;
const MAX_FIRST_LINE_CHARS = MAX_RECORD_CHARS / 8;

/** Peeks at the start of the text: two lines or more, unless they are very long. */
function peekLines(text: AsyncIterable<string>) {
  let [chars, lineEnds] = [0, 0];
  return peek(text, (chunk) => {
    chars += chunk.length;
    lineEnds += chunk.split("\n", 3).length - 1;
    return (lineEnds > 1 && chars > HEAD_CHARS) || chars > MAX_FIRST_LINE_CHARS;
  });
}

/**
 * A file is JSON lines if one of its first lines is complete JSON that no comma or closing bracket follows. Earlier
 * lines prove nothing, because a file may start in the middle of a line.
 */
function isJsonLines(head: string): boolean {
  const lines = head.trim().split(/\n\s*/, LINES_TRIED + 1);
  const standsAlone = (at: number): boolean => at === 0 || !/^[,\]}]/.test(lines[at + 1] ?? "");
  return lines
    .slice(0, LINES_TRIED)
    .some((line, at) => /^[{[]/.test(line) && standsAlone(at) && parseLine(line) !== undefined);
}

async function readKnownForm(text: AsyncIterable<string>, sink: RecordSink): Promise<boolean> {
  const { head: chunks, all } = await peekLines(text);
  const head = chunks.join("");
  const isJson = /^\s*[{[]/.test(head);
  const rows = createRowReader(sink);
  if (!isJson && (await readCsv(head, all, rows))) {
    rows.finish();
    return true;
  }
  if (isJsonLines(head)) return readJsonLines(all, sink);
  if (isJson) return readJsonDocument(all, sink);
  if (/^[{[]\r?$/m.test(head)) throw new UsageError("other text stands before its JSON. Remove that text");
  // A collector that has seen no traffic leaves an empty file.
  return head.trim() === "" && head.length <= MAX_FIRST_LINE_CHARS;
}

/**
 * Passes every record of a file to `sink`. Throws a UsageError that names the file if it cannot be read. A folder may hold
 * other files too, so one that was found there and is in no known form is only counted, and gives `false`.
 */
export async function readTraceFile(
  path: string,
  text: AsyncGenerator<string>,
  sink: RecordSink,
  isFound = false,
): Promise<boolean> {
  try {
    const isKnown = await readKnownForm(text, sink);
    if (!isKnown && !isFound) throw new UsageError(UNKNOWN_FORM);
    if (!isKnown) sink.take(unreadable("a file in no known form"));
    return isKnown;
  } catch (error) {
    throw explainReadError(path, error);
  } finally {
    await text.return(undefined);
  }
}
