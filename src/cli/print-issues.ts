import Table from "cli-table3";
import type { Issue, IssueFigures, IssueList } from "../issues/list.ts";
import { percent } from "../util/text.ts";
import { sanitize } from "./terminal.ts";

const ISSUES_SHOWN = 20;

const formatTime = (time: string): string => time.slice(5, 16).replace("T", " ");

const formatShare = ({ share }: IssueFigures): string =>
  share ? `${percent(share.estimate)} (${percent(share.low)} to ${percent(share.high)})` : "-";

const formatState = ({ state, changes, firstSeen }: Issue): string =>
  state === "ignored" ? state : `${state} since ${formatTime(changes.at(-1)?.since ?? firstSeen)}`;

export function formatIssues({ issues, remainder }: IssueList): string[] {
  if (issues.length + remainder.picks === 0) return ["No issues."];
  const table = new Table({
    head: ["Id", "Issue", "Share of traffic (95%)", "Picks", "State (UTC)"],
    colWidths: [null, 56],
    wordWrap: true,
    style: { head: [], border: [], compact: true },
  });
  const shown = issues
    .toSorted((a, b) => Number(a.state === "ignored") - Number(b.state === "ignored"))
    .slice(0, ISSUES_SHOWN);
  for (const issue of shown)
    table.push([issue.id, sanitize(issue.title), formatShare(issue), issue.picks, formatState(issue)]);
  if (remainder.picks > 0) table.push(["", "(failures in no issue)", formatShare(remainder), remainder.picks, ""]);
  const hidden = issues.length - shown.length;
  return [table.toString(), ...(hidden > 0 ? [`--json lists ${hidden} more.`] : [])];
}
