// The topics and slices in which an agent fails, each a link to its examples.
import { groupBy, sumBy } from "../../util/collections.ts";
import { ANY_EVALUATOR, type FailurePart, type Findings, type TopicView } from "../model.ts";
import { between, count, percent, plural, roughly } from "./format.ts";
import { Badge, Bar, Command, Scope, useFirstFew } from "./parts.tsx";
import {
  ALL_EXAMPLES,
  FIRST_PAGE,
  getTally,
  hasEvaluator,
  hasVersion,
  linkTo,
  listChecks,
  type Place,
  type SectionProps,
} from "./place.ts";

const SHOWN_AT_FIRST = 6;

interface Row {
  title: string;
  evaluator: string;
  traffic: number;
  /** The traffic was counted, and not estimated from picks. */
  isExact?: boolean;
  share: number;
  detail: string;
  filter: Place;
}

const sumParts = (parts: FailurePart[], place: Place, key: "traffic" | "picks"): number =>
  sumBy(parts, (part) => (hasVersion(place, part) ? part[key] : 0));

const sumFailures = ({ totals }: Findings, name: string, place: Place, key: "traffic" | "picks"): number =>
  sumParts(totals.find(({ evaluator }) => evaluator === name)?.parts ?? [], place, key);

function Ranking(props: {
  name: string;
  title: string;
  scope?: string | false;
  rows: Row[];
  weighted: boolean;
  place: Place;
}) {
  const { name, title, scope, weighted, place } = props;
  const rows = props.rows.toSorted((a, b) => b.traffic - a.traffic);
  const { shown, more } = useFirstFew(rows, SHOWN_AT_FIRST);
  if (rows.length === 0) return null;
  return (
    <div class={name}>
      <h3>
        {title} <Scope of={[place.range !== undefined && "7 days", scope]} />
      </h3>
      <ol class="list ranking">
        {shown.map(({ title: text, evaluator, traffic, isExact, share, detail, filter }) => {
          const target = linkTo({ ...place, ...ALL_EXAMPLES, ...filter, section: "examples" });
          return (
            <li key={target}>
              <a
                href={target}
                aria-current={target === linkTo({ ...place, ...FIRST_PAGE, q: undefined, section: "examples" })}
              >
                <span class="what">
                  <span>
                    <b dir="auto">{text}</b> {evaluator && <Badge tone="plain">{evaluator}</Badge>}
                  </span>
                  <span class="muted">
                    {percent(share)} of {evaluator ? "its" : "the"} failures{detail && ` · ${detail}`}
                  </span>
                </span>
                <span class="size">
                  <span>
                    {weighted
                      ? `${isExact ? count(traffic) : `≈ ${roughly(traffic)}`} failed`
                      : plural(traffic, "pick")}
                  </span>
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

export function Failures({ view, place, isUnjudged }: SectionProps) {
  const { findings, examples } = view;
  if (!findings) {
    return (
      <p class="lead">
        Topics and slices appear after the next run, or after <Command name="report" />.
      </p>
    );
  }
  const checks = listChecks(getTally(view)!).map(({ name }) => name);
  // A check counts every trace, so an estimate from the picks would only contradict its exact count.
  const isCheck = place.evaluator === undefined ? isUnjudged : checks.includes(place.evaluator);
  const weighted = findings.weighted && !isCheck;
  const size = weighted ? "traffic" : "picks";
  const toRows = (topics: TopicView[], key: "topic" | "kind"): Row[] =>
    topics.flatMap(({ evaluator, title, parts }) => {
      const [traffic, picks] = [sumParts(parts, place, size), sumParts(parts, place, "picks")];
      if (picks === 0 || evaluator !== (place.evaluator ?? ANY_EVALUATOR)) return [];
      const share = traffic && traffic / sumFailures(findings, evaluator, place, size);
      return {
        title,
        evaluator,
        traffic,
        share,
        detail: weighted ? plural(picks, "pick") : "",
        filter: { [key]: title },
      };
    });
  const allSlices = findings.slices.filter((one) => hasEvaluator(place, one));
  // A slice that fails several evaluators is listed once, under the one that it is worst for.
  const slices = [...groupBy(allSlices, ({ dimension, value }) => `${dimension} = ${value}`)].map(
    ([title, [worst]]) => {
      const { evaluator, dimension, value, inside, outside, shareOfFailures: share } = worst!;
      return {
        title,
        evaluator,
        traffic: inside.traffic * (1 - inside.estimate),
        isExact: checks.includes(evaluator),
        share,
        detail: `${percent(inside.estimate)} succeed, ${percent(outside.estimate)} elsewhere`,
        filter: { evaluator, dimension, value, version: undefined },
      };
    },
  );
  const topics = toRows(findings.topics, "topic");
  const ranking = weighted
    ? "Sizes are estimates of the traffic that failed. One random pick can stand for many requests, so read them as rough."
    : isCheck
      ? "The picks hold few of a check’s failures: its count above is the exact one."
      : "These picks carry no weight, so their number does not say how common a failure is.";
  return (
    <>
      <p class="lead">
        {topics.length > 0
          ? `From the picks of ${between(findings.from, findings.to)}. ${ranking}`
          : `No pick of ${between(findings.from, findings.to)} failed within these filters.`}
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
