import type { ComponentChildren } from "preact";
import type { BrokenReason, Rate } from "../../model/results.ts";
import type { Score, Tally } from "../../results/rollups/schema.ts";
import { sumBy } from "../../util/collections.ts";
import type { Details } from "../model.ts";
import type { Filter } from "./filters.tsx";
import { compact, count, percent, plural, versionName } from "./format.ts";
import { Bar, Ids, RateText, Section, type Tone } from "./parts.tsx";

const BROKEN: Record<BrokenReason, string> = {
  agent_error: "The agent ended in an error.",
  no_answer: "The agent gave no answer.",
  malformed_tool_call: "A tool call could not be parsed.",
  no_content: "The trace holds no messages.",
  truncated: "Telemetry cut the messages short.",
  too_large: "Too large to judge.",
};

const Table = ({ label, head, children }: { label: string; head: string[]; children: ComponentChildren }) => (
  <div class="table" role="group" aria-label={label} tabIndex={0}>
    <table>
      <thead>
        <tr>
          {head.map((name) => (
            <th scope="col">{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  </div>
);

const RateCell = ({ rate }: { rate: Rate | null }) => (
  <td>{rate ? <RateText rate={rate} /> : <span class="muted">no estimate</span>}</td>
);

const ScoreRow = ({ score, name, isPart }: { score: Score; name: string; isPart?: boolean }) => (
  <tr class={isPart ? "part" : undefined}>
    <th scope="row">{name}</th>
    <RateCell rate={score.passRate} />
    <RateCell rate={score.successRate} />
    <td>{score.passRate && score.traffic > 0 ? percent(Math.min(1, score.passRate.traffic / score.traffic)) : "–"}</td>
    {[score.passed, score.failed, score.skipped, score.lost].map((picks) => (
      <td>{count(picks)}</td>
    ))}
  </tr>
);

export function Scores({ tally, filter, children }: { tally: Tally; filter: Filter; children?: ComponentChildren }) {
  const scores = tally.scores.filter(
    ({ evaluator }) => filter.evaluator === undefined || evaluator === filter.evaluator,
  );
  if (scores.length === 0) return null;
  const versions = tally.versions
    .filter(({ version }) => tally.versions.length > 1 && (filter.version === undefined || version === filter.version))
    .sort((a, b) => b.from - a.from);
  const versionRows = ({ evaluator, series }: Score) =>
    versions.map(({ version, scores }) => {
      const score = scores.find((other) => other.evaluator === evaluator);
      const name = `${version === null ? "" : "version "}${versionName(version)}`;
      return (
        score && <ScoreRow score={score} name={score.series === series ? name : `${name} (earlier series)`} isPart />
      );
    });
  return (
    <Section
      title="Scores"
      lead="Rates have 95% intervals and are of each evaluator’s newest series. The success rate also counts the agent’s crashes as failures. Coverage is the share of traffic that the pass rate represents."
    >
      <Table
        label="Scores"
        head={["Evaluator", "Pass rate", "Success rate", "Coverage", "Passed", "Failed", "Skipped", "No verdict"]}
      >
        {scores.map((score) => (
          <>
            <ScoreRow score={score} name={score.evaluator} />
            {versionRows(score)}
          </>
        ))}
      </Table>
      {children}
    </Section>
  );
}

export function Funnel({ tally }: { tally: Tally }) {
  const { found, thinned = 0, duplicates = 0, distinct = 0 } = tally.funnel;
  const tokens =
    tally.tokens > 0 &&
    `Judging took ${plural(tally.tokens, "token")}${tally.runs > 1 ? `, ${compact(tally.tokens / tally.runs)} a window` : ""}.`;
  if (found === undefined) {
    return (
      <Section title="Where the traces went">
        <p class="muted">Spotcheck did not sample these traces itself, so there is no funnel. {tokens}</p>
      </Section>
    );
  }
  const picked = Object.entries(tally.picked).filter(([, picks]) => picks > 0);
  const stages: [string, number, string, Tone][] = [
    ["Found", found, tally.readTraffic > found + 0.5 ? `standing for ${compact(tally.readTraffic)}` : "", "plain"],
    ["Thinned", thinned, "above maxPool, left unread", "plain"],
    ["Broken", sumBy(Object.values(tally.broken), Number), "counted, not judged", "warn"],
    ["Duplicates", duplicates, "add to the weight of the first copy", "plain"],
    ["Distinct", distinct, "could be picked", "plain"],
    [
      "Picked",
      sumBy(picked, ([, picks]) => picks),
      picked.map(([as, picks]) => `${count(picks)} ${as}`).join(", "),
      "good",
    ],
  ];
  return (
    <Section title="Where the traces went">
      <Table label="Funnel" head={["Stage", "Traces", "Share"]}>
        {stages.map(([name, traces, note, tone]) => (
          <tr>
            <th scope="row">
              {name} <span class="muted">{note}</span>
            </th>
            <td>{count(traces)}</td>
            <td class="wide">
              <Bar share={traces / found} tone={tone} />
              <span class="unseen">{found > 0 && percent(traces / found)}</span>
            </td>
          </tr>
        ))}
      </Table>
      {tokens && <p class="hint">{tokens}</p>}
    </Section>
  );
}

export function Checks({ tally }: { tally: Tally }) {
  const checks = Object.entries(tally.checksFailed);
  if (checks.length === 0) return null;
  return (
    <Section title="Free checks">
      <Table label="Free checks" head={["Check", "Pass rate", "Passed", "Failed", "Skipped"]}>
        {checks.map(([name, failed]) => {
          // The counts are of every series, and the rate is of the newest alone.
          const rate = tally.checkScores?.find(({ evaluator }) => evaluator === name)?.passRate;
          const passed = tally.checksPassed[name] ?? 0;
          return (
            <tr>
              <th scope="row">{name}</th>
              <td>
                <b>{rate ? percent(rate.estimate) : "–"}</b>
              </td>
              <td>{count(passed)}</td>
              <td>{count(failed)}</td>
              <td>{count(tally.checksSkipped[name] ?? 0)}</td>
            </tr>
          );
        })}
      </Table>
      <p class="hint">
        These need no judge and look at the whole pool. A check that cannot apply is skipped. Where a rule has changed,
        the rate is of the new one.
      </p>
    </Section>
  );
}

export function Broken({ tally, examples }: { tally: Tally; examples: Details["brokenExamples"] }) {
  const reasons = (Object.keys({ ...BROKEN, ...tally.broken }) as BrokenReason[])
    .map((reason) => ({ reason, traces: tally.broken[reason] ?? 0 }))
    .filter(({ traces }) => traces > 0)
    .sort((a, b) => b.traces - a.traces);
  if (reasons.length === 0) return null;
  return (
    <Section title="Broken traces">
      <ul class="list broken">
        {reasons.map(({ reason, traces }) => (
          <li>
            <b>{count(traces)}</b>
            <span>
              <b>{reason}</b> <span class="muted">{BROKEN[reason]}</span>
            </span>
            <Ids ids={examples[reason] ?? []} />
          </li>
        ))}
      </ul>
    </Section>
  );
}
