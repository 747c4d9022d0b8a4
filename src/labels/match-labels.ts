// Finds the pick that each row of a file of labels means, and whether the row answers a review or is volunteered.
import type { Label, Review } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { identifyAuthor, isAbout, type Question } from "./store.ts";
import { digestPick, dropText, itemKey } from "../results/items.ts";
import { findRunsOfPicks, normalizeId } from "../results/pick-index.ts";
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
  pickDigest: string | undefined;
  /** The run that holds it, or those that its review drew from. */
  runs: string[];
  review?: Review;
  /** Absent if only its review was read. */
  pick?: Item;
}

/** Targets by their `normalizeId`, with the likeliest unit last. */
type Targets = Map<string, Target[]>;

const findTargets = (targets: Targets, row: LabelRow): Target[] =>
  (targets.get(normalizeId(row.traceId)) ?? []).filter(({ agent }) => !row.agent || agent === row.agent);

const listCandidates = (targets: Targets, row: LabelRow): Target[] =>
  findTargets(targets, row).filter(({ evaluator }) => evaluator.toLowerCase() === row.evaluator.toLowerCase());

const identify = ({ agent, traceId, evaluator, pickDigest }: Target): string =>
  JSON.stringify([agent, traceId, evaluator, pickDigest]);

const isInRun = ({ runs }: Target, { run = "" }: LabelRow): boolean => runs.includes(run);

/** The distinct picks that the row may mean: those in its run if it names one, and drawn ones before others. */
function matchRow(row: LabelRow, ...sources: Targets[]): Target[] {
  const prefer = (some: Target[], test: (one: Target) => unknown) => (some.some(test) ? some.filter(test) : some);
  const all = sources.flatMap((targets) => listCandidates(targets, row));
  const best = prefer(
    prefer(all, (one) => isInRun(one, row)),
    ({ review }) => review,
  );
  const ofUnit = best.filter(({ agent, unit }) => unit === best.findLast((one) => one.agent === agent)!.unit);
  return [...new Map(ofUnit.map((target) => [identify(target), target])).values()];
}

const indexTargets = (targets: Target[]): Targets => groupBy(targets, ({ traceId }) => normalizeId(traceId));

/**
 * An id may have been drawn both as a conversation and as its first turn. The rows then mean the unit whose draws they
 * fit best: the one that has more of them, or else fewer other picks, or else the later.
 */
async function readDrawnTargets(results: Store, rows: LabelRow[]): Promise<Targets> {
  const ids = new Set(rows.map(({ traceId }) => normalizeId(traceId)));
  const draws = (await reviewFiles.readAll(results)).flatMap(({ agent, reviews }) =>
    reviews.map((review) => {
      const { evaluator, unit, runs, pickDigests } = review;
      const all = reviews.filter(isAbout(review)).flatMap(({ picks }) => picks);
      const targets = review.picks.map((traceId, index): Target => ({
        agent,
        traceId,
        pickDigest: pickDigests?.[index],
        evaluator,
        unit,
        runs,
        review,
      }));
      return { targets, listed: all.filter((id) => ids.has(normalizeId(id))).length, size: all.length };
    }),
  );
  const bestLast = draws.sort((a, b) => a.listed - b.listed || b.size - a.size).flatMap(({ targets }) => targets);
  return indexTargets(bestLast);
}

/** Where several runs hold a pick, the newest says which unit it is. */
async function searchRuns(results: Store, rows: LabelRow[], unread: string[]): Promise<Targets> {
  const found: Target[] = [];
  const named = new Set(rows.map(({ agent }) => agent));
  for (const agent of named.has("") ? await resolveAgents(results, undefined) : named) {
    const ids = new Set(rows.flatMap((row) => (!row.agent || row.agent === agent ? normalizeId(row.traceId) : [])));
    const summaries = await findRunsOfPicks(results, agent, [...ids], unread);
    summaries.sort((a, b) => compareText(a.finishedAt, b.finishedAt));
    for (const { summary, picks } of await openRuns(results, summaries, { picks: dropText }, unread)) {
      for (const pick of picks.filter((one) => ids.has(normalizeId(itemKey(one))))) {
        const own = {
          agent,
          traceId: itemKey(pick),
          pickDigest: digestPick(pick),
          unit: summary.unit,
          runs: [summary.run],
        };
        for (const evaluator of Object.keys(pick.results ?? {})) found.push({ ...own, evaluator, pick });
      }
    }
  }
  return indexTargets(found);
}

function explainMismatch(row: LabelRow, matches: Target[], ofTrace: Target[]): string {
  if (matches.length > 1 && matches.every(({ agent }) => agent === matches[0]!.agent)) {
    const runs = matches.map((one) => one.runs.at(-1)).join(" and ");
    return `the id ${quote(row.traceId)} stands for different picks in the runs ${runs}. Name one with --run, or in a column "run".`;
  }
  if (matches.length > 1) {
    const agents = [...new Set(matches.map(({ agent }) => agent))].join(" and ");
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
  hashOwners: (picks: Item[]) => string[] | undefined,
): Promise<{ labels: MatchedLabel[]; problems: string[] }> {
  const drawn = await readDrawnTargets(results, rows);
  const unread: string[] = [];
  // A note may quote the conversation, so its pick is looked up too, in case that was erased.
  const needsSearch = (row: LabelRow) =>
    row.label && (row.note || !listCandidates(drawn, row).some((one) => !row.run || isInRun(one, row)));
  const others = await searchRuns(results, rows.filter(needsSearch), unread);
  const matched = rows.map((row) => ({ row, matches: matchRow(row, drawn, others) }));
  const hasUndrawn = matched.some(({ row, matches }) => row.label && !matches[0]?.review);
  // A list of someone's own choosing can hold drawn picks by chance, and counting those would bias the rate. So a file
  // that has other picks too answers a review only if it lists all of that review, labelled or not.
  const listed = groupBy(new Set(matched.flatMap(({ matches }) => matches)), ({ review }) => review);
  const isAnswered = (review: Review): boolean => !hasUndrawn || listed.get(review)?.length === review.picks.length;

  const labels = new Map<string, { place: string; label: MatchedLabel }>();
  const problems: string[] = [];
  for (const { row, matches } of matched) {
    if (!row.label) continue;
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
    const { review, pick: _pick, runs: _runs, ...address } = target;
    const picks = listCandidates(others, row).flatMap(({ pick }) => pick ?? []);
    const note = picks.some(({ erased }) => erased) ? undefined : row.note;
    const owners = note && { ownerHashes: hashOwners(picks) };
    const isDrawn = review !== undefined && isAnswered(review) && !row.volunteered;
    const label = { ...address, label: row.label, author: row.author, drawn: isDrawn, note, ...owners };
    labels.set(opinion, earlier ?? { place: row.place, label });
  }
  if (problems.length > 0) problems.push(...unread.map((message) => `Not searched: ${message}`));
  return { labels: [...labels.values()].map(({ label }) => label), problems };
}
