import type { Example, TranscriptEntry } from "../../results/rollups/schema.ts";
import { moment, plural, roughly } from "./format.ts";
import { Badge } from "./parts.tsx";

const SPEAKERS = { system: "Instructions", user: "User", assistant: "Agent", call: "Tool call", result: "Tool result" };

export const formatTitle = (example: Example): string =>
  example.request || `${example.steps.length > 0 ? "No user message" : "Text not stored"} · ${example.id}`;

export const Failed = ({ names }: { names: string[] }) => names.map((name) => <Badge tone="bad">{name}</Badge>);

function TranscriptEntryView({ step }: { step: TranscriptEntry }) {
  if (step.kind === "gap") return <li class="gap">{plural(Number(step.text), "step")} left out</li>;
  return (
    <li class={step.kind}>
      <span class="speaker">{SPEAKERS[step.kind]}</span>
      <p dir="auto">
        {step.tool && <b>{step.tool} </b>}
        {step.text}
      </p>
    </li>
  );
}

function whyPicked({ pickedAs, why }: Example): string {
  if (pickedAs === "diverse") {
    const signals = why?.signals?.length ? `; rare signals: ${why.signals.join(", ")}` : "";
    return `As unlike the others${why ? ` (distance ${why.distance.toFixed(2)}${signals})` : ""}`;
  }
  return (
    {
      random: "At random",
      feedback: "Its user disliked it",
      all: "The whole pool fitted the budget",
      listed: "By its id",
      foundry: "By Foundry",
    }[pickedAs] ?? pickedAs
  );
}

/** The link comes from a service's answer, so nothing but a web address is followed. */
const isWebAddress = (url: string | undefined): url is string => url !== undefined && /^https:\/\//i.test(url);

export function ExampleView({ example }: { example: Example }) {
  const { steps, verdicts, weight, version, reportUrl } = example;
  const checks = example.failed.filter((name) => !verdicts.some((verdict) => verdict.name === name));
  return (
    <div class="example">
      {steps.length > 0 ? (
        <ol class="steps">
          {steps.map((step) => (
            <TranscriptEntryView step={step} />
          ))}
        </ol>
      ) : (
        <p class="muted">The conversation was not stored. Look it up in Application Insights by its id.</p>
      )}
      <dl>
        {verdicts
          .toSorted((a, b) => Number(b.outcome === "failed") - Number(a.outcome === "failed"))
          .map(({ name, outcome, score, reason }) => (
            <div class={outcome === "failed" ? "verdict" : "inline"}>
              <dt>{name}</dt>
              <dd>
                <span class="outcome">{score === null ? outcome : `${outcome}, score ${score}`}</span>
                {reason && <p dir="auto">{reason}</p>}
              </dd>
            </div>
          ))}
        {checks.map((name) => (
          <div class="verdict">
            <dt>{name}</dt>
            <dd class="outcome">failed</dd>
          </div>
        ))}
        <div class="facts">
          <dt>Trace</dt>
          <dd>
            <code>{example.id}</code>
            <br />
            {moment(example.at)}
            {version !== null && `, version ${version}`}
          </dd>
          <dt>Picked</dt>
          <dd>
            {whyPicked(example)}
            {weight !== null && weight >= 1.5 && `. Stands for about ${roughly(weight)} traces`}
          </dd>
          {isWebAddress(reportUrl) && (
            <dd>
              <a href={reportUrl} target="_blank" rel="noreferrer">
                Open the run in Foundry
              </a>
            </dd>
          )}
        </div>
      </dl>
    </div>
  );
}
