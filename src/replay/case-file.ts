// Reads a suite as people keep it: JSON lines, or cases that an editor has spread over many lines.
import { JSONParser } from "@streamparser/json";
import { explainReadError, streamText } from "../traces/sources/files/read-file.ts";
import { isTooDeep, MAX_FILE_NESTING } from "../traces/span.ts";
import { UsageError } from "../util/errors.ts";
import { type Case, caseSchema } from "./case.ts";

const MAX_FILE_CHARS = 200_000_000;

/** The text of a file that a user wrote. */
export async function readText(path: string): Promise<string> {
  let text = "";
  try {
    for await (const piece of streamText(path, () => {})) {
      text += piece;
      if (text.length > MAX_FILE_CHARS) throw new UsageError("it has over 200 million characters. Split it");
    }
  } catch (error) {
    throw explainReadError(path, error);
  }
  return text;
}

export function parseCases(text: string, path: string): Case[] {
  const values: { value: unknown; line: number }[] = [];
  const parser = new JSONParser({ separator: "", paths: ["$"], stringBufferSize: 64 * 1024 });
  let [line, isOpen] = [0, false];
  parser.onToken = () => (isOpen = true);
  parser.onValue = ({ value }) => {
    for (const one of [value].flat()) values.push({ value: one, line });
    isOpen = false;
  };
  const refuse = (at: number, why: string) => new UsageError(`${path}, line ${at}: ${why}.`);
  for (const piece of text.split(/(?<=\n)/)) {
    line++;
    try {
      parser.write(piece);
    } catch {
      // The parser's own message quotes the file, which holds users' text.
      throw refuse(line, /^[<=>]{7}/.test(piece) ? "a merge conflict is still open" : "this is not valid JSON");
    }
  }
  if (isOpen) throw refuse(line, "the last case is cut short");
  return values.map(({ value, line: at }) => {
    if (isTooDeep(value, MAX_FILE_NESTING)) throw refuse(at, `this is nested over ${MAX_FILE_NESTING} levels deep`);
    const { data, error } = caseSchema.safeParse(value);
    if (data) return data;
    const { path: field, message } = error.issues[0]!;
    throw refuse(at, `this is not a case as \`export --format case\` writes it (${field.join(".")}: ${message})`);
  });
}
