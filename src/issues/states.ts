// Decides when an issue is fixed and when it has returned, by sequential tests on its share of each window.
// docs/reference/issues.md gives the method, and bench/issues.ts measures it.
import type { AgentIssues, Counts, IssueWindow, StateChange, StoredIssue, Tracker } from "../model/issues.ts";
import { REMAINDER } from "../results/issues.ts";
import { logLikelihoodRatio } from "../stats/history.ts";
import { compareText, getOwn, groupBy, sumBy } from "../util/collections.ts";
import { HOUR } from "../util/time.ts";

/** The log-likelihood ratios at which a change is claimed. Chance passes `t` less than once in e^t tries. */
const FIXED_EVIDENCE = 11;
const RETURNED_EVIDENCE = 11;
/** A fixed issue may keep this part of its share, and at most `MAX_RESIDUE` of the traffic, as a model misplaces some failures. */
const RESIDUE = 0.1;
const MAX_RESIDUE = 0.005;
/** The level follows a share that drifts, as it remembers about this many occurrences. */
const REMEMBERED_HITS = 100;
/** Some issues occur only by day, so one must be gone for longer than a night: this many hours, or shorter windows. */
const NIGHT = 20;
/** It must also be gone for this much longer than it ever was before. */
const GAP_MARGIN = 1.25;
const KEPT_WINDOWS = 240;

const NOTHING: Counts = { size: 0, hits: 0, unexplained: 0 };
export const NEW_TRACKER: Tracker = { changes: [], level: NOTHING, longestGap: 0 };

export const addCounts = (a: Counts, b: Counts, keep = 1): Counts => ({
  size: a.size * keep + b.size,
  hits: a.hits * keep + b.hits,
  unexplained: a.unexplained * keep + b.unexplained,
});
export const shareOf = ({ hits, size }: Counts): number => size && hits / size;

/** What a window shows of an issue. Its size is 0 if nothing that finds the issue saw it. */
export function countInWindow({ sizes, hits }: IssueWindow, { foundBy, causes, source }: StoredIssue): Counts {
  const size = Math.max(0, ...foundBy.map((series) => getOwn(sizes, series) ?? 0));
  const own = sumBy(causes, (cause) => getOwn(hits, cause) ?? 0);
  return { size, hits: Math.min(size, own), unexplained: source === "judge" && size > 0 ? (hits[REMAINDER] ?? 0) : 0 };
}

/** The log-likelihood ratio of two shares against one, which allows for how little may be known of either. */
export function measureDifference(a: Counts, b: Counts): number {
  const common = shareOf(addCounts(a, b));
  return sumBy([a, b], (one) => one.size * logLikelihoodRatio(shareOf(one), shareOf(one), common));
}

type Stretch = NonNullable<Tracker["stretch"]>;
/** Whether the stretch proves a change, may still come to, or has been refuted. */
type Finding = "changed" | "undecided" | "refuted";

function testFix({ level, longestGap }: Tracker, stretch: Stretch, now: number): Finding {
  const { windows, since, size, unexplained } = stretch;
  if (shareOf(stretch) > Math.min(MAX_RESIDUE, shareOf(level) * RESIDUE)) return "refuted";
  const isFixed =
    (windows >= NIGHT || now - since >= NIGHT * HOUR) &&
    windows >= GAP_MARGIN * longestGap &&
    measureDifference(level, stretch) >= FIXED_EVIDENCE &&
    // If as many more failures are in no issue, the model may only have stopped recognising this one.
    unexplained / size - level.unexplained / level.size < shareOf(level) / 2;
  return isFixed ? "changed" : "undecided";
}

/** A CUSUM test of the share before the fix against what has been left since. */
function testReturn({ level, changes }: Tracker, stretch: Stretch): Finding {
  const { before } = changes.at(-1)!;
  // One occurrence is added, since clean windows show only that the share is small.
  const left = Math.min(0.2, Math.max((level.hits + 1) / level.size, before / 50));
  const evidence = stretch.size * logLikelihoodRatio(shareOf(stretch), Math.min(0.9, Math.max(before, 4 * left)), left);
  return evidence >= RETURNED_EVIDENCE ? "changed" : evidence > 0 ? "undecided" : "refuted";
}

/**
 * Adds a window. `level` holds the windows since the last change of state. `stretch` holds the latest ones for as long
 * as they speak for another change, and joins the level once they no longer do.
 */
export function advanceTracker(
  tracker: Tracker,
  counts: Counts,
  { from, to, live }: Pick<IssueWindow, "from" | "to" | "live">,
): Tracker {
  const { level, changes, longestGap, stretch: old = { ...NOTHING, windows: 0, since: from } } = tracker;
  if (counts.size === 0) return tracker;
  if (level.size === 0) return counts.hits > 0 ? { ...tracker, level: counts } : tracker;
  const stretch = { ...addCounts(old, counts), windows: old.windows + 1, since: old.since };
  const wasFixed = changes.at(-1)?.state === "fixed";
  const finding = wasFixed ? testReturn(tracker, stretch) : testFix(tracker, stretch, to);
  if (finding === "undecided") return { ...tracker, stretch };
  if (finding === "refuted") {
    const keep = Math.min(1, REMEMBERED_HITS / (level.hits + 1));
    return {
      changes,
      level: addCounts(level, stretch, keep),
      longestGap: Math.max(longestGap, wasFixed ? 0 : old.windows),
    };
  }
  const [state, before, after] = [wasFixed ? "returned" : "fixed", shareOf(level), shareOf(stretch)] as const;
  const change: StateChange = { state, at: to, since: stretch.since, before, after, live };
  return { changes: [...changes, change], level: addCounts(NOTHING, stretch), longestGap };
}

function replay(start: Tracker | undefined, issue: StoredIssue, windows: IssueWindow[]): Tracker {
  return windows.reduce((tracker, window) => {
    // Otherwise, while grouping fails, only the windows in which nothing failed would count.
    const isHidden = window.ungrouped && issue.source === "judge" && tracker.changes.at(-1)?.state !== "fixed";
    return isHidden
      ? { ...tracker, stretch: undefined }
      : advanceTracker(tracker, countInWindow(window, issue), window);
  }, start ?? NEW_TRACKER);
}

/** Adds or replaces windows, which may come in any order and more than once, and decides every issue's state anew. */
export function decideStates(stored: AgentIssues, added: IssueWindow[] = []): AgentIssues {
  const all = [...stored.windows, ...added].filter(({ to }) => to > (stored.foldedUntil ?? -Infinity));
  const windows = [...groupBy(all, ({ run }) => run).values()]
    .map((same) => ({ ...same.at(-1)!, live: same.some(({ live }) => live) }))
    .sort((a, b) => a.to - b.to || compareText(a.run, b.run));
  const folded = windows.splice(0, Math.max(0, windows.length - KEPT_WINDOWS));
  const trackers = Object.fromEntries(
    stored.issues.map((issue) => [issue.id, replay(stored.trackers[issue.id], issue, folded)]),
  );
  const issues = stored.issues.map((issue) => ({
    ...issue,
    changes: replay(trackers[issue.id], issue, windows).changes,
  }));
  return { ...stored, issues, windows, trackers, foldedUntil: folded.at(-1)?.to ?? stored.foldedUntil };
}

export type IssueState = "open" | "fixed" | "returned" | "ignored";

/** The state after the windows that end by `time`. */
export const findState = ({ ignored, changes }: StoredIssue, time = Infinity): IssueState =>
  ignored ? "ignored" : (changes.findLast(({ at }) => at <= time)?.state ?? "open");
