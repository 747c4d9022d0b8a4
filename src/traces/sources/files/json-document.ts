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
import { MAX_FILE_NESTING, MAX_RECORD_CHARS } from "../../limits.ts";
import { unreadable } from "../../pieces.ts";
import { readJsonValue, readTableRow, UNKNOWN_RECORD } from "./json-forms.ts";
import { readSpanObject } from "./otlp.ts";
import type { Sink } from "./sink.ts";

const STRING_BUFFER_BYTES = 64 * 1024;
const SCOPE_LISTS = new Set<unknown>(["scopeSpans", "scope_spans", "instrumentationLibrarySpans"]);

/** Keeps the digits of an id or a time that a double would round. */
class ExactTokenizer extends Tokenizer {
  protected override parseNumber(digits: string): number {
    return /^\d{16,}$/.test(digits) ? (digits as unknown as number) : Number(digits);
  }
}

/**
 * Reads JSON that is laid out over many lines, or is one very long line. Spans and rows are taken out as each one
 * ends, so the document is never held whole. Says whether it was in a known form.
 */
export async function readJsonDocument(text: AsyncIterable<string>, sink: Sink): Promise<boolean> {
  let [known, records, charsHeld, lines] = [false, 0, 0, 0];

  function readRecord({ value, parent, stack }: ParsedElementInfo): boolean {
    const holder = stack.at(-1);
    if (stack.length === 0 || (stack.length === 1 && Array.isArray(parent))) {
      if (readJsonValue(value, sink) || (Array.isArray(value) && value.length === 0 && !records)) known = true;
      else if (!Array.isArray(value)) sink.take(unreadable(UNKNOWN_RECORD));
    } else if (holder?.key === "spans" && SCOPE_LISTS.has(stack.at(-3)?.key)) {
      sink.take(readSpanObject(value));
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
    sink.reach("record", ++records + 1);
    charsHeld = 0;
  };

  sink.reach("record", 1);
  for await (const chunk of text) {
    charsHeld += chunk.length;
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
