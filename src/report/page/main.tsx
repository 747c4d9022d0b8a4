import { render } from "preact";
import { DAY } from "../../util/time.ts";
import type { Report, ReviewPage } from "../model.ts";
import { AgentPage } from "./agent.tsx";
import { ago, moment } from "./format.ts";
import { IssuePage } from "./issue.tsx";
import { hasPage } from "./issues.tsx";
import { followAddress } from "./navigation.ts";
import { Overview } from "./overview.tsx";
import { Problem } from "./parts.tsx";
import { PickPage } from "./pick.tsx";
import { linkTo, listConditions, type Place, placeOfView, type View } from "./place.ts";
import { ReviewFile } from "./review/file.tsx";
import { ServedReview } from "./review/served.tsx";
import { readEmbedded, report, session } from "./source.ts";

const root = document.getElementById("page")!;

/** The page within a view that the place asks for, if it is not the view's own. */
function choosePage(view: View, place: Place) {
  const { pick, review, issue } = place;
  if (pick !== undefined) return <PickPage key={`pick ${pick}`} view={view} id={pick} run={place.run} />;
  if (review !== undefined) return <ServedReview key={`review ${listConditions(place).join()}`} {...{ view, place }} />;
  return issue !== undefined && hasPage(issue) ? <IssuePage key={`issue ${issue}`} {...{ view, place }} /> : undefined;
}

/** Draws the page of a place, and returns what tells that page from the others. */
function show(all: Report, asked: Place): string {
  const trials = all.adhoc.filter(({ purpose }) => purpose !== "suite");
  const first = { ...all, adhoc: all.adhoc.filter((run) => !trials.includes(run)) };
  const views: View[] = [...first.agents, ...first.adhoc];
  // An overview of one would only put a click before the details.
  const sole = views.length === 1 && all.problems.length === 0 ? views[0] : undefined;
  const { agent, run, pick } = asked;
  const named = [...views, ...trials].filter(({ name }) => name === agent);
  // The report has only the newest adhoc runs, and a link to a pick has to outlast its run's place among them.
  const ofRun = named.find((one) => run === undefined || placeOfView(one).run === run);
  const view = agent === undefined ? sole : (ofRun ?? (pick === undefined ? undefined : named[0]));
  const place = view ? { ...asked, ...placeOfView(view), ...(!ofRun && { run }) } : asked;
  const page = view && choosePage(view, place);
  const home = view && linkTo(placeOfView(view));
  document.title = view ? `${view.name} · Spotcheck` : "Spotcheck";
  render(
    <>
      <header class="top">
        <nav aria-label="Pages">
          <b>Spotcheck</b> {view && view !== sole && <a href="#">← All agents</a>}{" "}
          {page && <a href={home}>← {view.name}</a>}
        </nav>
        <span class={Date.now() - all.madeAt > DAY ? "old" : "muted"}>
          {session ? `${session.user} · As of` : `A snapshot, made ${ago(all.madeAt)},`} {moment(all.madeAt)}
        </span>
      </header>
      <main key={home}>
        {!view && agent !== undefined && (
          <Problem>
            This report has no {named.length > 0 ? `run “${run}” of` : "agent"} “{agent}”. The link may be for another
            report, or an older one.
          </Problem>
        )}
        {page ??
          (view ? (
            <AgentPage
              view={view}
              asked={place}
              trials={trials.filter((one) => one.name === view.name && one !== view)}
            />
          ) : (
            <Overview report={first} place={place} />
          ))}
      </main>
    </>,
    root,
  );
  return `${home} ${page?.key}`;
}

if (report) followAddress((place) => show(report!, place));
else render(<ReviewFile review={readEmbedded("review") as ReviewPage} />, root);
