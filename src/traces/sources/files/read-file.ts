import { errorMessage, UsageError } from "../../../util/errors.ts";
import { MAX_RECORD_CHARS } from "../../limits.ts";
import { parseJson } from "../../values.ts";
import { csvLayoutOf, readCsv } from "./csv.ts";
import { readJsonDocument } from "./json-document.ts";
import { readJsonLines } from "./json-lines.ts";
import type { Sink } from "./sink.ts";
import { peek } from "./text.ts";

const EXPECTED =
  "it is in no known form. Expected OTLP JSON or JSON lines, the portal's CSV export with an operation_Id or " +
  "OperationId column, the JSON of `az monitor app-insights query` or `az monitor log-analytics query`, " +
  "or Foundry's span JSON, each plain or gzipped";

const CAUSES = new Map([
  ["ENOENT", "there is no such file"],
  ["EISDIR", "it is a folder; name the files in it"],
  ["ERR_ENCODING_INVALID_ENCODED_DATA", "it is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8)"],
  ["Z_BUF_ERROR", "its gzip data is cut short"],
  ["Z_DATA_ERROR", "its gzip data is damaged"],
]);

const ENOUGH_CHARS = 64 * 1024;
const LINES_TRIED = 50;
const LONGEST_FIRST_LINE = MAX_RECORD_CHARS / 8;

/** The start of the text: two lines or more, unless they are very long. */
function peekLines(text: AsyncIterable<string>) {
  let [chars, lineEnds] = [0, 0];
  return peek(text, (chunk) => {
    chars += chunk.length;
    lineEnds += chunk.split("\n", 3).length - 1;
    return (lineEnds > 1 && chars > ENOUGH_CHARS) || chars > LONGEST_FIRST_LINE;
  });
}

/**
 * One of the first lines is whole JSON that stands alone. Within a document, a comma or a closing bracket would follow
 * it. The lines before it say nothing, as a line can be cut anywhere.
 */
function isJsonLines(head: string): boolean {
  const lines = head.trim().split(/\n\s*/, LINES_TRIED + 1);
  const standsAlone = (at: number): boolean => at === 0 || !/^[,\]}]/.test(lines[at + 1] ?? "");
  return lines
    .slice(0, LINES_TRIED)
    .some((line, at) => /^[{[]/.test(line) && standsAlone(at) && parseJson(line) !== undefined);
}

async function readKnownForm(text: AsyncIterable<string>, sink: Sink): Promise<boolean> {
  const { head: chunks, all } = await peekLines(text);
  const head = chunks.join("");
  const isJson = /^\s*[{[]/.test(head);
  const layout = isJson ? undefined : csvLayoutOf(head);
  if (layout) return readCsv(all, layout, sink).then(() => true);
  if (isJsonLines(head)) return readJsonLines(all, sink);
  if (isJson) return readJsonDocument(all, sink);
  if (/^[{[]\r?$/m.test(head)) throw new UsageError("other text stands before its JSON. Remove that text");
  // A collector that has seen no traffic leaves an empty file.
  return head.trim() === "" && head.length <= LONGEST_FIRST_LINE;
}

/** Hands all that a file holds to `sink`. */
export async function readTraceFile(path: string, text: AsyncGenerator<string>, sink: Sink): Promise<void> {
  try {
    if (!(await readKnownForm(text, sink))) throw new UsageError(EXPECTED);
  } catch (error) {
    const code = error instanceof Error && "code" in error ? String(error.code) : undefined;
    if (!code && !(error instanceof UsageError)) throw error;
    throw new UsageError(`Cannot read ${path}: ${CAUSES.get(code ?? "") ?? errorMessage(error)}.`, { cause: error });
  } finally {
    await text.return(undefined);
  }
}
