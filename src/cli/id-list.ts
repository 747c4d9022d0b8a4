import { readFile } from "node:fs/promises";
import { errorMessage, UsageError } from "../util/errors.ts";

const MAX_IDS = 10_000;

export const TRACE_ID = { pattern: /^[0-9a-f]{32}$/i, expected: "a trace id of 32 hex digits" };
export const RESPONSE_ID = { pattern: /^[a-z]+[_-][\w-]{1,200}$/i, expected: "a response id, such as resp_0a1b2c" };

const HEADER = /^(trace|operation|response|resp)[_ ]?ids?$/i;

/** Ids one to a line, or with commas between them, or as a JSON array or a one-column CSV. Each counts once. */
export async function readIds(path: string, { pattern, expected }: typeof TRACE_ID): Promise<string[]> {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
  } catch (error) {
    throw new UsageError(`${path} could not be read as text in UTF-8: ${errorMessage(error)}`);
  }
  const ids = new Set<string>();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const words = line
      .replace(/#.*/, "")
      .split(/[\s,;"'[\]]+/)
      .filter(Boolean);
    if (ids.size === 0 && HEADER.test(words.join(" "))) continue;
    for (const word of words) {
      if (!pattern.test(word))
        throw new UsageError(`${path}, line ${index + 1}: "${word.slice(0, 80)}" is not ${expected}.`);
      if (ids.add(word).size > MAX_IDS) throw new UsageError(`${path} lists more than ${MAX_IDS} ids. Split it.`);
    }
  }
  if (ids.size === 0) throw new UsageError(`${path} lists no ids. Expected: ${expected}, one to a line.`);
  return [...ids];
}
