// Reads a file of labels: CSV as any spreadsheet saves it, JSON lines, or a JSON array.
import type { Label } from "../model/labels.ts";
import { parseJson } from "../traces/span.ts";
import { isRecord } from "../util/collections.ts";
import { readCsv } from "../util/csv.ts";
import { asText, shorten } from "../util/text.ts";

export interface LabelRow {
  /** Such as "Row 7", counted as a spreadsheet or an editor does. */
  place: string;
  traceId: string;
  evaluator: string;
  /** These three are empty or absent where the file leaves them blank. */
  agent: string;
  note: string;
  label?: Label["label"];
  author?: string | undefined;
  /** A run that holds its pick, for an id that several files use. */
  run?: string | undefined;
  /** It answers no review, even if one drew its pick. */
  volunteered?: boolean | undefined;
}

export interface LabelFile {
  rows: LabelRow[];
  problems: string[];
}

export const MAX_AUTHOR_CHARS = 256;

const REQUIRED = ["traceId", "evaluator", "label"] as const;
const COLUMNS = [...REQUIRED, "agent", "note", "reviewer", "run"] as const;
type Cells = Partial<Record<(typeof COLUMNS)[number], unknown>>;

/** A spreadsheet saves TRUE and FALSE in its own language, and may give 1 and 0 decimals. */
const PASS = /^(pass(ed)?|y(es)?|true|wahr|vrai|verdadero|1([.,]0+)?)$/i;
const FAIL = /^(fail(ed)?|no?|false|falsch|faux|falso|0([.,]0+)?)$/i;

export const quote = (text: string): string => JSON.stringify(shorten(text, 80));

function findColumn(name: string): keyof Cells | undefined {
  const bare = name.toLowerCase().replace(/[\s"'_-]/g, "");
  return COLUMNS.find((column) => column.toLowerCase() === bare);
}

/** A leading apostrophe marks text for a spreadsheet, and `="…"` does the same. */
const readCell = (value: unknown): string =>
  asText(value ?? "")
    .trim()
    .replace(/^'|^="(.*)"$/s, "$1");

function addRow(file: LabelFile, place: string, named: [string, unknown][]): void {
  const cells: Cells = Object.fromEntries(named.map(([name, value]) => [findColumn(name) ?? "", value]));
  const [traceId = "", evaluator = "", given = "", agent = "", note = "", reviewer = "", run] = COLUMNS.map((one) =>
    readCell(cells[one]),
  );
  const label = PASS.test(given) ? "pass" : FAIL.test(given) ? "fail" : undefined;
  const problem = [
    given && !label && `the label ${quote(given)} is neither pass nor fail. Leave it blank to skip a pick`,
    given && !traceId && "it has a label but no traceId",
    given && !evaluator && "it has a label but no evaluator",
    label &&
      (note + reviewer).includes("\uFFFD") &&
      `its ${note.includes("\uFFFD") ? "note" : "reviewer"} is not UTF-8 text. Save the file as UTF-8 (in Excel, as CSV UTF-8)`,
    reviewer.length > MAX_AUTHOR_CHARS && `its reviewer ${quote(reviewer)} is too long to be a name`,
  ].find(Boolean);
  if (problem) file.problems.push(`${place}: ${problem}.`);
  else if (traceId && evaluator)
    file.rows.push({ place, traceId, evaluator, agent, note, label, author: reviewer || undefined, run });
}

function readJson(text: string, file: LabelFile): void {
  const whole = parseJson(text);
  const entries = Array.isArray(whole)
    ? whole.map((value: unknown, index) => ({ place: `Entry ${index + 1}`, value }))
    : text
        .split(/\r\n?|\n/)
        .flatMap((line, index) => (line.trim() ? [{ place: `Line ${index + 1}`, value: parseJson(line.trim()) }] : []));
  const hasLabels = entries.some(
    ({ value }) => isRecord(value) && Object.keys(value).map(findColumn).includes("label"),
  );
  for (const { place, value } of entries) {
    if (hasLabels && isRecord(value)) addRow(file, place, Object.entries(value));
    else file.problems.push(`${place}: it is not a JSON object with ${REQUIRED.join(", ")}.`);
  }
}

async function readTable(text: string, file: LabelFile): Promise<void> {
  const hasHeader = await readCsv(text, [text], {
    isHeader: (cells) => REQUIRED.every((column) => cells.map(findColumn).includes(column)),
    onHeader(names, { row }) {
      const twice = COLUMNS.find((column) => names.filter((name) => findColumn(name) === column).length > 1);
      if (twice) file.problems.push(`Row ${row}: two columns are named ${twice}. Keep one.`);
    },
    onRow: (cells, { row }) => addRow(file, `Row ${row}`, cells),
    onFault: (_, { row }) =>
      file.problems.push(`Row ${row}: it is cut short, or a quotation mark in it is never closed.`),
  });
  if (!hasHeader)
    file.problems.push(`No row names the columns ${REQUIRED.join(", ")}. The file must be UTF-8 CSV or JSON lines.`);
}

export async function parseLabelFile(saved: string): Promise<LabelFile> {
  const file: LabelFile = { rows: [], problems: [] };
  const text = saved.replace(/^\uFEFF/, "");
  if (/^\s*[{[]/.test(text)) readJson(text, file);
  else await readTable(text, file);
  return file;
}
