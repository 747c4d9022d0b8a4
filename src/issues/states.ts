// Decides when an issue is fixed and when it has returned, by sequential tests on its share of each window.
// docs/issues.md gives the method, and bench/issues.ts measures it.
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
/** Some issues occur only by day. Until a whole day has shown its gaps, an issue must be gone for longer than a night. */
const NIGHT_HOURS = 18;
const MIN_WINDOWS = 4;
const KEPT_WINDOWS = 240;

const NOTHING: Counts = { size: 0, hits: 0, unexplained: 0 };
export const NEW_TRACKER: Tracker = {
  changes: [],
  level: NOTHING,
  levelWindows: 0,
  levelSince: 0,
  gap: 0,
  longestGap: 0,
};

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

const clamp = (share: number): number => Math.min(0.99, Math.max(1e-9, share));

/** The share that is assumed to hold, and the one that a change would bring. */
function listHypotheses({ level, changes }: Tracker): [assumed: number, claimed: number] {
  const last = changes.at(-1);
  if (last?.state !== "fixed") return [clamp(shareOf(level)), clamp(shareOf(level) * RESIDUE)];
  // One occurrence is added, since a clean stretch shows only that the share is small.
  const residue = Math.max((level.hits + 1) / level.size, last.before / 50);
  return [clamp(residue), clamp(Math.max(last.before, 4 * residue))];
}

function isFixed({ level, levelWindows, levelSince, longestGap, stretch }: Tracker, now: number): boolean {
  const { windows, since, size, unexplained } = stretch!;
  const knowsItsGaps = levelWindows >= 24 && since - levelSince >= 24 * HOUR;
  return (
    (knowsItsGaps || windows >= NIGHT_HOURS || now - since >= NIGHT_HOURS * HOUR) &&
    windows >= Math.max(MIN_WINDOWS, 1.25 * longestGap) &&
    shareOf(stretch!) <= Math.min(MAX_RESIDUE, shareOf(level) * RESIDUE) &&
    measureDifference(level, stretch!) >= FIXED_EVIDENCE &&
    // If as many more failures are in no issue, the model may only have stopped recognising this one.
    unexplained / size - level.unexplained / level.size < shareOf(level) / 2
  );
}

/**
 * Adds a window, by a CUSUM test. `level` holds the windows since the last change. `stretch` holds the latest ones for
 * as long as they speak for another change, and joins the level once they no longer do. `gap` counts the windows since
 * the last occurrence.
 */
export function advanceTracker(
  before: Tracker,
  counts: Counts,
  window: Pick<IssueWindow, "from" | "to" | "live">,
): Tracker {
  const { size, hits } = counts;
  if (size === 0 || (before.level.size === 0 && hits === 0)) return before;
  if (before.level.size === 0) return { ...before, level: counts, levelWindows: 1, levelSince: window.from };
  const wasFixed = before.changes.at(-1)?.state === "fixed";
  const [assumed, claimed] = listHypotheses(before);
  const old = before.stretch ?? { ...NOTHING, windows: 0, since: window.from, score: 0 };
  const score = old.score + size * logLikelihoodRatio(hits / size, claimed, assumed);
  const stretch = { ...addCounts(old, counts), windows: old.windows + 1, since: old.since, score };
  // A stray occurrence does not end a gap.
  const endsGap = hits > 0 && hits / size > shareOf(before.level) * RESIDUE;
  const tracker = {
    ...before,
    stretch,
    gap: endsGap || wasFixed ? 0 : before.gap + 1,
    longestGap: Math.max(before.longestGap, endsGap ? before.gap : 0),
  };
  if (wasFixed ? score >= RETURNED_EVIDENCE : isFixed(tracker, window.to)) {
    const change: StateChange = {
      state: wasFixed ? "returned" : "fixed",
      at: window.to,
      since: stretch.since,
      before: shareOf(before.level),
      after: shareOf(stretch),
      live: window.live,
    };
    const level = addCounts(NOTHING, stretch);
    const changes = [...before.changes, change];
    return { ...tracker, changes, level, levelWindows: stretch.windows, levelSince: stretch.since, stretch: undefined };
  }
  // A share that has settled lower, and is not fixed, must become the level, or its later fix would not be seen.
  const hasSettled =
    !wasFixed && stretch.windows >= 2 * NIGHT_HOURS && stretch.hits >= 10 && shareOf(stretch) > MAX_RESIDUE;
  if (score > 0 && !hasSettled) return tracker;
  const keep = hasSettled ? 0 : Math.min(1, REMEMBERED_HITS / (before.level.hits + 1));
  const level = addCounts(before.level, stretch, keep);
  return { ...tracker, level, levelWindows: before.levelWindows + stretch.windows, stretch: undefined };
}

const replay = (tracker: Tracker | undefined, issue: StoredIssue, windows: IssueWindow[]): Tracker =>
  windows.reduce((last, window) => advanceTracker(last, countInWindow(window, issue), window), tracker ?? NEW_TRACKER);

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
