// Says where an agent's failures are, from its stored runs.
import type { StoredIssue } from "../model/issues.ts";
import type { SliceFinding, Summary } from "../model/results.ts";
import { type Choice, listSliceNotes, selectMeasures } from "../results/query.ts";
import type { Run } from "../results/run.ts";
import { findSlices } from "../results/slices/find.ts";
import { describeWhere } from "../results/where.ts";
import { compareText } from "../util/collections.ts";
import { type IssueList, listIssues } from "./list.ts";

export interface Explanation extends IssueList {
  format: 1;
  agent: string;
  /** The span of the runs that were looked at, or null if there are none. */
  window: Summary["window"] | null;
  runs: number;
  /** Worst first. */
  slices: SliceFinding[];
  notes: string[];
}

/** Takes runs that were read with `issues`, all narrowed to the same slice or all whole. States are those at `until`. */
export function explainRuns(
  agent: string,
  stored: Run[],
  issues: StoredIssue[],
  { until, ...choice }: Choice & { until?: number } = {},
): Explanation {
  const where = stored[0]?.where;
  const measures = selectMeasures(stored, choice).filter(({ source }) => source === "evaluator" || source === "check");
  const runs = [...new Set(measures.flatMap((one) => one.runs))];
  const times = runs.flatMap(({ summary: { window } }) => [window.from, window.to]).sort(compareText);
  const notes = [
    runs.length === 0 && (where ? `No traffic has ${describeWhere(where)}.` : "No run in this range has a rate."),
    runs.length > 0 &&
      measures.every(({ source }) => source === "check") &&
      "There is no success rate, so only the free checks count.",
  ];
  return {
    format: 1,
    agent,
    window: times.length > 0 ? { from: times[0]!, to: times.at(-1)! } : null,
    // Adopted verdicts are a second run of their window.
    runs: new Set(runs.map(({ summary }) => summary.rejudgeOf ?? summary.run)).size,
    ...listIssues(agent, issues, stored, { until }),
    slices: findSlices(measures).filter(({ dimension }) => where?.get(dimension)?.length !== 1 || dimension === "tool"),
    notes: [...notes.filter((note) => typeof note === "string"), ...listSliceNotes(runs)],
  };
}
