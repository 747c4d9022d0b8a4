// The first screen: one card for each agent and each adhoc run.
import type { ComponentChildren } from "preact";
import type { Score, Slice, Tally } from "../../results/rollups/schema.ts";
import { sumBy } from "../../util/collections.ts";
import { DAY, type Window } from "../../util/time.ts";
import type { AdhocView, AgentState, AgentView } from "../model.ts";
import { between, compact, count, duration, moment, percent, plural } from "./format.ts";
import { Ago, Alerts, Badge, Bar, IntervalBar, RateText, type Tone } from "./parts.tsx";

const STATES: Record<AgentState, [Tone, string]> = {
  alerting: ["bad", "Alerting"],
  failing: ["bad", "Runs are failing"],
  stale: ["warn", "No recent results"],
  skipped: ["warn", "Last window skipped"],
  quiet: ["plain", "No traffic in last window"],
  waiting: ["plain", "No run yet"],
  ok: ["good", "No alerts"],
};

const RUN_STATES: Partial<Record<AdhocView["status"], [Tone, string]>> = {
  failed: ["bad", "Failed"],
  partial: ["warn", "Partly judged"],
  skipped: ["warn", "Skipped"],
  empty: ["plain", "No traces"],
};

export const linkTo = (view: AgentView | AdhocView): string =>
  `#${new URLSearchParams({ agent: view.name, ...("run" in view && { run: view.run }) }).toString()}`;

/** Where the sample gives no estimate, its bare counts stand in, and never as a percentage. */
function Figure({ score }: { score: Score | undefined }) {
  if (score?.passRate) return <RateText rate={score.passRate} />;
  const scored = score ? score.passed + score.failed : 0;
  if (!score || scored === 0) return <span class="muted">no verdicts</span>;
  return (
    <span class="rate">
      <b>{compact(score.passed)}</b> <span class="muted">of {compact(scored)} picks</span>
    </span>
  );
}

function Tile({ name, tone, children }: { name: string; tone?: Tone; children: ComponentChildren }) {
  return (
    <div class={`tile ${tone ?? ""}`}>
      <h4>{name}</h4>
      {children}
    </div>
  );
}

function ScoreTile(props: { name: string; score: Score | undefined; tone?: Tone; children?: ComponentChildren }) {
  return (
    <Tile name={props.name} tone={props.tone}>
      <p class="figure">
        <Figure score={props.score} />
      </p>
      {props.score?.passRate ? <IntervalBar rate={props.score.passRate} /> : <p class="no-estimate">no estimate</p>}
      {props.children}
    </Tile>
  );
}

const brokenShare = (slice: Slice): string =>
  slice.readTraffic > 0 ? percent(slice.brokenTraffic / slice.readTraffic) : "–";

function BrokenTile({ slice, tone, children }: { slice: Slice; tone?: Tone; children: ComponentChildren }) {
  return (
    <Tile name="Broken traces" tone={tone}>
      <p class="figure">
        <b>{brokenShare(slice)}</b>
      </p>
      <Bar share={slice.brokenTraffic / slice.readTraffic} tone="warn" />
      <p>{children}</p>
    </Tile>
  );
}

/** Beside a judge's scores, only the checks that have an alert get a tile. */
const CheckTiles = ({ tally, alerts, judged }: { tally: Tally; alerts: AgentView["alerts"]; judged: boolean }) =>
  (tally.checkScores ?? []).map((score) => {
    const isAlerting = alerts.some(({ evaluator }) => evaluator === score.evaluator);
    return (
      (isAlerting || !judged) && (
        <ScoreTile name={score.evaluator} score={score} tone={isAlerting ? "bad" : undefined}>
          <p class="muted">
            {count(score.failed)} of {count(score.passed + score.failed)} failed
          </p>
        </ScoreTile>
      )
    );
  });

/** What a pooled rate does not speak for. */
export function Omissions({ tally, label }: { tally: Tally; label: string }) {
  const gapMs = tally.to - tally.from - tally.coveredMs;
  const omissions = [
    tally.skippedTraffic > 0 && `${percent(tally.skippedTraffic / tally.traffic)} of traffic, which was skipped`,
    tally.uncountedRuns > 0 && `${plural(tally.uncountedRuns, "window")} that could not be read`,
    gapMs > 0 && `${duration(gapMs)} with no run`,
  ].filter(Boolean);
  return omissions.length === 0 ? null : (
    <p class="caveat">
      {label} leave out {omissions.join("; ")}.
    </p>
  );
}

function Title({ view, isPage }: { view: AgentView | AdhocView; isPage?: boolean }) {
  if (isPage) return <h1 tabIndex={-1}>{view.name}</h1>;
  return (
    <h3>
      <a href={linkTo(view)}>{view.name}</a>
    </h3>
  );
}

/** A young agent, or a new series, has less than a week to show. */
const describeLength = ({ from, to }: Window): string => (to - from > 6 * DAY ? "week" : duration(to - from));

function AgentTiles({ view, day, week }: { view: AgentView; day: Tally; week: Tally }) {
  const chooseTone = (about: (alert: AgentView["alerts"][number]) => boolean) =>
    view.alerts.some(about) ? "bad" : undefined;

  return (
    <div class="tiles">
      {week.scores.map((score) => (
        <ScoreTile
          name={score.evaluator}
          score={day.scores.find(({ evaluator }) => evaluator === score.evaluator)}
          tone={chooseTone((alert) => alert.evaluator === score.evaluator)}
        >
          <p title={between(score.from, score.to)}>
            <span class="muted">{describeLength(score)}</span> <Figure score={score} />
          </p>
        </ScoreTile>
      ))}
      <CheckTiles tally={day} alerts={view.alerts} judged={week.scores.length > 0} />
      {week.readTraffic > 0 && (
        <BrokenTile slice={day} tone={chooseTone((alert) => alert.kind === "broken_traces")}>
          <span class="muted">{describeLength(week)}</span> <b>{brokenShare(week)}</b>
        </BrokenTile>
      )}
    </div>
  );
}

export function AgentCard({ view, isPage }: { view: AgentView; isPage?: boolean }) {
  const [tone, state] = STATES[view.state];
  const { past, lastRun } = view;
  const isOld = past && Date.now() - past.day.to > DAY;
  return (
    <article class="card">
      <header>
        <Title view={view} isPage={isPage} />
        <Badge tone={tone}>{state}</Badge>
        <p class="muted">
          {lastRun && (
            <>
              Ran <Ago at={Date.parse(lastRun.finishedAt)} />
            </>
          )}
          {past && past.day.traffic > 0 && <span>{plural(past.day.traffic, "trace")} in the day</span>}
        </p>
      </header>
      <div>
        {past && <AgentTiles view={view} day={past.day} week={past.week.tally} />}
        {isOld && <p class="caveat">These are the day and week up to {moment(past.day.to)}, the newest results.</p>}
        {past && <Omissions tally={past.week.tally} label="The week’s figures" />}
        <Alerts alerts={view.alerts} problems={view.problems} />
        {view.state === "waiting" && <p class="muted">Results appear once a window has ended and been judged.</p>}
        {!isPage && ["failing", "skipped", "quiet"].includes(view.state) && <p class="caveat">{view.notes[0]}</p>}
      </div>
    </article>
  );
}

export function AdhocCard({ view, isPage }: { view: AdhocView; isPage?: boolean }) {
  const { tally } = view;
  const [tone, state] = RUN_STATES[view.status] ?? ["plain", tally.scores.length > 0 ? "Judged" : "Not judged"];
  const picked = sumBy(Object.values(tally.picked), Number);
  return (
    <article class="card">
      <header>
        <Title view={view} isPage={isPage} />
        <Badge tone={tone}>{state}</Badge>
        <p class="muted">
          Ran <Ago at={Date.parse(view.finishedAt)} />
          {picked > 0 && (
            <span>
              {count(picked)} picked of {plural(tally.funnel.found ?? 0, "trace")}
            </span>
          )}
        </p>
      </header>
      <div>
        <div class="tiles">
          {tally.scores.map((score) => (
            <ScoreTile name={score.evaluator} score={score}>
              <p class="muted">{plural(score.passed + score.failed, "verdict")}</p>
            </ScoreTile>
          ))}
          <CheckTiles tally={tally} alerts={view.alerts} judged={tally.scores.length > 0} />
          {tally.readTraffic > 0 && (
            <BrokenTile slice={tally}>
              <span class="muted">
                {count(tally.brokenTraffic)} of {count(tally.readTraffic)}
              </span>
            </BrokenTile>
          )}
        </div>
        <Alerts alerts={view.alerts} />
        {!isPage && view.status !== "completed" && <p class="caveat">{view.notes[0]}</p>}
      </div>
    </article>
  );
}
