// The topics and slices in which an agent fails, each a link to its examples.
import { sumBy } from "../../util/collections.ts";
import type { FailurePart, Findings, TopicView } from "../model.ts";
import { between, percent, plural, roughly } from "./format.ts";
import { Badge, Bar, Scope, useFirstFew } from "./parts.tsx";
import { ALL_EXAMPLES, hasEvaluator, hasVersion, linkTo, type Place, type SectionProps } from "./place.ts";

const SHOWN_AT_FIRST = 6;

interface Row {
  title: string;
  evaluator: string;
  traffic: number;
  share: number;
  detail: string;
  filter: Place;
}

const sumParts = (parts: FailurePart[], place: Place, key: "traffic" | "picks" = "traffic"): number =>
  sumBy(parts, (part) => (hasVersion(place, part) ? part[key] : 0));

const sumFailures = ({ totals }: Findings, name: string, place: Place): number =>
  sumParts(totals.find(({ evaluator }) => evaluator === name)?.parts ?? [], place);

function Ranking(props: {
  name: string;
  title: string;
  scope?: string | false;
  rows: Row[];
  weighted: boolean;
  place: Place;
}) {
  const { name, title, scope, weighted, place } = props;
  const rows = props.rows.filter((row) => hasEvaluator(place, row)).sort((a, b) => b.traffic - a.traffic);
  const { shown, more } = useFirstFew(rows, SHOWN_AT_FIRST);
  if (rows.length === 0) return null;
  return (
    <div class={name}>
      <h3>
        {title} <Scope of={[place.range !== undefined && "7 days", scope]} />
      </h3>
      <ol class="list ranking">
        {shown.map(({ title: text, evaluator, traffic, share, detail, filter }) => {
          const target = linkTo({ ...place, ...ALL_EXAMPLES, evaluator, ...filter });
          return (
            <li key={target}>
              <a
                class="to-examples"
                href={target}
                aria-current={target === linkTo({ ...place, q: undefined, example: undefined })}
              >
                <span class="what">
                  <span>
                    <b dir="auto">{text}</b> <Badge tone="plain">{evaluator}</Badge>
                  </span>
                  <span class="muted">
                    {percent(share)} of its failures · {detail}
                  </span>
                </span>
                <span class="size">
                  <span>{weighted ? `≈ ${roughly(traffic)} failed` : plural(traffic, "pick")}</span>
                  <Bar share={traffic / rows[0]!.traffic} tone="bad" />
                </span>
              </a>
            </li>
          );
        })}
      </ol>
      {more}
    </div>
  );
}

export function Failures({ view: { findings, examples }, place, isUnjudged }: SectionProps) {
  if (!findings) {
    return (
      <p class="lead">
        Topics and slices appear after the next run, or after <code>spotcheck report</code>.
      </p>
    );
  }
  const { weighted } = findings;
  const toRows = (topics: TopicView[], key: "topic" | "kind"): Row[] =>
    topics.flatMap(({ evaluator, title, parts }) => {
      const [traffic, picks] = [sumParts(parts, place), sumParts(parts, place, "picks")];
      const share = traffic && traffic / sumFailures(findings, evaluator, place);
      return picks > 0
        ? { title, evaluator, traffic, share, detail: plural(picks, "pick"), filter: { [key]: title } }
        : [];
    });
  const slices = findings.slices.map(({ evaluator, dimension, value, inside, outside, shareOfFailures: share }) => ({
    title: `${dimension} = ${value}`,
    evaluator,
    traffic: inside.traffic * (1 - inside.estimate),
    share,
    detail: `${percent(inside.estimate)} succeed, ${percent(outside.estimate)} elsewhere`,
    filter: { dimension, value, version: undefined },
  }));
  const topics = toRows(findings.topics, "topic");
  const ranking = weighted
    ? "Sizes are estimates of the traffic that failed. One random pick can stand for many requests, so read them as rough."
    : "These picks carry no weight, so their number does not say how common a failure is.";
  return (
    <>
      <p class="lead">
        {topics.some((row) => hasEvaluator(place, row))
          ? `From the picks of ${between(findings.from, findings.to)}. ${ranking}`
          : `No pick of ${between(findings.from, findings.to)} failed within these filters.`}
        {isUnjudged && " The picks hold few of a check’s failures: its count above is the exact one."}
        {examples.failures.some(({ at }) => at >= findings.to) &&
          " Later failures are among the examples, and in no topic yet."}
      </p>
      {findings.problems.map((problem) => (
        <p class="caveat">Left out: {problem}</p>
      ))}
      <div class="pair">
        <Ranking name="topics" title="What was asked" rows={topics} {...{ weighted, place }} />
        <div>
          <Ranking
            name="slices"
            title="Where it fails more than chance explains"
            scope={place.version !== undefined && "all versions"}
            rows={slices}
            weighted
            place={place}
          />
          <Ranking
            name="kinds"
            title="How it failed, in the judge’s words"
            rows={toRows(findings.kinds, "kind")}
            {...{ weighted, place }}
          />
        </div>
      </div>
    </>
  );
}
