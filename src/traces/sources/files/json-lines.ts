import { MAX_RECORD_CHARS } from "../../limits.ts";
import { unreadable } from "../../pieces.ts";
import { parseJson } from "../../values.ts";
import { readJsonValue, UNKNOWN_RECORD } from "./json-forms.ts";
import type { Sink } from "./sink.ts";

/** An id written as a bare number, which `JSON.parse` would round. Inside a string the quotes are escaped. */
const BARE_ID = /(Id"|_id")(\s*:\s*)(\d{16,})(?=\s*[,}])/g;

/** Whether any line was in a known form. A broken line, such as the last of a file being written, costs only itself. */
export async function readJsonLines(text: AsyncIterable<string>, sink: Sink): Promise<boolean> {
  let known = false;
  let lineNumber = 0;

  function readLine(line: string): void {
    sink.reach("line", ++lineNumber);
    if (line.length > MAX_RECORD_CHARS) return sink.take(unreadable("a line longer than 64 Mi characters"));
    const trimmed = line.trim();
    if (trimmed === "") return;
    const value = parseJson(trimmed.replace(BARE_ID, '$1$2"$3"'));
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
