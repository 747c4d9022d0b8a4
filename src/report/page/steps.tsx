// A conversation, with the turn that was judged marked and what came before it folded away.
import type { TranscriptEntry } from "../model.ts";
import { count, plural } from "./format.ts";

const SPEAKERS = {
  system: "Instructions",
  context: "Retrieved",
  user: "User",
  assistant: "Agent",
  call: "Tool call",
  result: "Tool result",
};
/** A longer tool call or result starts folded, so that the answer stays near the request. */
const FOLDED_CHARS = 600;

interface Props {
  steps: TranscriptEntry[];
  /** The words by which the judge shows its mistakes. They are marked where they stand. */
  quotes?: string[];
}

const findQuote = ({ text }: TranscriptEntry, quotes: string[] = []) => quotes.find((quote) => text.includes(quote));

function Step({ step, quote }: { step: TranscriptEntry; quote: string | undefined }) {
  const { kind, tool, text, failed } = step;
  if (kind === "gap") return <li class="gap">{plural(Number(text), "step")} left out</li>;
  const speaker = failed ? "Tool failed" : SPEAKERS[kind];
  const body = (
    <p dir="auto">
      {tool && <b>{tool} </b>}
      {quote === undefined ? (
        text
      ) : (
        <>
          {text.slice(0, text.indexOf(quote))}
          <mark>{quote}</mark>
          {text.slice(text.indexOf(quote) + quote.length)}
        </>
      )}
    </p>
  );
  const isLongStep = (kind === "call" || kind === "result") && text.length > FOLDED_CHARS;
  return (
    <li class={failed ? `${kind} failed` : kind}>
      {kind === "system" || kind === "context" || isLongStep ? (
        <details open={quote !== undefined}>
          <summary class="speaker">
            {speaker}
            {isLongStep && `${tool ? ` ${tool}` : ""}, ${count(text.length)} characters`}
          </summary>
          {body}
        </details>
      ) : (
        <>
          <span class="speaker">{speaker}</span>
          {body}
        </>
      )}
    </li>
  );
}

const List = ({ steps, quotes }: Props) => (
  <ol class="steps">
    {steps.map((step) => (
      <Step step={step} quote={findQuote(step, quotes)} />
    ))}
  </ol>
);

export function Steps({ steps, quotes, unit }: Props & { unit: string | undefined }) {
  if (steps.length === 0) return <p class="muted">The conversation is not stored. Look it up by its id.</p>;
  const request = steps.findLastIndex(({ kind }) => kind === "user");
  const history = steps.slice(0, Math.max(0, request));
  if (!history.some(({ kind }) => kind !== "system")) return <List {...{ steps, quotes }} />;
  if (unit === "conversation") {
    return (
      <div class="judged">
        <p class="mark">The whole conversation is judged: every turn of the agent counts</p>
        <List {...{ steps, quotes }} />
      </div>
    );
  }
  return (
    <>
      <details class="history">
        <summary>History, {plural(history.length, "earlier step")}</summary>
        <List steps={history} quotes={quotes} />
      </details>
      <div class="judged">
        <p class="mark">The judged turn: what follows the user’s last message</p>
        <List steps={steps.slice(request)} quotes={quotes} />
      </div>
    </>
  );
}
