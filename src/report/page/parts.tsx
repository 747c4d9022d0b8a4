import type { ComponentChildren } from "preact";
import type { Alert, Rate } from "../../model/results.ts";
import { ago, moment, percentWithin, range } from "./format.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

export const Badge = ({ tone, children }: { tone: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const Ago = ({ at }: { at: number }) => (
  <time dateTime={new Date(at).toISOString()} title={moment(at)}>
    {ago(at)}
  </time>
);

export const Section = (props: { title: string; lead?: ComponentChildren; children: ComponentChildren }) => (
  <section>
    <h2>{props.title}</h2>
    {props.lead && <p class="lead">{props.lead}</p>}
    {props.children}
  </section>
);

const width = (share: number): string => `${100 * Math.min(1, share)}%`;

export const Bar = ({ share, tone = "plain" }: { share: number; tone?: Tone }) => (
  <span class="bar" aria-hidden="true">
    {share > 0 && <span class={tone} style={{ width: width(share) }} />}
  </span>
);

/** The interval on a scale from 0 to 100%, so that the uncertainty shows at a glance. */
export const IntervalBar = ({ rate }: { rate: Rate }) => (
  <span class="interval" aria-hidden="true">
    <span style={{ left: width(rate.low), width: width(rate.high - rate.low) }} />
    <i style={{ left: width(rate.estimate) }} />
  </span>
);

export const RateText = ({ rate }: { rate: Rate }) => (
  <span class="rate">
    <b>{percentWithin(rate.estimate, rate.low, rate.high)}</b> <span class="muted">{range(rate.low, rate.high)}</span>
  </span>
);

export const Ids = ({ ids }: { ids: string[] }) => (
  <span class="ids">
    {ids.map((id) => (
      <code>{id}</code>
    ))}
  </span>
);

export function Alerts({ alerts, problems = [] }: { alerts: Alert[]; problems?: string[] }) {
  if (alerts.length + problems.length === 0) return null;
  return (
    <ul class="alerts">
      {problems.map((problem) => (
        <li>
          <b>The last tick failed</b> {problem}
        </li>
      ))}
      {alerts.map(({ kind, message, since, traceIds }) => (
        <li>
          <b>{kind.replaceAll("_", " ")}</b> {message}{" "}
          {since && <span class="muted">Open since {moment(Date.parse(since))}.</span>}
          {traceIds && <Ids ids={traceIds} />}
        </li>
      ))}
    </ul>
  );
}
