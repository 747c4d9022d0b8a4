// The list of picks, with its filters, its search and its pages.
import type { PickList, PickRow } from "../model.ts";
import { Choice, DayField, type Option, Search } from "./filters.tsx";
import { between, count, moment, plural } from "./format.ts";
import { Badge, Command, Copyable, Problem, Scope } from "./parts.tsx";
import { PAGE_SIZE, toFilters, usePicks } from "./pick-list.ts";
import { Exchange, linkToPortal, listExamples, OutsideLink } from "./pick.tsx";
import { ALL_EXAMPLES, FIRST_PAGE, go, linkTo, nounOf, type Place, placeOfView, type View } from "./place.ts";
import { SliceTrend } from "./slice.tsx";
import { session } from "./source.ts";

const OUTCOMES: Option[] = [
  ["failed", "Failed"],
  ["passed", "Passed"],
  ["errored", "Judge’s error"],
  ["any", "Any"],
];

function Row({ view, place, pick }: { view: View; place: Place; pick: PickRow }) {
  const { key, run, userText, reason, quote, failed, startedAt } = pick;
  const isOpen = key === place.example;
  return (
    <li>
      <button type="button" aria-expanded={isOpen} onClick={() => go({ ...place, example: isOpen ? undefined : key })}>
        <span class="what">
          <span class="request" dir="auto">
            {userText || `${userText === "" ? "No user message" : "Text not stored"} · ${key}`}
          </span>
          <span class="reason" dir="auto">
            {moment(Date.parse(startedAt))}
            {reason && ` · ${reason}`}
          </span>
          {quote && (
            <q class="reason" dir="auto">
              {quote}
            </q>
          )}
        </span>
        <span class="badges">
          {failed.map((name) => (
            <Badge tone="bad">{name}</Badge>
          ))}
          {failed.length === 0 && <Badge tone="plain">no failure</Badge>}
        </span>
      </button>
      {isOpen && <Exchange {...{ view, run }} id={key} />}
    </li>
  );
}

export const CrashedTraces = ({ view, ids }: { view: View; ids: string[] }) => (
  <>
    <ul>
      {ids.slice(0, PAGE_SIZE).map((id) => (
        <li>
          <Copyable text={id} what="the trace id" />
          <OutsideLink url={linkToPortal(view, id)}>Open in the portal</OutsideLink>
        </li>
      ))}
    </ul>
    <p class="hint">
      These are the newest, from any slice. A crash has no pick, but <code>spotcheck show</code> reads one from the
      traces by its id.
    </p>
  </>
);

/** A crash counts against the success rate and has no pick, so without this a drop could seem to have no failures. */
function Crashes({ view, list: { crashed, total } }: { view: View; list: PickList }) {
  if (crashed.total === 0) return null;
  return (
    <details class="crashes" open={total === 0 || crashed.total > total}>
      <summary>
        The agent crashed or gave no answer in <b>{plural(crashed.total, nounOf(view))}</b>
        {!session && " of this page’s whole traffic"}. No judge sees those.
      </summary>
      <CrashedTraces view={view} ids={crashed.traceIds} />
    </details>
  );
}

function Filters(props: { view: View; place: Place; outcome: string; slices: string[] }) {
  const { view, place, outcome, slices } = props;
  const slice = place.dimension && `${place.dimension}=${place.value}`;
  const options = [...new Set([...(slice ? [slice] : []), ...slices])].map((one): Option => [one, one]);
  function toSlice(chosen: string | undefined): Place {
    const [dimension, value] = chosen?.split(/=(.*)/s) ?? [];
    return { dimension, value };
  }
  return (
    <div class="fields">
      <Search label={session ? "Search all picks" : "Search this file’s examples"} place={place} />
      <Choice label="Outcome" name="outcome" options={OUTCOMES} chosen={outcome} place={place} />
      {options.length > 0 && (
        <Choice
          label="Slice"
          name="dimension"
          options={[[undefined, "All"], ...options]}
          chosen={slice}
          toPlace={toSlice}
          place={place}
        />
      )}
      {!("run" in view) && (
        <>
          <DayField label="From" name="from" place={place} />
          <DayField label="To" name="to" place={place} />
        </>
      )}
    </div>
  );
}

function Pages({ place, page, total }: { place: Place; page: number; total: number }) {
  const last = Math.ceil(total / PAGE_SIZE);
  if (last <= 1 && page === 1) return null;
  const link = (to: number) => linkTo({ ...place, page: String(to), example: undefined, section: "examples" });
  return (
    <nav class="pages" aria-label="Pages of picks">
      {page > 1 && <a href={link(Math.max(1, Math.min(page - 1, last)))}>← Previous</a>}
      <span class="muted">
        Page {count(page)} of {count(last)}
      </span>
      {page < last && <a href={link(page + 1)}>Next →</a>}
    </nav>
  );
}

function SnapshotNote({ view }: { view: View }) {
  const { findings } = view;
  return (
    <p class="hint snapshot">
      This file is a snapshot with {plural(listExamples(view).length, "example")}, and its search and filters cover only
      those.
      {findings &&
        ` The results of ${between(findings.from, findings.to)} hold ${plural(findings.picks.all, "pick")}, of which ${count(findings.picks.failed)} failed.`}{" "}
      To search all of them: <Command name="serve" />
    </p>
  );
}

const describePeriod = ({ from, to }: Place): string =>
  [from && `from ${moment(Date.parse(from))}`, to && `until ${moment(Date.parse(to))}`].filter(Boolean).join(" ");

export function Examples({ view, place }: { view: View; place: Place }) {
  const page = Math.max(1, Number.parseInt(place.page ?? "") || 1);
  const filters = toFilters(view, place);
  const { data, error, isLoading } = usePicks(view, place, filters, (page - 1) * PAGE_SIZE);
  const { q, id: ids, ...flags } = filters;
  const isListed = data?.picks.some(({ key }) => key === place.example);
  const issue = view.findings?.issues.find(({ id }) => id === place.issue);
  const narrowedBy = issue?.title ?? place.issue ?? (place.dimension && `${place.dimension} = ${place.value}`);
  const period = describePeriod(place);
  return (
    <>
      <div class="bar-of-examples">
        <h3 id="examples" tabIndex={-1}>
          {ids ? "Some examples" : session ? "Picks" : "Examples"}
          {narrowedBy && (
            <>
              {" "}
              of “<bdi>{narrowedBy}</bdi>”
            </>
          )}{" "}
          <Scope of={[period || (place.range === "quarter" && "7 days")]} />
        </h3>
        <span class="muted" role="status">
          {isLoading ? "Searching…" : data && `${count(data.total)} found${session ? "" : " in this file"}`}
        </span>
        {(narrowedBy || period) && (
          <a href={linkTo({ ...place, ...ALL_EXAMPLES, section: "examples" })}>Show the others too</a>
        )}
        {q && filters.outcome && <a href={linkTo({ ...place, ...FIRST_PAGE, outcome: "any" })}>Search any outcome</a>}
      </div>
      <Filters {...{ view, place }} outcome={filters.outcome ?? "any"} slices={data?.slices ?? []} />
      {!session && <SnapshotNote view={view} />}
      <Problem>{error}</Problem>
      <Problem>{ids && !issue && "This file has no such issue. It lists those of the last weeks."}</Problem>
      {!session && issue?.traceIds?.[0] && (
        <p class="hint">
          None of its traces was picked. These are some of them:{" "}
          {issue.traceIds.map((id) => (
            <Copyable text={id} what="the trace id" />
          ))}
        </p>
      )}
      {data?.problems.map((problem) => (
        <p class="caveat">Left out: {problem}</p>
      ))}
      {data && !q && !ids && place.issue === undefined && filters.outcome !== "passed" && (
        <Crashes view={view} list={data} />
      )}
      <ul class="list examples" aria-busy={isLoading}>
        {place.example !== undefined && !isLoading && !isListed && (
          <li>
            <Exchange view={view} id={place.example} />
          </li>
        )}
        {data?.picks.map((pick) => (
          <Row key={`${pick.run} ${pick.key}`} {...{ view, place, pick }} />
        ))}
      </ul>
      <Pages {...{ place, page }} total={data?.total ?? 0} />
      {!q && !ids && (
        <p class="hint export">
          All that match, as a table:{" "}
          <Command name="export" flags={{ format: "csv", agent: view.name, run: placeOfView(view).run, ...flags }} />
        </p>
      )}
      {place.dimension !== undefined && place.issue === undefined && <SliceTrend {...{ view, place }} />}
    </>
  );
}
