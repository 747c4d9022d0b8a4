// Whether an agent needs attention: its state, its alerts with their causes, and what its figures leave out.
import { groupAlerts } from "../../alerts/together.ts";
import type { Alert } from "../../model/results.ts";
import type { Tally } from "../../results/rollups/schema.ts";
import { DAY } from "../../util/time.ts";
import { findTrouble, isCrash, LOW_RATE, measureBroken } from "../health.ts";
import type { AdhocView, AgentState } from "../model.ts";
import { BROKEN } from "./funnel.tsx";
import { duration, moment, percent, plural, points } from "./format.ts";
import { Ago, Badge, Copyable, type Tone } from "./parts.tsx";
import { listScores, linkTo, type Place, placeOfView, type View } from "./place.ts";
import { session } from "./source.ts";

/** No state is green: that nothing has changed does not make an agent good. */
const STATES: Record<AgentState, [Tone, string]> = {
  alerting: ["bad", "Alerting"],
  failing: ["bad", "Runs are failing"],
  crashing: ["bad", "Often crashes"],
  unreadable: ["warn", "Traces cannot be judged"],
  stale: ["warn", "No recent results"],
  low: ["warn", "Low success rate"],
  skipped: ["warn", "Last window skipped"],
  quiet: ["plain", "No traffic in last window"],
  waiting: ["plain", "No run yet"],
  ok: ["plain", "No alerts"],
};

const RUN_STATES: Partial<Record<AdhocView["status"], [Tone, string]>> = {
  failed: ["bad", "Failed"],
  partial: ["warn", "Partly judged"],
  skipped: ["warn", "Skipped"],
  empty: ["plain", "No traces"],
};

export function describeState(view: View): [Tone, string] {
  if ("state" in view) {
    const isUnjudged = view.state === "ok" && view.past && listScores(view.past.week.tally).length === 0;
    return isUnjudged ? ["plain", "Not judged"] : STATES[view.state];
  }
  const trouble = findTrouble(view.tally);
  const isJudged = listScores(view.tally).length > 0;
  return RUN_STATES[view.status] ?? (trouble ? STATES[trouble] : ["plain", isJudged ? "Judged" : "Not judged"]);
}

export function State({ view }: { view: View }) {
  const [tone, state] = describeState(view);
  const finishedAt = "run" in view ? view.finishedAt : view.lastRun?.finishedAt;
  return (
    <>
      <Badge tone={tone}>{state}</Badge>
      {finishedAt && (
        <span class="muted ran">
          Ran <Ago at={Date.parse(finishedAt)} />
        </span>
      )}
    </>
  );
}

const DROPS = ["regression", "check_regression", "floor"];

/** Shows the first alert of an incident in full, and of each other one the sentence that says how far it fell. */
function Incident({ view, alerts }: { view: View; alerts: Alert[] }) {
  const [first, ...others] = alerts;
  const { kind, message, since, evaluator, cause, traceIds = [] } = first!;
  const isDrop = DROPS.includes(kind);
  // Without a cause, only the newest pair of versions can bear on an alert that is still open.
  const change = view.findings?.changes.find(
    (one) =>
      one.evaluator === evaluator && (!cause || (cause.dimension === "version" && cause.value === one.after.version)),
  );
  const worse =
    isDrop && change?.verdict === "worse" && change.difference
      ? { ...change, difference: change.difference }
      : undefined;
  const slice = cause ?? (worse && { dimension: "version", value: worse.after.version });
  const { dimension, value } = slice ?? {};
  // The file has too few examples to narrow them to the incident's own windows as well.
  const from = session && since;
  const place: Place = { ...placeOfView(view), dimension, value, from, section: "examples" };
  if (alerts.every((one) => one.evaluator === evaluator)) place.evaluator = evaluator;
  return (
    <li>
      <p>
        <b class="kind">{kind.replaceAll("_", " ")}</b> {message}{" "}
        {since && <span class="muted">Open since {moment(Date.parse(since))}.</span>}
      </p>
      {others.length > 0 && <p>With it: {others.map((one) => one.message.replace(/(?<=%\.) .*/s, "")).join(" ")}</p>}
      {worse && (
        <p>
          Version {worse.after.version} against {worse.before.version}:{" "}
          <b>{points(worse.difference.estimate)} points</b>{" "}
          <span class="muted rate">
            ({points(worse.difference.low)} to {points(worse.difference.high)})
          </span>
        </p>
      )}
      {cause && !worse && (
        <p>
          <b>
            {cause.dimension} <bdi>{cause.value}</bdi>
          </b>{" "}
          has {percent(cause.shareOfTraffic)} of the traffic and {percent(cause.shareOfFailures)} of the failures since
          the drop.
        </p>
      )}
      {kind !== "floor" && isDrop && !slice && !first!.changes && (
        <p class="muted">No version or slice was found that explains it.</p>
      )}
      {traceIds.map((id) => (
        <Copyable text={id} what="the trace id" />
      ))}
      {(isDrop || ["safety", "broken_traces", "crashing"].includes(kind)) && (
        <p>
          <a href={linkTo(place)}>
            Read these failures
            <span class="unseen">
              {" "}
              of {view.name}, {evaluator ?? kind}
            </span>
          </a>
        </p>
      )}
    </li>
  );
}

export function Alerts({ view }: { view: View }) {
  const problems = "problems" in view ? view.problems : [];
  if (view.alerts.length + problems.length === 0) return null;
  return (
    <ul class="alerts">
      {problems.map((problem) => (
        <li>
          <b class="kind">The last tick failed</b> {problem}
        </li>
      ))}
      {groupAlerts(view.alerts).map((alerts) => (
        <Incident {...{ view, alerts }} />
      ))}
    </ul>
  );
}

function describeBroken(view: View, tally: Tally): string | undefined {
  // The state may come from the last day alone, as when the crashes have just begun.
  const day = "run" in view ? undefined : view.past?.day;
  const own = [tally, day ?? tally].find((one) => (findTrouble(one) ?? "low") !== "low");
  if (!own) return undefined;
  const isCrashing = findTrouble(own) === "crashing";
  const has = (reason: string) => isCrash(reason) === isCrashing;
  const share = `${percent(measureBroken(own, has).share)} of the traces${own === tally ? "" : " of the last 24 hours"}`;
  if (isCrashing) return `The agent crashed or gave no answer in ${share}.`;
  const [reason] = Object.entries(own.broken)
    .filter(([one]) => has(one))
    .sort((a, b) => b[1] - a[1])[0]!;
  const remedy = reason === "no_content" ? " Turn on the recording of message content in the agent’s tracing." : "";
  return `${share} cannot be judged. ${BROKEN[reason] ?? reason}.${remedy}`;
}

/** What the figures of this tally do not speak for, or must not be taken for. */
export function Caveats({ view, tally }: { view: View; tally: Tally | undefined }) {
  if (!tally) return <p class="hint">Results appear once a window has ended and been judged.</p>;
  const gapMs = tally.to - tally.from - tally.coveredMs;
  const omissions = [
    tally.skippedTraffic > 0 && `${percent(tally.skippedTraffic / tally.traffic)} of traffic, which was skipped`,
    tally.uncountedRuns > 0 && `${plural(tally.uncountedRuns, "window")} that could not be read`,
    gapMs > 0 && `${duration(gapMs)} with no run`,
  ].filter(Boolean);
  const caveats = [
    describeBroken(view, tally),
    "state" in view &&
      view.state === "low" &&
      `A success rate is under ${percent(LOW_RATE)}. Alerts tell of a change; to be told of a low level too, set a floor.`,
    "state" in view &&
      Date.now() - tally.to > DAY &&
      `The newest results end on ${moment(tally.to)}, and so do these figures.`,
    omissions.length > 0 && `These figures leave out ${omissions.join("; ")}.`,
  ];
  return <>{caveats.map((text) => text && <p class="caveat">{text}</p>)}</>;
}
