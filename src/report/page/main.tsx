import { render } from "preact";
import { DAY } from "../../util/time.ts";
import type { Report } from "../model.ts";
import { linkTo } from "./cards.tsx";
import { AdhocPage, AgentPage } from "./detail.tsx";
import { ago, moment } from "./format.ts";
import { Overview } from "./overview.tsx";

const report = JSON.parse(document.getElementById("report")!.textContent) as Report;

const views = [...report.agents, ...report.adhoc];
// An overview of one would only put a click before the details.
const sole = views.length === 1 && report.problems.length === 0 ? views[0] : undefined;

function show(): void {
  const view = sole ?? views.find((other) => linkTo(other) === location.hash);
  document.title = view ? `${view.name} · Spotcheck` : "Spotcheck";
  render(
    <>
      <header class="top">
        <nav aria-label="Pages">
          <b>Spotcheck</b> {view && !sole && <a href="#">← Overview</a>}
        </nav>
        <span class={Date.now() - report.madeAt > DAY ? "old" : "muted"}>
          Made {ago(report.madeAt)}, {moment(report.madeAt)}
        </span>
      </header>
      <main key={location.hash}>
        {!view ? <Overview report={report} /> : "run" in view ? <AdhocPage view={view} /> : <AgentPage view={view} />}
      </main>
    </>,
    document.getElementById("page")!,
  );
}

show();
addEventListener("hashchange", () => {
  show();
  // As after any link: the keyboard and a screen reader go on from the top of the new page.
  document.querySelector("h1")?.focus({ preventScroll: true });
  scrollTo(0, 0);
});
