// Makes the page in which people label the picks of a review. Its browser code is in page/review/.
import type { Item } from "../model/results.ts";
import { digest } from "../util/digest.ts";
import { asText } from "../util/text.ts";
import { renderDocument } from "./document.ts";
import { reviewScript, reviewStyle } from "./page-bundle.js";
import type { ReviewPage, Step } from "./page/review/model.ts";

type Messages = NonNullable<Item["messages"]>;

const toSteps = (messages: Messages): Step[] =>
  messages.flatMap(({ role, parts }) =>
    parts.map((part): Step => {
      if (part.type === "tool_call") return { kind: "call", text: `${part.name} ${asText(part.arguments)}` };
      if (part.type === "tool_result") return { kind: "result", text: asText(part.result) };
      return { kind: role === "tool" ? "result" : role, text: part.text };
    }),
  );

export function renderReviewPage(
  subject: Pick<ReviewPage, "agent" | "evaluator" | "criteria" | "unit">,
  picks: { traceId: string; messages: Messages }[],
): string {
  const page: ReviewPage = {
    ...subject,
    id: digest([subject.agent, subject.evaluator, picks.map(({ traceId }) => traceId).sort()], 8),
    picks: picks.map(({ traceId, messages }) => ({ traceId, steps: toSteps(messages) })),
  };
  return renderDocument({ name: "review", script: reviewScript, style: reviewStyle, data: page });
}
