// Reads values as Python prints them. Emitters and Azure's exporter call `str()` on what is not text, and `json.dumps`
// writes NaN, which JSON does not have.
import { MAX_NESTING, parseJson } from "../span.ts";

const STRING = /\s*b?('[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")/sy;
const CONSTANT = /\s*(?:(-?\d[\d.]*(?:[eE][+-]?\d+)?)|([Tt]rue|[Ff]alse)\b|(?:None|null|NaN|nan|-?Infinity|-?inf)\b)/y;
/** An enum's member, as in `<Role.USER: 'user'>`. */
const ENUM = /\s*<[\w.]+: '?([^<>']*)'?>/y;
const OPENING = /\s*([[{]|[\w.]*\()/y;
const KEYWORD = /\s*(\w+)=/y;
const COLON = /\s*:/y;
const COMMA = /\s*,/y;
const CLOSING = { "[": /\s*\]/y, "{": /\s*\}/y, "(": /\s*\)/y };

const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", b: "\b", f: "\f" };

const unquote = (literal: string): string =>
  literal
    .slice(1, -1)
    .replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)/gs, (_, escape: string) =>
      escape.length > 1 ? String.fromCodePoint(parseInt(escape.slice(1), 16)) : (ESCAPES[escape] ?? escape),
    );

/** Returns undefined if the text is no such value. `Name(key=value)` becomes an object, and a tuple a list. */
export function parsePython(text: string): unknown {
  let at = 0;

  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  }

  function expect(pattern: RegExp): RegExpExecArray {
    const match = take(pattern);
    if (!match) throw new SyntaxError("Not a Python value");
    return match;
  }

  function readValue(depth: number): unknown {
    let match;
    if ((match = take(STRING))) return unquote(match[1]!);
    if ((match = take(CONSTANT))) return match[1] ? Number(match[1]) : match[2] ? /^t/i.test(match[2]) : null;
    if ((match = take(ENUM))) return match[1];
    if (depth === MAX_NESTING) throw new RangeError("Nested too deeply");
    const start = at;
    const opening = expect(OPENING)[1]!;
    const bracket = opening.at(-1) as keyof typeof CLOSING;
    const items: unknown[] = [];
    const entries: [string, unknown][] = [];
    // Python ends only a tuple on a comma, so elsewhere that is still a mistake.
    for (let first = true; !((first || bracket === "(") && take(CLOSING[bracket])); first = false) {
      const key = bracket === "{" ? String(readValue(depth + 1)) : bracket === "(" ? take(KEYWORD)?.[1] : undefined;
      if (bracket === "{") expect(COLON);
      if (key === undefined) items.push(readValue(depth + 1));
      else entries.push([key, readValue(depth + 1)]);
      if (!take(COMMA) && expect(CLOSING[bracket])) break;
    }
    // What has unnamed fields, such as `Decimal('1.5')` or a date, stays text.
    if (opening.length > 1 && items.length > 0) return text.slice(start, at).trim();
    return opening === "[" || opening === "(" ? items : Object.fromEntries(entries);
  }

  try {
    const value = readValue(0);
    return text.slice(at).trim() ? undefined : value;
  } catch {
    return undefined;
  }
}

/** Parses JSON, or a list, tuple or dict as Python prints it. Returns undefined for other text. */
export function parseJsonOrPython(text: string): unknown {
  const value = parseJson(text);
  return value === undefined && /^\s*[[{(]/.test(text) ? parsePython(text) : value;
}
