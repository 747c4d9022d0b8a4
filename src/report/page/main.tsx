import { render } from "preact";
import { DAY } from "../../util/time.ts";
import type { Report } from "../model.ts";
import { AgentPage } from "./agent.tsx";
import { ago, moment } from "./format.ts";
import { Overview } from "./overview.tsx";
import { focusOn } from "./parts.tsx";
import { linkTo, placeOfView, readPlace, type View } from "./place.ts";

const report = JSON.parse(document.getElementById("report")!.textContent) as Report;

const views: View[] = [...report.agents, ...report.adhoc];
// An overview of one would only put a click before the details.
const sole = views.length === 1 && report.problems.length === 0 ? views[0] : undefined;

function show(): View | undefined {
  const place = readPlace();
  const { agent, run } = place;
  const named = views.filter(({ name }) => name === agent);
  const view = agent === undefined ? sole : named.find((one) => run === undefined || placeOfView(one).run === run);
  document.title = view ? `${view.name} · Spotcheck` : "Spotcheck";
  render(
    <>
      <header class="top">
        <nav aria-label="Pages">
          <b>Spotcheck</b> {view && !sole && <a href="#">← All agents</a>}
        </nav>
        <span class={Date.now() - report.madeAt > DAY ? "old" : "muted"}>
          Made {ago(report.madeAt)}, {moment(report.madeAt)}
        </span>
      </header>
      <main key={view && linkTo(placeOfView(view))}>
        {!view && agent !== undefined && (
          <p class="notice" role="alert">
            This report has no {named.length > 0 ? `run “${run}” of` : "agent"} “{agent}”. The link may be for another
            report, or an older one.
          </p>
        )}
        {view ? (
          <AgentPage view={view} asked={{ ...place, ...placeOfView(view) }} />
        ) : (
          <Overview report={report} place={place} />
        )}
      </main>
    </>,
    document.getElementById("page")!,
  );
  return view;
}

/** As after any link, the keyboard and a screen reader go on from what the link led to. */
function focusExamples(): boolean {
  const { example, topic, kind, dimension } = readPlace();
  if (example !== undefined && focusOn(".examples [aria-expanded=true]")) return true;
  return (example ?? topic ?? kind ?? dimension) !== undefined && focusOn("#examples");
}

let shown = show();
focusExamples();
let wantsExamples = false;
addEventListener("click", ({ target }) => {
  const link = (target as Element).closest<HTMLAnchorElement>("a.to-examples");
  wantsExamples = link !== null && link.hash !== location.hash;
  if (link && !wantsExamples) focusOn("#examples");
});
addEventListener("hashchange", () => {
  const [before, wanted] = [shown, wantsExamples];
  [shown, wantsExamples] = [show(), false];
  if (wanted && (focusExamples() || focusOn("#examples"))) return;
  if (shown === before || focusExamples()) return;
  focusOn("h1");
  scrollTo(0, 0);
});
