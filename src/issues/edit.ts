// Changes to an agent's list of issues, whether the model or the user asks for them. Pure.
import type { AgentIssues, PickReference, RunReference, StoredIssue, TitleSource } from "../model/issues.ts";
import type { Summary } from "../model/results.ts";
import type { Eraser } from "../privacy/eraser.ts";
import { summaryWindow } from "../results/repository.ts";
import { compareText } from "../util/collections.ts";

export const referToRun = (summary: Summary): RunReference => ({ run: summary.run, from: summaryWindow(summary).from });
export const toReference = ({ run, from, key }: PickReference): PickReference => ({ run, from, key });

export const replaceIssue = (stored: AgentIssues, id: string, change: Partial<StoredIssue>): AgentIssues => ({
  ...stored,
  issues: stored.issues.map((issue) => (issue.id === id ? { ...issue, ...change } : issue)),
});

/** Where and by what an issue was seen. */
export type Sighting = Pick<StoredIssue, "causes" | "foundBy" | "firstSeen" | "lastSeen">;

export const joinSightings = (all: Sighting[]): Sighting => ({
  causes: [...new Set(all.flatMap(({ causes }) => causes))],
  foundBy: [...new Set(all.flatMap(({ foundBy }) => foundBy))],
  firstSeen: all.map(({ firstSeen }) => firstSeen).sort(compareText)[0]!,
  lastSeen: all
    .map(({ lastSeen }) => lastSeen)
    .sort(compareText)
    .at(-1)!,
});

/** The new issue is the last of the list. An id is never given out twice. */
export function addIssue(stored: AgentIssues, issue: Omit<StoredIssue, "id" | "changes">): AgentIssues {
  const id = `i${stored.lastId + 1}`;
  const added = { id, ...issue, causes: [id, ...issue.causes], changes: [] };
  return { ...stored, lastId: stored.lastId + 1, issues: [...stored.issues, added] };
}

/** `kept` keeps its id and its title. The other's id goes on standing for it. */
export function mergeIssues(stored: AgentIssues, kept: StoredIssue, other: StoredIssue): AgentIssues {
  const issues = stored.issues.filter(({ id }) => id !== other.id);
  return replaceIssue({ ...stored, issues }, kept.id, joinSightings([kept, other]));
}

export const ERASED_TITLE = "(Its title was erased)";

/**
 * Removes the titles that were worded from an erased pick, or gives `undefined` if there is none. Their other picks are
 * offered to the model again, which words a new title from them.
 */
export function eraseTitles(stored: AgentIssues, eraser: Eraser): AgentIssues | undefined {
  const isErased = (source: TitleSource) => eraser.matchesLabel(source.key) || eraser.matches(source);
  const found = stored.issues.filter(({ namedFrom }) => namedFrom?.some(isErased));
  if (found.length === 0) return undefined;
  return found.reduce((next, { id, title, source, namedFrom }) => {
    const placeholder = source === "judge" ? ERASED_TITLE : title.replace(/returns: .*/s, "returns an error");
    const others = source === "judge" ? namedFrom!.filter((one) => !isErased(one)).slice(0, 3) : [];
    const change = { title: placeholder, untitled: true, namedFrom: undefined };
    return replaceIssue({ ...next, waiting: [...others, ...next.waiting] }, id, change);
  }, stored);
}
