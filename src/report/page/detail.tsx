import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Tally } from "../../results/rollups/schema.ts";
import { sumBy } from "../../util/collections.ts";
import type { AdhocView, AgentView, Details } from "../model.ts";
import { AdhocCard, AgentCard, Omissions } from "./cards.tsx";
import { FailureGroups, Sample } from "./failures.tsx";
import { Choice, type Filter } from "./filters.tsx";
import { between, versionName } from "./format.ts";
import { Broken, Checks, Funnel, Scores } from "./tables.tsx";
import { Trends } from "./trends.tsx";

const Notes = ({ notes }: Details) => notes.map((note) => <p class="hint">{note}</p>);

/** The filter, without what the period at hand does not have, and the controls that set it. */
function useFilter({ failures }: Details, tally: Tally, children?: ComponentChildren) {
  const [chosen, choose] = useState<Filter>({});
  const parts = [...failures.groups.flatMap((group) => group.parts), ...failures.rest];
  const names = [
    ...new Set([
      ...[...tally.scores, ...(tally.checkScores ?? [])].map((score) => score.evaluator),
      ...parts.flatMap((part) => part.failed),
    ]),
  ];
  const versions = tally.versions.length > 1 ? tally.versions.toSorted((a, b) => b.from - a.from) : [];
  const filter: Filter = {
    evaluator: names.find((name) => name === chosen.evaluator),
    version: versions.find(({ version }) => version === chosen.version)?.version,
  };
  const controls = (
    <div class="filters">
      {children}
      {names.length > 1 && (
        <Choice<Filter["evaluator"]>
          label="Evaluator"
          options={[[undefined, "All"], ...names.map((name): [string, string] => [name, name])]}
          value={filter.evaluator}
          onChange={(evaluator) => choose({ ...filter, evaluator })}
        />
      )}
      {versions.length > 0 && (
        <Choice<Filter["version"]>
          label="Version"
          options={[
            [undefined, "All"],
            ...versions.map(({ version }): [string | null, string] => [version, versionName(version)]),
          ]}
          value={filter.version}
          onChange={(version) => choose({ ...filter, version })}
        />
      )}
      <span class="muted">{between(tally.from, tally.to)}</span>
    </div>
  );
  return { filter, controls };
}

const Accounts = ({ view, tally, filter }: { view: Details; tally: Tally; filter: Filter }) => (
  <>
    {filter.version !== undefined && <p class="caveat">The counts below are of all versions together.</p>}
    <div class="pair">
      <Funnel tally={tally} />
      <Checks tally={tally} />
    </div>
    <Broken tally={tally} examples={view.brokenExamples} />
  </>
);

function AgentPast({ view, past }: { view: AgentView; past: NonNullable<AgentView["past"]> }) {
  const [period, setPeriod] = useState(past.week);
  const { tally, trends } = period;
  const { filter, controls } = useFilter(
    view,
    tally,
    <Choice
      label="Period"
      options={[
        [past.week, "Last 7 days"],
        [past.quarter, "Last 90 days"],
      ]}
      value={period}
      onChange={setPeriod}
    />,
  );
  return (
    <>
      {controls}
      <Trends
        period={period}
        trend={trends.find(({ version }) => version === filter.version)!}
        evaluator={filter.evaluator}
      />
      <FailureGroups failures={view.failures} filter={filter} when="in the last 7 days" />
      <Scores tally={tally} filter={filter}>
        <Omissions tally={tally} label="These rates" />
      </Scores>
      <Sample sample={view.sample} picked={view.sample.length} filter={filter} />
      <Accounts {...{ view, tally, filter }} />
    </>
  );
}

export const AgentPage = ({ view }: { view: AgentView }) => (
  <>
    <AgentCard view={view} isPage />
    {view.past && <p class="hint">Large figures are of the last day. Ranges are 95% intervals.</p>}
    <Notes {...view} />
    {view.past && <AgentPast view={view} past={view.past} />}
  </>
);

export function AdhocPage({ view }: { view: AdhocView }) {
  const { tally } = view;
  const { filter, controls } = useFilter(view, tally);
  const when = tally.scores.length > 0 ? "in this run" : "a free check";
  return (
    <>
      <AdhocCard view={view} isPage />
      <Notes {...view} />
      {controls}
      <Scores tally={tally} filter={filter} />
      <Accounts {...{ view, tally, filter }} />
      {view.sample.length > 0 && <FailureGroups failures={view.failures} filter={filter} when={when} />}
      <Sample sample={view.sample} picked={sumBy(Object.values(tally.picked), Number)} filter={filter} />
      <p class="hint">
        Adhoc run <code>{view.run}</code>, in <code>{view.mode}</code> mode.
      </p>
    </>
  );
}
