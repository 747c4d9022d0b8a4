// Puts users' text into the Markdown of a pull request as text.

/**
 * Names and causes go in code spans, the one place where a pull request makes no link, mention, tag or emoji of them.
 * The fence is longer than any run of backticks inside.
 */
export function toCodeSpan(text: string): string {
  const line = text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]+/gu, " ");
  const longest = (line.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const [fence, pad] = ["`".repeat(longest + 1), longest > 0 ? " " : ""];
  return `${fence}${pad}${line}${pad}${fence}`;
}

/** A pipe ends a cell even in a code span, and a backslash before its escape could undo that. */
export const toCell = (text: string): string =>
  toCodeSpan(text).replace(/\\*\|/g, (found) => `${found.slice(0, -1).repeat(2)}\\|`);
