// Makes what people need to label the picks of a review. The browser's code is in page/review/.
import type { ReviewDraw } from "../labels/review.ts";
import { renderDocument } from "./document.ts";
import { listEntries } from "./example.ts";
import type { ReviewPage } from "./model.ts";

export const toReviewPage = (
  { agent, unit, questions }: Pick<ReviewPage, "agent" | "unit" | "questions">,
  { picks, remaining }: ReviewDraw,
): ReviewPage => ({
  agent,
  unit,
  questions,
  remaining,
  picks: picks.map(({ traceId, run, evaluators, isSecondOpinion, messages }) => ({
    traceId,
    run,
    evaluators,
    isSecondOpinion,
    steps: listEntries(messages),
  })),
});

export const renderReviewPage = (review: ReviewPage): string => renderDocument("review", review);
