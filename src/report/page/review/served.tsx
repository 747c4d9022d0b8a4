// The review in the app: it draws picks on request, and stores each label as it is given.
import { useState } from "preact/hooks";
import type { ReviewPage } from "../../model.ts";
import { Agreement, toReviewScope } from "../agreement.tsx";
import { count, plural } from "../format.ts";
import { Problem } from "../parts.tsx";
import { linkTo, type Place, placeOfView, type View } from "../place.ts";
import { post, session, useChange, useServer } from "../source.ts";
import { type Answer, Labelling, type Progress, type ReviewPick } from "./labelling.tsx";

const DRAWN_AT_ONCE = 50;

interface Props {
  view: View;
  place: Place;
}

function Start({ view, place, begin }: Props & { begin: (review: ReviewPage) => void }) {
  const scope = { ...toReviewScope(view, place), count: DRAWN_AT_ONCE };
  const { data, error } = useServer<ReviewPage>(view.name, "review", scope);
  const draw = useChange();
  const offer = (isSecondOpinion: boolean, describe: (picks: string) => string) => {
    const picks = data?.picks.filter((pick) => (pick.isSecondOpinion ?? false) === isSecondOpinion) ?? [];
    return (
      picks.length > 0 && (
        <button type="button" onClick={() => begin({ ...data!, picks })}>
          {describe(plural(picks.length, "pick"))}
        </button>
      )
    );
  };
  return (
    <>
      <h1 tabIndex={-1}>
        Label picks of <bdi>{[view.name, ...(scope.where ?? [])].join(", ")}</bdi>
      </h1>
      <p class="lead">
        The picks are drawn by chance, and shown without the judge’s verdicts. Your labels say how far the judge can be
        trusted, and correct its rates. Each is stored at once as <bdi>{session!.user}</bdi>, and you may stop at any
        point.
      </p>
      <Problem>{error ?? draw.error}</Problem>
      {!data && !error && <p class="muted">Loading…</p>}
      {data && (
        <div class="fields">
          {offer(false, (picks) => `Label ${picks} already drawn`)}
          {data.remaining > 0 && (
            <button
              type="button"
              onClick={() => void draw.run(() => post<ReviewPage>(view.name, "review", scope).then(begin))}
            >
              Draw {count(Math.min(DRAWN_AT_ONCE, data.remaining))} of {plural(data.remaining, "new pick")}
            </button>
          )}
          {offer(true, (picks) => `Give a second opinion on ${picks}`)}
          {data.remaining + data.picks.length === 0 && <p>No judged pick is left to label.</p>}
        </div>
      )}
    </>
  );
}

export function ServedReview({ view, place }: Props) {
  const [review, setReview] = useState<ReviewPage>();
  const [progress, onChange] = useState<Progress>({ at: 0, answers: {} });
  if (!session?.canLabel) {
    return (
      <Problem>{session ? "Labelling needs the role Spotcheck.Label." : "Labelling needs spotcheck serve."}</Problem>
    );
  }
  if (!review) return <Start {...{ view, place }} begin={setReview} />;
  const store = ({ traceId, run, evaluators }: ReviewPick, { labels = [], note }: Answer) =>
    post(
      view.name,
      "labels",
      evaluators.flatMap((evaluator, index) =>
        labels[index] ? { traceId, run, evaluator, label: labels[index], note } : [],
      ),
    );
  function startAgain(): void {
    setReview(undefined);
    onChange({ at: 0, answers: {} });
  }
  return (
    <Labelling {...{ review, progress, onChange, store }}>
      <p>
        Your labels are stored. <a href={linkTo(placeOfView(view))}>Back to the agent</a>
      </p>
      <Agreement {...{ view, place }} />
      <button type="button" class="more" onClick={startAgain}>
        Label more
      </button>{" "}
    </Labelling>
  );
}
