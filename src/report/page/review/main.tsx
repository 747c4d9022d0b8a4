// The page to label in: one pick at a time, by keyboard or by touch.
import { render } from "preact";
import type { ReviewPage, Step } from "./model.ts";
import { type Answer, downloadLabels, keepProgress, loadProgress, nameFile } from "./progress.ts";

const SPEAKERS = { system: "Instructions", user: "User", assistant: "Agent", call: "Tool call", result: "Tool result" };
/** Instructions and tool results that are longer than this start folded, so that the answer stays near. */
const FOLDED_CHARS = 600;

const review = JSON.parse(document.getElementById("review")!.textContent) as ReviewPage;
const { picks } = review;
let progress = loadProgress(review);
let isKept = keepProgress(review, progress);

function update(at: number, answer?: Answer): void {
  const id = picks[progress.at]?.traceId;
  const answers =
    id && answer ? { ...progress.answers, [id]: { ...progress.answers[id], ...answer } } : progress.answers;
  const hasMoved = at !== progress.at;
  progress = { at: Math.max(0, Math.min(at, picks.length)), answers };
  isKept = keepProgress(review, progress);
  draw();
  if (hasMoved) scrollTo(0, 0);
}

const isLabelled = ({ traceId }: (typeof picks)[number]): boolean => progress.answers[traceId]?.label !== undefined;

/** By their keys. */
const ACTIONS: Record<string, () => void> = {
  p: () => update(progress.at + 1, { label: "pass" }),
  f: () => update(progress.at + 1, { label: "fail" }),
  n: () => update(progress.at + 1),
  b: () => update(progress.at - 1),
  c: () => update(progress.at, { label: undefined }),
  s: () => downloadLabels(review, progress),
};
const ARROWS: Record<string, string> = { ArrowRight: "n", ArrowLeft: "b" };

function Action(props: { shortcut: string; name: string; class?: string; pressed?: boolean; disabled?: boolean }) {
  const { shortcut, name, pressed, ...rest } = props;
  return (
    <button type="button" {...rest} aria-pressed={pressed} aria-keyshortcuts={shortcut} onClick={ACTIONS[shortcut]}>
      {name} <kbd aria-hidden="true">{shortcut.toUpperCase()}</kbd>
    </button>
  );
}

function StepView({ step: { kind, text } }: { step: Step }) {
  const isFolded = text.length > FOLDED_CHARS && kind !== "user" && kind !== "assistant";
  return (
    <li class={kind}>
      <details open={!isFolded}>
        <summary>
          {SPEAKERS[kind]}
          {isFolded && `, ${text.length.toLocaleString("en")} characters`}
        </summary>
        <p dir="auto">{text}</p>
      </details>
    </li>
  );
}

const SCOPE =
  review.unit === "conversation"
    ? "Label the whole conversation: every turn of the agent counts."
    : "Label what follows the user's last message. The rest is history.";

function PickView({ pick: { traceId, steps } }: { pick: (typeof picks)[number] }) {
  const request = steps.findLastIndex(({ kind }) => kind === "user");
  const hasHistory = steps.slice(0, Math.max(0, request)).some(({ kind }) => kind === "user");
  return (
    <main>
      {steps.length === 0 && <p>The conversation was not stored. Look it up in Application Insights by its id.</p>}
      {hasHistory && <p class="muted">{SCOPE}</p>}
      <ol>
        {steps.map((step) => (
          <StepView step={step} />
        ))}
      </ol>
      <p class="muted">
        Trace <code>{traceId}</code>
      </p>
      <label>
        Note (optional)
        <textarea
          rows={2}
          value={progress.answers[traceId]?.note ?? ""}
          onInput={({ currentTarget }) => update(progress.at, { note: currentTarget.value })}
        />
      </label>
    </main>
  );
}

function Closing() {
  const skipped = picks.findIndex((pick) => !isLabelled(pick));
  return (
    <main>
      <h2>{skipped < 0 ? "Every pick has a label" : "That was the last pick"}</h2>
      <p>Save the labels, and store them with:</p>
      <p>
        <code>spotcheck label --file {nameFile(review)}</code>
      </p>
      {skipped >= 0 && (
        <button type="button" onClick={() => update(skipped)}>
          Go to the first without a label
        </button>
      )}
    </main>
  );
}

function Page() {
  const pick = picks[progress.at];
  const label = pick && progress.answers[pick.traceId]?.label;
  const labelled = picks.filter(isLabelled).length;
  return (
    <>
      <header>
        <h1>
          Does {review.agent} pass on {review.evaluator}?
        </h1>
        <Action shortcut="s" name="Save labels" />
        {review.criteria && (
          <details open>
            <summary>What counts as a pass</summary>
            <p dir="auto">{review.criteria}</p>
          </details>
        )}
        <p role="status">
          {pick && `Pick ${progress.at + 1} of ${picks.length}. `}
          {labelled} labelled.
          {!isKept && " This browser does not keep your progress, so save before you leave."}
        </p>
        <progress aria-label="Labelled" value={labelled} max={picks.length} />
      </header>
      {pick ? <PickView key={pick.traceId} pick={pick} /> : <Closing />}
      <footer>
        <Action shortcut="p" name="Pass" class="pass" pressed={label === "pass"} disabled={!pick} />
        <Action shortcut="f" name="Fail" class="fail" pressed={label === "fail"} disabled={!pick} />
        <Action shortcut="c" name="Clear" disabled={!label} />
        <Action shortcut="b" name="Back" disabled={progress.at === 0} />
        <Action shortcut="n" name="Next" disabled={!pick} />
      </footer>
    </>
  );
}

function draw(): void {
  render(<Page />, document.getElementById("page")!);
}

addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLTextAreaElement) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // A key that is held down would label picks that nobody has read.
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  ACTIONS[ARROWS[event.key] ?? event.key.toLowerCase()]?.();
});
// The same review may be open in another tab, whose labels this one would otherwise overwrite.
addEventListener("storage", () => {
  progress = { ...loadProgress(review), at: progress.at };
  draw();
});
document.title = `Review of ${review.agent}: ${review.evaluator}`;
draw();
