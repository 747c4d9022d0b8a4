// Draws judged picks for people to label, records the draw, and writes the picks as CSV or JSON lines.
import pLimit from "p-limit";
import type { Label, Review } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { itemKey } from "../results/items.ts";
import { addReview, isAbout, type Question, readLabels, readReviews } from "./store.ts";
import { streamItems, summaryWindow } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { drawByPriority } from "../sampling/priority.ts";
import { shuffled } from "../sampling/random.ts";
import type { Store } from "../storage/store.ts";
import { isoTime } from "../util/time.ts";
import { csvRow, formatTranscript, toInteraction, withContext } from "../export/formats.ts";
import { buildFrame } from "./correction.ts";

const CONCURRENT_READS = 8;

/** A pick as a reviewer sees it: with no verdict, check or version, which could sway the label. */
export interface ReviewPick extends Pick<Item, "userText" | "answer"> {
  traceId: string;
  messages: NonNullable<Item["messages"]>;
}

export interface ReviewDraw {
  /** In random order, so that the first part of a file is as good a sample as the whole. */
  picks: ReviewPick[];
  /** How many of them no earlier review drew. The others were drawn before, and still have no label. */
  drawn: number;
  /** How many judged picks of the range no review has drawn yet. */
  remaining: number;
}

export interface ReviewRequest extends Question {
  agent: string;
  count: number;
  /** Draw nothing, and take only the picks that earlier reviews left without a label. */
  pending?: boolean;
}

const listDrawn = (reviews: Review[], question: Question): string[] =>
  reviews.filter(isAbout(question)).flatMap(({ picks }) => picks);

export const findAnswered = (labels: Label[], question: Question): Set<string> =>
  new Set(labels.filter(isAbout(question)).flatMap(({ drawn, traceId }) => (drawn ? traceId : [])));

async function readConversations(results: Store, runs: Run[], keys: string[]): Promise<ReviewPick[]> {
  const wanted = new Set(keys);
  const found = new Map<string, ReviewPick>();
  const holders = runs.filter(({ picks }) => picks.some((pick) => wanted.has(itemKey(pick))));
  await pLimit(CONCURRENT_READS).map(holders, async ({ summary }) => {
    for await (const item of streamItems(results, summary)) {
      const traceId = itemKey(item);
      if (!wanted.has(traceId)) continue;
      const interaction = toInteraction({ summary, item });
      const { response, userText, answer } = interaction;
      found.set(traceId, { traceId, userText, answer, messages: [...withContext(interaction), ...response] });
    }
  });
  return keys.flatMap((key) => found.get(key) ?? []);
}

/** `runs` are those that count for the evaluator, oldest first, with their picks. */
export async function drawReview(
  results: Store,
  runs: Run[],
  { agent, evaluator, unit, count, pending }: ReviewRequest,
  now: number,
): Promise<ReviewDraw> {
  const question = { evaluator, unit };
  const frame = buildFrame(runs, evaluator);
  const starts = runs.map(({ summary }) => summaryWindow(summary).from).sort((a, b) => a - b);
  const draw = (earlier: Review[], seed: string): Review => ({
    ...question,
    at: isoTime(now),
    runs: runs.map(({ summary }) => summary.run),
    from: isoTime(starts[0]!),
    to: isoTime(starts.at(-1)! + 1),
    ...drawByPriority(frame, new Set(listDrawn(earlier, question)), pending ? 0 : count, seed),
  });
  const fresh = new Set((await addReview(results, agent, draw, now)).picks);

  const drawn = listDrawn(await readReviews(results, agent), question).filter((key) => frame.has(key));
  const answered = findAnswered(await readLabels(results, agent), question);
  const unanswered = drawn.filter((key) => !answered.has(key) && !fresh.has(key));
  const keys = [...fresh, ...shuffled(unanswered, `pending ${now}`)].slice(0, count);
  return {
    picks: await readConversations(results, runs, shuffled(keys, `order ${now}`)),
    drawn: fresh.size,
    remaining: frame.size - drawn.length,
  };
}

const COLUMNS = ["traceId", "evaluator", "label", "note", "agent", "userText", "answer", "conversation"] as const;

/** The lines of a file to fill in, each with its ending. */
export function* formatReview(
  format: "csv" | "jsonl",
  { agent, evaluator }: Pick<ReviewRequest, "agent" | "evaluator">,
  picks: ReviewPick[],
): Generator<string> {
  // The byte order mark makes Excel read UTF-8.
  if (format === "csv") yield `\uFEFF${csvRow([...COLUMNS])}`;
  for (const { traceId, userText, answer, messages } of picks) {
    const conversation = formatTranscript(messages);
    const row = { traceId, evaluator, label: "", note: "", agent, userText, answer, conversation };
    yield format === "csv" ? csvRow(COLUMNS.map((column) => row[column])) : `${JSON.stringify(row)}\n`;
  }
}
