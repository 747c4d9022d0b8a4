// The first screen: a row for each agent and each adhoc run, the most urgent first.
import type { Report } from "../model.ts";
import { createMatcher, foldText } from "../search.ts";
import { Search } from "./filters.tsx";
import { plural } from "./format.ts";
import { Section } from "./parts.tsx";
import { getTally, listScores, linkTo, type Place, placeOfView, type View } from "./place.ts";
import { AddJudge, Tiles } from "./quality.tsx";
import { Alerts, Caveats, describeState, State } from "./status.tsx";

const SEARCH_FROM = 8;

function writeHeadline({ agents, adhoc }: Report): string {
  if (agents.length === 0) return adhoc.length === 0 ? "No results yet" : plural(adhoc.length, "adhoc run");
  const needing = agents.filter((view) => describeState(view)[0] !== "plain").length;
  if (needing === 0) return `No open alerts for ${plural(agents.length, "agent")}`;
  return `${needing} of ${plural(agents.length, "agent")} ${needing === 1 ? "needs" : "need"} attention`;
}

function Card({ view }: { view: View }) {
  const [tally, day] = "run" in view ? [view.tally] : [view.past?.week.tally, view.past?.day];
  const isUnfinished =
    "run" in view ? view.status !== "completed" : ["failing", "skipped", "quiet"].includes(view.state);
  return (
    <article class="card">
      <header>
        <h2>
          <a href={linkTo(placeOfView(view))}>{view.name}</a>
        </h2>
        <State view={view} />
      </header>
      <div>
        {tally && <Tiles view={view} place={{}} slice={tally} day={day} />}
        <Caveats {...{ view, tally }} />
        <Alerts view={view} />
        {isUnfinished && <p class="caveat">{view.notes[0]}</p>}
      </div>
    </article>
  );
}

export function Overview({ report, place }: { report: Report; place: Place }) {
  const { agents, adhoc, problems } = report;
  const read = [...agents, ...adhoc]
    .flatMap((view) => getTally(view) ?? [])
    .filter((one) => one.readTraffic > one.skippedTraffic);
  const isUnjudged = read.length > 0 && read.every((tally) => listScores(tally).length === 0);
  const toCards = (views: View[]) =>
    views.filter(({ name }) => createMatcher(place.q)(foldText(name))).map((view) => <Card view={view} />);
  return (
    <>
      <h1 tabIndex={-1}>{writeHeadline(report)}</h1>
      {problems.length > 0 && (
        <ul class="alerts">
          {problems.map((problem) => (
            <li>
              <b class="kind">Left out</b> {problem}
            </li>
          ))}
          <li>
            <code>spotcheck report --rebuild</code> makes damaged rollups again from the runs.
          </li>
        </ul>
      )}
      {isUnjudged && <AddJudge />}
      {agents.length > 0 && !isUnjudged && (
        <p class="lead">
          Success rates over the last 7 days, with 95% intervals: the share of all requests that were answered and would
          pass the judge.
        </p>
      )}
      {agents.length + adhoc.length === 0 && (
        <p class="lead">
          This page fills after the first tick, or after <code>spotcheck run</code>.
        </p>
      )}
      {agents.length + adhoc.length >= SEARCH_FROM && <Search label="Find an agent" place={{ q: place.q }} />}
      {toCards(agents)}
      {adhoc.length > 0 && (
        <Section
          title="Adhoc runs"
          lead="Runs on files, id lists or changed settings. They enter no trend and no baseline."
        >
          {toCards(adhoc)}
        </Section>
      )}
    </>
  );
}
