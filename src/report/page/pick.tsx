// One pick read in full, with its verdicts and labels: within a list, or on a page of its own.
import { useState } from "preact/hooks";
import type { Label } from "../../model/labels.ts";
import { type Example, exampleKey } from "../model.ts";
import type { ServedExample } from "../picks.ts";
import { moment, roughly } from "./format.ts";
import { Badge, Command, Copyable, Problem } from "./parts.tsx";
import { linkTo, nounOf, placeOfView, type View } from "./place.ts";
import { post, session, useChange, useServer } from "./source.ts";
import { Steps } from "./steps.tsx";

const PICKED: Record<string, string> = {
  random: "At random",
  all: "The whole pool fitted the budget",
  listed: "By its id",
  foundry: "By Foundry",
  feedback: "Its user disliked it",
};

function describePick({ pickedAs, why }: Example): string {
  if (pickedAs !== "diverse") return PICKED[pickedAs] ?? pickedAs;
  return `As unlike the others${why?.signals?.length ? ` (rare signals: ${why.signals.join(", ")})` : ""}`;
}

/** The link may come from a service's answer, so nothing but a web address is followed. */
export const OutsideLink = ({ url, children }: { url: string | undefined; children: string }) =>
  url !== undefined && /^https:\/\//i.test(url) ? (
    <a href={url} target="_blank" rel="noreferrer">
      {children}
    </a>
  ) : null;

export function linkToPortal(view: View, id: string): string | undefined {
  if (!view.resourceId || !/^[\da-f]{32}$/.test(id)) return undefined;
  const component = encodeURIComponent(JSON.stringify({ ResourceId: view.resourceId.replace(/^\/?/, "/") }));
  return `https://portal.azure.com/#view/AppInsightsExtension/DetailsV2Blade/ComponentId~/${component}/OperationId/${id}`;
}

interface PickProps {
  view: View;
  example: ServedExample;
}

/** The person has seen the verdict and chose the pick, so the label is a volunteered one. */
function Objection({ view, example, evaluator, label }: PickProps & Pick<Label, "evaluator" | "label">) {
  const [note, setNote] = useState("");
  const { run, error } = useChange();
  async function store(form: HTMLFormElement): Promise<void> {
    const body = { traceId: exampleKey(example), run: example.run, evaluator, label, note, volunteered: true };
    if (!(await run(() => post(view.name, "labels", body)))) return;
    form.closest("details")!.open = false;
    form.closest("details")!.querySelector("summary")!.focus();
  }
  return (
    <details class="objection">
      <summary>
        This verdict is wrong<span class="unseen">: {evaluator}</span>
      </summary>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void store(event.currentTarget);
        }}
      >
        <input
          aria-label="Why (optional)"
          placeholder="Why (optional)"
          value={note}
          onInput={(event) => setNote(event.currentTarget.value)}
        />
        <button>Label it {label}</button>
      </form>
      <Problem>{error}</Problem>
    </details>
  );
}

function Verdicts({ view, example }: PickProps) {
  const { verdicts, failed, labels = [] } = example;
  const checks = failed.filter((name) => !verdicts.some((verdict) => verdict.name === name));
  return (
    <>
      {[...verdicts, ...checks.map((name) => ({ name, outcome: "failed", score: null, reason: undefined }))]
        .sort((a, b) => Number(b.outcome === "failed") - Number(a.outcome === "failed"))
        .map(({ name, outcome, score, reason }) => (
          <div key={name} class={outcome === "failed" ? "verdict bad" : "verdict"}>
            <dt>{name}</dt>
            <dd>
              <span class="outcome">{score === null ? outcome : `${outcome}, score ${score}`}</span>
              {reason && <p dir="auto">{reason}</p>}
              <div aria-live="polite">
                {labels
                  .filter(({ evaluator }) => evaluator === name)
                  .map(({ author = "Someone", label, at, note }) => (
                    <p class="label">
                      <bdi>{author}</bdi> labelled it <b>{label}</b>, {moment(Date.parse(at))}. <bdi>{note}</bdi>
                    </p>
                  ))}
              </div>
              {session?.canLabel && !checks.includes(name) && (outcome === "passed" || outcome === "failed") && (
                <Objection {...{ view, example }} evaluator={name} label={outcome === "passed" ? "fail" : "pass"} />
              )}
            </dd>
          </div>
        ))}
    </>
  );
}

function Facts({ view, example }: PickProps) {
  const { weight, version, reportUrl, id, traceIds = [], feedback } = example;
  const dimensions = Object.entries({ version, ...example.dimensions, feedback }).filter(([, value]) => value?.length);
  return (
    <div class="facts">
      {example.issues?.map(({ id: issue, title }) => (
        <>
          <dt>Issue {issue}</dt>
          <dd dir="auto">
            <a href={linkTo({ ...placeOfView(view), issue })}>{title}</a>
          </dd>
        </>
      ))}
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
      <dd class="links">
        {session && <a href={linkTo({ ...placeOfView(view), pick: exampleKey(example) })}>Link to this pick</a>}
        <OutsideLink url={linkToPortal(view, id)}>Open the trace in the portal</OutsideLink>
        <OutsideLink url={reportUrl}>Open the run in Foundry</OutsideLink>
      </dd>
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
  );
}

export const listExamples = ({ examples }: View): Example[] => [...examples.failures, ...examples.sample];

/** `run` chooses among the runs that hold the pick. Without it, the one that counts is shown. */
export function Exchange({ view, id, run }: { view: View; id: string; run?: string | undefined }) {
  const { data, error, isLoading } = useServer<ServedExample>(view.name, `picks/${encodeURIComponent(id)}/page`, {
    run,
  });
  const example = session ? data : listExamples(view).find((one) => exampleKey(one) === id);
  const command = <Command name={`show ${id}`} flags={{ agent: view.name }} />;
  if (isLoading) return <p class="hint loading">Loading the pick…</p>;
  if (!example) {
    return (
      <Problem>
        {error ?? (
          <>
            The pick <code>{id}</code> is not in this file, which holds only some. This prints it: {command}
          </>
        )}
      </Problem>
    );
  }
  const { steps, failed, unit, mistakes = [] } = example;
  return (
    <div class="example">
      <dl>
        {mistakes.map(({ what, quote, serious }) => (
          <div class={serious ? "verdict bad" : "verdict"}>
            <dt>{serious ? "Serious mistake" : "Mistake"}</dt>
            <dd dir="auto">
              {what} {quote && <q>{quote}</q>}
            </dd>
          </div>
        ))}
        <Verdicts {...{ view, example }} />
        <Facts {...{ view, example }} />
      </dl>
      <div>
        <Steps {...{ steps, unit }} quotes={mistakes.flatMap(({ quote }) => quote || [])} />
        {failed.includes("tools_succeeded") && !steps.some((step) => step.failed) && (
          <p class="caveat">A tool call ended in an error. Its trace says which.</p>
        )}
        {steps.some(({ kind, cut }) => kind === "gap" || cut) && (
          <p class="hint">Shortened to fit. This prints it whole: {command}</p>
        )}
      </div>
    </div>
  );
}

export const PickPage = ({ view, id, run }: { view: View; id: string; run: string | undefined }) => (
  <>
    <h1 tabIndex={-1}>
      A pick of <bdi>{view.name}</bdi>
    </h1>
    <div class="list whole">
      <Exchange {...{ view, id, run }} />
    </div>
  </>
);
