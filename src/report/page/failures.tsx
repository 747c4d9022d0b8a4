// The issues of an agent and the slices in which it fails, each a link to its examples.
import type { SliceFinding } from "../../model/results.ts";
import { groupBy } from "../../util/collections.ts";
import { between, count, percent, roughly } from "./format.ts";
import { Issues } from "./issues.tsx";
import { Badge, Bar, Command, Scope, useFirstFew } from "./parts.tsx";
import { ALL_EXAMPLES, FIRST_PAGE, hasEvaluator, linkTo, type Place, type View } from "./place.ts";

const SHOWN_AT_FIRST = 6;

const countFailed = ({ inside }: SliceFinding): number => inside.traffic * (1 - inside.estimate);

function Slices({ slices, place }: { slices: SliceFinding[]; place: Place }) {
  const named = groupBy(
    slices.filter((one) => hasEvaluator(place, one)),
    ({ dimension, value }) => `${dimension} = ${value}`,
  );
  // A slice that fails several evaluators is listed once, under the one that it is worst for.
  const rows = [...named]
    .map(([title, [worst]]) => ({ ...worst!, title }))
    .sort((a, b) => countFailed(b) - countFailed(a));
  const { shown, more } = useFirstFew(rows, SHOWN_AT_FIRST);
  if (rows.length === 0) return null;
  return (
    <div class="slices">
      <h3>
        Where it fails more than chance explains{" "}
        <Scope of={[place.range !== undefined && "7 days", place.version !== undefined && "all versions"]} />
      </h3>
      <ol class="list ranking">
        {shown.map((slice) => {
          const { title, evaluator, check, dimension, value, inside, outside, shareOfFailures } = slice;
          const filter = { evaluator, dimension, value, version: undefined };
          const target = linkTo({ ...place, ...ALL_EXAMPLES, ...filter, section: "examples" });
          return (
            <li key={target}>
              <a
                href={target}
                aria-current={target === linkTo({ ...place, ...FIRST_PAGE, q: undefined, section: "examples" })}
              >
                <span class="what">
                  <span>
                    <b dir="auto">{title}</b> <Badge tone="plain">{evaluator}</Badge>
                  </span>
                  <span class="muted">
                    {percent(shareOfFailures)} of its failures · {percent(inside.estimate)} succeed,{" "}
                    {percent(outside.estimate)} elsewhere
                  </span>
                </span>
                <span class="size">
                  <span>{check ? count(countFailed(slice)) : `≈ ${roughly(countFailed(slice))}`} failed</span>
                  <Bar share={countFailed(slice) / countFailed(rows[0]!)} tone="bad" />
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

export function Failures({ view, place }: { view: View; place: Place }) {
  const { findings, examples } = view;
  if (!findings) {
    return (
      <p class="lead">
        Issues and slices appear after the next run, or after <Command name="report" />.
      </p>
    );
  }
  return (
    <>
      <p class="lead">
        From the results of {between(findings.from, findings.to)}.
        {examples.failures.some(({ at }) => at >= findings.to) &&
          " Later failures are among the examples, and not yet counted here."}
      </p>
      {findings.problems.map((problem) => (
        <p class="caveat">Left out: {problem}</p>
      ))}
      <div class="pair">
        <Issues stored={findings.issues} {...{ view, place }} />
        <Slices slices={findings.slices} place={place} />
      </div>
    </>
  );
}
