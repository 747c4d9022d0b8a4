// The list of examples, narrowed by a topic, a slice or a search, and one example read in full.
import type { TranscriptEntry } from "../model.ts";
import { exampleKey, type Example, isInSlice } from "../model.ts";
import { matchesSearch, Search } from "./filters.tsx";
import { moment, plural, roughly } from "./format.ts";
import { Badge, Copyable, quote, Scope, useFirstFew } from "./parts.tsx";
import { ALL_EXAMPLES, go, hasVersion, linkTo, nounOf, type Place, type SectionProps, type View } from "./place.ts";

const SHOWN_AT_FIRST = 6;
const SPEAKERS = {
  system: "Instructions",
  context: "Retrieved",
  user: "User",
  assistant: "Agent",
  call: "Tool call",
  result: "Tool result",
};
const PICKED: Record<string, string> = {
  random: "At random",
  all: "The whole pool fitted the budget",
  listed: "By its id",
  foundry: "By Foundry",
  feedback: "Its user disliked it",
};

function Step({ step }: { step: TranscriptEntry }) {
  if (step.kind === "gap") return <li class="gap">{plural(Number(step.text), "step")} left out</li>;
  if (step.kind === "system" || step.kind === "context") {
    return (
      <li class="system">
        <details>
          <summary class="speaker">{SPEAKERS[step.kind]}</summary>
          <p dir="auto">{step.text}</p>
        </details>
      </li>
    );
  }
  return (
    <li class={step.failed ? `${step.kind} failed` : step.kind}>
      <span class="speaker">{step.failed ? "Tool failed" : SPEAKERS[step.kind]}</span>
      <p dir="auto">
        {step.tool && <b>{step.tool} </b>}
        {step.text}
      </p>
    </li>
  );
}

function describePick({ pickedAs, why }: Example): string {
  if (pickedAs !== "diverse") return PICKED[pickedAs] ?? pickedAs;
  return `As unlike the others${why?.signals?.length ? ` (rare signals: ${why.signals.join(", ")})` : ""}`;
}

/** The link comes from a service's answer, so nothing but a web address is followed. */
const isWebAddress = (url: string | undefined): url is string => url !== undefined && /^https:\/\//i.test(url);

function linkToPortal(view: View, id: string): string | undefined {
  if (!view.resourceId || !/^[\da-f]{32}$/.test(id)) return undefined;
  const component = encodeURIComponent(JSON.stringify({ ResourceId: view.resourceId.replace(/^\/?/, "/") }));
  return `https://portal.azure.com/#view/AppInsightsExtension/DetailsV2Blade/ComponentId~/${component}/OperationId/${id}`;
}

function Exchange({ view, example }: { view: View; example: Example }) {
  const { steps, verdicts, failed, weight, version, reportUrl, id, run, traceIds = [], feedback } = example;
  const checks = failed.filter((name) => !verdicts.some((verdict) => verdict.name === name));
  const links = { "Open the trace in the portal": linkToPortal(view, id), "Open the run in Foundry": reportUrl };
  const dimensions = Object.entries({ version, ...example.dimensions, feedback }).filter(([, value]) => value?.length);
  return (
    <div class="example">
      <div>
        <ol class="steps">
          {steps.map((step) => (
            <Step step={step} />
          ))}
        </ol>
        {steps.length === 0 && <p class="muted">The conversation is not stored. Look it up by its id.</p>}
        {failed.includes("tools_succeeded") && !steps.some((step) => step.failed) && (
          <p class="caveat">A tool call ended in an error. Its trace says which.</p>
        )}
        {steps.some(({ kind, cut, text }) => kind === "gap" || (cut ?? text.endsWith("…"))) && (
          <p class="hint">
            Shortened to fit. This prints the run’s picks whole:{" "}
            <Copyable
              what="the command"
              text={`spotcheck export --format rubric --agent ${quote(view.name)} --run ${quote(run)}`}
            />
          </p>
        )}
      </div>
      <dl>
        {[...verdicts, ...checks.map((name) => ({ name, outcome: "failed", score: null, reason: undefined }))]
          .sort((a, b) => Number(b.outcome === "failed") - Number(a.outcome === "failed"))
          .map(({ name, outcome, score, reason }) => (
            <div class={outcome === "failed" ? "verdict" : "inline"}>
              <dt>{name}</dt>
              <dd>
                <span class="outcome">{score === null ? outcome : `${outcome}, score ${score}`}</span>
                {reason && <p dir="auto">{reason}</p>}
              </dd>
            </div>
          ))}
        <div class="facts">
          <dt>Trace, {moment(example.at)}</dt>
          <dd>
            <Copyable text={id} what="the trace id" />
          </dd>
          {traceIds.length > 1 && (
            <dd>
              <details>
                <summary>The conversation’s traces</summary>
                {traceIds.map((one) => (
                  <Copyable text={one} what="this turn’s trace id" />
                ))}
              </details>
            </dd>
          )}
          {Object.entries(links).map(
            ([text, url]) =>
              isWebAddress(url) && (
                <dd>
                  <a href={url} target="_blank" rel="noreferrer">
                    {text}
                  </a>
                </dd>
              ),
          )}
          <dd class="badges">
            {dimensions.map(([name, value]) => (
              <Badge tone="plain">
                {name} {[value].flat().join(", ")}
              </Badge>
            ))}
          </dd>
          <dt>Picked</dt>
          <dd>
            {describePick(example)}
            {weight !== null && weight >= 1.5 && `. Stands for about ${roughly(weight)} ${nounOf(view)}s`}
          </dd>
        </div>
      </dl>
    </div>
  );
}

function Row({ view, place, example, isOpen }: { view: View; place: Place; example: Example; isOpen: boolean }) {
  const { request, steps, id, verdicts, failed } = example;
  const reason = verdicts.find(
    ({ name, outcome }) => outcome === "failed" && name === (place.evaluator ?? name),
  )?.reason;
  return (
    <li>
      <button
        type="button"
        aria-expanded={isOpen}
        onClick={() => go({ ...place, example: isOpen ? undefined : exampleKey(example) })}
      >
        <span class="what">
          <span class="request" dir="auto">
            {request || `${steps.length > 0 ? "No user message" : "Text not stored"} · ${id}`}
          </span>
          {reason && (
            <span class="reason" dir="auto">
              {reason}
            </span>
          )}
        </span>
        <span class="badges">
          {failed.map((name) => (
            <Badge tone="bad">{name}</Badge>
          ))}
          {failed.length === 0 && <Badge tone="plain">no failure</Badge>}
        </span>
      </button>
      {isOpen && <Exchange {...{ view, example }} />}
    </li>
  );
}

const listWords = ({ id, key = id, traceIds, request, steps, verdicts, failed, dimensions = {} }: Example): string =>
  [
    key,
    traceIds,
    request,
    failed,
    steps.map(({ tool = "", text }) => [tool, text]),
    verdicts.map(({ reason }) => reason),
    Object.values(dimensions),
  ]
    .flat(2)
    .join(" ");

/** The ids of the chosen topic's examples, if a topic is chosen. */
function listTopicIds({ findings }: View, { evaluator, topic, kind }: Place): string[] | undefined {
  const title = topic ?? kind;
  if (title === undefined) return undefined;
  return (findings?.[topic === undefined ? "kinds" : "topics"] ?? [])
    .filter((one) => one.title === title && one.evaluator === evaluator)
    .flatMap(({ examples }) => examples);
}

function selectExamples(all: Example[], ids: string[] | undefined, place: Place): Example[] {
  const { evaluator, dimension, value = "" } = place;
  return (ids?.flatMap((id) => all.find((one) => exampleKey(one) === id) ?? []) ?? all).filter(
    (example) =>
      hasVersion(place, example) &&
      (evaluator === undefined || example.failed.includes(evaluator)) &&
      (dimension === undefined || isInSlice(example, dimension, value)) &&
      matchesSearch(place, () => listWords(example)),
  );
}

export function Examples({ view, place, isUnjudged }: SectionProps) {
  const all = [...view.examples.failures, ...view.examples.sample];
  const ids = listTopicIds(view, place);
  const absent = ids?.filter((id) => !all.some((one) => exampleKey(one) === id)) ?? [];
  const selected = selectExamples(all, ids, place);
  const { shown, more } = useFirstFew(selected, SHOWN_AT_FIRST);
  const open = [...selected, ...all].find((one) => exampleKey(one) === place.example);
  const command = [
    `spotcheck export --agent ${quote(view.name)}`,
    "run" in view && `--run ${quote(view.run)}`,
    // Without a judge, a pick has an outcome only for a check that is named.
    (!isUnjudged || place.evaluator !== undefined) && "--outcome failed",
    place.evaluator !== undefined && `--evaluator ${quote(place.evaluator)}`,
  ];
  const narrowedBy = place.topic ?? place.kind ?? (place.dimension && `${place.dimension} = ${place.value}`);
  return (
    <>
      <div class="bar-of-examples">
        <h3 id="examples" tabIndex={-1}>
          Examples
          {narrowedBy && (
            <>
              {" "}
              of “<bdi>{narrowedBy}</bdi>”
            </>
          )}{" "}
          <Scope of={[place.range !== undefined && "7 days"]} />
        </h3>
        <span class="muted" role="status">
          {selected.length} of the {all.length} in this page
        </span>
        {narrowedBy && (
          <a class="to-examples" href={linkTo({ ...place, ...ALL_EXAMPLES })}>
            Show the others too
          </a>
        )}
        {all.length > 0 && <Search label="Search the examples" place={place} />}
      </div>
      {place.example !== undefined && !open && (
        <p class="notice" role="alert">
          The example <code>{place.example}</code> is not in this page, as examples are renewed with new results.
        </p>
      )}
      <ul class="list examples">
        {(open && !shown.includes(open) ? [...shown, open] : shown).map((example) => (
          <Row key={`${example.run} ${exampleKey(example)}`} {...{ view, place, example }} isOpen={example === open} />
        ))}
      </ul>
      {more}
      {ids?.length === 0 && (
        <p class="notice" role="alert">
          This page has no such topic, as topics are found again with new results.
        </p>
      )}
      {absent.length > 0 && (
        <p class="hint">
          The page had no room for these:{" "}
          {absent.map((id) => (
            <Copyable text={id} what="the trace id" />
          ))}
        </p>
      )}
      {all.length > 0 && (
        <p class="hint">
          For all of them in full: <Copyable what="the command" text={command.filter(Boolean).join(" ")} />
        </p>
      )}
    </>
  );
}
