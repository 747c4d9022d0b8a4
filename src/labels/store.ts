// The append-only store of people's labels, and of the reviews that drew picks for them.
import type { Label, Review } from "../model/labels.ts";
import type { Item, Summary } from "../model/results.ts";
import { digestPick, itemKey } from "../results/items.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import { labelFiles, reviewFiles } from "../results/repository.ts";

const MAX_NOTE_CHARS = 2000;

export const readLabels = async (results: Store, agent: string): Promise<Label[]> =>
  (await labelFiles.read(results, agent))?.labels ?? [];

export const readReviews = async (results: Store, agent: string): Promise<Review[]> =>
  (await reviewFiles.read(results, agent))?.reviews ?? [];

/** A conversation goes by the id of its first turn, so its labels and reviews carry the `unit` of its run. */
export type Question = Pick<Label, "evaluator" | "unit">;

export const isAbout =
  ({ evaluator, unit }: Question) =>
  (one: Question): boolean =>
    one.evaluator === evaluator && one.unit === unit;

export const isOn = ({ traceId, pickDigest }: Label, pick: Item): boolean =>
  traceId === itemKey(pick) && (pickDigest === undefined || pickDigest === digestPick(pick));

export const labelKey = ({ traceId, pickDigest, evaluator, unit }: Omit<Label, "at">): string =>
  JSON.stringify([traceId, evaluator, unit, pickDigest]);

/** Labels with no author are taken to be one person's. */
export const identifyAuthor = ({ author = "" }: Pick<Label, "author">): string => author.normalize().toLowerCase();

const opinionKey = (label: Omit<Label, "at">): string => labelKey(label) + identifyAuthor(label);

/**
 * Each person's newest label of each trace, evaluator and unit, in the order in which they first gave one. It is `drawn`
 * if any of theirs answered a review.
 */
export function keepNewest(labels: Label[]): Label[] {
  const newest = new Map<string, Label>();
  const byId = groupBy(labels, (label) => labelKey({ ...label, pickDigest: undefined }));
  for (const given of labels.toSorted((a, b) => compareText(a.at, b.at))) {
    // A label that names only an id is about the first pick of that id that any label names.
    const label = { pickDigest: byId.get(labelKey(given))?.find((one) => one.pickDigest)?.pickDigest, ...given };
    newest.set(opinionKey(label), { ...label, drawn: label.drawn || newest.get(opinionKey(label))?.drawn === true });
  }
  return [...newest.values()];
}

/** Each person's newest labels of one pick of this run. */
export const readPickLabels = async (results: Store, { agent, unit }: Summary, pick: Item): Promise<Label[]> =>
  keepNewest(await readLabels(results, agent)).filter((one) => isOn(one, pick) && one.unit === unit);

/**
 * The label that counts for each trace, evaluator and unit: the majority's, and in a tie the first person's. To leave
 * ties out would take the hard picks out of the rate. Those who answered a review did not see the verdict, so where
 * there are any, only they vote.
 */
export const takeMajority = (labels: Label[]): Label[] =>
  [...groupBy(keepNewest(labels), labelKey).values()].map((all) => {
    const votes = all.some(({ drawn }) => drawn) ? all.filter(({ drawn }) => drawn) : all;
    const sides = [...groupBy(votes, ({ label }) => label).values()];
    return sides.sort((a, b) => b.length - a.length)[0]![0]!;
  });

/** `select` gets the stored labels, and runs again if someone else stored some meanwhile. */
async function appendLabels(results: Store, agent: string, select: (stored: Label[]) => Label[]): Promise<void> {
  await labelFiles.update(results, agent, (document) => {
    const stored = document?.labels ?? [];
    const fresh = select(stored);
    return fresh.length > 0 ? { ...document, format: 1, agent, labels: [...stored, ...fresh] } : undefined;
  });
}

const limitNote = (note: string | undefined): string | undefined => (note ? shorten(note, MAX_NOTE_CHARS) : undefined);

export interface LabelCounts {
  /** Labels of a trace and evaluator that had none by their author. */
  added: number;
  /** Labels that take the place of one by the same author, which stays in the store. */
  changed: number;
  unchanged: number;
}

/** Stores, in one write, those of the labels that say something new. They become the newest. */
export async function storeLabels(
  results: Store,
  agent: string,
  labels: Omit<Label, "at">[],
  now: number,
): Promise<LabelCounts> {
  let counts!: LabelCounts;
  await appendLabels(results, agent, (stored) => {
    counts = { added: 0, changed: 0, unchanged: 0 };
    const current = new Map(keepNewest(stored).map((label) => [opinionKey(label), label]));
    return labels.flatMap((label) => {
      const old = current.get(opinionKey(label)) ?? current.get(opinionKey({ ...label, pickDigest: undefined }));
      const note = limitNote(label.note);
      const same = old?.label === label.label && (old.drawn || !label.drawn) && (!note || note === old.note);
      counts[same ? "unchanged" : old ? "changed" : "added"]++;
      // The old label may be about another file's row, if it names only an id. Its author's clock may be ahead of ours.
      return same && old.pickDigest === label.pickDigest
        ? []
        : [{ ...label, note, at: isoTime(Math.max(now, old ? Date.parse(old.at) : 0)) }];
    });
  });
  return counts;
}

export interface VolunteeredLabel extends Question, Pick<Label, "traceId" | "label" | "note"> {
  /** When the person gave it, in Unix milliseconds. */
  at: number;
}

/**
 * Stores labels that people gave elsewhere, such as in the Foundry portal, and returns how many were new. The trace
 * need not be a pick. A label is recognised by its time, so reading the same ones again stores nothing.
 */
export async function storeVolunteeredLabels(
  results: Store,
  agent: string,
  given: VolunteeredLabel[],
): Promise<number> {
  const identify = (label: Label): string => `${label.at} ${label.label} ${labelKey(label)}`;
  let fresh: Label[] = [];
  await appendLabels(results, agent, (stored) => {
    const seen = new Set(stored.map(identify));
    fresh = given
      .map(({ at, note, ...label }): Label => ({ ...label, at: isoTime(at), drawn: false, note: limitNote(note) }))
      .filter((label) => seen.size < seen.add(identify(label)).size);
    return fresh;
  });
  return fresh.length;
}

/**
 * Stores those of the reviews that `draw` makes from the earlier ones which drew something. If someone else stores a
 * review meanwhile, `draw` runs again, so two people never get the same new picks.
 */
export async function addReviews(
  results: Store,
  agent: string,
  draw: (earlier: Review[], seed: string) => Review[],
  now: number,
): Promise<Review[]> {
  let added: Review[] = [];
  await reviewFiles.update(results, agent, (document = { format: 1, agent, seed: String(now), reviews: [] }) => {
    added = draw(document.reviews, document.seed).filter(({ picks }) => picks.length > 0);
    return added.length > 0 ? { ...document, reviews: [...document.reviews, ...added] } : undefined;
  });
  return added;
}
