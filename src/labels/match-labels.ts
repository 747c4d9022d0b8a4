// Finds the pick that each row of a file of labels means, and whether the row answers a review or is volunteered.
import type { Label, Review } from "../model/labels.ts";
import { identifyAuthor, isAbout, type Question } from "./store.ts";
import { itemKey } from "../results/items.ts";
import { findRunsOfPicks, normalizeId } from "../results/pick-index.ts";
import { dropText } from "../results/items.ts";
import { openRuns, resolveAgents } from "../results/query.ts";
import { reviewFiles } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { suggestion } from "../util/suggest.ts";
import { type LabelRow, quote } from "./label-file.ts";

/** One evaluator's verdict on one agent's pick, which a label can be about. */
interface Target extends Question {
  agent: string;
  traceId: string;
  review?: Review;
  erased?: boolean;
}

/** Targets by their `normalizeId`. */
type Targets = Map<string, Target[]>;

const findTargets = (targets: Targets, row: LabelRow): Target[] =>
  (targets.get(normalizeId(row.traceId)) ?? []).filter(({ agent }) => !row.agent || agent === row.agent);

const matchRow = (targets: Targets, row: LabelRow): Target[] =>
  findTargets(targets, row).filter(({ evaluator }) => evaluator.toLowerCase() === row.evaluator.toLowerCase());

const identify = ({ agent, traceId, evaluator }: Target): string => JSON.stringify([agent, traceId, evaluator]);

const indexTargets = (targets: Target[]): Targets => groupBy(targets, ({ traceId }) => normalizeId(traceId));

/**
 * An id may have been drawn both as a conversation and as its first turn. The rows then mean the unit whose draws they
 * fit best: the one that has more of them, or else fewer other picks, or else the later.
 */
async function readDrawnTargets(results: Store, rows: LabelRow[]): Promise<Targets> {
  const ids = new Set(rows.map(({ traceId }) => normalizeId(traceId)));
  const draws = (await reviewFiles.readAll(results)).flatMap(({ agent, reviews }) =>
    reviews.map((review) => {
      const { evaluator, unit } = review;
      const all = reviews.filter(isAbout(review)).flatMap(({ picks }) => picks);
      const targets = review.picks.map((traceId): Target => ({ agent, traceId, evaluator, unit, review }));
      return { targets, listed: all.filter((id) => ids.has(normalizeId(id))).length, size: all.length };
    }),
  );
  const bestLast = draws.sort((a, b) => a.listed - b.listed || b.size - a.size).flatMap(({ targets }) => targets);
  return indexTargets([...new Map(bestLast.map((target) => [identify(target), target])).values()]);
}

/** Where several runs hold a pick, the newest says which unit it is. */
async function searchRuns(results: Store, rows: LabelRow[], unread: string[]): Promise<Targets> {
  const found = new Map<string, Target>();
  const named = new Set(rows.map(({ agent }) => agent));
  for (const agent of named.has("") ? await resolveAgents(results, undefined) : named) {
    const ids = new Set(rows.flatMap((row) => (!row.agent || row.agent === agent ? normalizeId(row.traceId) : [])));
    const summaries = await findRunsOfPicks(results, agent, [...ids], unread);
    summaries.sort((a, b) => compareText(a.finishedAt, b.finishedAt));
    for (const { summary, picks } of await openRuns(results, summaries, { picks: dropText }, unread)) {
      for (const pick of picks.filter((one) => ids.has(normalizeId(itemKey(one))))) {
        for (const evaluator of Object.keys(pick.results ?? {})) {
          const target = { agent, traceId: itemKey(pick), evaluator, unit: summary.unit };
          found.set(identify(target), { ...target, erased: pick.erased ?? found.get(identify(target))?.erased });
        }
      }
    }
  }
  return indexTargets([...found.values()]);
}

function explainMismatch(row: LabelRow, matches: Target[], ofTrace: Target[]): string {
  if (matches.length > 1) {
    const agents = matches.map(({ agent }) => agent).join(" and ");
    return `the trace ${quote(row.traceId)} is a pick of ${agents}. Name one with --agent, or in a column "agent".`;
  }
  const known = [...new Set(ofTrace.map(({ evaluator }) => evaluator))];
  if (known.length > 0) {
    const hint = `${suggestion(row.evaluator, known)} Its evaluators: ${known.join(", ")}.`;
    return `the evaluator ${quote(row.evaluator)} did not judge this trace.${hint}`;
  }
  const hint = /^\d[.,]?\d*e\+\d+$/i.test(row.traceId)
    ? " A spreadsheet has rounded it as a number: import that column as text."
    : "";
  return `the trace ${quote(row.traceId)} is not a judged pick${row.agent && ` of ${quote(row.agent)}`}.${hint}`;
}

export type MatchedLabel = Omit<Label, "at"> & { agent: string };

export async function matchLabels(
  results: Store,
  rows: LabelRow[],
): Promise<{ labels: MatchedLabel[]; problems: string[] }> {
  const drawn = await readDrawnTargets(results, rows);
  const undrawn = rows.filter((row) => row.label && matchRow(drawn, row).length === 0);
  const unread: string[] = [];
  // A note may quote the conversation, so its pick is looked up too, in case that was erased.
  const others = await searchRuns(results, [...undrawn, ...rows.filter(({ label, note }) => label && note)], unread);
  // A list of someone's own choosing can hold drawn picks by chance, and counting those would bias the rate. So a file
  // that has other picks too answers a review only if it lists all of that review, labelled or not.
  const listed = groupBy(new Set(rows.flatMap((row) => matchRow(drawn, row))), ({ review }) => review);
  const isAnswered = (review: Review): boolean =>
    undrawn.length === 0 || listed.get(review)?.length === review.picks.length;

  const labels = new Map<string, { place: string; label: MatchedLabel }>();
  const problems: string[] = [];
  for (const row of rows) {
    if (!row.label) continue;
    const inReviews = matchRow(drawn, row);
    const matches = inReviews.length > 0 ? inReviews : matchRow(others, row);
    if (matches.length !== 1) {
      problems.push(`${row.place}: ${explainMismatch(row, matches, findTargets(others, row))}`);
      continue;
    }
    const target = matches[0]!;
    const opinion = identify(target) + identifyAuthor(row);
    const earlier = labels.get(opinion);
    if (earlier && earlier.label.label !== row.label) {
      problems.push(
        `${row.place}: ${earlier.place.toLowerCase()} gives the same trace the opposite label. Keep one, or name each one's author in a column "reviewer".`,
      );
    }
    const { review, erased: _erased, ...address } = target;
    const note = matchRow(others, row).some(({ erased }) => erased) ? undefined : row.note;
    const isDrawn = review !== undefined && isAnswered(review) && !row.volunteered;
    const label = { ...address, label: row.label, author: row.author, drawn: isDrawn, note };
    labels.set(opinion, earlier ?? { place: row.place, label });
  }
  if (problems.length > 0) problems.push(...unread.map((message) => `Not searched: ${message}`));
  return { labels: [...labels.values()].map(({ label }) => label), problems };
}
