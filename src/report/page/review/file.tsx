// The review as a file. It keeps labels in the browser's storage, and saves them as a file that `spotcheck label` reads.
import { useEffect, useState } from "preact/hooks";
import { getOwn } from "../../../util/collections.ts";
import type { ReviewPage } from "../../model.ts";
import { answerKey, Labelling, type Progress } from "./labelling.tsx";

const FILE_NAME = "labels.jsonl";

interface Kept extends Progress {
  /** The picks of the review that wrote this, and the answers that it last saved. */
  picks: string[];
  saved: Progress["answers"];
}

/** The key names the file and not its picks, so a new review under the same name finds what the last left unsaved. */
const storageKey = ({ agent, unit, questions }: ReviewPage): string =>
  `spotcheck-review ${JSON.stringify([location.pathname, agent, unit, questions[0]!.evaluator])}`;

function load(review: ReviewPage): Kept {
  const empty: Kept = { at: 0, answers: {}, saved: {}, picks: review.picks.map(answerKey) };
  try {
    const kept = (JSON.parse(localStorage.getItem(storageKey(review)) ?? "null") as Kept | null) ?? empty;
    if (kept.picks.join() === empty.picks.join()) return kept;
    const isWanted = ([id, answer]: [string, unknown]) =>
      empty.picks.includes(id) || JSON.stringify(answer) !== JSON.stringify(getOwn(kept.saved, id));
    return { ...empty, answers: Object.fromEntries(Object.entries(kept.answers).filter(isWanted)) };
  } catch {
    return empty;
  }
}

/** Returns false if the browser refuses, as it may in a private window or a preview. */
function keep(review: ReviewPage, kept: Kept): boolean {
  try {
    localStorage.setItem(storageKey(review), JSON.stringify(kept));
    return true;
  } catch {
    return false;
  }
}

const listEarlier = ({ answers, picks }: Kept): string[] =>
  Object.keys(answers).filter((id) => !picks.includes(id) && answers[id]!.labels?.[0]);

function download({ agent, questions }: ReviewPage, kept: Kept): void {
  const lines = [...kept.picks, ...listEarlier(kept)].map((key) => {
    const { labels, note } = getOwn(kept.answers, key) ?? {};
    const [, run, traceId] = /^(?:(\S+) )?(.*)$/s.exec(key)!;
    return `${JSON.stringify({ traceId, evaluator: questions[0]!.evaluator, label: labels?.[0] ?? "", note, agent, run })}\n`;
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = FILE_NAME;
  link.click();
}

export function ReviewFile({ review }: { review: ReviewPage }) {
  const [kept, setKept] = useState(() => load(review));
  const [isKept, setIsKept] = useState(() => keep(review, kept));
  function change(changed: Partial<Kept>): void {
    setKept({ ...kept, ...changed });
    setIsKept(keep(review, { ...kept, ...changed }));
  }
  useEffect(() => {
    document.title = `Review of ${review.agent}: ${review.questions[0]!.evaluator}`;
    // The same review may be open in another tab, whose labels this one would otherwise overwrite.
    addEventListener("storage", () => setKept(({ at }) => ({ ...load(review), at })));
  }, []);
  function save(): void {
    download(review, kept);
    change({ saved: kept.answers });
  }
  const earlier = listEarlier(kept).length;
  const status = isKept
    ? earlier > 0 && `${earlier} more from the last review in this file will be saved with them.`
    : "This browser does not keep your progress, so save before you leave.";
  return (
    <main>
      <Labelling {...{ review, save, status }} progress={kept} onChange={change}>
        <p>
          Save the labels, and send the file to whoever asked for them. <code>spotcheck label --file {FILE_NAME}</code>{" "}
          stores it.
        </p>
      </Labelling>
    </main>
  );
}
