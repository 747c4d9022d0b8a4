// Labels the picks of a review, one at a time, by keyboard or by touch. The file and the served page both use this.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { getOwn } from "../../../util/collections.ts";
import type { ReviewPage } from "../../model.ts";
import { Problem } from "../parts.tsx";
import { useChange } from "../source.ts";
import { Steps } from "../steps.tsx";

type Verdict = "pass" | "fail";
export type ReviewPick = ReviewPage["picks"][number];

export interface Answer {
  /** In the order of the pick's evaluators. */
  labels?: (Verdict | null)[];
  note?: string;
}

/** Another file's row may have the same id. A run's name has no space. */
export const answerKey = ({ run, traceId }: ReviewPick): string => `${run} ${traceId}`;

export interface Progress {
  /** The index of the pick on the screen. One past the last is the closing screen. */
  at: number;
  /** By `answerKey`. */
  answers: Record<string, Answer>;
}

interface Props {
  review: ReviewPage;
  progress: Progress;
  onChange: (progress: Progress) => void;
  /** Stores a pick's answer as the reviewer leaves it. If that fails, the pick stays on the screen. */
  store?: (pick: ReviewPick, answer: Answer) => Promise<unknown>;
  /** Saves all the answers as a file. */
  save?: () => void;
  status?: string | false;
  /** The closing screen's words. */
  children: ComponentChildren;
}

const ARROWS: Record<string, string> = { ArrowRight: "n", ArrowLeft: "b" };

/** On a phone the questions come first, and open criteria would push the conversation off the screen. */
const isWide = (): boolean => matchMedia("(width > 760px)").matches;

function useShortcuts(actions: Record<string, (() => void) | undefined>): void {
  useLayoutEffect(() => {
    function press(event: KeyboardEvent): void {
      if (event.target instanceof HTMLTextAreaElement) {
        if (event.key === "Escape") event.target.blur();
        return;
      }
      // A key that is held down would label picks that nobody has read.
      if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
      actions[ARROWS[event.key] ?? event.key.toLowerCase()]?.();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}

export function Labelling({ review, progress, onChange, store, save, status, children }: Props) {
  const { picks, questions } = review;
  const { at, answers } = progress;
  const pick = picks[at];
  const { labels = [], note = "" } = (pick && getOwn(answers, answerKey(pick))) ?? {};
  const evaluators = pick?.evaluators ?? [];
  const isLabelled = (one: ReviewPick) => getOwn(answers, answerKey(one))?.labels?.some(Boolean) ?? false;
  const { run, error } = useChange();

  function update(to: number, change?: Answer): void {
    const answer = { labels, note, ...change };
    const next = {
      at: Math.max(0, Math.min(to, picks.length)),
      answers: pick && change ? { ...answers, [answerKey(pick)]: answer } : answers,
    };
    if (!store || !pick || next.at === at || !answer.labels.some(Boolean)) onChange(next);
    else
      void run(async () => {
        await store(pick, answer);
        onChange(next);
      });
  }
  const isPartial = evaluators.some((_, index) => !labels[index]) && labels.some(Boolean);
  const labelAll = (label: Verdict) =>
    pick && (() => update(at + 1, { labels: evaluators.map((_, index) => (isPartial && labels[index]) || label) }));
  const labelOne = (index: number, label: Verdict | null) =>
    update(at, { labels: evaluators.map((_, other) => (other === index ? label : (labels[other] ?? null))) });
  const toggles = evaluators.length > 1 ? evaluators.slice(0, 9) : [];
  const actions: Record<string, (() => void) | undefined> = {
    ...Object.fromEntries(
      toggles.map((_, index) => [index + 1, () => labelOne(index, labels[index] === "fail" ? "pass" : "fail")]),
    ),
    p: labelAll("pass"),
    f: labelAll("fail"),
    n: pick && (() => update(at + 1)),
    b: at > 0 ? () => update(at - 1) : undefined,
    c: save && labels.some(Boolean) ? () => update(at, { labels: [] }) : undefined,
    s: save,
  };
  useShortcuts(actions);

  // The focus leaves the button that was pressed, or Space would label the next pick unseen.
  const top = useRef<HTMLParagraphElement>(null);
  useLayoutEffect(() => {
    top.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [at]);

  const drawAction = (shortcut: string, name: string, label?: Verdict) => (
    <button
      type="button"
      class={label}
      disabled={!actions[shortcut]}
      aria-pressed={label && evaluators.length > 0 && evaluators.every((_, index) => labels[index] === label)}
      aria-keyshortcuts={shortcut}
      // The second click of a double click would land on the next pick.
      onClick={({ detail }) => detail <= 1 && actions[shortcut]?.()}
    >
      {name} <kbd aria-hidden="true">{shortcut.toUpperCase()}</kbd>
    </button>
  );
  const rest = evaluators.length <= 1 ? "" : isPartial ? " the rest" : " all";
  const skipped = picks.findIndex((one) => !isLabelled(one));
  const labelled = picks.filter(isLabelled).length;
  return (
    <div class="review">
      <div class="title">
        <h1 tabIndex={-1}>
          Does <bdi>{review.agent}</bdi> pass{questions.length === 1 && ` on ${questions[0]!.evaluator}`}?
        </h1>
        {save && drawAction("s", "Save labels")}
      </div>
      <p role="status" class="muted" tabIndex={-1} ref={top}>
        {pick && `Pick ${at + 1} of ${picks.length}. `}
        {labelled} labelled.{status && ` ${status}`}
      </p>
      <progress aria-label="Labelled" value={labelled} max={picks.length} />
      {pick ? (
        <div class="example" key={pick.traceId}>
          <div class="questions">
            {evaluators.map((evaluator, index) => (
              <div role="group" aria-label={evaluator}>
                <details open={evaluators.length === 1 && isWide()}>
                  <summary>
                    <b>{evaluator}</b>
                  </summary>
                  <p dir="auto">
                    {questions.find((one) => one.evaluator === evaluator)?.criteria ??
                      "Today’s settings do not say what this evaluator asks."}
                  </p>
                </details>
                {evaluators.length > 1 &&
                  (["pass", "fail"] as const).map((label) => (
                    <button
                      type="button"
                      class={label}
                      aria-pressed={labels[index] === label}
                      onClick={() => labelOne(index, labels[index] === label ? null : label)}
                    >
                      {label} {label === "fail" && index < toggles.length && <kbd aria-hidden="true">{index + 1}</kbd>}
                    </button>
                  ))}
              </div>
            ))}
          </div>
          <div>
            <Steps steps={pick.steps} unit={review.unit} />
            <p class="hint">
              Trace <code>{pick.traceId}</code>
            </p>
          </div>
        </div>
      ) : (
        <section>
          <h2>{skipped < 0 ? "Every pick has a label" : "That was the last pick"}</h2>
          {children}
          {skipped >= 0 && (
            <button type="button" class="more" onClick={() => update(skipped)}>
              Go to the first without a label
            </button>
          )}
        </section>
      )}
      <div class="actions">
        <Problem>{error && `The label is not stored. ${error}`}</Problem>
        {pick && (
          <textarea
            rows={1}
            aria-label="Note (optional)"
            placeholder="Note (optional)"
            value={note}
            onInput={({ currentTarget }) => update(at, { note: currentTarget.value })}
          />
        )}
        {pick && drawAction("p", `Pass${rest}`, "pass")}
        {pick && drawAction("f", `Fail${rest}`, "fail")}
        {pick && save && drawAction("c", "Clear")}
        {drawAction("b", "Back")}
        {pick && drawAction("n", "Next")}
      </div>
    </div>
  );
}
