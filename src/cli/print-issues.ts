import Table from "cli-table3";
import type { Issue, IssueList } from "../issues/list.ts";
import { NO_TIME } from "../model/interaction.ts";
import { shorten } from "../util/text.ts";
import { DAY } from "../util/time.ts";
import { formatLowest, formatRate } from "./print-runs.ts";
import { sanitize } from "./terminal.ts";

function formatState({ state, changes, firstSeen }: Issue): string {
  const since = changes.at(-1)?.since ?? firstSeen;
  const hasTime = Date.parse(since) > NO_TIME + DAY;
  return state === "ignored" || !hasTime ? state : `${state} since ${since.slice(5, 16).replace("T", " ")}`;
}

/** The lowest rate, and then the first `most` issues. Ignored ones come last. */
export function formatIssues({ issues, remainder, lowest }: IssueList, most: number): string[] {
  const lead = formatLowest(lowest);
  if (issues.length + remainder.picks === 0) return [...lead, "No issues."];
  const table = new Table({
    head: ["Id", "Issue", "Share of traffic (95%)", "Picks", "State (UTC)"],
    colWidths: [null, 50],
    wordWrap: true,
    style: { head: [], border: [], compact: true },
  });
  const shown = issues.toSorted((a, b) => Number(a.state === "ignored") - Number(b.state === "ignored")).slice(0, most);
  const rows = [
    ...shown.map((issue) => ({ ...issue, state: formatState(issue) })),
    ...(remainder.picks > 0 ? [{ ...remainder, id: "", title: "(failures in no issue)", state: "" }] : []),
  ];
  for (const { id, title, share, picks, state } of rows)
    table.push([id, shorten(sanitize(title), 96), formatRate(share), picks, state]);
  const hidden = issues.length - shown.length;
  return [...lead, table.toString(), ...(hidden > 0 ? [`--json lists ${hidden} more.`] : [])];
}
