import type { Change } from "../model/results.ts";
import { shorten } from "../util/text.ts";
import { sanitize } from "./terminal.ts";

const CHANGES_SHOWN = 10;
const LINES_SHOWN = 6;
const LINE_CHARS = 300;

function formatLines(sign: string, lines: string[]): string[] {
  const hidden = lines.length - LINES_SHOWN;
  const shown = [...lines.slice(0, LINES_SHOWN), ...(hidden > 0 ? [`(${hidden} more)`] : [])];
  return shown.map((line) => `  ${sign} ${sanitize(shorten(line, LINE_CHARS)).replaceAll("\n", " ")}`);
}

/** The newest changes, each as a diff. */
export const formatChanges = (changes: Change[]): string[] => [
  ...(changes.length > CHANGES_SHOWN ? [`--json lists ${changes.length - CHANGES_SHOWN} earlier changes.`] : []),
  ...changes
    .slice(-CHANGES_SHOWN)
    .flatMap(({ at, what, added, removed }) => [
      `The ${what} changed at ${at.slice(0, 16)}Z.`,
      ...formatLines("-", removed),
      ...formatLines("+", added),
    ]),
];
