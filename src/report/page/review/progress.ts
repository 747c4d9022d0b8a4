// Keeps a reviewer's labels in the browser's storage, and saves them as the file that `spotcheck label` reads.
import type { ReviewPage } from "./model.ts";

export interface Answer {
  label?: "pass" | "fail";
  note?: string;
}

export interface Progress {
  /** The index of the pick on the screen. One past the last is the closing screen. */
  at: number;
  /** By trace id. */
  answers: Record<string, Answer>;
}

const storageKey = ({ id }: ReviewPage): string => `spotcheck-review-${id}`;

export function loadProgress(review: ReviewPage): Progress {
  try {
    return (
      (JSON.parse(localStorage.getItem(storageKey(review)) ?? "null") as Progress | null) ?? { at: 0, answers: {} }
    );
  } catch {
    return { at: 0, answers: {} };
  }
}

/** Returns false if the browser refuses, as it may in a private window or a preview. */
export function keepProgress(review: ReviewPage, progress: Progress): boolean {
  try {
    localStorage.setItem(storageKey(review), JSON.stringify(progress));
    return true;
  } catch {
    return false;
  }
}

export const nameFile = ({ id }: ReviewPage): string => `labels-${id}.jsonl`;

export function downloadLabels(review: ReviewPage, { answers }: Progress): void {
  const { agent, evaluator, picks } = review;
  const lines = picks.map(({ traceId }) => {
    const { label = "", note } = answers[traceId] ?? {};
    return `${JSON.stringify({ traceId, evaluator, label, note, agent })}\n`;
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = nameFile(review);
  link.click();
}
