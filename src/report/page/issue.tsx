// The page of an issue: how common it is, where and since when, its examples, and the user's say on it.
import type { IssueDetails } from "../issue-details.ts";
import { Diffs } from "./diffs.tsx";
import { CrashedTraces, Examples } from "./examples.tsx";
import { between, count, moment, percentWithin, plural, range } from "./format.ts";
import { TONES } from "./issues.tsx";
import { Badge, Problem, RateText, Section, Table } from "./parts.tsx";
import { FIRST_PAGE, linkTo, nounOf, type Place, scopeOf, type View } from "./place.ts";
import { post, session, useChange, useServer } from "./source.ts";
import { markChanges, RateChart, toRows } from "./trends.tsx";

function Edits({ issue: { agent, id, title, state }, others }: IssueDetails) {
  const { run, error } = useChange();
  const change = (name: string, body: object) =>
    void run(() => post(agent, `issues/${encodeURIComponent(id)}/${name}`, body));
  const submit = (name: string) => (event: SubmitEvent) => {
    event.preventDefault();
    change(name, Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)));
  };
  return (
    <>
      <div class="fields edits">
        <form onSubmit={submit("rename")}>
          <input key={title} name="title" aria-label="Title" defaultValue={title} required maxLength={200} />
          <button>Rename</button>
        </form>
        {others.length > 0 && (
          <form onSubmit={submit("merge")} key={others.length}>
            <select name="other" aria-label="The issue to merge into this one" required>
              <option value="">Another issue…</option>
              {others.map((other) => (
                <option value={other.id}>
                  {other.id}: {other.title}
                </option>
              ))}
            </select>
            <button>Merge for good</button>
          </form>
        )}
        <button type="button" onClick={() => change("ignore", { undo: state === "ignored" })}>
          {state === "ignored" ? "Follow again" : "Ignore"}
        </button>
      </div>
      <Problem>{error}</Problem>
    </>
  );
}

function ShareChart({ view, issue, trend }: { view: View } & Required<Pick<IssueDetails, "issue" | "trend">>) {
  const rows = toRows(trend.line, trend.span.to).map((free) => {
    const [rate, low, high] = [1 - free.rate, 1 - free.high, 1 - free.low];
    return { ...free, rate, low, high, text: `${percentWithin(rate, low, high)} (${range(low, high)})` };
  });
  const states = issue.changes.map(({ state, since }) => ({ at: Date.parse(since), text: state }));
  return (
    <RateChart
      title="Share of traffic"
      label="The issue’s share of traffic"
      domain={[0, Math.max(...rows.map(({ high }) => high))]}
      changes={[...markChanges(trend, view.findings?.diffs), ...states]}
      {...{ rows, line: trend.line, span: trend.span }}
    />
  );
}

function Slices({ slices, place }: { slices: IssueDetails["slices"]; place: Place }) {
  if (slices.length === 0) return null;
  const toRow = ({ dimension, value, share, picks }: (typeof slices)[number]) => [
    <a href={linkTo({ ...place, ...FIRST_PAGE, dimension, value, section: "examples" })}>
      {dimension} = <bdi>{value}</bdi>
    </a>,
    <RateText rate={share} />,
    count(picks),
  ];
  return (
    <Section
      title="Where does it happen?"
      lead="The slices that hold the most of it. Intervals that overlap show no difference."
    >
      <Table head={["Slice", "Share of the slice’s traffic", "Picks"]} rows={slices.map(toRow)} />
    </Section>
  );
}

export function IssuePage({ view, place }: { view: View; place: Place }) {
  const query = { ...scopeOf(view), from: place.from, to: place.to };
  const { data, error } = useServer<IssueDetails>(view.name, `issues/${encodeURIComponent(place.issue!)}`, query);
  const { issue, trend } = data ?? {};
  return (
    <>
      <header class="title">
        <h1 tabIndex={-1} dir="auto">
          {issue?.title ?? `Issue ${place.issue}`}
        </h1>
        <span aria-live="polite">{issue && <Badge tone={TONES[issue.state]}>{issue.state}</Badge>}</span>
      </header>
      <Problem>{error}</Problem>
      {!data && !error && <p class="hint">Loading…</p>}
      {data && issue && (
        <>
          <p class="hint">
            Issue {issue.id}, first seen {moment(Date.parse(issue.firstSeen))} and last seen{" "}
            {moment(Date.parse(issue.lastSeen))}.{" "}
            {issue.changes.map(
              ({ state, since }) =>
                `It ${state === "fixed" ? "was " : ""}${state} about ${moment(Date.parse(since))}. `,
            )}
            {!("run" in view) &&
              place.from === undefined &&
              !(trend && trend.span.from <= Date.parse(issue.firstSeen)) && (
                <a href={linkTo({ ...place, ...FIRST_PAGE, from: issue.firstSeen.slice(0, 10) })}>
                  Show all since then
                </a>
              )}
          </p>
          {session?.canLabel && <Edits {...data} />}
          {data.problems.map((problem) => (
            <p class="caveat">Left out: {problem}</p>
          ))}
          <Section
            title="How common is it?"
            lead={trend && `${between(trend.span.from, trend.span.to)}, with 95% intervals.`}
          >
            <p class="figure">
              {issue.share ? <RateText rate={issue.share} /> : "No estimate"} of all {nounOf(view)}s
              {issue.picks > 0 && `, seen in ${plural(issue.picks, "pick")}`}
            </p>
            <h3 class="unseen">Over time</h3>
            {trend && <ShareChart {...{ view, issue, trend }} />}
            <Diffs diffs={view.findings?.diffs} />
          </Section>
          <Slices slices={data.slices} place={place} />
          <Section title="What does it look like?">
            {issue.source === "crash" ? (
              <div class="crashes">
                <CrashedTraces view={view} ids={issue.traceIds} />
              </div>
            ) : (
              <Examples {...{ view, place }} />
            )}
          </Section>
        </>
      )}
    </>
  );
}
