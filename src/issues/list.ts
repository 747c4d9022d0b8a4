// Lists an agent's issues over a period, each with its share of the traffic.
import type { StoredIssue } from "../model/issues.ts";
import type { Rate, Summary } from "../model/results.ts";
import { countSymptoms, isInRemainder, REMAINDER } from "../results/issues.ts";
import { itemKey } from "../results/items.ts";
import { findLowestRate, findMeasure, ofSource } from "../results/measure.ts";
import { type Selection, selectMeasures } from "../results/query.ts";
import { summaryWindow } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { compareText } from "../util/collections.ts";
import { DAY, isoTime } from "../util/time.ts";
import { findState, type IssueState } from "./states.ts";

/** An issue that has not been seen for this long before a period is left out of its list. */
const LISTED_FOR = 14 * DAY;
const MAX_COUNTED_IDS = 20;

export type Share = Pick<Rate, "estimate" | "low" | "high">;

export interface IssueFigures {
  /** Of all the period's traffic. Null where the picks have no weights, or nothing that finds the issue saw the period. */
  share: Share | null;
  picks: number;
  /** Those of its picks, newest first, and then some traces that were counted but not picked, such as crashes. */
  traceIds: string[];
}

export interface Issue extends IssueFigures, Pick<StoredIssue, "id" | "title" | "source" | "firstSeen" | "lastSeen"> {
  agent: string;
  state: IssueState;
  /** The versions of the agent that had it in the period. */
  versions: string[];
  /** Each time that it was fixed or returned: when that was decided, and about when it began. */
  changes: { state: IssueState; at: string; since: string }[];
  /** Its share of each run that can tell of it, oldest first. Only when one issue is asked for. */
  trend?: (Summary["window"] & { share: Share })[];
}

export interface IssueList {
  /** The most traffic first. */
  issues: Issue[];
  /** The failed picks that are in no issue. */
  remainder: IssueFigures & {
    /** Those of them that no model was offered. Their runs are left out of the shares of the judge's issues. */
    ungrouped: number;
  };
  /** The lowest success rate of any evaluator or, with no judge, of any check. */
  lowest: { name: string; rate: Rate } | null;
}

export const toShare = ({ estimate, low, high }: Rate): Share => ({
  estimate: 1 - estimate,
  low: 1 - high,
  high: 1 - low,
});

const listTrend = (selection: Selection | undefined): Issue["trend"] =>
  (selection?.runs ?? []).flatMap(({ summary, measures }) => {
    const { rate } = findMeasure(measures, selection!)!;
    return rate ? { ...summary.window, share: toShare(rate) } : [];
  });

/** Takes runs that were read with `issues`. With `only`, it lists that issue however old, with its trend. */
export function listIssues(
  agent: string,
  stored: StoredIssue[],
  runs: Run[],
  { only, until = Infinity }: { only?: StoredIssue; until?: number } = {},
): IssueList {
  const measures = selectMeasures(runs);
  const selections = ofSource(measures, "issue");
  const select = (name: string) => selections.find((one) => one.name === name);
  const counted = select(REMAINDER)?.runs ?? runs;
  const start = counted.reduce((from, { summary }) => Math.min(from, summaryWindow(summary).from), Infinity);

  function describe(name: string, causes: string[] = []): IssueFigures & Pick<Issue, "versions"> {
    const selection = select(name);
    const own = (selection?.runs ?? counted).toReversed();
    const picks = own
      .flatMap((run) => run.picks)
      .filter((pick) => (name === REMAINDER ? isInRemainder(pick) : pick.issues?.includes(name)));
    const parts = own
      .flatMap((run) => run.parts)
      .flatMap((part) => (countSymptoms(part, causes) ?? []).map(({ traceIds }) => ({ ...part, traceIds })));
    const unpicked = parts.flatMap(({ traceIds }) => traceIds).slice(0, MAX_COUNTED_IDS);
    return {
      share: selection?.rate ? toShare(selection.rate) : null,
      picks: picks.length,
      traceIds: [...new Set([...picks.map((pick) => pick.traceId ?? itemKey(pick)), ...unpicked])],
      versions: [...new Set([...picks, ...parts].flatMap(({ version }) => version ?? []))].sort(compareText),
    };
  }

  const issues = (only ? [only] : stored).flatMap((issue): Issue[] => {
    const { id, title, source, causes, firstSeen, lastSeen } = issue;
    const { share, picks, traceIds, versions } = describe(id, causes);
    const isRecent = Date.parse(lastSeen) >= start - LISTED_FOR && Date.parse(firstSeen) < until;
    const hasHistory = counted.some(({ summary, where }) => summary.purpose === "monitoring" && !where);
    if (!only && traceIds.length === 0 && !(isRecent && hasHistory)) return [];
    const changes = issue.changes
      .filter(({ at }) => at <= until)
      .map(({ state, at, since }) => ({ state, at: isoTime(at), since: isoTime(since) }));
    const figures = { share, picks, traceIds, firstSeen, lastSeen, source, versions, changes };
    return [
      { id, agent, title, state: findState(issue, until), ...figures, ...(only && { trend: listTrend(select(id)) }) },
    ];
  });
  const { versions: _versions, ...remainder } = describe(REMAINDER);
  return {
    issues: issues.sort((a, b) => (b.share?.estimate ?? 0) - (a.share?.estimate ?? 0) || b.picks - a.picks),
    remainder: { ...remainder, ungrouped: select(REMAINDER)?.skipped ?? 0 },
    lowest: findLowestRate(measures) ?? null,
  };
}
