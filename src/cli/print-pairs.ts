// How compare and gate print differences and pairs, and the gate what changed since its baseline.
import type { BaselineResult, BaselineRow, ChangedCase } from "../releases/gate-check.ts";
import type { Pairs } from "../releases/compare.ts";
import type { Difference } from "../stats/difference.ts";
import { percent, shorten } from "../util/text.ts";
import { toCell, toCodeSpan } from "./markdown.ts";

const CASES_SHOWN = 20;
const CELL_CHARS = 200;

export const formatPoints = (share: number): string => `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}`;

export const formatDifference = (difference: Difference | null): string =>
  difference
    ? `${formatPoints(difference.estimate)} (${formatPoints(difference.low)} to ${formatPoints(difference.high)})`
    : "";

export const formatPairs = ({ better, worse, same, unpaired }: Pairs): string =>
  `${better} better, ${worse} worse, ${same} same, ${unpaired} unpaired`;

function formatCases(title: string, rows: BaselineRow[], pick: (row: BaselineRow) => ChangedCase[]): string[][] {
  const cell = (text?: string): string => (text ? toCell(shorten(text, CELL_CHARS)) : "");
  const cases = rows.flatMap((row) => pick(row).map((one) => ({ ...one, evaluator: row.evaluator })));
  if (cases.length === 0) return [];
  const lines = cases
    .slice(0, CASES_SHOWN)
    .map(
      (one) =>
        `| ${[one.case, one.evaluator, one.request ?? (one.traceId ? `Trace ${one.traceId}` : ""), one.reason].map(cell).join(" | ")} |`,
    );
  return [
    [`#### ${title}: ${new Set(cases.map((one) => one.case)).size}`],
    ["| Case | Evaluator | Request | Reason |", "|---|---|---|---|", ...lines],
    cases.length > CASES_SHOWN ? [`And ${cases.length - CASES_SHOWN} more rows, which --json lists.`] : [],
  ];
}

export function formatBaseline({ run, pairBy, evaluators }: BaselineResult): string[][] {
  if (evaluators.length === 0) return [];
  const rows = evaluators.map(({ evaluator, before, after, difference, verdict, pairs }) => {
    const cells = [toCell(evaluator), percent(before.estimate), percent(after.estimate), formatDifference(difference)];
    return `| ${cells.join(" | ")} | ${verdict}${pairs ? `: ${formatPairs(pairs)}` : ""} |`;
  });
  const method =
    pairBy === undefined
      ? ". If both ran the same tasks, --pair-by finds smaller drops, and cases that were left out"
      : `, paired by ${toCodeSpan(pairBy)}`;
  return [
    [`Against the baseline ${toCodeSpan(run)}${method}.`],
    ["| Evaluator | Baseline | This run | Difference in points | This run is |", "|---|--:|--:|--:|---|", ...rows],
    ...formatCases("Newly failing", evaluators, (row) => row.newlyFailing),
    ...formatCases("Absent or unscored, and counted as failed", evaluators, (row) => row.lost),
    ...formatCases("Fixed", evaluators, (row) => row.fixed),
  ];
}
