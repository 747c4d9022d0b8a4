import type { AgentView, Report } from "../model.ts";
import { AdhocCard, AgentCard } from "./cards.tsx";
import { plural } from "./format.ts";
import { Section } from "./parts.tsx";

function headline({ agents, adhoc }: Report): string {
  if (agents.length === 0) return adhoc.length === 0 ? "No results yet" : plural(adhoc.length, "adhoc run");
  const needs = ({ state }: AgentView) => ["alerting", "failing", "stale", "skipped"].includes(state);
  const needing = agents.filter(needs).length;
  if (needing === 0) return `No open alerts for ${plural(agents.length, "agent")}`;
  return `${needing} of ${plural(agents.length, "agent")} ${needing === 1 ? "needs" : "need"} attention`;
}

const ADHOC = "Runs on files, id lists or changed settings. They enter no trend and no baseline.";

export function Overview({ report }: { report: Report }) {
  const { agents, adhoc, problems } = report;
  const adhocCards = adhoc.map((view) => <AdhocCard view={view} />);
  const unjudged = adhoc.length > 0 && adhoc.every(({ tally }) => tally.scores.length === 0);
  return (
    <>
      <h1 tabIndex={-1}>{headline(report)}</h1>
      {problems.length > 0 && (
        <ul class="alerts">
          {problems.map((problem) => (
            <li>
              <b>Left out</b> {problem}
            </li>
          ))}
          <li>
            <code>spotcheck report --rebuild</code> makes damaged rollups again from the runs.
          </li>
        </ul>
      )}
      {agents.length > 0 ? (
        <>
          <p class="lead">Estimated pass rates over the last day, with 95% intervals, and below them the last week.</p>
          {agents.map((view) => (
            <AgentCard view={view} />
          ))}
          {adhoc.length > 0 && (
            <Section title="Adhoc runs" lead={ADHOC}>
              {adhocCards}
            </Section>
          )}
        </>
      ) : adhoc.length > 0 ? (
        <>
          <p class="lead">{ADHOC} Open one for its funnel, its failures and its sample.</p>
          {adhocCards}
          {unjudged && (
            <p class="hint">
              No judge scored these runs, so the figures are the free checks, which look at every trace read. For pass
              rates, set <code>AZURE_AI_PROJECT_ENDPOINT</code> and <code>AZURE_AI_MODEL_DEPLOYMENT_NAME</code> and run
              again.
            </p>
          )}
        </>
      ) : (
        <p class="lead">
          This page fills after the first tick, or after <code>spotcheck run</code>.
        </p>
      )}
    </>
  );
}
