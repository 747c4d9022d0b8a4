// Reads JSON lines and JSON documents, and recognises the forms of trace data in them.
import {
  type ParsedElementInfo,
  Tokenizer,
  TokenizerError,
  TokenParser,
  TokenParserError,
  TokenType,
} from "@streamparser/json";
import { isRecord } from "../../../util/collections.ts";
import { UsageError } from "../../../util/errors.ts";
import { parsePython } from "../../formats/python.ts";
import { MAX_FILE_NESTING, MAX_RECORD_CHARS, parseJson, toText } from "../../span.ts";
import { unreadable } from "../records.ts";
import { checkHeader, toCells } from "../rows.ts";
import { readJaegerTrace } from "./jaeger.ts";
import { readLangfuse } from "./langfuse.ts";
import { readMlflowTrace } from "./mlflow.ts";
import { readOtlp, readSpanObject } from "./otlp.ts";
import { readShareGpt } from "./sharegpt.ts";
import { readListedSpan } from "./span-list.ts";
import type { RecordSink } from "./trace-index.ts";
import { readTranscript } from "./transcripts.ts";

export const UNKNOWN_RECORD = "JSON in no known form";

/** How many objects or arrays may wrap a known form. */
const MAX_WRAPPERS = 4;

/** Reads a positional row of `az monitor app-insights query`. */
export function readTableRow(columns: unknown[], row: unknown, sink: RecordSink): void {
  const header = columns.map((column) => toText(isRecord(column) ? column.name : column));
  checkHeader(header);
  if (!Array.isArray(row)) return sink.take(unreadable("a row that is not a list"));
  sink.takeRow(toCells(Object.fromEntries(header.map((name, i) => [name, row[i]]))));
}

function readTable({ columns, rows }: Record<string, unknown>, sink: RecordSink): boolean {
  if (!Array.isArray(columns) || !Array.isArray(rows)) return false;
  for (const row of rows) readTableRow(columns, row, sink);
  return true;
}

function readKeyedRow(value: Record<string, unknown>, sink: RecordSink): boolean {
  const cells = toCells(value);
  const isRow = cells.time !== undefined && (cells.traceId ?? cells.attributes ?? value.TableName) !== undefined;
  if (isRow) sink.takeRow(cells);
  return isRow;
}

/** Each reader takes an object if it is in its form, and returns whether it was. They are tried in this order. */
const JSON_FORMS = [
  readOtlp,
  readTable,
  readJaegerTrace,
  readMlflowTrace,
  readLangfuse,
  readListedSpan,
  readTranscript,
  readShareGpt,
  readKeyedRow,
];

/** Reads a JSON value in any known form, and returns whether it was in one. */
export function readJsonValue(value: unknown, sink: RecordSink, wrappers = MAX_WRAPPERS): boolean {
  if (value === null || typeof value !== "object" || wrappers < 0) return false;
  if (isRecord(value) && JSON_FORMS.some((read) => read(value, sink))) return true;
  const inner = Object.values(value).map((item) => readJsonValue(item, sink, wrappers - 1));
  if (!inner.includes(true)) return false;
  for (const known of Array.isArray(value) ? inner : []) if (!known) sink.take(unreadable(UNKNOWN_RECORD));
  return true;
}

/** Matches an id written as a bare number, which `JSON.parse` would round. It cannot match inside a string. */
const BARE_ID = /(Id"|_id")(\s*:\s*)(\d{16,})(?=\s*[,}])/g;

/** Python's `json.dumps` writes NaN and Infinity, which JSON does not have. They are read as null. */
export const parseLine = (line: string): unknown =>
  parseJson(line) ?? (/[:,[] ?-?(NaN|Infinity)[,\]}]/.test(line) ? parsePython(line) : undefined);

/**
 * Returns whether any line was in a known form. A broken line, such as an unfinished last one, is counted and skipped.
 */
export async function readJsonLines(text: AsyncIterable<string>, sink: RecordSink): Promise<boolean> {
  let known = false;
  let lineNumber = 0;

  function readLine(line: string): void {
    sink.setPosition("line", ++lineNumber);
    if (line.length > MAX_RECORD_CHARS) return sink.take(unreadable("a line longer than 64 Mi characters"));
    const trimmed = line.trim();
    if (trimmed === "") return;
    const value = parseLine(trimmed.replace(BARE_ID, '$1$2"$3"'));
    if (value === undefined) sink.take(unreadable("a line that is not JSON"));
    else if (readJsonValue(value, sink) || /^\[\s*\]$/.test(trimmed)) known = true;
    else sink.take(unreadable(UNKNOWN_RECORD));
  }

  let partial = "";
  for await (const chunk of text) {
    const [ending = "", ...lines] = chunk.split("\n");
    if (partial.length <= MAX_RECORD_CHARS) partial += ending;
    for (const line of lines) {
      readLine(partial);
      partial = line;
    }
  }
  readLine(partial);
  return known;
}

const STRING_BUFFER_BYTES = 64 * 1024;
const MAX_CHARS_BEFORE_RESOURCE = 4_000_000;
const RECORD_LISTS = new Set<unknown>(["data", "spans", "traces"]);
const SCOPE_LISTS = new Set<unknown>(["scopeSpans", "scope_spans", "instrumentationLibrarySpans"]);

/** Keeps the digits of an id or a time that a double would round. */
class ExactTokenizer extends Tokenizer {
  protected override parseNumber(digits: string): number {
    return /^\d{16,}$/.test(digits) ? (digits as unknown as number) : Number(digits);
  }
}

/**
 * Reads a JSON document as a stream, and returns whether it was in a known form. Each span or row is removed as soon as
 * it is complete, so the whole document is never in memory.
 */
export async function readJsonDocument(text: AsyncIterable<string>, sink: RecordSink): Promise<boolean> {
  let [known, records, charsHeld, charsRead, lines] = [false, 0, 0, 0, 0];

  function readRecord({ value, parent, stack }: ParsedElementInfo): boolean {
    const holder = stack.at(-1);
    // Jaeger's own spans are not read here, because they need the processes of their trace.
    const isListed = stack.length === 2 && Array.isArray(parent) && RECORD_LISTS.has(holder?.key);
    if (stack.length === 0 || (stack.length === 1 && Array.isArray(parent))) {
      if (readJsonValue(value, sink) || (Array.isArray(value) && value.length === 0 && !records)) known = true;
      else if (!Array.isArray(value) && !(stack.length === 0 && known)) sink.take(unreadable(UNKNOWN_RECORD));
    } else if (holder?.key === "spans" && SCOPE_LISTS.has(stack.at(-3)?.key)) {
      const owner = stack.at(-3)?.value;
      const resource = isRecord(owner) ? owner.resource : undefined;
      // The resource may come after its spans, which then wait for it, unless the document is large.
      if (!resource && charsRead < MAX_CHARS_BEFORE_RESOURCE) return false;
      sink.take(readSpanObject(value, resource));
    } else if (isListed && isRecord(value) && !("operationName" in value) && readJsonValue(value, sink, 0)) {
      known = true;
    } else if (holder?.key === "rows" && isRecord(holder.value) && Array.isArray(holder.value.columns)) {
      readTableRow(holder.value.columns, value, sink);
    } else {
      return false;
    }
    return true;
  }

  const tokenizer = new ExactTokenizer({ stringBufferSize: STRING_BUFFER_BYTES });
  const parser = new TokenParser({ separator: "" });
  let depth = 0;
  tokenizer.onToken = (token) => {
    if (token.token === TokenType.LEFT_BRACE || token.token === TokenType.LEFT_BRACKET) depth++;
    if (token.token === TokenType.RIGHT_BRACE || token.token === TokenType.RIGHT_BRACKET) depth--;
    if (depth > MAX_FILE_NESTING) throw new UsageError(`its JSON is nested more than ${MAX_FILE_NESTING} levels deep`);
    parser.write(token);
  };
  parser.onValue = (element) => {
    if (!readRecord(element)) return;
    if (Array.isArray(element.parent)) element.parent.pop();
    sink.setPosition("record", ++records + 1);
    charsHeld = 0;
  };

  sink.setPosition("record", 1);
  for await (const chunk of text) {
    charsHeld += chunk.length;
    charsRead += chunk.length;
    if (charsHeld > MAX_RECORD_CHARS)
      throw new UsageError("it holds 64 Mi characters of JSON without a whole span or row");
    for (const line of chunk.split(/(?<=\n)/)) {
      try {
        tokenizer.write(line);
      } catch (error) {
        // The parser's own message quotes the file, which holds users' text.
        const isSyntax = error instanceof TokenizerError || error instanceof TokenParserError;
        throw isSyntax ? new UsageError(`it is not valid JSON at line ${lines + 1}`) : error;
      }
      if (line.endsWith("\n")) lines++;
    }
  }
  if (depth > 0) throw new UsageError("its JSON ends early; the file seems to be cut short");
  return known;
}
