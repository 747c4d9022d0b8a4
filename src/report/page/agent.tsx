// The page of an agent or an adhoc run: how good it is, what it gets wrong, and whether it just got worse.
import type { Tally } from "../../results/rollups/schema.ts";
import type { AdhocView, Bounded, SliceView, VersionChange } from "../model.ts";
import { Diffs } from "./diffs.tsx";
import { Examples } from "./examples.tsx";
import { Failures } from "./failures.tsx";
import { Choice, type Option } from "./filters.tsx";
import { between, percent, plural, points, versionName } from "./format.ts";
import { Funnel } from "./funnel.tsx";
import { Judges, NoBaseline } from "./judges.tsx";
import { Ago, Badge, Problem, Scope, Section, Table } from "./parts.tsx";
import {
  listScores,
  hasEvaluator,
  hasVersion,
  linkTo,
  listConditions,
  nounOf,
  type Place,
  scopeOf,
  type View,
} from "./place.ts";
import { Quality } from "./quality.tsx";
import { useServer } from "./source.ts";
import { Alerts, Caveats, State } from "./status.tsx";
import { Trends } from "./trends.tsx";

const RANGES: Option[] = [
  ["day", "24 hours"],
  [undefined, "7 days"],
  ["quarter", "90 days"],
];

const Difference = ({ estimate, low, high }: Bounded) => (
  <span class="rate">
    <b>{points(estimate)}</b>{" "}
    <span class="muted">
      {points(low)} to {points(high)}
    </span>
  </span>
);

function Changes({ changes, place }: { changes: VersionChange[]; place: Place }) {
  const shown = changes.filter(
    (one) => hasEvaluator(place, one) && (hasVersion(place, one.before) || hasVersion(place, one.after)),
  );
  if (shown.length === 0) return null;
  const isCorrected = shown.some(({ correctedDifference }) => correctedDifference);
  const toRow = ({ evaluator, before, after, difference, correctedDifference, verdict }: VersionChange) => [
    evaluator,
    `${before.version} → ${after.version}`,
    [before, after].map(({ rate }) => (rate === undefined ? "none" : percent(rate))).join(" → "),
    difference ? <Difference {...difference} /> : "cannot be compared",
    ...(isCorrected ? [correctedDifference ? <Difference {...correctedDifference} /> : "–"] : []),
    <Badge tone={verdict === "worse" ? "bad" : verdict === "better" ? "good" : "plain"}>{verdict}</Badge>,
  ];
  return (
    <div class="changes">
      <h3>
        Each version against the one before <Scope of={[place.range !== undefined && "7 days"]} />
      </h3>
      <Table
        head={[
          "Evaluator or check",
          "Version",
          "Rate",
          "Difference in points",
          ...(isCorrected ? ["Corrected by labels"] : []),
          "Verdict",
        ]}
        rows={shown.map(toRow)}
      />
      <p class="hint">
        As <code>spotcheck compare</code> gives it, with a 95% interval that holds however often you look. Versions that
        ran at different times also met different users. {[...new Set(shown.map(({ note }) => note))].join(" ")}
      </p>
    </div>
  );
}

/** Gives the filters' options, and the place without what they lack, such as a version that is not in this range. */
function checkPlace(view: View, tally: Tally, asked: Place) {
  const names = [
    ...tally.measures.flatMap(({ source, name }) => (source === "feedback" ? [] : name)),
    ...(view.findings?.issues ?? []).flatMap(({ failed }) => failed),
  ];
  // A tally keeps the figures of a few versions. The picks of the others can still be listed.
  const versions = new Set([
    ...tally.versions.toSorted((a, b) => b.from - a.from).map(({ version }) => version),
    ...view.alerts.flatMap(({ cause }) => (cause?.dimension === "version" ? cause.value : [])),
    ...(view.findings?.versions ?? []),
  ]);
  const options = {
    range: "run" in view ? [] : RANGES,
    evaluator: [...new Set(names)].map((name): Option => [name, name]),
    version: [...versions].map((version): Option => [version ?? "", versionName(version)]),
  };
  const unknown = (["range", "evaluator", "version"] as const).filter(
    (key) => asked[key] !== undefined && !options[key].some(([value]) => value === asked[key]),
  );
  const place: Place = { ...asked, ...Object.fromEntries(unknown.map((key) => [key, undefined])) };
  return { options, unknown, place };
}

function Answers({ view, tally, asked }: { view: View; tally: Tally; asked: Place }) {
  const { options, unknown, place } = checkPlace(view, tally, asked);
  const past = "run" in view ? undefined : view.past;
  const narrow = (all: Tally | undefined) =>
    place.version === undefined ? all : all?.versions.find((one) => hasVersion(place, one));
  const stored = narrow(tally);
  const query = { ...scopeOf(view), where: listConditions({ version: place.version }) };
  const served = useServer<SliceView>(view.name, !stored && "trend", query);
  const period = served.isLoading ? undefined : served.data?.period;
  const slice = stored ?? period?.tally;
  const link = (section: string) => linkTo({ ...place, section });
  const changes = view.findings?.changes ?? [];
  const hasTrends = past !== undefined || changes.length > 0;
  const isUnjudged = listScores(tally).length === 0 && tally.readTraffic > tally.skippedTraffic;
  return (
    <>
      <div class="filters">
        {past && <Choice label="Last" name="range" options={RANGES} place={place} />}
        {options.evaluator.length > 1 && (
          <Choice
            label="Evaluator"
            name="evaluator"
            options={[[undefined, "All"], ...options.evaluator]}
            place={place}
          />
        )}
        {(options.version.length > 1 || place.version !== undefined) && (
          <Choice label="Version" name="version" options={[[undefined, "All"], ...options.version]} place={place} />
        )}
        <nav aria-label="Sections">
          <a href={link("quality")}>Quality</a>
          <a href={link("failures")}>Failures</a>
          {hasTrends && <a href={link("trends")}>Trends</a>}
          <a href={link("funnel")}>Funnel</a>
        </nav>
      </div>
      {unknown.map((key) => (
        <Problem>
          There is no {key} “{asked[key]}” in these results, so that filter is not applied.
        </Problem>
      ))}
      <Section
        id="quality"
        title="How good is it?"
        lead={
          `${between((slice ?? tally).from, (slice ?? tally).to)}. ` +
          (!listScores(tally).some((score) => hasEvaluator(place, { evaluator: score.name }))
            ? ""
            : `The success rate, with its 95% interval: the share of all ${nounOf(view)}s that were answered and would pass the judge.`)
        }
      >
        {slice ? (
          <Quality {...{ view, place, slice, isUnjudged }} day={narrow(past?.day)}>
            <Caveats {...{ view, tally }} />
            <Judges {...{ view, tally, place }} />
          </Quality>
        ) : (
          <p class="caveat">
            {served.error ?? (served.isLoading ? "Loading…" : "This page has no rates of that version in this period.")}
          </p>
        )}
      </Section>
      <Section id="failures" title="What does it get wrong?">
        <Failures {...{ view, place }} />
        <Examples {...{ view, place }} />
      </Section>
      {hasTrends && (
        <Section
          id="trends"
          title="Did it just get worse?"
          lead={
            past &&
            (view.alerts.length > 0
              ? `${plural(view.alerts.length, "alert")} open: see the top of the page.`
              : "No alert is open.")
          }
        >
          {past && <NoBaseline view={view} all={past.quarter.tally} />}
          <Changes {...{ changes, place }} />
          <Diffs diffs={view.findings?.diffs} />
          {past && slice && (
            <Trends
              period={period ?? (place.range === "quarter" ? past.quarter : past.week)}
              place={place}
              diffs={view.findings?.diffs}
            />
          )}
        </Section>
      )}
      <Funnel {...{ view, tally, place }} />
    </>
  );
}

function chooseTally(view: View, { range }: Place): Tally | undefined {
  if ("run" in view) return view.tally;
  return range === "day" ? view.past?.day : view.past?.[range === "quarter" ? range : "week"].tally;
}

export function AgentPage({ view, asked, trials }: { view: View; asked: Place; trials: AdhocView[] }) {
  const tally = chooseTally(view, asked);
  return (
    <>
      <header class="title">
        <h1 tabIndex={-1}>{view.name}</h1>
        <State view={view} />
      </header>
      {"run" in view && (
        <p class="hint">
          Adhoc run <code>{view.run}</code>, in <code>{view.mode}</code> mode.
        </p>
      )}
      <Alerts view={view} />
      {view.notes.map((note) => (
        <p class="hint">{note}</p>
      ))}
      {tally ? <Answers {...{ view, tally, asked }} /> : <Caveats {...{ view, tally }} />}
      {trials.length > 0 && (
        <Section title="Trials and replays" lead="They try an evaluator or a fix, and enter no trend.">
          <ul>
            {trials.map(({ name, run, finishedAt }) => (
              <li class="hint">
                <a href={linkTo({ agent: name, run })}>{run}</a> <Ago at={Date.parse(finishedAt)} />
              </li>
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}
