// Accounts for every trace, in rows that add up, and for what judging them cost.
import type { Tally } from "../../results/rollups/schema.ts";
import { sumBy } from "../../util/collections.ts";
import { compact, count, money, percent, plural } from "./format.ts";
import { Bar, Copyable, Scope, Section } from "./parts.tsx";
import { listScores, hasEvaluator, type Place, type View } from "./place.ts";

export const BROKEN: Record<string, string> = {
  agent_error: "The agent ended in an error",
  no_answer: "The agent gave no answer",
  malformed_tool_call: "A tool call could not be parsed",
  no_content: "The trace holds no messages",
  truncated: "Telemetry cut the messages short",
  too_large: "Too large to judge",
  sampled: "Telemetry’s sampling may have dropped turns",
};

/** A total is what is left of the total above it, once the rows between them are taken away. */
interface Row {
  name: string;
  traces: number;
  note?: string;
  isTotal?: boolean;
  ids?: string[] | undefined;
}

function listRows(view: View, tally: Tally, place: Place): Row[] {
  const {
    found = 0,
    thinned = 0,
    duplicates = 0,
    distinct = 0,
    skipped: capped = 0,
    failed: unjudged = 0,
  } = tally.funnel;
  const ways = Object.entries(tally.picked).filter(([, picks]) => picks > 0);
  const picked = sumBy(ways, ([, picks]) => picks);
  const brokenIds = new Map(Object.entries(view.brokenExamples));
  const rows: Row[] = [
    {
      name: "Found",
      traces: found,
      isTotal: true,
      note:
        tally.readTraffic > found + 0.5
          ? `standing for ${compact(tally.readTraffic)} before Application Insights sampled`
          : "",
    },
    { name: "Thinned", traces: thinned, note: "above maxPool, and left unread" },
    ...Object.entries(tally.broken).map(([reason, traces]) => ({
      name: BROKEN[reason] ?? "Broken",
      traces,
      note: reason,
      ids: brokenIds.get(reason),
    })),
    { name: "Duplicates", traces: duplicates, note: "add to the weight of the first copy" },
    { name: "In skipped windows", traces: capped, note: "a daily cap was spent, so no verdict stands for them" },
    { name: "In failed windows", traces: unjudged, note: "the judge scored no pick, so no verdict stands for them" },
    {
      name: "Left out by the budget",
      traces: distinct - capped - unjudged - picked,
      note: "the random picks stand for them",
    },
    {
      name: "Picked",
      traces: picked,
      isTotal: true,
      note: ways.map(([way, picks]) => `${count(picks)} ${way}`).join(", "),
    },
  ];
  const score = listScores(tally).find((one) => hasEvaluator(place, { evaluator: one.name })) ?? listScores(tally)[0];
  const { passed = 0, failed = 0, skipped = 0, lost = 0 } = score ?? {};
  const rest = picked - passed - failed - skipped - lost;
  // Where Foundry sampled some of the windows, it judged traces that the funnel never counted.
  if (rest < 0) return rows;
  return [
    ...rows,
    { name: "Not applicable", traces: skipped, note: "the evaluator does not apply" },
    { name: "No verdict", traces: lost, note: "the judge failed or gave none" },
    {
      name: score ? "Not asked of this judge" : "No judge",
      traces: rest,
      note: score && "another judge or prompt, or none, was set",
    },
    {
      name: "Judged",
      traces: passed + failed,
      isTotal: true,
      note: score && `by ${score.name}: ${count(passed)} passed, ${count(failed)} failed`,
    },
  ];
}

function describeCost(tally: Tally): string {
  const { tokens, runs, judgeUsage: usage } = tally;
  const parts =
    usage &&
    ` The judge reported ${compact(usage.inputTokens)} as input, ${compact(usage.cachedTokens)} of those cached, and ` +
      `${compact(usage.outputTokens)} as output${usage.cost === undefined ? "" : `, which cost ${money(usage.cost)} at your prices`}.`;
  if (tokens > 0)
    return `Judging took ${count(tokens)} tokens in all${runs > 1 ? `, ${compact(tokens / runs)} a window` : ""}.${parts ?? ""}`;
  const verdicts = sumBy(listScores(tally), ({ passed, failed, skipped }) => passed + failed + skipped);
  return verdicts > 0
    ? `Judging gave ${plural(verdicts, "verdict")}. The judge reported no tokens, so their cost is unknown.`
    : "Judging took 0 tokens.";
}

function describeAgentCost({ cost, readTraffic }: Tally): string {
  if (!cost) return "";
  const share = cost.traffic / readTraffic;
  const scope = share < 0.995 ? `, for the ${percent(share)} of the traffic that has a price` : "";
  return ` The agent’s own calls cost ${money(cost.total)}, at your prices${scope}.`;
}

export function Funnel({ view, tally, place }: { view: View; tally: Tally; place: Place }) {
  const { found } = tally.funnel;
  const rows = found === undefined ? [] : listRows(view, tally, place).filter((row) => row.isTotal ?? row.traces !== 0);
  return (
    <Section id="funnel" title={`Where the ${view.unit === "conversation" ? "conversations" : "traces"} went`}>
      <Scope of={[place.version !== undefined && "all versions"]} />
      {found === undefined && (
        <p class="muted">Spotcheck did not sample these traces itself, so it cannot account for them.</p>
      )}
      <ol class="list funnel">
        {rows.map(({ name, traces, note, isTotal, ids = [] }) => (
          <li class={isTotal ? "total" : undefined}>
            <div>
              {name} <span class="muted">{note}</span>
              {ids.length > 0 && (
                <details>
                  <summary>Newest trace ids</summary>
                  {ids.map((id) => (
                    <Copyable text={id} what="the trace id" />
                  ))}
                </details>
              )}
            </div>
            <span class="count">{isTotal ? count(traces) : `−${count(traces)}`}</span>
            <Bar share={traces / found!} tone={isTotal ? "plain" : "warn"} />
          </li>
        ))}
      </ol>
      <p class="hint cost">
        {describeCost(tally)}
        {describeAgentCost(tally)}
      </p>
    </Section>
  );
}
