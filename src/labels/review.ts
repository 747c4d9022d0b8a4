// Draws judged picks for people to label, records the draw, and writes the picks as CSV or JSON lines.
import pLimit from "p-limit";
import type { Label, Review } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { digestPick, itemKey } from "../results/items.ts";
import { newestFirst } from "../results/query.ts";
import { addReviews, isAbout, type Question, readLabels, readReviews } from "./store.ts";
import { streamItems, summaryWindow } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { drawByPriority } from "../sampling/priority.ts";
import { shuffled } from "../sampling/random.ts";
import type { Store } from "../storage/store.ts";
import { groupBy } from "../util/collections.ts";
import { isoTime } from "../util/time.ts";
import { csvRow, formatTranscript, toInteraction, withContext } from "../export/formats.ts";
import { buildFrame } from "./correction.ts";

const CONCURRENT_READS = 8;

/** A pick as a reviewer sees it: with no verdict, check or version, which could sway the label. */
export interface ReviewPick extends Pick<Item, "userText" | "answer"> {
  traceId: string;
  /** Tells it from other files' rows with the same id. */
  run: string;
  /** Those on which it is to be labelled. */
  evaluators: string[];
  /** Someone else has labelled it, and a second label shows how far people agree. */
  isSecondOpinion?: boolean;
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

export interface ReviewRequest extends Pick<Review, "unit" | "where"> {
  agent: string;
  /** For each evaluator, the runs that count for it, oldest first and with their picks. */
  runs: Map<string, Run[]>;
  count: number;
  /** Draw nothing, and take only the picks that earlier reviews left without a label. */
  pending?: boolean | undefined;
  /** Where too few are left, add the picks that only others than this person have labelled. */
  author?: string | undefined;
}

/** A label names its pick by an id, so of runs that use one id for different picks, only the newest is drawn from. */
function indexPicks(runs: Run[]) {
  const byKey = new Map<string, { digest: string; isRow: boolean; run: string }>();
  const kept = [...new Set(runs)].sort(newestFirst).filter(({ summary: { run }, picks }) => {
    const own = picks.map(
      (pick) => [itemKey(pick), { digest: digestPick(pick), isRow: !!pick.contentDigest, run }] as const,
    );
    if (own.some(([key, { digest }]) => (byKey.get(key)?.digest ?? digest) !== digest)) return false;
    for (const [key, pick] of own) byKey.set(key, pick);
    return true;
  });
  /** The keys of those of these picks that the reviews drew. One without digests drew a row only from its own runs. */
  const listDrawn = (reviews: Review[], question: Question): string[] =>
    reviews.filter(isAbout(question)).flatMap(({ runs: names, picks, pickDigests }) =>
      picks.filter((key, index) => {
        const pick = byKey.get(key);
        return pick && (pickDigests ? pickDigests[index] === pick.digest : !pick.isRow || names.includes(pick.run));
      }),
    );
  return { kept, listDrawn, findDigest: (key: string) => byKey.get(key)?.digest };
}

export const findAnswered = (labels: Label[], question: Question): Set<string> =>
  new Set(labels.filter(isAbout(question)).flatMap(({ drawn, traceId }) => (drawn ? traceId : [])));

async function readConversations(results: Store, runs: Run[], keys: string[]) {
  const wanted = new Set(keys);
  const found = new Map<string, Omit<ReviewPick, "evaluators">>();
  const holders = runs.filter(({ picks }) => picks.some((pick) => wanted.has(itemKey(pick))));
  await pLimit(CONCURRENT_READS).map(holders, async ({ summary }) => {
    for await (const item of streamItems(results, summary)) {
      const traceId = itemKey(item);
      if (!wanted.has(traceId)) continue;
      const interaction = toInteraction({ summary, item });
      const { response, userText, answer } = interaction;
      found.set(traceId, {
        traceId,
        run: summary.run,
        userText,
        answer,
        messages: [...withContext(interaction), ...response],
      });
    }
  });
  return keys.flatMap((key) => found.get(key) ?? []);
}

/**
 * Draws once for all the evaluators. A pick has the same rank for each of them, so the draw's one threshold gives every
 * evaluator's picks their chances.
 */
export async function drawReview(results: Store, request: ReviewRequest, now: number): Promise<ReviewDraw> {
  const { agent, unit, where, count, pending, author } = request;
  const { kept, listDrawn, findDigest } = indexPicks([...request.runs.values()].flat());
  const questions = [...request.runs].flatMap(([evaluator, all]) => {
    const runs = all.filter((run) => kept.includes(run));
    const frame = buildFrame(runs, evaluator, where, itemKey);
    return runs.length > 0 ? { question: { evaluator, unit }, runs, frame } : [];
  });
  function draw(earlier: Review[], seed: string): Review[] {
    const open = questions.map(({ question, frame }) => {
      const taken = new Set(listDrawn(earlier, question));
      return new Map([...frame].filter(([key]) => !taken.has(key)));
    });
    const { picks, threshold } = drawByPriority(new Map(open.flatMap((one) => [...one])), new Set(), count, seed);
    return questions.map(({ question, runs }, index) => {
      const starts = runs.map(({ summary }) => summaryWindow(summary).from).sort((a, b) => a - b);
      const own = picks.filter((key) => open[index]!.has(key));
      return {
        ...question,
        at: isoTime(now),
        runs: runs.map(({ summary }) => summary.run),
        from: isoTime(starts[0]!),
        to: isoTime(starts.at(-1)! + 1),
        where,
        threshold,
        picks: own,
        pickDigests: own.map((key) => findDigest(key)!),
      };
    });
  }
  const fresh = new Set(pending ? [] : (await addReviews(results, agent, draw, now)).flatMap(({ picks }) => picks));

  const [reviews, stored] = await Promise.all([readReviews(results, agent), readLabels(results, agent)]);
  const drawn = questions.flatMap(({ question, frame }) => {
    const undigested = new Set(
      listDrawn(
        reviews.filter(({ pickDigests }) => !pickDigests),
        question,
      ),
    );
    const labels = stored.filter(({ traceId, pickDigest }) =>
      pickDigest ? pickDigest === findDigest(traceId) : undigested.has(traceId),
    );
    const answered = findAnswered(labels, question);
    const own = findAnswered(
      labels.filter((label) => author === undefined || label.author === author),
      question,
    );
    return listDrawn(reviews, question)
      .filter((key) => frame.has(key))
      .map((key) => ({ key, ...question, isAnswered: answered.has(key), isAsked: !own.has(key) }));
  });
  const asked = groupBy(
    drawn.filter(({ isAsked }) => isAsked),
    ({ key }) => key,
  );
  const isSecondOpinion = (key: string): boolean => asked.get(key)!.every(({ isAnswered }) => isAnswered);
  const earlier = shuffled(
    [...asked.keys()].filter((key) => !fresh.has(key)),
    `pending ${now}`,
  );
  const first = [...fresh, ...earlier].filter((key) => asked.has(key) && !isSecondOpinion(key)).slice(0, count);
  const keys = [...shuffled(first, `order ${now}`), ...earlier.filter(isSecondOpinion)].slice(0, count);
  const picks = await readConversations(results, kept, keys);
  return {
    picks: picks.map((pick) => ({
      ...pick,
      evaluators: asked.get(pick.traceId)!.map(({ evaluator }) => evaluator),
      ...(isSecondOpinion(pick.traceId) && { isSecondOpinion: true }),
    })),
    drawn: fresh.size,
    remaining:
      new Set(questions.flatMap(({ frame }) => [...frame.keys()])).size - new Set(drawn.map(({ key }) => key)).size,
  };
}

const COLUMNS = [
  "traceId",
  "evaluator",
  "label",
  "note",
  "agent",
  "userText",
  "answer",
  "conversation",
  "run",
] as const;

/** The lines of a file to fill in, each with its ending. */
export function* formatReview(
  format: "csv" | "jsonl",
  { agent, evaluator }: { agent: string; evaluator: string },
  picks: ReviewPick[],
): Generator<string> {
  // The byte order mark makes Excel read UTF-8.
  if (format === "csv") yield `\uFEFF${csvRow([...COLUMNS])}`;
  for (const { traceId, run, userText, answer, messages } of picks) {
    const conversation = formatTranscript(messages);
    const row = { traceId, evaluator, label: "", note: "", agent, userText, answer, conversation, run };
    yield format === "csv" ? csvRow(COLUMNS.map((column) => row[column])) : `${JSON.stringify(row)}\n`;
  }
}
