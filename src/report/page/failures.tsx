import { useState } from "preact/hooks";
import type { Example } from "../../results/rollups/schema.ts";
import { sumBy } from "../../util/collections.ts";
import type { FailurePart, Failures } from "../model.ts";
import { ExampleView, Failed, formatTitle } from "./example.tsx";
import { admits, type Filter } from "./filters.tsx";
import { count, percent, plural, roughly } from "./format.ts";
import { Badge, Bar, Section } from "./parts.tsx";

const SHOWN_AT_FIRST = 10;

const sumTraffic = (parts: FailurePart[]): number => sumBy(parts, (part) => part.traffic);

function findReason({ verdicts }: Example, filter: Filter): string | undefined {
  const asked = verdicts.filter(({ name }) => filter.evaluator === undefined || name === filter.evaluator);
  return asked.find(({ outcome, reason }) => outcome === "failed" && reason)?.reason;
}

function useFirstFew<T>(all: T[]) {
  const [expanded, setExpanded] = useState(false);
  const more = all.length > SHOWN_AT_FIRST && (
    <button type="button" aria-expanded={expanded} onClick={() => setExpanded(!expanded)}>
      {expanded ? "Show fewer" : `Show all ${all.length}`}
    </button>
  );
  return { shown: expanded ? all : all.slice(0, SHOWN_AT_FIRST), more };
}

export function FailureGroups({ failures, filter, when }: { failures: Failures; filter: Filter; when: string }) {
  const groups = failures.groups
    .map(({ parts, examples }) => ({
      first: examples[0]!,
      parts: parts.filter((part) => admits(filter, part)),
      examples: examples.filter((example) => admits(filter, example)),
    }))
    .filter(({ parts }) => parts.length > 0)
    .sort((a, b) => sumTraffic(b.parts) - sumTraffic(a.parts));
  const { shown, more } = useFirstFew(groups);
  const rest = sumTraffic(failures.rest.filter((part) => admits(filter, part)));
  const total = rest + sumBy(groups, ({ parts }) => sumTraffic(parts));
  const amount = (traffic: number) =>
    failures.weighted && traffic >= 1.5
      ? `≈ ${roughly(traffic)} traces`
      : plural(Math.round(traffic), failures.weighted ? "trace" : "pick");
  const ranking = failures.weighted
    ? "ranked by the traffic they stand for. One random pick can stand for many traces, so read the sizes as rough."
    : "ranked by their number. These picks carry no weight, so they say nothing of how common a failure is.";
  return (
    <Section
      title="What it gets wrong"
      lead={
        total > 0
          ? `Picks that failed ${when}, grouped by likeness and ${ranking}`
          : `No pick is known to have failed ${when}.`
      }
    >
      <div class="list groups">
        {shown.map(({ first, parts, examples }) => (
          <details key={`${first.run} ${first.id}`}>
            <summary>
              <span class="size">
                <b>{amount(sumTraffic(parts))}</b>
                <Bar share={sumTraffic(parts) / sumTraffic(groups[0]!.parts)} tone="bad" />
                <span class="muted">{percent(sumTraffic(parts) / total)} of failures</span>
              </span>
              <span class="what">
                <span class="request" dir="auto">
                  {formatTitle(examples[0] ?? first)}
                </span>
                <span class="reason" dir="auto">
                  {examples[0] && findReason(examples[0], filter)}
                </span>
                <span class="badges">
                  <Failed names={[...new Set(parts.flatMap((part) => part.failed))]} />
                </span>
              </span>
            </summary>
            {examples[0] && <ExampleView example={examples[0]} />}
            {examples.length > 1 && (
              <details class="more">
                <summary>{plural(examples.length - 1, "more example")}</summary>
                {examples.slice(1).map((example) => (
                  <ExampleView example={example} />
                ))}
              </details>
            )}
            {examples.length === 0 && <p class="example muted">This group’s examples are outside the filter.</p>}
          </details>
        ))}
      </div>
      {more}
      {rest > 0 && (
        <p class="hint">
          Smaller groups, not shown, make up {amount(rest)}. <code>spotcheck export --outcome failed</code> gives the
          failures in full.
        </p>
      )}
    </Section>
  );
}

export function Sample({ sample, picked, filter }: { sample: Example[]; picked: number; filter: Filter }) {
  const { shown, more } = useFirstFew(sample.filter((example) => admits({ version: filter.version }, example)));
  if (sample.length === 0) return null;
  const part = sample.length < picked ? `The first ${count(sample.length)} of ${count(picked)} picks. ` : "";
  return (
    <Section
      title="The sample"
      lead={`${part}Diverse picks cover the unusual; random picks stand for everything else.`}
    >
      <div class="list">
        {shown.map((example) => (
          <details key={example.id}>
            <summary>
              <span class="request" dir="auto">
                {formatTitle(example)}
              </span>
              <span class="badges">
                <Failed names={example.failed} />
                <Badge tone="plain">{example.pickedAs}</Badge>
              </span>
            </summary>
            <ExampleView example={example} />
          </details>
        ))}
      </div>
      {more}
    </Section>
  );
}
