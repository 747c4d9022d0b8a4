// Turns a score in another tool's export into the evaluation event that would carry it.
import { EVALUATION } from "../../../model/evaluation-event.ts";
import { HUMAN_SIGNS } from "../../evaluation-events.ts";
import { toText } from "../../span.ts";
import { readEvaluation, type ReadResult } from "../records.ts";
import { readId, TRACE_ID_DIGITS } from "./otlp.ts";
import { toNanoseconds } from "./span-list.ts";

export function readRating(
  rating: Record<"traceId" | "name" | "score" | "time", unknown> & { isHuman: boolean },
): ReadResult | undefined {
  const { traceId, name, score, time, isHuman } = rating;
  const attributes = new Map([
    [EVALUATION.name, name],
    [EVALUATION.value, score],
    [
      EVALUATION.label,
      toText(score)
        .replace(/^(true|yes)$/i, "pass")
        .replace(/^(false|no)$/i, "fail"),
    ],
    [HUMAN_SIGNS.source, isHuman ? "end_user" : undefined],
  ] as [string, unknown][]);
  return readEvaluation(attributes, readId(traceId, TRACE_ID_DIGITS), toNanoseconds(time) / 1e6 || undefined);
}
