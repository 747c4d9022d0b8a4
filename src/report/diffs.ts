// Shortens an agent's changes for the page.
import type { Change } from "../model/results.ts";
import { shorten } from "../util/text.ts";
import { takeFitting } from "./model.ts";

const MAX_LINES = 12;
const LINE_CHARS = 400;
/** Their share of the agent's room on the page. */
const SHARE = 0.1;

const shortenLines = (lines: string[]): string[] => [
  ...lines.slice(0, MAX_LINES).map((line) => shorten(line, LINE_CHARS)),
  ...(lines.length > MAX_LINES ? [`(${lines.length - MAX_LINES} more lines)`] : []),
];

/** Gives the newest first. */
export const fitChanges = (changes: Change[], room: number): Change[] =>
  takeFitting(
    changes.toReversed().map((one) => ({ ...one, added: shortenLines(one.added), removed: shortenLines(one.removed) })),
    room * SHARE,
  );
